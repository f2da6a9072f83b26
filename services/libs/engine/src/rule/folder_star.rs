//! In an allow rule, a `*` that continues a path, as in `rm -rf /tmp/runs/*`, covers only operands
//! inside that folder.

use smallvec::SmallVec;

use super::command::Narrow;
use crate::{
    Effect,
    facts::Command,
    path::{Anchors, segments},
    text::{HOME, STAR, contains, has_arbitrary, head, known_prefix, tail},
    wildcard::{matches, overlaps},
};

/// The folder that a word of the rule names before its wildcard, with the final slash.
pub fn folder_of(word: &[u8]) -> Option<&[u8]> {
    let known = known_prefix(word);
    let is_path = word.contains(&STAR) && !word.starts_with(b"-") && !contains(word, b"://");
    Some(head(
        known,
        memchr::memrchr(b'/', known).filter(|_| is_path)? + 1,
    ))
}

/// Whether each file operand is inside such a folder, or matches another word of the rule.
pub fn keeps_inside(narrow: &Narrow, command: &Command, anchors: &Anchors) -> bool {
    let expanded = |word: &[u8]| match word.strip_prefix(&[HOME]) {
        Some(rest) if anchors.knows_home() => [&anchors.home, rest].concat(),
        _ => word.to_vec(),
    };
    let ours: SmallVec<[Vec<u8>; 4]> = narrow.each_word().skip(1).map(expanded).collect();
    let folders = || ours.iter().filter_map(|word| folder_of(word));
    let is_outside = |rest: &[u8]| {
        let is_the_folder = segments(rest).all(|name| name == b".");
        (is_the_folder && command.analysis.effect == Effect::Destroys)
            || has_arbitrary(rest)
            || segments(rest).any(|name| name.starts_with(b".") && overlaps(b"..", name))
    };
    // A wrapper's files are recorded on its inner command.
    let is_known = command.invocation.is_some() && command.started.is_empty();
    let runs_file = command.invocation.is_some() && !command.analysis.file_words.is_empty();
    command.words.iter().enumerate().skip(1).all(|(at, word)| {
        let file = command
            .analysis
            .file_words
            .iter()
            .find(|(file, _)| *file == at)
            .map(|(_, from)| tail(&word.text, *from));
        let text = file.unwrap_or(&word.text);
        let mut rests = folders()
            .filter_map(|folder| text.strip_prefix(folder))
            .peekable();
        if rests.peek().is_some() {
            // For a known program, a word that is not a file is plain text, such as a URL's path.
            return rests.any(|rest| !is_outside(rest))
                || (is_known && file.is_none() && !contains(text, b".."));
        }
        let looks_like_path =
            text.contains(&b'/') || text.starts_with(&[HOME]) || has_arbitrary(text);
        let is_file = file.is_some()
            || (!is_known && !runs_file && (looks_like_path || matches!(text, b"." | b"..")));
        !is_file
            || ours
                .iter()
                .any(|ours| folder_of(ours).is_none() && matches(ours, &word.text))
    })
}
