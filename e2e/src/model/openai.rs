//! An OpenAI-compatible model that plays a script, so that a real agent makes chosen tool calls
//! with no network.
//!
//! The prompt is the script: each line `CALL <tool> <JSON object>` is a step. When the steps are
//! used up, the model says `done`, followed by whatever a line `SAY <text>` gives.

use std::{
    path::PathBuf,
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

/// The input and output tokens of every answer.
const TOKENS: [u64; 2] = [101, 7];

type Requests = Arc<Mutex<Vec<Value>>>;

/// It stops when dropped.
pub struct OpenAiModel {
    /// The value for `OPENAI_BASE_URL`.
    pub url: String,
    requests: Requests,
    server: JoinHandle<()>,
}

impl OpenAiModel {
    pub async fn start() -> Self {
        let requests = Requests::default();
        let routes = Router::new()
            .route("/v1/chat/completions", post(complete))
            .layer(DefaultBodyLimit::disable());
        let routes = routes.with_state(Arc::clone(&requests));
        let (url, server) = super::serve(routes).await;
        Self {
            url: format!("{url}/v1"),
            requests,
            server,
        }
    }

    /// All that Qwen Code needs in a cleared environment to use this model and reach nothing else.
    pub fn qwen_code_env(&self) -> [(&'static str, &str); 6] {
        [
            ("OPENAI_BASE_URL", &self.url),
            ("OPENAI_API_KEY", "dummy"),
            ("OPENAI_MODEL", "scripted"),
            ("QWEN_TELEMETRY_ENABLED", "false"),
            ("QWEN_USAGE_STATISTICS_ENABLED", "false"),
            ("QWEN_CODE_NO_RELAUNCH", "true"),
        ]
    }

    /// The pinned Qwen Code.
    pub fn qwen_code() -> PathBuf {
        repository("e2e/node/node_modules/.bin/qwen")
    }

    /// The line of a script that calls `tool`.
    pub fn call(tool: &str, input: Value) -> String {
        format!("CALL {tool} {input}\n")
    }

    /// The input and output tokens that it has reported in all.
    pub fn tokens(&self) -> [u64; 2] {
        TOKENS.map(|each| each * self.requests.lock().expect("the requests").len() as u64)
    }

    /// Whether one request held both texts.
    pub fn has_seen_together(&self, texts: [&str; 2]) -> bool {
        let requests = self.requests.lock().expect("the requests");
        requests
            .chunks(1)
            .any(|one| texts.iter().all(|text| script::holds(one, text)))
    }

    /// Whether any message so far, such as a tool's result, held `text`.
    pub fn has_seen(&self, text: &str) -> bool {
        script::holds(&self.requests.lock().expect("the requests"), text)
    }
}

impl Drop for OpenAiModel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn answer(step: Step) -> (Value, &'static str) {
    match step {
        Step::Say(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Step::Call {
            id,
            tool,
            arguments,
        } => {
            let function = json!({ "name": tool, "arguments": arguments });
            let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
            (
                json!({ "role": "assistant", "content": null, "tool_calls": [call] }),
                "tool_calls",
            )
        }
    }
}

async fn complete(State(requests): State<Requests>, Json(request): Json<Value>) -> Response {
    let step = script::next_step(&request, |message| list(&message["tool_calls"]).len());
    let response = respond(&request, step);
    requests.lock().expect("the requests").push(request);
    response
}

pub(super) fn respond(request: &Value, step: Step) -> Response {
    let (message, finish) = answer(step);
    let streams = request["stream"] == true;
    let completion = |object: &str, choice: Value| {
        let usage = json!({ "prompt_tokens": TOKENS[0], "completion_tokens": TOKENS[1], "total_tokens": TOKENS[0] + TOKENS[1] });
        json!({ "id": "scripted", "created": 0, "model": "scripted", "object": object, "choices": [choice], "usage": usage })
    };
    if !streams {
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish });
        return Json(completion("chat.completion", choice)).into_response();
    }
    let [first, last] = [(message, None), (json!({}), Some(finish))].map(|(delta, finish)| {
        completion(
            "chat.completion.chunk",
            json!({ "index": 0, "delta": delta, "finish_reason": finish }),
        )
    });
    let frames = format!("data: {first}\n\ndata: {last}\n\ndata: [DONE]\n\n");
    ([(header::CONTENT_TYPE, "text/event-stream")], frames).into_response()
}
