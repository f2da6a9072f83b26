//! Gemini CLI's policy files. The rule with the highest priority wins.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use skillgate_engine::{Decision, ToolKind};
use toml::{Spanned, Table, Value};

use super::{AGENT, system_folder};
use crate::{
    own_rules::{MAX_RULES, OwnRule, command_prefix, line_at},
    settings::{entries, home_of},
};

const SHELL: &str = "run_shell_command";
/// Any other key is a condition that Skillgate's rules cannot state.
const KNOWN_KEYS: [&str; 8] = [
    "toolName",
    "mcpName",
    "commandPrefix",
    "decision",
    "priority",
    "denyMessage",
    "deny_message",
    "allowRedirection",
];

#[derive(Deserialize)]
struct Policy {
    #[serde(default)]
    rule: Vec<Spanned<Table>>,
}

/// It ignores a project's policies.
pub fn files(_: &Path) -> Vec<PathBuf> {
    let folders = home_of(&AGENT).into_iter().chain([system_folder()]);
    let all = folders.flat_map(|folder| entries(&folder.join("policies")));
    all.filter(|file| file.extension().is_some_and(|it| it == "toml"))
        .collect()
}

pub fn parse(text: &str) -> Result<Vec<OwnRule>, String> {
    let policy: Policy = toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().unwrap_or_default().start);
        format!("line {line}: {}", error.message())
    })?;
    let rules_of =
        |table: &Spanned<Table>| rules(table.get_ref(), line_at(text, table.span().start));
    Ok(policy
        .rule
        .iter()
        .flat_map(rules_of)
        .take(MAX_RULES + 1)
        .collect())
}

/// One for each of the table's tools and prefixes.
fn rules(table: &Table, line: usize) -> Vec<OwnRule> {
    let unread = |why| vec![OwnRule::unread(line, "[[rule]]".to_owned(), why)];
    let decision = match table.get("decision").and_then(Value::as_str) {
        Some("allow") => Decision::Allow,
        Some("ask_user") => Decision::Ask,
        Some("deny") => Decision::Deny,
        _ => return unread("its decision is none of allow, ask_user and deny"),
    };
    let usual_tool = if table.contains_key("commandPrefix") {
        SHELL
    } else {
        "*"
    };
    let (Some(names), Some(prefixes)) = (
        texts(table, "toolName", usual_tool),
        texts(table, "commandPrefix", ""),
    ) else {
        return unread("its tool or prefix is not text");
    };
    let server = table.get("mcpName").and_then(Value::as_str);
    let has_condition = table.keys().any(|key| !KNOWN_KEYS.contains(&key.as_str()));
    let rule = |name: &str, prefix: &str| {
        let tool = tool_of(server, name);
        let ours = match &tool {
            _ if has_condition => Err("it has a condition, such as a mode or a regular expression"),
            None => Err("it is not about one tool that Skillgate knows"),
            Some(tool) if prefix.is_empty() => Ok(tool.clone()),
            Some(_) if name != SHELL => Err("only a command has a prefix"),
            Some(_) => command_prefix(&shlex::split(prefix).unwrap_or_default()),
        };
        OwnRule {
            line,
            written: format!("{name} {prefix}").trim_end().to_owned(),
            decision,
            ours,
            tool: tool.unwrap_or_else(|| if name.contains('*') { "*" } else { name }.to_owned()),
            pattern: format!("{prefix}*"),
            rank: table
                .get("priority")
                .and_then(Value::as_integer)
                .unwrap_or_default(),
        }
    };
    let pairs = names
        .iter()
        .flat_map(|name| prefixes.iter().map(move |prefix| (name, prefix)));
    pairs
        .take(MAX_RULES + 1)
        .map(|(name, prefix)| rule(name, prefix))
        .collect()
}

fn tool_of(server: Option<&str>, name: &str) -> Option<String> {
    match (server, name) {
        (Some("*"), _) => None,
        (Some(server), _) => Some(format!("mcp__{server}__{name}")),
        (None, SHELL) => Some("Bash".to_owned()),
        (None, "activate_skill") => Some("Skill".to_owned()),
        (None, "invoke_agent") => Some("Agent".to_owned()),
        (None, _) => ToolKind::of(name).map(|_| name.to_owned()),
    }
}

/// A key that holds a text or a list of them.
fn texts<'t>(table: &'t Table, key: &str, usual: &'t str) -> Option<Vec<&'t str>> {
    match table.get(key) {
        None => Some(vec![usual]),
        Some(Value::Array(items)) => items.iter().map(Value::as_str).collect(),
        Some(one) => Some(vec![one.as_str()?]),
    }
}
