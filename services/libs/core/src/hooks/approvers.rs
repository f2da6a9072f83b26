//! Puts an ask to a policy's approvers. The agent's own dialog would let the one who asked answer.

use std::time::Duration;

use skillgate_proto::policy::v1::{Call, Condition, Decision, Override, Verdict};
use skillgate_wire::{Result, apply_overrides};

use super::{
    conversation::Conversation,
    overrides::{cannot_ask, pass},
};

/// For a caller that does not say how long it can wait. An agent runs the tool when a hook times
/// out, and may allow as little as 30 seconds.
const USUAL_WAIT: Duration = Duration::from_secs(20);

/// For an event that another one follows, at which the approvers are asked.
pub fn later() -> Override {
    pass(Decision::Ask, Condition::Approvers)
}

impl Conversation<'_> {
    /// A verdict that still names approvers means that the hook must repeat the event, and wait.
    pub async fn check(
        &self,
        session: &str,
        call: &Call,
        mut overrides: Vec<Override>,
    ) -> Result<Verdict> {
        let given = overrides.len();
        if self.is_local() {
            overrides.push(Override {
                condition: Condition::Approvers.into(),
                ..cannot_ask("with no gateway nobody else can be asked")
            });
        } else if !self.can_wait_now() {
            overrides.push(later());
        }
        let checking = self
            .core
            .check_with(self.who, session, call.clone(), overrides.clone());
        let mut verdict = checking.await?;
        match verdict.applied_override {
            _ if verdict.approvers.is_empty() => {}
            Some(applied) if applied as usize == given && verdict.left_to_agent => {}
            Some(_) => verdict.approvers.clear(),
            None => {
                let stated = self.stated_wait();
                let limit = if stated.is_zero() { USUAL_WAIT } else { stated };
                verdict = self
                    .server
                    .ask_approvers(session, call.clone(), verdict, limit)
                    .await?;
                // Their approval does not answer the agent's own safety prompt.
                if verdict.decision() == Decision::Allow {
                    apply_overrides(&mut verdict, &overrides);
                }
            }
        }
        Ok(verdict)
    }

    /// The hook command gives up on a gateway within seconds, unless it has been told to wait.
    pub fn can_wait_now(&self) -> bool {
        self.stated_wait().is_zero() || self.payload.skillgate.iter().any(|it| it.is_waiting)
    }

    fn stated_wait(&self) -> Duration {
        let seconds = self
            .payload
            .skillgate
            .as_ref()
            .map_or(0, |it| it.wait_seconds);
        Duration::from_secs(seconds.into())
    }
}
