//! Ceilings: the most that a session may do.

use crate::{
    Call, Decision, Entry, Inventory, Rule, RuleSet, Source, ToolKind, facts::Need, input,
    rule::CallView, same_tool::is_name_of, tools::Tool,
};

/// The names that stand for a whole family of tools. Any other built-in name is one tool.
const FAMILIES: [&str; 2] = ["Read", "Edit"];

/// Hides and denies what its rules do not cover. It approves nothing: calls within it are decided
/// as usual.
#[derive(Debug, Clone)]
pub struct Ceiling {
    rules: RuleSet,
    exempt_servers: Vec<String>,
    exempt_tools: Vec<String>,
    /// If set, every tool passes except those that it lacks.
    inventory: Option<Inventory>,
    source: Source,
}

impl Ceiling {
    /// The rules are read as allow rules, and also match an MCP tool by its bare name. Every tool
    /// of an exempt MCP server passes.
    pub fn new(rules: Vec<Rule>, exempt_servers: Vec<String>, source: Source) -> Self {
        let entries = rules.into_iter().map(|rule| Entry {
            decision: Decision::Allow,
            rule,
            source: source.clone(),
        });
        Self {
            rules: RuleSet::new(entries),
            exempt_servers,
            exempt_tools: Vec::new(),
            inventory: None,
            source,
        }
    }

    /// Lets these built-in tools pass too, under any agent's name for them.
    pub fn exempting(self, exempt_tools: Vec<String>) -> Self {
        Self {
            exempt_tools,
            ..self
        }
    }

    /// Hides and denies only what the inventory lacks.
    pub fn of_inventory(inventory: Inventory, source: Source) -> Self {
        Self {
            inventory: Some(inventory),
            ..Self::new(Vec::new(), Vec::new(), source)
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.rules.heap_bytes() + self.inventory.as_ref().map_or(0, Inventory::heap_bytes)
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    fn exempts(&self, tool: &Tool) -> bool {
        self.exempt_servers
            .iter()
            .any(|server| tool.is_served_by(server))
            || self.exempt_tools.iter().any(|name| is_name_of(name, tool))
            || self
                .inventory
                .as_ref()
                .is_some_and(|inventory| !inventory.lacks(tool))
    }

    fn rules_naming(&self, tool: &Tool) -> impl Iterator<Item = &Rule> {
        let rules = self.rules.entries().iter().map(|entry| &entry.rule);
        rules.filter(move |rule| {
            rule.names(tool, false) && !names_sibling_tool(rule, tool) && rule.why_dead().is_none()
        })
    }

    pub(crate) fn shows(&self, tool: &Tool) -> bool {
        let lists = |tool: &Tool| self.rules_naming(tool).next().is_some();
        self.exempts(tool) || lists(tool) || tool.bare().is_some_and(|bare| lists(&bare))
    }

    /// Whether a fact of a call to a tool that the ceiling shows lies within it.
    pub(crate) fn admits(&self, scene: &CallView, call: &Call, index: usize) -> bool {
        self.exempts(scene.tool)
            || self.covers(scene, index)
            || self.admits_by_bare_name(scene, call)
    }

    fn covers(&self, scene: &CallView, index: usize) -> bool {
        let mut covered = scene
            .facts
            .list
            .get(index)
            .is_some_and(|fact| fact.need != Need::Rule);
        self.rules
            .visit_allowing(scene, index, |Entry { rule, .. }| {
                covered =
                    covered || (rule.covers(scene, index) && !names_sibling_tool(rule, scene.tool));
            });
        covered
    }

    /// Matches a scoped rule as if the call were to the built-in tool with the MCP tool's bare
    /// name.
    fn admits_by_bare_name(&self, scene: &CallView, call: &Call) -> bool {
        let Some(bare) = scene.tool.bare() else {
            return false;
        };
        let mut rules = self.rules_naming(&bare).peekable();
        rules.peek().is_some()
            && (rules.any(Rule::is_unscoped)
                || input::facts(scene.facts.context, &bare, call).is_ok_and(|facts| {
                    let scene = CallView::new(&bare, call.input, &facts);
                    (0..facts.len()).all(|index| self.covers(&scene, index))
                }))
    }
}

/// Whether the rule reaches the tool only because it names another one of the same family.
fn names_sibling_tool(rule: &Rule, tool: &Tool) -> bool {
    let name = rule.text().split(['(', ':']).next().unwrap_or_default();
    rule.names(tool, false)
        && !FAMILIES.contains(&name)
        && ToolKind::of(name).is_some()
        && !is_name_of(name, tool)
}
