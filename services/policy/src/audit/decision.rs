//! The record of one answer, with its secrets masked.

use std::{borrow::Cow, cmp::Reverse};

use serde_json::Value;
use skillgate_engine::{ToolKind, quote};
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Principal, convert};

use super::{Author, TEXT_BYTES, mask, recorded, recorded_rule, recorded_word};
use crate::state::Snapshot;

const ACTIONS: usize = 32;
const CALL_BYTES: usize = 4_096;

/// The store adds the time.
pub fn record(
    who: &Principal,
    snapshot: &Snapshot,
    call: &Call,
    input: &Value,
    verdict: &mut Verdict,
) -> Vec<u8> {
    let session = &snapshot.session;
    let sources = verdict
        .actions
        .iter()
        .filter_map(|action| action.source.as_ref());
    let names = sources
        .filter(|source| source.r#type() == SourceType::Skill)
        .map(|source| source.name.as_str());
    let mut skills: Vec<SkillDigest> = Vec::new();
    for name in names.chain(session.fork_skill()) {
        if skills.len() < ACTIONS
            && skills.iter().all(|listed| listed.name != name)
            && let Some(skill) = session.lineage().find_map(|view| view.stored.skill(name))
        {
            skills.push(SkillDigest {
                name: name.to_owned(),
                digest: skill.origin().digest.clone(),
            });
        }
    }
    let record = DecisionRecord {
        session_id: session.stored.id.clone(),
        workspace: session.context.workspace.clone(),
        mode: convert::mode_to_proto(session.context.mode).into(),
        skills,
        ..DecisionRecord::default()
    };
    encode(
        Author::new(who, &snapshot.tenant),
        record,
        call,
        input,
        verdict,
    )
}

/// For a session that has ended.
pub fn record_late(
    author: Author<'_>,
    session_id: &str,
    call: &Call,
    verdict: &mut Verdict,
) -> Vec<u8> {
    let record = DecisionRecord {
        session_id: mask::cut(session_id.into(), TEXT_BYTES).into_owned(),
        ..DecisionRecord::default()
    };
    encode(author, record, call, &Value::Null, verdict)
}

/// Fills in what a stored record leaves out to save space.
pub fn complete(record: &mut DecisionRecord) {
    if let Some(verdict) = &record.verdict
        && record.call.is_empty()
    {
        record.call = summary(
            verdict
                .actions
                .iter()
                .map(|action| action.text.as_str().into()),
        );
    }
}

/// Describes a call that has no command line by its actions.
pub fn summary<'a>(actions: impl Iterator<Item = Cow<'a, str>>) -> String {
    mask::cut(
        actions.take(ACTIONS).collect::<Vec<_>>().join("; ").into(),
        CALL_BYTES,
    )
    .into_owned()
}

fn encode(
    author: Author<'_>,
    mut record: DecisionRecord,
    call: &Call,
    input: &Value,
    verdict: &mut Verdict,
) -> Vec<u8> {
    let line = command_line(call, input, verdict);
    let is_the_only_action = matches!(verdict.actions.as_slice(), [only] if only.text == line);
    let masked_line = if is_the_only_action {
        Cow::from("")
    } else {
        mask::script(&line)
    };
    let is_clean = matches!(masked_line, Cow::Borrowed(_)) && needs_no_masking(verdict);
    record.tool = recorded_word(&call.tool);
    record.tool_call_id = recorded_word(&call.tool_call_id);
    // Most verdicts need no masking. The record borrows those, since a copy is costly.
    record.verdict = Some(if is_clean {
        std::mem::take(verdict)
    } else {
        masked(verdict, &line, &masked_line)
    });
    record.call = mask::cut(masked_line, CALL_BYTES).into_owned();
    let encoded = author.encode(&mut record);
    if is_clean {
        *verdict = record.verdict.unwrap_or_default();
    }
    encoded
}

