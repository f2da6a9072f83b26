//! As much of Starlark as rule files usually hold: calls whose arguments are strings and lists.
//! Nothing is run.

use std::{iter::Peekable, str::Chars};

/// How deep lists may nest. A pattern needs two levels.
const MAX_DEPTH: usize = 4;

#[derive(Clone, PartialEq)]
enum Token {
    Word(String),
    Text(String),
    Mark(char),
}

pub enum Literal {
    Text(String),
    List(Vec<Self>),
}

pub struct Statement {
    pub line: usize,
    is_indented: bool,
    tokens: Vec<Token>,
}

pub fn statements(text: &str) -> Result<Vec<Statement>, String> {
    let (mut all, mut letters) = (Vec::new(), text.chars().peekable());
    let (mut line, mut depth, mut is_indented) = (1, 0_usize, false);
    let mut current: Option<Statement> = None;
    while let Some(letter) = letters.next() {
        let start = line;
        let token = match letter {
            '\n' => {
                (line, is_indented) = (line + 1, false);
                all.extend(current.take_if(|_| depth == 0));
                continue;
            }
            '#' => {
                while letters.next_if(|it| *it != '\n').is_some() {}
                continue;
            }
            _ if letter.is_whitespace() => {
                is_indented = true;
                continue;
            }
            '"' | '\'' => string(letter, &mut letters, &mut line)
                .ok_or_else(|| format!("line {start}: a string is not closed"))?,
            _ if is_in_word(&letter) => {
                let rest = std::iter::from_fn(|| letters.next_if(is_in_word));
                Token::Word([letter].into_iter().chain(rest).collect())
            }
            _ => Token::Mark(letter),
        };
        match token {
            Token::Mark('(' | '[' | '{') => depth += 1,
            Token::Mark(')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        let new = || Statement {
            line: start,
            is_indented,
            tokens: Vec::new(),
        };
        current.get_or_insert_with(new).tokens.push(token);
    }
    match current {
        Some(open) if depth > 0 => Err(format!("line {}: a bracket is not closed", open.line)),
        last => Ok(all.into_iter().chain(last).collect()),
    }
}

fn is_in_word(letter: &char) -> bool {
    letter.is_alphanumeric() || *letter == '_'
}

/// A string with an escape that is not known here becomes a mark, which is no literal.
fn string(quote: char, letters: &mut Peekable<Chars<'_>>, line: &mut usize) -> Option<Token> {
    let has_two_more = |letters: &Peekable<Chars<'_>>| letters.clone().take(2).eq([quote; 2]);
    let is_long = has_two_more(letters);
    if is_long {
        letters.nth(1);
    }
    let (mut text, mut is_known) = (String::new(), true);
    loop {
        let mut letter = letters.next()?;
        if letter == quote && (!is_long || has_two_more(letters)) {
            if is_long {
                letters.nth(1);
            }
            return Some(if is_known {
                Token::Text(text)
            } else {
                Token::Mark(quote)
            });
        }
        let is_escaped = letter == '\\';
        if is_escaped {
            letter = letters.next()?;
        }
        *line += usize::from(letter == '\n');
        text.push(match (is_escaped, letter) {
            (false, '\n') if !is_long => return None,
            (true, 'n') => '\n',
            (true, 't') => '\t',
            (false, _) | (true, '\\' | '"' | '\'') => letter,
            (true, _) => {
                is_known = false;
                letter
            }
        });
    }
}

impl Statement {
    /// The word that it starts with.
    pub fn name(&self) -> &str {
        match self.tokens.first() {
            Some(Token::Word(name)) => name,
            _ => "",
        }
    }

    /// `None` unless it is a call that always runs, with literals as its arguments. The name of a
    /// positional one is empty.
    pub fn arguments(&self) -> Option<Vec<(&str, Literal)>> {
        let [
            Token::Word(_),
            Token::Mark('('),
            inner @ ..,
            Token::Mark(')'),
        ] = &*self.tokens
        else {
            return None;
        };
        let (mut rest, mut arguments) = (inner, Vec::new());
        while !rest.is_empty() {
            let (name, value) = match rest {
                [Token::Word(name), Token::Mark('='), value @ ..] => (name.as_str(), value),
                value => ("", value),
            };
            let (value, after) = literal(value, MAX_DEPTH)?;
            arguments.push((name, value));
            rest = match after {
                [] => after,
                _ => after.strip_prefix(&[Token::Mark(',')])?,
            };
        }
        (!self.is_indented).then_some(arguments)
    }
}

/// The literal that `tokens` start with, and what follows it.
fn literal(tokens: &[Token], depth: usize) -> Option<(Literal, &[Token])> {
    let mut rest = match tokens {
        [Token::Text(text), rest @ ..] => return Some((Literal::Text(text.clone()), rest)),
        [Token::Mark('['), rest @ ..] => rest,
        _ => return None,
    };
    let mut items = Vec::new();
    loop {
        if let [Token::Mark(']'), after @ ..] = rest {
            return Some((Literal::List(items), after));
        }
        let (item, after) = literal(rest, depth.checked_sub(1)?)?;
        items.push(item);
        rest = match after {
            [Token::Mark(']'), ..] => after,
            _ => after.strip_prefix(&[Token::Mark(',')])?,
        };
    }
}
