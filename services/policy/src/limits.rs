//! The service's limits. `docs/api.md` states them for users.

use std::time::{Duration, Instant};

use prost::Message;
use skillgate_config::Config;
use skillgate_proto::{
    policy::v1::{Rules, Verdict},
    stored::StoredSession,
};
use skillgate_wire::{ErrorCode, Fault, Principal, Result};

use crate::Policy;

/// Live children, grandchildren and so on under one session.
pub const DESCENDANTS: usize = 1_000;
pub const ANCESTORS: usize = 16;

/// In one session's rules, or one tenant's stored rules.
pub const RULES: usize = 50_000;
pub const CEILING_ENTRIES: usize = 1_000;
pub const SETTINGS_FILES: usize = 256;
/// In one settings file.
pub const DIRECTORIES: usize = 1_000;
pub const NOTES_BYTES: usize = 1 << 20;
pub const GRANTS_PER_SESSION: usize = 10_000;
pub const SKILLS_PER_SESSION: usize = 1_000;
pub const TOOLS_PER_SESSION: usize = 10_000;
pub const TOKENS_PER_SESSION: usize = 16;
pub const APPROVED_DIGESTS: usize = 50_000;
/// A session or a tenant as stored.
pub const STORED_BYTES: usize = 16 << 20;
pub const GRANT_TTL: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Concurrent checks per stream. At this limit the stream is not read.
pub const CHECKS_IN_FLIGHT: usize = 2_048;
/// A batch starts no call after this time, since its caller may have given up.
const BATCH_TIME: Duration = Duration::from_secs(5);
/// Nor after this much of answers. A short call can have a long one.
const BATCH_ANSWER_BYTES: usize = 8 << 20;
/// A tool's name or a call's id.
pub const NAME_BYTES: usize = 1_024;
pub const PATH_BYTES: usize = 4_096;
/// Of one call's facts from the disk.
pub const DISK_BYTES: usize = 8 << 20;

/// How often a check decides again, or a write starts over, because the state changed under it.
pub const ATTEMPTS: usize = 64;

/// A listing with filters reads at most this many entries before it returns a cursor.
pub const SCANNED_PER_PAGE: usize = 10_000;
pub const SCANNED_AT_ONCE: usize = 200;

/// What a batch has left. A single call skips reading the clock.
pub struct BatchAllowance {
    calls: usize,
    deadline: Option<Instant>,
    answer_bytes: usize,
}

impl BatchAllowance {
    pub fn new(calls: usize) -> Self {
        Self {
            calls,
            deadline: (calls > 1).then(|| Instant::now() + BATCH_TIME),
            answer_bytes: 0,
        }
    }

    pub fn count(&mut self, answer: &Verdict) {
        if self.calls > 1 {
            self.answer_bytes += answer.encoded_len();
        }
    }

    /// Whether another call may start after `done`.
    pub fn check(&self, done: usize) -> Result<()> {
        let spent = match self.deadline {
            Some(deadline) if done > 0 && Instant::now() >= deadline => format!("{BATCH_TIME:?}"),
            _ if self.answer_bytes > BATCH_ANSWER_BYTES => {
                format!("{} MiB of answers", BATCH_ANSWER_BYTES >> 20)
            }
            _ => return Ok(()),
        };
        let calls = self.calls;
        let message =
            format!("only {done} of {calls} calls were decided in {spent}; split the batch");
        Err(Fault::new(ErrorCode::LimitExceeded, message))
    }
}

pub fn rule_count(rules: &Rules) -> usize {
    rules.allow.len() + rules.ask.len() + rules.deny.len()
}

pub fn too_contended() -> Fault {
    Fault::unavailable("the rules keep changing under this request; try again")
}

pub fn invalid_cursor() -> Fault {
    Fault::invalid("`cursor` is not one that this listing returned")
}

/// The agent that a session of `tenant` gets when it asks for `name`, which may be empty.
pub fn permitted_agent(config: &Config, tenant: &str, name: String) -> Result<String> {
    let permitted = &config.tenant(tenant).agents;
    if permitted.is_empty() {
        return Ok(name);
    }
    if name.is_empty() {
        return Ok(config
            .default_agent_of(tenant)
            .unwrap_or_default()
            .to_owned());
    }
    if !permitted.contains(&name) {
        let permitted = permitted.join("`, `");
        return Err(Fault::new(
            ErrorCode::Forbidden,
            format!("the tenant may not use `{name}`, only `{permitted}`"),
        ));
    }
    Ok(name)
}

/// The quotas that the operator sets per tenant, within the fixed limits above.
impl Policy {
    pub(crate) fn check_rule_quota<'a>(
        &self,
        who: &Principal,
        sets: impl IntoIterator<Item = &'a Rules>,
    ) -> Result<()> {
        let count: usize = sets.into_iter().map(rule_count).sum();
        match self.config().limits_of(who.tenant()).rules {
            Some(limit) if count > limit => Err(Fault::tenant_limit("rules", limit)),
            _ => Ok(()),
        }
    }

    /// A session that `had` more before the limit was lowered may keep and renew them.
    pub(crate) fn check_grant_quota(
        &self,
        who: &Principal,
        had: usize,
        session: &StoredSession,
    ) -> Result<()> {
        let count = session.grants.len();
        match self.config().limits_of(who.tenant()).grants {
            Some(limit) if count > had.max(limit) => Err(Fault::tenant_limit("grants", limit)),
            _ => Ok(()),
        }
    }

    /// Runs an edit that adds grants, and fails if it has added too many.
    pub(crate) fn within_grant_quota<T>(
        &self,
        who: &Principal,
        session: &mut StoredSession,
        edit: impl FnOnce(&mut StoredSession) -> Result<T>,
    ) -> Result<T> {
        let had = session.grants.len();
        let outcome = edit(session)?;
        self.check_grant_quota(who, had, session).map(|()| outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_stops_when_its_time_or_its_room_is_spent() {
        let mut allowance = BatchAllowance::new(2);
        assert_eq!(allowance.check(1), Ok(()));
        let late = BatchAllowance {
            deadline: Some(Instant::now()),
            ..allowance
        };
        assert_eq!(late.check(0), Ok(()));
        assert!(
            late.check(1)
                .unwrap_err()
                .message
                .starts_with("only 1 of 2")
        );
        allowance.count(&Verdict {
            reason: "a".repeat(BATCH_ANSWER_BYTES),
            ..Verdict::default()
        });
        assert!(allowance.check(1).unwrap_err().message.contains("8 MiB"));
    }
}
