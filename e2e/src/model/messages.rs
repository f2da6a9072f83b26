//! A model behind Anthropic's Messages API that plays the same scripts as the OpenAI-compatible
//! one.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::header,
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::script::{self, Step, list};
use crate::repository;

type Requests = Arc<Mutex<Vec<Value>>>;

/// It stops when dropped.
pub struct MessagesModel {
    /// The value for `ANTHROPIC_BASE_URL`.
    pub url: String,
    requests: Requests,
    server: JoinHandle<()>,
}

impl MessagesModel {
    pub async fn start() -> Self {
        let requests = Requests::default();
        let routes = Router::new()
            .route("/v1/messages", post(reply))
            .route(
                "/v1/messages/count_tokens",
                post(async || Json(json!({ "input_tokens": 1 }))),
            )
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&requests));
        let (url, server) = super::serve(routes).await;
        Self {
            url,
            requests,
            server,
        }
    }

    /// All that Claude Code needs in a cleared environment to use this model and reach nothing
    /// else.
    pub fn claude_code_env(&self) -> [(&'static str, &str); 6] {
        [
            ("ANTHROPIC_BASE_URL", &self.url),
            ("ANTHROPIC_API_KEY", "dummy"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
            ("DISABLE_TELEMETRY", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
        ]
    }

    /// The pinned Claude Code in `folder`, with a cleared environment and `home` as its home.
    pub fn claude_code(&self, folder: &Path, home: &Path) -> Command {
        let mut command = Command::new(repository("e2e/node/node_modules/.bin/claude"));
        command
            .current_dir(folder)
            .env_clear()
            .env("HOME", home)
            .envs(self.claude_code_env());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// Whether any message so far, such as a tool's result, held `text`.
    pub fn has_seen(&self, text: &str) -> bool {
        script::holds(&self.requests.lock().expect("the requests"), text)
    }
}

impl Drop for MessagesModel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// The whole content block, the delta that streams it, and the reason for stopping.
fn answer(step: Step) -> (Value, Value, &'static str) {
    match step {
        Step::Say(text) => (
            json!({ "type": "text", "text": text }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Step::Call {
            id,
            tool,
            arguments,
        } => {
            let input: Value = serde_json::from_str(&arguments).expect("a step's arguments");
            let block = json!({ "type": "tool_use", "id": id, "name": tool, "input": input });
            (
                block,
                json!({ "type": "input_json_delta", "partial_json": arguments }),
                "tool_use",
            )
        }
    }
}

async fn reply(State(requests): State<Requests>, Json(request): Json<Value>) -> Response {
    let calls_in = |message: &Value| {
        list(&message["content"])
            .iter()
            .filter(|part| part["type"] == "tool_use")
            .count()
    };
    let response = respond(&request, script::next_step(&request, calls_in));
    requests.lock().expect("the requests").push(request);
    response
}

pub(super) fn respond(request: &Value, step: Step) -> Response {
    let (mut block, delta, stop) = answer(step);
    let streams = request["stream"] == true;
    let (model, number) = (&request["model"], script::next_number());
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    // Claude Code merges messages that have the same id.
    let message = |content: Value, stop: Option<&str>| {
        json!({ "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": model,
                "content": content, "stop_reason": stop, "stop_sequence": null, "usage": usage })
    };
    if !streams {
        return Json(message(json!([block]), Some(stop))).into_response();
    }
    match block.get_mut("input") {
        Some(input) => *input = json!({}),
        None => block["text"] = json!(""),
    }
    let events = [
        json!({ "type": "message_start", "message": message(json!([]), None) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop, "stop_sequence": null }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    let frame = |event: &Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().expect("a type")
        )
    };
    (
        [(header::CONTENT_TYPE, "text/event-stream")],
        events.iter().map(frame).collect::<String>(),
    )
        .into_response()
}
