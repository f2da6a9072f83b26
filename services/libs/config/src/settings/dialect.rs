//! Whose settings file it is, and where that agent reads a rule differently from Skillgate.

use skillgate_agents::{
    Agent,
    settings::{Layout, RuleShape},
    with_common_rules,
};
use skillgate_engine::{Decision, Rule, ToolKind};
use std::path::Path;

use crate::{Node, Parsed};

/// `None` if neither the file's folder nor its keys tell the agent.
#[derive(Clone, Copy)]
pub(super) struct Dialect(pub Option<&'static Agent>);

impl Dialect {
    pub fn of(folder: &Path, root: &Node) -> Parsed<Self> {
        let members = root.pairs()?;
        let has_its_keys = |agent: &&Agent| {
            members
                .iter()
                .any(|member| agent.settings.keys.identifying.contains(&&*member.name))
        };
        let by_folder = with_common_rules().find(|agent| folder.ends_with(agent.folder));
        Ok(Self(
            by_folder.or_else(|| with_common_rules().find(has_its_keys)),
        ))
    }

    fn layout(self) -> &'static Layout {
        &self.0.unwrap_or(Agent::assumed()).settings
    }

    /// The rule in Skillgate's spelling.
    pub fn respell(self, written: &str) -> String {
        let text = (self.layout().unescape)(written);
        // Qwen Code also names a tool by its class, as in `ShellTool(git status)`.
        let name = text.split('(').next().unwrap_or_default();
        let is_known = |short: &&str| {
            short.chars().all(char::is_alphabetic)
                && Rule::parse(short).is_ok_and(|rule| rule.names_known_tool())
        };
        match name.strip_suffix("Tool").filter(is_known) {
            Some(short) => text.replacen(name, short, 1),
            None => text,
        }
    }

    /// How the agent's own reading of a rule differs from ours, if it does. `text` is `written`,
    /// respelled.
    pub fn difference(
        self,
        written: &str,
        text: &str,
        decision: Decision,
        is_users_own: bool,
    ) -> Option<&'static str> {
        let (name, specifier) = text
            .strip_suffix(')')?
            .split_once('(')
            .filter(|(_, specifier)| *specifier != "*")?;
        let kind = ToolKind::of(name)?;
        if self.0.is_none() && (self.layout().unescape)(written) != written {
            return Some(
                "backslashes are read as Claude Code's escapes, since the file is not in a `.qwen` \
                 folder",
            );
        }
        (self.layout().difference)(&RuleShape {
            kind,
            specifier,
            allows: decision == Decision::Allow,
            is_users_own,
        })
    }
}
