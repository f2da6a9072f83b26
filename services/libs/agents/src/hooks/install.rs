//! Skillgate's entries under `hooks`, among whatever others the file has.

use std::path::Path;

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::PROGRAM;
use crate::Agent;

/// Well above the command's own deadline.
const TIMEOUT_SECONDS: u32 = 30;

/// The most that Codex gives a hook as it exits.
const BRIEF_SECONDS: u32 = 3;

/// Puts Skillgate's hooks in an agent's file, and finds them there.
pub trait Installer: Sync {
    /// The file's text with every event running `command`. Without a command, with what an earlier
    /// call added removed.
    fn edit(&self, agent: &Agent, text: &str, command: Option<&Command>) -> Result<String, String>;
    fn find(&self, agent: &Agent, text: &str) -> Option<Installed>;
}

/// Hooks that are entries of a JSON file.
pub struct Entries {
    pub events: &'static [(&'static str, Role)],
    /// Whether the agent knows the setting `onFailure: block`.
    pub blocks_on_failure: bool,
    /// How many units of a timeout make a second.
    pub units_per_second: u32,
    /// Copilot CLI's form: a version, hooks with no group around them, and events that do not name
    /// themselves.
    pub is_flat: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A call or command runs after the event, and must not if the hook fails.
    Guards,
    Informs,
    /// It informs, and the agent warns of a longer timeout than [`BRIEF_SECONDS`].
    Brief,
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

impl Command {
    /// A line for the shell. `flags` are added to the hook's own.
    pub(crate) fn script(&self, event: &str, role: Role, flags: &str) -> String {
        let if_absent = match event {
            _ if !self.is_optional => String::new(),
            "SessionStart" | "sessionStart" => format!(
                "command -v {PROGRAM} >/dev/null || {{ echo 'Skillgate is not installed, so the rules \
                 in skillgate.yaml do not hold.' >&2; exit 1; }}; "
            ),
            _ => format!("command -v {PROGRAM} >/dev/null || exit 0; "),
        };
        // A missing program exits with 127, which blocks nothing. Status 2 after any other event would
        // drop the person's message, or keep the agent working.
        let status = if role == Role::Guards { 2 } else { 1 };
        let Self {
            search_path, line, ..
        } = self;
        format!("PATH={search_path}; {if_absent}{line}{flags} || exit {status}")
    }

    pub(crate) fn timeout_seconds(&self, role: Role) -> u32 {
        match role {
            Role::Guards => TIMEOUT_SECONDS + self.wait_seconds,
            Role::Informs => TIMEOUT_SECONDS,
            Role::Brief => BRIEF_SECONDS,
        }
    }
}

impl Installer for Entries {
    fn edit(&self, agent: &Agent, text: &str, command: Option<&Command>) -> Result<String, String> {
        agent.edit_settings(text, |root| self.set(root, agent, command))
    }

    fn find(&self, agent: &Agent, text: &str) -> Option<Installed> {
        let settings = value_of(text)?;
        let ours = |event| {
            let groups = settings.get("hooks")?.get(event)?.as_array()?.iter();
            let mut hooks = groups.flat_map(|group| match group.get("hooks") {
                Some(Value::Array(hooks)) => hooks.as_slice(),
                _ => std::slice::from_ref(group),
            });
            hooks.find_map(|hook| words_if_ours(hook.get(self.command_key())?.as_str()?, agent))
        };
        let events = || self.events.iter().map(|(event, _)| *event);
        let guard = self.events.iter().find(|(_, role)| *role == Role::Guards);
        Some(Installed {
            words: guard
                .and_then(|(event, _)| ours(*event))
                .or_else(|| events().find_map(ours))?,
            missing_events: events().filter(|it| ours(it).is_none()).collect(),
        })
    }
}

pub(crate) fn words_if_ours(command: &str, agent: &Agent) -> Option<Vec<String>> {
    let words = shlex::split(command)?;
    let runs_hook = |[program, verb, name]: &[String; 3]| {
        let program = Path::new(program).file_name().and_then(|it| it.to_str());
        program.is_some_and(|it| it.starts_with(PROGRAM)) && verb == "hook" && name == agent.name
    };
    words.array_windows().any(runs_hook).then_some(words)
}

