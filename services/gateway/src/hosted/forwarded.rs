//! `HostService`: the holder's side of a forwarded call. It checks the caller's rights again, as
//! for its own clients.

use std::sync::Arc;

use serde_json::json;
use skillgate_api::{Failure, ShellResult};
use skillgate_proto::{
    gateway::v1::{host_service_server::HostService, *},
    policy::v1::Session,
};
use tonic::{Request, Response, Status};

use super::{
    relay::{Relay, turn::Prompt},
    shell::Shell,
};
use crate::{
    auth::Authenticated,
    error::{Error, retry_after},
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
    /// The lease's id comes first: without it a caller learns nothing, even where loopback needs no
    /// service token.
    async fn serve<R: Refusable, F: Future<Output = Result<R, Error>>>(
        &self,
        target: Option<Target>,
        work: impl FnOnce(LeaseGuard, Authenticated, Session) -> F,
    ) -> Result<Response<R>, Status> {
        let Target {
            caller,
            session_id,
            lease_id,
        } = target.unwrap_or_default();
        let serving = async {
            let Some(hold) = self.relay.context.live.leases.hold(&lease_id) else {
                return Ok(None);
            };
            let who = Authenticated::forwarded(caller)?;
            let session = self.relay.context.core.session(&who, &session_id).await?;
            if *hold.key() != SessionKey::new(who.tenant(), &session.instance) {
                return Ok(None);
            }
            work(hold, who, session).await.map(Some)
        };
        let refusal = match serving.await {
            Ok(Some(answer)) => return Ok(Response::new(answer)),
            Ok(None) => Refusal {
                not_holder: true,
                ..Refusal::default()
            },
            Err(error) => refusal(&error.failure()),
        };
        let mut answer = R::default();
        *answer.refusal() = Some(refusal);
        Ok(Response::new(answer))
    }
}

fn refusal(failure: &Failure) -> Refusal {
    Refusal {
        not_holder: false,
        http_status: failure.code.status().into(),
        body_json: json!(failure).to_string(),
        retry_after: retry_after(failure).unwrap_or_default().to_owned(),
    }
}

#[tonic::async_trait]
impl HostService for ForwardedCalls {
    async fn prompt(
        &self,
        request: Request<PromptRequest>,
    ) -> Result<Response<PromptResponse>, Status> {
        let PromptRequest {
            target,
            blocks_json,
            meta_json,
            client_id,
        } = request.into_inner();
        self.serve(target, |hold, who, session| async move {
            let blocks = read_json(&blocks_json)?;
            let meta = meta_json.as_deref().map(read_json).transpose()?;
            self.relay
                .prompt_here(hold, &session, Prompt { who, blocks, meta }, client_id)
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
            |hold, who, session| async move {
                self.relay
                    .cancel_here(&hold, &who, &session)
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
        let ShellRequest {
            target,
            client_id,
            command,
        } = request.into_inner();
        self.serve(target, |hold, who, session| async move {
            let enabled = self.shell.gate()?;
            let client = self
                .relay
                .context
                .live
                .clients
                .require(&who, &session, &client_id)
                .await?;
            let ShellResult {
                exit_code,
                output,
                abort_reason,
                ..
            } = self
                .shell
                .run_here(enabled, hold, &who, &session, &client, &command)
                .await?;
            Ok(ShellResponse {
                refusal: None,
                exit_code,
                output,
                abort_reason,
            })
        })
        .await
    }

    async fn call_agent(
        &self,
        request: Request<CallAgentRequest>,
    ) -> Result<Response<CallAgentResponse>, Status> {
        let CallAgentRequest {
            target,
            method,
            params_json,
            is_notification,
        } = request.into_inner();
        self.serve(target, |hold, who, session| async move {
            let params = read_json(&params_json)?;
            let (answer, is_error) = match self
                .relay
                .call_agent_here(hold, &who, &session, &method, params, is_notification)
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
