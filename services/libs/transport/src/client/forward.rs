//! Implements each contract by forwarding it to a replica.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use prost::Message;
use skillgate_proto::{
    policy::v1::{
        decision_service_client::DecisionServiceClient, decision_service_server::DecisionService,
        grant_service_client::GrantServiceClient, grant_service_server::GrantService,
        operator_service_client::OperatorServiceClient, operator_service_server::OperatorService,
        session_service_client::SessionServiceClient, session_service_server::SessionService,
        tenant_service_client::TenantServiceClient, tenant_service_server::TenantService, *,
    },
    skills::v1::{skill_service_client::SkillServiceClient, skill_service_server::SkillService, *},
};
use skillgate_wire::Answers;
use tonic::{Request, Response, Status, Streaming};

use super::{CALL_DEADLINE, CHECK_DEADLINE, Replicas, Retry};
use crate::MAX_MESSAGE_BYTES;

/// A request above this may take long to work through.
const LARGE_REQUEST_BYTES: usize = 64 << 10;

enum Deadline {
    /// For a call that a check waits for, unless its request is large.
    Short,
    Long,
    /// As `Long`, for a call whose answer may be large.
    Listing,
}

impl Deadline {
    /// The deadline, and whether the call takes the connection for large messages.
    fn of(self, request: &impl Message) -> (Duration, bool) {
        match self {
            _ if request.encoded_len() > LARGE_REQUEST_BYTES => (CALL_DEADLINE, true),
            Self::Short => (CHECK_DEADLINE, false),
            Self::Long => (CALL_DEADLINE, false),
            Self::Listing => (CALL_DEADLINE, true),
        }
    }
}

/// Marks each sending of one request, so that it is recorded once however many replicas get it.
struct Attempts {
    /// `None` if there is no other replica to try, which spares the store the mark.
    request_id: Option<String>,
    was_sent: AtomicBool,
}

impl Attempts {
    fn among(replicas: &Replicas) -> Self {
        let has_several = replicas.directory.replicas().len() > 1;
        Self {
            request_id: has_several.then(|| uuid::Uuid::new_v4().simple().to_string()),
            was_sent: AtomicBool::new(false),
        }
    }

    fn next(&self) -> Option<Attempt> {
        Some(Attempt {
            request_id: self.request_id.clone()?,
            is_repeat: self.was_sent.swap(true, Ordering::Relaxed),
        })
    }

    fn mark(&self, request: &Request<CheckRequest>) -> CheckRequest {
        CheckRequest {
            attempt: self.next(),
            ..request.get_ref().clone()
        }
    }
}

macro_rules! forward {
    ($contract:ident by $client:ident {
        $($method:ident($request:ty) -> $response:ty, $retry:ident, $deadline:ident $(, $attempt:ident)?;)+
    } $($more:tt)*) => {
        #[tonic::async_trait]
        impl $contract for Replicas {
            $(async fn $method(
                &self,
                request: Request<$request>,
            ) -> Result<Response<$response>, Status> {
                let (deadline, is_bulk) = Deadline::$deadline.of(request.get_ref());
                $(let $attempt = Attempts::among(self);)?
                let reply = self.call(Retry::$retry, deadline, |replica| {
                    let channel = if is_bulk { &replica.bulk } else { &replica.channel };
                    let mut client = $client::new(channel.clone())
                        .max_decoding_message_size(MAX_MESSAGE_BYTES);
                    let request = self.token.sign(request.get_ref().clone());
                    $(let mut request = request; request.get_mut().$attempt = $attempt.next();)?
                    async move { client.$method(request).await }
                });
                Ok(reply.await?)
            })+
            $($more)*
        }
    };
}

