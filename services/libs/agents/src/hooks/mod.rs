//! Agents' hooks: what an event says, what can be answered, and how each is written.

mod answer;
pub mod common;
pub(crate) mod dialect;
pub(crate) mod install;
mod local;
mod payload;

use std::path::Path;

use jsonc_parser::cst::{CstNode, CstRootNode};
use serde_json::Value;
use skillgate_engine::Mode;

pub use self::{
    answer::Answer,
    dialect::{Dialect, Surroundings},
    install::{Command, Entries, Installed, Installer},
    local::{
        EXPLANATION, Explanation, InstalledSkill, Local, MEMBER, Manifest, Missing, SettingsFile,
    },
    payload::{Event, Payload},
};
use crate::settings::Scope;

/// The name of Skillgate's executable in a hook's command.
pub const PROGRAM: &str = "skillgate";

/// How many skills one typed line may name.
pub const MAX_TYPED_SKILLS: usize = 64;

/// What to do when a gateway does not accept the token.
pub const SAVE_A_TOKEN: &str = "sign in with `skillgate login URL`, or save a valid token with \
     `skillgate init AGENT --url URL --token TOKEN`";

/// How an agent behaves around its hooks.
pub struct Hooks {
    pub dialect: &'static dyn Dialect,
    pub installer: &'static dyn Installer,
    /// Why the agent would not run the hooks in `file`, each with how to mend it.
    pub obstacles: fn(file: &Path, Scope, root: &Path) -> Vec<String>,
    /// Whether a hook can safely make it ask. If not, an ask is refused until a person approves it.
    pub can_ask: bool,
    /// Whether it prompts by itself before it writes a skill, a hook or a rule file.
    pub guards_its_files: bool,
    /// Whether an allow for this call is to be given at the dialog's event, which spares the prompt
    /// and skips no other safeguard.
    pub allows_at_dialog: fn(&Payload) -> bool,
    /// Rules for the calls that a safeguard of its own may stop, and that an allow would let past.
    pub own_safeguards: fn(root: &Path) -> Vec<String>,
    pub shell_tool: &'static str,
    pub skill_tool: &'static str,
    pub delegating_tools: &'static [&'static str],
    /// Tools whose dialog is their purpose. Allowing one would answer for the person.
    pub question_tools: &'static [&'static str],
    /// Tools with which a model reports, or collects a result. Without them it cannot finish.
    pub result_tools: &'static [&'static str],
    /// Where it keeps the plan that it writes in plan mode.
    pub plan_folder: Option<&'static str>,
    /// Its dialog comes before `PreToolUse`, so an ask there would prompt for the same call again.
    pub dialog_comes_first: bool,
    /// It runs a fork skill in a sub-agent.
    pub forks: bool,
    /// What a skill grants and denies ends there with the next message, and not with the session.
    pub skills_last_a_turn: bool,
    /// A typed line may run several skills, whose names it then joins with spaces.
    pub joins_names: bool,
    /// A person's own setting that also turns managed hooks off, unless managed settings say `false`.
    pub off_switch: Option<&'static str>,
}

impl Hooks {
    /// What holds for most agents.
    pub(crate) const USUAL: Self = Self {
        dialect: &(),
        installer: &Entries::COMMON,
        obstacles: |_, _, _| Vec::new(),
        can_ask: true,
        guards_its_files: true,
        allows_at_dialog: |_| false,
        own_safeguards: |_| Vec::new(),
        shell_tool: "Bash",
        skill_tool: "Skill",
        delegating_tools: &["Agent"],
        question_tools: &[],
        result_tools: &[],
        plan_folder: None,
        dialog_comes_first: false,
        forks: false,
        skills_last_a_turn: false,
        joins_names: false,
        off_switch: None,
    };

    /// Adds to managed settings what keeps their hooks on, or removes it. An administrator's `true`
    /// stays.
    pub fn keep_on(&self, managed: &CstRootNode, is_wanted: bool) {
        let Some((key, settings)) = self.off_switch.zip(managed.object_value()) else {
            return;
        };
        let is_false = |value: CstNode| value.as_boolean_lit().is_some_and(|it| !it.value());
        match settings.get(key) {
            None if is_wanted => drop(settings.append(key, false.into())),
            Some(member) if !is_wanted && member.value().is_some_and(is_false) => member.remove(),
            _ => {}
        }
    }

    /// The skill that a call runs. Claude Code reads ` /deploy` as `deploy`, so rules must too.
    pub fn called_skill<'p>(&self, payload: &'p Payload) -> Option<&'p str> {
        let name = payload.tool_input.get("skill")?.as_str()?.trim();
        (payload.tool_name == self.skill_tool).then(|| name.strip_prefix('/').unwrap_or(name))
    }

    /// The skills that a typed command runs.
    pub fn typed_skills<'p>(&self, payload: &'p Payload) -> Vec<&'p str> {
        let typed = payload.command_name.as_str();
        match typed {
            _ if typed.is_empty() || !payload.may_name_a_skill() => Vec::new(),
            _ if self.joins_names => typed.split_whitespace().collect(),
            _ => vec![typed],
        }
    }

    /// Whether the call is part of how the agent itself works. Only an explicit rule should stop
    /// such a call.
    pub fn is_housekeeping(&self, payload: &Payload) -> bool {
        let file = Path::new(
            payload
                .tool_input
                .get("file_path")
                .and_then(Value::as_str)
                .unwrap_or_default(),
        );
        let is_plan = |plans| file.parent().is_some_and(|folder| folder.ends_with(plans));
        let writes_plan = payload.mode() == Some(Mode::Plan)
            && matches!(payload.tool_name.as_str(), "Write" | "Edit")
            && file.extension().is_some_and(|extension| extension == "md")
            && self.plan_folder.is_some_and(is_plan);
        writes_plan || self.result_tools.contains(&payload.tool_name.as_str())
    }

    /// Whether the agent's own prompt asks about something that rules do not cover. An allow must
    /// not skip that prompt.
    pub fn keeps_its_prompt(&self, payload: &Payload) -> bool {
        let leaves_sandbox = payload.tool_input.get("dangerouslyDisableSandbox");
        self.question_tools.contains(&payload.tool_name.as_str())
            || leaves_sandbox
                .is_some_and(|leaves| !matches!(leaves, Value::Null | Value::Bool(false)))
    }
}
