//! The only module that knows the YAML library. It reads the parser's events, since typed deserialising would
//! lose the lines, turn `007` into a number and quote the file, secrets included, in its errors.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_saphyr::granit_parser::{
    Event, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle,
};

use super::{Member, Mistakes, Node, Text, Value};
use crate::error::{Parsed, Problem};

const MAX_DEPTH: usize = 32;
/// How much memory the copies made for anchors and aliases may take in all.
const MAX_COPIED_MIB: usize = 32;

pub(crate) fn parse(source: &str) -> Parsed<Node> {
    let (events, mistakes) = (Parser::new_from_str(source), Mistakes::default());
    let mut builder = Builder {
        source,
        events,
        anchors: HashMap::new(),
        copied: 0,
        mistakes,
    };
    let mut root = Node::empty();
    while let Some((event, span)) = builder.next()? {
        let node = builder.node(event, span, &Rc::default(), 0)?;
        match (root.is_null(), node.is_null()) {
            (_, true) => {}
            (true, false) => root = node,
            (false, false) => {
                return Err(
                    node.problem("a second YAML document starts here; remove the `---` above")
                );
            }
        }
    }
    Ok(root)
}

struct Builder<'a> {
    source: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied: usize,
    mistakes: Mistakes,
}

impl<'a> Builder<'a> {
    /// The event that starts the next value, or `None` at the end of a list, a map or the file.
    fn next(&mut self) -> Parsed<Option<(Event<'a>, Span)>> {
        for step in &mut self.events {
            let (event, span) = step.map_err(|error| malformed(&error, self.source))?;
            match event {
                Event::Scalar { .. }
                | Event::Alias { .. }
                | Event::SequenceStart { .. }
                | Event::MappingStart { .. } => {
                    return Ok(Some((event, span)));
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, span: Span, key: &Rc<str>, depth: usize) -> Parsed<Node> {
        let line = span.start.line();
        check_depth(depth, line)?;
        let (value, anchor, tag) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let quoted = tag.is_some() || !matches!(style, ScalarStyle::Plain { .. });
                let value = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if !quoted => Value::Null,
                    text => Value::Text(Text {
                        text: text.to_owned(),
                        quoted,
                        separator: None,
                    }),
                };
                (value, anchor_id, tag)
            }
            Event::SequenceStart {
                style,
                anchor_id,
                tag,
                ..
            } => (self.list(style, key, depth)?, anchor_id, tag),
            Event::MappingStart { anchor_id, tag, .. } => (self.map(depth)?, anchor_id, tag),
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id);
                let target = target.ok_or_else(|| {
                    Problem::new(line, "an alias refers to a value that contains it")
                })?;
                charge(&mut self.copied, target, depth, line)?;
                return Ok(Node {
                    line,
                    key: Rc::clone(key),
                    ..target.clone()
                });
            }
            _ => return Err(Problem::new(line, "malformed YAML: expected a value")),
        };
        if tag.is_some_and(|tag| tag.to_string() != "tag:yaml.org,2002:str") {
            return Err(Problem::new(
                line,
                "YAML tags are not supported; put a value that starts with `!` in quotes",
            ));
        }
        let node = Node {
            line,
            key: Rc::clone(key),
            value,
            mistakes: self.mistakes.clone(),
        };
        if anchor != 0 {
            charge(&mut self.copied, &node, depth, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn list(&mut self, style: StructureStyle, key: &Rc<str>, depth: usize) -> Parsed<Value> {
        let mut items = Vec::new();
        let mut previous_end = None;
        while let Some((event, span)) = self.next()? {
            let mut item = self.node(event, span, key, depth + 1)?;
            previous_end = match &mut item.value {
                Value::Text(text) if style == StructureStyle::Flow && !text.quoted => {
                    let gap = previous_end.zip(span.start.byte_offset());
                    let gap = gap.and_then(|(from, to)| self.source.get(from..to));
                    text.separator =
                        gap.map(|gap| if gap.contains('\n') { ", " } else { gap }.to_owned());
                    span.end.byte_offset()
                }
                _ => None,
            };
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn map(&mut self, depth: usize) -> Parsed<Value> {
        let mut members = Vec::new();
        let mut merged = Vec::new();
        while let Some((event, span)) = self.next()? {
            let key = self.node(event, span, &Rc::default(), depth + 1)?;
            let name = Rc::from(
                key.raw()
                    .map_err(|_| key.problem("malformed YAML: a key must be plain text"))?,
            );
            let (event, span) = self
                .next()?
                .ok_or_else(|| key.problem("malformed YAML: a key has no value"))?;
            let mut node = self.node(event, span, &name, depth + 1)?;
            if node.is_null() {
                node.line = key.line;
            }
            if &*name == "<<" {
                for defaults in node.items() {
                    merged.extend_from_slice(defaults.members()?);
                }
            } else {
                members.push(Member {
                    line: key.line,
                    name,
                    node,
                });
            }
        }
        let mut taken: HashSet<Rc<str>> = members
            .iter()
            .map(|member| Rc::clone(&member.name))
            .collect();
        members.extend(
            merged
                .into_iter()
                .filter(|member| taken.insert(Rc::clone(&member.name))),
        );
        Ok(Value::Map(members))
    }
}

fn check_depth(depth: usize, line: usize) -> Parsed<()> {
    if depth > MAX_DEPTH {
        return Err(Problem::new(
            line,
            format!("values are nested deeper than the limit of {MAX_DEPTH} levels"),
        ));
    }
    Ok(())
}

/// Adds a copy of `node` to the running total, before the copy is made.
fn charge(copied: &mut usize, node: &Node, depth: usize, line: usize) -> Parsed<()> {
    check_depth(depth, line)?;
    *copied += size_of::<Member>();
    match &node.value {
        Value::Null => {}
        Value::Text(scalar) => *copied += scalar.text.len(),
        Value::List(items) => items
            .iter()
            .try_for_each(|item| charge(copied, item, depth + 1, line))?,
        Value::Map(members) => members
            .iter()
            .try_for_each(|member| charge(copied, &member.node, depth + 1, line))?,
    }
    if *copied > MAX_COPIED_MIB << 20 {
        return Err(Problem::new(
            line,
            format!("anchors and aliases expand past the limit of {MAX_COPIED_MIB} MiB"),
        ));
    }
    Ok(())
}

fn malformed(error: &ScanError, source: &str) -> Problem {
    let line = error.marker().line();
    let written = source
        .lines()
        .nth(line.saturating_sub(1))
        .unwrap_or_default();
    let advice = if written.contains('\u{a0}') {
        "; this line holds a no-break space, so retype its spaces"
    } else if written.contains(['(', '*']) {
        "; a rule or pattern needs quotes if it starts with `*` or holds `: `, ` #`, brackets or braces \
         (single quotes, if it holds a backslash)"
    } else {
        ""
    };
    Problem::new(
        line,
        format!(
            "malformed YAML at column {}: {}{advice}",
            error.marker().col() + 1,
            error.info()
        ),
    )
}
