//! Where the policy service keeps its state.
//!
//! A store holds opaque bodies under random stamps. It knows nothing of rules, so what a change
//! means is written once, above it.

mod operator;
mod redis;
mod sqlite;

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use async_trait::async_trait;
pub use operator::{CHECKS, Counter, OperatorStore, Registry};
pub use redis::RedisStore;
pub(crate) use redis::RuleVersions;
use skillgate_store::{Lifetime, Log, Result};
pub use sqlite::SqliteStore;
use uuid::Uuid;

/// Names one version of a body. It is random because a counter would repeat after expiry or
/// failover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(Uuid);

impl Stamp {
    /// The stamp of what is not stored, or not yet seen.
    pub const NONE: Self = Self(Uuid::nil());

    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }

    /// Empty for [`Self::NONE`].
    pub(crate) fn as_bytes(&self) -> &[u8] {
        if *self == Self::NONE {
            &[]
        } else {
            self.0.as_bytes()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamped {
    pub stamp: Stamp,
    pub body: Arc<[u8]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub session: Lifetime,
    pub log_age: Lifetime,
    /// A store trims in blocks, so it may keep up to a hundred more. 0 is for a command that does
    /// not know the limits of the servers on its Redis, and so must drop nothing.
    pub log_entries: u64,
    /// The log is then a backlog, which only its bytes bound.
    pub is_archived: bool,
    pub sessions: usize,
    pub descendants: usize,
}

impl Retention {
    /// How many records the main log keeps, however small they are.
    fn log_length(&self) -> u64 {
        match self.is_archived && self.log_entries > 0 {
            true => u32::MAX.into(),
            false => self.log_entries,
        }
    }
}

/// The state that a caller is working from.
#[derive(Clone, Debug)]
pub struct Seen<'a> {
    pub tenant: Stamp,
    /// Ids and stamps of a session and its ancestors.
    pub sessions: Vec<(&'a str, Stamp)>,
    /// When the first grant expires, in milliseconds by the store's clock.
    pub valid_until: Option<u64>,
    /// Whether this counts as a use of the sessions.
    pub renew: bool,
}

impl Seen<'_> {
    pub fn of_tenant(tenant: Stamp) -> Self {
        Self {
            tenant,
            sessions: Vec::new(),
            valid_until: None,
            renew: false,
        }
    }
}

/// How the store differs from what was [`Seen`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Newer {
    pub tenant: Change,
    pub sessions: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Same,
    Gone,
    To(Stamped),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confirmation {
    /// The store's clock, in milliseconds.
    pub now: u64,
    /// `None` if what was seen still holds. Only then were the records appended.
    pub newer: Option<Newer>,
    /// Set if the request had a receipt already: its text. Nothing was appended then.
    pub earlier: Option<String>,
}

/// An id can be reused after its session ends; the instance tells those sessions apart.
#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    pub id: &'a str,
    pub instance: &'a str,
}

#[derive(Clone, Debug)]
pub struct NewSession<'a> {
    pub identity: Identity<'a>,
    /// Nearest first.
    pub ancestors: Vec<Identity<'a>>,
    /// Sorts the session among the tenant's, oldest first. It holds no space.
    pub position: &'a str,
    /// A live session that was created with the same value is returned instead.
    pub attachment: Option<&'a str>,
    /// Other services' keys to keep alive with the session.
    pub kept_keys: Vec<String>,
    pub stored: Stamped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Creation {
    Created,
    /// The body of the session that has the same attachment.
    Attached(Arc<[u8]>),
    IdTaken,
    ParentGone,
    TenantFull,
    FamilyFull,
}

/// A place in the listing of sessions. It has no body if the session has expired.
#[derive(Clone, Debug)]
pub struct Listed {
    pub position: String,
    pub body: Option<Arc<[u8]>>,
}

/// A place in the decision log: the store's clock in milliseconds, and a number that orders the
/// records of that millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogPosition {
    pub millis: u64,
    pub sequence: u64,
}

pub type LogEntry = (LogPosition, Vec<u8>);

