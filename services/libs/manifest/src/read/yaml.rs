//! YAML as a tree of text with line numbers, bounded in depth and in what aliases may expand to.

use std::{collections::HashMap, ops::Range};

use serde_json::Value as Json;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};

use crate::Note;

const MAX_DEPTH: usize = 32;

/// Aliases may add this many times the source's size.
const MAX_EXPANSION: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub line: usize,
    /// In characters of the source.
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    Text { text: String, plain: bool },
    List { items: Vec<Node>, flow: bool },
    Map(Vec<Field>),
}

/// A key with its value. Repeated keys are all kept.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub key: String,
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

    /// Scalars stay text, since `1.10` is not `1.1`. Only the two booleans do not: a host would take "false" as true.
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

    fn size_and_height(&self) -> (usize, usize) {
        let add = |(size, height): (usize, usize), (key, child): (&str, &Self)| {
            let (child_size, child_height) = child.size_and_height();
            (size + key.len() + child_size, height.max(child_height + 1))
        };
        match &self.value {
            Value::Null => (1, 0),
            Value::Text { text, .. } => (1 + text.len(), 0),
            Value::List { items, .. } => items.iter().map(|item| ("", item)).fold((1, 0), add),
            Value::Map(fields) => fields
                .iter()
                .map(|field| (field.key.as_str(), &field.node))
                .fold((1, 0), add),
        }
    }
}

/// Reads one mapping whose text begins on line `first_line` of the file.
pub(super) fn parse_mapping(source: &str, first_line: usize) -> Result<Vec<Field>, Note> {
    let mut builder = Builder {
        parser: Parser::new_from_str(source),
        first_line,
        anchors: HashMap::new(),
        allowance: source.len() * MAX_EXPANSION,
    };
    let fields = match builder.node(0)?.map(|root| root.value) {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Map(fields)) => fields,
        Some(_) => return Err(Note::at(first_line, "expected `key: value`")),
    };
    match builder.node(0)? {
        None => Ok(fields),
        Some(extra) => Err(Note::at(extra.line, "a second document begins")),
    }
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    first_line: usize,
    anchors: HashMap<usize, Node>,
    allowance: usize,
}

impl<'a> Builder<'a> {
    fn line(&self, in_source: usize) -> usize {
        self.first_line + in_source.saturating_sub(1)
    }

    /// The event that starts the next node, or `None` at the end of a collection or of the text.
    fn start(&mut self) -> Result<Option<(Event<'a>, Span)>, Note> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) =
                next.map_err(|error| Note::at(self.line(error.marker().line()), error.info()))?;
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

    fn node(&mut self, depth: usize) -> Result<Option<Node>, Note> {
        let Some((event, span)) = self.start()? else {
            return Ok(None);
        };
        let line = self.line(span.start.line());
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let (value, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let null = plain && matches!(&*value, "~" | "null");
                (
                    if null {
                        Value::Null
                    } else {
                        Value::Text {
                            text: value.into_owned(),
                            plain,
                        }
                    },
                    anchor_id,
                )
            }
            Event::SequenceStart {
                style, anchor_id, ..
            } => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose())
                    .collect::<Result<_, _>>()?;
                (
                    Value::List {
                        items,
                        flow: style == StructureStyle::Flow,
                    },
                    anchor_id,
                )
            }
            Event::MappingStart { anchor_id, .. } => {
                (Value::Map(self.fields(depth + 1)?), anchor_id)
            }
            Event::Alias { anchor_id, .. } => (self.alias(anchor_id, depth, line)?, 0),
            _ => return Err(Note::at(line, "expected a value")),
        };
        let node = Node {
            line,
            span: span.start.index()..span.end.index(),
            value,
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn fields(&mut self, depth: usize) -> Result<Vec<Field>, Note> {
        let mut fields = Vec::new();
        while let Some(key) = self.node(depth)? {
            let node = self
                .node(depth)?
                .ok_or_else(|| Note::at(key.line, "a key has no value"))?;
            // A template's `{{name}}` is a map whose key is a map.
            let text = key
                .text()
                .map_or_else(|| key.to_json().to_string(), str::to_owned);
            self.spend(if key.text().is_some() { 0 } else { text.len() }, key.line)?;
            fields.push(Field {
                key: text,
                line: key.line,
                node,
            });
        }
        Ok(fields)
    }

    fn alias(&mut self, anchor: usize, depth: usize, line: usize) -> Result<Value, Note> {
        let target = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| Note::at(line, "an alias refers to its own parent"))?;
        let ((size, height), value) = (target.size_and_height(), target.value.clone());
        self.spend(size, line)?;
        if depth + height > MAX_DEPTH {
            Err(too_deep(line))
        } else {
            Ok(value)
        }
    }

    fn spend(&mut self, size: usize, line: usize) -> Result<(), Note> {
        let exhausted = || {
            Note::at(
                line,
                format!("it expands to more than {MAX_EXPANSION} times its size"),
            )
        };
        self.allowance = self.allowance.checked_sub(size).ok_or_else(exhausted)?;
        Ok(())
    }
}

fn too_deep(line: usize) -> Note {
    Note::at(line, format!("it nests deeper than {MAX_DEPTH} levels"))
}
