//! The checker, on small histories. Times are in milliseconds.

use std::time::Duration;

use super::{
    checker::{Violation, judge},
    history::{
        Action::{self, Check, Invoke, Revoke},
        Fault, Grant, Harm, History,
        Outcome::{self, Acknowledged, Failed},
        Part, Request, Span,
    },
};

const ALLOW: Outcome = Outcome::Answered {
    allowed: true,
    decision_id: 1,
};
const ASK: Outcome = Outcome::Answered {
    allowed: false,
    decision_id: 2,
};

fn span(start: u64, end: u64) -> Span {
    Span {
        start: Duration::from_millis(start),
        end: Duration::from_millis(end),
    }
}

fn request(action: Action, start: u64, end: u64, outcome: Outcome) -> Request {
    Request {
        action,
        grant: Grant {
            session: 0,
            skill: 0,
        },
        gateway: 0,
        span: span(start, end),
        outcome,
    }
}

fn history(requests: &[Request]) -> History {
    History {
        requests: requests.to_vec(),
        log: [(1, true), (2, false)].into(),
        ..History::default()
    }
}

/// Whether an allow, and whether an ask, would pass for a check in this span.
fn passing(writes: &[Request], start: u64, end: u64) -> [bool; 2] {
    [ALLOW, ASK].map(|answer| {
        let check = request(Check, start, end, answer);
        let expected = if answer == ALLOW {
            Violation::AllowAfterRevoke(check)
        } else {
            Violation::GrantLost(check)
        };
        let violations = judge(&history(&[&[check], writes].concat())).violations;
        assert!(violations.iter().all(|violation| *violation == expected));
        violations.is_empty()
    })
}

/// Each kind of request succeeds on each gateway.
fn all_is_well(start: u64) -> Vec<Request> {
    let kinds = [(Invoke, Acknowledged), (Revoke, Acknowledged), (Check, ASK)];
    let on = |gateway| {
        kinds.map(|(action, outcome)| Request {
            gateway,
            ..request(action, start, start + 1, outcome)
        })
    };
    [on(0), on(1)].concat()
}

#[test]
fn acknowledged_writes_bind_later_checks_and_not_overlapping_ones() {
    let writes = [
        request(Revoke, 30, 40, Acknowledged),
        request(Invoke, 10, 20, Acknowledged),
    ];
    for (start, end, expected) in [
        (1, 9, [false, true]),
        (5, 11, [true, true]),
        (19, 25, [true, true]),
        (21, 29, [true, false]),
        (25, 31, [true, true]),
        (39, 50, [true, true]),
        (41, 50, [false, true]),
    ] {
        assert_eq!(passing(&writes, start, end), expected, "{start} to {end}");
    }
}

#[test]
fn racing_writes_may_end_either_way_until_a_later_one() {
    let writes = [
        request(Invoke, 10, 30, Acknowledged),
        request(Revoke, 20, 40, Acknowledged),
        request(Revoke, 60, 70, Acknowledged),
    ];
    assert_eq!(
        (passing(&writes, 45, 50), passing(&writes, 71, 72)),
        ([true, true], [false, true])
    );
}

#[test]
fn an_unacknowledged_write_may_land_at_any_later_time_or_never() {
    let late = [
        request(Invoke, 10, 20, Failed),
        request(Revoke, 30, 40, Acknowledged),
    ];
    assert_eq!(
        (passing(&late, 1, 9), passing(&late, 50, 60)),
        ([false, true], [true, true])
    );
    let retried = [
        request(Invoke, 1, 2, Acknowledged),
        request(Revoke, 10, 20, Failed),
        request(Revoke, 30, 40, Acknowledged),
    ];
    assert_eq!(
        (passing(&retried, 21, 29), passing(&retried, 50, 60)),
        ([true, true], [false, true])
    );
}

#[test]
fn another_sessions_or_skills_grant_explains_nothing() {
    for grant in [
        Grant {
            session: 1,
            skill: 0,
        },
        Grant {
            session: 0,
            skill: 1,
        },
    ] {
        assert_eq!(
            passing(
                &[Request {
                    grant,
                    ..request(Invoke, 1, 2, Acknowledged)
                }],
                5,
                6
            ),
            [false, true]
        );
    }
}

