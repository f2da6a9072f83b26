//! Skillgate's entries under `hooks`, among whatever others the file has.

use std::path::Path;

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::PROGRAM;
use crate::Agent;

/// Well above the command's own deadline.
const TIMEOUT_SECONDS: u32 = 30;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A call or command runs after the event, and must not if the hook fails.
    Guards,
    Informs,
}

const EVENTS: [(&str, Role); 11] = [
    ("SessionStart", Role::Informs),
    ("UserPromptSubmit", Role::Informs),
    ("PreToolUse", Role::Guards),
    ("PermissionRequest", Role::Guards),
    ("UserPromptExpansion", Role::Guards),
    ("PostToolUse", Role::Informs),
    ("PostToolUseFailure", Role::Informs),
    ("SubagentStart", Role::Informs),
    ("SubagentStop", Role::Informs),
    ("Stop", Role::Informs),
    ("SessionEnd", Role::Informs),
];

/// What the hooks run.
pub struct Command {
    /// The shell's words for the `PATH` on which the program is found.
    pub search_path: String,
    /// A line for the shell.
    pub line: String,
    /// Someone who does not have Skillgate is told so once, and goes on without it.
    pub is_optional: bool,
    /// How long the line may wait for a policy's approvers.
    pub wait_seconds: u32,
}

/// Skillgate's hooks in one settings file.
pub struct Installed {
    /// The command, split as a shell would.
    pub words: Vec<String>,
    /// The events that have no hook of ours.
    pub missing_events: Vec<&'static str>,
}

pub fn find(settings: &Value, agent: &Agent) -> Option<Installed> {
    let ours = |event| {
        let groups = settings.get("hooks")?.get(event)?.as_array()?.iter();
        let hooks = groups.filter_map(|group| group.get("hooks")?.as_array());
        hooks
            .flatten()
            .find_map(|hook| words_if_ours(hook.get("command")?.as_str()?, agent))
    };
    let events = EVENTS.map(|(event, _)| event);
    Some(Installed {
        words: ours("PreToolUse").or_else(|| events.into_iter().find_map(ours))?,
        missing_events: events.into_iter().filter(|it| ours(it).is_none()).collect(),
    })
}

fn words_if_ours(command: &str, agent: &Agent) -> Option<Vec<String>> {
    let words = shlex::split(command)?;
    let runs_hook = |[program, verb, name]: &[String; 3]| {
        let program = Path::new(program).file_name().and_then(|it| it.to_str());
        program.is_some_and(|it| it.starts_with(PROGRAM)) && verb == "hook" && name == agent.name
    };
    words.array_windows().any(runs_hook).then_some(words)
}

pub fn set(
    root: &CstRootNode,
    agent: &Agent,
    command: Option<&Command>,
    blocks_on_failure: bool,
) -> Result<(), String> {
    let has_hooks = root
        .object_value()
        .is_some_and(|settings| settings.get("hooks").is_some());
    if command.is_none() && !has_hooks {
        return Ok(());
    }
    let settings = root
        .object_value_or_create()
        .ok_or("it is not a JSON object")?;
    let hooks_member = only_member(&settings, "hooks")?;
    let hooks = settings
        .object_value_or_create("hooks")
        .ok_or("`hooks` is not an object")?;
    let was_empty = hooks.properties().is_empty();
    for (event, role) in EVENTS {
        let member = only_member(&hooks, event)?;
        let Some(command) = command else {
            if let Some((groups, member)) = hooks.array_value(event).zip(member)
                && remove_ours(&groups, agent)
                && groups.elements().is_empty()
            {
                member.remove();
            }
            continue;
        };
        let groups = hooks
            .array_value_or_create(event)
            .ok_or_else(|| format!("`hooks.{event}` is not a list"))?;
        let wanted = group(event, role, command, blocks_on_failure);
        let present: Vec<_> = groups
            .elements()
            .into_iter()
            .filter(|group| !ours_in(group, agent).is_empty())
            .collect();
        if !matches!(&present[..], [only] if value_of(&only.to_string()) == value_of_input(&wanted))
        {
            remove_ours(&groups, agent);
            groups.append(wanted);
        }
    }
    if let Some(member) = hooks_member.filter(|_| !was_empty && hooks.properties().is_empty()) {
        member.remove();
    }
    Ok(())
}

