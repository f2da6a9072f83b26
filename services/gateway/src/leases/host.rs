//! `HostService`: the holder's side of a forwarded call. It checks the caller's rights again, as for its own clients.

use std::sync::Arc;

use axum::{http::header, response::IntoResponse};
use serde_json::json;
use skillgate_proto::{
    gateway::v1::{host_service_server::HostService, *},
    policy::v1::Session,
};
use tonic::{Request, Response, Status};

use super::{Hold, read_json, route::Refusable};
use crate::{Gateway, auth::Authenticated, error::Error, hosting::Prompt, hub};

const MAX_REFUSAL_BYTES: usize = 1 << 20;

pub(super) struct Host(pub Arc<Gateway>);

impl Host {
    /// The lease's id comes first: without it a caller learns nothing, even where loopback needs no service token.
    async fn serve<R: Refusable, F: Future<Output = Result<R, Error>>>(
        &self,
        target: Option<Target>,
        work: impl FnOnce(Hold, Authenticated, Session) -> F,
    ) -> Result<Response<R>, Status> {
        let Target { caller, session_id, lease_id } = target.unwrap_or_default();
        let serving = async {
            let Some(hold) = self.0.leases.hold(&lease_id) else { return Ok(None) };
            let who = Authenticated::forwarded(caller)?;
            let session = self.0.session(&who, &session_id).await?;
            if hold.tenure.key != hub::key(who.tenant(), &session.instance) {
                return Ok(None);
            }
            work(hold, who, session).await.map(Some)
        };
        let refusal = match serving.await {
            Ok(Some(answer)) => return Ok(Response::new(answer)),
            Ok(None) => Refusal { not_holder: true, ..Refusal::default() },
            Err(error) => refusal(error).await,
        };
        let mut answer = R::default();
        *answer.refusal() = Some(refusal);
        Ok(Response::new(answer))
    }
}

async fn refusal(error: Error) -> Refusal {
    let (head, body) = error.into_response().into_parts();
    let body = axum::body::to_bytes(body, MAX_REFUSAL_BYTES).await.unwrap_or_default();
    let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|advice| advice.to_str().ok());
    Refusal {
        not_holder: false,
        http_status: head.status.as_u16().into(),
        body_json: String::from_utf8_lossy(&body).into_owned(),
        retry_after: retry_after.unwrap_or_default().to_owned(),
    }
}

#[tonic::async_trait]
impl HostService for Host {
    async fn prompt(&self, request: Request<PromptRequest>) -> Result<Response<PromptResponse>, Status> {
        let PromptRequest { target, blocks_json, meta_json, client_id } = request.into_inner();
        self.serve(target, |hold, who, session| async move {
            let (blocks, meta) = (read_json(&blocks_json)?, meta_json.as_deref().map(read_json).transpose()?);
            self.0.prompt_here(hold, &session, Prompt { who, blocks, meta }, client_id).await
        })
        .await
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Result<Response<CancelResponse>, Status> {
        self.serve(request.into_inner().target, |hold, who, session| async move {
            self.0.cancel_here(&hold, &who, &session).await.map(|()| CancelResponse::default())
        })
        .await
    }

    async fn shell(&self, request: Request<ShellRequest>) -> Result<Response<ShellResponse>, Status> {
        let ShellRequest { target, client_id, command } = request.into_inner();
        self.serve(target, |hold, who, session| async move {
            let (enabled, client) = (self.0.shell_gate()?, self.0.bound_client(&who, &session, &client_id).await?);
            self.0.run_shell_here(enabled, hold, &who, &session, &client, &command).await.map(Into::into)
        })
        .await
    }

    async fn call_agent(&self, request: Request<CallAgentRequest>) -> Result<Response<CallAgentResponse>, Status> {
        let CallAgentRequest { target, method, params_json, is_notification } = request.into_inner();
        self.serve(target, |hold, who, session| async move {
            let params = read_json(&params_json)?;
            let (answer, is_error) =
                match self.0.call_agent_here(hold, &who, &session, &method, params, is_notification).await {
                    Ok(result) => (result, false),
                    Err(error) => (json!(error), true),
                };
            Ok(CallAgentResponse { refusal: None, answer_json: answer.to_string(), is_error })
        })
        .await
    }
}
