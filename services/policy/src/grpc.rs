//! The edge: each call of the contracts gets a span, and its fault becomes a status.

use skillgate_proto::policy::v1::{
    decision_service_server::DecisionService, grant_service_server::GrantService,
    session_service_server::SessionService, tenant_service_server::TenantService, *,
};
use skillgate_wire::Answers;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::Policy;

macro_rules! serve {
    ($contract:ident { $($method:ident($request:ty) -> $response:ty = $handler:ident;)+ } $($more:tt)*) => {
        #[tonic::async_trait]
        impl $contract for Policy {
            $(async fn $method(&self, request: Request<$request>) -> Result<Response<$response>, Status> {
                let span = tracing::debug_span!(concat!("policy.", stringify!($method)));
                Ok(Response::new(self.$handler(request.into_inner()).instrument(span).await?))
            })+
            $($more)*
        }
    };
}

serve!(DecisionService {
    check(CheckRequest) -> CheckResponse = decide_one;
    check_batch(CheckBatchRequest) -> CheckBatchResponse = decide_batch;
    explain(ExplainRequest) -> ExplainResponse = explain_call;
    settle(SettleRequest) -> SettleResponse = settle_call;
    list_effective_tools(ListEffectiveToolsRequest) -> ListEffectiveToolsResponse = visible_tools;
    list_decisions(ListDecisionsRequest) -> ListDecisionsResponse = read_log;
    record_change(RecordChangeRequest) -> RecordChangeResponse = take_change;
}
    type CheckStreamStream = Answers;

    async fn check_stream(&self, request: Request<Streaming<CheckStreamRequest>>) -> Result<Response<Answers>, Status> {
        Ok(Response::new(self.decide_stream(request.into_inner())))
    }
);

serve!(SessionService {
    create_session(CreateSessionRequest) -> CreateSessionResponse = open;
    get_session(GetSessionRequest) -> GetSessionResponse = get;
    find_session(FindSessionRequest) -> FindSessionResponse = find;
    report_agent(ReportAgentRequest) -> ReportAgentResponse = take_report;
    swap_notes(SwapNotesRequest) -> SwapNotesResponse = replace_notes;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse = list;
    create_child_session(CreateChildSessionRequest) -> CreateChildSessionResponse = open_child;
    set_mode(SetModeRequest) -> SetModeResponse = change_mode;
    set_tools(SetToolsRequest) -> SetToolsResponse = declare_tools;
    close_session(CloseSessionRequest) -> CloseSessionResponse = close;
    issue_session_token(IssueSessionTokenRequest) -> IssueSessionTokenResponse = issue_token;
    verify_session_token(VerifySessionTokenRequest) -> VerifySessionTokenResponse = verify_token;
});

serve!(GrantService {
    publish_grants(PublishGrantsRequest) -> PublishGrantsResponse = publish;
    list_grants(ListGrantsRequest) -> ListGrantsResponse = grants;
    revoke_grants(RevokeGrantsRequest) -> RevokeGrantsResponse = revoke;
});

serve!(TenantService {
    get_rules(GetRulesRequest) -> GetRulesResponse = tenant_rules;
    put_rules(PutRulesRequest) -> PutRulesResponse = replace_rules;
    approve_skill(ApproveSkillRequest) -> ApproveSkillResponse = approve;
    withdraw_skill(WithdrawSkillRequest) -> WithdrawSkillResponse = withdraw;
    list_approved_skills(ListApprovedSkillsRequest) -> ListApprovedSkillsResponse = approved;
});
