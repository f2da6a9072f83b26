//! Reading `key: value` pairs.

use std::collections::HashMap;

use super::{Member, Node, Value, printable};
use crate::{Parsed, Problem};

/// A map with a fixed set of keys. A key or value that is wrong is noted as a mistake, and then
/// counts as absent.
pub struct Fields<'a> {
    node: &'a Node,
    members: &'a [Member],
}

impl Node {
    /// The pairs as written, repeats included. An empty value has none.
    pub fn pairs(&self) -> Parsed<&[Member]> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Map(members) => Ok(members),
            _ => Err(self.mismatch("`key: value` pairs")),
        }
    }

    /// The pairs, of which no two may share a key.
    pub fn members(&self) -> Parsed<&[Member]> {
        let members = self.pairs()?;
        let mut first_lines = HashMap::new();
        for member in members {
            if let Some(first) = first_lines.insert(&member.name, member.line) {
                self.mistakes.add(member.repeats(first))?;
            }
        }
        Ok(members)
    }

    pub fn fields(&self, known: &[&str]) -> Parsed<Fields<'_>> {
        self.fields_beside(known, &[])
    }

    /// Also accepts the `tolerated` keys. Messages suggest one of them only for a near miss.
    pub fn fields_beside(&self, known: &[&str], tolerated: &[&str]) -> Parsed<Fields<'_>> {
        let members = self.members()?;
        let all = [known, tolerated].concat();
        for member in members
            .iter()
            .filter(|member| !all.contains(&&*member.name))
        {
            let is_close = did_you_mean(printable(&member.name), all.iter().copied()).is_some();
            self.mistakes
                .add(member.unknown(if is_close { &all } else { known }))?;
        }
        Ok(Fields {
            node: self,
            members,
        })
    }

    /// Reads each pair of a map whose keys the user chooses. A pair that fails is recorded as a
    /// mistake and skipped.
    pub fn each<T, C: FromIterator<T>>(&self, read: impl FnMut(&Member) -> Parsed<T>) -> Parsed<C> {
        self.members()?
            .iter()
            .map(read)
            .filter_map(|pair| self.recover(pair).transpose())
            .collect()
    }

    /// The value at a dotted path. Other keys are not checked.
    pub fn lookup(&self, path: &str) -> Parsed<Option<&Self>> {
        let mut node = self;
        for key in path.split('.') {
            let mut found = node.pairs()?.iter().filter(|member| &*member.name == key);
            match (found.next(), found.next()) {
                (None, _) => return Ok(None),
                (Some(member), None) => node = &member.node,
                (Some(first), Some(second)) => return Err(second.repeats(first.line)),
            }
        }
        Ok(Some(node).filter(|node| !node.is_null()))
    }
}

impl Member {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.line, message)
    }

    fn repeats(&self, first_line: usize) -> Problem {
        self.problem(format!(
            "duplicate key `{}`; it is first set on line {first_line}",
            printable(&self.name)
        ))
    }

    pub fn unknown(&self, known: &[&str]) -> Problem {
        let name = printable(&self.name);
        let (nearest, is_close) = nearest(name, known.iter().copied()).unwrap_or_default();
        self.problem(if name == nearest {
            format!("unknown key; write `{name}: ` with a colon and a space before its value")
        } else if matches!(name, "allow" | "ask" | "deny") && known.contains(&"permissions") {
            format!("unknown key `{name}`; put it under `permissions`")
        } else if is_close {
            format!("unknown key `{name}`; did you mean `{nearest}`?")
        } else {
            // A stray word with no value may be a pasted secret.
            let name = if self.node.is_null() {
                "with no value".to_owned()
            } else {
                format!("`{name}`")
            };
            format!(
                "unknown key {name}; the nearest valid key is `{nearest}` (valid here: {})",
                known.join(", ")
            )
        })
    }
}

/// The candidate that `name` is probably a misspelling of.
pub fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let (candidate, is_close) = nearest(name, candidates.into_iter())?;
    is_close.then_some(candidate)
}

/// The candidate most like `name`, and whether it is close enough to be what was meant.
fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<(&'a str, bool)> {
    let simplify = |text: &str| -> String {
        text.chars()
            .filter(|letter| letter.is_alphanumeric())
            .take(64)
            .flat_map(char::to_lowercase)
            .collect()
    };
    let name = simplify(name);
    candidates
        .map(|candidate| {
            (
                candidate,
                strsim::normalized_damerau_levenshtein(&name, &simplify(candidate)),
            )
        })
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map(|(candidate, likeness)| (candidate, likeness >= 0.7))
}

impl<'a> Fields<'a> {
    /// The key's value, even if it is empty.
    pub fn written(&self, key: &str) -> Option<&'a Node> {
        self.members
            .iter()
            .find(|member| &*member.name == key)
            .map(|member| &member.node)
    }

    /// The key's value. An empty one counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.written(key).filter(|node| !node.is_null())
    }

    pub fn required<T: Default>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Parsed<T>,
    ) -> Parsed<T> {
        // A misspelt key has been reported as unknown, so it is not reported as missing too.
        let is_misspelt =
            |member: &Member| &*member.name != key && did_you_mean(&member.name, [key]).is_some();
        if self.get(key).is_none() && !self.members.iter().any(is_misspelt) {
            self.node.report(format!("`{key}` is missing"))?;
        }
        self.or_default(key, read)
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.get(key)
            .map_or(Ok(None), |node| node.recover(read(node)))
    }

    pub fn or_default<T: Default>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Parsed<T>,
    ) -> Parsed<T> {
        Ok(self.optional(key, read)?.unwrap_or_default())
    }

    pub fn or<T>(&self, key: &str, default: T, read: fn(&Node) -> Parsed<T>) -> Parsed<T> {
        Ok(self.optional(key, read)?.unwrap_or(default))
    }

    pub fn list<T>(&self, key: &str, read: impl FnMut(&Node) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.or_default(key, |node| node.list(read))
    }
}
