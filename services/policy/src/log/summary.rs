//! Counts the decisions that pass a filter, a part of the log at a time.

use std::collections::{BTreeMap, HashMap};

use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, Principal, Result};

use super::{Effort, text};
use crate::{
    Policy,
    filter::{Filter, is_outcome, kind_of_ask},
    limits,
    state::stored,
};

const LEAST_PERIOD_MILLIS: u64 = 60_000;

impl Policy {
    pub(crate) async fn summarize_decisions(
        &self,
        request: SummarizeDecisionsRequest,
    ) -> Result<SummarizeDecisionsResponse> {
        let who = Principal::new(request.caller)?;
        let mut wanted = request.filter.unwrap_or_default();
        wanted.kinds.clear();
        let filter = Filter::new(&who, wanted)?;
        let period = request.period_millis;
        if !(LEAST_PERIOD_MILLIS..=u32::MAX.into()).contains(&period) {
            return Err(Fault::invalid("a period is from a minute to 49 days long"));
        }
        let span = self.span(&filter.wanted)?;
        let mut reader = self.reader(&who, &filter, limits::SCANNED_PER_PAGE).await?;

        let mut summary = SummarizeDecisionsResponse::default();
        let (mut periods, mut asks) = (BTreeMap::<_, u64>::new(), HashMap::<_, u64>::new());
        let mut reached = span.cursor.into_iter().chain(span.until).min();
        let (mut effort, mut has_more) = (Effort::new(), true);
        while has_more && !effort.is_spent() && summary.periods.is_empty() {
            let window = reader.window(reached, span.since);
            let piece = match window.filter(|_| filter.wanted.text.is_empty()) {
                Some((archive, range, rest)) => {
                    (summary.periods, summary.asks) =
                        archive.count(who.tenant(), &filter, range, period).await?;
                    rest
                }
                None => reader.before(reached, span.since).await?,
            };
            for (position, body) in piece.entries {
                effort.count(&body);
                reached = Some(position);
                if let Some(record) = filter
                    .apply(stored::decode(&body)?)
                    .filter(|it| !is_outcome(it))
                {
                    let decision = record.verdict.as_ref().map_or(0, |it| it.decision);
                    *periods
                        .entry((position.millis / period * period, decision))
                        .or_default() += 1;
                    if let Some(kind) = kind_of_ask(&record) {
                        *asks.entry(kind).or_default() += 1;
                    }
                }
            }
            reached = piece.reached.or(reached);
            has_more = !piece.is_last;
        }
        let of_period = |((start_millis, decision), count)| PeriodCount {
            start_millis,
            decision,
            count,
        };
        summary.periods.extend(periods.into_iter().map(of_period));
        summary.asks.extend(
            asks.into_iter()
                .map(|(kind, count)| AskCount { kind, count }),
        );
        summary.next_cursor = text(reached.filter(|_| has_more));
        summary.complete_since = self.complete_since(&reader, &span).await?;
        Ok(summary)
    }
}
