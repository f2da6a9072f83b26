//! Where the agents differ.

use std::path::Path;

use serde_json::Value;
use skillgate_engine::Mode;

use super::payload::Payload;
use crate::error::Error;

pub struct Agent {
    pub name: &'static str,
    pub skill_tool: &'static str,
    /// Where in a project it finds its skills.
    pub skill_folder: &'static str,
    /// Tools that start a sub-agent.
    pub delegating_tools: &'static [&'static str],
    /// Tools whose dialog is their purpose. Allowing one would answer for the person.
    pub question_tools: &'static [&'static str],
    /// Tools with which a model hands in its result. Without them it cannot finish.
    pub result_tools: &'static [&'static str],
    /// Where it keeps the plan that it writes in plan mode.
    pub plan_folder: Option<&'static str>,
    /// Its dialog comes before `PreToolUse`, so an ask there would prompt for the same call again.
    pub dialog_comes_first: bool,
    /// It runs a fork skill in a sub-agent.
    pub forks: bool,
    /// A typed line may run several skills, whose names it then joins with spaces.
    pub joins_names: bool,
}

const AGENTS: &[Agent] = &[
    Agent {
        name: "claude-code",
        skill_tool: "Skill",
        skill_folder: ".claude/skills",
        delegating_tools: &["Agent", "Task"],
        question_tools: &["AskUserQuestion", "ExitPlanMode"],
        result_tools: &["SubagentHandback", "StructuredOutput"],
        plan_folder: Some(".claude/plans"),
        dialog_comes_first: false,
        forks: true,
        joins_names: false,
    },
    Agent {
        name: "qwen-code",
        skill_tool: "skill",
        skill_folder: ".qwen/skills",
        delegating_tools: &["agent", "task"],
        question_tools: &["ask_user_question", "exit_plan_mode"],
        result_tools: &["structured_output"],
        plan_folder: None,
        dialog_comes_first: true,
        forks: false,
        joins_names: true,
    },
];

impl Agent {
    pub fn named(name: &str) -> Result<&'static Self, Error> {
        AGENTS.iter().find(|agent| agent.name == name).ok_or_else(|| {
            let known: Vec<_> = AGENTS.iter().map(|agent| agent.name).collect();
            Error::invalid(format!("no hooks for `{name}`; there are for {}", known.join(" and ")))
        })
    }

    /// Whether the call is part of how the agent itself works, so that only a rule which names it should stop it.
    pub fn is_housekeeping(&self, payload: &Payload) -> bool {
        let file = Path::new(payload.tool_input.get("file_path").and_then(Value::as_str).unwrap_or_default());
        let is_plan = |plans| file.parent().is_some_and(|folder| folder.ends_with(plans));
        let writes_plan = payload.mode() == Some(Mode::Plan)
            && matches!(payload.tool_name.as_str(), "Write" | "Edit")
            && file.extension().is_some_and(|extension| extension == "md")
            && self.plan_folder.is_some_and(is_plan);
        writes_plan || self.result_tools.contains(&payload.tool_name.as_str())
    }

    /// Whether the agent's prompt for the call is about more than our rules speak of, so that an allow must not skip it.
    pub fn keeps_its_prompt(&self, payload: &Payload) -> bool {
        let leaves_sandbox = payload.tool_input.get("dangerouslyDisableSandbox");
        self.question_tools.contains(&payload.tool_name.as_str())
            || leaves_sandbox.is_some_and(|leaves| !matches!(leaves, Value::Null | Value::Bool(false)))
    }
}
