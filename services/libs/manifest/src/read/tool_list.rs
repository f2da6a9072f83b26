//! The entries of a tool list, in whichever form it was written.

use skillgate_config::{ambiguity, split_tool_list};
use skillgate_engine::ToolKind;

use crate::{Note, ToolEntry};
use skillgate_text::yaml::{Field, Node, Value};

const MAX_ENTRIES: usize = 256;

pub fn read(field: &Field) -> Result<Vec<ToolEntry>, Note> {
    let entries = match &field.node.value {
        Value::Null => Vec::new(),
        Value::Text { text, .. } => {
            let entries = from_words(split_tool_list(text), text, Some(field.line)).into_iter();
            entries
                .map(|entry| ToolEntry {
                    ambiguity: ambiguity(&entry.text),
                    ..entry
                })
                .collect()
        }
        Value::List { items, flow } => from_items(&field.key, items, *flow)?,
        Value::Map(_) => {
            return Err(Note::at(
                field.line,
                format!("`{}` must be a string or a list", field.key),
            ));
        }
    };
    if entries.len() > MAX_ENTRIES {
        let message = format!(
            "`{}` has {} entries, over the limit of {MAX_ENTRIES}",
            field.key,
            entries.len()
        );
        return Err(Note::at(field.line, message));
    }
    Ok(entries)
}

/// Marks both halves of `Bash (git *)` as fragments, or `Bash` would grant the whole shell.
fn entries(texts: impl IntoIterator<Item = (String, Option<usize>)>) -> Vec<ToolEntry> {
    let mut entries: Vec<ToolEntry> = Vec::new();
    for (text, line) in texts.into_iter().filter(|(text, _)| !text.is_empty()) {
        let fragment = text.starts_with('(');
        if let Some(previous) = entries
            .last_mut()
            .filter(|previous| fragment && !previous.text.ends_with(')'))
        {
            previous.fragment = true;
        }
        entries.push(ToolEntry {
            text,
            line,
            fragment,
            ambiguity: None,
        });
    }
    entries
}

/// Makes entries of the `words` that `text` was split into. In `Bash git *)`, the words since the
/// last comma are fragments of one entry that lacks its opening parenthesis.
pub fn from_words(words: Vec<String>, text: &str, line: Option<usize>) -> Vec<ToolEntry> {
    let mut entries = entries(words.into_iter().map(|word| (word, line)));
    let mut rest = text;
    let mut broken = false;
    let mut comma_follows = Vec::new();
    for entry in entries.iter_mut().rev() {
        let (before, gap) = rest.rsplit_once(&entry.text).unwrap_or((rest, ""));
        let opens = entry.text.contains('(');
        broken = !opens && (entry.text.contains(')') || (broken && !gap.contains(',')));
        entry.fragment |= broken;
        comma_follows.push(gap.contains(','));
        rest = before;
    }
    for run in entries.split_inclusive_mut(|_| comma_follows.pop().unwrap_or(true)) {
        mark_bare_commands(run);
    }
    entries
}

/// Marks `Bash git *` and `Bash git:*` as fragments, or they would grant the shell and every tool.
fn mark_bare_commands(words: &mut [ToolEntry]) {
    let is_argument = |text: &str| {
        ToolKind::of(text).is_none() && !text.contains('(') && !text.starts_with("mcp__")
    };
    let is_wildcard = |entry: &ToolEntry| {
        let text = entry.text.trim_end_matches([']', '}']);
        text == "*" || text.ends_with(":*")
    };
    for command in words.chunk_by_mut(|_, next| is_argument(&next.text)) {
        let is_shell = command
            .first()
            .is_some_and(|tool| ToolKind::of(&tool.text) == Some(ToolKind::Shell));
        let has_program = command.get(1).is_some_and(|program| program.text != "*");
        if is_shell && has_program && command.iter().any(is_wildcard) {
            command.iter_mut().for_each(|entry| entry.fragment = true);
        }
    }
}

/// YAML cuts an unquoted item of a `[...]` list at every comma, also inside parentheses.
fn from_items(key: &str, items: &[Node], flow: bool) -> Result<Vec<ToolEntry>, Note> {
    let mut texts: Vec<(String, Option<usize>)> = Vec::new();
    let mut open = 0;
    let mut previous_end = 0;
    for item in items
        .iter()
        .filter(|item| !matches!(item.value, Value::Null))
    {
        let not_text = || {
            Note::at(
                item.line,
                format!("an item of `{key}` is not text; quote it if it holds `: `"),
            )
        };
        let text = item.text().ok_or_else(not_text)?;
        match texts.last_mut() {
            // `cut -f1,2` must not come back as `cut -f1, 2`.
            Some((entry, _)) if open > 0 => {
                let has_space = item.span.start > previous_end + 1;
                entry.extend([if has_space { ", " } else { "," }, text]);
            }
            _ => texts.push((text.to_owned(), Some(item.line))),
        }
        if open > 0 || (flow && matches!(item.value, Value::Text { plain: true, .. })) {
            open = (open + text.matches('(').count()).saturating_sub(text.matches(')').count());
        }
        previous_end = item.span.end;
    }
    Ok(entries(texts))
}
