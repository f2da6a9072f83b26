//! What large requests and replies may take of this process: memory, and time on the async workers.
//! The figures keep it under half of a pod of 1 GiB.

use std::{pin::Pin, sync::LazyLock, time::Duration};

use skillgate_wire::{
    Fault, LARGE_INPUT_BYTES, Result,
    load::{Budget, Turns},
};

pub static MEMORY: Budget = Budget::new(160 << 20, 256 << 20);

/// The size of a listing is not known until it has been read, so few are read at once.
pub static LISTINGS: LazyLock<Turns> = LazyLock::new(|| Turns::new(2, 4, Duration::from_secs(5)));

static THREADS: LazyLock<Turns> = LazyLock::new(|| Turns::new(1, 4, Duration::ZERO));

/// More JSON than this takes over a millisecond to work through.
pub const SLOW_BYTES: usize = 64 << 10;

/// In one message.
const MAX_VALUES: usize = 1 << 18;

/// How often a message is in memory on its way, and what one value takes in all its trees.
const COPIES: usize = 5;
const VALUE_BYTES: usize = 384;
/// Less than a tenant's share, so that the largest message fits beside some others.
const MOST_HELD: usize = 144 << 20;

/// The memory that a message takes while it is handled. Small ones are limited by their number.
pub fn weight(bytes: usize, values: usize) -> usize {
    match bytes {
        ..=LARGE_INPUT_BYTES => 0,
        _ => MOST_HELD.min(COPIES * bytes + VALUE_BYTES * values),
    }
}

/// The weight of a client's message. `inputs` names the members that are a call's input.
pub fn weigh(json: &[u8], inputs: &[&str]) -> Result<usize> {
    let values = skillgate_engine::count_values(json, inputs);
    Fault::check_limit("JSON values", values, MAX_VALUES)?;
    Ok(weight(json.len(), values))
}

/// See [`Turns::aside`]. A tenant has one such step under way at a time.
pub async fn aside<F: Future>(tenant: &str, work: Pin<&mut F>) -> F::Output {
    THREADS.aside(tenant, work).await
}
