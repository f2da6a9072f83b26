//! What follows a `$`.

use super::{Parser, SYNTAX_ERROR};
use crate::{
    shell::syntax::RawWord,
    text::{FIELDS, NUMBER, OUTPUT, TEXT, VARIABLE, is_name, is_name_byte},
};

const NOT_PLAIN: &str = "this expansion can run code or set a variable";
/// Letters that zsh reads as a modifier in `$x:h`.
const ZSH_MODIFIERS: &[u8] = b"aAcefFghlpPqQrsStuwWx&";

/// Where an expansion stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    None,
    Double,
    Heredoc,
    /// Inside another expansion, as in `${x:-here}`.
    Operand {
        quoted: bool,
    },
}

impl Quoting {
    pub fn splits(self) -> bool {
        matches!(self, Self::None | Self::Operand { quoted: false })
    }

    pub fn output(self) -> u8 {
        if self.splits() { FIELDS } else { OUTPUT }
    }

    fn unknown(self, many: bool) -> u8 {
        if many || self.splits() { FIELDS } else { TEXT }
    }
}

fn is_special_parameter(byte: u8) -> bool {
    matches!(byte, b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!')
}

fn push_parameter(word: &mut RawWord, name: &[u8], quoting: Quoting) {
    if matches!(name, b"?" | b"#" | b"$" | b"!") {
        word.text.push(NUMBER);
    } else if quoting == Quoting::Double && is_name(name) {
        word.text.push(VARIABLE);
        word.text.extend(name);
        word.text.push(VARIABLE);
    } else {
        word.text.push(quoting.unknown(name == b"@"));
    }
}

impl Parser<'_> {
    /// Reads what follows a `$` that was just consumed.
    pub fn dollar(&mut self, word: &mut RawWord, quoting: Quoting) {
        let start = self.at - 1;
        if self.eat("((") {
            self.nested(|parser| parser.arithmetic(start, word));
            word.text.push(NUMBER);
        } else if self.eat("(") {
            word.nested.push(self.substitution());
            word.text.push(quoting.output());
        } else if self.eat("{") {
            self.nested(|parser| parser.braced_parameter(start, word, quoting));
        } else if quoting == Quoting::None && self.eat("'") {
            self.ansi_quoted(word);
            self.bash_only(start);
        } else if let Some(name) = self.parameter_name(false) {
            self.bare_parameter(start, &name, word, quoting);
        } else {
            // Bash removes the quotes in an operand before it expands it, which can join a `$` to
            // what follows.
            let joins = matches!(quoting, Quoting::Operand { .. });
            let translates = quoting == Quoting::None && self.sees("\"");
            if joins || translates || self.sees("[") || self.sees_zsh_flag() {
                self.next_if(|byte| byte == b'[');
                self.doubt(start, NOT_PLAIN);
                word.text.push(FIELDS);
            } else {
                word.text.push(b'$');
            }
        }
    }

    /// `$~x`, `$=x`, `$^x` and `$+x`.
    fn sees_zsh_flag(&mut self) -> bool {
        let start = self.at;
        let flagged = !self
            .take_while(|byte| matches!(byte, b'~' | b'=' | b'^' | b'+'))
            .is_empty()
            && self.peek().is_some_and(|byte| {
                is_name_byte(byte) || is_special_parameter(byte) || byte == b'{'
            });
        self.at = start;
        flagged
    }

    fn parameter_name(&mut self, braced: bool) -> Option<Vec<u8>> {
        match self.peek()? {
            b'0'..=b'9' if braced => Some(self.take_while(|byte| byte.is_ascii_digit())),
            byte if byte.is_ascii_digit() || is_special_parameter(byte) => {
                self.next().map(|byte| vec![byte])
            }
            byte if is_name_byte(byte) => Some(self.take_while(is_name_byte)),
            _ => None,
        }
    }

    /// Looks at what zsh, but not bash, would read as part of `$name`.
    fn bare_parameter(&mut self, start: usize, name: &[u8], word: &mut RawWord, quoting: Quoting) {
        let end = self.at;
        if name == b"#" {
            self.take_while(is_name_byte);
        }
        let subscript = self.eat("[").then(|| self.subscript());
        if subscript == Some(None) {
            self.doubt(start, "zsh evaluates this subscript as code");
        }
        let modified = self.eat(":")
            && self
                .peek()
                .is_some_and(|byte| ZSH_MODIFIERS.contains(&byte));
        self.at = end;
        if subscript.is_some() || (modified && is_name(name)) {
            word.text
                .push(quoting.unknown(subscript == Some(Some(true))));
        } else {
            push_parameter(word, name, quoting);
        }
    }

    fn eat_integer(&mut self) -> bool {
        self.next_if(|byte| matches!(byte, b'-' | b'+'));
        !self.take_while(|byte| byte.is_ascii_digit()).is_empty()
    }

    /// After `[`: for a plain subscript, whether it gives many words.
    fn subscript(&mut self) -> Option<bool> {
        let many = self.eat("@");
        ((many || self.eat("*") || self.eat_integer()) && self.eat("]")).then_some(many)
    }

    /// An offset or a length.
    fn eat_offset(&mut self) -> bool {
        while self.eat(" ") {}
        if self.eat("(") {
            self.eat_integer() && self.eat(")")
        } else {
            self.eat_integer()
        }
    }

    fn braced_parameter(&mut self, start: usize, word: &mut RawWord, quoting: Quoting) {
        let length = !self.sees("#}") && self.eat("#");
        let name = self.parameter_name(true).unwrap_or_default();
        let subscript = (is_name(&name) && self.eat("[")).then(|| self.subscript());
        let mut plain = !name.is_empty() && subscript != Some(None);
        let many = name == b"@" || subscript == Some(Some(true));
        let mut posix = subscript.is_none();
        if plain && self.eat("}") {
            if length || (name == b"PIPESTATUS" && !self.since(start).contains(&b'*') && !many) {
                word.text.push(NUMBER);
            } else if subscript.is_none() {
                push_parameter(word, &name, quoting);
            } else {
                word.text.push(quoting.unknown(many));
            }
        } else {
            // `${!#}` and the like are indirect expansions.
            plain &= !length && (name != b"!" || self.sees(":-"));
            let colon = self.eat(":");
            match self.peek() {
                Some(b'-' | b'+' | b'?') => {}
                Some(b'#' | b'%') if !colon => {}
                Some(b'/' | b'^' | b',') if !colon => posix = false,
                _ => {
                    plain &= colon
                        && self.eat_offset()
                        && (!self.eat(":") || self.eat_offset())
                        && self.sees("}");
                    posix = false;
                }
            }
            let operand = self.parameter_operand(!quoting.splits());
            if !plain || self.since(start).contains(&b'\'') {
                self.doubt(start, NOT_PLAIN);
            }
            word.text
                .push(quoting.unknown(many || operand.text.contains(&FIELDS)));
            word.absorb(operand);
        }
        if !posix {
            word.fallible = true;
            self.bash_only(start);
        }
    }

    /// The rest of a `${…}`, with its closing brace.
    fn parameter_operand(&mut self, quoted: bool) -> RawWord {
        let mut operand = RawWord::default();
        let quoting = Quoting::Operand { quoted };
        loop {
            let start = self.at;
            match self.next() {
                None => break self.fail(SYNTAX_ERROR),
                Some(b'}') => break,
                Some(b'\\') => self.at = self.input.len().min(self.at + 1),
                Some(b'\'') if !quoted => self.single_quoted(&mut operand),
                Some(b'{') => self.misleads_braces |= !quoted,
                Some(b'"') => {
                    self.misleads_braces |= quoted;
                    self.double_quoted(&mut operand, Quoting::Operand { quoted: true });
                    // Bash strips these inner quotes first, and with them the backslash in `$\(`.
                    if quoted && self.since(start).contains(&b'\\') {
                        self.doubt(start, NOT_PLAIN);
                    }
                }
                Some(b'$') => self.dollar(&mut operand, quoting),
                Some(b'`') => self.backticks(&mut operand, quoting),
                Some(byte @ (b'<' | b'>')) if self.sees("(") => {
                    self.process_substitution(&mut operand, byte);
                    if quoted {
                        self.doubt(start, NOT_PLAIN);
                    }
                }
                Some(_) => {}
            }
        }
        operand
    }
}
