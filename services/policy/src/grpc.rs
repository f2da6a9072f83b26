//! The gRPC handlers: each call gets a span, and its fault becomes a status.

use std::{pin::pin, sync::LazyLock, time::Duration};

use prost::Message;
use skillgate_proto::common::v1::Caller;
use skillgate_proto::policy::v1::{
    decision_service_server::DecisionService, grant_service_server::GrantService,
    operator_service_server::OperatorService, session_service_server::SessionService,
    tenant_service_server::TenantService, *,
};
use skillgate_wire::{Answers, Fault, load::Turns};
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::Policy;

const LARGE_CHANGE_BYTES: usize = 64 << 10;

/// Compiled rules take many times their text, so few large changes are made at once.
static CHANGES: LazyLock<Turns> = LazyLock::new(|| Turns::new(1, 2, Duration::from_secs(5)));
/// Apart from those, so that an agent's sessions cannot keep an admin from storing a deny rule.
static RULES: LazyLock<Turns> = LazyLock::new(|| Turns::new(1, 1, Duration::from_secs(5)));
/// Gateways share this service, so their own limit on listings does not bound it.
static LISTINGS: LazyLock<Turns> = LazyLock::new(|| Turns::new(2, 4, Duration::from_secs(5)));
static THREADS: LazyLock<Turns> = LazyLock::new(|| Turns::new(1, 2, Duration::ZERO));

/// The turns that a request of this size must take.
fn change(bytes: usize) -> Option<&'static Turns> {
    (bytes > LARGE_CHANGE_BYTES).then(|| &*CHANGES)
}

fn rules(bytes: usize) -> Option<&'static Turns> {
    change(bytes).map(|_| &*RULES)
}

fn listing(_bytes: usize) -> Option<&'static Turns> {
    Some(&LISTINGS)
}

/// Keeps a request that may be much work out of the way of checks.
async fn in_turn<T>(
    turns: &Turns,
    caller: Option<Caller>,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let tenant = caller.unwrap_or_default().tenant;
    let _turn = turns.take(&tenant).await?;
    THREADS.aside(&tenant, pin!(work)).await
}

macro_rules! serve {
    ($contract:ident { $($method:ident($request:ty) -> $response:ty $(, $turns:ident)?;)+ } $($more:tt)*) => {
        #[tonic::async_trait]
        impl $contract for Policy {
            $(async fn $method(
                &self,
                request: Request<$request>,
            ) -> Result<Response<$response>, Status> {
                let span = tracing::debug_span!(concat!("policy.", stringify!($method)));
                $(if let Some(turns) = $turns(request.get_ref().encoded_len()) {
                    let caller = request.get_ref().caller.clone();
                    let reply = Policy::$method(self, request.into_inner()).instrument(span);
                    return Ok(Response::new(Box::pin(in_turn(turns, caller, reply)).await?));
                })?
                let reply = Policy::$method(self, request.into_inner()).instrument(span);
                Ok(Response::new(reply.await?))
            })+
            $($more)*
        }
    };
}

serve!(DecisionService {
    check(CheckRequest) -> CheckResponse;
    check_batch(CheckBatchRequest) -> CheckBatchResponse;
    explain(ExplainRequest) -> ExplainResponse;
    settle(SettleRequest) -> SettleResponse;
    list_effective_tools(ListEffectiveToolsRequest) -> ListEffectiveToolsResponse;
    list_decisions(ListDecisionsRequest) -> ListDecisionsResponse, listing;
    summarize_decisions(SummarizeDecisionsRequest) -> SummarizeDecisionsResponse, listing;
    record_change(RecordChangeRequest) -> RecordChangeResponse;
}
    type CheckStreamStream = Answers;

    async fn check_stream(
        &self,
        request: Request<Streaming<CheckStreamRequest>>,
    ) -> Result<Response<Answers>, Status> {
        Ok(Response::new(self.decide_stream(request.into_inner())))
    }
);

serve!(SessionService {
    create_session(CreateSessionRequest) -> CreateSessionResponse, change;
    get_session(GetSessionRequest) -> GetSessionResponse;
    find_session(FindSessionRequest) -> FindSessionResponse;
    report_agent(ReportAgentRequest) -> ReportAgentResponse, change;
    swap_notes(SwapNotesRequest) -> SwapNotesResponse;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse;
    create_child_session(CreateChildSessionRequest) -> CreateChildSessionResponse, change;
    set_mode(SetModeRequest) -> SetModeResponse;
    set_tools(SetToolsRequest) -> SetToolsResponse, change;
    close_session(CloseSessionRequest) -> CloseSessionResponse;
    issue_session_token(IssueSessionTokenRequest) -> IssueSessionTokenResponse;
    verify_session_token(VerifySessionTokenRequest) -> VerifySessionTokenResponse;
});

serve!(GrantService {
    publish_grants(PublishGrantsRequest) -> PublishGrantsResponse, change;
    list_grants(ListGrantsRequest) -> ListGrantsResponse;
    revoke_grants(RevokeGrantsRequest) -> RevokeGrantsResponse;
});

serve!(TenantService {
    get_rules(GetRulesRequest) -> GetRulesResponse;
    put_rules(PutRulesRequest) -> PutRulesResponse, rules;
    replay_rules(ReplayRulesRequest) -> ReplayRulesResponse, listing;
    approve_skill(ApproveSkillRequest) -> ApproveSkillResponse;
    withdraw_skill(WithdrawSkillRequest) -> WithdrawSkillResponse;
    list_approved_skills(ListApprovedSkillsRequest) -> ListApprovedSkillsResponse;
    set_block(SetBlockRequest) -> SetBlockResponse;
    list_blocks(ListBlocksRequest) -> ListBlocksResponse;
    admit_caller(AdmitCallerRequest) -> AdmitCallerResponse;
});

serve!(OperatorService {
    list_tenants(ListTenantsRequest) -> ListTenantsResponse;
    put_tenant(PutTenantRequest) -> PutTenantResponse;
    retire_tenant(RetireTenantRequest) -> RetireTenantResponse;
    purge_tenant(PurgeTenantRequest) -> PurgeTenantResponse;
    add_usage(AddUsageRequest) -> AddUsageResponse;
    list_usage(ListUsageRequest) -> ListUsageResponse, listing;
});
