//! All of Skillgate's metrics. Label values come from small fixed sets, and never name a tenant.

use std::{cell::RefCell, sync::LazyLock, time::Duration};

use opentelemetry::{
    KeyValue,
    metrics::{BoundCounter, BoundHistogram, Counter, Gauge, Histogram, UpDownCounter},
};
use opentelemetry_prometheus::PrometheusExporter;
use prometheus::{Registry, TextEncoder};

use crate::StartError;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const SECONDS: [f64; 14] = [
    0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0,
    2.5,
];

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::new);
static INSTRUMENTS: LazyLock<Instruments> = LazyLock::new(Instruments::new);

thread_local! {
    static SERIES_CACHE: RefCell<Series> = RefCell::default();
}

/// A per-thread cache of the series that every check updates. Looking them up by label would cost
/// 6% of a check.
#[derive(Default)]
struct Series {
    decisions: Vec<((&'static str, &'static str), BoundCounter<u64>)>,
    check_duration: Vec<(&'static str, BoundHistogram<f64>)>,
    cache_lookups: Vec<(&'static str, BoundCounter<u64>)>,
    requests: Vec<((&'static str, u16), BoundCounter<u64>)>,
}

fn with_series<L: PartialEq, S>(
    met: &mut Vec<(L, S)>,
    labels: L,
    bind: impl FnOnce() -> S,
    record: impl FnOnce(&S),
) {
    if let Some((_, series)) = met.iter().find(|(known, _)| *known == labels) {
        return record(series);
    }
    let series = bind();
    record(&series);
    met.push((labels, series));
}

struct Instruments {
    decisions: Counter<u64>,
    check_duration: Histogram<f64>,
    prompts_spared: Counter<u64>,
    open_approvals: UpDownCounter<i64>,
    cache_lookups: Counter<u64>,
    compilations: Counter<u64>,
    store_errors: Counter<u64>,
    store_filled: Gauge<f64>,
    tenants_with_lost_rules: Gauge<u64>,
    archive_lag: Gauge<f64>,
    webhook_failures: Counter<u64>,
    requests: Counter<u64>,
    config_reloads: Counter<u64>,
}

impl Instruments {
    fn new() -> Self {
        let meter = opentelemetry::global::meter("skillgate");
        let counter = |name, description| {
            meter
                .u64_counter(name)
                .with_description(description)
                .build()
        };
        Self {
            decisions: counter(
                "skillgate.decisions",
                "Answers that were recorded, by verdict and door.",
            ),
            check_duration: meter
                .f64_histogram("skillgate.check.duration")
                .with_description(
                    "Time to decide and record a check or a batch, the store included.",
                )
                .with_unit("s")
                .with_boundaries(SECONDS.to_vec())
                .build(),
            prompts_spared: counter(
                "skillgate.prompts_spared",
                "Allows that name a skill's or a user's grant.",
            ),
            open_approvals: meter
                .i64_up_down_counter("skillgate.open_approvals")
                .with_description("Calls that wait for a person on this gateway.")
                .build(),
            cache_lookups: counter(
                "skillgate.cache_lookups",
                "Checks, by what the cache of compiled rules held.",
            ),
            compilations: counter(
                "skillgate.compilations",
                "Times that a tenant's or a session's rules were compiled.",
            ),
            store_errors: counter(
                "skillgate.store_errors",
                "Requests to Redis that failed or timed out.",
            ),
            store_filled: meter
                .f64_gauge("skillgate.store_filled")
                .with_description("The share of `maxmemory` that the fullest Redis master uses.")
                .build(),
            tenants_with_lost_rules: meter
                .u64_gauge("skillgate.tenants_with_lost_rules")
                .with_description("Tenants whose checks are refused, as Redis lost their rules.")
                .build(),
            archive_lag: meter
                .f64_gauge("skillgate.archive_lag")
                .with_description("Time since the archive last had every record of the log.")
                .with_unit("s")
                .build(),
            webhook_failures: counter(
                "skillgate.webhook_failures",
                "Attempts to announce a request for approval that failed.",
            ),
            requests: counter(
                "skillgate.requests",
                "HTTP requests to the gateway, by route and status.",
            ),
            config_reloads: counter(
                "skillgate.config_reloads",
                "Changes of the configuration file, by outcome.",
            ),
        }
    }
}

pub(crate) fn reader() -> Result<PrometheusExporter, StartError> {
    let exporter = opentelemetry_prometheus::exporter()
        .with_registry(REGISTRY.clone())
        .scope_info_enabled(false);
    exporter.build().map_err(StartError::library)
}

/// Starts the alerting metrics at zero, since Prometheus sees no increase in a series' first value.
pub(crate) fn announce() {
    INSTRUMENTS.store_errors.add(0, &[]);
    INSTRUMENTS.open_approvals.add(0, &[]);
    INSTRUMENTS.webhook_failures.add(0, &[]);
    INSTRUMENTS
        .config_reloads
        .add(0, &[KeyValue::new("result", "failed")]);
}

/// All figures, in Prometheus's text format.
pub fn render() -> String {
    TextEncoder::new()
        .encode_to_string(&REGISTRY.gather())
        .unwrap_or_default()
}

pub fn decided(verdict: &'static str, door: &'static str) {
    let bind = || {
        INSTRUMENTS.decisions.bind(&[
            KeyValue::new("door", door),
            KeyValue::new("verdict", verdict),
        ])
    };
    SERIES_CACHE.with_borrow_mut(|met| {
        with_series(&mut met.decisions, (verdict, door), bind, |series| {
            series.add(1)
        })
    });
}

pub fn checked(door: &'static str, took: Duration) {
    let bind = || {
        INSTRUMENTS
            .check_duration
            .bind(&[KeyValue::new("door", door)])
    };
    let record = |series: &BoundHistogram<f64>| series.record(took.as_secs_f64());
    SERIES_CACHE.with_borrow_mut(|met| with_series(&mut met.check_duration, door, bind, record));
}

pub fn prompt_spared() {
    INSTRUMENTS.prompts_spared.add(1, &[]);
}

/// `result` is `hit`, `miss` or `stale`.
pub fn looked_up(result: &'static str) {
    let bind = || {
        INSTRUMENTS
            .cache_lookups
            .bind(&[KeyValue::new("result", result)])
    };
    SERIES_CACHE.with_borrow_mut(|met| {
        with_series(&mut met.cache_lookups, result, bind, |series| series.add(1))
    });
}

/// `scope` is `tenant` or `session`.
pub fn compiled(scope: &'static str) {
    INSTRUMENTS
        .compilations
        .add(1, &[KeyValue::new("scope", scope)]);
}

pub fn store_failed() {
    INSTRUMENTS.store_errors.add(1, &[]);
}

pub fn store_filled(share: f64) {
    INSTRUMENTS.store_filled.record(share, &[]);
}

pub fn tenants_with_lost_rules(count: usize) {
    INSTRUMENTS
        .tenants_with_lost_rules
        .record(count as u64, &[]);
}

pub fn archive_lag(lag: Duration) {
    INSTRUMENTS.archive_lag.record(lag.as_secs_f64(), &[]);
}

pub fn webhook_failed() {
    INSTRUMENTS.webhook_failures.add(1, &[]);
}

/// `route` is the router's pattern, never the path that was asked for.
pub fn answered(route: &str, status: u16) {
    INSTRUMENTS.requests.add(1, &request_labels(route, status));
}

/// As [`answered`], but cached, for the few hot routes.
pub fn answered_often(route: &'static str, status: u16) {
    let bind = || INSTRUMENTS.requests.bind(&request_labels(route, status));
    SERIES_CACHE.with_borrow_mut(|met| {
        with_series(&mut met.requests, (route, status), bind, |series| {
            series.add(1)
        })
    });
}

fn request_labels(route: &str, status: u16) -> [KeyValue; 2] {
    [
        KeyValue::new("route", route.to_owned()),
        KeyValue::new("status", i64::from(status)),
    ]
}

pub fn reloaded(succeeded: bool) {
    INSTRUMENTS.config_reloads.add(
        1,
        &[KeyValue::new(
            "result",
            if succeeded { "ok" } else { "failed" },
        )],
    );
}

/// Counts as an open approval until it is dropped.
pub struct OpenApproval(());

pub fn approval_opened() -> OpenApproval {
    INSTRUMENTS.open_approvals.add(1, &[]);
    OpenApproval(())
}

impl Drop for OpenApproval {
    fn drop(&mut self) {
        INSTRUMENTS.open_approvals.add(-1, &[]);
    }
}
