//! The command line and environment of an agent or a toolset.

use crate::{Node, Parsed, Reader, Value, paths};

const PASS_BY_NAME: &str = "list the variable's name alone to pass it on";

impl Reader<'_> {
    /// A list of words, or a string that is split as a shell would split it.
    pub(super) fn command(&self, node: &Node) -> Parsed<Vec<String>> {
        let mut words = match node.value {
            Value::List(_) => arguments(node)?,
            _ => shlex::split(node.text()?).ok_or_else(|| node.problem("a quote is not closed"))?,
        };
        if let Some(program) = words.first_mut() {
            *program = self.program(node, program)?;
        }
        Ok(words)
    }

    /// A name with a slash is a path; a bare name is left for `PATH`.
    pub(super) fn program(&self, node: &Node, written: &str) -> Parsed<String> {
        if written.is_empty() {
            Err(node.problem("the program's name is empty"))
        } else if written
            .split_once('=')
            .is_some_and(|(name, _)| is_variable_name(name))
        {
            Err(node.problem("no shell runs this command; set variables under `env`"))
        } else if written.contains('/') {
            Ok(paths::resolve(node, written, self.folder())?
                .to_string_lossy()
                .into_owned())
        } else {
            Ok(written.to_owned())
        }
    }
}

/// Unlike other lists, this one skips nothing: a lost `~` or `null` would shift the arguments after
/// it.
pub fn arguments(node: &Node) -> Parsed<Vec<String>> {
    match &node.value {
        Value::List(items) => items.iter().map(argument).collect(),
        _ => shlex::split(node.raw()?).ok_or_else(|| node.problem("a quote is not closed")),
    }
}

fn argument(node: &Node) -> Parsed<String> {
    if node.is_null() {
        return Err(node.problem(
            "YAML reads an empty item, `~` and `null` as nothing; put the argument in quotes",
        ));
    }
    node.raw().map(str::to_owned)
}

/// A list of `NAME`, `PREFIX_*` and `NAME=value`, or a map from names to values.
pub fn environment(node: &Node) -> Parsed<Vec<String>> {
    let entries = node.list(|item| match item.value {
        Value::Map(_) => item.each(|member| match member.node.value {
            Value::Null => pattern(item, &member.name),
            _ => assignment(&member.node, &member.name, member.node.raw()?),
        }),
        _ => Ok(vec![match item.raw()?.split_once('=') {
            Some((name, value)) => assignment(item, name, value)?,
            None => variable_pattern(item)?,
        }]),
    })?;
    Ok(entries.concat())
}

fn assignment(node: &Node, name: &str, value: &str) -> Parsed<String> {
    node.refuse_variables(PASS_BY_NAME)?;
    if !is_variable_name(name) {
        return Err(node.problem("a variable's name is letters, digits and `_`"));
    }
    Ok(format!("{name}={value}"))
}

pub fn variable_pattern(node: &Node) -> Parsed<String> {
    pattern(node, node.text()?)
}

fn pattern(node: &Node, text: &str) -> Parsed<String> {
    if !is_variable_name(text.strip_suffix('*').unwrap_or(text)) {
        return Err(
            node.problem("expected one variable's name, or a prefix and `*` such as `OPENAI_*`")
        );
    }
    Ok(text.to_owned())
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// The entries without their values, for `Debug`.
pub fn variable_names(environment: &[String]) -> Vec<&str> {
    environment
        .iter()
        .filter_map(|entry| entry.split('=').next())
        .collect()
}
