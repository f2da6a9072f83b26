//! The narrowest allow rules that would turn an ask into an allow. Each suggestion is tried before it is offered.

use crate::facts::{Command, Subject, Word};
use crate::judge::{Cause, Judge, Ruling};
use crate::path::below;
use crate::rule::{Scene, escape_glob};
use crate::scan::is_printable_ascii;
use crate::shell::{changes_operands, is_wrapper};
use crate::text::{HOME, assigned_name, head, into_shown, known_prefix, push_quoted, tail};
use crate::{Decision, Rule, ToolKind, limits};

pub(crate) fn suggestions(judge: &Judge, rulings: &[Ruling]) -> Vec<String> {
    let scene = judge.scene;
    let asking = || rulings.iter().enumerate().filter(|(_, ruling)| ruling.cause.decision() == Decision::Ask);
    if !scene.facts.is_determined()
        || asking().any(|(_, ruling)| !matches!(ruling.cause, Cause::Uncovered { .. } | Cause::Searches(_)))
    {
        return Vec::new();
    }
    let mut rules: Vec<Rule> = Vec::with_capacity(1);
    for (index, _) in asking() {
        if rules.iter().any(|rule| rule.covers(scene, index)) {
            continue;
        }
        match narrowest(scene, index) {
            Some(rule) if rules.len() < limits::SUGGESTIONS => rules.push(rule),
            _ => return Vec::new(),
        }
    }
    // A later rule can make earlier ones needless, as the whole line does.
    if let Some(whole) = rules.iter().skip(1).find(|rule| asking().all(|(index, _)| rule.covers(scene, index))) {
        rules = vec![whole.clone()];
    }
    // Each fact is now covered and no rule restricts it, which is enough unless it writes to a protected path.
    let mut protected = asking().filter(|(_, ruling)| matches!(ruling.cause, Cause::Uncovered { protected: true, .. }));
    if !protected.all(|(index, _)| judge.would_accept(&rules, index)) {
        return Vec::new();
    }
    rules.iter().map(|rule| rule.text().to_owned()).collect()
}

fn scoped(tool: &str, specifier: &str) -> String {
    let mut rule = String::with_capacity(tool.len() + specifier.len() + 2);
    rule.extend([tool, "(", specifier, ")"]);
    rule
}

/// The first of the fact's candidates that is a rule, is not broad and covers it.
fn narrowest(scene: &Scene, index: usize) -> Option<Rule> {
    let facts = scene.facts;
    let tried = |text: &str| {
        if text.len() > limits::ACTION_BYTES || (!is_printable_ascii(text) && text.contains(char::is_control)) {
            return None;
        }
        Rule::parse(text).ok().filter(|rule| !rule.is_broad() && rule.covers(scene, index))
    };
    let shell = |pattern: &str| tried(&scoped("Bash", pattern));
    match &facts.list.get(index)?.subject {
        Subject::Command(command) if command.size() > limits::ACTION_BYTES * 4 => shell(&open_ended(command)?),
        Subject::Command(command) => {
            let exact = if command.all_words().all(Word::is_literal) { shell(&command.text()) } else { None };
            // A line with a glob in it would, as a rule, hold a wildcard.
            let line = || facts.line_of(index).filter(|line| line.len() <= limits::ACTION_BYTES && !line.contains('*'));
            exact.or_else(|| shell(line()?)).or_else(|| shell(&open_ended(command)?))
        }
        Subject::File { access, path, .. } if path != b"/" => {
            let specifier = match (below(path, &facts.anchors.cwd), below(path, &facts.anchors.home)) {
                (Some(rest), _) => [b".", rest].concat(),
                (_, Some(rest)) => [&[HOME], rest].concat(),
                _ => [b"/", path.as_slice()].concat(),
            };
            tried(&scoped(access.rule_name(), &escape_glob(&into_shown(specifier))))
        }
        Subject::Url(address) => {
            tried(&format!("WebFetch(domain:{})", address.host.as_ref().filter(|host| !host.contains('*'))?))
        }
        Subject::Tool if scene.tool.kind == Some(ToolKind::WebSearch) => tried("WebSearch"),
        Subject::Tool if !scene.tool.name.contains(['*', '?', '[', '(']) => tried(&scene.tool.name),
        _ => None,
    }
}

/// The command up to its first part that is unknown, long or of several lines, then a wildcard.
fn open_ended(command: &Command) -> Option<String> {
    // `rm -rf build/*` as a rule would also cover `rm -rf build/x ~`.
    let mut programs = command.words.iter().take(if is_wrapper(command.program()) { usize::MAX } else { 1 });
    if programs.any(|word| changes_operands(&word.text)) {
        return None;
    }
    let mut pattern = Vec::new();
    for (at, word) in command.all_words().enumerate() {
        let known = known_prefix(&word.text);
        let unwieldy = pattern.len() + known.len() > limits::ACTION_BYTES / 2 || known.iter().any(u8::is_ascii_control);
        let assigns = at < command.assignments.len() || !command.exported.is_empty();
        if command.assignments.get(at).is_some_and(|assignment| assignment.inert) {
            continue;
        }
        let name = assigned_name(known).filter(|_| assigns).map_or(0, |name| name.len() + 1);
        pattern.extend_from_slice(head(known, name));
        if !unwieldy && (word.is_literal() || known.len() > name) {
            push_quoted(&mut pattern, tail(known, name));
        }
        if unwieldy || !word.is_literal() {
            pattern.push(b'*');
            return Some(into_shown(pattern));
        }
        pattern.push(b' ');
    }
    None
}
