//! Multiplexes concurrent checks onto one stream to a replica.

use std::{collections::HashMap, sync::Arc};

use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use skillgate_proto::policy::v1::{
    CheckRequest, CheckStreamRequest, CheckStreamResponse, Verdict, check_stream_response::Outcome,
    decision_service_client::DecisionServiceClient,
};
use skillgate_telemetry::propagation;
use skillgate_wire::{Fault, let_others_catch_up};
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Status, transport::Channel};

use super::CHECK_DEADLINE;
use crate::{MAX_MESSAGE_BYTES, ServiceToken};

/// Checks waiting to be written. Further ones wait for room, until their deadline.
const QUEUE: usize = 1024;

type Reply = oneshot::Sender<Result<Verdict, Status>>;

/// The stream to one replica. It opens on first use, and again after it has ended.
#[derive(Default)]
pub(super) struct CheckStream {
    link: Mutex<Option<Arc<Link>>>,
}

struct Link {
    outbox: mpsc::Sender<CheckStreamRequest>,
    waiting: Arc<Mutex<Waiting>>,
}

#[derive(Default)]
struct Waiting {
    replies: HashMap<u64, Reply>,
    last_id: u64,
    ended: Option<Status>,
}

impl CheckStream {
    pub(super) async fn check(
        &self,
        channel: &Channel,
        token: &ServiceToken,
        request: &Request<CheckRequest>,
        check: CheckRequest,
    ) -> Result<Verdict, Status> {
        let link = self.live_link(channel, token);
        let (reply, answer) = oneshot::channel();
        let ticket = Ticket::take(&link.waiting, reply)?;
        let given = || {
            Some(
                request
                    .metadata()
                    .get(propagation::HEADER)?
                    .to_str()
                    .ok()?
                    .to_owned(),
            )
        };
        let message = CheckStreamRequest {
            request_id: ticket.id,
            check: Some(check),
            timeout_ms: CHECK_DEADLINE.as_millis().try_into().unwrap_or(u32::MAX),
            traceparent: propagation::current().or_else(given).unwrap_or_default(),
        };
        // If the stream has ended, the reason arrives as the answer.
        link.outbox.send(message).await.ok();
        answer.await.unwrap_or_else(|_| Err(stream_ended()))
    }

    fn live_link(&self, channel: &Channel, token: &ServiceToken) -> Arc<Link> {
        let mut current = self.link.lock();
        if let Some(link) = current
            .as_ref()
            .filter(|link| link.waiting.lock().ended.is_none())
        {
            return Arc::clone(link);
        }
        let (outbox, messages) = mpsc::channel(QUEUE);
        let waiting = Arc::<Mutex<Waiting>>::default();
        tokio::spawn(run(
            channel.clone(),
            token.sign(in_bursts(messages)),
            waiting.clone(),
        ));
        Arc::clone(current.insert(Arc::new(Link { outbox, waiting })))
    }
}

/// A check's place among the waiting, given up when its caller stops waiting.
struct Ticket<'a> {
    waiting: &'a Mutex<Waiting>,
    id: u64,
}

impl<'a> Ticket<'a> {
    fn take(waiting: &'a Mutex<Waiting>, reply: Reply) -> Result<Self, Status> {
        let mut state = waiting.lock();
        if let Some(status) = &state.ended {
            return Err(status.clone());
        }
        state.last_id += 1;
        let id = state.last_id;
        state.replies.insert(id, reply);
        Ok(Self { waiting, id })
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.waiting.lock().replies.remove(&self.id);
    }
}

/// The first check after a pause waits for those right behind it, so that one system call carries
/// them all.
fn in_bursts(queue: mpsc::Receiver<CheckStreamRequest>) -> impl Stream<Item = CheckStreamRequest> {
    stream::unfold(queue, async |mut queue| {
        if let Ok(next) = queue.try_recv() {
            return Some((next, queue));
        }
        let first = queue.recv().await?;
        let_others_catch_up().await;
        Some((first, queue))
    })
    .fuse()
}

async fn run(
    channel: Channel,
    messages: Request<impl Stream<Item = CheckStreamRequest> + Send + 'static>,
    waiting: Arc<Mutex<Waiting>>,
) {
    let relay = async {
        let mut client =
            DecisionServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut answers = client.check_stream(messages).await?.into_inner();
        while let Some(answer) = answers.message().await? {
            deliver(&waiting, answer);
        }
        Ok(())
    };
    let status = relay.await.err().unwrap_or_else(stream_ended);
    let mut state = waiting.lock();
    for (_, reply) in state.replies.drain() {
        reply.send(Err(status.clone())).ok();
    }
    state.ended = Some(status);
}

fn deliver(waiting: &Mutex<Waiting>, answer: CheckStreamResponse) {
    let Some(reply) = waiting.lock().replies.remove(&answer.request_id) else {
        return;
    };
    let outcome = match answer.outcome {
        Some(Outcome::Verdict(verdict)) => Ok(verdict),
        Some(Outcome::Failure(failure)) => Err(Fault::from(failure).into()),
        None => Err(Status::internal("the answer has no outcome")),
    };
    reply.send(outcome).ok();
}

fn stream_ended() -> Status {
    Status::unavailable("the check stream ended")
}