#[test]
fn an_answer_must_be_in_the_log_as_it_was_given() {
    for decision_id in [1, 3] {
        let check = request(
            Check,
            1,
            2,
            Outcome::Answered {
                allowed: false,
                decision_id,
            },
        );
        assert_eq!(
            judge(&history(&[check])).violations,
            [Violation::NotInTheLog(check)]
        );
    }
}

#[test]
fn a_failure_comes_within_three_seconds_and_with_a_known_reply() {
    let slow = request(Check, 0, 3001, Failed);
    let calm = request(Check, 0, 3001, ASK);
    let lost = request(Check, 0, 1, Outcome::Unexpected(404));
    let mut history = history(&[request(Check, 0, 3000, Failed), slow, calm, lost]);
    let expected = [Violation::TooSlow(slow), Violation::UnexpectedReply(lost)];
    assert_eq!(judge(&history).violations, expected);
    history.stalls.push(span(100, 300));
    assert_eq!(judge(&history).violations, expected[1..]);
}

#[test]
fn a_frozen_gateway_is_excused_only_its_own_delay_and_the_other_must_serve() {
    let fault = Fault {
        part: Part::Gateway(0),
        harm: Harm::Freeze,
        span: span(0, 4000),
    };
    let thawed = request(Check, 0, 4100, ASK);
    let late = request(Check, 0, 7001, ASK);
    let other = Request {
        gateway: 1,
        ..thawed
    };
    let mut history = History {
        faults: vec![fault],
        ..history(&[vec![thawed, late, other], all_is_well(4200)].concat())
    };
    let expected = [
        Violation::TooSlow(late),
        Violation::TooSlow(other),
        Violation::NoCover(fault),
    ];
    assert_eq!(judge(&history).violations, expected);
    history.requests.push(Request {
        gateway: 1,
        ..request(Check, 10, 20, ASK)
    });
    assert_eq!(judge(&history).violations, expected[..2]);
}

#[test]
fn recovery_needs_everything_to_work_and_to_keep_working() {
    let fault = Fault {
        part: Part::Redis,
        harm: Harm::Kill,
        span: span(0, 1000),
    };
    let recovers = |requests: &[Request]| {
        let violations = judge(&History {
            faults: vec![fault],
            ..history(requests)
        })
        .violations;
        assert!(
            violations
                .iter()
                .all(|violation| *violation == Violation::NoRecovery(fault))
        );
        violations.is_empty()
    };
    assert!(recovers(&all_is_well(10_900)));
    assert!(!recovers(&all_is_well(11_100)));
    assert!(
        !recovers(&all_is_well(2000)[1..]),
        "one gateway never invoked"
    );
    let flapping = (10..60).map(|step| request(Check, step * 200, step * 200 + 1, Failed));
    assert!(!recovers(&[all_is_well(2000), flapping.collect()].concat()));
}

#[test]
fn failures_long_after_a_fault_and_answers_that_share_a_record_are_counted() {
    let fault = Fault {
        part: Part::Redis,
        harm: Harm::Kill,
        span: span(0, 1000),
    };
    let failures = [500, 10_900, 11_100].map(|start| request(Check, start, start + 1, Failed));
    let report = judge(&History {
        faults: vec![fault],
        ..history(&[all_is_well(2000), failures.to_vec()].concat())
    });
    assert_eq!((report.late_failures, report.repeated_answers), (1, 1));
}

#[test]
fn an_emptied_redis_answers_no_check_and_a_full_one_refuses_no_revoke() {
    let (check, revoke) = (
        request(Check, 1100, 1200, ASK),
        request(Revoke, 1100, 1200, Failed),
    );
    for (harm, violation) in [
        (Harm::Empty, Violation::AnsweredWithoutRules(check)),
        (Harm::Fill, Violation::RevokeRefusedForSpace(revoke)),
    ] {
        let fault = Fault {
            part: Part::Redis,
            harm,
            span: span(1000, 2000),
        };
        let report = judge(&History {
            faults: vec![fault],
            ..history(&[vec![check, revoke], all_is_well(2000)].concat())
        });
        assert_eq!(report.violations, [violation]);
    }
}
