//! Long computations inside request handlers.

use crate::{ErrorCode, Fault};

/// Keeps long computations from stalling the other requests on an async worker.
pub async fn off_thread_if<T: Send + 'static>(
    long: bool,
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    if !long {
        return work();
    }
    let broken = |error: tokio::task::JoinError| Fault::new(ErrorCode::Unspecified, error.to_string());
    tokio::task::spawn_blocking(work).await.map_err(broken)?
}
