//! The policy and skill services as an [`Upstream`].

use async_trait::async_trait;
use skillgate_engine::Mode;
use skillgate_proto::{common::v1::Caller, policy::v1::*, skills::v1::*, stored::Project};
use skillgate_wire::{Fault, Principal, Result, convert};

use crate::{
    Services,
    upstream::{Question, Upstream},
};

#[async_trait]
impl Upstream for Services {
    fn services(&self) -> Result<&Self> {
        Ok(self)
    }

    async fn open_session(
        &self,
        mut request: CreateSessionRequest,
        project: Project,
    ) -> Result<CreateSessionResponse> {
        let Project { files, refused } = project;
        // The manifests are stored first, so that no session is ever seen without its skills.
        if !files.is_empty() || !refused.is_empty() {
            let attach = AttachProjectSkillsRequest {
                caller: request.caller.clone(),
                files,
                refused,
            };
            request.workspace.get_or_insert_default().project_skills =
                rpc!(self.skills, attach_project_skills, attach).project_skills;
        }
        Ok(rpc!(self.policy.sessions, create_session, request))
    }

    async fn session(&self, who: &Principal, id: &str, passive: bool) -> Result<Session> {
        let request = GetSessionRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            passive,
        };
        let found = rpc!(self.policy.sessions, get_session, request);
        found.session.ok_or_else(|| Fault::session_not_found(id))
    }

    async fn close_session(&self, who: &Principal, id: &str) -> Result<Vec<String>> {
        let request = CloseSessionRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
        };
        Ok(rpc!(self.policy.sessions, close_session, request).instances)
    }

    async fn set_mode(&self, who: &Principal, id: &str, mode: Mode) -> Result<Option<Mode>> {
        let request = SetModeRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            mode: convert::mode_to_proto(mode).into(),
        };
        let change = rpc!(self.policy.sessions, set_mode, request);
        Ok(convert::mode_from_proto(change.previous()))
    }

    async fn issue_token(&self, who: &Principal, id: &str) -> Result<String> {
        let request = IssueSessionTokenRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
        };
        Ok(rpc!(self.policy.sessions, issue_session_token, request).token)
    }

    async fn verify_token(&self, token: &str) -> Result<Option<Caller>> {
        let request = VerifySessionTokenRequest {
            token: token.to_owned(),
        };
        Ok(rpc!(self.policy.sessions, verify_session_token, request).caller)
    }

    async fn decide(
        &self,
        request: CheckBatchRequest,
        question: &Question,
    ) -> Result<Vec<Verdict>> {
        let decisions = &self.policy.decisions;
        if request.calls.len() != 1 {
            return Ok(rpc!(decisions, check_batch, request).verdicts);
        }
        let CheckBatchRequest {
            caller,
            session_id,
            mut calls,
            instance,
            attempt,
        } = request;
        let call = calls.pop();
        let verdict = match question {
            Question::Check(overrides) => {
                let request = CheckRequest {
                    caller,
                    session_id,
                    call,
                    instance,
                    overrides: overrides.clone(),
                    attempt,
                };
                rpc!(decisions, check, request).verdict
            }
            Question::Explain => {
                let request = ExplainRequest {
                    caller,
                    session_id,
                    call,
                };
                rpc!(decisions, explain, request).verdict
            }
            Question::Settle(settlement) => {
                let request = SettleRequest {
                    caller,
                    session_id,
                    instance,
                    call,
                    occasion: Some(settlement.clone()),
                    attempt,
                };
                rpc!(decisions, settle, request).verdict
            }
        };
        Ok(Vec::from_iter(verdict))
    }

    async fn visible_tools(
        &self,
        who: &Principal,
        id: &str,
        offered: Vec<Tool>,
    ) -> Result<Vec<Tool>> {
        let request = ListEffectiveToolsRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            offered,
        };
        Ok(rpc!(self.policy.decisions, list_effective_tools, request).tools)
    }

    async fn record_vote(&self, who: &Principal, vote: CastVote) -> Result<()> {
        let change = Some(record_change_request::Change::Vote(vote));
        let request = RecordChangeRequest {
            caller: who.caller(),
            change,
        };
        rpc!(self.policy.decisions, record_change, request);
        Ok(())
    }

    async fn add_grants(&self, who: &Principal, id: &str, allow: Vec<String>) -> Result<()> {
        let rules = Some(publish_grants_request::Rules::User(UserRules { allow }));
        let request = PublishGrantsRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            rules,
            ttl: None,
        };
        rpc!(self.policy.grants, publish_grants, request);
        Ok(())
    }

    async fn skills(&self, who: &Principal, id: &str) -> Result<ListSkillsResponse> {
        let request = ListSkillsRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
        };
        Ok(rpc!(self.skills, list_skills, request))
    }

    async fn invoke(&self, request: InvokeSkillRequest) -> Result<InvokeSkillResponse> {
        Ok(rpc!(self.skills, invoke_skill, request))
    }
}
