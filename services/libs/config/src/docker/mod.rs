//! What a file of Docker Agent has beyond Skillgate's own keys.

pub(crate) mod built_in;
mod catalog;
pub(crate) mod keys;
pub(crate) mod mcp;

use crate::document::{Member, Node};

fn agents(root: &Node) -> &[Member] {
    root.lookup("agents")
        .ok()
        .flatten()
        .and_then(|agents| agents.pairs().ok())
        .unwrap_or_default()
}

/// Docker Agent gives each agent a model or a harness, and Skillgate has no use for either.
pub(crate) fn is_its_agent(agent: &Node) -> bool {
    agent
        .pairs()
        .unwrap_or_default()
        .iter()
        .any(|member| ["model", "harness"].contains(&&*member.name))
}

pub(crate) fn is_its_file(root: &Node) -> bool {
    agents(root).iter().any(|agent| is_its_agent(&agent.node))
}

/// The agent that Docker Agent would start, if the file is one of its own.
pub(crate) fn default_agent(root: &Node) -> Option<String> {
    let agent = agents(root)
        .iter()
        .find(|agent| &*agent.name == "root")
        .or(agents(root).first())?;
    is_its_file(root).then(|| agent.name.to_string())
}
