//! The fault run: invokes, revokes and checks go on while each part is killed, frozen and started
//! again.
//!
//! `SKILLGATE_FAULT_CHECKS` sets how many checks must be answered.

mod checker;
mod checker_tests;
mod history;
mod http;
mod load;
mod stale_cache;
mod system;

use std::time::{Duration, Instant};

use checker::{Report, Violation, judge};
use history::{GATEWAYS, Harm, History, Part};
use load::{Load, read_log};
use skillgate_e2e::Shape;
use system::System;

const DEFAULT_CHECKS: usize = 2000;
/// Every fault comes once more for each so many checks.
const CHECKS_A_ROUND: usize = 350_000;

fn wanted_checks() -> usize {
    let read = |text: String| {
        text.replace(['_', ','], "")
            .parse()
            .expect("SKILLGATE_FAULT_CHECKS is a number")
    };
    std::env::var("SKILLGATE_FAULT_CHECKS").map_or(DEFAULT_CHECKS, read)
}

fn plan(rounds: usize) -> Vec<(Part, Harm)> {
    let round = |number| {
        let parts = [
            Part::OnePolicy,
            Part::Redis,
            Part::Skills,
            Part::EveryPolicy,
            Part::Gateway(number % GATEWAYS),
        ];
        let of_redis = [Harm::Fill, Harm::Failover, Harm::Empty].map(|harm| (Part::Redis, harm));
        let of_all = [Harm::Kill, Harm::Freeze].map(|harm| parts.map(|part| (part, harm)));
        [of_all.as_flattened(), &of_redis].concat()
    };
    (0..rounds).flat_map(round).collect()
}

#[test]
fn the_promises_hold_through_faults() {
    run(Shape::Split, plan);
}

#[test]
fn the_promises_hold_through_faults_on_sqlite() {
    let round = [Harm::Kill, Harm::Kill, Harm::Freeze, Harm::Kill, Harm::Kill];
    run(Shape::OneProcess, |rounds| {
        round.map(|harm| (Part::OnlyProcess, harm)).repeat(rounds)
    });
}

fn run(shape: Shape, plan: impl Fn(usize) -> Vec<(Part, Harm)>) {
    let checks = wanted_checks();
    let mut system = System::start(shape);
    let plan = plan(checks.div_ceil(CHECKS_A_ROUND).max(1));
    let mut faults = Vec::new();
    // Redis syncs once for all the checks that arrive together, so a long run is quicker with many
    // at once.
    let checkers = (checks / 1000).clamp(6, 48);
    let started = Instant::now();
    let history = Load::run(system.urls(), checkers, |load| {
        load.await_health(load.now());
        for (index, &(part, harm)) in plan.iter().enumerate() {
            load.reach(checks * (index + 1) / (plan.len() + 1));
            let fault = system.suffer(part, harm, load);
            load.await_health(fault.span.end);
            faults.push(fault);
        }
        load.reach(checks);
    });
    let under_load = started.elapsed();
    system.log.extend(read_log(&system.urls()[0]));
    let history = History {
        faults,
        log: system.log,
        unlogged: system.unlogged,
        ..history
    };
    let report = judge(&history);
    print(&history, &report, under_load);

    let shown = &report.violations[..report.violations.len().min(10)];
    assert!(
        shown.is_empty(),
        "{} violations, such as {shown:#?}",
        report.violations.len()
    );
    assert!(report.allows + report.asks >= checks);
    assert_eq!(report.repeated_answers, 0);
    // Not none, since a busy machine can make any request miss its deadline.
    assert!(
        report.late_failures <= checks / 1000,
        "requests go on failing long after a fault"
    );
    assert!(report.certain_allows > report.allows / 3 && report.certain_asks > report.asks / 3);
    assert!(
        report.allows.min(report.asks) > checks / 10,
        "one answer was hardly seen"
    );
    assert!(report.indeterminate_writes > 0 && report.acknowledged_writes > 4 * plan.len());
    for effect in &report.effects {
        // The other replica may cover for a dead one entirely.
        let may_pass_unseen =
            (effect.fault.part, effect.fault.harm) == (Part::OnePolicy, Harm::Kill);
        assert!(
            effect.disturbed > 0 || may_pass_unseen,
            "no request met {:?}",
            effect.fault
        );
    }
}

#[test]
fn the_checker_catches_a_stale_cache() {
    let system = System::start(Shape::Split);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let caches = system
        .urls()
        .map(|gateway| runtime.block_on(stale_cache::in_front_of(gateway)));
    let history = Load::run(caches, 4, |load| {
        for round in 1..=10 {
            load.reach(round * 50);
            load.await_health(load.now());
        }
    });
    let Report {
        violations,
        repeated_answers,
        ..
    } = judge(&History {
        log: read_log(&system.urls()[0]),
        ..history
    });
    let allows = violations
        .iter()
        .filter(|violation| matches!(violation, Violation::AllowAfterRevoke(_)))
        .count();
    let asks = violations
        .iter()
        .filter(|violation| matches!(violation, Violation::GrantLost(_)))
        .count();
    println!("behind a stale cache: {allows} allows after a revoke, {asks} grants lost");
    assert!(allows > 0 && asks > 0 && repeated_answers > 0);
}

fn print(history: &History, report: &Report, under_load: Duration) {
    let Report {
        allows,
        asks,
        certain_allows,
        certain_asks,
        failed_checks,
        slowest_request,
        ..
    } = report;
    let stalled: Duration = history.stalls.iter().map(|stall| stall.length()).sum();
    println!(
        "{} faults in {under_load:.1?}, of which the machine stalled for {stalled:.1?}",
        history.faults.len()
    );
    println!(
        "checks: {} answered, {failed_checks} failed, {} in the log, {} lost with Redis's data",
        allows + asks,
        history.log.len(),
        report.lost_records
    );
    println!(
        "answers: {allows} allow ({certain_allows} certain), {asks} ask ({certain_asks} certain)"
    );
    println!(
        "writes: {} acknowledged, {} indeterminate",
        report.acknowledged_writes, report.indeterminate_writes
    );
    println!("failures over 10 s after a fault: {}", report.late_failures);
    println!(
        "slowest request: {slowest_request:.2?}; violations: {}",
        report.violations.len()
    );
    for checker::Effect {
        fault,
        disturbed,
        slowest_request,
        recovery,
    } in &report.effects
    {
        let recovery = recovery.map_or_else(
            || "never".to_owned(),
            |recovery| format!("in {recovery:.2?}"),
        );
        let fault = format!("{:?} {:?}", fault.harm, fault.part);
        println!(
            "{fault:<20}{disturbed:>6} disturbed, slowest {slowest_request:>9.2?}, recovered {recovery}"
        );
    }
}
