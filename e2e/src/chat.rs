//! A hosted session as a person uses it: prompts, votes, and the events of each turn.

use std::ops::Deref;

use reqwest::{Method, Response};
use serde_json::{Value, json};

use crate::{Client, Session, repository};

/// The command of the scripted ACP agent, for `--agent`.
pub fn scripted_agent() -> String {
    format!(
        "node '{}'",
        repository("e2e/node/scripted_agent.mjs").display()
    )
}

pub struct Chat {
    session: Session,
    stream: Response,
    unread: Vec<u8>,
}

/// The events from a prompt to its `turn_complete` or `turn_error`.
#[derive(Debug)]
pub struct Turn(pub Vec<Value>);

impl Deref for Chat {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Chat {
    pub async fn open(client: &Client, settings: Value) -> Self {
        Self::follow(client.open(settings).await).await
    }

    /// Reads a session that is open already, from its first event.
    pub async fn follow(session: Session) -> Self {
        let events = session
            .request(Method::GET, "/events")
            .header("Last-Event-ID", "0")
            .timeout(crate::PATIENCE * 8);
        Self {
            stream: events.send().await.expect("an event stream"),
            session,
            unread: Vec::new(),
        }
    }

    /// Reads a session from its next event, as after a restart of its gateway.
    pub async fn resume(session: Session) -> Self {
        let events = session
            .request(Method::GET, "/events")
            .timeout(crate::PATIENCE * 8);
        Self {
            stream: events.send().await.expect("an event stream"),
            session,
            unread: Vec::new(),
        }
    }

    /// Queues a prompt, and returns its id.
    pub async fn send(&self, text: &str) -> Value {
        self.post(
            "/prompt",
            json!({ "prompt": [{ "type": "text", "text": text }] }),
        )
        .await
        .ok()["promptId"]
            .take()
    }

    /// A whole turn, in which every request for approval is rejected.
    pub async fn say(&mut self, text: &str) -> Turn {
        self.say_and_vote(text, "cancel").await
    }

    pub async fn say_and_vote(&mut self, text: &str, option: &str) -> Turn {
        self.send(text).await;
        self.finish(option).await
    }

    /// Reads to the end of a turn, and answers every request with `option`.
    pub async fn finish(&mut self, option: &str) -> Turn {
        let mut events = Vec::new();
        loop {
            let event = self.next().await;
            if event["type"] == "permission_request" {
                let path = format!(
                    "/permission/{}",
                    event["data"]["requestId"].as_str().expect("a request id")
                );
                self.post(
                    &path,
                    json!({ "outcome": { "outcome": "selected", "optionId": option } }),
                )
                .await
                .ok();
            }
            let is_last = event["type"] == "turn_complete" || event["type"] == "turn_error";
            events.push(event);
            if is_last {
                return Turn(events);
            }
        }
    }

    /// The events up to and including the next of this type.
    pub async fn read_through(&mut self, kind: &str) -> Turn {
        let mut events = vec![self.next().await];
        while events.last().is_some_and(|event| event["type"] != kind) {
            events.push(self.next().await);
        }
        Turn(events)
    }

    /// Reads until the agent has said `text`.
    pub async fn hear(&mut self, text: &str) {
        while !self
            .read_through("session_update")
            .await
            .said()
            .contains(text)
        {}
    }

    async fn next(&mut self) -> Value {
        loop {
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                if let Some(data) = self.unread.drain(..=end).as_slice().strip_prefix(b"data:") {
                    return serde_json::from_slice(data).expect("an event");
                }
            }
            self.unread.extend(
                self.stream
                    .chunk()
                    .await
                    .expect("an event in time")
                    .expect("more events"),
            );
        }
    }
}

impl Turn {
    /// The data of each event of this type.
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.0
            .iter()
            .filter(|event| event["type"] == kind)
            .map(|event| &event["data"])
            .collect()
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self
            .all("session_update")
            .into_iter()
            .map(|data| &data["update"]);
        updates
            .filter(|update| update["sessionUpdate"] == kind)
            .collect()
    }

    pub fn said(&self) -> String {
        self.updates("agent_message_chunk")
            .iter()
            .filter_map(|update| update["content"]["text"].as_str())
            .collect()
    }

    /// What the scripted agent's last step said, as JSON.
    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_str(self.said().lines().last().unwrap_or_default())
            .unwrap_or_else(|_| panic!("{self:#?}"))
    }

    /// How many times a person was asked. The turn must have run to its end.
    #[track_caller]
    pub fn asked(&self) -> usize {
        assert_eq!(self.end()["stopReason"], "end_turn", "{}", json!(self.0));
        self.all("permission_request").len()
    }

    /// The text of the last tool call that failed.
    pub fn failure(&self) -> &str {
        let failed = self
            .updates("tool_call_update")
            .into_iter()
            .rfind(|update| update["status"] == "failed");
        failed
            .and_then(|update| update["content"][0]["content"]["text"].as_str())
            .unwrap_or_default()
    }

    /// The data of the last event.
    pub fn end(&self) -> &Value {
        &self.0.last().expect("an event")["data"]
    }

    /// The message of a `turn_error` of this kind.
    #[track_caller]
    pub fn failed(&self, kind: &str) -> &str {
        assert_eq!(self.end()["errorKind"], kind, "{}", json!(self.0));
        self.end()["message"].as_str().expect("a message")
    }
}
