//! Which allow rules let an agent run code of its own choice.

use super::{
    Scope, Selector,
    command::{CommandPattern, Narrow},
};
use crate::{
    ToolKind,
    programs::{Form, Invocation, Kind, Programs, without_version},
    text::{STAR, base_name, has_unknown, in_lowercase, listed, tail},
};

/// Shells, interpreters and task runners. Any subcommand of theirs may run code.
const INTERPRETERS: &[&str] = &[
    "bash sh zsh fish csh tcsh dash ksh cmd pwsh powershell ssh eval exec source .",
    "python node deno tsx bun ruby perl php lua julia r rscript groovy awk gawk",
    "cargo npm pnpm yarn make gmake gradle mvn rake task just go npx bunx pnpx uvx pipx dlx",
];

pub fn is_broad(selector: &Selector, scopes: &[Scope], programs: &Programs) -> bool {
    let runs_anything =
        |kind: &ToolKind| matches!(kind, ToolKind::Shell | ToolKind::Agent | ToolKind::Skill);
    match selector {
        Selector::Kind(ToolKind::Shell) => scopes.iter().all(|scope| match scope {
            Scope::Command(pattern) => is_broad_command(pattern, programs),
            Scope::ReadOnly(_) => false,
            _ => true,
        }),
        Selector::Kind(kind) => runs_anything(kind),
        Selector::Glob { aliased, .. } => aliased.iter().any(runs_anything),
        Selector::Name(_) => false,
    }
}

pub fn is_interpreter(program: &[u8]) -> bool {
    let name = in_lowercase(base_name(program));
    let name = name.strip_suffix(b".exe").unwrap_or(&name);
    INTERPRETERS.iter().any(|table| {
        listed(table, name) || without_version(name).is_some_and(|name| listed(table, name))
    })
}

fn is_broad_command(pattern: &CommandPattern, programs: &Programs) -> bool {
    let Some(narrow) = &pattern.narrow else {
        return false;
    };
    let program = narrow.program();
    let has_wildcard = pattern.line.is_none();
    program.contains(&STAR)
        || ((has_wildcard || narrow.words == program) && is_interpreter(program))
        || if has_wildcard {
            starts_anything(narrow, programs)
        } else {
            runs_its_input(narrow, programs)
        }
}

/// Whether it is an interpreter that takes its script from the input, as `python3 -` or `node` with
/// only flags does.
fn runs_its_input(narrow: &Narrow, programs: &Programs) -> bool {
    // Fast path: most rules have only ordinary words, and need no parsing.
    let is_telling = |word: &[u8]| word.starts_with(b"-") || is_input(word) || is_interpreter(word);
    if !narrow.each_word().skip(1).any(is_telling) {
        return false;
    }
    let Some(program) = programs.find(base_name(narrow.program())) else {
        return false;
    };
    let words: Vec<&[u8]> = narrow.each_word().collect();
    let invocation = Invocation::parse(program, &words);
    let form = invocation.form();
    if let Some(inner) = command_position(form).and_then(|at| invocation.operands.get(at)) {
        return match tail(&words, inner.at) {
            [script, ..] if is_interpreter(narrow.program()) && is_input(script) => true,
            [inner, rest @ ..] => {
                is_interpreter(inner) && rest.first().is_none_or(|script| is_input(script))
            }
            [] => false,
        };
    }
    let is_flag = |word: &&[u8]| {
        word.len() == 2 && !listed(&invocation.program.version, word) && *word != b"-h"
    };
    let takes_script = form.operand_kinds().any(|kind| kind == Kind::Code);
    takes_script && tail(&words, 1).iter().all(is_flag)
}

fn is_input(word: &[u8]) -> bool {
    matches!(word, b"-" | b"/dev/stdin" | b"/dev/fd/0")
}

/// Whether the wildcard stands where a runner takes its command, or the command is an interpreter.
fn starts_anything(narrow: &Narrow, programs: &Programs) -> bool {
    let mut words: &[&[u8]] = &narrow.each_word().collect::<Vec<_>>();
    while let Some(program) = words
        .first()
        .and_then(|name| programs.find(base_name(name)))
    {
        let invocation = Invocation::parse(program, words);
        let form = invocation.form();
        if form.wrapper.is_some() {
            // The inner command needs its own rule unless this one names it. `.` is a folder here,
            // not `source`.
            let inner = tail(words, 1)
                .iter()
                .position(|word| *word != b"." && programs.find(base_name(word)).is_some());
            if tail(words, 1)
                .iter()
                .any(|word| *word != b"." && is_interpreter(word))
            {
                return true;
            }
            words = inner.map_or(&[], |at| tail(words, at + 1));
            continue;
        }
        let is_open = |at: usize| words.get(at).is_some_and(|word| has_unknown(word));
        let first_open = invocation
            .operands
            .iter()
            .position(|operand| is_open(operand.at));
        let Some(start) = command_position(form) else {
            return first_open == Some(0)
                && form
                    .commands
                    .iter()
                    .any(|below| command_position(below).is_some());
        };
        let Some(inner) = invocation
            .operands
            .get(start)
            .filter(|_| first_open.is_none_or(|open| open > start))
        else {
            return true;
        };
        words = tail(words, inner.at);
        if words.first().is_some_and(|word| is_interpreter(word)) {
            return true;
        }
    }
    false
}

/// Which of a form's operands starts a command of the caller's choice.
fn command_position(form: &Form) -> Option<usize> {
    form.operand_kinds()
        .position(|kind| kind == Kind::Script || kind.takes_the_rest())
}
