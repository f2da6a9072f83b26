//! Judges a history. A pure function.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::history::{Action, Fault, GATEWAYS, Grant, Harm, History, Outcome, Part, Request, Span};

pub const LONGEST_REQUEST: Duration = Duration::from_secs(3);
pub const LONGEST_RECOVERY: Duration = Duration::from_secs(10);
/// Service has recovered once everything has worked and then nothing fails for this long.
pub const QUIET: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    AllowAfterRevoke(Request),
    GrantLost(Request),
    NotInTheLog(Request),
    /// A success that met a fault counts too, or a request could hang through a fault and pass.
    TooSlow(Request),
    UnexpectedReply(Request),
    NoRecovery(Fault),
    /// While one gateway was out, the other answered no check.
    NoCover(Fault),
    AnsweredWithoutRules(Request),
    RevokeRefusedForSpace(Request),
}

#[derive(Debug, Default)]
pub struct Report {
    pub violations: Vec<Violation>,
    pub allows: usize,
    pub asks: usize,
    /// Those for which the other answer would have been a violation.
    pub certain_allows: usize,
    pub certain_asks: usize,
    pub acknowledged_writes: usize,
    pub indeterminate_writes: usize,
    pub failed_checks: usize,
    /// Those that came once the time to recover from the last fault was over.
    pub late_failures: usize,
    /// Those with the id of another. One record cannot stand for both.
    pub repeated_answers: usize,
    /// Those that Redis was made to lose.
    pub lost_records: usize,
    pub slowest_request: Duration,
    /// One for each fault.
    pub effects: Vec<Effect>,
}

#[derive(Debug)]
pub struct Effect {
    pub fault: Fault,
    /// The requests that overlapped the fault and failed, or hung for half of it.
    pub disturbed: usize,
    pub slowest_request: Duration,
    pub recovery: Option<Duration>,
}

pub fn judge(history: &History) -> Report {
    let mut report = Report::default();
    let writes = Writes::of(&history.requests);
    let mut ids = HashSet::new();
    for &request in &history.requests {
        let took = time_taken(history, &request);
        report.slowest_request = report.slowest_request.max(took);
        let met_a_fault = || {
            history
                .faults
                .iter()
                .any(|fault| !request.span.overlap(fault.span).is_zero())
        };
        if took > LONGEST_REQUEST && (!request.succeeded() || met_a_fault()) {
            report.violations.push(Violation::TooSlow(request));
        }
        let last_fault = history
            .faults
            .iter()
            .rfind(|fault| fault.span.start <= request.span.end);
        let is_late =
            last_fault.is_some_and(|fault| request.span.start > fault.span.end + LONGEST_RECOVERY);
        report.late_failures += usize::from(is_late && request.outcome == Outcome::Failed);
        let within = last_fault.filter(|fault| {
            fault.span.start <= request.span.start && request.span.end <= fault.span.end
        });
        match (
            within.map(|fault| fault.harm),
            request.action,
            request.succeeded(),
        ) {
            (Some(Harm::Empty), Action::Check, true) => report
                .violations
                .push(Violation::AnsweredWithoutRules(request)),
            (Some(Harm::Fill), Action::Revoke, false) => report
                .violations
                .push(Violation::RevokeRefusedForSpace(request)),
            _ => {}
        }
        match request.outcome {
            Outcome::Acknowledged => report.acknowledged_writes += 1,
            Outcome::Failed if request.action == Action::Check => report.failed_checks += 1,
            Outcome::Failed => report.indeterminate_writes += 1,
            Outcome::Unexpected(_) => report.violations.push(Violation::UnexpectedReply(request)),
            Outcome::Answered {
                allowed,
                decision_id,
            } => {
                report.repeated_answers += usize::from(!ids.insert(decision_id));
                if history.log.get(&decision_id) != Some(&allowed) {
                    if history
                        .unlogged
                        .iter()
                        .any(|span| !span.overlap(request.span).is_zero())
                    {
                        report.lost_records += 1;
                    } else {
                        report.violations.push(Violation::NotInTheLog(request));
                    }
                }
                let (count, certain, violation) = match allowed {
                    true => (
                        &mut report.allows,
                        &mut report.certain_allows,
                        Violation::AllowAfterRevoke(request),
                    ),
                    false => (
                        &mut report.asks,
                        &mut report.certain_asks,
                        Violation::GrantLost(request),
                    ),
                };
                *count += 1;
                *certain += usize::from(!writes.could_explain(&request, !allowed));
                report
                    .violations
                    .extend((!writes.could_explain(&request, allowed)).then_some(violation));
            }
        }
    }
    for (index, &fault) in history.faults.iter().enumerate() {
        let next = history
            .faults
            .get(index + 1)
            .map_or(Duration::MAX, |next| next.span.start);
        let effect = effect_of(history, fault, next);
        if effect
            .recovery
            .is_none_or(|recovery| recovery > LONGEST_RECOVERY)
        {
            report.violations.push(Violation::NoRecovery(fault));
        }
        if matches!(fault.part, Part::Gateway(out) if !is_covered(history, fault, out)) {
            report.violations.push(Violation::NoCover(fault));
        }
        report.effects.push(effect);
    }
    report
}

