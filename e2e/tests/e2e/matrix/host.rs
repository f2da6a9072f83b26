//! The rows of `HostService`, called as another gateway would: with the id of the session's lease.

use std::rc::Rc;

use serde_json::{Value, json};
use skillgate_proto::gateway::v1::{
    CallAgentRequest, CancelRequest, PromptRequest, Refusal, ShellRequest, Target,
    host_service_client::HostServiceClient,
};
use tonic::transport::Channel;

use super::{
    access::{PEOPLE, Party},
    row::{Answer, Call, EVENTS, LOG, Row},
    rpcs::{answer, sent_by},
    scene::{Given, Scene, hello},
};

/// The row of `HostService.method`. The request gets a `target`, and the fields that are named.
macro_rules! forwarded {
    ($method:ident, |$scene:pat_param, $party:pat_param| $request:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let call: Call = Rc::new(|scene, party| {
            Box::pin(async move {
                let $scene = scene;
                let $party = party;
                #[allow(clippy::needless_update, reason = "only some requests have other fields")]
                let request = $request { target: target(scene, party), $($field: $value,)* ..Default::default() };
                let mut holder = HostServiceClient::new(Channel::from_shared(scene.fill("{holder}")).unwrap().connect_lazy());
                match holder.$method(sent_by(party, request)).await.map(tonic::Response::into_inner) {
                    Ok(response) => response.refusal.as_ref().map_or_else(|| result(format!("{response:?}")), refused),
                    failure => answer(failure),
                }
            })
        });
        Row::new(concat!("HostService.", stringify!($method)).to_owned(), PEOPLE, call).hosted().given(Given::Lease)
    }};
}

fn target(scene: &Scene, party: Party) -> Option<Target> {
    Some(Target {
        caller: scene.caller(party),
        session_id: scene.fill("{id}"),
        lease_id: scene.fill("{lease}"),
    })
}

fn refused(refusal: &Refusal) -> Answer {
    let body: Value = serde_json::from_str(&refusal.body_json).unwrap_or_default();
    Err((
        u16::try_from(refusal.http_status).ok(),
        body["code"].as_str().unwrap_or("not_holder").to_owned(),
    ))
}

/// `CallAgent` refuses a role with a JSON-RPC error.
fn result(text: String) -> Answer {
    if text.contains("is_error: true") && text.contains("forbidden") {
        Err((None, "forbidden".into()))
    } else {
        Ok(text)
    }
}

pub fn rows() -> Vec<Row> {
    vec![
        forwarded!(prompt, |_, _| PromptRequest {
            blocks_json: json!([hello()]).to_string()
        })
        .changes(EVENTS),
        forwarded!(cancel, |_, _| CancelRequest {}),
        forwarded!(shell, |it, party| ShellRequest {
            client_id: it.join(party).await,
            command: "ls".into()
        })
        .shows("notes.txt")
        .changes(LOG),
        forwarded!(call_agent, |_, _| CallAgentRequest {
            method: "_scripted/echo".into(),
            params_json: "{}".into()
        })
        .shows("echoed"),
    ]
}
