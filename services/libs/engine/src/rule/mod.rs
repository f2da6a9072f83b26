//! Rules: their forms, and how each fits the actions of a call.

mod broad;
mod command;
mod fit;
mod folder_star;
mod forms;
mod inclusion;
mod meaning;
mod neighbours;
mod positional;
mod program_keys;
mod tokens;
mod variables;
mod views;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use smallvec::SmallVec;

pub use broad::is_interpreter;
pub use fit::CallView;
pub use variables::escape_glob;
pub use views::Views;

use crate::{
    Programs, ToolKind,
    host::HostPattern,
    index::{Key, KeySpace},
    path::{Anchors, PathPattern},
    tools::is_conversational,
    wildcard::Glob,
};
use command::CommandPattern;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct RuleError {
    cause: String,
}

impl RuleError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
        }
    }
}

pub fn malformed<T>(cause: &str) -> Result<T, RuleError> {
    Err(RuleError::new(cause))
}

/// A compiled rule, such as `Bash(git log *)`. It is cheap to clone, and belongs to no list or
/// workspace.
#[derive(Clone)]
pub struct Rule(Arc<Compiled>);

struct Compiled {
    text: String,
    selector: Selector,
    /// All must hold. An unscoped rule has none.
    scopes: SmallVec<[Scope; 1]>,
    /// A second reading of `Tool(field:value)`, for deny and ask rules.
    field: Option<Box<(String, Glob)>>,
    /// Cached for the built-in programs. Lazy, since it compiles their files.
    broad: OnceLock<bool>,
    warnings: Vec<String>,
}

enum Selector {
    Kind(ToolKind),
    Name(String),
    /// `aliased` holds the kinds that have a name which the glob matches.
    Glob {
        glob: Glob,
        aliased: Vec<ToolKind>,
    },
}

enum Scope {
    Command(CommandPattern),
    /// `ReadOnly(pattern)`: the commands of the pattern that only read.
    ReadOnly(CommandPattern),
    Path(PathPattern),
    /// `!path`: paths that the deny or ask rules before it leave alone.
    Exception(PathPattern),
    Host(HostPattern),
    /// The host of a specifier that also has a scheme, port or path. It restricts the whole host
    /// and covers nothing.
    WholeHost(HostPattern),
    Name(Glob),
    /// Docker's `:name=glob`. `typed` applies instead if `name` is the tool's command or path
    /// field.
    Field {
        name: String,
        glob: Glob,
        typed: Option<Box<Self>>,
    },
    /// A specifier on a tool whose input is not understood.
    Unsupported,
}

