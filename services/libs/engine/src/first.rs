//! Decisions by unscoped rules. Whatever a specifier would decide is undetermined.
use crate::tools::kind_of;
use crate::{Action, ActionKind, Call, Context, Decision, Mode, Policy, Rule, Source, Verdict};

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub decision: Decision,
    pub rule: Rule,
    pub source: Source,
}
#[derive(Debug, Clone, Default)]
pub struct RuleSet(Vec<Entry>);
impl RuleSet {
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self(entries.into_iter().collect())
    }
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }
}
#[derive(Debug, Clone)]
pub struct Ceiling(Vec<Rule>, Vec<String>);
impl Ceiling {
    pub fn new(rules: Vec<Rule>, exempt_servers: Vec<String>, _source: Source) -> Self {
        Self(rules, exempt_servers)
    }
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FindingKind {
    Dead,
    Shadowed,
    Broad,
    Warning,
}
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub entry: usize,
    pub kind: FindingKind,
    pub message: String,
}

fn names(rule: &Rule, tool: &str) -> bool {
    rule.tool == tool || kind_of(tool).is_some() && kind_of(tool) == kind_of(&rule.tool)
}
pub fn lint(entries: &[Entry]) -> Vec<Finding> {
    let broad = entries.iter().enumerate().filter(|(_, e)| e.decision == Decision::Allow && e.rule.is_broad());
    broad.map(|(entry, _)| Finding { entry, kind: FindingKind::Broad, message: "it can run any code".into() }).collect()
}
pub fn paths_to_resolve(context: &Context, call: &Call) -> Vec<String> {
    let path = call.input.get("file_path").and_then(|path| path.as_str());
    path.map(|path| if path.starts_with('/') { path.into() } else { format!("{}/{path}", context.cwd) })
        .into_iter()
        .collect()
}
pub fn is_visible(policy: &Policy, tool: &str, read_only: bool) -> bool {
    let mut entries = policy.rules.iter().flat_map(|set| set.entries());
    (read_only || policy.context.read_only.is_none())
        && policy.ceilings.iter().all(|c| {
            c.0.iter().any(|rule| names(rule, tool)) || c.1.iter().any(|s| tool.starts_with(&format!("mcp__{s}__")))
        })
        && !entries.any(|e| e.decision == Decision::Deny && e.rule.specifier.is_none() && names(&e.rule, tool))
}
pub fn decide(policy: &Policy, call: &Call) -> Verdict {
    let mode = policy.context.mode;
    let entries = || policy.rules.iter().flat_map(|set| set.entries());
    let restricted = entries().any(|e| e.decision != Decision::Allow) || !policy.ceilings.is_empty();
    let allow = entries().find(|e| {
        e.rule.specifier.is_none() && names(&e.rule, call.tool) && !(mode == Mode::Auto && e.rule.is_broad())
    });
    let (decision, reason) = if !is_visible(policy, call.tool, call.read_only) {
        (Decision::Deny, "the tool is not available")
    } else if !restricted && mode != Mode::Plan && (allow.is_some() || mode == Mode::Yolo) {
        (Decision::Allow, "every call of the tool is allowed")
    } else {
        (if mode == Mode::DontAsk { Decision::Deny } else { Decision::Ask }, "the call is undetermined")
    };
    let action = Action {
        kind: ActionKind::Undetermined,
        text: call.tool.into(),
        decision,
        rule: None,
        source: None,
        note: None,
    };
    Verdict {
        decision,
        reason: reason.into(),
        suggestions: Vec::new(),
        actions: vec![action],
        might_be_denied: restricted,
    }
}
