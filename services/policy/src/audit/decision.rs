//! The record of one answer, with its secrets masked.

use std::{borrow::Cow, cmp::Reverse};

use serde_json::Value;
use skillgate_engine::{
    self as engine, Programs, ToolKind,
    mask::{ActionTexts, CALL_BYTES, Line},
};
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Principal, convert};

use super::{Author, TEXT_BYTES, facts, mask, recorded_word};
use crate::{input::ReadCall, state::Snapshot};

const ACTIONS: usize = 32;

/// What the record of a check has beyond that of a person's answer.
pub struct Checked {
    /// The engine's decision, before a door changed it.
    pub judged: Decision,
    pub shadow: Option<ShadowVerdict>,
    pub own_rules: Option<OwnRules>,
}

/// The store adds the time.
pub fn record(
    who: &Principal,
    snapshot: &Snapshot,
    read: &ReadCall<'_>,
    verdict: &mut Verdict,
    checked: Option<Checked>,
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
    let applicant = snapshot.applicant(who);
    let mut record = DecisionRecord {
        session_id: session.stored.id.clone(),
        workspace: session.context.workspace.clone(),
        remote: applicant.remote.to_owned(),
        agent: applicant.agent.to_owned(),
        mode: convert::mode_to_proto(session.context.mode).into(),
        skills,
        ..DecisionRecord::default()
    };
    let text = command_line(read.call, &read.input, verdict);
    let line = Line::new(&text, &session.context.programs);
    if let Some(checked) = checked {
        let mut facts = facts::of_session(&session.context, &applicant);
        facts.set_judged(checked.judged);
        let whole = facts::add_call(&mut facts, &session.context, read, &line, checked.own_rules);
        facts.is_partial = whole.is_none();
        let has_ceiling = session.equipment.ceiling.is_some()
            || session.lineage().any(|view| !view.ceilings.is_empty());
        let restricts = |it: &Action| it.rule.is_some() && it.decision() != Decision::Allow;
        facts.may_hide_limit = verdict.actions.iter().any(restricts)
            && ((has_ceiling && checked.judged == Decision::Deny)
                || facts::may_be_guarded(&session.context, read));
        record.facts = Some(facts);
        record.shadow = checked.shadow;
    }
    let author = Author::new(who, &snapshot.tenant);
    encode(author, record, read.call, (&text, &line), verdict)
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
    let programs = Programs::default();
    encode(
        author,
        record,
        call,
        ("", &Line::new("", &programs)),
        verdict,
    )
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
    (text, line): (&str, &Line),
    verdict: &mut Verdict,
) -> Vec<u8> {
    if !matches!(verdict.actions.as_slice(), [only] if only.text == text) {
        record.call = mask::cut(line.masked().into(), CALL_BYTES).into_owned();
    }
    let is_clean = line.is_clean() && needs_no_masking(verdict, line);
    record.tool = recorded_word(&call.tool);
    record.tool_call_id = recorded_word(&call.tool_call_id);
    // Most verdicts need no masking. The record borrows those, since a copy is costly.
    record.verdict = Some(if is_clean {
        std::mem::take(verdict)
    } else {
        masked(verdict, line)
    });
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
    mask::command_line(input)
}

fn needs_no_masking(verdict: &Verdict, line: &Line) -> bool {
    let stays = |masked: Cow<str>| matches!(masked, Cow::Borrowed(it) if it.len() <= TEXT_BYTES);
    let action_stays = |action: &Action| {
        stays(line.action(kind_of(action), &action.text))
            && action.rule.iter().all(|rule| stays(line.rule(rule)))
            && action.note.iter().all(|note| stays(line.script(note)))
    };
    verdict.actions.len() <= ACTIONS
        && verdict.exclude.is_empty()
        && verdict.actions.iter().all(action_stays)
        && verdict
            .suggestions
            .iter()
            .chain(&verdict.wider_suggestions)
            .all(|rule| stays(line.rule(rule)))
        && stays(line.script(&verdict.reason))
        && stays(mask::word(&verdict.asked_decision_id))
}

fn kind_of(action: &Action) -> engine::ActionKind {
    convert::action_kind_from_proto(action.kind()).unwrap_or(engine::ActionKind::Undetermined)
}

/// Masks before cutting, since a secret that is cut in half is harder to recognise.
fn masked(verdict: &Verdict, line: &Line) -> Verdict {
    let mut reason = verdict.reason.clone();
    let mut actions = verdict.actions.clone();
    let texts = actions.iter_mut().map(|action| ActionTexts {
        kind: kind_of(action),
        text: &mut action.text,
        rule: &mut action.rule,
        note: &mut action.note,
    });
    line.explanation(&mut reason, texts);
    if actions.len() > ACTIONS {
        // Keep the ones that decided the call.
        actions.sort_by_key(|action| Reverse(action.decision));
        actions.truncate(ACTIONS);
    }
    let cut = |text: &str| mask::cut(text.into(), TEXT_BYTES).into_owned();
    for action in &mut actions {
        action.text = cut(&action.text);
        action.rule = action.rule.as_deref().map(cut);
        action.note = action.note.as_deref().map(cut);
    }
    let rules = |rules: &[String]| rules.iter().map(|rule| cut(&line.rule(rule))).collect();
    Verdict {
        decision: verdict.decision,
        decision_id: verdict.decision_id.clone(),
        reason: cut(&reason),
        suggestions: rules(&verdict.suggestions),
        wider_suggestions: rules(&verdict.wider_suggestions),
        actions,
        approver: verdict.approver.clone(),
        asked_decision_id: recorded_word(&verdict.asked_decision_id),
        left_to_agent: verdict.left_to_agent,
        approvers: verdict.approvers.clone(),
        ..Verdict::default()
    }
}
