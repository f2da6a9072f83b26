//! `permission` in OpenCode's configuration. The last rule that matches wins.

use std::path::{Path, PathBuf};

use jsonc_parser::{
    ast::{ObjectProp, Value},
    parse_to_ast,
};
use skillgate_engine::Decision;
use skillgate_text::read_lossy;

use super::AGENT;
use crate::{
    own_rules::{MAX_RULES, OwnRule, line_at},
    settings::{MAX_SETTINGS_MIB, home_of, up_to_repository, variable},
};

const TOOLS: [(&str, &str); 10] = [
    ("bash", "Bash"),
    ("read", "Read"),
    ("edit", "Edit"),
    ("grep", "Grep"),
    ("glob", "Glob"),
    ("list", "LS"),
    ("webfetch", "WebFetch"),
    ("websearch", "WebSearch"),
    ("task", "Agent"),
    ("skill", "Skill"),
];

/// OpenCode asks before it reads these, with nothing configured.
const SECRETS: [&str; 2] = ["Read(*.env)", "Read(*.env.*)"];

pub fn files(root: &Path) -> Vec<PathBuf> {
    let of_project = up_to_repository(root).flat_map(|it| [it.to_owned(), it.join(AGENT.folder)]);
    let own = [
        home_of(&AGENT),
        variable("OPENCODE_CONFIG_DIR"),
        Some("/etc/opencode".into()),
    ];
    let folders = own.into_iter().flatten().chain(of_project);
    let usual =
        folders.flat_map(|it| ["opencode.json", "opencode.jsonc"].map(|name| it.join(name)));
    usual.chain(variable("OPENCODE_CONFIG")).collect()
}

/// The plugin answers the prompt of an allowed call, and must not where the person asked for one
/// about just such calls. Nor for a command that reads a file which the agent's own tool would not.
pub fn own_safeguards(root: &Path) -> Vec<String> {
    let of_file = |file: PathBuf| {
        let rules = read_lossy(&file, MAX_SETTINGS_MIB)
            .ok()
            .and_then(|text| parse(&text).ok());
        let Some(rules) = rules else {
            return vec!["*".to_owned()];
        };
        let asks = rules
            .into_iter()
            .filter(|it| it.decision != Decision::Allow && it.is_scoped());
        let known = asks.filter(|it| TOOLS.iter().any(|(_, tool)| *tool == it.tool));
        known.map(|rule| rule.ours.unwrap_or(rule.tool)).collect()
    };
    files(root)
        .into_iter()
        .filter(|it| it.exists())
        .flat_map(of_file)
        .chain(SECRETS.map(str::to_owned))
        .collect()
}

pub fn parse(text: &str) -> Result<Vec<OwnRule>, String> {
    let parsed = parse_to_ast(text, &Default::default(), &Default::default())
        .map_err(|error| format!("line {}: {}", error.line_display(), error.kind()))?;
    let mut rules = Vec::new();
    for member in parsed.value.iter().flat_map(members) {
        match member.name.as_str() {
            "permission" => rules.extend(permission(text, member)),
            "agent" => {
                let settings = members(&member.value)
                    .iter()
                    .flat_map(|it| members(&it.value));
                let own = settings.filter(|it| it.name.as_str() == "permission");
                rules.extend(own.flat_map(|it| permission(text, it)).map(|rule| OwnRule {
                    ours: Err("it holds for one of OpenCode's agents only"),
                    rank: i64::MAX,
                    ..rule
                }));
            }
            _ => {}
        }
    }
    Ok(rules)
}

fn members<'v, 't>(value: &'v Value<'t>) -> &'v [ObjectProp<'t>] {
    value.as_object().map_or(&[], |object| &object.properties)
}

/// The members of an object by name. Any other value stands for `{"*": value}`.
fn keyed<'v, 't>(member: &'v ObjectProp<'t>) -> Vec<(&'v str, &'v ObjectProp<'t>)> {
    match &member.value {
        Value::Object(all) => all
            .properties
            .iter()
            .map(|it| (it.name.as_str(), it))
            .collect(),
        _ => vec![("*", member)],
    }
}

fn permission(text: &str, member: &ObjectProp<'_>) -> Vec<OwnRule> {
    let rule = |name: &str, pattern: &str, member: &ObjectProp<'_>| {
        let (line, written) = (
            line_at(text, member.range.start),
            format!("{name}: {pattern}"),
        );
        let word = member
            .value
            .as_string_lit()
            .and_then(|it| it.value.parse().ok());
        let Some(decision) = word else {
            return OwnRule::unread(line, written, "its action is none of allow, ask and deny");
        };
        let tool = TOOLS
            .iter()
            .find(|(own, _)| *own == name)
            .map(|(_, tool)| *tool);
        let known = tool.ok_or("it is not about one tool that Skillgate knows");
        OwnRule {
            line,
            written,
            decision,
            ours: known.and_then(|tool| translate(tool, pattern)),
            tool: tool.unwrap_or(name).to_owned(),
            pattern: pattern.to_owned(),
            rank: member.range.start.try_into().unwrap_or(i64::MAX),
        }
    };
    let tools = keyed(member).into_iter();
    let all = tools.flat_map(|(name, tool)| keyed(tool).into_iter().map(move |it| (name, it)));
    let limited = all.take(MAX_RULES + 1);
    limited
        .map(|(name, (pattern, member))| rule(name, pattern, member))
        .collect()
}

fn translate(tool: &str, pattern: &str) -> Result<String, &'static str> {
    let specifier = match tool {
        _ if pattern == "*" => return Ok(tool.to_owned()),
        _ if pattern.contains('?') => None,
        "Bash" | "Agent" | "Skill" => Some(pattern.to_owned()),
        "Read" | "Edit" => path(pattern),
        _ => None,
    };
    let specifier = specifier.ok_or("Skillgate has no pattern that means the same")?;
    Ok(format!("{tool}({specifier})"))
}

/// OpenCode's `*` crosses folders, so only a pattern for a name, a file or a whole folder maps.
fn path(pattern: &str) -> Option<String> {
    let name = pattern.strip_prefix("**/").unwrap_or(pattern);
    if pattern.contains(['[', '{', '\\', '$', '!']) {
        return None;
    }
    if pattern.starts_with('*') && !name.contains('/') {
        return Some(name.to_owned());
    }
    let (fixed, below) = match pattern
        .strip_suffix("/*")
        .or_else(|| pattern.strip_suffix("/**"))
    {
        Some(folder) => (folder, "/**"),
        None => (pattern, ""),
    };
    let start = match fixed.chars().next()? {
        '/' => "/",
        '~' => "",
        _ => "./",
    };
    (!fixed.contains('*')).then(|| format!("{start}{fixed}{below}"))
}
