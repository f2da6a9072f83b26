//! YAML as a tree of text with line numbers, bounded in depth and in what aliases may expand to.
//!
//! It reads the parser's events. Typed deserialising would lose the lines, turn `007` into a
//! number, and quote the file, secrets included, in its errors.

use std::{collections::HashMap, ops::Range};

use serde_json::Value as Json;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    /// In characters of the source.
    pub span: Range<usize>,
    /// In bytes of the source.
    pub bytes: Option<Range<usize>>,
    /// Whether it has a tag other than `!!str`.
    pub is_tagged: bool,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Text { text: String, plain: bool },
    List { items: Vec<Node>, flow: bool },
    Map(Vec<Field>),
}

/// A key with its value. Repeated keys are all kept.
#[derive(Clone, Debug)]
pub struct Field {
    pub key: String,
    /// The key without trimming. `None` if it is not text, in which case `key` is its JSON.
    pub exact_key: Option<String>,
    pub line: usize,
    pub node: Node,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text { text, .. } => Some(text.trim()),
            _ => None,
        }
    }

    /// Scalars stay text, since `1.10` is not `1.1`. Only the two booleans do not: a host would
    /// take "false" as true.
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Null => Json::Null,
            Value::Text { text, plain } => match text.parse() {
                Ok(flag) if *plain => Json::Bool(flag),
                _ => Json::String(text.clone()),
            },
            Value::List { items, .. } => items.iter().map(Self::to_json).collect(),
            Value::Map(fields) => fields
                .iter()
                .map(|field| (field.key.clone(), field.node.to_json()))
                .collect(),
        }
    }
}

/// How much anchors and aliases may copy. A value counts as its text and `per_value` more.
pub struct Allowance {
    pub bytes: usize,
    pub per_value: usize,
}

#[derive(Debug)]
pub struct YamlError {
    pub line: usize,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{message}")]
    Syntax { column: usize, message: String },
    #[error("values are nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("an alias refers to a value that contains it")]
    Circular,
    #[error("anchors and aliases expand past the limit")]
    TooLarge,
}

/// Reads the documents of a text that begins on line `first_line` of its file.
pub fn parse(
    source: &str,
    first_line: usize,
    allowance: Allowance,
) -> Result<Vec<Node>, YamlError> {
    let mut builder = Builder {
        parser: Parser::new_from_str(source),
        first_line,
        anchors: HashMap::new(),
        allowance,
    };
    std::iter::from_fn(|| builder.node(0).transpose()).collect()
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    first_line: usize,
    anchors: HashMap<usize, Node>,
    allowance: Allowance,
}

impl<'a> Builder<'a> {
    fn line(&self, in_source: usize) -> usize {
        self.first_line + in_source.saturating_sub(1)
    }

    /// The event that starts the next node, or `None` at the end of a collection or of the text.
    fn start(&mut self) -> Result<Option<(Event<'a>, Span)>, YamlError> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| YamlError {
                line: self.line(error.marker().line()),
                problem: Problem::Syntax {
                    column: error.marker().col() + 1,
                    message: error.info(),
                },
            })?;
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Alias { .. }
                | Event::Scalar { .. }
                | Event::SequenceStart { .. }
                | Event::MappingStart { .. } => {
                    return Ok(Some((event, span)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, depth: usize) -> Result<Option<Node>, YamlError> {
        let Some((event, span)) = self.start()? else {
            return Ok(None);
        };
        let line = self.line(span.start.line());
        if depth > MAX_DEPTH {
            return Err(YamlError {
                line,
                problem: Problem::TooDeep,
            });
        }
        let (value, anchor, tag) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let may_be_bool = tag
                    .as_ref()
                    .is_none_or(|tag| tag.to_string() == "tag:yaml.org,2002:bool");
                let plain = may_be_bool && matches!(style, ScalarStyle::Plain { .. });
                let value = match &*value {
                    "~" | "null" if plain => Value::Null,
                    _ => Value::Text {
                        text: value.into_owned(),
                        plain,
                    },
                };
                (value, anchor_id, tag)
            }
            Event::SequenceStart {
                style,
                anchor_id,
                tag,
                ..
            } => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose())
                    .collect::<Result<_, _>>()?;
                (
                    Value::List {
                        items,
                        flow: style == StructureStyle::Flow,
                    },
                    anchor_id,
                    tag,
                )
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                (Value::Map(self.fields(depth + 1)?), anchor_id, tag)
            }
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id).ok_or(YamlError {
                    line,
                    problem: Problem::Circular,
                })?;
                charge(&mut self.allowance, target, depth, line)?;
                (target.value.clone(), 0, None)
            }
            _ => return Ok(None),
        };
        let node = Node {
            line,
            span: span.start.index()..span.end.index(),
            bytes: span
                .start
                .byte_offset()
                .zip(span.end.byte_offset())
                .map(|(start, end)| start..end),
            is_tagged: tag.is_some_and(|tag| tag.to_string() != "tag:yaml.org,2002:str"),
            value,
        };
        if anchor != 0 {
            charge(&mut self.allowance, &node, depth, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn fields(&mut self, depth: usize) -> Result<Vec<Field>, YamlError> {
        let mut fields = Vec::new();
        while let Some(key) = self.node(depth)?
            && let Some(node) = self.node(depth)?
        {
            // A template's `{{name}}` is a map whose key is a map.
            let text = match key.text() {
                Some(text) => text.to_owned(),
                None => {
                    charge(&mut self.allowance, &key, depth, key.line)?;
                    key.to_json().to_string()
                }
            };
            let exact_key = match key.value {
                Value::Text { text, .. } if !key.is_tagged => Some(text),
                _ => None,
            };
            fields.push(Field {
                key: text,
                exact_key,
                line: key.line,
                node,
            });
        }
        Ok(fields)
    }
}

/// Takes the size of a copy of `node` from the allowance, before the copy is made.
fn charge(
    allowance: &mut Allowance,
    node: &Node,
    depth: usize,
    line: usize,
) -> Result<(), YamlError> {
    let own = match &node.value {
        Value::Text { text, .. } => text.len(),
        Value::Map(fields) => fields.iter().map(|field| field.key.len()).sum(),
        _ => 0,
    };
    allowance.bytes = allowance
        .bytes
        .checked_sub(allowance.per_value + own)
        .ok_or(YamlError {
            line,
            problem: Problem::TooLarge,
        })?;
    let mut child = |child| charge(allowance, child, depth + 1, line);
    match &node.value {
        _ if depth > MAX_DEPTH => Err(YamlError {
            line,
            problem: Problem::TooDeep,
        }),
        Value::List { items, .. } => items.iter().try_for_each(child),
        Value::Map(fields) => fields.iter().try_for_each(|field| child(&field.node)),
        _ => Ok(()),
    }
}
