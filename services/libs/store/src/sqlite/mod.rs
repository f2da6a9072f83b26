//! The embedded store: one SQLite file, which several processes may use at once.

mod database;
mod file;
mod transaction;
mod usage;

use std::{
    fmt,
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use self::{database::Access, transaction::Transaction, usage::Share};
use self::{
    database::{Database, Job},
    usage::Usage,
};
use crate::{Quotas, Result, StoreError};

/// The most jobs that share a transaction.
const JOBS_AT_ONCE: usize = 256;
/// After this long with no job, a server merges its write-ahead log. A busy one does so as it fills.
const IDLE: Duration = Duration::from_millis(250);

/// Clones share the connection.
#[derive(Clone)]
pub struct Sqlite {
    /// `None` for a store in memory.
    path: Option<Arc<Path>>,
    runner: Runner,
    usage: Arc<Usage>,
}

#[derive(Clone)]
enum Runner {
    /// The caller's own thread waits for the disk.
    Caller(Arc<Mutex<Database>>),
    /// The queue holds at most one job for each request in flight.
    Thread(mpsc::Sender<Job>),
}

impl Sqlite {
    /// For a command that makes a few requests, one after another. Creates the file if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let database = Database::open(path)?;
        Ok(Self {
            path: Some(path.into()),
            runner: Runner::Caller(Arc::new(Mutex::new(database))),
            usage: Arc::default(),
        })
    }

    /// For a server. A thread of its own waits for the disk, and the requests that arrive meanwhile
    /// share the next transaction.
    pub fn serve(path: &Path) -> Result<Self> {
        let mut database = Database::open(path)?;
        database.verify()?;
        let (jobs, queue) = mpsc::channel::<Job>();
        let work = move || {
            loop {
                let first = match queue.recv_timeout(IDLE) {
                    Ok(first) => first,
                    Err(_) => {
                        if database.has_unmerged_writes() {
                            database.merge();
                        }
                        let Ok(first) = queue.recv() else { return };
                        first
                    }
                };
                let waiting = queue.try_iter().take(JOBS_AT_ONCE - 1);
                database.run([first].into_iter().chain(waiting).collect());
            }
        };
        thread::Builder::new()
            .name("sqlite".to_owned())
            .spawn(work)
            .map_err(|error| database::failure(Some(path), &error.into()))?;
        Ok(Self {
            path: Some(path.into()),
            runner: Runner::Thread(jobs),
            usage: Arc::default(),
        })
    }

    /// For a command whose sessions end with it.
    pub fn in_memory() -> Result<Self> {
        Ok(Self {
            path: None,
            runner: Runner::Caller(Arc::new(Mutex::new(Database::in_memory()?))),
            usage: Arc::default(),
        })
    }

    pub fn quotas(&self) -> &Quotas {
        &self.usage.quotas
    }

    /// Does `work` atomically, and returns once that is committed.
    pub async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        let job = Job::new(access, work, reply);
        match &self.runner {
            Runner::Caller(database) => database.lock().run(vec![job]),
            // If the thread has ended, the reply is dropped with the job.
            Runner::Thread(jobs) => drop(jobs.send(job)),
        }
        outcome.await.unwrap_or_else(|_| {
            Err(StoreError::Embedded {
                place: self.to_string(),
                cause: "its thread has ended; restart the server".to_owned(),
            })
        })
    }

    /// Whether the store would take a write now.
    pub(crate) async fn probe(&self) -> Result<()> {
        let ttl = Duration::ZERO;
        self.run(Access::Write, move |transaction| {
            transaction.put(&crate::Keys::probe(0), "", ttl)
        })
        .await
    }
}

impl fmt::Display for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(f),
            None => f.write_str("memory"),
        }
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
