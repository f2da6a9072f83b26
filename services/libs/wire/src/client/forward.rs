//! Implements each contract by forwarding it to a replica.

use skillgate_proto::{
    policy::v1::{
        decision_service_client::DecisionServiceClient, decision_service_server::DecisionService,
        grant_service_client::GrantServiceClient, grant_service_server::GrantService,
        session_service_client::SessionServiceClient, session_service_server::SessionService,
        tenant_service_client::TenantServiceClient, tenant_service_server::TenantService, *,
    },
    skills::v1::{skill_service_client::SkillServiceClient, skill_service_server::SkillService, *},
};
use tonic::{Request, Response, Status, Streaming};

use super::{CALL_DEADLINE, CHECK_DEADLINE, Repeat, Replicas};
use crate::{Answers, MAX_MESSAGE_BYTES};

macro_rules! forward {
    ($contract:ident by $client:ident { $($method:ident($request:ty) -> $response:ty, $repeat:ident;)+ } $($more:tt)*) => {
        #[tonic::async_trait]
        impl $contract for Replicas {
            $(async fn $method(&self, request: Request<$request>) -> Result<Response<$response>, Status> {
                let reply = self.call(Repeat::$repeat, CALL_DEADLINE, |replica| {
                    let mut client = $client::new(replica.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
                    let request = self.token.sign(request.get_ref().clone());
                    async move { client.$method(request).await }
                });
                Ok(reply.await?)
            })+
            $($more)*
        }
    };
}

forward!(DecisionService by DecisionServiceClient {
    check_batch(CheckBatchRequest) -> CheckBatchResponse, Harmless;
    settle(SettleRequest) -> SettleResponse, Harmless;
    list_effective_tools(ListEffectiveToolsRequest) -> ListEffectiveToolsResponse, Harmless;
    list_decisions(ListDecisionsRequest) -> ListDecisionsResponse, Harmless;
}
    type CheckStreamStream = Answers;

    /// Travels on the replica's one stream, which costs less than half of a unary call.
    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<CheckResponse>, Status> {
        let verdict = self.call(Repeat::Harmless, CHECK_DEADLINE, |replica| {
            replica.checks.check(&replica.channel, &self.token, &request)
        });
        Ok(Response::new(CheckResponse { verdict: Some(verdict.await?) }))
    }

    async fn check_stream(&self, _: Request<Streaming<CheckStreamRequest>>) -> Result<Response<Answers>, Status> {
        Err(Status::unimplemented("a client multiplexes `Check` calls itself, and takes no stream"))
    }
);

forward!(SessionService by SessionServiceClient {
    create_session(CreateSessionRequest) -> CreateSessionResponse, OnlyIfUnsent;
    get_session(GetSessionRequest) -> GetSessionResponse, Harmless;
    find_session(FindSessionRequest) -> FindSessionResponse, Harmless;
    report_agent(ReportAgentRequest) -> ReportAgentResponse, Harmless;
    swap_notes(SwapNotesRequest) -> SwapNotesResponse, OnlyIfUnsent;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse, Harmless;
    create_child_session(CreateChildSessionRequest) -> CreateChildSessionResponse, OnlyIfUnsent;
    set_mode(SetModeRequest) -> SetModeResponse, OnlyIfUnsent;
    set_tools(SetToolsRequest) -> SetToolsResponse, OnlyIfUnsent;
    close_session(CloseSessionRequest) -> CloseSessionResponse, OnlyIfUnsent;
    issue_session_token(IssueSessionTokenRequest) -> IssueSessionTokenResponse, Harmless;
    verify_session_token(VerifySessionTokenRequest) -> VerifySessionTokenResponse, Harmless;
});

forward!(GrantService by GrantServiceClient {
    publish_grants(PublishGrantsRequest) -> PublishGrantsResponse, OnlyIfUnsent;
    list_grants(ListGrantsRequest) -> ListGrantsResponse, Harmless;
    revoke_grants(RevokeGrantsRequest) -> RevokeGrantsResponse, OnlyIfUnsent;
});

forward!(TenantService by TenantServiceClient {
    get_rules(GetRulesRequest) -> GetRulesResponse, Harmless;
    put_rules(PutRulesRequest) -> PutRulesResponse, OnlyIfUnsent;
    approve_skill(ApproveSkillRequest) -> ApproveSkillResponse, OnlyIfUnsent;
    withdraw_skill(WithdrawSkillRequest) -> WithdrawSkillResponse, OnlyIfUnsent;
    list_approved_skills(ListApprovedSkillsRequest) -> ListApprovedSkillsResponse, Harmless;
});

forward!(SkillService by SkillServiceClient {
    attach_project_skills(AttachProjectSkillsRequest) -> AttachProjectSkillsResponse, Harmless;
    list_skills(ListSkillsRequest) -> ListSkillsResponse, Harmless;
    invoke_skill(InvokeSkillRequest) -> InvokeSkillResponse, OnlyIfUnsent;
    put_tenant_skill(PutTenantSkillRequest) -> PutTenantSkillResponse, OnlyIfUnsent;
    delete_tenant_skill(DeleteTenantSkillRequest) -> DeleteTenantSkillResponse, OnlyIfUnsent;
});
