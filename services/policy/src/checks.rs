//! Decides calls: on cached rules first, and then the store confirms them and logs the answer in
//! one round trip.

pub mod judgement;
pub mod question;
mod receipts;
pub mod settlement;

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt};
use skillgate_proto::policy::{v1 as proto, v1::check_stream_response::Outcome};
use skillgate_telemetry::{metrics, propagation, propagation::Ids};
use skillgate_wire::{Answers, ErrorCode, Fault, Principal, Result};
use tonic::Status;
use tracing::Instrument;

use self::question::{Occasion, Question};
use crate::{
    Policy, audit, counters, limits,
    state::{Confirmed, Snapshot},
    store::Records,
};

impl Policy {
    pub(crate) async fn check(&self, request: proto::CheckRequest) -> Result<proto::CheckResponse> {
        let proto::CheckRequest {
            caller,
            session_id,
            call,
            instance,
            overrides,
            attempt,
        } = request;
        let calls = vec![call.ok_or_else(|| Fault::invalid("`call` is missing"))?];
        let batch = proto::CheckBatchRequest {
            caller,
            session_id,
            calls,
            instance,
            attempt,
        };
        Ok(proto::CheckResponse {
            verdict: self
                .decide_and_record(batch, Occasion::Check(overrides))
                .await?
                .pop(),
        })
    }

    pub(crate) async fn check_batch(
        &self,
        request: proto::CheckBatchRequest,
    ) -> Result<proto::CheckBatchResponse> {
        Ok(proto::CheckBatchResponse {
            verdicts: self
                .decide_and_record(request, Occasion::Check(Vec::new()))
                .await?,
        })
    }

    pub(crate) async fn decide_and_record(
        &self,
        request: proto::CheckBatchRequest,
        occasion: Occasion,
    ) -> Result<Vec<proto::Verdict>> {
        let who = Principal::new(request.caller)?;
        let started = Instant::now();
        Fault::check_limit(
            "calls",
            request.calls.len(),
            skillgate_wire::MAX_CALLS_PER_BATCH,
        )?;
        let question = Arc::new(Question {
            who,
            calls: request.calls,
            occasion,
            held: OnceLock::new(),
        });
        let who = &question.who;

        let mut attempt = receipts::valid(request.attempt)?;
        let mut is_counted = matches!(question.occasion, Occasion::Check(_));
        let id = &request.session_id;
        let is_meant = |snapshot: &Snapshot| {
            snapshot.admit(who).is_ok()
                && (request.instance.is_empty()
                    || request.instance == snapshot.session.stored.instance)
        };
        let (mut snapshot, mut lookup) = match self.state.cached(who.tenant(), id).filter(is_meant)
        {
            Some(snapshot) => (snapshot, "hit"),
            None => (Box::pin(self.state.reachable(who, id)).await?, "miss"),
        };
        for _ in 0..limits::ATTEMPTS {
            if !is_meant(&snapshot) {
                return Err(Fault::session_not_found(id));
            }
            let mut answers = question.answer(&snapshot).await?;
            // A query shows rules, so for it too the cache must not vouch for a caller who has since
            // lost the session.
            let is_recorded = !answers.records.is_empty() && !answers.are_queries;
            let receipt = attempt.as_ref().filter(|_| is_recorded);
            let receipt = receipt.map(|attempt| receipts::of(attempt, &answers.verdicts));
            let records = Records {
                are_checks: is_counted,
                receipt: receipt.as_ref(),
                ..audit::of_answers(&answers.records, &answers.verdicts)
            };
            match self.state.confirm(who.tenant(), &snapshot, records).await? {
                Confirmed::Recorded if answers.are_queries => return Ok(answers.verdicts),
                Confirmed::Recorded => {
                    audit::mirror::show(who, &snapshot.tenant, answers.records);
                    metrics::looked_up(lookup);
                    counters::count(who, &answers.verdicts, started);
                    return Ok(answers.verdicts);
                }
                Confirmed::Earlier(text) if receipts::adopt(&text, &mut answers.verdicts) => {
                    return Ok(answers.verdicts);
                }
                // The rules have changed since. The caller gets the new answer, so that is recorded too.
                Confirmed::Earlier(_) if attempt.as_ref().is_some_and(|it| it.is_repeat) => {
                    (attempt, is_counted) = (None, false);
                }
                Confirmed::Earlier(_) => return Err(receipts::superseded()),
                Confirmed::Stale(newer) => (snapshot, lookup) = (newer, "stale"),
            }
        }
        Err(limits::too_contended())
    }

    pub(crate) fn decide_stream(
        &self,
        requests: impl Stream<Item = Result<proto::CheckStreamRequest, Status>> + Send + 'static,
    ) -> Answers {
        let policy = Arc::new(self.clone());
        let answer = move |request: Result<proto::CheckStreamRequest, Status>| {
            let policy = policy.clone();
            async move { Ok(policy.decide_streamed(request?).await) }
        };
        let requests = requests.take_until(self.shutdown.clone().cancelled_owned());
        requests
            .map(answer)
            .buffer_unordered(limits::CHECKS_IN_FLIGHT)
            .boxed()
    }

    async fn decide_streamed(
        &self,
        request: proto::CheckStreamRequest,
    ) -> proto::CheckStreamResponse {
        let span = propagation::continued(
            tracing::debug_span!("policy.check", otel.kind = "server"),
            Some(&request.traceparent),
        );
        let ids = Ids::continuing(Some(&request.traceparent));
        let deciding = pin!(self.check(request.check.unwrap_or_default()));
        let deciding = ids.around(deciding).instrument(span);
        let answer = match request.timeout_ms {
            0 => deciding.await,
            millis => tokio::time::timeout(Duration::from_millis(millis.into()), deciding)
                .await
                .unwrap_or_else(|_| {
                    Err(Fault::new(
                        ErrorCode::Timeout,
                        format!("no decision within {millis} ms"),
                    ))
                }),
        };
        let outcome = match answer {
            Ok(response) => response.verdict.map(Outcome::Verdict),
            Err(fault) => Some(Outcome::Failure(fault.into())),
        };
        proto::CheckStreamResponse {
            request_id: request.request_id,
            outcome,
        }
    }
}
