//! Which variables a command may set without changing what later commands do.

use std::collections::{BTreeMap, BTreeSet};

use super::walk::Walker;
use crate::{
    Context,
    facts::Kinds,
    text::{assigned_name, listed, quotation, tail},
};

const INERT: &str = "CI NODE_ENV DEBUG TZ LANG TERM NO_COLOR FORCE_COLOR RUST_LOG RUST_BACKTRACE \
    PYTHONUNBUFFERED CGO_ENABLED GOOS GOARCH";

/// Lower-case names that zsh (or, for the last two, bash) acts on.
const SHELL_SPECIALS: &str = "path cdpath fpath manpath mailpath module_path fignore psvar watch \
    argv prompt commands options functions functions_source aliases galiases saliases \
    dis_functions dis_aliases dis_galiases dis_saliases dis_builtins dis_reswords nameddirs \
    dirstack mapfile pipestatus signals zle_highlight zle_bracketed_paste chpwd_functions \
    precmd_functions preexec_functions periodic_functions zshexit_functions \
    zshaddhistory_functions zsh_directory_name_functions histchars auto_resume";

/// Variables that name a pager. Setting one to `cat` or to nothing only turns the pager off.
const PAGERS: &str =
    "PAGER GIT_PAGER GH_PAGER AWS_PAGER MANPAGER SYSTEMD_PAGER PSQL_PAGER BAT_PAGER DELTA_PAGER";

/// Whether a `NAME=value` word is inert, that is, safe to set for a command without a rule.
pub fn is_inert(context: &Context, word: &[u8]) -> bool {
    assigned_name(word).is_some_and(|name| {
        is_listed(context, name)
            || (listed(PAGERS, name) && matches!(tail(word, name.len()), b"=" | b"=cat"))
    })
}

fn is_listed(context: &Context, name: &[u8]) -> bool {
    let matches = |entry: &String| match entry.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => entry.as_bytes() == name,
    };
    listed(INERT, name) || name.starts_with(b"LC_") || context.inert_variables.iter().any(matches)
}

fn is_ordinary_lower_case(name: &[u8]) -> bool {
    !name.iter().any(u8::is_ascii_uppercase)
        && !name.ends_with(b"_proxy")
        && !name.starts_with(b"npm_config_")
        && !listed(SHELL_SPECIALS, name)
}

/// Tracks which loop variables can be trusted to hold their loop's words.
#[derive(Default)]
pub struct Variables(Option<Tracked>);

/// Created lazily: most lines set no variable, and dropping even empty trees takes time.
#[derive(Default)]
struct Tracked {
    assignments: BTreeMap<Vec<u8>, usize>,
    bound: BTreeSet<Vec<u8>>,
    distrusted: BTreeSet<Vec<u8>>,
}

impl Variables {
    pub fn note_assignment(&mut self, name: &[u8]) {
        *self
            .0
            .get_or_insert_default()
            .assignments
            .entry(name.to_vec())
            .or_default() += 1;
    }

    /// Whether a loop's variable may be replaced by the loop's words.
    pub fn bind(&mut self, name: &[u8]) -> bool {
        let tracked = self.0.get_or_insert_default();
        let trusted =
            name.first().is_some_and(u8::is_ascii_lowercase) && !tracked.distrusted.contains(name);
        if trusted {
            tracked.bound.insert(name.to_vec());
        }
        trusted
    }

    /// Stops binding the variables that something besides their loop assigns, and says if there
    /// were any.
    pub fn distrust_reassigned(&mut self) -> bool {
        let Some(Tracked {
            assignments,
            bound,
            distrusted,
        }) = &mut self.0
        else {
            return false;
        };
        let reassigned = |name: &&Vec<u8>| assignments.get(*name).is_some_and(|&count| count > 1);
        *distrusted = bound.iter().filter(reassigned).cloned().collect();
        !distrusted.is_empty()
    }
}

impl Walker<'_, '_> {
    /// Records that the shell's own variable is set, and says whether that is inert.
    pub fn assign_variable(&mut self, name: &[u8]) -> bool {
        self.variables.note_assignment(name);
        let inert = is_ordinary_lower_case(name) || is_listed(self.facts.context, name);
        if !inert {
            let text = format!("{}=…", quotation(name));
            self.facts.undetermined(
                text,
                "this variable can change what later commands do",
                Kinds::NONE,
            );
        }
        inert
    }
}
