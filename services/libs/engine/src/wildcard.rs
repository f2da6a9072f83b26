//! Wildcard matching on marked text, in time linear in the text.

use globset::{GlobBuilder, GlobMatcher};

use crate::{
    scan::ByteSet,
    text::{
        NUMBER, ONE, PIPE, STAR, has_glob, has_unknown, is_arbitrary, is_glob, known_prefix,
        split_once, tail,
    },
};

/// How a deny or ask rule fits an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// It depends on a value that is not known until the call runs.
    Might,
    Yes,
}

impl Fit {
    pub fn yes_if(matched: bool) -> Self {
        if matched { Self::Yes } else { Self::No }
    }

    pub fn might_if(possible: bool) -> Self {
        if possible { Self::Might } else { Self::No }
    }
}

/// Whether `text` matches a pattern in which `STAR` spans anything, marks included.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let Some((first, rest)) = split_once(pattern, STAR) else {
        return pattern == text;
    };
    if rest.is_empty() {
        return text.starts_with(first);
    }
    let mut parts = rest.split(|&byte| byte == STAR);
    let between = text
        .strip_prefix(first)
        .and_then(|text| text.strip_suffix(parts.next_back()?));
    let find =
        |text, part: &[u8]| memchr::memmem::find(text, part).map(|at| tail(text, at + part.len()));
    between.is_some_and(|between| parts.try_fold(between, find).is_some())
}

/// Whether a glob could mean anything but its own text.
pub fn has_glob_syntax(text: &str) -> bool {
    static SYNTAX: ByteSet = ByteSet::EMPTY.with(br"*?[\");
    text.bytes().any(|byte| SYNTAX.has(byte))
}

/// A glob as written in a rule: `*`, `?`, `[…]`, and backslash to escape.
struct GlobText {
    /// Without its escapes, and with marks for its wildcards.
    marked: Vec<u8>,
    /// The same glob for globset, to which braces and `**` would mean more.
    source: String,
}

impl GlobText {
    fn new(text: &str) -> Self {
        let mut marked = Vec::new();
        let mut source = String::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            let rest = characters.as_str();
            let literal = match character {
                '*' if marked.last() == Some(&STAR) => continue,
                '*' | '?' => {
                    marked.push(if character == '*' { STAR } else { ONE });
                    source.push(character);
                    continue;
                }
                '[' if let Some((class, after)) = class(rest) => {
                    marked.push(ONE);
                    source.extend(["[", class]);
                    characters = after.chars();
                    continue;
                }
                '\\' => characters.next().unwrap_or('\\'),
                _ => character,
            };
            marked.extend(literal.encode_utf8(&mut [0; 4]).as_bytes());
            if literal.is_ascii_punctuation() {
                source.push('\\');
            }
            source.push(literal);
        }
        Self { marked, source }
    }

    /// `None` for a malformed glob.
    fn compile(&self) -> Option<GlobMatcher> {
        GlobBuilder::new(&self.source)
            .backslash_escape(true)
            .build()
            .ok()
            .map(|glob| glob.compile_matcher())
    }
}

/// Splits what follows a `[` after the `]` that closes it.
fn class(rest: &str) -> Option<(&str, &str)> {
    let first = usize::from(rest.starts_with(['!', '^'])) + 1;
    rest.split_at_checked(first + memchr::memchr(b']', tail(rest.as_bytes(), first))? + 1)
}

/// A glob over a whole name or value.
pub struct Glob {
    marked: Vec<u8>,
    /// Set only if the glob has `?` or `[…]`.
    matcher: Option<Box<GlobMatcher>>,
}

impl Glob {
    /// A malformed glob matches its own text.
    pub fn new(text: &str) -> Self {
        let glob = GlobText::new(text);
        let needs_matcher = glob.marked.contains(&ONE);
        match needs_matcher.then(|| glob.compile()) {
            Some(None) => Self {
                marked: text.into(),
                matcher: None,
            },
            matcher => Self {
                marked: glob.marked,
                matcher: matcher.flatten().map(Box::new),
            },
        }
    }

    /// A glob whose only wildcard is `*`.
    pub fn stars_only(text: &str) -> Self {
        Self {
            marked: text
                .bytes()
                .map(|byte| if byte == b'*' { STAR } else { byte })
                .collect(),
            matcher: None,
        }
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.matcher.as_ref().map_or_else(
            || matches(&self.marked, text.as_bytes()),
            |matcher| matcher.is_match(text),
        )
    }

    pub fn may_match(&self, text: &str) -> bool {
        self.is_match(text) || self.may_match_wide_characters(text)
    }

    /// To globset `?` is one byte, not one character, so `is_match` can miss a text that is not
    /// ASCII.
    pub fn may_match_wide_characters(&self, text: &str) -> bool {
        self.matcher.is_some() && !text.is_ascii() && overlaps(&self.marked, text.as_bytes())
    }

    pub fn heap_bytes(&self) -> usize {
        /// Measured, since a regex does not report its size. Includes its search cache.
        const REGEX_BASE_BYTES: usize = 9 << 10;
        const REGEX_BYTES_PER_CHAR: usize = 128;
        self.marked.capacity()
            + self.matcher.as_ref().map_or(0, |_| {
                REGEX_BASE_BYTES + REGEX_BYTES_PER_CHAR * self.marked.len()
            })
    }

    /// As marked text, to compare it with globs in commands.
    pub fn marked(&self) -> &[u8] {
        &self.marked
    }

    pub fn is_literal(&self) -> bool {
        !has_unknown(&self.marked)
    }

