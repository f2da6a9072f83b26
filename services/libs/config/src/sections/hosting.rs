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
}

impl Default for Hosting {
    fn default() -> Self {
        Self { max_agents: 32, start_timeout: Duration::from_secs(2 * 60), idle_timeout: Duration::from_secs(30 * 60) }
    }
}

pub(super) fn hosting(node: &Node) -> Parsed<Hosting> {
    let (fields, defaults) = (node.fields(&["max_agents", "start_timeout", "idle_timeout"])?, Hosting::default());
    Ok(Hosting {
        max_agents: fields.optional("max_agents", |node| node.number(1, 10_000))?.unwrap_or(defaults.max_agents),
        start_timeout: fields.optional("start_timeout", Node::duration)?.unwrap_or(defaults.start_timeout),
        idle_timeout: fields.optional("idle_timeout", Node::duration)?.unwrap_or(defaults.idle_timeout),
    })
}
