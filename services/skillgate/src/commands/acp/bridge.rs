//! `skillgate acp --url`: carries an editor's messages to a gateway's `/acp`, over a WebSocket.

use std::{collections::HashSet, path::Path, pin::pin, time::Duration};

use agent_client_protocol::{
    Client, ConnectTo, Error as RpcError, ErrorCode, RawJsonRpcId, RawJsonRpcMessage,
    RawJsonRpcParams, RawJsonRpcRequest, TransportFrame,
};
use agent_client_protocol_http::HttpClient;
use futures::{Sink, SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::stdio;
use crate::{commands::Result, terminal};

/// How long the last answers may take once the editor has closed its end.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the gateway's agent may not ask of the editor: its paths are on another disk.
const EDITOR_SERVICES: [&str; 2] = ["fs", "terminal"];

pub async fn run(
    remote: &skillgate_api::Client,
    time_limit: Duration,
    stop: &CancellationToken,
) -> Result<()> {
    // This also names the cause of a wrong URL or token, which a failed upgrade would not.
    let workspace = remote.capabilities().await?.workspace_cwd;
    let socket = HttpClient::builder(remote.url().as_str().replacen("http", "ws", 1));
    let credential = remote.credential().await?;
    let socket = socket
        .configure_http(|http| remote.configure(http).default_headers(credential))
        .build()?;
    let (channel, driver) = ConnectTo::<Client>::into_channel_and_future(socket);
    let _transport =
        driver.map(|driver| tokio_util::task::AbortOnDropHandle::new(tokio::spawn(driver)));
    let (mut from_gateway, to_gateway) = channel.into_parts();
    let mut from_editor = pin!(stdio::incoming());
    let mut editor = Editor {
        output: Box::pin(stdio::outgoing()),
        time_limit,
        pending: HashSet::new(),
    };

    loop {
        tokio::select! {
            () = stop.cancelled() => return Ok(()),
            frame = from_editor.next() => match frame {
                Some(TransportFrame::Single(mut message)) => {
                    if let RawJsonRpcMessage::Request(request) = &mut message {
                        editor.pending.insert(request.id.clone());
                        adapt(request, workspace.as_deref());
                    }
                    to_gateway.unbounded_send(TransportFrame::Single(message)).ok();
                }
                Some(TransportFrame::Malformed { error, .. }) => {
                    editor.refuse(RawJsonRpcId::Null, error).await?;
                }
                _ => break,
            },
            frame = from_gateway.next() => match frame {
                Some(TransportFrame::Single(RawJsonRpcMessage::Request(request)))
                    if is_editor_service(&request) =>
                {
                    let error = RpcError::method_not_found();
                    let refusal = RawJsonRpcMessage::response(request.id, Err(error));
                    to_gateway.unbounded_send(TransportFrame::Single(refusal)).ok();
                }
                Some(TransportFrame::Single(message)) => editor.send(message).await?,
                Some(_) => {}
                None => {
                    let gateway = remote.gateway();
                    let lost = format!("lost the connection to the gateway at {gateway}");
                    for id in std::mem::take(&mut editor.pending) {
                        editor.refuse(id, RpcError::new(ErrorCode::INTERNAL_ERROR, &lost)).await?;
                    }
                    return Err(lost.into());
                }
            },
        }
    }

    let last_answers = async {
        while !editor.pending.is_empty()
            && let Some(TransportFrame::Single(message)) = from_gateway.next().await
            && editor.send(message).await.is_ok()
        {}
    };
    timeout(CLOSE_TIMEOUT, last_answers).await.ok();
    Ok(())
}

struct Editor<S> {
    output: S,
    time_limit: Duration,
    /// Its requests that have no answer yet.
    pending: HashSet<RawJsonRpcId>,
}

impl<S: Sink<String> + Unpin> Editor<S> {
    async fn send(&mut self, message: RawJsonRpcMessage) -> Result<()> {
        if let Some(id) = message.response_id() {
            self.pending.remove(id);
        }
        let sent = timeout(
            self.time_limit,
            self.output.send(serde_json::to_string(&message)?),
        )
        .await;
        sent.ok()
            .and_then(Result::ok)
            .ok_or_else(|| "the editor has stopped reading".into())
    }

    async fn refuse(&mut self, id: RawJsonRpcId, error: RpcError) -> Result<()> {
        self.send(RawJsonRpcMessage::response(id, Err(error))).await
    }
}

fn is_editor_service(request: &RawJsonRpcRequest) -> bool {
    request
        .method
        .split_once('/')
        .is_some_and(|(service, _)| EDITOR_SERVICES.contains(&service))
}

/// Removes from a request what is valid only on the editor's machine.
fn adapt(request: &mut RawJsonRpcRequest, workspace: Option<&str>) {
    let Some(RawJsonRpcParams::Object(params)) = &mut request.params else {
        return;
    };
    match &*request.method {
        "initialize" => {
            if let Some(Value::Object(capabilities)) = params.get_mut("clientCapabilities") {
                capabilities.retain(|name, _| !EDITOR_SERVICES.contains(&name.as_str()));
            }
        }
        "session/new" | "session/load" => {
            // The gateway would drop them, and their variables often hold keys.
            params.insert("mcpServers".to_owned(), json!([]));
            if let (Some(Value::String(cwd)), Some(workspace)) = (params.get_mut("cwd"), workspace)
                && !Path::new(cwd).starts_with(workspace)
            {
                terminal::warn(&format!(
                    "the agent works in the gateway's {workspace}, not in {cwd}"
                ));
                workspace.clone_into(cwd);
            }
        }
        _ => {}
    }
}
