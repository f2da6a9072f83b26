//! Which calls of the contracts are carried out. The rest are for those who talk to the central gateway themselves.

use skillgate_proto::{
    policy::v1::{
        decision_service_server::DecisionService, grant_service_server::GrantService,
        session_service_server::SessionService, tenant_service_server::TenantService, *,
    },
    skills::v1::{skill_service_server::SkillService, *},
};
use skillgate_wire::{Answers, ErrorCode, Fault};
use tonic::{Request, Response, Status, Streaming};

use super::Central;

macro_rules! contract {
    ($contract:ident { $($method:ident($request:ty) -> $response:ty = $work:ident;)+ } $($more:tt)*) => {
        #[tonic::async_trait]
        impl $contract for Central {
            $(async fn $method(&self, request: Request<$request>) -> Result<Response<$response>, Status> {
                Ok(Response::new(self.$work(request.into_inner()).await?))
            })+
            $($more)*
        }
    };
}

impl Central {
    /// The central gateway records the vote with the answer that it leads to.
    async fn pass_over_vote(&self, _: RecordChangeRequest) -> Result<RecordChangeResponse, Fault> {
        Ok(RecordChangeResponse {})
    }

    async fn refuse<T>(&self, _: impl Send) -> Result<T, Fault> {
        let message = format!("this is not offered here; ask the gateway at {}", self.remote.gateway());
        Err(Fault::new(ErrorCode::Forbidden, message))
    }
}

contract!(DecisionService {
    check(CheckRequest) -> CheckResponse = decide;
    check_batch(CheckBatchRequest) -> CheckBatchResponse = decide_all;
    explain(ExplainRequest) -> ExplainResponse = refuse;
    settle(SettleRequest) -> SettleResponse = report_answer;
    list_effective_tools(ListEffectiveToolsRequest) -> ListEffectiveToolsResponse = visible_tools;
    list_decisions(ListDecisionsRequest) -> ListDecisionsResponse = refuse;
    record_change(RecordChangeRequest) -> RecordChangeResponse = pass_over_vote;
}
    type CheckStreamStream = Answers;

    async fn check_stream(&self, _: Request<Streaming<CheckStreamRequest>>) -> Result<Response<Answers>, Status> {
        Ok(self.refuse(()).await?)
    }
);

contract!(SessionService {
    create_session(CreateSessionRequest) -> CreateSessionResponse = open;
    get_session(GetSessionRequest) -> GetSessionResponse = look_up;
    create_child_session(CreateChildSessionRequest) -> CreateChildSessionResponse = open_child;
    set_mode(SetModeRequest) -> SetModeResponse = change_mode;
    close_session(CloseSessionRequest) -> CloseSessionResponse = close;
    issue_session_token(IssueSessionTokenRequest) -> IssueSessionTokenResponse = issue_token;
    verify_session_token(VerifySessionTokenRequest) -> VerifySessionTokenResponse = verify_token;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse = refuse;
    find_session(FindSessionRequest) -> FindSessionResponse = refuse;
    report_agent(ReportAgentRequest) -> ReportAgentResponse = refuse;
    swap_notes(SwapNotesRequest) -> SwapNotesResponse = refuse;
    set_tools(SetToolsRequest) -> SetToolsResponse = refuse;
});

contract!(GrantService {
    publish_grants(PublishGrantsRequest) -> PublishGrantsResponse = grant;
    list_grants(ListGrantsRequest) -> ListGrantsResponse = refuse;
    revoke_grants(RevokeGrantsRequest) -> RevokeGrantsResponse = refuse;
});

contract!(TenantService {
    get_rules(GetRulesRequest) -> GetRulesResponse = refuse;
    put_rules(PutRulesRequest) -> PutRulesResponse = refuse;
    approve_skill(ApproveSkillRequest) -> ApproveSkillResponse = refuse;
    withdraw_skill(WithdrawSkillRequest) -> WithdrawSkillResponse = refuse;
    list_approved_skills(ListApprovedSkillsRequest) -> ListApprovedSkillsResponse = refuse;
});

contract!(SkillService {
    attach_project_skills(AttachProjectSkillsRequest) -> AttachProjectSkillsResponse = hold_project_skills;
    list_skills(ListSkillsRequest) -> ListSkillsResponse = skills;
    invoke_skill(InvokeSkillRequest) -> InvokeSkillResponse = invoke;
    put_tenant_skill(PutTenantSkillRequest) -> PutTenantSkillResponse = refuse;
    delete_tenant_skill(DeleteTenantSkillRequest) -> DeleteTenantSkillResponse = refuse;
});
