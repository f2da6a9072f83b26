//! Reads the audit trail: in pages, backwards from its end or forwards from a position.

mod archiver;
mod choices;
mod reader;
mod scan;
mod summary;

use std::time::{Duration, Instant};

use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, Principal, Result, clock, convert};

pub use self::archiver::Archiver;
use self::reader::Reader;
use crate::{Policy, filter::Filter, limits, state::stored, store::LogPosition};

/// A page ends with the first record that takes it past this size.
const PAGE_BYTES: usize = 1 << 20;
/// The same two limits, for a replay.
const REPLAY_PAGE: (usize, usize) = (5_000, 2 << 20);
/// A page ends once this much has been read, whether or not it matched.
const SCANNED_BYTES: usize = 16 << 20;
const SCANNING_TIME: Duration = Duration::from_secs(2);

/// The part of the log that a request is about.
struct Span {
    since: u64,
    until: Option<LogPosition>,
    cursor: Option<LogPosition>,
    /// Records before this have expired, though the store trims by age only now and then.
    cutoff: u64,
    /// The request asked for records from before that.
    is_cut: bool,
}

impl Policy {
    pub(crate) async fn list_decisions(
        &self,
        mut request: ListDecisionsRequest,
    ) -> Result<ListDecisionsResponse> {
        let who = Principal::new(request.caller.take())?;
        let filter = Filter::new(&who, request)?;
        let request = &filter.wanted;
        let (page_size, page_bytes) = match request.for_replay {
            true => REPLAY_PAGE,
            false => (skillgate_wire::page_size(request.page_size)?, PAGE_BYTES),
        };
        let span = self.span(request)?;
        let Span {
            since,
            until,
            cursor,
            ..
        } = span;
        let after = position(&request.after)
            .map_err(|_| Fault::invalid("`after` is not a record's position, or 0-0"))?;
        let mut reader = self.reader(&who, &filter, page_size + 1).await?;

        // The last position that was dealt with.
        let mut reached = match after {
            Some(after) => cursor.or(Some(after)).max(LogPosition::last_before(since)),
            None => cursor.into_iter().chain(until).min(),
        };
        let is_late = |position| until.is_some_and(|until| position >= until);
        let mut decisions = Vec::new();
        let mut bytes = 0;
        let mut newest = None;
        let mut has_more = true;
        let mut effort = Effort::new();
        'scan: while has_more && !effort.is_spent() {
            let piece = match after.and(reached) {
                Some(reached) => reader.after(reached).await?,
                None => reader.before(reached, since).await?,
            };
            for (position, body) in piece.entries {
                effort.count(&body);
                if is_late(position) {
                    has_more = false;
                    break 'scan;
                }
                if let Some(mut record) = filter.apply(stored::decode(&body)?) {
                    if decisions.len() == page_size || bytes > page_bytes {
                        break 'scan;
                    }
                    record.decided_at = Some(convert::timestamp_from_millis(position.millis));
                    record.position = position.to_string();
                    record.facts.take_if(|_| !request.for_replay);
                    decisions.push(record);
                    bytes += body.len();
                }
                reached = Some(position);
                newest = newest.or(Some(position));
            }
            let has_overshot = after.and(piece.reached).is_some_and(is_late);
            reached = piece.reached.filter(|_| !has_overshot).or(reached);
            has_more = !piece.is_last && !has_overshot;
        }
        if !request.for_replay {
            reader.add_choices(&mut decisions).await?;
        }
        let resume_after = match after {
            Some(_) => reached,
            None => newest.filter(|_| cursor.is_none() && (has_more || !decisions.is_empty())),
        };
        Ok(ListDecisionsResponse {
            decisions,
            next_cursor: text(reached.filter(|_| has_more)),
            resume_after: text(resume_after),
            complete_since: self.complete_since(&reader, &span).await?,
        })
    }

    fn span(&self, request: &ListDecisionsRequest) -> Result<Span> {
        let max_age = clock::millis(self.config().decision_log.max_age());
        let cutoff = clock::now_millis().saturating_sub(max_age);
        let asked = request.since.map(convert::millis_from_timestamp);
        let until = request.until.map(convert::millis_from_timestamp);
        Ok(Span {
            since: asked.unwrap_or(0).max(cutoff),
            until: until.map(LogPosition::first_of),
            cursor: position(&request.cursor).map_err(|_| limits::invalid_cursor())?,
            cutoff,
            is_cut: asked.is_some_and(|asked| asked < cutoff),
        })
    }

    async fn reader<'a>(
        &'a self,
        who: &'a Principal,
        filter: &'a Filter,
        wanted: usize,
    ) -> Result<Reader<'a>> {
        self.state.admitted_tenant(who).await?;
        Reader::new(
            &*self.store,
            self.archive.as_deref(),
            who.tenant(),
            filter,
            wanted,
        )
        .await
    }

    async fn complete_since(
        &self,
        reader: &Reader<'_>,
        span: &Span,
    ) -> Result<Option<prost_types::Timestamp>> {
        // What has expired leaves no trace, so a question about that time is told so either way.
        let expired = span.is_cut.then_some(span.cutoff);
        let emptied = self.state.witness.as_ref().and_then(|it| it.emptied_at());
        let lost = expired.max(emptied.filter(|at| *at > span.cutoff));
        let since = reader.complete_since(span.cutoff).await?.max(lost);
        Ok(since.map(convert::timestamp_from_millis))
    }
}

/// How much one request has read.
struct Effort {
    records: usize,
    bytes: usize,
    began: Instant,
}

impl Effort {
    fn new() -> Self {
        Self {
            records: 0,
            bytes: 0,
            began: Instant::now(),
        }
    }

    fn count(&mut self, body: &[u8]) {
        self.records += 1;
        self.bytes += body.len();
    }

    fn is_spent(&self) -> bool {
        self.records >= limits::SCANNED_PER_PAGE
            || self.bytes >= SCANNED_BYTES
            || self.began.elapsed() > SCANNING_TIME
    }
}

fn position(text: &str) -> Result<Option<LogPosition>, std::num::ParseIntError> {
    Some(text)
        .filter(|text| !text.is_empty())
        .map(str::parse)
        .transpose()
}

fn text(position: Option<LogPosition>) -> String {
    position.map(|it| it.to_string()).unwrap_or_default()
}
