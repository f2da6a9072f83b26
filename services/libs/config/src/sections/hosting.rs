//! `hosting`: the limits on agents' processes.

use std::time::Duration;

use crate::document::Node;
use crate::error::Parsed;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hosting {
    /// Agent processes on one gateway, those of forks included.
    pub max_agents: usize,
    /// How long an agent may take to start and open its session.
    pub start_timeout: Duration,
    /// How long an agent with nothing to do is kept.
    pub idle_timeout: Duration,
    /// How long a gateway that has fallen silent keeps its sessions from the others.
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

pub(super) fn hosting(node: &Node) -> Parsed<Hosting> {
    let fields = node.fields(&[
        "max_agents",
        "start_timeout",
        "idle_timeout",
        "lease",
        "drain_timeout",
    ])?;
    let defaults = Hosting::default();
    Ok(Hosting {
        max_agents: fields
            .optional("max_agents", |node| node.number(1, 10_000))?
            .unwrap_or(defaults.max_agents),
        start_timeout: fields
            .optional("start_timeout", Node::duration)?
            .unwrap_or(defaults.start_timeout),
        idle_timeout: fields
            .optional("idle_timeout", Node::duration)?
            .unwrap_or(defaults.idle_timeout),
        lease: fields.optional("lease", lease)?.unwrap_or(defaults.lease),
        drain_timeout: fields
            .optional("drain_timeout", Node::duration)?
            .unwrap_or(defaults.drain_timeout),
    })
}

fn lease(node: &Node) -> Parsed<Duration> {
    let is_usable =
        |lease: &Duration| (Duration::from_secs(2)..=Duration::from_secs(10 * 60)).contains(lease);
    Some(node.duration()?)
        .filter(is_usable)
        .ok_or_else(|| node.problem("expected a time from 2s to 10m"))
}
