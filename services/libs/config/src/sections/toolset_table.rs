//! All the toolsets of a file, wherever they are written, and the names by which they are used.

use std::collections::{BTreeMap, BTreeSet};

use super::toolsets::{Definition, toolset_name};
use crate::{
    Agent, BuiltIn, Fields, Member, Node, Parsed, Reader, Toolset, Value, docker::mcp,
    document::map::did_you_mean,
};

const MAX_SAME_NAME: usize = 100;

#[derive(Default)]
pub(super) struct Toolsets {
    pub served: BTreeMap<String, Toolset>,
    pub built_in: BTreeMap<String, BuiltIn>,
    /// The keys of `toolsets`, including those that failed to load, so that their uses are not
    /// reported as unknown too.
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
                .recover(self.named_toolset(member, &mut table))?;
        }
        // `mcps` entries are named before agents' inline servers, so that a clash renames the
        // latter.
        for Member { name, node, .. } in shared {
            if let Some(Definition::Served(toolset)) = node.recover(self.toolset(node))? {
                node.recover(self.add_private(node, Some(name), toolset, &mut table))?;
            }
        }
        Ok(table)
    }

    fn named_toolset(&mut self, member: &Member, table: &mut Toolsets) -> Parsed<()> {
        member.node.recover(toolset_name(member))?;
        let name = member.name.to_string();
        let (node, _) = table.resolve(&member.node)?;
        match self.toolset(&node)? {
            Definition::Served(toolset) => {
                table.served.insert(name, toolset);
            }
            Definition::BuiltIn(toolset) => {
                table.built_in.insert(name, toolset);
            }
        }
        Ok(())
    }

    /// Adds one item of an agent's `toolsets`: names, or a toolset written in place.
    pub(super) fn add_toolset(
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
        let numbered = (2..=MAX_SAME_NAME).map(|number| format!("{wanted}-{number}"));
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
        if crate::docker::built_in::type_of(node)?.is_none()
            && let Some((merged, name)) = mcp::resolve(node, &self.mcps)?
        {
            return Ok((merged, Some(name)));
        }
        Ok((node.clone(), None))
    }

    /// The names in a list of an agent or a skill, each of which must be defined under `toolsets`.
    pub fn references(&self, list: &Node) -> Parsed<Vec<String>> {
        let mut names = Vec::new();
        for node in list.items() {
            for name in crate::split_tool_list(node.text()?) {
                if !self.names.contains(&name) {
                    let advice = match did_you_mean(&name, self.names.iter().map(String::as_str)) {
                        Some(other) => format!("did you mean `{other}`?"),
                        _ => "define it under the top-level `toolsets`".to_owned(),
                    };
                    node.report(format!("unknown toolset `{name}`; {advice}"))?;
                } else if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        Ok(names)
    }
}
