//! Secrets that the program table places: an option's value, an operand, or standard input.

use super::{
    Marks, span,
    word::{Argument, Word},
};
use crate::{programs::SecretPlace, text::tail};

/// Whether a text that names the program could have a secret in this place. It errs towards yes.
pub fn may_be_in(place: &SecretPlace, text: &str) -> bool {
    let has_word = |word: &str| {
        let word = word.trim_end_matches('*');
        let mut pieces = text.as_bytes().windows(word.len().max(1));
        pieces.any(|piece| piece.eq_ignore_ascii_case(word.as_bytes()))
    };
    let has_option = |spelling: &str| match spelling.as_bytes() {
        [b'-', letter] => text.split_ascii_whitespace().any(|word| {
            let word = word.trim_start_matches(['\'', '"']);
            word.starts_with('-') && !word.starts_with("--") && word.as_bytes().contains(letter)
        }),
        _ => text.contains(spelling),
    };
    let has_one = |list: &str| list.split_ascii_whitespace().any(has_option);
    let mut subcommand = place.after.split_ascii_whitespace();
    subcommand.all(|level| level == "..." || level.split('|').any(has_word))
        && (place.with.is_empty() || has_one(&place.with))
        && (place.operand.is_some()
            || has_one(&place.options)
            || (place.input && text.contains(['|', '<'])))
}

/// Hides the secrets among the words after a program's name. Returns whether its input is secret.
/// In `prose` the operands are the rest of a sentence.
pub fn hide(place: &SecretPlace, words: &[Argument], prose: bool, marks: &mut Marks) -> bool {
    let Some(start) = after_subcommand(place, words) else {
        return false;
    };
    let mut is_given = place.with.is_empty();
    let mut secrets = Vec::new();
    let mut operands = 0;
    let mut has_options = true;
    let mut rest = words.iter().enumerate().peekable();
    while let Some((at, argument)) = rest.next() {
        if has_options && argument.text == "--" {
            has_options = false;
        } else if has_options && argument.is_option() {
            let text = argument.text.as_str();
            is_given |= list(&place.with).any(|spelling| is_among(spelling, text));
            let mut next = || rest.next_if(|(_, next)| !next.text.starts_with("--"));
            match list(&place.options).find_map(|spelling| value_in(place, spelling, text)) {
                Some(from) if from < argument.cells.len() => secrets.push((argument, from)),
                Some(_) if place.attached || text.ends_with('=') => {}
                Some(_) => secrets.extend(next().map(|(_, value)| (value, 0))),
                None if list(&place.other_options).any(|it| it == text) => drop(next()),
                None => {}
            }
        } else if at >= start {
            operands += 1;
            has_options &= !place.ordered;
            if !prose && place.operand.is_some_and(|first| operands >= first) {
                secrets.push((argument, 0));
            }
        }
    }
    for (argument, from) in secrets.into_iter().filter(|_| is_given) {
        hide_part(argument.word(), from, place.separator, marks);
    }
    is_given && place.input
}

fn list(items: &str) -> impl Iterator<Item = &str> {
    items.split_ascii_whitespace()
}

/// The position after the subcommand, if the words have it. Options may come between its words.
fn after_subcommand(place: &SecretPlace, words: &[Argument]) -> Option<usize> {
    let mut rest = words.iter().enumerate();
    let mut end = 0;
    let mut skips_any = false;
    for level in list(&place.after) {
        if level == "..." {
            skips_any = true;
            continue;
        }
        let mut may_be_value = false;
        end = loop {
            let (at, word) = rest.next()?;
            if level.split('|').any(|name| is_named(name, &word.text)) {
                break at + 1;
            }
            // A `+` starts a toolchain, as in `cargo +nightly`.
            if !(skips_any || may_be_value || word.text.starts_with(['-', '+'])) {
                return None;
            }
            may_be_value = word.is_option() && !word.text.contains('=');
        };
        skips_any = false;
    }
    Some(end)
}

fn is_named(name: &str, word: &str) -> bool {
    match name.strip_suffix('*') {
        Some(stem) => word.starts_with(stem),
        None => name.eq_ignore_ascii_case(word),
    }
}

/// Whether the word is the option, or a cluster with its letter.
fn is_among(spelling: &str, word: &str) -> bool {
    match spelling.as_bytes() {
        [b'-', letter] => {
            let letters = word.bytes().skip(1);
            letters
                .take_while(u8::is_ascii_alphanumeric)
                .any(|it| it == *letter)
        }
        _ => word.split('=').next() == Some(spelling),
    }
}

/// If the word is the option: where in it an attached value would start.
fn value_in(place: &SecretPlace, spelling: &str, word: &str) -> Option<usize> {
    let [b'-', letter] = *spelling.as_bytes() else {
        let rest = word.strip_prefix(spelling)?;
        return (rest.is_empty() || rest.starts_with('='))
            .then(|| spelling.len() + rest.len().min(1));
    };
    let value = word
        .strip_prefix('-')?
        .trim_start_matches(|it| place.switches.contains(it))
        .strip_prefix(char::from(letter))?;
    // Some programs have long options with one dash, such as `-path=a`.
    let is_word = |name: &str| name.bytes().all(|it| it.is_ascii_lowercase() || it == b'-');
    let is_long = (place.separate && !value.is_empty())
        || value.split_once('=').is_some_and(|(name, rest)| {
            !name.is_empty() && is_word(name) && rest.contains(|it| it != '=')
        });
    (place.attached || place.separator.is_some() || !is_long).then(|| word.len() - value.len())
}

fn hide_part(word: Word<'_>, from: usize, separator: Option<char>, marks: &mut Marks) {
    let end = word.cells.len();
    let value = tail(word.cells, from);
    let Some(separator) = separator else {
        word.hide(from, end, marks);
        return;
    };
    let at = from + span(value, |byte| char::from(byte) != separator);
    // With no password, as in `-u KEY:`, the user is the secret.
    if separator == ':' && at + 1 == end {
        word.hide(from, at, marks);
    } else {
        word.hide(at + 1, end, marks);
    }
}
