//! A request for approval as `session/request_permission`, and the client's answer as its vote.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use skillgate_api::{ApprovalRequest, Outcome};
use tokio_util::sync::CancellationToken;

use super::{client::SessionClient, hosts::Login, peer::Question};
use crate::error::Error;

/// Returns once the request has been sent. `settled` withdraws it.
pub async fn put_to_the_client(
    member: &Arc<SessionClient>,
    request: ApprovalRequest,
    settled: CancellationToken,
) {
    let id = request.request_id.clone();
    if let Value::Object(request) = json!(request)
        && let Ok(question) = member
            .peer
            .ask("session/request_permission", params(member, &id, request))
            .await
    {
        tokio::spawn(vote(Arc::clone(member), id, question, settled));
    }
}

/// A fork's request comes under the id of the session that the client knows.
fn params(member: &SessionClient, id: &str, mut request: Map<String, Value>) -> Value {
    let mut tool_call = request.remove("toolCall").unwrap_or_default();
    let options = request.remove("options");
    if let (Value::Object(call), Some(reason)) = (
        &mut tool_call,
        request.get("reason").and_then(Value::as_str),
    ) {
        explain(call, reason);
    }
    json!({
        "sessionId": member.session.id,
        "toolCall": tool_call,
        "options": options,
        "_meta": { "qwen": { "requestId": id }, "skillgate": request },
    })
}

/// Editors show a call's content, and not `_meta`. They read it as Markdown, so the reason is a
/// code block.
fn explain(call: &mut Map<String, Value>, reason: &str) {
    let fence = "`".repeat(
        reason
            .split(|letter| letter != '`')
            .map(str::len)
            .max()
            .unwrap_or_default()
            .max(2)
            + 1,
    );
    let text = format!("Skillgate asks:\n{fence}\n{reason}\n{fence}");
    let mut content =
        vec![json!({ "type": "content", "content": { "type": "text", "text": text } })];
    if let Some(Value::Array(own)) = call.remove("content") {
        content.extend(own);
    }
    call.insert("content".to_owned(), content.into());
}

async fn vote(
    member: Arc<SessionClient>,
    id: String,
    mut question: Question,
    settled: CancellationToken,
) {
    let Some(answer) = settled.run_until_cancelled(question.answer()).await else {
        return question.withdraw().await;
    };
    let Login { app, who } = &member.login;
    let cast = |outcome| {
        app.live.approvals.vote(
            who,
            Some(&member.session.id),
            &id,
            outcome,
            Some(member.client.id()),
        )
    };
    if let Some(outcome) = answer
        .ok()
        .and_then(|answer| Outcome::deserialize(answer.get("outcome")?).ok())
        && !matches!(cast(outcome).await, Err(Error::InvalidOption(_)))
    {
        return;
    }
    // The client will not be asked again. An onlooker's failure decides nothing, but its own turn
    // must not hang.
    if !member.peer.closed.is_cancelled() && !member.prompts.lock().await.is_empty() {
        cast(Outcome::Cancelled).await.ok();
    }
}
