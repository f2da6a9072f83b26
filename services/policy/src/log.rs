//! Reads the audit trail: in pages, backwards from its end or forwards from a position.

use skillgate_api::kind_of;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Door, Fault, Principal, Result, Role, clock, convert};

use crate::{Policy, audit, limits, scan::Scan, state::stored, store::LogPosition};

/// A page ends with the first record that takes it past this size.
const PAGE_BYTES: usize = 1 << 20;
/// A page ends once this much has been read, whether or not it matched.
const SCANNED_BYTES: usize = 16 << 20;

impl Policy {
    pub(crate) async fn list_decisions(
        &self,
        mut request: ListDecisionsRequest,
    ) -> Result<ListDecisionsResponse> {
        let who = Principal::new(request.caller.take())?;
        who.require(Role::User, "reading the decision log")?;
        let page_size = skillgate_wire::page_size(request.page_size)?;
        Fault::check_limit("bytes of `text`", request.text.len(), limits::NAME_BYTES)?;
        request.text = request.text.to_lowercase();
        let cursor = position(&request.cursor).map_err(|_| limits::invalid_cursor())?;
        let after = position(&request.after)
            .map_err(|_| Fault::invalid("`after` is not a record's position, or 0-0"))?;
        // The store trims by age only now and then.
        let oldest =
            clock::now_millis().saturating_sub(clock::millis(self.config().decision_log.max_age));
        let asked_since = request.since.map(convert::millis_from_timestamp);
        let since = asked_since.unwrap_or(0).max(oldest);
        let until = request.until.map(|until| LogPosition {
            millis: convert::millis_from_timestamp(until),
            sequence: 0,
        });

        // The last position that was dealt with.
        let mut reached = match after {
            Some(after) => cursor.or(Some(after)).max(LogPosition::last_before(since)),
            None => cursor.into_iter().chain(until).min(),
        };
        let mut decisions = Vec::new();
        let mut bytes = 0;
        let mut newest = None;
        let mut has_more = true;
        let mut scan = Scan::new(&*self.store, who.tenant());
        let (mut scanned, mut scanned_bytes) = (0, 0);
        'scan: while scanned < limits::SCANNED_PER_PAGE && scanned_bytes < SCANNED_BYTES {
            let (entries, is_last) = match after.and(reached) {
                Some(reached) => scan.after(reached).await?,
                None => scan.before(reached, since).await?,
            };
            for (position, body) in entries {
                (scanned, scanned_bytes) = (scanned + 1, scanned_bytes + body.len());
                if until.is_some_and(|until| position >= until) {
                    has_more = false;
                    break 'scan;
                }
                if let Some(record) = wanted(stored::decode(&body)?, &request, &who) {
                    if decisions.len() == page_size || bytes > PAGE_BYTES {
                        break 'scan;
                    }
                    let decided_at = Some(convert::timestamp_from_millis(position.millis));
                    decisions.push(DecisionRecord {
                        decided_at,
                        position: position.to_string(),
                        ..record
                    });
                    bytes += body.len();
                }
                reached = Some(position);
                newest = newest.or(Some(position));
            }
            if is_last {
                has_more = false;
                break;
            }
        }
        self.add_choices(who.tenant(), &mut decisions).await?;
        let with_checks =
            request.kinds.is_empty() || request.kinds().any(|kind| kind == RecordKind::Decision);
        // What has expired leaves no trace, so a question about that time is told so either way.
        let expired = asked_since.filter(|asked| *asked < oldest).map(|_| oldest);
        let emptied = self.state.witness.as_ref().and_then(|it| it.emptied_at());
        let expired = expired.max(emptied.filter(|at| *at > oldest));
        let complete_since = scan.complete_since(with_checks, oldest).await?.max(expired);
        let resume_after = match after {
            Some(_) => reached,
            None => newest.filter(|_| cursor.is_none() && (has_more || !decisions.is_empty())),
        };
        let text = |position: Option<LogPosition>| {
            position
                .map(|position| position.to_string())
                .unwrap_or_default()
        };
        let next_cursor = text(reached.filter(|_| has_more));
        Ok(ListDecisionsResponse {
            decisions,
            next_cursor,
            resume_after: text(resume_after),
            complete_since: complete_since.map(convert::timestamp_from_millis),
        })
    }
}

fn position(text: &str) -> Result<Option<LogPosition>, std::num::ParseIntError> {
    Some(text)
        .filter(|text| !text.is_empty())
        .map(str::parse)
        .transpose()
}

fn wanted(
    mut record: DecisionRecord,
    filter: &ListDecisionsRequest,
    who: &Principal,
) -> Option<DecisionRecord> {
    let kind = kind_of(&record);
    let decision = record.verdict.as_ref().map(Verdict::decision);
    let owns_the_session = record
        .change
        .as_ref()
        .is_some_and(|change| change.owner == who.subject());
    let passes = (who.role() == Role::Admin || record.subject == who.subject() || owns_the_session)
        && (filter.kinds().any(|wanted| wanted == kind)
            || (filter.kinds.is_empty() && kind == RecordKind::Decision))
        && (filter.session_id.is_empty() || filter.session_id == record.session_id)
        && (filter.subject.is_empty() || filter.subject == record.subject)
        && (filter.decision() == Decision::Unspecified || Some(filter.decision()) == decision)
        && (filter.door() == Door::Unspecified || filter.door == record.door)
        && (filter.tool.is_empty() || filter.tool.eq_ignore_ascii_case(&record.tool));
    if !passes {
        return None;
    }
    audit::decision::complete(&mut record);
    let mentions = filter.text.is_empty()
        || texts(&record).any(|text| text.to_lowercase().contains(&filter.text));
    mentions.then_some(record)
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
