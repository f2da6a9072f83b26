//! What `skillgate hook` and the gateway's hook route say to each other beside the agent's own
//! messages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skillgate_engine::{Disk, DiskQuery};

/// The member of a request that holds [`Local`], and of an answer that holds [`Missing`].
pub const MEMBER: &str = "skillgate";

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
}
