//! Tests on the bytes of short texts, which is where most of a decision's time goes.

/// Bytes that are tested together. With no branch between them, the compiler uses vector
/// instructions.
const BLOCK: usize = 8;

/// For a test of one or two comparisons. Use `ByteSet` for more.
pub fn any_byte(text: &[u8], wanted: impl Fn(u8) -> bool) -> bool {
    let in_block = |block: &[u8; BLOCK]| {
        block
            .iter()
            .fold(false, |found, &byte| found | wanted(byte))
    };
    match text.last_chunk() {
        Some(last) => in_block(last) || text.as_chunks().0.iter().any(in_block),
        None => text.iter().any(|&byte| wanted(byte)),
    }
}

/// As `any_byte`, for each byte and the one after it.
pub fn any_pair(text: &[u8], wanted: impl Fn(u8, u8) -> bool) -> bool {
    let ([firsts @ .., _], [_, seconds @ ..]) = (text, text) else {
        return false;
    };
    let in_blocks = |(firsts, seconds): (&[u8; BLOCK], &[u8; BLOCK])| {
        firsts
            .iter()
            .zip(seconds)
            .fold(false, |found, (&first, &second)| {
                found | wanted(first, second)
            })
    };
    match firsts.last_chunk().zip(seconds.last_chunk()) {
        Some(last) => {
            in_blocks(last)
                || firsts
                    .as_chunks()
                    .0
                    .iter()
                    .zip(seconds.as_chunks().0)
                    .any(in_blocks)
        }
        None => firsts
            .iter()
            .zip(seconds)
            .any(|(&first, &second)| wanted(first, second)),
    }
}

pub fn has_byte(text: &[u8], wanted: u8) -> bool {
    any_byte(text, |byte| byte == wanted)
}

pub fn is_printable_ascii(text: &str) -> bool {
    !any_byte(text.as_bytes(), |byte| !matches!(byte, b' '..=b'~'))
}

/// A class of bytes that takes one look-up to test.
pub struct ByteSet([bool; 256]);

impl ByteSet {
    pub const EMPTY: Self = Self([false; 256]);
    pub const ALPHANUMERIC: Self = Self::EMPTY
        .with(b"0123456789")
        .with(b"abcdefghijklmnopqrstuvwxyz")
        .with(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ");

    #[expect(clippy::indexing_slicing, reason = "there is a place for every byte")]
    pub const fn with(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            self.0[*byte as usize] = true;
            bytes = rest;
        }
        self
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0.get(usize::from(byte)) == Some(&true)
    }
}

#[cfg(test)]
mod tests {
    use super::{any_pair, has_byte};

    #[test]
    fn every_position_of_every_length_is_seen() {
        for length in 0..40 {
            let plain = vec![b'a'; length];
            assert!(!has_byte(&plain, b'/') && !any_pair(&plain, |first, second| first != second));
            for at in 0..length {
                let mut text = plain.clone();
                text[at] = b'/';
                assert!(has_byte(&text, b'/'));
                assert_eq!(any_pair(&text, |first, _| first == b'/'), at + 1 < length);
                assert_eq!(any_pair(&text, |_, second| second == b'/'), at > 0);
            }
        }
    }
}
