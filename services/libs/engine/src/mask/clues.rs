//! A fast pre-check, with one lookup per byte and one per word, for whether a text may hold a secret.

use std::sync::LazyLock;

use super::{CUT, files, names, places};
use crate::{Programs, text::tail};

/// After this many false hits, a full scan is cheaper than more context checks.
const MAX_FALSE_HITS: usize = 8;

/// What else a text must hold for a clue to matter.
type Context = fn(&str) -> bool;

struct Clues {
    /// A bitset, indexed by a hash of each clue's first three bytes.
    starts: [u64; 512],
    /// Sorted by that hash.
    all: Vec<(usize, &'static str, Context)>,
}

static CLUES: LazyLock<Clues> = LazyLock::new(|| {
    let gives_a_value: Context = |text| {
        text.contains(['=', ':'])
            || has_a_flag(text)
            || text.contains("set ")
            || text.contains("config ")
    };
    let names = names::stems().map(|stem| (stem, gives_a_value));
    let always: Context = |_| true;
    let tokens = names::token_prefixes().map(|(prefix, _)| (prefix, always));
    let has_a_user: Context = |text| text.contains('@') || text.contains(CUT);
    // `ied by` is the end of SQL's `IDENTIFIED BY`, since `ide` occurs in too many words.
    let others = [("://", has_a_user), ("ied by", has_a_flag as Context)];

    let mut clues = Clues {
        starts: [0; 512],
        all: Vec::new(),
    };
    for (clue, context) in names.chain(tokens).chain(others) {
        let start = clue.bytes().take(3).fold(0, rolled);
        if let Some(bits) = clues.starts.get_mut(start / 64) {
            *bits |= 1 << (start % 64);
        }
        clues.all.push((start, clue, context));
    }
    clues.all.sort_by_key(|(start, ..)| *start);
    clues
});

fn has_a_flag(text: &str) -> bool {
    text.as_bytes()
        .windows(2)
        .any(|pair| matches!(pair, [before, b'-'] if !before.is_ascii_alphanumeric()))
}

/// A case-insensitive rolling hash: five bits of each of the last three bytes.
fn rolled(earlier: usize, byte: u8) -> usize {
    (earlier << 5 | usize::from(byte & 31)) & 0x7fff
}

pub fn are_in_script(text: &str, programs: &Programs) -> bool {
    are_in_word(text) || text.contains("<<") || names_a_program(text, programs)
}

/// Whether a word is a program that may take or write a secret here.
fn names_a_program(text: &str, programs: &Programs) -> bool {
    let mut found = 0;
    let mut counts = |matters: &dyn Fn() -> bool| {
        found += 1;
        found > MAX_FALSE_HITS || matters()
    };
    let mut words = text.as_bytes().split(|&byte| !names::is_name_byte(byte));
    words.any(|word| match word {
        b"echo" | b"printf" | b"yes" => {
            counts(&|| text.contains(['>', '|']) && files::is_one_named_in(text))
        }
        b"sed" => counts(&|| text.contains(" -i") && files::is_one_named_in(text)),
        _ => {
            let known = programs.secret_places(word);
            known.clone().next().is_some()
                && counts(&|| known.clone().any(|place| places::may_be_in(place, text)))
        }
    })
}

pub fn are_in_word(text: &str) -> bool {
    let clues = &*CLUES;
    let mut last = 0;
    let mut found = 0;
    for (at, byte) in text.bytes().enumerate() {
        last = rolled(last, byte);
        if clues
            .starts
            .get(last / 64)
            .is_some_and(|bits| bits >> (last % 64) & 1 == 1)
        {
            let rest = tail(text.as_bytes(), at.saturating_sub(2));
            let first = clues.all.partition_point(|(start, ..)| *start < last);
            for (_, clue, context) in clues
                .all
                .iter()
                .skip(first)
                .take_while(|(start, ..)| *start == last)
            {
                if rest
                    .get(..clue.len())
                    .is_some_and(|here| here.eq_ignore_ascii_case(clue.as_bytes()))
                {
                    found += 1;
                    if found > MAX_FALSE_HITS || context(text) {
                        return true;
                    }
                }
            }
        }
    }
    false
}
