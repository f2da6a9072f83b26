//! The policy and skill services as an [`Upstream`].

use async_trait::async_trait;
use skillgate_engine::Mode;
use skillgate_proto::{common::v1::Caller, policy::v1::*, skills::v1::*, stored::Project};
use skillgate_wire::{Fault, Principal, convert};
use tonic::Request;

use crate::{
    Services,
    upstream::{Question, Upstream},
};

#[async_trait]
impl Upstream for Services {
    fn services(&self) -> Result<&Self, Fault> {
        Ok(self)
    }

    async fn open_session(
        &self,
        mut request: CreateSessionRequest,
        project: Project,
    ) -> Result<CreateSessionResponse, Fault> {
        let Project { files, refused } = project;
        // The manifests are stored first, so that no session is ever seen without its skills.
        if !files.is_empty() || !refused.is_empty() {
            let attach = Request::new(AttachProjectSkillsRequest {
                caller: request.caller.clone(),
                files,
                refused,
            });
            request.workspace.get_or_insert_default().project_skills = self
                .skills
                .attach_project_skills(attach)
                .await?
                .into_inner()
                .project_skills;
        }
        Ok(self
            .policy
            .sessions
            .create_session(Request::new(request))
            .await?
            .into_inner())
    }

    async fn session(&self, who: &Principal, id: &str, passive: bool) -> Result<Session, Fault> {
        let request = GetSessionRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            passive,
        };
        let found = self
            .policy
            .sessions
            .get_session(Request::new(request))
            .await?
            .into_inner();
        found.session.ok_or_else(|| Fault::session_not_found(id))
    }

    async fn close_session(&self, who: &Principal, id: &str) -> Result<Vec<String>, Fault> {
        let request = CloseSessionRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
        };
        Ok(self
            .policy
            .sessions
            .close_session(Request::new(request))
            .await?
            .into_inner()
            .instances)
    }

    async fn set_mode(&self, who: &Principal, id: &str, mode: Mode) -> Result<Option<Mode>, Fault> {
        let mode = convert::mode_to_proto(mode).into();
        let request = SetModeRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            mode,
        };
        let change = self
            .policy
            .sessions
            .set_mode(Request::new(request))
            .await?
            .into_inner();
        Ok(convert::mode_from_proto(change.previous()))
    }

    async fn issue_token(&self, who: &Principal, id: &str) -> Result<String, Fault> {
        let request = IssueSessionTokenRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
        };
        Ok(self
            .policy
            .sessions
            .issue_session_token(Request::new(request))
            .await?
            .into_inner()
            .token)
    }

    async fn verify_token(&self, token: &str) -> Result<Option<Caller>, Fault> {
        let request = Request::new(VerifySessionTokenRequest {
            token: token.to_owned(),
        });
        Ok(self
            .policy
            .sessions
            .verify_session_token(request)
            .await?
            .into_inner()
            .caller)
    }

    async fn decide(
        &self,
        request: CheckBatchRequest,
        question: &Question,
    ) -> Result<Vec<Verdict>, Fault> {
        let decisions = &self.policy.decisions;
        if request.calls.len() != 1 {
            return Ok(decisions
                .check_batch(Request::new(request))
                .await?
                .into_inner()
                .verdicts);
        }
        let CheckBatchRequest {
            caller,
            session_id,
            mut calls,
            instance,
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
                };
                decisions
                    .check(Request::new(request))
                    .await?
                    .into_inner()
                    .verdict
            }
            Question::Explain => {
                let request = ExplainRequest {
                    caller,
                    session_id,
                    call,
                };
                decisions
                    .explain(Request::new(request))
                    .await?
                    .into_inner()
                    .verdict
            }
            Question::Settle(settlement) => {
                let request = SettleRequest {
                    caller,
                    session_id,
                    instance,
                    call,
                    occasion: Some(settlement.clone()),
                };
                decisions
                    .settle(Request::new(request))
                    .await?
                    .into_inner()
                    .verdict
            }
        };
        Ok(Vec::from_iter(verdict))
    }

    async fn visible_tools(
        &self,
        who: &Principal,
        id: &str,
        offered: Vec<Tool>,
    ) -> Result<Vec<Tool>, Fault> {
        let request = ListEffectiveToolsRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            offered,
        };
        Ok(self
            .policy
            .decisions
            .list_effective_tools(Request::new(request))
            .await?
            .into_inner()
            .tools)
    }

    async fn record_vote(&self, who: &Principal, vote: CastVote) -> Result<(), Fault> {
        let change = Some(record_change_request::Change::Vote(vote));
        let request = Request::new(RecordChangeRequest {
            caller: who.caller(),
            change,
        });
        Ok(self
            .policy
            .decisions
            .record_change(request)
            .await
            .map(drop)?)
    }

    async fn add_grants(&self, who: &Principal, id: &str, allow: Vec<String>) -> Result<(), Fault> {
        let rules = Some(publish_grants_request::Rules::User(UserRules { allow }));
        let request = PublishGrantsRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
            rules,
            ttl: None,
        };
        Ok(self
            .policy
            .grants
            .publish_grants(Request::new(request))
            .await
            .map(drop)?)
    }

    async fn skills(&self, who: &Principal, id: &str) -> Result<ListSkillsResponse, Fault> {
        let request = ListSkillsRequest {
            caller: who.caller(),
            session_id: id.to_owned(),
        };
        Ok(self
            .skills
            .list_skills(Request::new(request))
            .await?
            .into_inner())
    }

    async fn invoke(&self, request: InvokeSkillRequest) -> Result<InvokeSkillResponse, Fault> {
        Ok(self
            .skills
            .invoke_skill(Request::new(request))
            .await?
            .into_inner())
    }
}
