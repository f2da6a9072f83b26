//! Ends a hook that takes too long. An agent runs the tool if its hook times out, so each of these
//! is well below the timeout that `init` writes.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

/// A time, and what to add to the message if it passes.
pub type Allowance = (Duration, &'static str);

/// With no gateway, a hook may have to wait for many others.
pub const LOCAL: Allowance = (Duration::from_secs(20), "");
pub const GATEWAY: Allowance = (
    Duration::from_secs(4),
    "; check that the gateway runs and is not overloaded",
);
/// Stopping in the middle of a renewal could lose the login.
pub const TOKEN: Allowance = (Duration::from_secs(15), "; getting a token took that long");

/// No deadline is later than this, counted from the start and beside any wait for approvers.
const IN_ALL: Duration = Duration::from_secs(27);

static DEADLINE: Mutex<Option<Deadline>> = Mutex::new(None);
static MOVED: Condvar = Condvar::new();

#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    latest: Instant,
    allowance: Allowance,
}

/// From a thread of its own, it also covers standard input, the disk and name look-ups. `longer` is
/// how much longer than usual the agent lets the hook run.
pub fn start(
    allowance: Allowance,
    longer: Duration,
    give_up: impl FnOnce(String) + Send + 'static,
) -> io::Result<()> {
    let now = Instant::now();
    *DEADLINE.lock() = Some(Deadline {
        at: now + allowance.0,
        latest: now + IN_ALL + longer,
        allowance,
    });
    let watching = move || {
        let mut current = DEADLINE.lock();
        while let Some(deadline) = *current {
            if Instant::now() >= deadline.at {
                let (time, advice) = deadline.allowance;
                return give_up(format!("no answer within {} s{advice}", time.as_secs()));
            }
            MOVED.wait_until(&mut current, deadline.at);
        }
    };
    thread::Builder::new().spawn(watching).map(drop)
}

/// Starts the time again. It does nothing in a command that has no deadline.
pub fn allow(allowance: Allowance) {
    if let Some(deadline) = &mut *DEADLINE.lock() {
        deadline.at = deadline.latest.min(Instant::now() + allowance.0);
        deadline.allowance = allowance;
        MOVED.notify_one();
    }
}
