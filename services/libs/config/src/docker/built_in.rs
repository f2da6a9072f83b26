//! Toolsets that the agent runs itself. Skillgate starts nothing for them, and only learns their
//! tools.

use skillgate_engine::{ToolFacts, ToolKind};

use super::{catalog, keys};
use crate::{Fields, Node, Parsed, Reader, document::map::did_you_mean};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BuiltIn {
    /// The tools that pass the toolset's `tools` and `readonly` filters.
    pub tools: Vec<BuiltInTool>,
    /// The tools that those filters remove.
    pub removed: Vec<String>,
    /// Whether it may have tools that only the agent knows.
    pub is_open_ended: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BuiltInTool {
    pub name: String,
    pub facts: ToolFacts,
}

/// The toolset's type, unless that is `mcp`.
pub fn type_of(toolset: &Node) -> Parsed<Option<&'static str>> {
    let Some(node) = toolset.lookup("type")? else {
        return Ok(None);
    };
    let written = node.text()?;
    let types = || catalog::types().chain(["mcp"]);
    let Some(found) = types().find(|name| name.eq_ignore_ascii_case(written)) else {
        return Err(node.problem(match did_you_mean(written, types()) {
            Some(other) => format!("unknown type; did you mean `{other}`?"),
            _ => "expected `mcp`, or a built-in type such as `filesystem`, `shell` or `fetch`"
                .to_owned(),
        }));
    };
    Ok(Some(found).filter(|name| *name != "mcp"))
}

impl Reader<'_> {
    pub fn built_in(&mut self, node: &Node, kind: &str) -> Parsed<BuiltIn> {
        let extra_keys: &[&str] = match kind {
            "script" => &["shell"],
            "api" => &["api_config"],
            "lsp" => &["command", "args"],
            _ => &[],
        };
        let fields = self.fields(
            node,
            &[&["type", "tools", "readonly"], extra_keys].concat(),
            &keys::BUILT_IN,
        )?;
        let all = match kind {
            "script" => fields.required("shell", |node| {
                node.each(|member| Ok(self.custom_tool(node, &member.name)))
            })?,
            "api" => fields.required("api_config", |node| {
                let name = node
                    .lookup("name")?
                    .ok_or_else(|| node.problem("`name` is missing"))?;
                Ok(vec![self.custom_tool(name, name.text()?)])
            })?,
            _ => match catalog::tools_of(kind) {
                Some(tools) => tools,
                None => {
                    let why = format!("the tools of `{kind}` are not known");
                    return self.left_to_agent(node, &fields, &why);
                }
            },
        };
        let only = self.tool_filter(&fields)?;
        for name in only
            .iter()
            .filter(|name| all.iter().all(|tool| tool.name != **name))
        {
            self.warn_once(
                fields
                    .get("tools")
                    .unwrap_or(node)
                    .problem(format!("`{kind}` has no tool `{name}`")),
            );
        }
        let readonly = fields.or_default("readonly", Node::flag)?;
        let (tools, removed): (_, Vec<_>) = all.into_iter().partition(|tool| {
            (only.is_empty() || only.contains(&tool.name)) && (tool.facts.read_only || !readonly)
        });
        Ok(BuiltIn {
            tools,
            removed: removed.into_iter().map(|tool| tool.name).collect(),
            is_open_ended: false,
        })
    }

    /// A toolset that Skillgate cannot inspect. Only the names under `tools` are known, and not
    /// whether they are read-only.
    pub fn left_to_agent(
        &mut self,
        node: &Node,
        fields: &Fields<'_>,
        why: &str,
    ) -> Parsed<BuiltIn> {
        let only = self.tool_filter(fields)?;
        let readonly = fields.or_default("readonly", Node::flag)?;
        self.warn_once(node.problem(format!(
            "this toolset is left to the agent, since {why}. Only the agent applies its `tools` \
             and `readonly`, and only the tools that it lists pass a fork's ceiling"
        )));
        let tools = only
            .iter()
            .filter(|_| !readonly)
            .map(|name| catalog::tool(name, false))
            .collect();
        Ok(BuiltIn {
            tools,
            removed: Vec::new(),
            is_open_ended: only.is_empty() || readonly,
        })
    }

    /// A toolset's `tools`. As in Docker Agent, an empty list keeps all.
    pub fn tool_filter(&mut self, fields: &Fields<'_>) -> Parsed<Vec<String>> {
        if let Some(node) = fields
            .get("tools")
            .filter(|node| node.items().next().is_none())
        {
            self.warn_once(node.problem("an empty list keeps every tool"));
        }
        fields.list("tools", Node::string)
    }

    fn custom_tool(&mut self, node: &Node, name: &str) -> BuiltInTool {
        if ToolKind::of(name).is_some() {
            self.warn_once(node.problem(format!(
                "calls of `{name}` are judged as those of the built-in tool so named"
            )));
        }
        catalog::tool(name, false)
    }
}
