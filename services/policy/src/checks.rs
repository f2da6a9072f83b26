//! Decides calls: on cached rules first, and then the store confirms them and logs the answer in
//! one round trip.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt};
use serde_json::Value;
use skillgate_engine::{Call, Disk, Verdict, decide};
use skillgate_proto::policy::{v1 as proto, v1::check_stream_response::Outcome};
use skillgate_telemetry::{metrics, propagation, propagation::Ids};
use skillgate_wire::{
    Answers, ErrorCode, Fault, LARGE_INPUT_BYTES, Principal, Result, apply_overrides, convert,
    is_unrecorded, off_thread_if,
};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use crate::{Policy, audit, counters, input, limits, state::Snapshot};

type Judge = fn(&skillgate_engine::Policy<'_>, &Call<'_>) -> Verdict;

/// A call whose input is known to be JSON.
pub struct ReadCall {
    call: proto::Call,
    input: Value,
    disk: Option<Disk>,
}

impl Policy {
    pub(crate) async fn check(&self, request: proto::CheckRequest) -> Result<proto::CheckResponse> {
        let proto::CheckRequest {
            caller,
            session_id,
            call,
            instance,
            overrides,
        } = request;
        let calls = vec![call.ok_or_else(|| Fault::invalid("`call` is missing"))?];
        let batch = proto::CheckBatchRequest {
            caller,
            session_id,
            calls,
            instance,
        };
        Ok(proto::CheckResponse {
            verdict: self
                .decide_and_record(batch, decide, identified, &overrides)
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
                .decide_and_record(request, decide, identified, &[])
                .await?,
        })
    }

    /// `conclude`, and then the overrides, turn what `judge` says into the answer that is recorded and
    /// returned.
    pub(crate) async fn decide_and_record(
        &self,
        request: proto::CheckBatchRequest,
        judge: Judge,
        conclude: impl Fn(Verdict) -> proto::Verdict,
        overrides: &[proto::Override],
    ) -> Result<Vec<proto::Verdict>> {
        let who = Principal::new(request.caller)?;
        let started = Instant::now();
        Fault::check_limit(
            "calls",
            request.calls.len(),
            skillgate_wire::MAX_CALLS_PER_BATCH,
        )?;
        let bytes = request
            .calls
            .iter()
            .map(|call| call.input_json.len() + call.disk_json.len());
        let large = bytes.sum::<usize>() > LARGE_INPUT_BYTES;
        let calls: Arc<[ReadCall]> =
            off_thread_if(large, || request.calls.into_iter().map(read_call).collect()).await?;

        let id = &request.session_id;
        let is_meant = |snapshot: &Snapshot| {
            snapshot.admit(&who).is_ok()
                && (request.instance.is_empty()
                    || request.instance == snapshot.session.stored.instance)
        };
        let (mut snapshot, mut lookup) = match self.state.cached(who.tenant(), id).filter(is_meant)
        {
            Some(snapshot) => (snapshot, "hit"),
            None => (Box::pin(self.state.admitted(&who, id)).await?.0, "miss"),
        };
        for _ in 0..limits::ATTEMPTS {
            if !is_meant(&snapshot) {
                return Err(Fault::session_not_found(id));
            }
            let state = snapshot.clone();
            let to_decide = calls.clone();
            let verdicts =
                off_thread_if(large, move || decide_all(&state, judge, &to_decide)).await?;
            if verdicts.iter().any(|verdict| verdict.disk_query.is_some()) {
                // The query shows rules, so the cache must not vouch for a caller who has since
                // lost the session.
                match self.state.confirm(who.tenant(), &snapshot, &[]).await? {
                    None => {
                        return Ok(verdicts
                            .into_iter()
                            .map(|it| convert::query_to_proto(&it.disk_query.unwrap_or_default()))
                            .collect());
                    }
                    Some(newer) => snapshot = newer,
                }
                continue;
            }
            let mut verdicts: Vec<_> = verdicts.into_iter().map(&conclude).collect();
            let record = |(read, verdict): (&ReadCall, &mut proto::Verdict)| {
                apply_overrides(verdict, overrides);
                (!is_unrecorded(verdict, overrides)).then(|| {
                    audit::decision::record(&who, &snapshot, &read.call, &read.input, verdict)
                })
            };
            let records: Vec<_> = calls.iter().zip(&mut verdicts).filter_map(record).collect();
            match self
                .state
                .confirm(who.tenant(), &snapshot, &records)
                .await?
            {
                None => {
                    audit::mirror::show(&who, &snapshot.tenant, records);
                    metrics::looked_up(lookup);
                    counters::count(&who, &verdicts, started);
                    return Ok(verdicts);
                }
                Some(newer) => (snapshot, lookup) = (newer, "stale"),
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

pub fn identified(verdict: Verdict) -> proto::Verdict {
    convert::verdict_to_proto(verdict, Uuid::new_v4().to_string())
}

pub fn read_call(call: proto::Call) -> Result<ReadCall> {
    if call.tool.is_empty() {
        return Err(Fault::invalid("`tool` is empty"));
    }
    Fault::check_limit("bytes of tool name", call.tool.len(), limits::NAME_BYTES)?;
    Fault::check_limit(
        "bytes of tool call id",
        call.tool_call_id.len(),
        limits::NAME_BYTES,
    )?;
    Fault::check_limit("bytes of `cwd`", call.cwd.len(), limits::PATH_BYTES)?;
    let input = input::read(&call.input_json)?;
    Fault::check_limit("bytes of `disk`", call.disk_json.len(), limits::DISK_BYTES)?;
    Ok(ReadCall {
        disk: convert::disk_of(&call)?,
        call,
        input,
    })
}

pub fn decide_all(snapshot: &Snapshot, judge: Judge, calls: &[ReadCall]) -> Result<Vec<Verdict>> {
    snapshot.with_policy(|policy| {
        let decide_one = |ReadCall { call, input, disk }: &ReadCall| {
            let mut facts = convert::call_of(call, input);
            facts.disk = disk.as_ref();
            judge(policy, &facts)
        };
        limits::within(limits::BATCH_TIME, calls, decide_one)
    })
}
