//! Gives a request one record, though it was sent to a second replica when the first fell silent.
//!
//! Whichever replica records it leaves a receipt in the same step. The other finds that, and records
//! nothing.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use skillgate_proto::policy::v1::{Attempt, Verdict};
use skillgate_wire::{ErrorCode, Fault, Result};

use crate::store::Receipt;

/// Every check leaves one of these, and a repeat comes within a second or two.
const FIRST_LIFETIME: Duration = Duration::from_secs(5);
/// The first replica may go on with the request whenever it wakes.
const REPEAT_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_ID_BYTES: usize = 64;

pub fn valid(attempt: Option<Attempt>) -> Result<Option<Attempt>> {
    let attempt = attempt.filter(|it| !it.request_id.is_empty());
    let bytes = attempt.as_ref().map_or(0, |it| it.request_id.len());
    Fault::check_limit("bytes of `request_id`", bytes, MAX_ID_BYTES).map(|()| attempt)
}

pub fn of(attempt: &Attempt, verdicts: &[Verdict]) -> Receipt {
    let line = |it: &Verdict| [&outcome(it), " ", &it.decision_id, "\n"].concat();
    Receipt {
        request_id: attempt.request_id.clone(),
        text: verdicts.iter().map(line).collect(),
        lifetime: if attempt.is_repeat {
            REPEAT_LIFETIME
        } else {
            FIRST_LIFETIME
        },
    }
}

/// If the recorded answers are the same as `verdicts`, gives those the ids that are on record.
pub fn adopt(text: &str, verdicts: &mut [Verdict]) -> bool {
    let (outcomes, ids): (Vec<_>, Vec<_>) =
        text.lines().filter_map(|it| it.split_once(' ')).unzip();
    let are_same = verdicts.iter().map(outcome).eq(outcomes);
    for (verdict, id) in verdicts.iter_mut().zip(ids).filter(|_| are_same) {
        id.clone_into(&mut verdict.decision_id);
    }
    are_same
}

pub fn superseded() -> Fault {
    Fault::new(
        ErrorCode::Timeout,
        "another replica has answered this request",
    )
}

fn outcome(verdict: &Verdict) -> String {
    let mut hasher = DefaultHasher::new();
    (verdict.left_to_agent, &verdict.reason).hash(&mut hasher);
    format!("{}{:x}", verdict.decision, hasher.finish())
}
