//! Shares a process's memory and threads among tenants, so that none can take them from the rest.

mod memory;
mod turns;

use std::{num::NonZero, sync::LazyLock, thread::available_parallelism, time::Duration};

pub use self::{
    memory::{Budget, Held},
    turns::{Turn, Turns},
};
use crate::{ErrorCode, Fault};

/// For long analyses of calls. Each may take 40 MiB, so even a large machine runs only four. A
/// tenant gets half of them. The wait leaves time for the work within a check's deadline.
pub static ANALYSES: LazyLock<Turns> = LazyLock::new(|| {
    let threads = available_parallelism().map_or(2, NonZero::get).clamp(2, 4);
    Turns::new(threads / 2, threads, Duration::from_secs(1))
});

pub fn size_of_message(message: &impl prost::Message) -> usize {
    message.encoded_len()
}

fn tenant_is_busy(scope: &str, limit: usize, cause: &str) -> Fault {
    Fault {
        code: ErrorCode::TenantLimitExceeded,
        ..Fault::too_many_sessions(scope, limit, format!("{cause}; try again"))
    }
}

fn process_is_busy() -> Fault {
    Fault::unavailable("the service has too many large requests under way; try again")
}

/// Nothing here panics while it holds a lock.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
