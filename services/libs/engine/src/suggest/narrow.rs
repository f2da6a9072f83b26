//! The narrowest allow rule for one fact.

use super::{parse_suggestion, scoped};
use crate::{
    Rule, ToolKind,
    facts::{Command, Subject, Word},
    judge::Judge,
    limits,
    path::{Anchors, below},
    programs::Effect,
    rule::escape_glob,
    text::{HOME, assigned_name, head, into_shown, known_prefix, push_quoted, tail},
};

/// The first of the fact's candidates that is a rule, is not broad and is enough for it.
pub fn rule(judge: &Judge, index: usize) -> Option<Rule> {
    let scene = judge.scene;
    let facts = scene.facts;
    let tried = |text: &str| {
        let is_enough = |rule: &Rule| judge.would_accept(std::slice::from_ref(rule), index);
        parse_suggestion(text)
            .filter(|rule| !rule.is_broad_with(&facts.context.programs) && is_enough(rule))
    };
    let shell = |pattern: &str| tried(&scoped("Bash", pattern));
    let for_command = |command: &Command| {
        if command.size() > limits::ACTION_BYTES * 4 {
            return shell(&open_ended(judge, command)?);
        }
        let exact = if command.all_words().all(Word::is_literal) {
            shell(&command.text())
        } else {
            None
        };
        // A `*` in the line would become a wildcard in the rule.
        let line = || {
            facts
                .line_of(index)
                .filter(|line| line.len() <= limits::ACTION_BYTES && !line.contains('*'))
        };
        exact
            .or_else(|| shell(line()?))
            .or_else(|| shell(&open_ended(judge, command)?))
    };
    let fact = facts.list.get(index)?;
    let owner = fact.owner.and_then(|owner| facts.command(owner));
    owner.and_then(for_command).or_else(|| match &fact.subject {
        Subject::Command(command) => for_command(command),
        Subject::File(file) if file.path != b"/" => tried(&scoped(
            file.access.rule_name(),
            &path_specifier(&facts.anchors, &file.path),
        )),
        Subject::Url(address) => tried(&format!(
            "WebFetch(domain:{})",
            address.host.as_ref().filter(|host| !host.contains('*'))?
        )),
        Subject::Tool if scene.tool.kind == Some(ToolKind::WebSearch) => tried("WebSearch"),
        Subject::Tool if !scene.tool.name.contains(['*', '?', '[', '(']) => tried(&scene.tool.name),
        _ => None,
    })
}

pub fn path_specifier(anchors: &Anchors, path: &[u8]) -> String {
    let specifier = match (below(path, &anchors.cwd), below(path, &anchors.home)) {
        (Some(rest), _) => [b".", rest].concat(),
        (_, Some(rest)) => [&[HOME], rest].concat(),
        _ => [b"/", path].concat(),
    };
    escape_glob(&into_shown(specifier)).into_owned()
}

/// The command up to its first part that is unknown, long or of several lines, then a wildcard.
fn open_ended(judge: &Judge, command: &Command) -> Option<String> {
    let inner = command
        .started
        .clone()
        .filter_map(|at| judge.scene.facts.command(at));
    let continues_folder = command
        .words
        .iter()
        .find(|word| !word.is_literal())
        .is_some_and(|word| known_prefix(&word.text).contains(&b'/'));
    let reads_any_file = |command: &Command| {
        command.analysis.effect <= Effect::ReadsElsewhere
            && !command.analysis.file_words.is_empty()
            && !continues_folder
    };
    let may_follow = |command: &Command| {
        command.invocation.as_ref().is_none_or(|invocation| {
            invocation.form().wrapper.is_some()
                || (command.analysis.effect <= Effect::Builds
                    && super::wider::takes_any_arguments(invocation)
                    && !reads_any_file(command))
                || !command.started.is_empty()
        })
    };
    if ![command].into_iter().chain(inner).all(may_follow) {
        return None;
    }
    let mut pattern = Vec::new();
    for (at, word) in command.all_words().enumerate() {
        let known = known_prefix(&word.text);
        let unwieldy = pattern.len() + known.len() > limits::ACTION_BYTES / 2
            || known.iter().any(u8::is_ascii_control);
        let assigns = at < command.assignments.len() || !command.exported.is_empty();
        if command
            .assignments
            .get(at)
            .is_some_and(|assignment| assignment.inert)
        {
            continue;
        }
        let name = assigned_name(known)
            .filter(|_| assigns)
            .map_or(0, |name| name.len() + 1);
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
