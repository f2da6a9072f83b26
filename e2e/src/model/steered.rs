//! A model whose every step the test chooses as it goes, so that the test can act between two calls
//! of one run. It speaks four APIs: chat completions, Responses, Messages and Gemini's.

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{
    messages, openai,
    script::{Step, list, next_number},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Thread {
    /// Its requests hold [`SteeredModel::PROMPT`].
    Main,
    SubAgent,
}

/// A request that waits for its step.
struct Waiting {
    request: Value,
    step: oneshot::Sender<Step>,
}

/// It stops when dropped.
pub struct SteeredModel {
    pub url: String,
    arrivals: mpsc::UnboundedReceiver<Waiting>,
    waiting: Vec<Waiting>,
    server: JoinHandle<()>,
}

impl SteeredModel {
    pub const PROMPT: &str = "Do as the test steers you.";

    pub async fn start() -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        let routes = Router::new()
            .route("/{*path}", post(reply))
            .layer(DefaultBodyLimit::disable())
            .with_state(sender);
        let (url, server) = super::serve(routes).await;
        Self {
            url,
            arrivals,
            waiting: Vec::new(),
            server,
        }
    }

    /// The thread's request that waits for a step. It holds all that the model has been shown there.
    pub async fn request(&mut self, thread: Thread) -> &Value {
        let at = self.position(thread).await;
        &self.waiting[at].request
    }

    /// In the Responses API, `namespace/name` is a tool of a namespace, and an input that is text
    /// goes to a free-form tool.
    pub async fn call(&mut self, thread: Thread, tool: &str, input: &Value) {
        let step = Step::Call {
            id: format!("call_{}", next_number()),
            tool: tool.to_owned(),
            arguments: input.to_string(),
        };
        let at = self.position(thread).await;
        assert!(
            self.waiting.remove(at).step.send(step).is_ok(),
            "the agent has hung up"
        );
    }

    async fn position(&mut self, thread: Thread) -> usize {
        let fits = |it: &Waiting| {
            it.request.to_string().contains(Self::PROMPT) == (thread == Thread::Main)
        };
        loop {
            if let Some(at) = self.waiting.iter().position(fits) {
                return at;
            }
            self.waiting
                .push(self.arrivals.recv().await.expect("a request"));
        }
    }
}

impl Drop for SteeredModel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn reply(
    State(arrivals): State<mpsc::UnboundedSender<Waiting>>,
    uri: Uri,
    Json(request): Json<Value>,
) -> Response {
    let respond = match uri.path().rsplit(['/', ':']).next() {
        Some("completions") => openai::respond,
        Some("messages") => messages::respond,
        Some("responses") => in_responses,
        Some("streamGenerateContent") => in_gemini,
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    // Side requests, such as for a title, offer no tools.
    if list(&request["tools"]).is_empty() {
        return respond(&request, Step::Say("done".to_owned()));
    }
    let (step, chosen) = oneshot::channel();
    arrivals
        .send(Waiting {
            request: request.clone(),
            step,
        })
        .ok();
    respond(
        &request,
        chosen.await.unwrap_or(Step::Say("done".to_owned())),
    )
}

fn in_responses(_: &Value, step: Step) -> Response {
    let mut item = match step {
        Step::Say(text) => json!({ "type": "message", "role": "assistant",
            "content": [{ "type": "output_text", "text": text }] }),
        Step::Call {
            id,
            tool,
            arguments,
        } => {
            let mut call = match serde_json::from_str::<String>(&arguments) {
                Ok(text) => json!({ "type": "custom_tool_call", "input": text }),
                Err(_) => json!({ "type": "function_call", "arguments": arguments }),
            };
            (call["call_id"], call["name"]) = (json!(id), json!(tool.rsplit('/').next()));
            call["namespace"] = json!(tool.split_once('/').map(|(namespace, _)| namespace));
            call
        }
    };
    let id = format!("resp_{}", next_number());
    item["id"] = json!(format!("item_{id}"));
    let usage = json!({ "input_tokens": 1, "output_tokens": 1, "total_tokens": 2 });
    stream(&[
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ])
}

fn in_gemini(_: &Value, step: Step) -> Response {
    let part = match step {
        Step::Say(text) => json!({ "text": text }),
        Step::Call {
            tool, arguments, ..
        } => {
            let input: Value = arguments.parse().expect("a step's arguments");
            json!({ "functionCall": { "name": tool, "args": input } })
        }
    };
    let content = json!({ "role": "model", "parts": [part] });
    stream(&[json!({ "candidates": [{ "content": content, "finishReason": "STOP" }] })])
}

fn stream(events: &[Value]) -> Response {
    let frames: String = events.iter().map(|it| format!("data: {it}\n\n")).collect();
    ([(header::CONTENT_TYPE, "text/event-stream")], frames).into_response()
}