/// Records for the main log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Records<'a> {
    pub bodies: &'a [Vec<u8>],
    /// The log that gets them too. Such records are taken even by a full Redis.
    pub copy_to: Option<Log>,
    /// They count as checks in the tenant's usage.
    pub are_checks: bool,
    /// Only [`PolicyStore::confirm`] heeds it.
    pub receipt: Option<&'a Receipt>,
}

/// Left when a request's records are appended, so that no other sending of it appends any.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub request_id: String,
    pub text: String,
    pub lifetime: Duration,
}

impl<'a> Records<'a> {
    pub const NONE: Self = Self::of_checks(&[]);

    pub const fn of_checks(bodies: &'a [Vec<u8>]) -> Self {
        Self {
            bodies,
            copy_to: None,
            are_checks: !bodies.is_empty(),
            receipt: None,
        }
    }
}

/// How far back a log reaches. Times are in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub oldest: Option<u64>,
    pub has_dropped: bool,
    /// Set in a main log whose records before this time were never copied.
    pub copied_since: Option<u64>,
}

impl LogPosition {
    pub(crate) fn first_of(millis: u64) -> Self {
        Self {
            millis,
            sequence: 0,
        }
    }

    pub(crate) fn next(self) -> Self {
        Self {
            sequence: self.sequence.saturating_add(1),
            ..self
        }
    }

    pub(crate) fn last_before(millis: u64) -> Option<Self> {
        Some(Self {
            millis: millis.checked_sub(1)?,
            sequence: u64::MAX,
        })
    }
}

impl fmt::Display for LogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}

impl FromStr for LogPosition {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (millis, sequence) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self {
            millis: millis.parse()?,
            sequence: sequence.parse()?,
        })
    }
}

/// Each call is atomic. A swap or a close succeeds only once the store's replicas have it.
#[async_trait]
pub trait PolicyStore: OperatorStore {
    /// Appends `records` to the log if `seen` still holds, and otherwise returns what changed. One
    /// round trip.
    async fn confirm(
        &self,
        tenant: &str,
        seen: &Seen<'_>,
        records: Records<'_>,
    ) -> Result<Confirmation>;

    /// Compare-and-swap of a session's body, or the tenant's if `session` is `None`. Appends
    /// `records` on success. Only a session that grows can be refused for lack of space, so rights
    /// can always be taken away.
    async fn swap_and_record(
        &self,
        tenant: &str,
        session: Option<&str>,
        expected: Stamp,
        new: Stamped,
        records: Records<'_>,
    ) -> Result<bool>;

    /// Appends `records` if the session is created. `limit` is the tenant's session quota.
    async fn create_and_record(
        &self,
        tenant: &str,
        session: &NewSession<'_>,
        records: Records<'_>,
        limit: usize,
    ) -> Result<Creation>;

    /// Waits until the store's replicas have the session (the tenant if `None`), and returns
    /// whether its stamp is still `expected`. True if there are no replicas to wait for.
    async fn replicate(
        &self,
        _tenant: &str,
        _session: Option<&str>,
        _expected: Stamp,
    ) -> Result<bool> {
        Ok(true)
    }

    /// Removes a session and its descendants, and returns their instances: none if it was gone
    /// already.
    async fn close_session(&self, tenant: &str, session: Identity<'_>) -> Result<Vec<String>>;

    /// Up to `count` sessions before a position, newest first.
    async fn list_sessions(
        &self,
        tenant: &str,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Listed>>;

    /// The tenants that have a log. It may read every key, so it is for rare use.
    async fn tenants(&self) -> Result<Vec<String>>;

    async fn log_extent(&self, tenant: &str, log: Log) -> Result<Extent>;

    /// Up to `count` records after a position, oldest first.
    async fn read_log_after(
        &self,
        tenant: &str,
        log: Log,
        after: LogPosition,
        count: usize,
    ) -> Result<Vec<LogEntry>>;

    /// Up to `count` records before a position and not older than `since` milliseconds, newest
    /// first.
    async fn read_log(
        &self,
        tenant: &str,
        log: Log,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>>;
}
