//! From a parsed word to the words that a program receives, with marks for what is unknown.

use std::rc::Rc;

use super::{
    braces::{self, Braces},
    parser::Dialect,
    syntax::RawWord,
    tilde,
    walk::{Scope, Walker},
};
use crate::{
    facts::Word,
    limits,
    path::marked_home,
    text::{
        FIELDS, ONE, QUOTE, STAR, TEXT, VARIABLE, assigned_name, has_unknown, head, is_mark,
        quotation, split_once, tail,
    },
};

/// A loop variable and its values.
pub struct Binding {
    pub name: Vec<u8>,
    pub values: Vec<Vec<u8>>,
}

/// One value for each of some loop variables.
pub type Choice<'a> = Vec<(&'a [u8], &'a [u8])>;

/// What the shell does to a word where it stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Argument,
    /// An assignment or a here-string: no braces, globs or splitting.
    Value,
}

/// Every combination of the loop variables that `words` use. With too many, the variables stay
/// unknown.
pub fn choices<'a, 'w>(
    bindings: &'a [Rc<Binding>],
    words: impl Iterator<Item = &'w RawWord> + Clone,
) -> Vec<Choice<'a>> {
    let mut choices = vec![Choice::new()];
    for binding in bindings {
        let mut names = words
            .clone()
            .flat_map(|word| word.text.split(|&byte| byte == VARIABLE).skip(1).step_by(2));
        if choices.len() * binding.values.len() <= limits::FAN_OUT
            && names.any(|name| name == binding.name)
        {
            let with = |choice: &Choice<'a>, value: &'a [u8]| {
                [choice.as_slice(), &[(&binding.name, value)]].concat()
            };
            choices = choices
                .iter()
                .flat_map(|choice| binding.values.iter().map(|v| with(choice, v)))
                .collect();
        }
    }
    choices
}

impl Walker<'_, '_> {
    pub fn expand_arguments(
        &mut self,
        raw: &[RawWord],
        choice: &Choice,
        scope: &Scope,
    ) -> Vec<Word> {
        let mut words = Vec::with_capacity(raw.len());
        for word in raw {
            self.facts.spend(word.text.len() + size_of::<Word>());
            let Some(source) = &word.source else {
                words.push(Word::literal(word.text.clone()));
                continue;
            };
            // Only after a bare `export` does bash read `NAME=$x` as an assignment, which is not
            // split.
            let declares = scope.dialect == Dialect::Bash
                && raw.first().is_some_and(|first| first.text == b"export");
            let position = if declares && assigned_name(&word.text).is_some() {
                Position::Value
            } else {
                Position::Argument
            };
            let trusted = scope.dialect == Dialect::Bash && !scope.environment_changed;
            let home = self.facts.context.home.as_deref().filter(|home| {
                let tildes = memchr::memchr_iter(b'~', &word.text).count();
                trusted && self.facts.spend(tildes * home.len())
            });
            let with_home = tilde::expand_in_value(&word.text, home).map(|text| RawWord {
                text,
                source: word.source.clone(),
                ..RawWord::default()
            });
            let word = with_home.as_ref().unwrap_or(word);
            match braces::expand(&word.text, &mut self.facts.budget) {
                Braces::Absent => words.push(self.expand(word, position, choice, scope)),
                Braces::Words(texts) => {
                    if scope.dialect == Dialect::Posix {
                        self.facts
                            .anything(source.to_string(), "`sh` may or may not expand braces");
                    }
                    self.facts.spend(2 * texts.len() * size_of::<Word>());
                    for text in texts.iter().filter(|text| !text.is_empty()) {
                        words.push(self.expand_text(text, Position::Argument, choice, scope));
                    }
                }
                Braces::Undetermined(why) => {
                    self.facts.anything(source.to_string(), why);
                    words.push(Word {
                        text: vec![FIELDS],
                        splits: true,
                        source: Some(source.clone()),
                    });
                }
            }
        }
        words
    }

    /// Expands a word in which braces are text.
    pub fn expand(
        &mut self,
        raw: &RawWord,
        position: Position,
        choice: &Choice,
        scope: &Scope,
    ) -> Word {
        let mut word = self.expand_text(&raw.text, position, choice, scope);
        word.source = raw.source.clone().filter(|_| has_unknown(&word.text));
        word
    }

    fn expand_text(
        &mut self,
        raw: &[u8],
        position: Position,
        choice: &Choice,
        scope: &Scope,
    ) -> Word {
        let mut word = Word::literal(Vec::with_capacity(raw.len()));
        let mut rest = self.expand_tilde(raw, &mut word, scope);
        let globs = position == Position::Argument;
        let after_last_bracket = raw.iter().rev().take_while(|&&byte| byte != b']').count();
        let mut quoted = false;
        while let Some((&byte, after)) = rest.split_first() {
            rest = after;
            match byte {
                QUOTE => quoted = !quoted,
                VARIABLE => {
                    let (name, after) = split_once(rest, VARIABLE).unwrap_or_default();
                    let value = choice
                        .iter()
                        .find(|(bound, _)| *bound == name)
                        .map(|(_, value)| *value);
                    let value = value.filter(|value| self.facts.spend(value.len()));
                    word.text.extend(value.unwrap_or(&[TEXT]));
                    rest = after;
                }
                FIELDS if !globs => word.text.push(TEXT),
                FIELDS => word.push_splitting(FIELDS),
                b'*' if globs && !quoted => word.push_splitting(STAR),
                b'?' if globs && !quoted => word.push_splitting(ONE),
                b'[' if globs && !quoted && rest.len() > after_last_bracket => {
                    let (mark, length) = bracket(head(rest, rest.len() - after_last_bracket));
                    word.push_splitting(mark);
                    quoted ^= head(rest, length)
                        .iter()
                        .filter(|&&byte| byte == QUOTE)
                        .count()
                        % 2
                        == 1;
                    rest = tail(rest, length);
                }
                _ => word.text.push(byte),
            }
        }
        word
    }

    /// Expands a leading `~` into `word`, and returns the rest.
    fn expand_tilde<'r>(&mut self, raw: &'r [u8], word: &mut Word, scope: &Scope) -> &'r [u8] {
        let Some(rest) = raw.strip_prefix(b"~") else {
            return raw;
        };
        if !matches!(rest.first(), None | Some(b'/')) {
            self.facts
                .anything(quotation(raw), "only `~` and `~/` are understood");
            word.text.push(TEXT);
        } else if scope.environment_changed
            || !self.facts.spend(marked_home(self.facts.context).len())
        {
            word.text.push(TEXT);
        } else {
            word.text.extend(marked_home(self.facts.context));
        }
        rest
    }
}

/// A mark that matches at least what a bracket expression does, and the bytes it replaces. `rest`
/// follows the `[` and ends at the word's last `]`.
fn bracket(rest: &[u8]) -> (u8, usize) {
    let inside = split_once(rest, b']').map_or(rest, |(inside, _)| inside);
    let leaves_name = |text: &[u8]| {
        text.iter()
            .any(|&byte| byte == b'/' || (is_mark(byte) && byte != QUOTE))
    };
    if !matches!(inside, b"" | b"!" | b"^")
        && !inside
            .iter()
            .any(|&byte| b"[/".contains(&byte) || is_mark(byte))
    {
        (ONE, inside.len() + 1)
    } else {
        (if leaves_name(rest) { FIELDS } else { STAR }, rest.len())
    }
}
