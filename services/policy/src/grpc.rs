//! The gRPC handlers: each call gets a span, and its fault becomes a status.

use std::{sync::LazyLock, time::Duration};

use skillgate_proto::common::v1::Caller;
use skillgate_proto::policy::v1::{
    decision_service_server::DecisionService, grant_service_server::GrantService,
    session_service_server::SessionService, tenant_service_server::TenantService, *,
};
use skillgate_wire::{
    Answers,
    load::{Turn, Turns},
};
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::Policy;

const LARGE_CHANGE_BYTES: usize = 64 << 10;

/// Compiled rules take many times their text, so few large changes are made at once.
async fn in_turn(
    caller: &Option<Caller>,
    request: &impl prost::Message,
) -> Result<Option<Turn>, Status> {
    static TURNS: LazyLock<Turns> = LazyLock::new(|| Turns::new(1, 2, Duration::from_secs(5)));
    match caller {
        Some(caller) if request.encoded_len() > LARGE_CHANGE_BYTES => {
            Ok(Some(TURNS.take(&caller.tenant).await?))
        }
        _ => Ok(None),
    }
}

macro_rules! serve {
    ($contract:ident { $($method:ident($request:ty) -> $response:ty $(, $gate:ident)?;)+ } $($more:tt)*) => {
        #[tonic::async_trait]
        impl $contract for Policy {
            $(async fn $method(
                &self,
                request: Request<$request>,
            ) -> Result<Response<$response>, Status> {
                $(let _turn = $gate(&request.get_ref().caller, request.get_ref()).await?;)?
                let span = tracing::debug_span!(concat!("policy.", stringify!($method)));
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
    list_decisions(ListDecisionsRequest) -> ListDecisionsResponse;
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
    create_session(CreateSessionRequest) -> CreateSessionResponse, in_turn;
    get_session(GetSessionRequest) -> GetSessionResponse;
    find_session(FindSessionRequest) -> FindSessionResponse;
    report_agent(ReportAgentRequest) -> ReportAgentResponse, in_turn;
    swap_notes(SwapNotesRequest) -> SwapNotesResponse;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse;
    create_child_session(CreateChildSessionRequest) -> CreateChildSessionResponse, in_turn;
    set_mode(SetModeRequest) -> SetModeResponse;
    set_tools(SetToolsRequest) -> SetToolsResponse, in_turn;
    close_session(CloseSessionRequest) -> CloseSessionResponse;
    issue_session_token(IssueSessionTokenRequest) -> IssueSessionTokenResponse;
    verify_session_token(VerifySessionTokenRequest) -> VerifySessionTokenResponse;
});

serve!(GrantService {
    publish_grants(PublishGrantsRequest) -> PublishGrantsResponse, in_turn;
    list_grants(ListGrantsRequest) -> ListGrantsResponse;
    revoke_grants(RevokeGrantsRequest) -> RevokeGrantsResponse;
});

serve!(TenantService {
    get_rules(GetRulesRequest) -> GetRulesResponse;
    put_rules(PutRulesRequest) -> PutRulesResponse, in_turn;
    approve_skill(ApproveSkillRequest) -> ApproveSkillResponse;
    withdraw_skill(WithdrawSkillRequest) -> WithdrawSkillResponse;
    list_approved_skills(ListApprovedSkillsRequest) -> ListApprovedSkillsResponse;
});