/// By grant and by whether they give it: when each write began, in order, and until when a check
/// could begin and still see it or one before it.
struct Writes(HashMap<(Grant, bool), Vec<(Duration, Duration)>>);

impl Writes {
    fn of(requests: &[Request]) -> Self {
        let mut by_grant: HashMap<Grant, Vec<Request>> = HashMap::new();
        for request in requests {
            let writes = by_grant.entry(request.grant).or_default();
            writes.extend((request.action != Action::Check).then_some(request));
        }
        let mut visible = HashMap::new();
        for (grant, mut writes) in by_grant {
            writes.sort_by_key(|write| write.span.start);
            // A write is gone for certain once an opposite one, begun after it ended, has been
            // acknowledged.
            let overwritten = |gives: bool, ended: Duration| {
                let later = &writes[writes.partition_point(|write| write.span.start < ended)..];
                let mut first = Duration::MAX;
                for write in later {
                    if write.span.start >= first {
                        break;
                    } else if write.succeeded() && (write.action == Action::Invoke) != gives {
                        first = first.min(write.span.end);
                    }
                }
                first
            };
            visible.insert(
                (grant, false),
                vec![(Duration::ZERO, overwritten(false, Duration::ZERO))],
            );
            for write in &writes {
                let gives = write.action == Action::Invoke;
                let until = if write.succeeded() {
                    overwritten(gives, write.span.end)
                } else {
                    Duration::MAX
                };
                let list: &mut Vec<_> = visible.entry((grant, gives)).or_default();
                list.push((
                    write.span.start,
                    list.last().map_or(until, |earlier| until.max(earlier.1)),
                ));
            }
        }
        Self(visible)
    }

    fn could_explain(&self, check: &Request, allowed: bool) -> bool {
        let writes = self
            .0
            .get(&(check.grant, allowed))
            .map_or(&[][..], Vec::as_slice);
        let begun = &writes[..writes.partition_point(|(start, _)| *start <= check.span.end)];
        begun
            .last()
            .is_some_and(|(_, until)| check.span.start <= *until)
    }
}

/// A frozen gateway cannot answer, so that time is not held against it. What it says once thawed is
/// judged as ever.
fn time_taken(history: &History, request: &Request) -> Duration {
    let frozen = |fault: &&Fault| {
        fault.harm == Harm::Freeze
            && [Part::Gateway(request.gateway), Part::OnlyProcess].contains(&fault.part)
    };
    let excused = history
        .faults
        .iter()
        .filter(frozen)
        .map(|fault| request.span.overlap(fault.span))
        .sum();
    unstalled(history, request.span).saturating_sub(excused)
}

fn unstalled(history: &History, span: Span) -> Duration {
    let later = &history.stalls[history
        .stalls
        .partition_point(|stall| stall.end < span.start)..];
    let stalled = later
        .iter()
        .take_while(|stall| stall.start < span.end)
        .map(|stall| span.overlap(*stall));
    span.length().saturating_sub(stalled.sum())
}

fn effect_of(history: &History, fault: Fault, next_fault: Duration) -> Effect {
    let mut effect = Effect {
        fault,
        disturbed: 0,
        slowest_request: Duration::ZERO,
        recovery: None,
    };
    let mut first_successes = HashMap::new();
    let mut failures = Vec::new();
    for request in &history.requests {
        let Span { start, end } = request.span;
        if end < fault.span.start || start > next_fault {
            continue;
        }
        if start <= fault.span.end {
            let hung = request.span.overlap(fault.span) > fault.span.length() / 2;
            effect.disturbed += usize::from(hung || !request.succeeded());
            effect.slowest_request = effect.slowest_request.max(time_taken(history, request));
        }
        if !request.succeeded() {
            failures.extend((end < next_fault).then_some(end));
        } else if start >= fault.span.end {
            let first = first_successes
                .entry((request.gateway, request.action))
                .or_insert(end);
            *first = end.min(*first);
        }
    }
    failures.sort();
    let all_worked = first_successes
        .values()
        .max()
        .copied()
        .filter(|_| first_successes.len() == GATEWAYS * 3);
    effect.recovery = all_worked.map(|all_worked| {
        let lasting = |end: Duration, failure: Duration| {
            if failure <= end + QUIET {
                end.max(failure)
            } else {
                end
            }
        };
        unstalled(
            history,
            Span {
                start: fault.span.end,
                end: failures.into_iter().fold(all_worked, lasting),
            },
        )
    });
    effect
}

fn is_covered(history: &History, fault: Fault, out: usize) -> bool {
    history.requests.iter().any(|request| {
        (request.action == Action::Check && request.succeeded() && request.gateway != out)
            && (fault.span.start <= request.span.start && request.span.end <= fault.span.end)
    })
}
