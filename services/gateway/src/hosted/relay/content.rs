//! Which kinds of content an agent takes in a prompt.

use serde_json::Value;
use skillgate_agents::profile::PromptCapabilities;
use skillgate_config::Config;

use super::{Relay, RpcError, agent::Agent, launchers, refusal, text_at};

impl Relay {
    /// For the agent that a new session of `tenant` gets.
    pub fn prompt_capabilities(&self, tenant: &str) -> PromptCapabilities {
        let config = self.context.core.config();
        let launchers = self.launchers.load();
        let launcher = config
            .default_agent_of(tenant)
            .and_then(|name| launchers.get(name));
        launcher.map_or_else(Default::default, |launcher| *launcher.takes.lock())
    }
}

/// For the default agent of a gateway that has not started yet.
pub fn expected_capabilities(config: &Config) -> PromptCapabilities {
    let launchers = launchers::of(config).unwrap_or_default();
    let launcher = config.default_agent().and_then(|name| launchers.get(name));
    launcher.map_or_else(Default::default, |launcher| *launcher.takes.lock())
}

impl Agent {
    /// Takes note of its answer to `initialize`, for this process and for later clients.
    pub fn note_declaration(&self, can: impl Fn(&str) -> bool) {
        let declared = PromptCapabilities {
            image: can("promptCapabilities/image"),
            audio: can("promptCapabilities/audio"),
            embedded_context: can("promptCapabilities/embeddedContext"),
        };
        self.takes.set(declared).ok();
        *self.hosted.launcher.takes.lock() = declared;
    }

    /// Refuses what the agent has not declared, since it may drop that without a word.
    pub fn check_content(&self, blocks: &[Value]) -> Result<(), RpcError> {
        let takes = self.takes.get().copied().unwrap_or_default();
        let is_undeclared = |kind: &&str| match *kind {
            "image" => !takes.image,
            "audio" => !takes.audio,
            "resource" => !takes.embedded_context,
            _ => false,
        };
        let mut kinds = blocks.iter().filter_map(|block| text_at(block, "/type"));
        match kinds.find(is_undeclared) {
            None => Ok(()),
            Some(kind) => Err(refusal(
                "unsupported_content",
                format!("the agent takes no `{kind}` block in a prompt"),
            )),
        }
    }
}
