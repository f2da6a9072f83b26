//! Runs jobs in transactions, and puts SQLite's failures into words.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, ErrorCode, ffi};
use skillgate_wire::clock::now_millis;
use tokio::sync::oneshot;

use super::{
    Transaction,
    file::{self, FileError},
};
use crate::{Result, StoreError};

/// A process that opens the store alone reads all of the write-ahead log first.
const SHORT_JOURNAL_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// What it writes survives the end of any process and a restart, but not a loss of power.
    Write,
    /// What it writes is synced to the disk.
    Durable,
}

/// Tells the caller the outcome, once it is known whether the transaction was committed.
type Reply = Box<dyn FnOnce(Result<()>)>;
type Work = Box<dyn FnOnce(Option<&Transaction<'_>>) -> (rusqlite::Result<()>, Reply) + Send>;

pub struct Job {
    access: Access,
    /// Given no transaction, it does nothing but return its reply.
    work: Work,
}

impl Job {
    pub fn new<T: Send + 'static>(
        access: Access,
        work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
        reply: oneshot::Sender<Result<T>>,
    ) -> Self {
        let work: Work = Box::new(move |transaction| {
            let (done, value) = match transaction.map(work).transpose() {
                Ok(value) => (Ok(()), value),
                Err(error) => (Err(error), None),
            };
            let send = move |committed: Result<()>| {
                if let Some(outcome) = committed.map(|()| value).transpose() {
                    reply.send(outcome).ok();
                }
            };
            (done, Box::new(send))
        });
        Self { access, work }
    }
}

pub struct Database {
    connection: Connection,
    path: Option<PathBuf>,
    /// Whether commits are synced. `None` until the first write.
    syncs: Option<bool>,
    /// The strongest access since the write-ahead log was last merged into the file.
    unmerged: Access,
    /// Nothing is merged into a file that may be damaged.
    has_failed: bool,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = file::open(path).map_err(|error| failure(Some(path), &error))?;
        Ok(Self::on(connection, Some(path.to_owned())))
    }

    pub fn in_memory() -> Result<Self> {
        let connection = file::in_memory().map_err(|error| failure(None, &error.into()))?;
        Ok(Self::on(connection, None))
    }

    fn on(connection: Connection, path: Option<PathBuf>) -> Self {
        Self {
            connection,
            path,
            syncs: None,
            unmerged: Access::Read,
            has_failed: false,
        }
    }

    /// Reads the whole file, so that a server does not start on a damaged one.
    pub fn verify(&self) -> Result<()> {
        let check = self
            .connection
            .query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
        match check {
            Ok(finding) if finding == "ok" => Ok(()),
            Ok(finding) => Err(FileError::Damaged(finding.replace('\n', " "))),
            Err(error) => Err(error.into()),
        }
        .map_err(|error| failure(self.path.as_deref(), &error))
    }

    pub fn has_unmerged_writes(&self) -> bool {
        self.unmerged > Access::Read
    }

    /// Moves the write-ahead log into the file. SQLite drops a damaged log without a word, so what
    /// matters should not stay there. It does not wait for other processes: a later merge will do.
    pub fn merge(&mut self) {
        if !std::mem::take(&mut self.has_failed) {
            file::merge(&self.connection).ok();
        }
        self.unmerged = Access::Read;
    }

    /// The jobs succeed or fail together: what fails one is a fault of the whole store.
    pub fn run(&mut self, jobs: Vec<Job>) {
        let access = jobs.iter().map(|job| job.access).max();
        let access = access.unwrap_or(Access::Read);
        self.unmerged = self.unmerged.max(access);
        let mut done = self.begin(access);
        let transaction = Transaction {
            connection: &self.connection,
            now: now_millis().cast_signed(),
        };
        let mut replies = Vec::with_capacity(jobs.len());
        for job in jobs {
            let (outcome, reply) = (job.work)(done.is_ok().then_some(&transaction));
            done = done.and(outcome);
            replies.push(reply);
        }
        let done = done.and_then(|()| transaction.execute("COMMIT", []).map(drop));
        if !self.connection.is_autocommit() {
            transaction.execute("ROLLBACK", []).ok();
        }
        self.has_failed |= done.is_err();
        let done = done.map_err(|error| failure(self.path.as_deref(), &error.into()));
        replies.into_iter().for_each(|reply| reply(done.clone()));
    }

    fn begin(&mut self, access: Access) -> rusqlite::Result<()> {
        let syncs = access == Access::Durable;
        if access != Access::Read && self.syncs != Some(syncs) {
            let level = if syncs { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.syncs = Some(syncs);
        }
        let begin = match access {
            Access::Read => "BEGIN",
            Access::Write | Access::Durable => "BEGIN IMMEDIATE",
        };
        self.connection.prepare_cached(begin)?.execute([]).map(drop)
    }
}

impl Drop for Database {
    /// SQLite reuses its log only within a process's life, so short-lived ones must empty it.
    fn drop(&mut self) {
        let is_long = || {
            let journal = self.path.as_deref().map(file::journal_of);
            journal
                .is_some_and(|it| fs::metadata(it).is_ok_and(|it| it.len() > SHORT_JOURNAL_BYTES))
        };
        if self.unmerged == Access::Durable || (self.has_unmerged_writes() && is_long()) {
            self.merge();
        }
    }
}

/// Names the cause, and how to mend it.
pub fn failure(path: Option<&Path>, error: &FileError) -> StoreError {
    const FULL: &str = "the disk is full; free some space";
    let damaged = || {
        format!(
            "it is damaged ({error}), and was left as it is; restore it, or move it and the `-wal` \
             file beside it away to start afresh, with no sessions, grants, stored rules, approvals or log"
        )
    };
    let cause = match error {
        FileError::Foreign | FileError::Damaged(_) => damaged(),
        FileError::Io(error) if error.kind() == io::ErrorKind::StorageFull => FULL.to_owned(),
        FileError::Sqlite(rusqlite::Error::SqliteFailure(failure, _)) => match failure.code {
            ErrorCode::DiskFull => FULL.to_owned(),
            // A full disk shows first when the log's index, which is made anew, cannot grow.
            _ if failure.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE => FULL.to_owned(),
            ErrorCode::SystemIoFailure => format!("{error}; the disk may be full or failing"),
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => damaged(),
            ErrorCode::DatabaseBusy => "another process has kept it locked; end that".to_owned(),
            ErrorCode::CannotOpen | ErrorCode::ReadOnly => {
                format!("{error}; check that you may write to it and its folder")
            }
            _ => error.to_string(),
        },
        _ => error.to_string(),
    };
    let place = path.map_or_else(|| "memory".into(), Path::to_string_lossy);
    StoreError::Embedded {
        place: place.into_owned(),
        cause,
    }
}
