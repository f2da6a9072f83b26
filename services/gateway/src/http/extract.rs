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
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use skillgate_text::json::parse_object;
use skillgate_wire::Fault;

use crate::{
    auth::Authenticated,
    error::{Error, Result},
};

pub const MAX_BODY_BYTES: usize = 10 << 20;
/// This much of an oversized body is read and dropped, since a client that is cut off while sending
/// may never see the error.
const MAX_DISCARDED_BYTES: usize = 64 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(30);

/// A body of at most 10 MiB.
pub struct Bytes(pub Vec<u8>);

impl<S: Sync> FromRequest<S> for Bytes {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        Self::up_to(MAX_BODY_BYTES, request.into_body()).await
    }
}

impl Bytes {
    pub async fn up_to<B>(limit: usize, mut source: B) -> Result<Self>
    where
        B: HttpBody<Data = bytes::Bytes, Error: Display> + Unpin,
    {
        let mut reading = pin!(async {
            let mut body = Vec::new();
            let mut length = 0;
            while length <= MAX_DISCARDED_BYTES
                && let Some(frame) = poll_fn(|task| Pin::new(&mut source).poll_frame(task)).await
            {
                let frame = frame
                    .map_err(|error| Error::invalid(format!("cannot read the body: {error}")))?;
                let chunk = frame.into_data().unwrap_or_default();
                length += chunk.len();
                if length <= limit {
                    body.extend_from_slice(&chunk);
                }
            }
            if length > limit {
                Err(Error::BodyTooLarge(limit))
            } else {
                Ok(Self(body))
            }
        });
        // Most bodies arrive with the headers, and need no timer.
        match futures::poll!(&mut reading) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => tokio::time::timeout(BODY_DEADLINE, reading)
                .await
                .unwrap_or(Err(Error::BodyTooSlow)),
        }
    }
}

/// A JSON object, whatever the content type says. No body is the empty object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Bytes(body) = Bytes::from_request(request, state).await?;
        Ok(Self(parse_object(&body)?))
    }
}

/// The path parameters, percent-decoded.
pub struct Params<const N: usize>(pub [String; N]);

impl<const N: usize, S: Sync> FromRequestParts<S> for Params<N> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let raw = parts
            .extensions
            .get::<Matched>()
            .into_iter()
            .flat_map(|matched| &matched.parameters);
        raw.map(|text| percent_decode_str(text).decode_utf8().map(String::from))
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .and_then(|values| values.try_into().ok())
            .map(Self)
            .ok_or_else(|| Error::invalid("the path is not UTF-8"))
    }
}

/// What the router has found out about a request.
#[derive(Clone)]
pub struct Matched {
    pub who: Option<Authenticated>,
    /// In the order of the path, still percent-encoded.
    pub parameters: Vec<String>,
}

/// A handler can extract it once.
impl<S: Sync> FromRequestParts<S> for Authenticated {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let who = parts
            .extensions
            .get_mut::<Matched>()
            .and_then(|matched| matched.who.take());
        Ok(who.ok_or_else(|| Fault::internal("a public route has no caller"))?)
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(|rejection| Error::invalid(rejection.body_text()))
    }
}
