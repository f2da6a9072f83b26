//! Counts a large reply against its tenant's share of memory until it has been sent, since a client
//! may never read it.

use std::sync::Arc;

use axum::{
    body::{Body, HttpBody},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::TryStreamExt;
use skillgate_wire::{Fault, load::Held};

use crate::{error::Error, quotas::large::MEMORY};

const SMALL_BYTES: usize = 16 << 10;
/// Up to this size a listing is sent even if the share is just used, so that a person can see what to
/// stop.
const USUAL_BYTES: usize = 1 << 20;
/// The buffer that a reply was written to doubled as it grew.
const COPIES: usize = 2;

/// The connection drops it once the socket has taken its last byte.
struct Unsent {
    bytes: Bytes,
    _held: Held,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `None` for a stream.
pub fn is_large(response: &Response) -> Option<bool> {
    Some(response.size_hint().exact()? > SMALL_BYTES as u64)
}

/// For a reply that is in memory. Only that of a request which changed nothing may be refused.
pub async fn count(tenant: &str, may_refuse: bool, response: Response) -> Response {
    let (head, body) = response.into_parts();
    let bytes = match axum::body::to_bytes(body, usize::MAX).await {
        Ok(bytes) => bytes,
        Err(error) => return Error::from(Fault::internal(error)).into_response(),
    };
    let mut held = MEMORY.nothing_yet(tenant);
    let mut fit = || match bytes.len() {
        // Many listings may have been admitted before the first of them was counted.
        ..=USUAL_BYTES => MEMORY.check_overdraft(tenant),
        length => held.resize(COPIES * length),
    };
    if may_refuse && let Err(fault) = fit() {
        return Error::from(fault).into_response();
    }
    Response::from_parts(head, until_sent(bytes, held).into())
}

/// For a stream during which the request is still being worked on.
pub fn count_stream(tenant: &str, request: Option<Arc<Held>>, response: Response) -> Response {
    let tenant = tenant.to_owned();
    let count = move |chunk: Bytes| {
        let _request = &request;
        match chunk.len() {
            ..=SMALL_BYTES => chunk,
            _ => until_sent(chunk, MEMORY.nothing_yet(&tenant)),
        }
    };
    response.map(|body| Body::from_stream(body.into_data_stream().map_ok(count)))
}

fn until_sent(bytes: Bytes, mut held: Held) -> Bytes {
    held.insist(COPIES * bytes.len());
    Bytes::from_owner(Unsent { bytes, _held: held })
}
