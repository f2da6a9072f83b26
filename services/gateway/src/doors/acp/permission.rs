//! Sends a request for approval as `session/request_permission`, and casts the answer as a vote.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use skillgate_api::{ApprovalRequest, Outcome};
use tokio_util::sync::CancellationToken;

use super::{client::SessionClient, hosts::Login, peer::SentRequest};
use crate::error::Error;

/// Returns once the request has been sent. `settled` withdraws it.
pub async fn ask(
    client: &Arc<SessionClient>,
    request: ApprovalRequest,
    settled: CancellationToken,
) {
    let id = request.request_id.clone();
    if let Value::Object(request) = json!(request)
        && let Ok(sent) = client
            .peer
            .request("session/request_permission", params(client, &id, request))
            .await
    {
        tokio::spawn(vote(Arc::clone(client), id, sent, settled));
    }
}

/// A fork's request is sent with the id of the attached session, the only one that the client
/// knows.
fn params(client: &SessionClient, id: &str, mut request: Map<String, Value>) -> Value {
    let mut tool_call = request.remove("toolCall").unwrap_or_default();
    let options = request.remove("options");
    if let Value::Object(call) = &mut tool_call
        && let Some(Value::String(reason)) = request.get("reason")
    {
        explain(call, reason);
    }
    json!({
        "sessionId": client.session.id,
        "toolCall": tool_call,
        "options": options,
        "_meta": { "qwen": { "requestId": id }, "skillgate": request },
    })
}

/// Editors show a call's content, and not `_meta`. They read it as Markdown, so the reason is a
/// code block.
fn explain(call: &mut Map<String, Value>, reason: &str) {
    let backticks = reason.split(|letter| letter != '`').map(str::len);
    let fence = "`".repeat(backticks.fold(2, usize::max) + 1);
    let text = format!("Skillgate asks:\n{fence}\n{reason}\n{fence}");
    let mut content =
        vec![json!({ "type": "content", "content": { "type": "text", "text": text } })];
    if let Some(Value::Array(own)) = call.remove("content") {
        content.extend(own);
    }
    call.insert("content".to_owned(), content.into());
}

async fn vote(
    client: Arc<SessionClient>,
    id: String,
    mut sent: SentRequest,
    settled: CancellationToken,
) {
    let Some(answer) = settled.run_until_cancelled(sent.answer()).await else {
        return sent.withdraw().await;
    };
    let Login { app, who } = &client.login;
    let cast = |outcome| {
        app.live.approvals.vote(
            who,
            Some(&client.session.id),
            &id,
            outcome,
            Some(client.id()),
        )
    };
    if let Some(outcome) = answer
        .ok()
        .and_then(|answer| Outcome::deserialize(answer.get("outcome")?).ok())
        && !matches!(cast(outcome).await, Err(Error::InvalidOption(_)))
    {
        return;
    }
    // The answer was unusable, and the client will not be asked again. If it has a prompt running,
    // cancel so that the turn does not hang. If it only watches, leave the request open.
    if !client.peer.closed.is_cancelled() && !client.prompts.lock().await.is_empty() {
        cast(Outcome::Cancelled).await.ok();
    }
}
