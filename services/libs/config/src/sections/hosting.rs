//! `hosting`: the limits on agents' processes.

use std::time::Duration;

use crate::{Node, Parsed};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hosting {
    /// Agent processes on one gateway, those of forks included.
    pub max_agents: usize,
    /// How long an agent may take to start and open its session.
    pub start_timeout: Duration,
    /// How long an agent with nothing to do is kept.
    pub idle_timeout: Duration,
    /// How long an unresponsive gateway keeps its sessions before another may take them over.
    pub lease: Duration,
    /// How long a gateway that is told to stop lets its turns and commands go on.
    pub drain_timeout: Duration,
}

impl Default for Hosting {
    fn default() -> Self {
        Self {
            max_agents: 32,
            start_timeout: Duration::from_secs(2 * 60),
            idle_timeout: Duration::from_secs(30 * 60),
            lease: Duration::from_secs(8),
            drain_timeout: Duration::from_secs(20),
        }
    }
}

pub fn hosting(node: &Node) -> Parsed<Hosting> {
    let fields = node.fields(&[
        "max_agents",
        "start_timeout",
        "idle_timeout",
        "lease",
        "drain_timeout",
    ])?;
    let defaults = Hosting::default();
    Ok(Hosting {
        max_agents: fields.or("max_agents", defaults.max_agents, |node| {
            node.number(1, 10_000)
        })?,
        start_timeout: fields.or("start_timeout", defaults.start_timeout, Node::duration)?,
        idle_timeout: fields.or("idle_timeout", defaults.idle_timeout, Node::duration)?,
        lease: fields.or("lease", defaults.lease, lease)?,
        drain_timeout: fields.or("drain_timeout", defaults.drain_timeout, Node::duration)?,
    })
}

fn lease(node: &Node) -> Parsed<Duration> {
    let lease = node.duration()?;
    if lease < Duration::from_secs(2) || lease > Duration::from_secs(10 * 60) {
        return Err(node.problem("expected a time from 2s to 10m"));
    }
    Ok(lease)
}
