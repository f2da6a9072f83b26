//! Which allow rules let an agent run code of its own choice.

use super::command::{CommandPattern, Narrow};
use super::{Scope, Selector};
use crate::ToolKind;
use crate::shell::is_wrapper;
use crate::text::{STAR, base_name, head, listed};

const RUNNERS: &[&str] = &[
    "bash sh zsh fish csh tcsh dash ksh cmd pwsh powershell ssh eval exec source .",
    "python node deno tsx bun ruby perl php lua julia r rscript groovy awk gawk",
    "cargo npm pnpm yarn make gmake gradle mvn rake task just go npx bunx pnpx uvx pipx dlx",
];

pub(super) fn is_broad(selector: &Selector, scopes: &[Scope]) -> bool {
    let runs_anything = |kind: &ToolKind| matches!(kind, ToolKind::Shell | ToolKind::Agent | ToolKind::Skill);
    match selector {
        Selector::Kind(ToolKind::Shell) => scopes.iter().all(|scope| match scope {
            Scope::Command(pattern) => is_broad_command(pattern),
            _ => true,
        }),
        Selector::Kind(kind) => runs_anything(kind),
        Selector::Glob { aliased, .. } => aliased.iter().any(runs_anything),
        Selector::Name(_) => false,
    }
}

fn is_runner(program: &[u8]) -> bool {
    let name = base_name(program).to_ascii_lowercase();
    let name = name.strip_suffix(b".exe").unwrap_or(&name);
    let version = name.iter().rev().take_while(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-')).count();
    let unversioned = head(name, name.len() - version);
    RUNNERS.iter().any(|table| listed(table, name) || (version > 0 && listed(table, unversioned)))
}

fn is_broad_command(pattern: &CommandPattern) -> bool {
    let Some(narrow) = &pattern.narrow else { return false };
    let program = narrow.program();
    let has_wildcard = pattern.line.is_none();
    program.contains(&STAR)
        || ((has_wildcard || narrow.words == program) && is_runner(program))
        || (has_wildcard && wraps_runner(narrow))
}

/// `timeout 5 python *` covers what `python *` does.
fn wraps_runner(narrow: &Narrow) -> bool {
    // To `find`, a dot is a folder.
    is_wrapper(narrow.program()) && narrow.each_word().skip(1).any(|word| word != b"." && is_runner(word))
}
