//! Puts values into a skill's rule as literal text.

use std::borrow::Cow;

use super::{RuleError, forms::split_specifier};
use crate::{ToolKind, text::needs_no_quotes};

/// Escapes what a path rule or a name glob would take for syntax.
pub fn escape_glob(text: &str) -> Cow<'_, str> {
    let special = |character| matches!(character, '*' | '?' | '[' | '{' | '\\');
    if text.bytes().map(char::from).any(special) {
        escape(text, special).into()
    } else {
        text.into()
    }
}

fn escape(text: &str, special: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        escaped.extend(special(character).then_some('\\'));
        escaped.push(character);
    }
    escaped
}

pub fn substitute(text: &str, variables: &[(&str, &str)]) -> Result<String, RuleError> {
    let kind = split_specifier(text).and_then(|(tool, _)| ToolKind::of(tool));
    let mut rule = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        rule.push_str(before);
        let (name, following) = after.split_once('}').unwrap_or((after, ""));
        match variables
            .iter()
            .find(|(known, value)| *known == name && !value.is_empty())
        {
            Some((_, value)) => {
                let literal = literal(&rule, kind, value).ok_or_else(|| {
                    RuleError::new(format!(
                        "the value of `${{{name}}}` cannot be written in this kind of rule"
                    ))
                })?;
                rule.push_str(&literal);
                rest = following;
            }
            None if name.starts_with("CLAUDE_") => {
                return Err(RuleError::new(format!("`${{{name}}}` has no value here")));
            }
            None => {
                rule.push_str("${");
                rest = after;
            }
        }
    }
    Ok(rule + rest)
}

/// `value` as it must be written after `before` to mean itself.
fn literal(before: &str, kind: Option<ToolKind>, value: &str) -> Option<String> {
    // A preceding backslash would cancel our escape.
    if value.contains(char::is_control) || before.ends_with('\\') {
        return None;
    }
    let is_plain = |character: char| {
        character != ':'
            && u8::try_from(character).map_or(true, |byte| needs_no_quotes(byte) || byte > 0x7F)
    };
    let specifier = before
        .split_once('(')
        .map_or("", |(_, specifier)| specifier);
    match kind {
        Some(ToolKind::Shell) => Some(match open_quote(specifier) {
            Some('\'') => value.replace('\'', r"'\''"),
            Some(_) => escape(value, |character| {
                matches!(character, '"' | '\\' | '$' | '`')
            }),
            None => escape(value, |character| !is_plain(character)),
        }),
        Some(kind) if kind.takes_paths() => {
            let anchor = match specifier.trim() {
                "" if value.starts_with('/') => "/",
                "" => "./",
                _ => "",
            };
            Some(format!("{anchor}{}", escape_glob(value)))
        }
        _ => value
            .chars()
            .all(|character| is_plain(character) && character != '=')
            .then(|| value.to_owned()),
    }
}

/// The quote that is still open at the end of a shell pattern.
fn open_quote(pattern: &str) -> Option<char> {
    let mut open = None;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match (open, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => open = Some(character),
            _ if open == Some(character) => open = None,
            _ => {}
        }
    }
    open
}
