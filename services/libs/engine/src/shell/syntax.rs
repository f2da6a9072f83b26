//! The tree that the parser builds. It keeps only what bears on what runs and where.

use std::rc::Rc;

#[derive(Debug, Default)]
pub struct Script {
    pub list: List,
    /// Bodies come after the line that opens them, so a redirect refers to its body by index.
    pub heredocs: Vec<RawWord>,
    /// Places where the script is not plain. Whatever was parsed around them is still in `list`.
    pub doubts: Vec<Doubt>,
    /// About how much memory all this takes.
    pub bytes: usize,
}

#[derive(Debug)]
pub struct Doubt {
    pub text: String,
    pub why: &'static str,
}

pub type List = Vec<Pipeline>;

#[derive(Debug)]
pub struct Pipeline {
    pub joint: Connector,
    pub starts_line: bool,
    pub negated: bool,
    /// Set on the last pipeline of an `&&`/`||` chain that ends in `&`.
    pub background: bool,
    pub stages: Vec<Node>,
}

/// How a pipeline depends on the one before it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Connector {
    Always,
    And,
    Or,
}

#[derive(Debug)]
pub struct Node {
    pub form: Form,
    pub redirects: Vec<Redirect>,
}

#[derive(Debug)]
pub enum Form {
    Simple {
        assignments: Vec<RawWord>,
        words: Vec<RawWord>,
    },
    Subshell(List),
    Group(List),
    If {
        branches: Vec<(List, List)>,
        otherwise: List,
    },
    While {
        until: bool,
        condition: List,
        body: List,
    },
    For {
        name: Vec<u8>,
        words: Vec<RawWord>,
        body: List,
    },
    /// `words` are the subject and the patterns. With `;&` or `;;&`, one arm can run after another.
    Case {
        words: Vec<RawWord>,
        arms: Vec<List>,
        falls_through: bool,
    },
    /// `[[ ]]` or `(( ))`: only the substitutions in it run anything.
    Expression(Vec<RawWord>),
    Function {
        name: Vec<u8>,
        body: Box<Node>,
    },
}

/// A word before expansion, as marked text.
#[derive(Debug, Default)]
pub struct RawWord {
    pub text: Vec<u8>,
    /// The command and process substitutions in it.
    pub nested: Vec<List>,
    /// How it was written. `None` for a word with no quote, expansion or pattern, which stands for
    /// itself.
    pub source: Option<Rc<str>>,
    /// Whether expanding it can fail, as `$((1/0))` does. Bash then drops the rest of the line and
    /// reads the next.
    pub fallible: bool,
}

impl RawWord {
    /// Merges in a part's substitutions and `fallible`.
    pub fn absorb(&mut self, part: Self) {
        self.nested.extend(part.nested);
        self.fallible |= part.fallible;
    }
}

#[derive(Debug)]
pub struct Redirect {
    pub descriptor: Descriptor,
    pub operator: Operator,
    pub target: RawWord,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Descriptor {
    Default,
    Digit(u8),
    /// Several digits or `{name}`, which shells read differently.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    Read,
    Write,
    ReadWrite,
    DuplicateInput,
    DuplicateOutput,
    HereString,
    Heredoc { body: usize, quoted: bool },
}
