//! The tools that a session has from its agent's toolsets and from those that a fork adds.

use skillgate_engine::{Ceiling, Context, Inventory, Rule, Source};

use crate::{BuiltIn, BuiltInTool, Config, docker::catalog::known_tools};

#[derive(Debug, Clone, Default)]
pub struct Equipment {
    /// The tools that the agent runs itself, each once.
    pub tools: Vec<BuiltInTool>,
    /// Hides the tools that the toolsets leave out. Forks do not inherit it, since a fork may add
    /// toolsets.
    pub ceiling: Option<Ceiling>,
}

impl Equipment {
    pub fn declare_in(&self, context: &mut Context) {
        context.tools.extend(
            self.tools
                .iter()
                .map(|tool| (tool.name.clone(), tool.facts)),
        );
    }
}

impl Config {
    /// Whether a skill may name this toolset.
    pub fn offers_toolset(&self, name: &str) -> bool {
        self.built_in_toolsets.contains_key(name)
            || self
                .toolsets
                .get(name)
                .is_some_and(|toolset| !toolset.private)
    }

    /// What a session of `agent` has, with the toolsets that its fork skill `injected`.
    pub fn equipment(&self, agent: Option<&str>, injected: &[String]) -> Equipment {
        let settings = agent.and_then(|name| self.agents.get(name));
        let own: Vec<_> = settings
            .iter()
            .flat_map(|agent| agent.built_in.iter().chain(self.built_in(&agent.toolsets)))
            .collect();
        let all: Vec<_> = self.built_in(injected).chain(own.iter().copied()).collect();
        let mut inventory = Inventory::default();
        // An agent that lists no built-in toolset, or one with unknown tools, may have any tool.
        if !own.is_empty() && !all.iter().any(|toolset| toolset.is_open_ended) {
            inventory.absent.extend(known_tools().map(str::to_owned));
        }
        let mut tools = Vec::new();
        for toolset in all {
            inventory.absent.extend_from_slice(&toolset.removed);
            for tool in &toolset.tools {
                if settings.is_some_and(|agent| agent.readonly) && !tool.facts.read_only {
                    inventory.absent.push(tool.name.clone());
                } else if !inventory.present.contains(&tool.name) {
                    inventory.present.push(tool.name.clone());
                    tools.push(tool.clone());
                }
            }
        }
        let filtered = self
            .toolsets
            .iter()
            .filter(|(_, toolset)| !toolset.tools.is_empty());
        inventory
            .served
            .extend(filtered.map(|(name, toolset)| (name.clone(), toolset.tools.clone())));
        let hides_any = !inventory.absent.is_empty() || !inventory.served.is_empty();
        let source = agent.map_or(Source::Config, |name| Source::Agent {
            name: name.to_owned(),
        });
        Equipment {
            tools,
            ceiling: hides_any.then(|| Ceiling::of_inventory(inventory, source)),
        }
    }

    /// A fork's ceiling, which the tools of its `injected` toolsets pass.
    pub fn ceiling(&self, rules: Vec<Rule>, injected: &[String], source: Source) -> Ceiling {
        let tools = self
            .built_in(injected)
            .flat_map(|toolset| &toolset.tools)
            .map(|tool| tool.name.clone());
        let servers = injected
            .iter()
            .filter(|name| !self.built_in_toolsets.contains_key(*name));
        Ceiling::new(rules, servers.cloned().collect(), source).exempting(tools.collect())
    }

    fn built_in(&self, names: &[String]) -> impl Iterator<Item = &BuiltIn> {
        names
            .iter()
            .filter_map(|name| self.built_in_toolsets.get(name))
    }
}
