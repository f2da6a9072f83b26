//! The limits of a live session: its events, and its shell.

use std::{fmt, time::Duration};

use super::process;
use crate::{Node, Parsed};

const GIB: u64 = 1 << 30;

/// How many of each session's events are kept for replay.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Events {
    pub max_entries: u64,
    pub max_bytes: usize,
    /// How long a stream may be silent before a keep-alive comment is sent.
    pub heartbeat: Duration,
}

/// The environment and limits of a command in the session shell.
#[derive(Clone, PartialEq, Eq)]
pub struct Shell {
    pub timeout: Duration,
    pub max_output_bytes: usize,
    pub max_per_session: usize,
    pub max_concurrent: usize,
    /// Each is `NAME`, `PREFIX*` or `NAME=value`.
    pub env: Vec<String>,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            max_entries: 8_000,
            max_bytes: 16 << 20,
            heartbeat: Duration::from_secs(15),
        }
    }
}

impl Default for Shell {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(120),
            max_output_bytes: 8 << 20,
            max_per_session: 8,
            max_concurrent: 64,
            env: Vec::new(),
        }
    }
}

impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shell")
            .field("env", &process::variable_names(&self.env))
            .finish_non_exhaustive()
    }
}

pub fn events(node: &Node) -> Parsed<Events> {
    let fields = node.fields(&["max_entries", "max_bytes", "heartbeat"])?;
    let defaults = Events::default();
    Ok(Events {
        max_entries: fields.or("max_entries", defaults.max_entries, |node| {
            node.number(1, 1_000_000)
        })?,
        max_bytes: fields.or("max_bytes", defaults.max_bytes, |node| {
            node.number(1_024, GIB)
        })?,
        heartbeat: fields.or("heartbeat", defaults.heartbeat, Node::duration)?,
    })
}

pub fn shell(node: &Node) -> Parsed<Shell> {
    let fields = node.fields(&[
        "timeout",
        "max_output_bytes",
        "max_per_session",
        "max_concurrent",
        "env",
    ])?;
    let defaults = Shell::default();
    let count = |key, most| fields.optional(key, |node| node.number(1, most));
    Ok(Shell {
        timeout: fields.or("timeout", defaults.timeout, Node::duration)?,
        max_output_bytes: count("max_output_bytes", GIB)?.unwrap_or(defaults.max_output_bytes),
        max_per_session: count("max_per_session", 10_000)?.unwrap_or(defaults.max_per_session),
        max_concurrent: count("max_concurrent", 10_000)?.unwrap_or(defaults.max_concurrent),
        env: fields.or_default("env", process::environment)?,
    })
}
