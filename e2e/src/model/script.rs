//! Reads a script and its progress from a request. Both APIs give messages a `role` and a `content`
//! of text or parts.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

pub enum Step {
    Call {
        id: String,
        tool: String,
        arguments: String,
    },
    Say(String),
}

/// For the ids of calls and messages.
pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text_of(content: &Value) -> String {
    let parts = content.as_str().into_iter().chain(
        list(content)
            .iter()
            .filter_map(|part| part["text"].as_str()),
    );
    parts.collect::<Vec<_>>().join("\n")
}

/// Whether a message of these requests, or a tool's result inside one, holds `text`.
pub fn holds(requests: &[Value], text: &str) -> bool {
    let messages = requests
        .iter()
        .flat_map(|request| list(&request["messages"]));
    let mut all = messages.flat_map(|message| list(&message["content"]).iter().chain([message]));
    all.any(|holder| text_of(&holder["content"]).contains(text))
}

/// `calls_in` counts the tool calls of an assistant's message.
pub fn next_step(request: &Value, calls_in: fn(&Value) -> usize) -> Step {
    // Side requests, such as for a title, offer no tools.
    let (script, made) = progress(request, calls_in)
        .filter(|_| request["tools"][0].is_object())
        .unwrap_or_default();
    let Some((tool, arguments)) = lines_after(&script, "CALL ")
        .nth(made)
        .and_then(|step| step.split_once(' '))
    else {
        return Step::Say(
            ["done"]
                .into_iter()
                .chain(lines_after(&script, "SAY "))
                .collect::<Vec<_>>()
                .join(" "),
        );
    };
    let id = format!("call_{}", next_number());
    Step::Call {
        id,
        tool: tool.to_owned(),
        arguments: arguments.to_owned(),
    }
}

/// This turn's script, and how many calls have been made since. Agents add reminders in the user's
/// role, so a message without steps is skipped.
fn progress(request: &Value, calls_in: fn(&Value) -> usize) -> Option<(String, usize)> {
    let mut made = 0;
    for message in list(&request["messages"]).iter().rev() {
        let text = text_of(&message["content"]);
        match message["role"].as_str() {
            Some("assistant") => made += Some(calls_in(message)).filter(|calls| *calls > 0)?,
            Some("user") if lines_after(&text, "CALL ").next().is_some() => {
                return Some((text, made));
            }
            _ => {}
        }
    }
    None
}

fn lines_after<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .filter_map(move |line| line.trim().strip_prefix(word))
}
