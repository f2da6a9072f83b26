//! Sessions, their children and their clients.

use serde_json::Value;
use skillgate_engine::Mode;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;
use utoipa::IntoParams;

use crate::{grants::Rules, present, rfc3339, tools::Tool};

#[apply(model!)]
#[derive(Default)]
#[serde(deny_unknown_fields)]
pub struct OpenSession {
    /// An absolute folder. A hosted session's is inside the tenant's workspace. With a `source`, it
    /// is relative to the checkout's root.
    pub cwd: Option<String>,
    /// The session works in a clone of its own.
    pub source: Option<GitSource>,
    /// `single` joins the subject's shared session in that folder, unless the body has settings of
    /// its own.
    #[schema(value_type = Option<String>, pattern = "^(single|thread)$")]
    pub session_scope: Option<Value>,
    #[schema(pattern = "^[A-Za-z0-9._:-]{1,128}$")]
    pub session_id: Option<String>,
    /// The agent and its files are not on the gateway.
    pub external: Option<bool>,
    /// What `~` means in an external session.
    pub home: Option<String>,
    /// An external session's workspace holds a `.git`.
    pub repository: Option<bool>,
    /// An external session's file names ignore letter case, as on macOS.
    pub case_insensitive: Option<bool>,
    /// The URL of an external session's repository, for policies and the log.
    pub remote: Option<String>,
    /// The URL at which an external session's machine reaches this gateway.
    pub gateway_url: Option<String>,
    /// The caller promises to apply a verdict's `exclude` to its search results.
    pub filters_searches: Option<bool>,
    /// A key of `agents` in the configuration or, for an external session, an agent that has hooks.
    pub agent: Option<String>,
    pub approval_mode: Option<Mode>,
    pub allow_reads: Option<bool>,
    pub rules: Option<Rules>,
    pub tools: Option<Vec<Tool>>,
    pub project_skills: Option<Vec<ProjectSkill>>,
    #[schema(deprecated)]
    pub model_service_id: Option<Value>,
    #[schema(deprecated)]
    pub source_type: Option<Value>,
    #[schema(deprecated)]
    pub source_id: Option<Value>,
    #[schema(deprecated)]
    pub worktree: Option<Value>,
    #[schema(deprecated)]
    pub branch: Option<Value>,
}

#[apply(model!)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `git`, the repository's URL"
)]
pub struct GitSource {
    /// A URL that the tenant's `hosting.sources` allow.
    pub git: String,
    /// A branch, a tag, a commit or another ref. The default is the repository's default branch.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct ProjectSkill {
    pub path: String,
    pub content: String,
}

#[apply(model!)]
pub struct Session {
    pub session_id: String,
    pub workspace_cwd: String,
    #[schema(format = DateTime)]
    pub created_at: Option<String>,
    pub subject: String,
    pub external: bool,
    pub approval_mode: Option<Mode>,
    pub agent: Option<String>,
    pub remote: Option<String>,
    /// Of a checkout: what was cloned, and so what its diff applies to.
    pub commit: Option<String>,
    pub parent_session_id: Option<String>,
    pub fork_skill: Option<String>,
}

impl From<proto::Session> for Session {
    fn from(session: proto::Session) -> Self {
        let approval_mode = convert::mode_from_proto(session.mode());
        let workspace = session.workspace.unwrap_or_default();
        Self {
            session_id: session.id,
            workspace_cwd: workspace.cwd,
            created_at: session.created_at.and_then(rfc3339),
            subject: session.subject,
            external: !workspace.hosted,
            approval_mode,
            agent: present(workspace.external_agent).or(present(session.agent)),
            commit: workspace.volume.and_then(|it| present(it.commit)),
            remote: present(workspace.remote),
            parent_session_id: present(session.parent_id),
            fork_skill: present(session.fork_skill),
        }
    }
}

#[apply(model!)]
pub struct OpenedSession {
    #[serde(flatten)]
    pub session: Session,
    pub attached: bool,
    pub client_id: String,
    pub has_active_prompt: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Default, serde::Serialize, serde::Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `nextCursor` of the page before.
    pub cursor: String,
    /// 100 by default.
    #[param(maximum = 1000)]
    pub limit: u32,
}

#[apply(model!)]
pub struct SessionPage {
    pub sessions: Vec<Session>,
    pub next_cursor: Option<String>,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct SetMode {
    pub mode: Mode,
    /// Ignored: a mode is never written to a settings file.
    pub persist: Option<Value>,
}

#[apply(model!)]
pub struct ModeChange {
    pub session_id: String,
    pub mode: Mode,
    pub previous: Option<Mode>,
    pub persisted: bool,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct OpenChild {
    /// A ceiling: the child may use only these tools and rules.
    pub allowed_tools: Option<Vec<String>>,
}

#[apply(model!)]
pub struct Child {
    pub child_session_id: String,
    /// An agent credential for this child alone.
    pub child_token: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[apply(model!)]
pub struct SessionSummary {
    #[serde(flatten)]
    pub session: Session,
    pub client_count: usize,
    pub has_active_prompt: bool,
    pub is_waiting_for_permission: bool,
}

/// Unknown members are ignored.
#[apply(model!)]
pub struct LoadSession {
    pub approval_mode: Option<Mode>,
}

#[apply(model!)]
pub struct LoadedSession {
    #[serde(flatten)]
    pub summary: SessionSummary,
    pub attached: bool,
    pub client_id: String,
    #[schema(value_type = Object)]
    pub state: Value,
    pub event_epoch: String,
}

#[apply(model!)]
pub struct Heartbeat {
    pub session_id: String,
    /// Milliseconds since 1970.
    pub last_seen_at: u64,
    pub client_id: Option<String>,
}

#[apply(model!)]
pub struct SessionStatus {
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// The open requests for approval, in the form of Qwen Code's daemon.
    #[schema(value_type = Vec<Object>)]
    pub pending_interactions: Vec<Value>,
    pub last_event_id: u64,
    pub event_epoch: String,
}

#[apply(model!)]
pub struct SessionSummaryPage {
    pub sessions: Vec<SessionSummary>,
    pub next_cursor: Option<String>,
}
