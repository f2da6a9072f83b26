//! What `skillgate hook` and the gateway's hook route say to each other beside the agent's own
//! messages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skillgate_engine::{Decision, Disk, DiskQuery, Verdict};

use crate::skills::Level;

/// The member of a request that holds [`Local`], and of an answer that holds [`Missing`].
pub const MEMBER: &str = "skillgate";
/// The member of an answer that holds an [`Explanation`].
pub const EXPLANATION: &str = "explanation";

/// What only the machine with the agent's disk can know.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Local {
    /// The project's folder, with links resolved.
    pub root: String,
    pub home: String,
    pub repository: bool,
    pub case_insensitive: bool,
    /// The call's paths that pass through a link, and where each leads.
    pub resolved_paths: BTreeMap<String, String>,
    /// With it, an answer may be [`Missing::Disk`].
    pub disk: Option<Disk>,
    /// The URL at which this machine reaches the gateway.
    pub gateway_url: String,
    /// Changes whenever a settings file does.
    pub settings_digest: String,
    /// Sent only when the gateway asks.
    pub settings: Option<Vec<SettingsFile>>,
    /// Sent only when the gateway asks. They count only when the session opens.
    pub project_skills: Option<Vec<Manifest>>,
    /// The files of the skills that this event runs.
    pub skills: Vec<InstalledSkill>,
    /// The agent's administrator lets only managed rules allow a call.
    pub only_managed_rules_allow: bool,
    /// Rules for the calls that the agent's own safeguards may stop. No such call gets an allow.
    pub own_safeguards: Vec<String>,
    /// Nobody is about to make the call: say what the answer would be, and record nothing.
    pub explain: bool,
    /// The repository. It counts only when the session opens.
    pub remote: String,
    /// How long the hook can wait for a policy's approvers. With it, an answer may be
    /// [`Missing::Approval`].
    pub wait_seconds: u32,
    /// The hook has had that answer, and now waits.
    pub is_waiting: bool,
}

/// The file that the agent runs for a skill's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstalledSkill {
    /// As the event has it. It may be an alias of `name`.
    pub invoked_as: String,
    pub name: String,
    pub path: String,
    pub base64: String,
    pub level: Level,
    pub plugin_root: String,
    /// The shell commands that the agent runs as it loads the skill.
    pub commands: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left_to_agent: bool,
}

/// A settings file of the agent, with its rules in Skillgate's spelling.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SettingsFile {
    pub path: String,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub additional_directories: Vec<String>,
}

impl SettingsFile {
    pub fn list(&mut self, decision: Decision) -> &mut Vec<String> {
        match decision {
            Decision::Allow => &mut self.allow,
            Decision::Ask => &mut self.ask,
            Decision::Deny => &mut self.deny,
        }
    }

    /// Keeps only what restricts.
    pub fn narrow(&mut self) {
        self.allow.clear();
        self.additional_directories.clear();
    }

    pub fn widens(&self) -> bool {
        !self.allow.is_empty() || !self.additional_directories.is_empty()
    }
}

/// A `SKILL.md` of the project.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Manifest {
    /// The bytes are sent as they are, since trust goes by their digest.
    Read {
        path: String,
        base64: String,
    },
    Refused {
        path: String,
        refused: String,
    },
}

/// What the request must be repeated with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Missing {
    Settings,
    SettingsAndSkills,
    Disk(DiskQuery),
    /// A policy's approvers must answer, which takes longer than a hook otherwise waits.
    Approval,
}
