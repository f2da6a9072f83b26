//! A parsed YAML or JSON file, in which every value knows its line and every scalar is still text.

pub mod json;
pub mod map;
mod mistakes;
mod values;
pub mod yaml;

use std::rc::Rc;

pub use self::mistakes::Mistakes;
use crate::{Parsed, Problem};

#[derive(Clone)]
pub struct Node {
    pub line: usize,
    /// The nearest key above this value, which messages use as its name.
    pub key: Rc<str>,
    pub value: Value,
    pub mistakes: Mistakes,
}

#[derive(Clone)]
pub enum Value {
    Null,
    Text(Text),
    List(Vec<Node>),
    Map(Vec<Member>),
}

#[derive(Clone)]
pub struct Text {
    pub text: String,
    pub quoted: bool,
    /// In a YAML `[...]` list, the comma and spaces that stood between this unquoted item and the
    /// one before.
    pub separator: Option<String>,
}

#[derive(Clone)]
pub struct Member {
    pub line: usize,
    pub name: Rc<str>,
    pub node: Node,
}

impl Value {
    fn text(text: String, quoted: bool) -> Self {
        Self::Text(Text {
            text,
            quoted,
            separator: None,
        })
    }
}

impl Node {
    pub fn empty() -> Self {
        Self {
            line: 1,
            key: Rc::default(),
            value: Value::Null,
            mistakes: Mistakes::default(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn problem(&self, message: impl AsRef<str>) -> Problem {
        match printable(&self.key) {
            "" => Problem::new(self.line, message.as_ref()),
            key => Problem::new(self.line, format!("`{key}`: {}", message.as_ref())),
        }
    }

    /// Records a mistake in this value, and lets reading go on.
    pub fn report(&self, message: impl AsRef<str>) -> Parsed<()> {
        self.mistakes.add(self.problem(message))
    }

    /// The value, or `None` once its mistake is recorded.
    pub fn recover<T>(&self, outcome: Parsed<T>) -> Parsed<Option<T>> {
        outcome
            .map(Some)
            .or_else(|problem| self.mistakes.add(problem).map(|()| None))
    }

    fn mismatch(&self, expected: &str) -> Problem {
        let found = match self.value {
            Value::Null => "nothing",
            Value::Text(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "`key: value` pairs",
        };
        self.problem(format!("expected {expected}, found {found}"))
    }
}

/// The part of a key that is safe to repeat: a slip such as `token:abc` or `token=abc` puts a
/// secret in the rest.
fn printable(key: &str) -> &str {
    key.split([':', '=', ' ']).next().unwrap_or_default()
}
