//! Takes in a request's body within its tenant's share of memory, or gets rid of a refused one.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::stream;
use skillgate_wire::{Principal, load::Held};
use tokio::{sync::oneshot, time::timeout};

use super::{admission::Access, strangers::Link};
use crate::{
    error::{Error, Result},
    quotas::large::{weigh, weight},
};

const BODY_DEADLINE: Duration = Duration::from_secs(30);

/// What is kept of a refused body, and how long that may take to arrive.
const START_BYTES: usize = 4 << 10;
const START_DEADLINE: Duration = Duration::from_secs(2);
/// This much more is read and dropped, since a client that is cut off while sending may never see
/// the refusal.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Upload {
    pub bytes: Vec<u8>,
    /// `None` for a small body.
    pub held: Option<Held>,
}

impl Upload {
    /// A body that states its length is refused before any of it is read.
    pub async fn receive(
        &mut self,
        who: &Principal,
        access: &Access,
        body: &mut Body,
    ) -> Result<()> {
        let mut reading = pin!(async {
            let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
            self.allow(who, access, stated)?;
            self.bytes.reserve_exact(stated);
            while let Some(chunk) = next_chunk(body).await? {
                self.bytes.extend_from_slice(&chunk);
                if self.bytes.len() > stated {
                    self.allow(who, access, self.bytes.len())?;
                }
            }
            Ok(())
        });
        // Most bodies arrive with the headers, and need no timer.
        match futures::poll!(&mut reading) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => timeout(BODY_DEADLINE, reading)
                .await
                .unwrap_or(Err(Error::BodyTooSlow)),
        }
    }

    fn allow(&mut self, who: &Principal, access: &Access, bytes: usize) -> Result<()> {
        let limit = access.max_body_bytes();
        if bytes > limit {
            return Err(Error::BodyTooLarge(limit));
        }
        let weight = weight(bytes, 0);
        if weight > 0 {
            let memory = access.lane.for_role(who.role()).memory();
            let held = self
                .held
                .get_or_insert_with(|| memory.nothing_yet(who.tenant()));
            held.resize(weight)?;
        }
        Ok(())
    }

    /// Also counts the trees that will be built from it.
    pub fn count_values(&mut self, inputs: &[&str]) -> Result<()> {
        if let Some(held) = &mut self.held {
            held.resize(weigh(&self.bytes, inputs)?)?;
        }
        Ok(())
    }

    /// Returns only the start of the body. The `rest` is dropped as it arrives, while the refusal is
    /// already on its way.
    pub fn discard(self, mut rest: Body, link: &Link) -> Body {
        let mut start = Vec::new();
        keep_start(&mut start, &self.bytes);
        let Some(permit) = link.refusal().filter(|_| !rest.is_end_stream()) else {
            return start.into();
        };
        let (sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            let _permit = permit;
            let starting = async {
                while start.len() < START_BYTES
                    && let Ok(Some(chunk)) = next_chunk(&mut rest).await
                {
                    keep_start(&mut start, &chunk);
                }
            };
            timeout(START_DEADLINE, starting).await.ok();
            sender.send(start).ok();
            let dropping = async {
                let mut length = 0;
                while length <= MAX_DISCARDED_BYTES
                    && let Ok(Some(chunk)) = next_chunk(&mut rest).await
                {
                    length += chunk.len();
                }
            };
            timeout(BODY_DEADLINE, dropping).await.ok();
        });
        Body::from_stream(stream::once(receiver))
    }
}

fn keep_start(start: &mut Vec<u8>, more: &[u8]) {
    start.extend(more.iter().take(START_BYTES - start.len()));
}

async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>> {
    let frame = poll_fn(|task| Pin::new(&mut *body).poll_frame(task)).await;
    let frame = frame
        .transpose()
        .map_err(|error| Error::invalid(format!("cannot read the body: {error}")))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
