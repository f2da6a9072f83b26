//! What a fault run records. Times count from its start, on one clock.

use std::{collections::HashMap, time::Duration};

/// One skill in one session. It starts revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grant {
    pub session: u32,
    pub skill: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Invoke,
    Revoke,
    /// Of a command that only this grant allows.
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Acknowledged,
    Answered {
        allowed: bool,
        decision_id: u128,
    },
    /// An error that says "try again", or a broken connection. A write that ends so may land at any
    /// later time.
    Failed,
    /// The status of any other reply.
    Unexpected(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Duration,
    pub end: Duration,
}

impl Span {
    pub fn length(self) -> Duration {
        self.end - self.start
    }

    pub fn overlap(self, other: Self) -> Duration {
        self.end
            .min(other.end)
            .saturating_sub(self.start.max(other.start))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub action: Action,
    pub grant: Grant,
    pub gateway: usize,
    pub span: Span,
    pub outcome: Outcome,
}

impl Request {
    pub fn succeeded(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::Acknowledged | Outcome::Answered { .. }
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    OnePolicy,
    EveryPolicy,
    Skills,
    Gateway(usize),
    /// All three services, on SQLite.
    OnlyProcess,
    Redis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Kill,
    Freeze,
    /// Redis refuses to grow.
    Fill,
    /// Redis loses all its data. The fault lasts until the operator accepts that.
    Empty,
    /// Redis's master dies, and a sentinel promotes its replica.
    Failover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub part: Part,
    pub harm: Harm,
    /// It ends when the part is thawed or launched again, so the time to start up counts as
    /// recovery.
    pub span: Span,
}

pub const GATEWAYS: usize = 2;

#[derive(Default)]
pub struct History {
    pub requests: Vec<Request>,
    /// In order, and one at a time.
    pub faults: Vec<Fault>,
    /// When the machine gave the test itself no processor.
    pub stalls: Vec<Span>,
    /// Whether each decision in the log allowed its call.
    pub log: HashMap<u128, bool>,
    /// When Redis was made to lose records that it had acknowledged.
    pub unlogged: Vec<Span>,
}
