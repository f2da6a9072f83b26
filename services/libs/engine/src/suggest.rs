//! The narrowest allow rules that would turn an ask into an allow. Each suggestion is tried before it is offered.

use crate::facts::{Command, Subject};
use crate::judge::{Cause, Judge, Ruling};
use crate::path::below;
use crate::rule::{Scene, escape_glob};
use crate::shell::{changes_operands, is_wrapper};
use crate::text::{HOME, assigned_name, head, known_prefix, push_quoted, show, tail};
use crate::{Decision, Entry, Policy, Rule, RuleSet, Source, ToolKind, limits};

pub(crate) fn suggestions(judge: &Judge, rulings: &[Ruling]) -> Vec<String> {
    let scene = judge.scene;
    let asking = || rulings.iter().enumerate().filter(|(_, ruling)| ruling.cause.decision() == Decision::Ask);
    if !scene.facts.is_determined()
        || asking().any(|(_, ruling)| !matches!(ruling.cause, Cause::Uncovered { .. } | Cause::Searches(_)))
    {
        return Vec::new();
    }
    let mut rules: Vec<Rule> = Vec::new();
    for (index, _) in asking() {
        if rules.iter().any(|rule| rule.covers(scene, index)) {
            continue;
        }
        let texts = candidates(scene, index).into_iter().filter(|text| text.len() <= limits::ACTION_BYTES);
        let mut parsed =
            texts.filter(|text| !text.contains(char::is_control)).filter_map(|text| Rule::parse(&text).ok());
        match parsed.find(|rule| !rule.is_broad() && rule.covers(scene, index)) {
            Some(rule) if rules.len() < limits::SUGGESTIONS => rules.push(rule),
            _ => return Vec::new(),
        }
    }
    drop_redundant(&mut rules, scene, &asking().map(|(index, _)| index).collect::<Vec<_>>());
    let entries =
        rules.iter().map(|rule| Entry { decision: Decision::Allow, rule: rule.clone(), source: Source::Session });
    let added = RuleSet::new(entries);
    // The other rules have had their say: none restricts these facts.
    let trial = Judge { policy: Policy { rules: &[&added], ..judge.policy }, ..*judge };
    let works = asking().all(|(index, _)| trial.allows(index));
    rules.iter().filter(|_| works).map(|rule| rule.text().to_owned()).collect()
}

/// A later rule can make earlier ones needless, as the whole line does.
fn drop_redundant(rules: &mut Vec<Rule>, scene: &Scene, asking: &[usize]) {
    if let Some(whole) = rules.iter().skip(1).find(|rule| asking.iter().all(|&index| rule.covers(scene, index))) {
        *rules = vec![whole.clone()];
    }
}

/// Rules that may cover the fact, narrowest first.
fn candidates(scene: &Scene, index: usize) -> Vec<String> {
    let facts = scene.facts;
    let line =
        facts.line_of(index).filter(|line| line.len() <= limits::ACTION_BYTES).map(|line| format!("Bash({line})"));
    match facts.list.get(index).map(|fact| &fact.subject) {
        Some(Subject::Command(command)) if command.size() > limits::ACTION_BYTES * 4 => {
            open_ended(command).into_iter().collect()
        }
        Some(Subject::Command(command)) => {
            let exact = command.all_words().all(|word| word.is_literal()).then(|| format!("Bash({})", command.text()));
            // A line with a glob in it would, as a rule, hold a wildcard.
            let line = line.filter(|line| !line.contains('*'));
            exact.into_iter().chain(line).chain(open_ended(command)).collect()
        }
        Some(Subject::File { access, path, .. }) => {
            let specifier = match (below(path, &facts.anchors.cwd), below(path, &facts.anchors.home)) {
                (Some(rest), _) => [b".", rest].concat(),
                (_, Some(rest)) => [&[HOME], rest].concat(),
                _ => [b"/", path.as_slice()].concat(),
            };
            let exact = format!("{}({})", access.rule_name(), escape_glob(&show(&specifier)));
            (path != b"/").then_some(exact).into_iter().collect()
        }
        Some(Subject::Url(address)) => address
            .host
            .iter()
            .filter(|host| !host.contains('*'))
            .map(|host| format!("WebFetch(domain:{host})"))
            .collect(),
        Some(Subject::Tool) if scene.tool.kind == Some(ToolKind::WebSearch) => vec!["WebSearch".to_owned()],
        Some(Subject::Tool) if !scene.tool.name.contains(['*', '?', '[', '(']) => vec![scene.tool.name.to_string()],
        _ => Vec::new(),
    }
}

/// The command up to its first part that is unknown, long or of several lines, then a wildcard.
fn open_ended(command: &Command) -> Option<String> {
    // `rm -rf build/*` as a rule would also cover `rm -rf build/x ~`.
    let mut programs = command.words.iter().take(if is_wrapper(command.program()) { usize::MAX } else { 1 });
    if programs.any(|word| changes_operands(&word.text)) {
        return None;
    }
    let mut pattern = String::new();
    for (at, word) in command.all_words().enumerate() {
        let known = known_prefix(&word.text);
        let unwieldy = pattern.len() + known.len() > limits::ACTION_BYTES / 2 || known.iter().any(u8::is_ascii_control);
        let assigns = at < command.assignments.len() || !command.exported.is_empty();
        if command.assignments.get(at).is_some_and(|assignment| assignment.inert) {
            continue;
        }
        let name = assigned_name(known).filter(|_| assigns).map_or(0, |name| name.len() + 1);
        pattern.push_str(&show(head(known, name)));
        if !unwieldy && (word.is_literal() || known.len() > name) {
            push_quoted(&mut pattern, tail(known, name));
        }
        if unwieldy || !word.is_literal() {
            return Some(format!("Bash({pattern}*)"));
        }
        pattern.push(' ');
    }
    None
}
