//! Shell analysis: from a command line to everything that it can run, read and write.

mod braces;
mod builtins;
mod captures;
mod cd;
mod dirs;
mod embedded;
mod expand;
mod filters;
mod find;
mod operands;
mod parser;
mod programs;
mod redirects;
mod revisions;
mod runners;
mod simple;
mod syntax;
mod tilde;
mod usage;
mod variables;
mod walk;
mod wrappers;

pub use builtins::is_never_plain;
pub use find::MARKER as FIND_MARKER;

use crate::{
    facts::{Facts, Word},
    limits,
    scan::has_byte,
    text::quotation,
};
use walk::{Scope, Walker};

/// What a shell tool is asked to run.
pub enum Line<'a> {
    Script(&'a str),
    /// One command, with no shell syntax.
    Arguments(Vec<&'a str>),
}

/// Adds the actions of `line` to `facts`. The agent is in `current`, and from there enters one of
/// `directories`.
pub fn analyse<'a>(
    facts: &mut Facts<'a>,
    line: &Line<'a>,
    current: Option<&str>,
    directories: &[&str],
) {
    let parts = match line {
        Line::Script(script) => std::slice::from_ref(script),
        Line::Arguments(arguments) => arguments.as_slice(),
    };
    let start = || quotation(parts.first().copied().unwrap_or_default().as_bytes());
    if parts.iter().map(|part| part.len()).sum::<usize>() > limits::COMMAND_BYTES {
        return facts.anything(start(), "it is longer than 2 MiB");
    }
    if parts.iter().any(|part| has_byte(part.as_bytes(), 0)) {
        facts.anything(start(), "it holds a NUL byte");
    }
    let mut walker = Walker::new(facts);
    let dirs = walker.starting_directories(current, directories);
    let before = walker.facts.checkpoint();
    let run = |walker: &mut Walker| match line {
        Line::Script(script) => walker.script(script.as_bytes(), &dirs, &Scope::default()),
        Line::Arguments(arguments) => {
            let words = arguments
                .iter()
                .map(|argument| Word::literal(*argument))
                .collect();
            walker.run(Vec::new(), words, &dirs, &Scope::default());
        }
    };
    run(&mut walker);
    // Only now is it known which loop variables are also assigned elsewhere.
    if walker.variables.distrust_reassigned() {
        walker.facts.rewind(&before);
        run(&mut walker);
    }
    if let Line::Script(script) = line {
        facts.end_line(script, &before);
    }
}

/// Whether the text is a whole script in plain syntax.
pub fn is_plain_syntax(script: &str) -> bool {
    parser::parse(
        script.as_bytes(),
        parser::Dialect::Bash,
        0,
        limits::ANALYSIS_BYTES,
    )
    .doubts
    .is_empty()
}
