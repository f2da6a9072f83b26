//! Counts recorded answers.

use std::time::Instant;

use skillgate_proto::policy::v1::{Decision, SourceType, Verdict};
use skillgate_telemetry::metrics;
use skillgate_wire::{Principal, convert, door_name};

pub fn count(who: &Principal, verdicts: &[Verdict], started: Instant) {
    let door = door_name(who.door()).unwrap_or_default();
    metrics::checked(door, started.elapsed());
    for verdict in verdicts {
        metrics::decided(convert::decision_or_deny(verdict.decision()).as_str(), door);
        let mut sources = verdict
            .actions
            .iter()
            .filter_map(|action| action.source.as_ref());
        let is_unprompted = verdict.decision() == Decision::Allow && verdict.approver.is_empty();
        if is_unprompted
            && sources.any(|source| matches!(source.r#type(), SourceType::Skill | SourceType::User))
        {
            metrics::prompt_spared();
        }
    }
}
