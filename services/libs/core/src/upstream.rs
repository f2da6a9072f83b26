//! Who decides: the policy and skill services, or another gateway in front of them.

use async_trait::async_trait;
/// A person's answer to a request for approval, or a command that they typed.
pub use settle_request::Occasion as Settlement;
use skillgate_engine::Mode;
use skillgate_proto::{common::v1::Caller, policy::v1::*, skills::v1::*, stored::Project};
use skillgate_wire::{PolicyApi, Principal, Result, SkillsApi};

/// What is asked about a call. Only a check without overrides may have several calls.
pub enum Question {
    /// The first override that fits changes the answer before it is recorded.
    Check(Vec<Override>),
    /// What would a check answer? Nothing is recorded.
    Explain,
    /// Given what a person said, and the rules as they are now, what is the final answer?
    Settle(Settlement),
}

/// The operations needed to host an agent.
#[async_trait]
pub trait Upstream: Send + Sync {
    /// The full gRPC APIs. Fails if the upstream is another gateway.
    fn services(&self) -> Result<&Services>;
    /// Opens a session that has the project's skills from the start.
    async fn open_session(
        &self,
        request: CreateSessionRequest,
        project: Project,
    ) -> Result<CreateSessionResponse>;
    /// A `passive` read does not keep the session alive.
    async fn session(&self, who: &Principal, id: &str, passive: bool) -> Result<Session>;
    /// Returns the instances of the session and of its descendants.
    async fn close_session(&self, who: &Principal, id: &str) -> Result<Vec<String>>;
    /// Returns the mode that the session had.
    async fn set_mode(&self, who: &Principal, id: &str, mode: Mode) -> Result<Option<Mode>>;
    /// A credential for the session's own agent.
    async fn issue_token(&self, who: &Principal, id: &str) -> Result<String>;
    async fn verify_token(&self, token: &str) -> Result<Option<Caller>>;
    /// One verdict for each call, in order.
    async fn decide(&self, request: CheckBatchRequest, question: &Question)
    -> Result<Vec<Verdict>>;
    /// The offered and the declared tools that the session may see.
    async fn visible_tools(
        &self,
        who: &Principal,
        id: &str,
        offered: Vec<Tool>,
    ) -> Result<Vec<Tool>>;
    async fn record_vote(&self, who: &Principal, vote: CastVote) -> Result<()>;
    async fn add_grants(&self, who: &Principal, id: &str, allow: Vec<String>) -> Result<()>;
    async fn skills(&self, who: &Principal, id: &str) -> Result<ListSkillsResponse>;
    async fn invoke(&self, request: InvokeSkillRequest) -> Result<InvokeSkillResponse>;
}

/// Each is in this process or across the network.
pub struct Services {
    pub policy: PolicyApi,
    pub skills: SkillsApi,
}
