//! Writes and reads the records of the decision log.

use prost::Message;
use skillgate_proto::policy::v1::{
    Action, Call, Decision, DecisionRecord, ListDecisionsRequest, ListDecisionsResponse, Mode, Verdict,
};
use skillgate_wire::{Fault, Principal, Role, convert};

use crate::{Policy, clock, limits, state::stored, store::LogPosition};

const RECORDED_ACTIONS: usize = 32;
const RECORDED_TEXT_BYTES: usize = 1_024;

/// The record of one answer. The store adds the time.
pub fn record(who: &Principal, session_id: &str, mode: Mode, call: &Call, verdict: &Verdict) -> Vec<u8> {
    let mut actions: Vec<_> = verdict.actions.iter().collect();
    if actions.len() > RECORDED_ACTIONS {
        // Keep the ones that decided the call.
        actions.sort_by_key(|action| std::cmp::Reverse(action.decision));
    }
    let action = |action: &Action| Action {
        kind: action.kind,
        text: cut(&action.text),
        decision: action.decision,
        rule: action.rule.as_deref().map(cut),
        source: action.source.clone(),
        note: action.note.as_deref().map(cut),
    };
    let verdict = Verdict {
        decision: verdict.decision,
        decision_id: verdict.decision_id.clone(),
        reason: cut(&verdict.reason),
        suggestions: verdict.suggestions.iter().take(RECORDED_ACTIONS).map(|rule| cut(rule)).collect(),
        actions: actions.into_iter().take(RECORDED_ACTIONS).map(action).collect(),
        approver: verdict.approver.clone(),
        asked_decision_id: cut(&verdict.asked_decision_id),
    };
    let record = DecisionRecord {
        decided_at: None,
        session_id: session_id.to_owned(),
        subject: who.subject().to_owned(),
        tool: call.tool.clone(),
        tool_call_id: call.tool_call_id.clone(),
        mode: mode.into(),
        verdict: Some(verdict),
    };
    record.encode_to_vec()
}

fn cut(text: &str) -> String {
    match text.split_at_checked(text.floor_char_boundary(RECORDED_TEXT_BYTES)) {
        Some((kept, rest)) if !rest.is_empty() => format!("{kept}…"),
        _ => text.to_owned(),
    }
}

impl Policy {
    pub(crate) async fn read_log(&self, request: ListDecisionsRequest) -> Result<ListDecisionsResponse, Fault> {
        let who = Principal::new(request.caller.clone())?;
        who.require(Role::User, "reading the decision log")?;
        let page_size = limits::page_size(request.page_size)?;
        let cursor = Some(request.cursor.as_str()).filter(|cursor| !cursor.is_empty());
        let mut before = cursor.map(str::parse::<LogPosition>).transpose().map_err(|_| limits::invalid_cursor())?;
        // The store trims by age only now and then.
        let oldest = clock::now_millis().saturating_sub(clock::millis(self.config().decision_log.max_age));
        let since = request.since.map_or(0, convert::millis_from_timestamp).max(oldest);

        let mut decisions = Vec::new();
        for _ in 0..limits::SCANNED_PER_PAGE / limits::SCANNED_AT_ONCE {
            let entries = self.store.read_log(who.tenant(), before, since, limits::SCANNED_AT_ONCE).await?;
            let is_last = entries.len() < limits::SCANNED_AT_ONCE;
            for (position, body) in entries {
                let record: DecisionRecord = stored::decode(&body)?;
                if is_wanted(&record, &request, &who) {
                    if decisions.len() == page_size {
                        return Ok(page(decisions, before));
                    }
                    let decided_at = Some(convert::timestamp_from_millis(position.millis));
                    decisions.push(DecisionRecord { decided_at, ..record });
                }
                before = Some(position);
            }
            if is_last {
                return Ok(page(decisions, None));
            }
        }
        Ok(page(decisions, before))
    }
}

fn page(decisions: Vec<DecisionRecord>, next: Option<LogPosition>) -> ListDecisionsResponse {
    ListDecisionsResponse { decisions, next_cursor: next.map(|position| position.to_string()).unwrap_or_default() }
}

fn is_wanted(record: &DecisionRecord, filter: &ListDecisionsRequest, who: &Principal) -> bool {
    let decision = record.verdict.as_ref().map(Verdict::decision);
    (who.role() == Role::Admin || record.subject == who.subject())
        && (filter.session_id.is_empty() || filter.session_id == record.session_id)
        && (filter.subject.is_empty() || filter.subject == record.subject)
        && (filter.decision() == Decision::Unspecified || Some(filter.decision()) == decision)
}
