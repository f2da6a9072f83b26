//! Splits a shell pattern into words and operators, as a command is split.

use crate::{
    facts::Direction,
    text::{HOME, STAR, is_digits},
};

#[derive(PartialEq)]
pub enum Token {
    /// Marked text without its quotes.
    Word(Vec<u8>),
    Pipe,
    /// `;`, `&`, `&&`, `||` or a newline.
    Separator,
    Redirect(Direction),
    /// A parenthesis or a backtick.
    Grouping,
}

impl Token {
    pub fn has_wildcard(&self) -> bool {
        matches!(self, Self::Word(word) if word.contains(&STAR))
    }
}

/// `None` if a quote is not closed.
pub fn tokens(pattern: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::with_capacity(4);
    let mut word: Option<Vec<u8>> = None;
    let mut bytes = pattern.bytes().peekable();
    while let Some(byte) = bytes.next() {
        let operator = match byte {
            b' ' | b'\t' => None,
            b'(' | b')' | b'`' => Some(Token::Grouping),
            b'|' if bytes.next_if_eq(&b'|').is_some() => Some(Token::Separator),
            b'|' => {
                bytes.next_if_eq(&b'&');
                Some(Token::Pipe)
            }
            b'&' if bytes.peek() == Some(&b'>') => None,
            b'&' | b';' | b'\n' => {
                bytes.next_if_eq(&byte);
                Some(Token::Separator)
            }
            b'<' | b'>' => {
                while bytes
                    .next_if(|next| matches!(next, b'<' | b'>' | b'&' | b'|'))
                    .is_some()
                {}
                word.take_if(|descriptor| is_digits(descriptor));
                Some(Token::Redirect(if byte == b'<' {
                    Direction::In
                } else {
                    Direction::Out
                }))
            }
            b'\\' if bytes.next_if_eq(&b'\n').is_some() => continue,
            b'~' if word.is_none() && matches!(bytes.peek(), None | Some(b'/' | b' ')) => {
                word = Some(vec![HOME]);
                continue;
            }
            _ => {
                push(
                    word.get_or_insert_with(|| Vec::with_capacity(16)),
                    byte,
                    &mut bytes,
                )?;
                continue;
            }
        };
        tokens.extend(word.take().map(Token::Word));
        tokens.extend(operator);
    }
    tokens.extend(word.map(Token::Word));
    Some(tokens)
}

fn push(
    word: &mut Vec<u8>,
    byte: u8,
    rest: &mut std::iter::Peekable<std::str::Bytes>,
) -> Option<()> {
    match byte {
        b'*' if word.last() == Some(&STAR) => {}
        b'*' => word.push(STAR),
        b'\\' => word.push(rest.next().unwrap_or(b'\\')),
        b'\'' | b'"' => loop {
            match rest.next()? {
                next if next == byte => break,
                b'\\' if byte == b'"' => word.push(
                    rest.next_if(|next| b"\"\\$`".contains(next))
                        .unwrap_or(b'\\'),
                ),
                next => word.push(next),
            }
        },
        _ => word.push(byte),
    }
    Some(())
}
