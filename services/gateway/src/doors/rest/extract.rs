//! Reads the parts of a request, with failures in the gateway's own error form.

use std::{
    fmt::Display,
    future::poll_fn,
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

use axum::{
    body::HttpBody,
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use serde::de::DeserializeOwned;
use serde_json::error::Category;

use crate::error::Error;

pub const MAX_BODY_BYTES: usize = 10 << 20;
/// A client that is cut off while it sends may never read the refusal, so this much is read and dropped.
const MAX_DISCARDED_BYTES: usize = 64 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(30);
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A body of at most 10 MiB.
pub struct Bytes(pub Vec<u8>);

impl<S: Sync> FromRequest<S> for Bytes {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        Self::up_to(MAX_BODY_BYTES, request.into_body()).await
    }
}

impl Bytes {
    pub async fn up_to<B>(limit: usize, mut source: B) -> Result<Self, Error>
    where
        B: HttpBody<Data = bytes::Bytes, Error: Display> + Unpin,
    {
        let mut reading = pin!(async {
            let (mut body, mut length) = (Vec::new(), 0);
            while length <= MAX_DISCARDED_BYTES
                && let Some(frame) = poll_fn(|task| Pin::new(&mut source).poll_frame(task)).await
            {
                let frame = frame.map_err(|error| Error::invalid(format!("cannot read the body: {error}")))?;
                let chunk = frame.into_data().unwrap_or_default();
                length += chunk.len();
                if length <= limit {
                    body.extend_from_slice(&chunk);
                }
            }
            if length > limit { Err(Error::BodyTooLarge(limit)) } else { Ok(Self(body)) }
        });
        // Most bodies come with their head, and need no timer.
        match futures::poll!(&mut reading) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => tokio::time::timeout(BODY_DEADLINE, reading).await.unwrap_or(Err(Error::BodyTooSlow)),
        }
    }
}

/// A JSON object, whatever the content type says. No body is the empty object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, Error> {
        parse(&Bytes::from_request(request, state).await?.0).map(Self)
    }
}

pub fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body)
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let text = match without_mark(body) {
        blank if blank.trim_ascii().is_empty() => b"{}",
        // serde would read an array as a struct's fields in order.
        array if array.trim_ascii_start().starts_with(b"[") => {
            return Err(Error::invalid("the body must be a JSON object"));
        }
        text => text,
    };
    // Only a body that is refused pays for keeping track of the path.
    if let Ok(value) = serde_json::from_slice(text) {
        return Ok(value);
    }
    let mut reader = serde_json::Deserializer::from_slice(text);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.inner().classify() {
        Category::Data => Error::invalid(error.to_string()),
        _ => Error::MalformedJson(error.inner().to_string()),
    })?;
    reader.end().map(|()| value).map_err(|error| Error::MalformedJson(error.to_string()))
}

/// The route's parameters.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Error::invalid(rejection.body_text()))
    }
}

/// The query string.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Error::invalid(rejection.body_text()))
    }
}
