//! A fast pre-check, one table lookup per byte, for whether a text may hold a secret.

use std::sync::LazyLock;

use super::{CUT, command::PASSWORD_FLAGS, names};
use crate::text::tail;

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
    let programs = PASSWORD_FLAGS
        .iter()
        .flat_map(|(programs, _)| *programs)
        .map(|program| (*program, has_a_flag as Context));
    let always: Context = |_| true;
    let tokens = names::token_prefixes().map(|(prefix, _)| (prefix, always));
    let has_a_user: Context = |text| text.contains('@') || text.contains(CUT);
    // `ied by` is the end of SQL's `IDENTIFIED BY`, since `ide` occurs in too many words.
    let others = [
        ("://", has_a_user),
        ("ied by", has_a_flag as Context),
        ("-cli auth", always),
    ];

    let mut clues = Clues {
        starts: [0; 512],
        all: Vec::new(),
    };
    for (clue, context) in names.chain(programs).chain(tokens).chain(others) {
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

pub fn are_in(text: &str) -> bool {
    /// After this many false hits, a full scan is cheaper than more context checks.
    const MAX_FALSE_HITS: usize = 8;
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
    text.contains("<<")
}
