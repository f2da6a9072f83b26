//! Skills written in the configuration itself.

use skillgate_engine::Rule;

use super::toolset_table::Toolsets;
use crate::{
    Fields, Node, Parsed, Reader, Value, ambiguity, docker::keys, rules::written_items,
    split_tool_list,
};

const MAX_LIST_ENTRIES: usize = 256;

const ALLOWED: &[&str] = &["allowed_tools", "allowed-tools", "allowedTools"];
const DISALLOWED: &[&str] = &["disallowed_tools", "disallowed-tools", "disallowedTools"];
const NOT_FOR_MODEL: &[&str] = &["disable_model_invocation", "disable-model-invocation"];
const FOR_USER: &[&str] = &["user_invocable", "user-invocable"];
const OTHER_KEYS: &[&str] = &["name", "description", "instructions", "context", "toolsets"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InlineSkill {
    pub name: String,
    pub description: String,
    pub instructions: String,
    pub fork: bool,
    /// The entries as written: a ceiling on a fork, and grants on any other skill.
    pub allowed_tools: Option<Vec<String>>,
    pub toolsets: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub disable_model_invocation: bool,
    pub user_invocable: bool,
}

impl Default for InlineSkill {
    fn default() -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            instructions: String::new(),
            fork: false,
            allowed_tools: None,
            toolsets: Vec::new(),
            disallowed_tools: Vec::new(),
            disable_model_invocation: false,
            user_invocable: true,
        }
    }
}

impl Reader<'_> {
    pub(super) fn inline_skill(&mut self, node: &Node, defined: &Toolsets) -> Parsed<InlineSkill> {
        let fields = self.fields(
            node,
            &[OTHER_KEYS, ALLOWED, DISALLOWED, NOT_FOR_MODEL, FOR_USER].concat(),
            &keys::SKILL,
        )?;
        let name = fields.required("name", skill_name)?;
        let fork = fields.or_default("context", |node| node.choice(&[("fork", true)]))?;
        if fields.get("context").is_none() {
            refuse_fork_keys(&fields, &name)?;
        }
        let flag = |spellings: &[&str]| {
            let read = |node: &Node| (!node.is_null()).then(|| node.flag()).transpose();
            any_spelling(&fields, spellings, read).map(Option::flatten)
        };
        Ok(InlineSkill {
            name,
            description: fields.required("description", Node::string)?,
            instructions: fields.required("instructions", |node| {
                node.text().and(node.raw()).map(str::to_owned)
            })?,
            fork,
            allowed_tools: any_spelling(&fields, ALLOWED, tool_list)?,
            toolsets: fields.or_default("toolsets", |node| defined.references(node))?,
            disallowed_tools: any_spelling(&fields, DISALLOWED, disallowed_list)?
                .unwrap_or_default(),
            disable_model_invocation: flag(NOT_FOR_MODEL)?.unwrap_or(false),
            user_invocable: flag(FOR_USER)?.unwrap_or(true),
        })
    }
}

fn skill_name(node: &Node) -> Parsed<String> {
    let name = node.string()?;
    if name.contains(|letter: char| letter.is_whitespace() || letter.is_control()) {
        return Err(node.problem(format!("the skill name `{name}` must be one word")));
    }
    Ok(name)
}

/// Someone who forgot `context: fork` meant to restrict, and must not get a grant instead.
fn refuse_fork_keys(fields: &Fields<'_>, skill: &str) -> Parsed<()> {
    for (key, advice) in [
        (
            "allowed_tools",
            "; to pre-approve tools, write `allowed-tools`",
        ),
        ("toolsets", ""),
    ] {
        if let Some(node) = fields.get(key)
            && !tool_list(node)?.is_empty()
        {
            node.report(format!(
                "skill `{skill}` needs `context: fork` to use this key{advice}"
            ))?;
        }
    }
    Ok(())
}

/// Reads a key that has several spellings. An empty value is read too, since an empty ceiling
/// allows nothing and a missing one allows everything.
fn any_spelling<T: PartialEq>(
    fields: &Fields<'_>,
    spellings: &[&str],
    read: impl Fn(&Node) -> Parsed<T>,
) -> Parsed<Option<T>> {
    let mut nodes = spellings.iter().filter_map(|key| fields.written(key));
    let Some(first) = nodes.next() else {
        return Ok(None);
    };
    let Some(value) = first.recover(read(first))? else {
        return Ok(None);
    };
    for other in nodes {
        if read(other)? != value {
            let message = format!(
                "differs from `{}`, another spelling of the same key",
                first.key
            );
            other.report(message)?;
        }
    }
    Ok(Some(value))
}

fn tool_list(node: &Node) -> Parsed<Vec<String>> {
    let entries = match &node.value {
        Value::Text(scalar) => {
            let entries = split_tool_list(&scalar.text);
            if let Some(doubt) = entries.iter().find_map(|entry| ambiguity(entry)) {
                return Err(node.problem(doubt));
            }
            entries
        }
        _ => written_items(node)?
            .into_iter()
            .map(|item| item.text)
            .filter(|text| !text.is_empty())
            .collect(),
    };
    if entries.len() > MAX_LIST_ENTRIES {
        return Err(node.problem(format!(
            "has more than the limit of {MAX_LIST_ENTRIES} entries"
        )));
    }
    Ok(entries)
}

fn disallowed_list(node: &Node) -> Parsed<Vec<String>> {
    let entries = tool_list(node)?;
    for entry in &entries {
        // The workspace is known only when a session starts; any folder will do to check the form.
        if let Err(error) = Rule::parse_with(entry, &[("CLAUDE_PROJECT_DIR", "/workspace")]) {
            node.report(format!("`{entry}` is malformed: {error}"))?;
        }
    }
    Ok(entries)
}
