//! The asks that were refused because the agent cannot ask, and which of them a person has approved.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::remember;

/// How long an approval waits for its call.
const VALIDITY: Duration = Duration::from_secs(3_600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refusals(VecDeque<Refusal>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Refusal {
    /// A digest of the call.
    pub about: String,
    /// The id of its record.
    pub decision: String,
    pub tool: String,
    /// Who approved it, and when.
    pub approval: Option<(String, SystemTime)>,
}

impl Refusals {
    pub fn add(&mut self, refusal: Refusal) {
        remember(&mut self.0, refusal);
    }

    /// `None` if no such refusal waits.
    pub fn approve(&mut self, decision: &str, by: &str, now: SystemTime) -> Option<Refusal> {
        let refusal = self.0.iter_mut().find(|it| it.decision == decision)?;
        refusal.approval = Some((by.to_owned(), now));
        Some(refusal.clone())
    }

    /// Uses up the call's approval. Its other refusals go too, so that none is approved late.
    pub fn take(&mut self, about: &str, now: SystemTime) -> Option<Refusal> {
        let is_valid =
            |(_, at): &(_, SystemTime)| now.duration_since(*at).unwrap_or_default() < VALIDITY;
        let fits = |it: &&Refusal| it.about == about && it.approval.as_ref().is_some_and(is_valid);
        let approved = self.0.iter().find(fits)?.clone();
        self.0.retain(|it| it.about != about);
        Some(approved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_lapses() {
        let (mut refusals, start) = (Refusals::default(), SystemTime::UNIX_EPOCH);
        refusals.add(Refusal {
            about: "call".to_owned(),
            decision: "id".to_owned(),
            ..Refusal::default()
        });
        assert!(refusals.approve("id", "ann", start).is_some());
        assert_eq!(refusals.take("call", start + VALIDITY), None);
        assert!(refusals.take("call", start + VALIDITY / 2).is_some());
    }
}
