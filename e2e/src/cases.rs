//! The engine's rule cases, for replaying through a door.

use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::repository;

pub const CASE_WORKSPACE: &str = "/ws/app";
pub const CASE_HOME: &str = "/ws/home";

#[derive(Debug, Deserialize)]
pub struct Case {
    pub id: String,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    /// Grants of a skill.
    #[serde(default)]
    pub skill_allow: Vec<String>,
    pub mode: Option<String>,
    #[serde(default)]
    pub allow_reads: bool,
    pub tool: String,
    pub input: Value,
    /// The acceptable answers.
    pub expect: Vec<String>,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let read = |name| {
            fs::read_to_string(repository("services/libs/engine/tests/cases").join(name))
                .expect(name)
        };
        let lines = ["rules.jsonl", "programs.jsonl"].map(read).concat();
        let cases: Vec<Self> = lines
            .lines()
            .map(|line| serde_json::from_str(line).expect("a case"))
            .collect();
        assert!(!cases.is_empty());
        cases
    }

    /// The body of `POST /session`, with a project skill called `case` that holds the grants.
    /// The gateway needs `max_approval_mode: yolo` and `skills.trust_external`.
    pub fn session(&self) -> Value {
        let manifest = format!(
            "---\nname: case\nallowed-tools: {}\n---\n",
            json!(self.skill_allow)
        );
        json!({
            "external": true, "cwd": CASE_WORKSPACE, "home": CASE_HOME,
            "approvalMode": self.mode.as_deref().unwrap_or("default"), "allowReads": self.allow_reads,
            "rules": { "allow": self.allow, "ask": self.ask, "deny": self.deny },
            "projectSkills": [{ "path": ".qwen/skills/case/SKILL.md", "content": manifest }],
        })
    }

    #[track_caller]
    pub fn assert(&self, decision: &str) {
        assert!(
            self.expect.iter().any(|expected| expected == decision),
            "{decision} for {self:?}"
        );
    }
}