/// Empty unless the tool is a shell: no other input is recorded.
fn command_line<'a>(call: &Call, input: &'a Value, verdict: &Verdict) -> Cow<'a, str> {
    let runs = |action: &Action| action.kind() == ActionKind::Command;
    if !verdict.actions.iter().any(runs) && ToolKind::of(&call.tool) != Some(ToolKind::Shell) {
        return "".into();
    }
    let line = |field: &str| match input.get(field)? {
        Value::String(line) => Some(Cow::from(line)),
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str))
            .ok()
            .map(Cow::from),
        _ => None,
    };
    match (line("command"), line("cmd")) {
        (Some(one), Some(other)) => format!("{one}\n{other}").into(),
        (one, other) => one.or(other).unwrap_or_default(),
    }
}

fn needs_no_masking(verdict: &Verdict) -> bool {
    let stays = |text: &str, mask| matches!(recorded(text, mask), Cow::Borrowed(_));
    let action_stays = |action: &Action| {
        matches!(masked_text(action), Cow::Borrowed(_))
            && action.rule.iter().all(|rule| stays(rule, mask::rule))
            && action.note.iter().all(|note| stays(note, mask::script))
    };
    verdict.actions.len() <= ACTIONS
        && verdict.exclude.is_empty()
        && verdict.actions.iter().all(action_stays)
        && verdict
            .suggestions
            .iter()
            .chain(&verdict.wider_suggestions)
            .all(|rule| stays(rule, mask::rule))
        && stays(&verdict.reason, mask::script)
        && stays(&verdict.asked_decision_id, mask::word)
}

fn masked_text(action: &Action) -> Cow<'_, str> {
    let is_script = matches!(
        action.kind(),
        ActionKind::Command | ActionKind::Undetermined
    );
    recorded(
        &action.text,
        if is_script { mask::script } else { mask::word },
    )
}

fn masked(verdict: &Verdict, line: &str, masked_line: &str) -> Verdict {
    // An undetermined action may be any piece of the line, such as part of a here-document.
    let is_hidden_in_line = |action: &Action, text: &str| {
        let piece = text.trim_end_matches(mask::CUT);
        action.kind() == ActionKind::Undetermined
            && mask::scanned(line).contains(piece)
            && !masked_line.is_empty()
            && !masked_line.contains(piece)
    };
    let mut quotations = Vec::new();
    let mut actions = verdict.actions.clone();
    for action in &mut actions {
        let text = Some(masked_text(action)).filter(|text| !is_hidden_in_line(action, text));
        let text = text.map_or_else(|| mask::OMITTED.to_owned(), Cow::into_owned);
        let rule = action.rule.as_deref().map(recorded_rule);
        for (was, is) in [(&action.text, &text)]
            .into_iter()
            .chain(action.rule.as_ref().zip(rule.as_ref()))
        {
            let was = quote(was);
            if quotations.len() < ACTIONS && mask::scanned(&verdict.reason).contains(&was) {
                quotations.push((was, quote(is)));
            }
        }
        action.text = text;
        action.rule = rule;
    }
    if actions.len() > ACTIONS {
        // Keep the ones that decided the call.
        actions.sort_by_key(|action| Reverse(action.decision));
        actions.truncate(ACTIONS);
    }
    let sentence = |text: &str| {
        mask::cut(
            requoted(mask::scanned(text), &quotations).into(),
            TEXT_BYTES,
        )
        .into_owned()
    };
    for action in &mut actions {
        action.note = action.note.as_deref().map(sentence);
    }
    let rules = |rules: &[String]| rules.iter().map(|rule| recorded_rule(rule)).collect();
    Verdict {
        decision: verdict.decision,
        decision_id: verdict.decision_id.clone(),
        reason: sentence(&verdict.reason),
        suggestions: rules(&verdict.suggestions),
        wider_suggestions: rules(&verdict.wider_suggestions),
        actions,
        approver: verdict.approver.clone(),
        asked_decision_id: recorded_word(&verdict.asked_decision_id),
        left_to_agent: verdict.left_to_agent,
        ..Verdict::default()
    }
}

/// Masks a sentence. Quotations in it are cut and escaped, so the masker cannot parse them; each is
/// replaced by a quotation of the masked text.
fn requoted(sentence: &str, quotations: &[(String, String)]) -> String {
    let Some(((was, is), others)) = quotations.split_first() else {
        return mask::script(sentence).into_owned();
    };
    sentence
        .split(was.as_str())
        .map(|piece| requoted(piece, others))
        .collect::<Vec<_>>()
        .join(is)
}
