//! The decision log in PostgreSQL.

mod connection;
mod copies;
mod reads;
mod writes;

use std::{error::Error, sync::Arc, time::Duration};

use deadpool_postgres::{Object, Pool};
use skillgate_wire::{ErrorCode, Fault, Result};

pub use self::copies::{FORMAT, Loading};
use crate::store::LogPosition;

/// Within a gateway's deadline for a listing.
const DEADLINE: Duration = Duration::from_secs(8);

pub type Failure = Box<dyn Error + Send + Sync>;

pub struct Archive {
    pool: Pool,
}

/// How far a tenant's archive reaches.
#[derive(Clone, Copy, Default)]
pub struct Archived {
    /// Every record up to here has been copied.
    pub last: LogPosition,
    pub oldest: Option<u64>,
    /// Set once older records may be missing.
    pub complete_since: Option<u64>,
}

/// The records after one position, up to and including another.
#[derive(Clone, Copy)]
pub struct Range {
    pub after: LogPosition,
    pub last: LogPosition,
}

impl Archive {
    /// It connects only when it is used, so a server starts while the database is away.
    pub fn new(url: &str) -> Result<Self> {
        let pool = connection::pool(url).map_err(|cause| {
            Fault::invalid(format!(
                "`decision_log.archive` cannot be used: {}",
                describe(&cause)
            ))
        })?;
        Ok(Self { pool })
    }

    async fn run<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        work: impl FnOnce(Arc<Object>) -> F,
    ) -> Result<T> {
        let failed = |cause: &str| {
            Fault::because(ErrorCode::Unavailable, "the archive is unavailable", cause)
        };
        let client = self.pool.get().await;
        let client = Arc::new(client.map_err(|error| failed(&describe(&error.into())))?);
        let outcome = tokio::time::timeout(DEADLINE, work(client.clone())).await;
        // A connection that hangs must not go back to the pool.
        if outcome.is_err() {
            drop(Arc::into_inner(client).map(Object::take));
        }
        let outcome = outcome.map_err(|_| failed("PostgreSQL did not answer in time"))?;
        outcome.map_err(|cause| failed(&describe(&cause)))
    }
}

/// The library's own message is only a heading, such as "db error".
pub fn describe(failure: &Failure) -> String {
    let causes = std::iter::successors(Some(&**failure as &dyn Error), |&it| it.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// As a column holds it. PostgreSQL refuses a NUL, and one record must not stop all after it.
fn column(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
