//! What a file of Docker Agent has beyond Skillgate's own keys.

pub mod built_in;
pub mod catalog;
pub mod keys;
pub mod mcp;

use crate::{Member, Node};

fn agents(root: &Node) -> &[Member] {
    match root.lookup("agents") {
        Ok(Some(agents)) => agents.pairs().unwrap_or_default(),
        _ => &[],
    }
}

/// Recognised by a `model` or `harness` key, which Docker Agent needs and Skillgate never uses.
pub fn is_docker_agent(agent: &Node) -> bool {
    agent
        .pairs()
        .unwrap_or_default()
        .iter()
        .any(|member| ["model", "harness"].contains(&&*member.name))
}

pub fn is_docker_file(root: &Node) -> bool {
    agents(root)
        .iter()
        .any(|agent| is_docker_agent(&agent.node))
}

/// The agent that Docker Agent would start, if the file was written for it.
pub fn default_agent(root: &Node) -> Option<String> {
    let agent = agents(root)
        .iter()
        .find(|agent| &*agent.name == "root")
        .or(agents(root).first())?;
    is_docker_file(root).then(|| agent.name.to_string())
}
