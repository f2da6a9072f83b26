//! Counting the decision log.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use skillgate_wire::{ErrorCode, convert};

use super::{decisions, *};

const MINUTE_MILLIS: u64 = 60 * 1000;
const HOUR_MILLIS: u64 = 60 * MINUTE_MILLIS;
const MAX_PERIODS: usize = 100_000;
const LISTED_KINDS: usize = 50;
/// Past twice this many kinds of ask, only this many of the most frequent are counted further.
const COUNTED_KINDS: usize = 5_000;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Count all the decisions that match: in total, over time, and by kind of ask.
#[utoipa::path(get, path = "/decisions/summary", tag = "decisions", params(RecordFilter),
    responses((status = 200, description = "The counts", body = Summary)))]
pub async fn summarize_decisions(
    State(app): Shared,
    who: Authenticated,
    Query(filter): Query<RecordFilter>,
) -> Result<Json<Summary>> {
    let intervals = [
        ("minute", MINUTE_MILLIS),
        ("hour", HOUR_MILLIS),
        ("day", 24 * HOUR_MILLIS),
    ];
    let period_millis = decisions::choice("interval", &filter.interval, &intervals)?;
    let mut wanted = decisions::request(&who, filter)?;
    wanted.cursor.clear();
    let began = Instant::now();
    let mut totals = Counts::default();
    let (mut periods, mut asks) = (BTreeMap::<_, Counts>::new(), HashMap::<_, u64>::new());
    let complete_since = loop {
        let request = Request::new(proto::SummarizeDecisionsRequest {
            caller: who.caller(),
            filter: Some(wanted.clone()),
            period_millis: period_millis.unwrap_or(HOUR_MILLIS),
        });
        let part = app
            .core
            .policy()?
            .decisions
            .summarize_decisions(request)
            .await?
            .into_inner();
        for counted in part.periods {
            let decision = convert::decision_or_deny(counted.decision());
            totals.add(decision, counted.count);
            periods
                .entry(counted.start_millis)
                .or_default()
                .add(decision, counted.count);
        }
        Fault::check_limit("periods in a summary", periods.len(), MAX_PERIODS)?;
        for counted in part.asks {
            *asks.entry(counted.kind).or_default() += counted.count;
        }
        if asks.len() > 2 * COUNTED_KINDS {
            asks = most_frequent(asks, COUNTED_KINDS).collect();
        }
        wanted.cursor = part.next_cursor;
        if wanted.cursor.is_empty() {
            break part.complete_since.and_then(rfc3339);
        }
        if began.elapsed() > TIME_LIMIT {
            let message = format!(
                "counting takes over {TIME_LIMIT:?}; ask for less with `since`, or without `text`"
            );
            return Err(Fault::new(ErrorCode::LimitExceeded, message).into());
        }
    };
    let period = |(millis, counts)| Period {
        start: rfc3339(convert::timestamp_from_millis(millis)).unwrap_or_default(),
        counts,
    };
    let frequent = most_frequent(asks, LISTED_KINDS);
    Ok(Json(Summary {
        totals,
        over_time: periods.into_iter().map(period).collect(),
        frequent_asks: frequent
            .map(|(kind, count)| FrequentAsk { kind, count })
            .collect(),
        complete_since,
    }))
}

fn most_frequent(asks: HashMap<String, u64>, limit: usize) -> impl Iterator<Item = (String, u64)> {
    let mut ranked = Vec::from_iter(asks.into_iter().map(|(kind, count)| (Reverse(count), kind)));
    ranked.sort_unstable();
    ranked
        .into_iter()
        .take(limit)
        .map(|(Reverse(count), kind)| (kind, count))
}
