//! Reads a session's server-sent events.

use reqwest::{Method, RequestBuilder, Response, header::HeaderMap};
use serde_json::Value;

use crate::Session;

pub struct EventStream {
    pub headers: HeaderMap,
    response: Response,
    pending: Vec<u8>,
    /// How much of `pending` is known to hold no end of a block.
    searched: usize,
}

impl Session {
    /// The events from now on, or those after an id.
    pub async fn watch(&self, after: Option<u64>) -> EventStream {
        let request = self.request(Method::GET, "/events");
        EventStream::open(
            after
                .iter()
                .fold(request, |request, id| request.header("last-event-id", *id)),
        )
        .await
    }
}

impl EventStream {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.expect("a reply");
        assert_eq!(response.status(), 200);
        Self {
            headers: response.headers().clone(),
            response,
            pending: Vec::new(),
            searched: 0,
        }
    }

    /// The lines up to the next blank one. `None` at the end of the stream.
    pub async fn block(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.pending[self.searched..]
                .windows(2)
                .position(|pair| pair == b"\n\n")
            {
                let block = self
                    .pending
                    .drain(..std::mem::take(&mut self.searched) + end + 2)
                    .collect();
                return Some(
                    String::from_utf8(block)
                        .expect("UTF-8")
                        .trim_end()
                        .to_owned(),
                );
            }
            self.searched = self.pending.len().saturating_sub(1);
            self.pending
                .extend(self.response.chunk().await.expect("more of the stream")?);
        }
    }

    /// The next event or control frame. `None` at the end of the stream.
    pub async fn frame(&mut self) -> Option<Value> {
        loop {
            if let Some(data) = self
                .block()
                .await?
                .lines()
                .find_map(|line| line.strip_prefix("data: "))
            {
                return Some(serde_json::from_str(data).expect("JSON"));
            }
        }
    }

    /// Every frame up to and including the next one of this type.
    pub async fn through(&mut self, kind: &str) -> Vec<Value> {
        let mut frames: Vec<Value> = Vec::new();
        while frames.last().is_none_or(|frame| frame["type"] != kind) {
            let frame = self.frame().await;
            frames.push(frame.unwrap_or_else(|| {
                panic!(
                    "the stream ended before {kind}, on {:.500}",
                    format!("{:?}", frames.last())
                )
            }));
        }
        frames
    }

    /// The data of the next frame of this type.
    pub async fn next(&mut self, kind: &str) -> Value {
        self.through(kind).await.pop().expect("a frame")["data"].take()
    }
}