forward!(DecisionService by DecisionServiceClient {
    check_batch(CheckBatchRequest) -> CheckBatchResponse, Always, Short, attempt;
    explain(ExplainRequest) -> ExplainResponse, Always, Long;
    settle(SettleRequest) -> SettleResponse, Always, Long, attempt;
    list_effective_tools(ListEffectiveToolsRequest) -> ListEffectiveToolsResponse, Always, Long;
    list_decisions(ListDecisionsRequest) -> ListDecisionsResponse, Always, Listing;
    summarize_decisions(SummarizeDecisionsRequest) -> SummarizeDecisionsResponse, Always, Listing;
    record_change(RecordChangeRequest) -> RecordChangeResponse, Always, Long;
}
    type CheckStreamStream = Answers;

    /// Travels on the replica's one stream, which costs less than half of a unary call. A large
    /// check would hold up those behind it there, so it is a call of its own.
    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        let (request, attempts) = (&request, &Attempts::among(self));
        if request.get_ref().encoded_len() > LARGE_REQUEST_BYTES {
            let reply = self.call(Retry::Always, CALL_DEADLINE, |replica| async move {
                let mut client = DecisionServiceClient::new(replica.bulk.clone())
                    .max_decoding_message_size(MAX_MESSAGE_BYTES);
                client.check(self.token.sign(attempts.mark(request))).await
            });
            return Ok(Box::pin(reply).await?);
        }
        let verdict = self.call(Retry::Always, CHECK_DEADLINE, |replica| async move {
            replica.checks.check(&replica.channel, &self.token, request, attempts.mark(request)).await
        });
        Ok(Response::new(CheckResponse { verdict: Some(verdict.await?) }))
    }

    async fn check_stream(
        &self,
        _: Request<Streaming<CheckStreamRequest>>,
    ) -> Result<Response<Answers>, Status> {
        Err(Status::unimplemented("a client multiplexes `Check` calls itself, and takes no stream"))
    }
);

forward!(SessionService by SessionServiceClient {
    create_session(CreateSessionRequest) -> CreateSessionResponse, IfUnsent, Long;
    get_session(GetSessionRequest) -> GetSessionResponse, Always, Short;
    find_session(FindSessionRequest) -> FindSessionResponse, Always, Short;
    report_agent(ReportAgentRequest) -> ReportAgentResponse, Always, Long;
    swap_notes(SwapNotesRequest) -> SwapNotesResponse, IfUnsent, Long;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse, Always, Long;
    create_child_session(CreateChildSessionRequest) -> CreateChildSessionResponse, IfUnsent, Long;
    set_mode(SetModeRequest) -> SetModeResponse, IfUnsent, Long;
    set_tools(SetToolsRequest) -> SetToolsResponse, IfUnsent, Long;
    close_session(CloseSessionRequest) -> CloseSessionResponse, IfUnsent, Long;
    issue_session_token(IssueSessionTokenRequest) -> IssueSessionTokenResponse, Always, Long;
    verify_session_token(VerifySessionTokenRequest) -> VerifySessionTokenResponse, Always, Short;
});

forward!(GrantService by GrantServiceClient {
    publish_grants(PublishGrantsRequest) -> PublishGrantsResponse, IfUnsent, Long;
    list_grants(ListGrantsRequest) -> ListGrantsResponse, Always, Long;
    revoke_grants(RevokeGrantsRequest) -> RevokeGrantsResponse, IfUnsent, Long;
});

forward!(TenantService by TenantServiceClient {
    get_rules(GetRulesRequest) -> GetRulesResponse, Always, Listing;
    put_rules(PutRulesRequest) -> PutRulesResponse, IfUnsent, Long;
    replay_rules(ReplayRulesRequest) -> ReplayRulesResponse, Always, Listing;
    approve_skill(ApproveSkillRequest) -> ApproveSkillResponse, IfUnsent, Long;
    withdraw_skill(WithdrawSkillRequest) -> WithdrawSkillResponse, IfUnsent, Long;
    list_approved_skills(ListApprovedSkillsRequest) -> ListApprovedSkillsResponse, Always, Long;
    set_block(SetBlockRequest) -> SetBlockResponse, Always, Long;
    list_blocks(ListBlocksRequest) -> ListBlocksResponse, Always, Listing;
    admit_caller(AdmitCallerRequest) -> AdmitCallerResponse, Always, Short;
});

forward!(OperatorService by OperatorServiceClient {
    list_tenants(ListTenantsRequest) -> ListTenantsResponse, Always, Long;
    put_tenant(PutTenantRequest) -> PutTenantResponse, IfUnsent, Long;
    retire_tenant(RetireTenantRequest) -> RetireTenantResponse, IfUnsent, Long;
    purge_tenant(PurgeTenantRequest) -> PurgeTenantResponse, Always, Long;
    add_usage(AddUsageRequest) -> AddUsageResponse, Always, Long;
    list_usage(ListUsageRequest) -> ListUsageResponse, Always, Listing;
});

forward!(SkillService by SkillServiceClient {
    attach_project_skills(AttachProjectSkillsRequest) -> AttachProjectSkillsResponse, Always, Long;
    list_skills(ListSkillsRequest) -> ListSkillsResponse, Always, Long;
    invoke_skill(InvokeSkillRequest) -> InvokeSkillResponse, IfUnsent, Long;
    put_tenant_skill(PutTenantSkillRequest) -> PutTenantSkillResponse, IfUnsent, Long;
    delete_tenant_skill(DeleteTenantSkillRequest) -> DeleteTenantSkillResponse, IfUnsent, Long;
});
