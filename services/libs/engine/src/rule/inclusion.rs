//! Whether one rule matches all that another does. The answer errs towards no.

use super::{
    Rule, Scope, Selector,
    command::{CommandPattern, Wide, covers_words},
};
use crate::{
    Effect, Programs, ToolKind,
    text::{BREAK, STAR, base_name, has_unknown},
    wildcard::matches,
};

impl Rule {
    /// `wide` and `other_wide` say which of the two are deny or ask rules.
    pub(crate) fn includes(&self, wide: bool, other: &Self, other_wide: bool) -> bool {
        let tools = match (&self.0.selector, &other.0.selector) {
            (Selector::Kind(ours), Selector::Kind(theirs)) => {
                ours.covers(*theirs) || (wide && ours.catches(*theirs))
            }
            (Selector::Name(ours), Selector::Name(theirs)) => ours == theirs,
            (Selector::Glob { glob, .. }, Selector::Name(name)) => glob.is_match(name),
            (Selector::Glob { glob, .. }, Selector::Glob { glob: theirs, .. }) => {
                glob.includes(theirs)
            }
            _ => false,
        };
        // An allow rule that spells out a protected path does what a wider one cannot.
        let spells = !wide
            && other
                .path_pattern()
                .is_some_and(|path| path.names_protected_path())
            && matches!(
                other.0.selector,
                Selector::Kind(ToolKind::Edit | ToolKind::Write)
            );
        let scopes = || match (self.0.scopes.as_slice(), other.0.scopes.as_slice()) {
            // Nothing includes an exception. Only an unscoped rule includes a deny or ask rule on a
            // field.
            _ if other.is_exception()
                || (other_wide && other.0.field.is_some() && !self.is_unscoped()) =>
            {
                false
            }
            ([], _) => true,
            ([Scope::ReadOnly(ours)], [Scope::ReadOnly(theirs)])
            | ([Scope::Command(ours)], [Scope::Command(theirs)]) => {
                ours.includes(wide, theirs, other_wide)
            }
            ([Scope::Path(ours)], [Scope::Path(theirs)]) => ours.includes(wide, theirs, other_wide),
            ([Scope::Host(ours)], [Scope::Host(theirs)]) => ours.includes(wide, theirs),
            ([Scope::Name(ours)], [Scope::Name(theirs)]) => ours.includes(theirs),
            _ => false,
        };
        (self == other && (wide || !other_wide) && self.why_dead().is_none())
            || (tools && !spells && scopes())
    }

    /// If rule A includes rule B, A's key is a prefix of B's.
    pub(crate) fn inclusion_key(&self) -> Vec<u8> {
        match (&self.0.selector, self.0.scopes.as_slice()) {
            (_, [Scope::Command(pattern) | Scope::ReadOnly(pattern)]) => {
                [b"$", pattern.wide_key()].concat()
            }
            (_, [Scope::Host(pattern)]) => [b"@", pattern.key().as_slice()].concat(),
            (_, [Scope::Path(_)]) => b"/".to_vec(),
            (Selector::Name(name), _) => name.as_bytes().to_vec(),
            (Selector::Glob { glob, .. }, _) => glob.literal_prefix().to_vec(),
            _ => Vec::new(),
        }
    }

    /// `Agent(model:opus)` is about a field, and `Agent(kit:reviewer)` about a plugin's agent.
    fn names_agent_field(&self) -> bool {
        self.0.field.as_ref().is_some_and(|field| {
            ["model", "isolation", "subagent_type"].contains(&field.0.as_str())
        })
    }

    /// Why, as an allow rule, it can cover nothing.
    pub fn why_dead(&self) -> Option<&'static str> {
        self.0.scopes.iter().find_map(|scope| match scope {
            Scope::Command(pattern) => pattern.why_dead(),
            Scope::ReadOnly(pattern) => why_never_read_only(pattern),
            Scope::Exception(_) => Some("an exception belongs in a deny or ask list"),
            Scope::Unsupported if self.0.field.is_some() => {
                Some("only deny and ask rules match a field")
            }
            Scope::Name(_) if self.kind() == Some(ToolKind::Agent) && self.names_agent_field() => {
                Some("only deny and ask rules match a field")
            }
            Scope::Path(pattern) if !pattern.can_cover() => Some("Windows paths are not supported"),
            Scope::WholeHost(_) => {
                Some("a domain rule names only a host, without scheme, port or path")
            }
            Scope::Unsupported => Some("this tool takes no specifier"),
            _ => None,
        })
    }
}

fn why_never_read_only(pattern: &CommandPattern) -> Option<&'static str> {
    let Some(narrow) = &pattern.narrow else {
        return Some("`ReadOnly` matches one command at a time");
    };
    let program = Programs::default()
        .find(narrow.program())
        .filter(|_| !has_unknown(narrow.program()))?;
    (!program.root.may_have(Effect::ReadsElsewhere)).then_some("no form of this program only reads")
}

impl CommandPattern {
    fn includes(&self, wide: bool, other: &Self, other_wide: bool) -> bool {
        let (Some(ours), Some(theirs)) = (&self.narrow, &other.narrow) else {
            return false;
        };
        if let (true, Wide::Single(ours), Wide::Single(theirs)) = (wide, &self.wide, &other.wide) {
            return matches(&ours.text, &theirs.text);
        }
        // Commands such as these need an explicit rule, so a wildcard rule does not include them.
        let is_special = |it: &crate::programs::Program| {
            it.root.wrapper.is_some() || it.root.effect == Effect::ChangesRights
        };
        let spells = theirs.program() == b"export"
            || Programs::default()
                .find(base_name(theirs.program()))
                .is_some_and(|program| is_special(&program))
            || ours.has_folder_star
            || theirs.each_word().any(crate::path::names_protected_path);
        let bare = theirs
            .words
            .strip_suffix(&[BREAK, STAR])
            .unwrap_or(&theirs.words);
        !other_wide
            && ours.assignments == theirs.assignments
            && (ours == theirs
                || (!spells
                    && covers_words(&ours.words, &theirs.words)
                    && covers_words(&ours.words, bare)))
    }
}
