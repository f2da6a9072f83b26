//! What large requests and replies may take of this process: memory, and time on the async workers.
//! The figures keep it under half of a pod of 1 GiB.

use std::{pin::Pin, sync::LazyLock, time::Duration};

use serde_json::Value;
use skillgate_engine::{INPUT_VALUES, count_values};
use skillgate_wire::{
    Fault, LARGE_INPUT_BYTES, Result,
    load::{Budget, Held, Turns},
};

pub static MEMORY: Budget = Budget::new(160 << 20, 256 << 20);
/// For the bodies in the control lane. A tenant's share holds the largest `PUT /rules`.
pub static CONTROL_MEMORY: Budget = Budget::new(72 << 20, 96 << 20);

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
    let values = count_values(json, inputs);
    Fault::check_limit("JSON values", values, MAX_VALUES)?;
    Ok(weight(json.len(), values))
}

/// What a call's input weighs as a whole tree, beyond what its request was counted for.
pub fn weigh_rest(input: &[u8]) -> Result<usize> {
    let counted = count_values(input, &[]).min(INPUT_VALUES);
    Ok(weigh(input, &[])? - weight(input.len(), counted))
}

/// Counts trees that outlive the request which brought them.
pub fn hold_trees<'a>(tenant: &str, trees: impl IntoIterator<Item = &'a Value>) -> Held {
    fn size(value: &Value) -> usize {
        VALUE_BYTES
            + match value {
                Value::String(text) => text.len(),
                Value::Array(items) => items.iter().map(size).sum(),
                Value::Object(members) => {
                    members.iter().map(|(key, it)| key.len() + size(it)).sum()
                }
                _ => 0,
            }
    }
    let mut held = MEMORY.nothing_yet(tenant);
    held.insist(trees.into_iter().map(size).sum());
    held
}

/// See [`Turns::aside`]. A tenant has one such step under way at a time.
pub async fn aside<F: Future>(tenant: &str, work: Pin<&mut F>) -> F::Output {
    THREADS.aside(tenant, work).await
}