fn group(event: &str, role: Role, command: &Command, blocks_on_failure: bool) -> CstInputValue {
    let Command {
        search_path,
        line,
        is_optional,
        wait_seconds,
    } = command;
    let if_absent = match event {
        _ if !is_optional => String::new(),
        "SessionStart" => format!(
            "command -v {PROGRAM} >/dev/null || {{ echo 'Skillgate is not installed, so the rules \
             in skillgate.yaml do not hold.' >&2; exit 1; }}; "
        ),
        _ => format!("command -v {PROGRAM} >/dev/null || exit 0; "),
    };
    // A missing program exits with 127, which blocks nothing. Status 2 after any other event would
    // drop the person's message, or keep the agent working.
    let status = if role == Role::Guards { 2 } else { 1 };
    let command = format!("PATH={search_path}; {if_absent}{line} || exit {status}");
    let waits = if role == Role::Guards {
        *wait_seconds
    } else {
        0
    };
    let mut hook = vec![
        ("type", "command".into()),
        ("command", command.into()),
        ("timeout", (TIMEOUT_SECONDS + waits).into()),
    ];
    if role == Role::Guards && blocks_on_failure {
        hook.push(("onFailure", "block".into()));
    }
    object(vec![
        ("matcher", "*".into()),
        ("hooks", CstInputValue::Array(vec![object(hook)])),
    ])
}

fn object(members: Vec<(&str, CstInputValue)>) -> CstInputValue {
    CstInputValue::Object(
        members
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    )
}

/// A repeated name is refused, since the agent might read the member that we did not edit.
fn only_member(object: &CstObject, name: &str) -> Result<Option<CstObjectProp>, String> {
    let is_named = |member: &CstObjectProp| {
        member
            .name()
            .is_some_and(|it| it.decoded_value().is_ok_and(|it| it == name))
    };
    let mut named = object.properties().into_iter().filter(is_named);
    match (named.next(), named.next()) {
        (first, None) => Ok(first),
        _ => Err(format!("it has `{name}` twice")),
    }
}

/// Returns whether any hook was removed. A group that becomes empty is removed too.
fn remove_ours(groups: &CstArray, agent: &Agent) -> bool {
    let mut removed = false;
    for group in groups.elements() {
        let ours = ours_in(&group, agent);
        removed |= !ours.is_empty();
        if !ours.is_empty() && ours.len() == hooks_in(&group).len() {
            group.remove();
        } else {
            ours.into_iter().for_each(CstNode::remove);
        }
    }
    removed
}

fn hooks_in(group: &CstNode) -> Vec<CstNode> {
    group
        .as_object()
        .and_then(|group| group.array_value("hooks"))
        .map(|hooks| hooks.elements())
        .unwrap_or_default()
}

fn ours_in(group: &CstNode, agent: &Agent) -> Vec<CstNode> {
    let is_ours = |hook: &CstNode| {
        let command = hook
            .as_object()?
            .get("command")?
            .value()?
            .as_string_lit()?
            .decoded_value()
            .ok()?;
        words_if_ours(&command, agent)
    };
    hooks_in(group)
        .into_iter()
        .filter(|hook| is_ours(hook).is_some())
        .collect()
}

fn value_of(text: &str) -> Option<Value> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
}

fn value_of_input(input: &CstInputValue) -> Option<Value> {
    let scratch = CstRootNode::parse("", &Default::default()).ok()?;
    scratch.set_value(input.clone());
    value_of(&scratch.to_string())
}