impl Scope {
    /// Excludes copies of the rule's text.
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Command(pattern) | Self::ReadOnly(pattern) => pattern.list_bytes(),
            Self::Path(pattern) | Self::Exception(pattern) => pattern.heap_bytes(),
            Self::Host(_) | Self::WholeHost(_) | Self::Unsupported => 0,
            Self::Name(glob) => glob.heap_bytes(),
            Self::Field { glob, typed, .. } => {
                2 * size_of::<Self>()
                    + glob.heap_bytes()
                    + typed.as_deref().map_or(0, Self::heap_bytes)
            }
        }
    }
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        forms::parse(text).map(|compiled| Self(Arc::new(compiled)))
    }

    /// Parses a skill's rule, in which `${NAME}` stands for a value as literal text, never as
    /// wildcards.
    ///
    /// An absolute folder at the start of a path anchors it at the filesystem's root. A
    /// `${CLAUDE_…}` that has no value is an error. `Rule::parse` reads the rule's `text` the same
    /// way.
    pub fn parse_with(text: &str, variables: &[(&str, &str)]) -> Result<Self, RuleError> {
        Self::parse(&variables::substitute(text.trim(), variables)?)
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether, as an allow rule, it lets an agent run code of its choice. Auto mode withholds such
    /// rules.
    pub fn is_broad(&self) -> bool {
        *self
            .0
            .broad
            .get_or_init(|| broad::is_broad(&self.0.selector, &self.0.scopes, &Programs::default()))
    }

    /// As `is_broad`, with an operator's own runners too.
    pub fn is_broad_with(&self, programs: &Programs) -> bool {
        self.is_broad()
            || (programs.has_own() && broad::is_broad(&self.0.selector, &self.0.scopes, programs))
    }

    /// An estimate of its memory, whether or not a clone shares that.
    pub fn heap_bytes(&self) -> usize {
        /// The text itself, and what its patterns keep of it.
        const COPIES_OF_THE_TEXT: usize = 6;
        let rule = &*self.0;
        let glob = match &rule.selector {
            Selector::Glob { glob, .. } => glob.heap_bytes(),
            _ => 0,
        };
        let warnings: usize = rule
            .warnings
            .iter()
            .map(|warning| size_of::<String>() + warning.capacity())
            .sum();
        let scopes: usize = rule.scopes.iter().map(Scope::heap_bytes).sum();
        size_of::<Compiled>() + COPIES_OF_THE_TEXT * rule.text.len() + glob + warnings + scopes
    }

    /// Ways in which the rule may not mean what its author thinks.
    pub fn warnings(&self) -> Vec<String> {
        self.0.warnings.clone()
    }

    /// Whether its tool is a built-in name, an MCP name or a glob.
    pub fn names_known_tool(&self) -> bool {
        match &self.0.selector {
            Selector::Name(name) => name.starts_with("mcp__") || is_conversational(name),
            _ => true,
        }
    }

    /// The family of built-in tools that it is about.
    pub(crate) fn kind(&self) -> Option<ToolKind> {
        match self.0.selector {
            Selector::Kind(kind) => Some(kind),
            _ => None,
        }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self.0.scopes.as_slice(), [Scope::ReadOnly(_)])
    }

    /// Whether it matches a member of the input by name, or a skill's arguments.
    pub fn reads_other_members(&self) -> bool {
        let reads = |scope: &Scope| match scope {
            Scope::Field { typed, .. } => typed.is_none() || self.kind().is_none(),
            Scope::Name(glob) => {
                self.kind() == Some(ToolKind::Skill) && glob.marked().contains(&b' ')
            }
            _ => false,
        };
        // `Bash(git:*)` has that second reading too, but no shell has a member called `git`.
        let is_prefix = self.kind() == Some(ToolKind::Shell) && self.text().ends_with(":*)");
        let names_member =
            self.0.field.is_some() && !is_prefix && !self.text().contains("(domain:");
        names_member || self.0.scopes.iter().any(reads)
    }

    /// Whether it is an exception such as `Read(!.env.example)`, which bears on the rules before it
    /// in its list.
    pub fn is_exception(&self) -> bool {
        matches!(self.0.scopes.as_slice(), [Scope::Exception(_)])
    }

    /// The pattern, if the rule's only scope is a path.
    pub(crate) fn path_pattern(&self) -> Option<&PathPattern> {
        match self.0.scopes.as_slice() {
            [Scope::Path(pattern)] => Some(pattern),
            _ => None,
        }
    }

    /// Whether it is an exception, such as `Read(!.env.example)`, that holds for the path.
    pub(crate) fn excepts(&self, anchors: &Anchors, path: &[u8]) -> bool {
        matches!(self.0.scopes.as_slice(), [Scope::Exception(pattern)]
            if pattern.covers(anchors, path))
    }

    /// Whether it is about every call of its tool, as `Bash` and `Bash(*)` are.
    pub fn is_unscoped(&self) -> bool {
        self.0.scopes.is_empty()
    }

    /// Where to index the rule, in its wide reading or its narrow one.
    pub(crate) fn keys(&self, wide: bool) -> Vec<Key> {
        let scoped = self.0.scopes.iter().find_map(|scope| match scope {
            Scope::Command(pattern) | Scope::ReadOnly(pattern) => Some(pattern.keys(wide)),
            Scope::Path(pattern) => Some(pattern.keys(wide)),
            Scope::Host(pattern) | Scope::WholeHost(pattern) => {
                Some(vec![(KeySpace::Hosts, pattern.key())])
            }
            Scope::Name(glob) => {
                let name = glob
                    .literal_prefix()
                    .split(|&byte| byte == b' ')
                    .next()
                    .unwrap_or_default();
                Some(vec![(
                    KeySpace::Names,
                    name.strip_suffix(b":").unwrap_or(name).to_vec(),
                )])
            }
            Scope::Exception(_) => Some(Vec::new()),
            Scope::Field { .. } | Scope::Unsupported => None,
        });
        let tool_key = || match &self.0.selector {
            Selector::Name(name) => name.as_bytes().to_vec(),
            Selector::Glob { glob, aliased } if aliased.is_empty() => {
                glob.literal_prefix().to_vec()
            }
            _ => Vec::new(),
        };
        scoped
            .filter(|_| !wide || self.0.field.is_none())
            .unwrap_or_else(|| vec![(KeySpace::Tools, tool_key())])
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Rule {}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rule").field(&self.text()).finish()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.text())
    }
}

/// Rewrites a rule from Claude Code's files, where `\(`, `\)` and `\\` in a specifier are escapes.
pub fn unescape_claude_rule(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped =
            characters.next_if(|next| character == '\\' && matches!(next, '(' | ')' | '\\'));
        plain.push(escaped.unwrap_or(character));
    }
    plain
}
