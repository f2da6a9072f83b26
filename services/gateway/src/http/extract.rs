//! Reads the parts of a request, with failures in the gateway's own error form.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use skillgate_text::json::parse_object;
use skillgate_wire::{Fault, load::Held};

use super::strangers::Link;
use crate::{
    auth::Authenticated,
    error::{Error, Result},
};

pub const MAX_BODY_BYTES: usize = 10 << 20;

/// The body, which the router has read and held to its limits.
pub struct Bytes(pub Vec<u8>);

impl<S: Sync> FromRequest<S> for Bytes {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await;
        Ok(Self(body.map_err(Fault::internal)?.into()))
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
    pub link: Arc<Link>,
    /// What a large body counts for. A handler keeps it for work that outlasts the request.
    pub held: Option<Arc<Held>>,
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
