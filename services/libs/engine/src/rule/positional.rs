//! Lines up the words of a deny or ask rule that are not options with a command's subcommands and
//! operands.

use smallvec::{SmallVec, smallvec};

use crate::{
    facts::{Command, Word, text_at},
    path::{ANYWHERE, Anchors, below, join, normalise},
    programs::Invocation,
    text::{HOME, STAR, has_unknown, head, known_prefix, tail},
    wildcard::{Fit, matches, text_fit},
};

pub struct Pattern<'r> {
    pub text: &'r [u8],
    /// Its position in the rule.
    pub at: usize,
}

impl Pattern<'_> {
    /// A lone `*` stands for any number of words.
    pub fn is_any(&self) -> bool {
        self.text == [STAR]
    }
}

pub fn is_subcommand(pattern: &Pattern, invocation: &Invocation) -> bool {
    invocation.forms().any(|form| form.is_named(pattern.text))
}

/// Matches the command's leading words. A repeated operand may match anywhere in its list.
pub fn fit(
    patterns: &[Pattern],
    command: &Command,
    invocation: &Invocation,
    anchors: &Anchors,
) -> Fit {
    // For each number of patterns, how well that many match the words so far.
    let mut matched: SmallVec<[Fit; 8]> = smallvec![Fit::No; patterns.len() + 1];
    let mut best = advance(&mut matched, patterns, Some(Fit::Yes), true, &|_| Fit::No);
    let mut read = |may_skip: bool, fit: &dyn Fn(&[u8]) -> Fit| {
        if best < Fit::Yes && matched.iter().any(|fit| *fit > Fit::No) {
            best = best.max(advance(&mut matched, patterns, None, may_skip, fit));
        }
    };
    for (form, (at, _)) in invocation.forms().skip(1).zip(&invocation.subcommands) {
        read(false, &|pattern| match form
            .names
            .iter()
            .any(|name| matches(pattern, name.as_bytes()))
        {
            true => Fit::Yes,
            false => word_fit(pattern, command, (*at, 0), anchors),
        });
    }
    let readings = invocation.readings(&command.words);
    let listed = readings
        .iter()
        .filter_map(|reading| reading.operands())
        .filter(|it| it.repeated.is_some());
    let list_start = listed
        .map(|operands| operands.first.len())
        .min()
        .unwrap_or(usize::MAX);
    // After an option that starts a command, as python's `-m`, the words are that command's.
    let last_operand = invocation
        .operands
        .last()
        .map_or(0, |operand| operand.at + 1);
    let rest = last_operand.max(invocation.options_end + usize::from(invocation.dashes.is_some()))
        ..command.words.len();
    let operands = invocation
        .operands
        .iter()
        .map(|it| (it.at, it.may_be_value))
        .chain(rest.map(|at| (at, false)));
    let mut position = 0;
    for (at, may_be_value) in operands {
        if invocation.dashes == Some(position) {
            read(true, &|pattern| Fit::yes_if(pattern == b"--"));
        }
        let is_open = command.words.get(at).is_some_and(Word::may_be_any_words);
        // An unquoted variable may hold a word for each pattern.
        for _ in 0..if is_open { patterns.len() } else { 1 } {
            let may_skip = may_be_value || is_open || position >= list_start;
            let text = text_at(&command.words, at);
            for part in invocation.operand_parts(text) {
                let is_whole = part.len() == text.len();
                read(may_skip || !is_whole, &|pattern| {
                    let mut fit = if is_whole {
                        word_fit(pattern, command, (at, 0), anchors)
                    } else {
                        text_fit(pattern, part)
                    };
                    invocation.visit_operand_spellings(part, &mut |other| {
                        fit = fit.max(text_fit(pattern, other))
                    });
                    fit
                });
            }
        }
        position += 1;
    }
    if invocation.dashes == Some(position) {
        read(true, &|pattern| Fit::yes_if(pattern == b"--"));
    }
    best
}

/// Consumes one word (none if `start` is set), and returns how well all patterns match so far.
fn advance(
    matched: &mut [Fit],
    patterns: &[Pattern],
    start: Option<Fit>,
    may_skip: bool,
    fit: &dyn Fn(&[u8]) -> Fit,
) -> Fit {
    // The match carried over from the previous position.
    let mut arriving = start.unwrap_or(Fit::No);
    for (state, pattern) in matched
        .iter_mut()
        .zip(patterns.iter().map(Some).chain([None]))
    {
        let before = *state;
        let is_any = pattern.is_some_and(Pattern::is_any);
        *state = arriving.max(if may_skip || is_any { before } else { Fit::No });
        arriving = match pattern {
            _ if is_any => *state,
            Some(pattern) if before > Fit::No => before.min(fit(pattern.text)),
            _ => Fit::No,
        };
    }
    matched.last().copied().unwrap_or(Fit::No)
}

/// How a word of the command, from some byte on, fits one word of the rule: as text, or as the same
/// file.
pub fn word_fit(
    pattern: &[u8],
    command: &Command,
    (at, from): (usize, usize),
    anchors: &Anchors,
) -> Fit {
    let Some(text) = command.words.get(at).map(|word| tail(&word.text, from)) else {
        return Fit::No;
    };
    let as_text = text_fit(pattern, text);
    let looks_like_path = |text: &[u8]| text.contains(&b'/') || text.starts_with(&[HOME]);
    let is_file = match command.invocation {
        Some(_) => command.analysis.file_words.contains(&(at, from)),
        None => looks_like_path(text) || looks_like_path(pattern),
    };
    if as_text == Fit::Yes || !is_file || pattern.starts_with(&[STAR]) {
        return as_text;
    }
    let in_home = pattern
        .strip_prefix(&[HOME])
        .map(|rest| [&anchors.home, rest].concat());
    let ours = normalise(&join(&anchors.cwd, in_home.as_deref().unwrap_or(pattern))).into_owned();
    // `/*` and `~/*` do not match files inside the workspace.
    let folder = head(
        &ours,
        memchr::memrchr(b'/', known_prefix(&ours))
            .unwrap_or(0)
            .max(1),
    );
    let spares_workspace =
        has_unknown(&ours) && below(&anchors.workspace, folder).is_some_and(|way| !way.is_empty());
    let as_file = |path: &[u8]| match below(path, &anchors.workspace) {
        _ if path == ANYWHERE || ours == ANYWHERE => Fit::No,
        Some([_, ..]) if spares_workspace => Fit::No,
        _ => text_fit(&ours, path),
    };
    let paths = command
        .dirs
        .iter()
        .flat_map(|dirs| dirs.iter())
        .map(|dir| normalise(&join(dir, text)).into_owned());
    let fits = paths.map(|path| {
        as_file(&path).max(
            anchors
                .original(&path)
                .map_or(Fit::No, |path| as_file(&path)),
        )
    });
    fits.max().unwrap_or(Fit::No).max(as_text)
}
