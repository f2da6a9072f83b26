//! The part of a call's input that a log may keep, so that the call can be decided again.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::{
    Context, Rule, ToolKind,
    input::{is_path_field, patch_paths, urls_in},
    mask,
    search_tools::GLOB_FIELDS,
    tools::{DIRECTORY_FIELDS, PATCH_FIELDS, Tool},
};

/// Stands for keystrokes, of which the engine only asks whether there are any.
const SOME_KEYS: &str = "…";

/// The members of an input that the engine reads whatever the rules are. None is a file's contents.
pub struct Essentials {
    pub members: Map<String, Value>,
    /// There were other members, which only a rule that names them reads.
    pub has_others: bool,
}

impl Essentials {
    /// `None` if one of them may hold a secret. A command line is for the caller to judge.
    pub fn of(context: &Context, tool: &str, input: &Value) -> Option<Self> {
        let tool = Tool::new(context, tool, false);
        let mut this = Self {
            members: Map::new(),
            has_others: false,
        };
        let is_patch = tool.name == "apply_patch";
        let Some(members) = input.as_object() else {
            let patch = input.as_str().filter(|_| is_patch)?;
            this.members.insert("patch".to_owned(), outline(patch)?);
            return Some(this);
        };
        for (name, value) in members {
            let name = name.as_str();
            let kept = match (tool.kind, name, value.as_str()) {
                (Some(ToolKind::Shell), "command" | "cmd", _) => {
                    let words = value.as_array().map(Vec::as_slice);
                    let words = words.unwrap_or(std::slice::from_ref(value));
                    words.iter().all(Value::is_string).then(|| value.clone())?
                }
                (_, _, Some(patch)) if is_patch && PATCH_FIELDS.contains(&name) => outline(patch)?,
                (Some(ToolKind::Fetch), "prompt", Some(prose))
                    if !members.contains_key("url") && !members.contains_key("urls") =>
                {
                    without_secrets(&urls_in(prose).into())?;
                    urls_in(prose).join(" ").into()
                }
                (None, "chars", Some(keys)) => {
                    this.has_others |= !keys.is_empty();
                    Value::from(if keys.is_empty() { "" } else { SOME_KEYS })
                }
                _ if is_always_read(&tool, name) => without_secrets(value)?.clone(),
                _ => {
                    this.has_others = true;
                    continue;
                }
            };
            this.members.insert(name.to_owned(), kept);
        }
        Some(this)
    }

    /// Whether `rule` could read a member of that tool's input that is not among these.
    pub fn may_lack(context: &Context, tool: &str, rule: &Rule) -> bool {
        rule.reads_other_members() && rule.names(&Tool::new(context, tool, false), true)
    }
}

fn is_always_read(tool: &Tool, name: &str) -> bool {
    let Some(kind) = tool.kind else {
        return is_path_field(tool, name);
    };
    kind.fields().contains(&name)
        || match kind {
            ToolKind::Shell => DIRECTORY_FIELDS.contains(&name),
            ToolKind::Search => GLOB_FIELDS.contains(&name) || matches!(name, "type" | "no_ignore"),
            ToolKind::List => name == "pattern",
            _ => false,
        }
}

/// A patch that names the same files, and changes nothing in them.
fn outline(patch: &str) -> Option<Value> {
    let paths = patch_paths(patch);
    without_secrets(&paths.clone().into())?;
    let header = |path: &&str| format!("*** Update File: {path}\n");
    let headers: String = paths.iter().map(header).collect();
    Some(format!("*** Begin Patch\n{headers}").into())
}

fn without_secrets(value: &Value) -> Option<&Value> {
    let is_clean = |value: &Value| match value {
        Value::String(text) => matches!(mask::word(text), Cow::Borrowed(_)),
        other => other.is_null() || other.is_boolean(),
    };
    let items = value.as_array().map(Vec::as_slice);
    let items = items.unwrap_or(std::slice::from_ref(value));
    items.iter().all(is_clean).then_some(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn contents_and_secrets_are_left_out() {
        let kept = |tool, input| {
            let found = Essentials::of(&Context::new("/app"), tool, &input);
            found.map(|it| (Value::Object(it.members), it.has_others))
        };
        assert_eq!(
            kept("Write", json!({ "file_path": "a", "content": "text" })),
            Some((json!({ "file_path": "a" }), true))
        );
        assert_eq!(
            kept(
                "apply_patch",
                json!("*** Begin Patch\n*** Add File: a\n+text\n")
            ),
            Some((
                json!({ "patch": "*** Begin Patch\n*** Update File: a\n" }),
                false
            ))
        );
        assert_eq!(
            kept("mcp__db__run", json!({ "sql": "text", "path": "a" })),
            Some((json!({ "path": "a" }), true))
        );
        assert_eq!(
            kept("WebFetch", json!({ "url": "https://a:hunter2@b.example" })),
            None
        );
    }
}
