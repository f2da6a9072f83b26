//! A session's own clone of a repository, and its changes.
//!
//! Git runs as any process of the tenant does, so in the sandbox or in the pod. Beside the workspace
//! lies a second repository, which holds only the tree that was cloned. A diff uses that one, so it
//! reads neither the checkout's history nor its settings.

mod clone;
mod diff;
mod git;
mod terms;

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use skillgate_proto::runner::v1::Checkout;
use skillgate_wire::{ErrorCode, Fault, Result, off_thread_if};
use tokio::time::{Instant, sleep};

pub use self::diff::diff;
use self::{clone::Cloning, git::Git};
use crate::{Runner, volumes::WORKSPACE};

pub const DIFF_TIME: Duration = Duration::from_secs(120);
const MAX_DIFF_BYTES: usize = 32 << 20;

const BASE: &str = "base.git";

/// A file counts as at least this, so that the limit on size bounds their number too.
const LEAST_FILE_BYTES: u64 = 4096;
const MEASURING_PAUSE: Duration = Duration::from_millis(250);

pub struct Made {
    pub base_tree: String,
    pub commit: String,
    pub warnings: Vec<String>,
}

/// Clones into the volume's workspace.
pub async fn make(
    runner: &dyn Runner,
    tenant: &str,
    volume: &Path,
    checkout: &Checkout,
) -> Result<Made> {
    let git = Git::new(runner, tenant, volume, volume.join(WORKSPACE));
    let time = Duration::from_millis(checkout.timeout_millis);
    let limits = Limits {
        folder: volume,
        mib: checkout.max_mib,
        time,
    };
    let too_slow = format!(
        "the clone took over {}, which is `hosting.clone_timeout`",
        humantime::format_duration(time)
    );
    limits
        .hold(
            Cloning::new(git, checkout, volume.join(BASE)).run(),
            too_slow,
        )
        .await
}

/// How much git may write, and for how long it may run.
struct Limits<'a> {
    folder: &'a Path,
    mib: u64,
    time: Duration,
}

impl Limits<'_> {
    /// Dropping `work` kills git.
    async fn hold<T>(&self, work: impl Future<Output = Result<T>>, too_slow: String) -> Result<T> {
        let measuring = async {
            let mut pause = MEASURING_PAUSE;
            loop {
                sleep(pause).await;
                let began = Instant::now();
                if let Err(fault) = self.check_size().await {
                    return fault;
                }
                pause = MEASURING_PAUSE.max(began.elapsed() * 3);
            }
        };
        tokio::select! {
            done = work => self.check_size().await.and(done),
            fault = measuring => Err(fault),
            () = sleep(self.time) => Err(Fault::new(ErrorCode::LimitExceeded, too_slow)),
        }
    }

    async fn check_size(&self) -> Result<()> {
        let (folder, mib) = (self.folder.to_owned(), self.mib);
        if off_thread_if(true, move || Ok(size_of(folder))).await? <= mib.saturating_mul(1 << 20) {
            return Ok(());
        }
        let message = format!("the files take over {mib} MiB, which is `hosting.max_checkout_mib`");
        Err(Fault::new(ErrorCode::LimitExceeded, message))
    }
}

fn size_of(folder: PathBuf) -> u64 {
    let (mut folders, mut bytes) = (vec![folder], 0_u64);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else {
                continue;
            };
            bytes = bytes.saturating_add(found.size().max(LEAST_FILE_BYTES));
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    bytes
}

/// The entries of output that git wrote with `-z`.
fn entries(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|it| !it.is_empty())
}
