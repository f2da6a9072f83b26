//! sed. The script is read command by command, and only where GNU and BSD sed agree on where a
//! command ends.

use super::Script;
use crate::{
    programs::Effect,
    text::{head, tail},
};

struct Parser<'s> {
    rest: &'s [u8],
    script: Script<'s>,
}

pub fn read(text: &[u8]) -> Script<'_> {
    let mut parser = Parser {
        rest: text,
        script: Script {
            effect: Effect::Reads,
            ..Script::default()
        },
    };
    while !parser.rest.is_empty() {
        if parser.command().is_none() {
            parser.script.effect = Effect::Runs;
            break;
        }
    }
    parser.script
}

impl<'s> Parser<'s> {
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'s [u8] {
        let length = self.rest.iter().take_while(|&&byte| wanted(byte)).count();
        let taken = head(self.rest, length);
        self.rest = tail(self.rest, length);
        taken
    }

    fn next(&mut self) -> Option<u8> {
        let (&byte, rest) = self.rest.split_first()?;
        self.rest = rest;
        Some(byte)
    }

    fn eat(&mut self, wanted: u8) -> bool {
        self.rest.first() == Some(&wanted) && self.next().is_some()
    }

    fn skip_blanks(&mut self) {
        self.take_while(|byte| matches!(byte, b' ' | b'\t'));
    }

    fn command(&mut self) -> Option<()> {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b';'));
        if self.rest.is_empty() {
            return Some(());
        }
        self.address()?;
        if self.eat(b',') {
            self.address()?;
        }
        self.take_while(|byte| matches!(byte, b' ' | b'!'));
        match self.next()? {
            b'{' => return Some(()),
            b'}' | b'=' | b'd' | b'D' | b'g' | b'G' | b'h' | b'H' | b'n' | b'N' | b'p' | b'P'
            | b'x' | b'z' => {}
            b'l' | b'q' | b'Q' => {
                self.take_while(|byte| byte == b' ' || byte.is_ascii_digit());
            }
            // GNU sed ends a label at a blank, and reads what follows as another command.
            b':' | b'b' | b't' | b'T' => {
                self.skip_blanks();
                self.take_while(|byte| byte.is_ascii_alphanumeric());
            }
            b'y' => {
                let delimiter = self.delimiter()?;
                self.delimited(delimiter, true)?;
                self.delimited(delimiter, true)?;
            }
            b's' => self.substitution()?,
            b'r' | b'R' => return self.file(false),
            b'w' | b'W' => return self.file(true),
            _ => return None,
        }
        self.skip_blanks();
        matches!(self.rest.first(), None | Some(b';' | b'\n' | b'}')).then_some(())
    }

    fn address(&mut self) -> Option<()> {
        self.skip_blanks();
        if self.eat(b'/') {
            self.delimited(b'/', true)?;
            self.take_while(|byte| matches!(byte, b'I' | b'M'));
        } else {
            self.take_while(|byte| byte.is_ascii_digit() || matches!(byte, b'$' | b'~' | b'+'));
        }
        self.skip_blanks();
        Some(())
    }

    fn delimiter(&mut self) -> Option<u8> {
        self.next()
            .filter(|byte| byte.is_ascii_punctuation() && !matches!(byte, b'\\' | b'[' | b']'))
    }

    /// Reads up to the delimiter. Fails on a delimiter in brackets, where seds disagree.
    fn delimited(&mut self, delimiter: u8, is_regex: bool) -> Option<()> {
        loop {
            match self.next().filter(|&byte| byte != b'\n')? {
                byte if byte == delimiter => return Some(()),
                b'\\' => drop(self.next().filter(|&byte| byte != b'\n')?),
                b'[' if is_regex => self.brackets(delimiter)?,
                _ => {}
            }
        }
    }

    fn brackets(&mut self, delimiter: u8) -> Option<()> {
        let start = self.rest;
        self.eat(b'^');
        self.eat(b']');
        loop {
            match self.next()? {
                b']' => break,
                b'[' if self.eat(b':') => {
                    self.take_while(|byte| byte.is_ascii_lowercase());
                    (self.eat(b':') && self.eat(b']')).then_some(())?;
                }
                b'[' if matches!(self.rest.first(), Some(b'.' | b'=')) => return None,
                _ => {}
            }
        }
        let inside = head(start, start.len() - self.rest.len());
        (!inside.contains(&delimiter) && !inside.contains(&b'\n') && !inside.ends_with(b"\\]"))
            .then_some(())
    }

    fn substitution(&mut self) -> Option<()> {
        let delimiter = self.delimiter()?;
        self.delimited(delimiter, true)?;
        self.delimited(delimiter, false)?;
        self.take_while(|byte| byte.is_ascii_digit() || b"gpiImM".contains(&byte));
        if self.eat(b'w') {
            self.file(true)
        } else {
            Some(())
        }
    }

    /// A file's name runs to the end of the line.
    fn file(&mut self, is_written: bool) -> Option<()> {
        self.skip_blanks();
        let name = Some(self.take_while(|byte| byte != b'\n')).filter(|name| !name.is_empty())?;
        if is_written {
            &mut self.script.writes
        } else {
            &mut self.script.reads
        }
        .push(name);
        Some(())
    }
}