    pub fn literal_prefix(&self) -> &[u8] {
        known_prefix(&self.marked)
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.matcher.is_none() && matches(&self.marked, &other.marked)
    }
}

/// How a text, which may be partly unknown, fits a pattern.
pub fn text_fit(pattern: &[u8], text: &[u8]) -> Fit {
    if matches(pattern, text) {
        Fit::Yes
    } else {
        Fit::might_if(has_unknown(text) && overlaps(pattern, text))
    }
}

/// Whether `given`, which may be partly unknown, can be `name`.
pub fn may_be(name: &[u8], given: &[u8]) -> bool {
    name == given || (has_unknown(given) && overlaps(name, given))
}

/// Whether a shell glob can match a name that `pattern` matches too.
pub fn overlaps(pattern: &[u8], glob: &[u8]) -> bool {
    Automaton::new(
        pattern,
        b"/",
        !glob.iter().all(|&byte| byte.is_ascii() || byte >= PIPE),
    )
    .is_none_or(|automaton| automaton.accepts(automaton.feed(automaton.start(), glob)))
}

/// Whether `pattern` can match the words of `line`, each followed by a space, once their unknown
/// parts are known.
pub fn might_match(pattern: &[u8], line: &[u8]) -> bool {
    let ours = known_prefix(pattern);
    let theirs = known_prefix(line);
    if !ours.starts_with(theirs) && !theirs.starts_with(ours) {
        return false;
    }
    let Some(automaton) = Automaton::new(pattern, b"/ ", false) else {
        return true;
    };
    let mut states = automaton.start();
    for word in line.split_inclusive(|&byte| byte == b' ') {
        states = automaton.feed(states, word);
        // A glob can match several names.
        let mut before = 0;
        while states != before && has_glob(word) {
            before = states;
            states |= automaton.feed(states, word);
        }
        if states == 0 {
            return false;
        }
    }
    automaton.accepts(states)
}

/// A bit-parallel NFA, one bit per pattern position. Its input may have wildcards too.
struct Automaton {
    /// For each byte, the positions that accept it.
    passes: [u128; 256],
    stars: u128,
    /// The positions that a glob's wildcard can match. `undotted` omits the dots.
    wild: u128,
    undotted: u128,
    digits: u128,
    /// The positions inside a character of several bytes.
    continuations: u128,
    end: u128,
}

impl Automaton {
    /// `None` for a pattern that is too long to tell. With `loose`, the pattern's `?` counts as
    /// `*`.
    fn new(pattern: &[u8], beyond_globs: &[u8], loose: bool) -> Option<Self> {
        let end = 1_u128.checked_shl(u32::try_from(pattern.len()).ok()?)?;
        let mut this = Self {
            passes: [0; 256],
            stars: 0,
            wild: 0,
            undotted: 0,
            digits: 0,
            continuations: 0,
            end,
        };
        let mut any = 0;
        for (&byte, bit) in pattern.iter().zip((0..).map(|at| 1_u128 << at)) {
            if byte == STAR || (byte == ONE && loose) {
                this.stars |= bit;
                continue;
            }
            let select = |condition: bool| if condition { bit } else { 0 };
            any |= select(byte == ONE);
            *this.passes.get_mut(usize::from(byte))? |= bit;
            this.wild |= select(!beyond_globs.contains(&byte));
            this.undotted |= select(!beyond_globs.contains(&byte) && byte != b'.');
            this.digits |= select(byte.is_ascii_digit() || byte == b'-' || byte == ONE);
            this.continuations |= select(byte & 0xC0 == 0x80);
        }
        this.passes
            .iter_mut()
            .for_each(|positions| *positions |= any);
        Some(this)
    }

    fn start(&self) -> u128 {
        self.repeat(1, 0)
    }

    fn accepts(&self, states: u128) -> bool {
        states & self.end != 0
    }

    /// Consumes one byte that the positions in `passes` accept.
    fn step(&self, states: u128, passes: u128) -> u128 {
        self.repeat((states & passes) << 1 | (states & self.stars), 0)
    }

    /// Consumes any number of such bytes. The addition carries a state to the end of its run of
    /// bits.
    fn repeat(&self, states: u128, passes: u128) -> u128 {
        let run = passes | self.stars;
        states | ((states & run).wrapping_add(run) ^ run)
    }

    fn byte(&self, states: u128, byte: u8) -> u128 {
        self.step(states, *self.passes.get(usize::from(byte)).unwrap_or(&0))
    }

    fn feed(&self, mut states: u128, text: &[u8]) -> u128 {
        // `unstarted` holds the states in which a name's leading `*` has matched nothing: a dot
        // cannot come next.

        let mut unstarted = 0;
        let mut at_start = true;
        for &byte in text {
            if at_start && is_glob(byte) {
                (states, unstarted) = (0, states);
            }
            let one = || self.step(states, self.wild) | self.step(unstarted, self.undotted);
            (states, unstarted) = match byte {
                STAR => (self.repeat(states | one(), self.wild), unstarted),
                ONE => (self.repeat(one(), self.continuations), 0),
                b'.' => (self.byte(states, byte), 0),
                NUMBER => (self.repeat(states | unstarted, self.digits), 0),
                PIPE => (
                    self.repeat(
                        b"/dev/fd/"
                            .iter()
                            .fold(states, |at, &byte| self.byte(at, byte)),
                        self.digits,
                    ),
                    0,
                ),
                _ if is_arbitrary(byte) => (self.repeat(states | unstarted, self.end - 1), 0),
                _ => (self.byte(states | unstarted, byte), 0),
            };
            at_start = byte == b'/';
        }
        states
    }
}
