//! Turns the YAML tree into a document. It applies merge keys and refuses tags.

use std::{collections::HashSet, rc::Rc};

use skillgate_text::yaml::{self, YamlError};

use super::{Member, Mistakes, Node, Value};
use crate::{Parsed, Problem};

/// How much memory the copies made for anchors and aliases may take in all.
const MAX_COPIED_MIB: usize = 32;

pub fn parse(source: &str) -> Parsed<Node> {
    let documents = yaml::parse(
        source,
        1,
        yaml::Allowance {
            bytes: MAX_COPIED_MIB << 20,
            per_value: size_of::<Member>(),
        },
    )
    .map_err(|error| malformed(error, source))?;
    let converter = Converter {
        source,
        mistakes: Mistakes::default(),
    };
    let mut root = Node::empty();
    for document in documents {
        let node = converter.node(document, &Rc::default())?;
        if node.is_null() {
            continue;
        }
        if !root.is_null() {
            return Err(node.problem(
                "a second YAML document starts here; remove the `---` above, or move the `...` \
                 above to the end",
            ));
        }
        root = node;
    }
    Ok(root)
}

struct Converter<'a> {
    source: &'a str,
    mistakes: Mistakes,
}

impl Converter<'_> {
    fn node(&self, node: yaml::Node, key: &Rc<str>) -> Parsed<Node> {
        if node.is_tagged {
            return Err(Problem::new(
                node.line,
                "YAML tags are not supported; put a value that starts with `!` in quotes",
            ));
        }
        let value = match node.value {
            yaml::Value::Null => Value::Null,
            yaml::Value::Text { text, plain: true } if matches!(&*text, "" | "Null" | "NULL") => {
                Value::Null
            }
            yaml::Value::Text { text, plain } => Value::text(text, !plain),
            yaml::Value::List { items, flow } => self.list(items, flow, key)?,
            yaml::Value::Map(fields) => self.map(fields)?,
        };
        Ok(Node {
            line: node.line,
            key: Rc::clone(key),
            value,
            mistakes: self.mistakes.clone(),
        })
    }

    fn list(&self, written: Vec<yaml::Node>, is_flow: bool, key: &Rc<str>) -> Parsed<Value> {
        let mut items = Vec::new();
        let mut previous_end = None;
        for item in written {
            let bytes = item.bytes.clone();
            let mut item = self.node(item, key)?;
            previous_end = match (&mut item.value, bytes) {
                (Value::Text(text), Some(bytes)) if is_flow && !text.quoted => {
                    let gap = previous_end.and_then(|from| self.source.get(from..bytes.start));
                    text.separator =
                        gap.map(|gap| if gap.contains('\n') { ", " } else { gap }.to_owned());
                    Some(bytes.end)
                }
                _ => None,
            };
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn map(&self, fields: Vec<yaml::Field>) -> Parsed<Value> {
        let mut members = Vec::new();
        let mut merged = Vec::new();
        for field in fields {
            let line = field.line;
            let not_text = || Problem::new(line, "malformed YAML: a key must be plain text");
            let name = Rc::from(field.exact_key.ok_or_else(not_text)?);
            let mut node = self.node(field.node, &name)?;
            if node.is_null() {
                node.line = line;
            }
            if &*name == "<<" {
                for defaults in node.items() {
                    merged.extend_from_slice(defaults.members()?);
                }
            } else {
                members.push(Member { line, name, node });
            }
        }
        let mut taken: HashSet<_> = members
            .iter()
            .map(|member| Rc::clone(&member.name))
            .collect();
        merged.retain(|member| taken.insert(Rc::clone(&member.name)));
        members.append(&mut merged);
        Ok(Value::Map(members))
    }
}

fn malformed(YamlError { line, problem }: YamlError, source: &str) -> Problem {
    let column = match problem {
        yaml::Problem::Syntax { column, .. } => column,
        yaml::Problem::TooLarge => {
            return Problem::new(line, format!("{problem} of {MAX_COPIED_MIB} MiB"));
        }
        _ => return Problem::new(line, problem.to_string()),
    };
    let written = source
        .lines()
        .nth(line.saturating_sub(1))
        .unwrap_or_default();
    let advice = if written.contains('\u{a0}') {
        "; this line holds a no-break space, so retype its spaces"
    } else if written.contains(['(', '*']) {
        "; a rule or pattern needs quotes if it starts with `*` or holds `: `, ` #`, brackets or \
         braces (single quotes, if it holds a backslash)"
    } else {
        ""
    };
    Problem::new(
        line,
        format!("malformed YAML at column {column}: {problem}{advice}"),
    )
}
