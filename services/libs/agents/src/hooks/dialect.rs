//! Translation between an agent's own events and answers and the [common](super::common) form.

use std::path::Path;

use serde_json::{Map, Value, json};
use skillgate_engine::ToolKind;

use super::{Event, MAX_TYPED_SKILLS};

const SEARCH_PLACES: [&str; 3] = ["path", "dir_path", "paths"];

pub trait Dialect: Sync {
    /// `None` for an event that needs no answer.
    fn read(&self, event: Map<String, Value>, _: &Surroundings<'_>) -> Option<Map<String, Value>> {
        let mut event = Draft(event);
        event.search_only_in("path");
        Some(event.0)
    }

    /// `event` is the kind that [`Self::read`] gave.
    fn write(&self, _event: Event, answer: Value) -> Value {
        answer
    }
}

/// For an agent that speaks the common form.
impl Dialect for () {}

/// What an event does not say.
pub struct Surroundings<'a> {
    /// The folder in which the agent started.
    pub root: &'a Path,
    pub has_skill: &'a dyn Fn(&str) -> bool,
}

/// An event on its way to the common form.
pub(crate) struct Draft(pub Map<String, Value>);

impl Draft {
    /// Empty unless the member is text.
    pub fn text(&self, name: &str) -> String {
        let text = self.0.get(name).and_then(Value::as_str);
        text.unwrap_or_default().to_owned()
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        rename(&mut self.0, from, to);
    }

    pub fn set_event(&mut self, event: Event) {
        self.set("hook_event_name", format!("{event:?}"));
    }

    /// Gives the call the tool that rules know, and renames members of its input.
    pub fn set_tool(&mut self, tool: &str, renamed: &[(&str, &str)]) {
        self.set("tool_name", tool);
        if let Some(Value::Object(input)) = self.0.get_mut("tool_input") {
            renamed
                .iter()
                .for_each(|(from, to)| rename(input, from, to));
        }
    }

    /// Agents differ in which member says where to search, and each ignores the others. Rules would
    /// take one of those for the place, while the agent searched everything.
    pub fn search_only_in(&mut self, member: &str) {
        let kind = ToolKind::of(&self.text("tool_name"));
        if let (Some(ToolKind::Search | ToolKind::List), Some(Value::Object(input))) =
            (kind, self.0.get_mut("tool_input"))
        {
            input.retain(|name, _| name == member || !SEARCH_PLACES.contains(&name.as_str()));
        }
    }

    /// For an agent that joins an MCP server's name and its tool's with a character that both may
    /// hold. The longest of `servers` that fits is taken. False if none does.
    pub fn set_mcp_tool(&mut self, servers: &[String], separator: char) -> bool {
        let name = self.text("tool_name");
        let splits = servers.iter().filter_map(|server| {
            Some((server, name.strip_prefix(server)?.strip_prefix(separator)?))
        });
        let split = splits.max_by_key(|(server, _)| server.len());
        if let Some((server, tool)) = split {
            self.set("tool_name", format!("mcp__{server}__{tool}"));
        }
        split.is_some()
    }

    /// A person's message, which runs those of `names` that are skills. No other word of it is kept.
    pub fn set_message<'n>(&mut self, names: impl Iterator<Item = &'n str>, at: &Surroundings<'_>) {
        let mut seen = std::collections::BTreeSet::new();
        let distinct = names.filter(|name| !name.is_empty() && seen.insert(*name));
        // One more than the limit, so that too many are refused and not silently dropped.
        let skills = distinct.filter(|name| (at.has_skill)(name));
        let skills: Vec<_> = skills.take(MAX_TYPED_SKILLS + 1).collect();
        if skills.is_empty() {
            self.set_event(Event::UserPromptSubmit);
        } else {
            self.set_event(Event::UserPromptExpansion);
            self.set("command_name", skills.join(" "));
        }
    }
}

/// What was under `to` goes in any case, since the agent does not read it.
fn rename(members: &mut Map<String, Value>, from: &str, to: &str) {
    match members.remove(from) {
        Some(value) => members.insert(to.to_owned(), value),
        None => members.remove(to),
    };
}

/// The part of an answer that is for the person.
pub(crate) fn notice_of(answer: &Value) -> Value {
    let notice = answer.get("systemMessage");
    notice.map_or_else(|| json!({}), |text| json!({ "systemMessage": text }))
}
