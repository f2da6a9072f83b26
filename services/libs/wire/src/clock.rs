//! Times as the stores count them: whole milliseconds since 1970.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub fn since_epoch() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

pub fn now_millis() -> u64 {
    millis(since_epoch())
}

pub const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;
