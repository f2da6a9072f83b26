//! How a request's handler shares its worker with the others.

use std::{cell::Cell, hash::Hash, io, sync::LazyLock};

use quick_cache::{OptionsBuilder, UnitWeighter, sync::Cache};
use tokio::runtime::{Builder, Runtime};

use crate::{Fault, Result};

/// Calls with more input than this are parsed and decided off the async workers.
pub const LARGE_INPUT_BYTES: usize = 8 << 10;

thread_local! {
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Declares that this thread serves one request, so that no work needs another thread.
pub fn serve_alone() {
    IS_ALONE.set(true);
}

/// A cache of up to `items` entries. For a thread that serves alone it has one shard, since
/// counting the processors to choose a number reads several files.
pub fn cache<K: Eq + Hash, V: Clone>(items: usize) -> Cache<K, V> {
    let mut options = OptionsBuilder::new();
    options
        .estimated_items_capacity(items)
        .weight_capacity(items as u64);
    match options.shards(1).build().ok().filter(|_| IS_ALONE.get()) {
        Some(options) => Cache::with_options(
            options,
            UnitWeighter,
            Default::default(),
            Default::default(),
        ),
        None => Cache::new(items),
    }
}

/// Keeps long computations from stalling the other requests on an async worker.
pub async fn off_thread_if<T: Send + 'static>(
    long: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if !long || IS_ALONE.get() {
        return work();
    }
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Fault::internal)?
}

/// As [`off_thread_if`], on a thread that gives up its processor when a small request needs it.
pub async fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    static THREADS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        let lower_priority = || {
            // On other systems this would apply to the whole process.
            #[cfg(target_os = "linux")]
            rustix::process::nice(7).ok();
        };
        Builder::new_current_thread()
            .on_thread_start(lower_priority)
            .build()
    });
    if IS_ALONE.get() {
        return work();
    }
    let threads = THREADS.as_ref().map_err(Fault::internal)?;
    threads
        .spawn_blocking(work)
        .await
        .map_err(Fault::internal)?
}

/// Lets the other requests that are under way get as far as this one, so that they can share a
/// system call. It waits for no timer, so a lone request goes on at once.
pub async fn let_others_catch_up() {
    // Tokio first runs the tasks that are ready, and then those whose sockets have become so
    // meanwhile.
    tokio::task::yield_now().await;
    tokio::task::yield_now().await;
}
