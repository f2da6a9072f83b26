//! JSON as agents accept it, with comments and trailing commas.

use std::rc::Rc;

use jsonc_parser::{CollectOptions, ParseOptions, ast, common::Ranged};

use super::{Member, Mistakes, Node, Value};
use crate::{Parsed, Problem};

pub fn parse(source: &str) -> Parsed<Node> {
    let options = ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(source, &CollectOptions::default(), &options).map_err(
        |error| {
            Problem::new(
                error.line_display(),
                format!("malformed JSON: {}", error.kind()),
            )
        },
    )?;
    let line_ends: Vec<usize> = source
        .match_indices('\n')
        .map(|(offset, _)| offset)
        .collect();
    Ok(parsed.value.map_or_else(Node::empty, |value| {
        convert(value, &Rc::default(), &line_ends, &Mistakes::default())
    }))
}

/// The parser's own limit on nesting bounds this recursion.
fn convert(value: ast::Value<'_>, key: &Rc<str>, line_ends: &[usize], mistakes: &Mistakes) -> Node {
    let line_at = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;
    let line = line_at(value.start());
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::StringLit(string) => Value::text(string.value.into_owned(), true),
        ast::Value::NumberLit(number) => Value::text(number.value.to_owned(), false),
        ast::Value::BooleanLit(flag) => Value::text(flag.value.to_string(), false),
        ast::Value::Array(array) => Value::List(
            array
                .elements
                .into_iter()
                .map(|item| convert(item, key, line_ends, mistakes))
                .collect(),
        ),
        ast::Value::Object(object) => {
            let members = object.properties.into_iter().map(|property| {
                let name = Rc::from(property.name.as_str());
                Member {
                    line: line_at(property.range.start),
                    node: convert(property.value, &name, line_ends, mistakes),
                    name,
                }
            });
            Value::Map(members.collect())
        }
    };
    Node {
        line,
        key: Rc::clone(key),
        value,
        mistakes: mistakes.clone(),
    }
}