impl Entries {
    pub const COMMON: Self = Self {
        events: &EVENTS,
        blocks_on_failure: false,
        units_per_second: 1,
        is_flat: false,
    };

    fn command_key(&self) -> &'static str {
        if self.is_flat { "bash" } else { "command" }
    }

    fn set(
        &self,
        root: &CstRootNode,
        agent: &Agent,
        command: Option<&Command>,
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
        if self.is_flat && settings.get("version").is_none() {
            settings.append("version", 1.into());
        }
        let hooks_member = only_member(&settings, "hooks")?;
        let hooks = settings
            .object_value_or_create("hooks")
            .ok_or("`hooks` is not an object")?;
        let was_empty = hooks.properties().is_empty();
        for (event, role) in self.events.iter().copied() {
            let member = only_member(&hooks, event)?;
            let Some(command) = command else {
                if let Some((groups, member)) = hooks.array_value(event).zip(member)
                    && self.remove_ours(&groups, agent)
                    && groups.elements().is_empty()
                {
                    member.remove();
                }
                continue;
            };
            let groups = hooks
                .array_value_or_create(event)
                .ok_or_else(|| format!("`hooks.{event}` is not a list"))?;
            let wanted = self.group(event, role, command);
            let present: Vec<_> = groups
                .elements()
                .into_iter()
                .filter(|group| !self.ours_in(group, agent).is_empty())
                .collect();
            if !matches!(&present[..], [only] if value_of(&only.to_string()) == value_of_input(&wanted))
            {
                self.remove_ours(&groups, agent);
                groups.append(wanted);
            }
        }
        if let Some(member) = hooks_member.filter(|_| !was_empty && hooks.properties().is_empty()) {
            member.remove();
        }
        Ok(())
    }

    fn group(&self, event: &str, role: Role, command: &Command) -> CstInputValue {
        let (flags, timeout_key) = match self.is_flat {
            true => (format!(" --event {event}"), "timeoutSec"),
            false => (String::new(), "timeout"),
        };
        let timeout = command.timeout_seconds(role) * self.units_per_second;
        let mut hook = vec![
            ("type", "command".into()),
            (
                self.command_key(),
                command.script(event, role, &flags).into(),
            ),
            (timeout_key, timeout.into()),
        ];
        if role == Role::Guards && self.blocks_on_failure {
            hook.push(("onFailure", "block".into()));
        }
        if self.is_flat {
            return object(hook);
        }
        object(vec![
            ("matcher", "*".into()),
            ("hooks", CstInputValue::Array(vec![object(hook)])),
        ])
    }

    /// Returns whether any hook was removed. A group that becomes empty is removed too.
    fn remove_ours(&self, groups: &CstArray, agent: &Agent) -> bool {
        let mut removed = false;
        for group in groups.elements() {
            let ours = self.ours_in(&group, agent);
            removed |= !ours.is_empty();
            if !ours.is_empty() && ours.len() == self.hooks_in(&group).len() {
                group.remove();
            } else {
                ours.into_iter().for_each(CstNode::remove);
            }
        }
        removed
    }

    fn hooks_in(&self, group: &CstNode) -> Vec<CstNode> {
        if self.is_flat {
            return vec![group.clone()];
        }
        group
            .as_object()
            .and_then(|group| group.array_value("hooks"))
            .map(|hooks| hooks.elements())
            .unwrap_or_default()
    }

    fn ours_in(&self, group: &CstNode, agent: &Agent) -> Vec<CstNode> {
        let is_ours = |hook: &CstNode| {
            let command = hook
                .as_object()?
                .get(self.command_key())?
                .value()?
                .as_string_lit()?
                .decoded_value()
                .ok()?;
            words_if_ours(&command, agent)
        };
        self.hooks_in(group)
            .into_iter()
            .filter(|hook| is_ours(hook).is_some())
            .collect()
    }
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

fn value_of(text: &str) -> Option<Value> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
}

fn value_of_input(input: &CstInputValue) -> Option<Value> {
    let scratch = CstRootNode::parse("", &Default::default()).ok()?;
    scratch.set_value(input.clone());
    value_of(&scratch.to_string())
}
