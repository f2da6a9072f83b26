//! The engine's entry points.

use crate::{
    Call, Cause, Context, Decision, DiskQuery, Policy, RuleSet, Source, Verdict,
    explain::{self, quote},
    facts::Facts,
    input::{self, InputError},
    judge::Judge,
    limits,
    mask::SealedEntry,
    rule::CallView,
    suggest,
    tools::Tool,
};

/// Decides a call. It never fails: input that cannot be read is denied, and the reason names the
/// field.
pub fn decide(policy: &Policy, call: &Call) -> Verdict {
    let tool = Tool::new(policy.context, call.tool, call.read_only);
    let facts = input::facts(policy.context, &tool, call);
    judge(policy, call, &tool, &facts)
}

/// What [`decide`] would say, or `None` if that is much work. A short line can be: braces and loops
/// multiply it. A server tries this first, on a thread that others wait for.
pub fn decide_quickly(policy: &Policy, call: &Call) -> Option<Verdict> {
    let sealed = policy.rules.iter().flat_map(|set| set.sealed());
    if sealed.map(SealedEntry::secrets).sum::<usize>() > limits::QUICK_SECRETS {
        return None;
    }
    let tool = Tool::new(policy.context, call.tool, call.read_only);
    let facts = input::facts_within(limits::QUICK_BYTES, policy.context, &tool, call);
    let rules: usize = policy.rules.iter().map(|set| set.entries().len()).sum();
    let is_much = |facts: &Facts| facts.is_partial() || facts.len() * rules > limits::QUICK_PAIRS;
    (!facts.as_ref().is_ok_and(is_much)).then(|| judge(policy, call, &tool, &facts))
}

fn judge(policy: &Policy, call: &Call, tool: &Tool, facts: &Result<Facts, InputError>) -> Verdict {
    let refusal = |cause, why: &str, source: Option<&Source>| {
        let might_be_denied = is_denied_outright(policy, tool);
        explain::refusal(call.tool, cause, why, source, might_be_denied)
    };
    if let Some((why, source)) = withheld(policy, tool) {
        return refusal(Cause::Ceiling, &why, source);
    }
    let facts = match facts {
        Ok(facts) => facts,
        Err(error) => return refusal(Cause::Refused, &error.to_string(), None),
    };
    let scene = CallView::new(tool, call.input, facts);
    let judge = Judge::new(*policy, call, &scene);
    let rulings = judge.rulings();
    let mut verdict = explain::verdict(&scene, &rulings);
    // Nothing on the disk lifts a deny.
    if rulings
        .iter()
        .any(|ruling| ruling.grounds.decision() == Decision::Deny)
    {
        return verdict;
    }
    verdict.exclude = judge.folders.exclude.take();
    verdict.disk_query = disk_query(&judge);
    if verdict.decision == Decision::Ask && verdict.disk_query.is_none() {
        (verdict.suggestions, verdict.wider_suggestions) = suggest::suggestions(&judge, &rulings);
    }
    verdict
}

fn disk_query(judge: &Judge) -> Option<DiskQuery> {
    let facts = judge.scene.facts;
    let disk = judge.call.disk?;
    let paths = facts.lookups.sorted(|path| !disk.files.contains_key(path));
    // Paths come first, since their file types decide which folders need a scan.
    let looks = if paths.is_empty() {
        judge.folders.looks.take()
    } else {
        Vec::new()
    };
    (!paths.is_empty() || !looks.is_empty()).then_some(DiskQuery { paths, looks })
}

/// Whether a session should be shown a tool: not if it is outside a ceiling, is filtered out as not
/// read-only, or is denied by an unscoped rule. `read_only` is the tool's own hint.
pub fn is_visible(policy: &Policy, tool: &str, read_only: bool) -> bool {
    let tool = Tool::new(policy.context, tool, read_only);
    withheld(policy, &tool).is_none() && !is_denied_outright(policy, &tool)
}

/// Denies a call whatever the rules say. `why` completes "… is denied because".
pub fn blocked(tool: &str, why: &str) -> Verdict {
    explain::refusal(tool, Cause::Blocked, why, Some(&Source::Block), true)
}

/// Whether a deny rule names the skill. A bare `Skill` does not, since it only keeps the model from
/// choosing skills.
pub fn is_skill_denied(rules: &[&RuleSet], name: &str) -> bool {
    let policy = Policy {
        context: &Context::new("/"),
        rules,
        ceilings: &[],
    };
    let input = serde_json::json!({ "skill": name });
    let verdict = decide(&policy, &Call::new("Skill", &input));
    let mut rules = verdict.actions.iter().flat_map(|action| &action.rule);
    verdict.decision == Decision::Deny && rules.any(|rule| rule.ends_with(')'))
}

/// The paths whose links the holder of the disk should resolve for `Call::resolved_paths`.
///
/// They are absolute, with `..` not yet removed, and there are at most 4,096.
pub fn paths_to_resolve(context: &Context, call: &Call) -> Vec<String> {
    let tool = Tool::new(context, call.tool, call.read_only);
    input::facts(context, &tool, call)
        .map(|facts| facts.lookups.sorted(|_| true))
        .unwrap_or_default()
}

/// As [`paths_to_resolve`], or `None` if that is much work.
pub fn paths_to_resolve_quickly(context: &Context, call: &Call) -> Option<Vec<String>> {
    let tool = Tool::new(context, call.tool, call.read_only);
    match input::facts_within(limits::QUICK_BYTES, context, &tool, call) {
        Ok(facts) => (!facts.is_partial()).then(|| facts.lookups.sorted(|_| true)),
        Err(_) => Some(Vec::new()),
    }
}

fn is_denied_outright(policy: &Policy, tool: &Tool) -> bool {
    let mut denied = false;
    for set in policy.rules {
        set.visit_restricting_tool(&tool.name, |entry| {
            denied |= entry.decision == Decision::Deny
                && entry.rule.is_unscoped()
                && entry.rule.names(tool, true);
        });
    }
    denied
}

/// Why the session does not have this tool at all, and who says so.
fn withheld<'p>(policy: &Policy<'p>, tool: &Tool) -> Option<(String, Option<&'p Source>)> {
    let context = policy.context;
    if let Some(ceiling) = policy.ceilings.iter().find(|ceiling| !ceiling.shows(tool)) {
        let source = ceiling.source();
        return Some((
            format!(
                "it is not among the tools that {} allows",
                explain::source(source)
            ),
            Some(source),
        ));
    }
    if let Some(source) = context.read_only.as_ref().filter(|_| !tool.is_read_only()) {
        return Some((
            format!("{} has only read-only tools", explain::source(source)),
            Some(source),
        ));
    }
    let server = context
        .read_only_servers
        .iter()
        .find(|server| tool.is_served_by(server) && !tool.is_read_only())?;
    Some((
        format!("toolset {} has only read-only tools", quote(server)),
        None,
    ))
}
