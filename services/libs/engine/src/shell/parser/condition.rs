//! `[[ ]]` and arithmetic. Both evaluate variables as code, so only numeric operands are safe.

use super::{Parser, SYNTAX_ERROR, dollar::Quoting, lists::CONDITION_END};
use crate::{
    shell::builtins::{
        FILE_COMPARISONS, FILE_TESTS, INTEGER_COMPARISONS, STRING_COMPARISONS, STRING_TESTS,
    },
    shell::syntax::RawWord,
    text::{NUMBER, is_name_byte, is_number, listed, without_quotes},
};

const NOT_A_NUMBER: &str = "arithmetic on anything but numbers can run code";

fn is_numeric(word: &RawWord) -> bool {
    is_number(&without_quotes(&word.text))
}

impl Parser<'_> {
    /// The operands of a `[[ ]]`, after its opening.
    pub fn condition(&mut self, start: usize) -> Vec<RawWord> {
        self.bash_only(start);
        let mut words = Vec::new();
        self.condition_terms(&mut words);
        self.expect_word("]]");
        words
    }

    fn condition_terms(&mut self, words: &mut Vec<RawWord>) {
        loop {
            self.skip_lines();
            while self.eat_word("!") {
                self.skip_lines();
            }
            if self.eat("(") {
                self.nested(|parser| parser.condition_terms(words));
                self.expect(")");
            } else {
                self.condition_term(words);
            }
            self.skip_lines();
            if !self.eat("&&") && !self.eat("||") {
                return;
            }
        }
    }

    fn sees_operand(&mut self) -> bool {
        self.skip_blanks();
        self.sees_word() && self.keyword(CONDITION_END).is_none()
    }

    fn operand(&mut self) -> RawWord {
        if !self.sees_operand() {
            self.fail(SYNTAX_ERROR);
        }
        self.word()
    }

    fn condition_term(&mut self, words: &mut Vec<RawWord>) {
        let start = self.at;
        let left = self.operand();
        if matches!(left.text.as_slice(), [b'-', letter] if letter.is_ascii_alphabetic()) {
            words.push(self.operand());
            if !listed(FILE_TESTS, &left.text) && !listed(STRING_TESTS, &left.text) {
                self.doubt(start, "this test can evaluate its operand as code");
            }
        } else if self.sees_operand() {
            let operator = self.word().text;
            self.skip_blanks();
            let right = if operator == b"=~" {
                self.regular_expression()
            } else {
                self.operand()
            };
            if listed(INTEGER_COMPARISONS, &operator) {
                if !is_numeric(&left) || !is_numeric(&right) {
                    self.doubt(start, NOT_A_NUMBER);
                }
            } else if !["=~", STRING_COMPARISONS, FILE_COMPARISONS]
                .iter()
                .any(|table| listed(table, &operator))
            {
                self.fail(SYNTAX_ERROR);
            }
            words.push(right);
        } else if self.eat("<") || self.eat(">") {
            words.push(self.operand());
        }
        words.push(left);
    }

    /// The right side of `=~`, where `|` and parentheses are part of the word, as are blanks
    /// between parentheses.
    fn regular_expression(&mut self) -> RawWord {
        let start = self.at;
        let mut expression = RawWord::default();
        let mut open = 0_usize;
        loop {
            match self.peek() {
                Some(b'(') => open += 1,
                Some(b')') if open > 0 => open -= 1,
                Some(b'|') => {}
                Some(b' ' | b'\t') if open > 0 => {}
                _ if self.sees_word() => {
                    expression.absorb(self.word());
                    continue;
                }
                _ => break,
            }
            self.next();
        }
        if open > 0 || self.at == start {
            self.fail(SYNTAX_ERROR);
        }
        expression
    }

    /// An arithmetic expression and its closing `))`. Substitutions in it go to `word`.
    pub fn arithmetic(&mut self, start: usize, word: &mut RawWord) {
        let mut expanded = RawWord::default();
        let mut open = 0_usize;
        let mut plain = true;
        loop {
            match self.next() {
                None => break self.fail(SYNTAX_ERROR),
                Some(b'(') => open += 1,
                Some(b')') if open > 0 => open -= 1,
                // Bash would now start again and read two subshells; that is left undetermined.
                Some(b')') => break self.expect(")"),
                Some(b'$') => self.dollar(&mut expanded, Quoting::Operand { quoted: true }),
                Some(b'`') => self.backticks(&mut expanded, Quoting::Heredoc),
                Some(b'0'..=b'9') => {
                    while self
                        .next_if(|byte| is_name_byte(byte) || byte == b'#')
                        .is_some()
                    {}
                }
                Some(byte) => plain &= b" \t\n+-*/%<>=!~&|^?:,;".contains(&byte),
            }
        }
        if !plain || expanded.text.iter().any(|&byte| byte != NUMBER) {
            self.doubt(start, NOT_A_NUMBER);
        }
        word.absorb(expanded);
        word.fallible = true;
    }
}
