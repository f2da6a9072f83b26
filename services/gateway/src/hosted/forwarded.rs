//! `HostService`: serves calls that other gateways forward, and checks the caller's rights again.

use std::sync::Arc;

use serde_json::json;
use skillgate_proto::{
    gateway::v1::{host_service_server::HostService, *},
    policy::v1::Session,
};
use tonic::{Request, Response, Status};

use super::{
    Context,
    relay::{Relay, turn::Prompt},
    shell::Shell,
};
use crate::{
    auth::Authenticated,
    error::{Result, retry_after},
    live::{
        leases::{
            held::LeaseGuard,
            route::{Refusable, read_json},
        },
        store::SessionKey,
    },
};

pub struct ForwardedCalls {
    pub relay: Arc<Relay>,
    pub shell: Arc<Shell>,
}

impl ForwardedCalls {
    /// Checks the lease id first, so a caller without it learns nothing, even on loopback, which
    /// needs no service token.
    async fn serve<R: Refusable, F: Future<Output = Result<R>>>(
        &self,
        target: Option<Target>,
        work: impl FnOnce(LeaseGuard, Authenticated, Session) -> F,
    ) -> Result<Response<R>, Status> {
        let target = target.unwrap_or_default();
        let Context { core, live, .. } = &self.relay.context;
        let serving = async {
            let Some(guard) = live.leases.guard(&target.lease_id) else {
                return Ok(None);
            };
            let who = Authenticated::forwarded(target.caller)?;
            let session = core.session(&who, &target.session_id).await?;
            if guard.held.key != SessionKey::new(who.tenant(), &session.instance) {
                return Ok(None);
            }
            work(guard, who, session).await.map(Some)
        };
        let refusal = match serving.await {
            Ok(Some(answer)) => return Ok(Response::new(answer)),
            Ok(None) => Refusal {
                not_holder: true,
                ..Refusal::default()
            },
            Err(error) => {
                let failure = error.failure();
                Refusal {
                    not_holder: false,
                    http_status: failure.code.status().into(),
                    body_json: json!(failure).to_string(),
                    retry_after: retry_after(&failure).unwrap_or_default().to_owned(),
                }
            }
        };
        let mut answer = R::default();
        *answer.refusal() = Some(refusal);
        Ok(Response::new(answer))
    }
}

#[tonic::async_trait]
impl HostService for ForwardedCalls {
    async fn prompt(
        &self,
        request: Request<PromptRequest>,
    ) -> Result<Response<PromptResponse>, Status> {
        let request = request.into_inner();
        self.serve(request.target, |guard, who, session| async move {
            let blocks = read_json(&request.blocks_json)?;
            let meta = request.meta_json.as_deref().map(read_json).transpose()?;
            self.relay
                .prompt_here(
                    guard,
                    &session,
                    Prompt { who, blocks, meta },
                    request.client_id,
                )
                .await
        })
        .await
    }

    async fn cancel(
        &self,
        request: Request<CancelRequest>,
    ) -> Result<Response<CancelResponse>, Status> {
        self.serve(
            request.into_inner().target,
            |guard, who, session| async move {
                self.relay
                    .cancel_here(&guard, &who, &session)
                    .await
                    .map(|()| CancelResponse::default())
            },
        )
        .await
    }

    async fn shell(
        &self,
        request: Request<ShellRequest>,
    ) -> Result<Response<ShellResponse>, Status> {
        let request = request.into_inner();
        self.serve(request.target, |guard, who, session| async move {
            let enabled = self.shell.gate()?;
            let client = self
                .relay
                .context
                .live
                .clients
                .require(&who, &session, &request.client_id)
                .await?;
            let result = self
                .shell
                .run_here(enabled, guard, &who, &session, &client, &request.command)
                .await?;
            Ok(ShellResponse {
                refusal: None,
                exit_code: result.exit_code,
                output: result.output,
                abort_reason: result.abort_reason,
            })
        })
        .await
    }

    async fn call_agent(
        &self,
        request: Request<CallAgentRequest>,
    ) -> Result<Response<CallAgentResponse>, Status> {
        let request = request.into_inner();
        self.serve(request.target, |guard, who, session| async move {
            let params = read_json(&request.params_json)?;
            let (answer, is_error) = match self
                .relay
                .call_agent_here(
                    guard,
                    &who,
                    &session,
                    &request.method,
                    params,
                    request.is_notification,
                )
                .await
            {
                Ok(result) => (result, false),
                Err(error) => (json!(error), true),
            };
            Ok(CallAgentResponse {
                refusal: None,
                answer_json: answer.to_string(),
                is_error,
            })
        })
        .await
    }
}
