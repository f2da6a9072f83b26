//! All the toolsets of a file, wherever they are written, and the names by which they are used.

use std::collections::{BTreeMap, BTreeSet};

use super::toolsets::{Definition, toolset_name};
use crate::docker::mcp;
use crate::document::map::{Fields, nearest};
use crate::document::{Member, Node, Value};
use crate::error::Parsed;
use crate::reader::Reader;
use crate::{Agent, BuiltIn, Toolset};

const MOST_OF_ONE_NAME: usize = 100;

#[derive(Default)]
pub(super) struct Toolsets {
    pub served: BTreeMap<String, Toolset>,
    pub built_in: BTreeMap<String, BuiltIn>,
    /// The keys of `toolsets`. One with a mistake is here too, so that its uses are not reported as
    /// well.
    names: BTreeSet<String>,
    mcps: BTreeMap<String, Node>,
}

impl Reader<'_> {
    pub(super) fn toolsets(&mut self, root: &Fields<'_>) -> Parsed<Toolsets> {
        let mut table = Toolsets::default();
        let named = root.or_default("toolsets", Node::members)?;
        let shared = root.or_default("mcps", Node::members)?;
        table
            .names
            .extend(named.iter().map(|member| member.name.to_string()));
        table.mcps.extend(
            shared
                .iter()
                .map(|member| (member.name.to_string(), member.node.clone())),
        );
        for member in named {
            member
                .node
                .mistakes
                .recover(self.named_toolset(member, &mut table))?;
        }
        // These go first, so that each keeps its name.
        for Member { name, node, .. } in shared {
            if let Some(Definition::Served(toolset)) = node.mistakes.recover(self.toolset(node))? {
                node.mistakes
                    .recover(self.add_private(node, Some(name), toolset, &mut table))?;
            }
        }
        Ok(table)
    }

    fn named_toolset(&mut self, member: &Member, table: &mut Toolsets) -> Parsed<()> {
        member.node.mistakes.recover(toolset_name(member))?;
        let (node, _) = table.resolve(&member.node)?;
        match self.toolset(&node)? {
            Definition::Served(toolset) => {
                table.served.extend([(member.name.to_string(), toolset)])
            }
            Definition::BuiltIn(toolset) => {
                table.built_in.extend([(member.name.to_string(), toolset)])
            }
        }
        Ok(())
    }

    /// Adds one item of an agent's `toolsets`: names, or a toolset written in place.
    pub(super) fn give_toolset(
        &mut self,
        item: &Node,
        agent: &mut Agent,
        table: &mut Toolsets,
    ) -> Parsed<()> {
        let names = if let Value::Map(_) = item.value {
            let (node, reference) = table.resolve(item)?;
            match self.toolset(&node)? {
                Definition::Served(toolset) => {
                    vec![self.add_private(&node, reference, toolset, table)?]
                }
                Definition::BuiltIn(toolset) => {
                    agent.built_in.push(toolset);
                    return Ok(());
                }
            }
        } else {
            table.references(item)?
        };
        for name in names {
            if !agent.toolsets.contains(&name) {
                agent.toolsets.push(name);
            }
        }
        Ok(())
    }

    /// Names a server that is not under `toolsets`. Agents that write the same one share the name.
    fn add_private(
        &mut self,
        node: &Node,
        known_as: Option<&str>,
        own: Toolset,
        table: &mut Toolsets,
    ) -> Parsed<String> {
        let wanted = mcp::name_of(node, known_as);
        let toolset = Toolset {
            private: true,
            ..own
        };
        let numbered = (2..=MOST_OF_ONE_NAME).map(|number| format!("{wanted}-{number}"));
        let name = std::iter::once(wanted.clone())
            .chain(numbered)
            .find(|name| {
                !table.names.contains(name)
                    && table.served.get(name).is_none_or(|other| *other == toolset)
            })
            .ok_or_else(|| node.problem("too many toolsets have one name; give each a `name`"))?;
        if name != wanted {
            let message = format!(
                "another toolset is called `{wanted}`, so rules must call this one `mcp__{name}`"
            );
            self.warn_once(node.problem(message));
        }
        table.served.insert(name.clone(), toolset);
        Ok(name)
    }
}

impl Toolsets {
    fn resolve<'n>(&self, node: &'n Node) -> Parsed<(Node, Option<&'n str>)> {
        let is_mcp = crate::docker::built_in::type_of(node)?.is_none();
        let resolved = if is_mcp {
            mcp::resolve(node, &self.mcps)?
        } else {
            None
        };
        Ok(resolved.map_or_else(|| (node.clone(), None), |(node, name)| (node, Some(name))))
    }

    /// The names in a list of an agent or a skill, each of which must be defined under `toolsets`.
    pub fn references(&self, list: &Node) -> Parsed<Vec<String>> {
        let mut names = Vec::new();
        for node in list.items() {
            for name in crate::split_tool_list(node.text()?) {
                if !self.names.contains(&name) {
                    let advice = match nearest(&name, self.names.iter().map(String::as_str)) {
                        Some((other, true)) => format!("did you mean `{other}`?"),
                        _ => "define it under the top-level `toolsets`".to_owned(),
                    };
                    node.mistakes
                        .add(node.problem(format!("unknown toolset `{name}`; {advice}")))?;
                } else if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        Ok(names)
    }
}
