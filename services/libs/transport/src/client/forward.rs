//! Implements each contract by forwarding it to a replica.

use std::time::Duration;

use prost::Message;
use skillgate_proto::{
    policy::v1::{
        decision_service_client::DecisionServiceClient, decision_service_server::DecisionService,
        grant_service_client::GrantServiceClient, grant_service_server::GrantService,
        session_service_client::SessionServiceClient, session_service_server::SessionService,
        tenant_service_client::TenantServiceClient, tenant_service_server::TenantService, *,
    },
    skills::v1::{skill_service_client::SkillServiceClient, skill_service_server::SkillService, *},
};
use skillgate_wire::Answers;
use tonic::{Request, Response, Status, Streaming};

use super::{CALL_DEADLINE, CHECK_DEADLINE, Repeat, Replicas};
use crate::MAX_MESSAGE_BYTES;

/// A request above this may take long to work through.
const LARGE_REQUEST_BYTES: usize = 64 << 10;

/// The deadline of a call that a check waits for.
fn prompt(request: &impl Message) -> Duration {
    if request.encoded_len() > LARGE_REQUEST_BYTES {
        CALL_DEADLINE
    } else {
        CHECK_DEADLINE
    }
}

fn patient<T>(_: &T) -> Duration {
    CALL_DEADLINE
}

macro_rules! forward {
    ($contract:ident by $client:ident { $($method:ident($request:ty) -> $response:ty, $repeat:ident, $deadline:ident;)+ } $($more:tt)*) => {
        #[tonic::async_trait]
        impl $contract for Replicas {
            $(async fn $method(&self, request: Request<$request>) -> Result<Response<$response>, Status> {
                let reply = self.call(Repeat::$repeat, $deadline(request.get_ref()), |replica| {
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
    check_batch(CheckBatchRequest) -> CheckBatchResponse, Harmless, prompt;
    explain(ExplainRequest) -> ExplainResponse, Harmless, patient;
    settle(SettleRequest) -> SettleResponse, Harmless, patient;
    list_effective_tools(ListEffectiveToolsRequest) -> ListEffectiveToolsResponse, Harmless, patient;
    list_decisions(ListDecisionsRequest) -> ListDecisionsResponse, Harmless, patient;
    record_change(RecordChangeRequest) -> RecordChangeResponse, Harmless, patient;
}
    type CheckStreamStream = Answers;

    /// Travels on the replica's one stream, which costs less than half of a unary call.
    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<CheckResponse>, Status> {
        let request = &request;
        let verdict = self.call(Repeat::Harmless, CHECK_DEADLINE, |replica| async move {
            replica.checks.check(&replica.channel, &self.token, request).await
        });
        Ok(Response::new(CheckResponse { verdict: Some(verdict.await?) }))
    }

    async fn check_stream(&self, _: Request<Streaming<CheckStreamRequest>>) -> Result<Response<Answers>, Status> {
        Err(Status::unimplemented("a client multiplexes `Check` calls itself, and takes no stream"))
    }
);

forward!(SessionService by SessionServiceClient {
    create_session(CreateSessionRequest) -> CreateSessionResponse, OnlyIfUnsent, patient;
    get_session(GetSessionRequest) -> GetSessionResponse, Harmless, prompt;
    find_session(FindSessionRequest) -> FindSessionResponse, Harmless, prompt;
    report_agent(ReportAgentRequest) -> ReportAgentResponse, Harmless, patient;
    swap_notes(SwapNotesRequest) -> SwapNotesResponse, OnlyIfUnsent, patient;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse, Harmless, patient;
    create_child_session(CreateChildSessionRequest) -> CreateChildSessionResponse, OnlyIfUnsent, patient;
    set_mode(SetModeRequest) -> SetModeResponse, OnlyIfUnsent, patient;
    set_tools(SetToolsRequest) -> SetToolsResponse, OnlyIfUnsent, patient;
    close_session(CloseSessionRequest) -> CloseSessionResponse, OnlyIfUnsent, patient;
    issue_session_token(IssueSessionTokenRequest) -> IssueSessionTokenResponse, Harmless, patient;
    verify_session_token(VerifySessionTokenRequest) -> VerifySessionTokenResponse, Harmless, prompt;
});

forward!(GrantService by GrantServiceClient {
    publish_grants(PublishGrantsRequest) -> PublishGrantsResponse, OnlyIfUnsent, patient;
    list_grants(ListGrantsRequest) -> ListGrantsResponse, Harmless, patient;
    revoke_grants(RevokeGrantsRequest) -> RevokeGrantsResponse, OnlyIfUnsent, patient;
});

forward!(TenantService by TenantServiceClient {
    get_rules(GetRulesRequest) -> GetRulesResponse, Harmless, patient;
    put_rules(PutRulesRequest) -> PutRulesResponse, OnlyIfUnsent, patient;
    approve_skill(ApproveSkillRequest) -> ApproveSkillResponse, OnlyIfUnsent, patient;
    withdraw_skill(WithdrawSkillRequest) -> WithdrawSkillResponse, OnlyIfUnsent, patient;
    list_approved_skills(ListApprovedSkillsRequest) -> ListApprovedSkillsResponse, Harmless, patient;
});

forward!(SkillService by SkillServiceClient {
    attach_project_skills(AttachProjectSkillsRequest) -> AttachProjectSkillsResponse, Harmless, patient;
    list_skills(ListSkillsRequest) -> ListSkillsResponse, Harmless, patient;
    invoke_skill(InvokeSkillRequest) -> InvokeSkillResponse, OnlyIfUnsent, patient;
    put_tenant_skill(PutTenantSkillRequest) -> PutTenantSkillResponse, OnlyIfUnsent, patient;
    delete_tenant_skill(DeleteTenantSkillRequest) -> DeleteTenantSkillResponse, OnlyIfUnsent, patient;
});
