//! Which records a listing or a summary is about.

use skillgate_api::kind_of;
use skillgate_engine::remote;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Door, Fault, Principal, Result, Role};
use uuid::Uuid;

use crate::{audit, limits};

const SHORT_ID_DIGITS: usize = 8;

pub struct Filter {
    /// Its `kinds` are never empty, its `text`, `tool` and `agent` are in lower case, and its
    /// `remote` is normalised.
    pub wanted: ListDecisionsRequest,
    /// Set for a caller who sees only what they did, and what was done to their sessions.
    pub reader: Option<String>,
}

impl Filter {
    pub fn new(who: &Principal, mut wanted: ListDecisionsRequest) -> Result<Self> {
        who.require(Role::User, "reading the decision log")?;
        Fault::check_limit("bytes of `text`", wanted.text.len(), limits::NAME_BYTES)?;
        wanted.text = wanted.text.to_lowercase();
        wanted.tool.make_ascii_lowercase();
        wanted.agent.make_ascii_lowercase();
        let is_given = !wanted.remote.is_empty();
        wanted.remote = remote::normalize(&wanted.remote);
        if is_given && wanted.remote.is_empty() {
            return Err(Fault::invalid("`remote` names no repository"));
        }
        if wanted.kinds.is_empty() {
            wanted.push_kinds(RecordKind::Decision);
        }
        let reader = (who.role() != Role::Admin).then(|| who.subject().to_owned());
        Ok(Self { wanted, reader })
    }

    pub fn has_checks(&self) -> bool {
        self.wanted.kinds().any(|kind| kind == RecordKind::Decision)
    }

    /// Lists show a generated id by its first digits, so those find it too.
    pub fn session_prefix(&self) -> Option<&str> {
        let id = &self.wanted.session_id;
        let is_short = id.len() == SHORT_ID_DIGITS && id.bytes().all(|it| it.is_ascii_hexdigit());
        is_short.then_some(id)
    }

    /// The record, completed, if it is wanted.
    pub fn apply(&self, mut record: DecisionRecord) -> Option<DecisionRecord> {
        let wanted = &self.wanted;
        let kind = kind_of(&record);
        let decision = record.verdict.as_ref().map(Verdict::decision);
        let owner = record.change.as_ref().map(|change| &change.owner);
        let is = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        let is_like = |wanted: &str, found| wanted.is_empty() || wanted.eq_ignore_ascii_case(found);
        let passes = (self.reader.iter()).all(|it| *it == record.subject || Some(it) == owner)
            && wanted.kinds().any(|wanted| wanted == kind)
            && match self.session_prefix() {
                Some(prefix)
                    if Uuid::try_parse(&record.session_id).is_ok()
                        && record.session_id.contains('-') =>
                {
                    record.session_id.starts_with(prefix)
                }
                _ => is(&wanted.session_id, &record.session_id),
            }
            && is(&wanted.subject, &record.subject)
            && (wanted.remote.is_empty() || remote::matches(&wanted.remote, &record.remote))
            && is_like(&wanted.tool, &record.tool)
            && is_like(&wanted.agent, &record.agent)
            && (wanted.decision() == Decision::Unspecified || Some(wanted.decision()) == decision)
            && (wanted.door() == Door::Unspecified || wanted.door == record.door)
            && (!wanted.only_shadowed || record.shadow.is_some());
        if !passes {
            return None;
        }
        audit::decision::complete(&mut record);
        let has_text = |text: &String| text.to_lowercase().contains(&wanted.text);
        // A word such as `cd` is inside many a random id.
        let names_session = wanted.text.len()
            >= SHORT_ID_DIGITS.min(record.session_id.len()).max(1)
            && record.session_id.to_lowercase().starts_with(&wanted.text);
        let mentions = wanted.text.is_empty()
            || texts(&record).any(has_text)
            || names_session
            || kind_of_ask(&record).iter().any(has_text);
        mentions.then_some(record)
    }
}

/// Whether it is the outcome of an ask that has a record of its own.
pub fn is_outcome(record: &DecisionRecord) -> bool {
    (record.verdict.iter()).any(|verdict| !verdict.asked_decision_id.is_empty())
}

/// What asks of the same sort have in common, so that `pytest a.py` and `pytest b.py` count as one.
pub fn kind_of_ask(record: &DecisionRecord) -> Option<String> {
    let verdict = record
        .verdict
        .as_ref()
        .filter(|it| it.decision() == Decision::Ask)?;
    let mut asking = verdict
        .actions
        .iter()
        .filter(|it| it.decision() != Decision::Allow);
    let by_program = |action: &Action| match action.kind() {
        ActionKind::Command => {
            let mut words = action.text.split(' ').filter(|word| !word.contains('='));
            format!("{}({} …)", record.tool, words.next().unwrap_or_default())
        }
        ActionKind::Undetermined => format!("{} (undetermined)", record.tool),
        _ => record.tool.clone(),
    };
    let wider = Some(verdict.wider_suggestions.join(", ")).filter(|it| !it.is_empty());
    let kind = (asking.clone().find_map(|action| action.rule.clone()))
        .or(wider)
        .or_else(|| asking.next().map(by_program));
    Some(kind.unwrap_or_else(|| record.tool.clone()))
}

/// The fields that the `text` filter searches.
fn texts(record: &DecisionRecord) -> impl Iterator<Item = &String> {
    let of_verdict = record.verdict.iter().flat_map(|verdict| {
        let of_actions = verdict
            .actions
            .iter()
            .flat_map(|action| [&action.text].into_iter().chain(&action.rule));
        [
            &verdict.reason,
            &verdict.decision_id,
            &verdict.asked_decision_id,
        ]
        .into_iter()
        .chain(of_actions)
        .chain(&verdict.suggestions)
        .chain(&verdict.wider_suggestions)
    });
    let of_change = record.change.iter().flat_map(|change| {
        let of_rules = change
            .added
            .iter()
            .chain(&change.removed)
            .flat_map(|changed| [&changed.rule, &changed.grant_id]);
        [
            &change.reason,
            &change.request_id,
            &change.asked_decision_id,
        ]
        .into_iter()
        .chain(of_rules)
    });
    let of_skills = record
        .skills
        .iter()
        .flat_map(|skill| [&skill.name, &skill.digest]);
    [&record.call, &record.tool, &record.tool_call_id]
        .into_iter()
        .chain(of_verdict)
        .chain(of_change)
        .chain(of_skills)
}
