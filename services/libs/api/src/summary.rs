//! Counts of the decision log.

use skillgate_engine::Decision;

/// An ask that a person answered counts once, as the ask.
#[apply(model!)]
pub struct Summary {
    pub totals: Counts,
    /// The minutes, hours or days, in UTC, that had any decision. Oldest first.
    pub over_time: Vec<Period>,
    /// The most frequent first.
    pub frequent_asks: Vec<FrequentAsk>,
    /// Set once older records may have been dropped. None from this time on is missing.
    #[schema(format = DateTime)]
    pub complete_since: Option<String>,
}

#[apply(model!)]
#[derive(Copy, Default)]
pub struct Counts {
    pub allow: u64,
    pub ask: u64,
    pub deny: u64,
}

impl Counts {
    pub fn add(&mut self, decision: Decision, count: u64) {
        *match decision {
            Decision::Allow => &mut self.allow,
            Decision::Ask => &mut self.ask,
            Decision::Deny => &mut self.deny,
        } += count;
    }
}

#[apply(model!)]
pub struct Period {
    #[schema(format = DateTime)]
    pub start: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[apply(model!)]
pub struct FrequentAsk {
    /// The rule that asked, or else the rules that would allow all such calls, or else the tool and
    /// the program.
    pub kind: String,
    pub count: u64,
}
