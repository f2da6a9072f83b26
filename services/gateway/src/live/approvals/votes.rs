//! The side that answers: listing open requests, and voting.

use serde_json::json;
use skillgate_api::{
    ApprovalRequest, Outcome, PROCEED_ALWAYS, PROCEED_ONCE, VoteResult, events::EventData,
};
use skillgate_engine::Programs;
use skillgate_proto::policy::v1::{CastVote, Event, Session};
use skillgate_wire::{ErrorCode, Fault, Role};
use tracing::Instrument;

use super::{Approvals, Ballot, receipt::Receipt};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
    live::{
        Address,
        requests::{self, Answer, Approval},
    },
};

/// A page ends with the request that exceeds this.
const PAGE_BYTES: usize = 8 << 20;

/// Open requests, newest first, each as its `permission_request` has it.
pub struct OpenApprovals {
    pub requests: Vec<ApprovalRequest>,
    pub next_cursor: Option<String>,
}

/// A vote that came first.
struct Won {
    not_granted: Option<String>,
}

impl Approvals {
    /// The first vote wins. `session_id`, if given, is the request's session or an ancestor.
    pub async fn vote(
        &self,
        who: &Authenticated,
        session_id: Option<&str>,
        request_id: &str,
        ballot: impl Into<Ballot>,
        client: Option<&str>,
    ) -> Result<VoteResult> {
        let Ballot {
            outcome,
            rules,
            waits,
        } = ballot.into();
        let through = match session_id {
            Some(id) => Some(self.core.session(who, id).await?),
            None => None,
        };
        who.require(Role::User, "answering a request for approval")?;
        match &through {
            Some(session) => drop(self.clients.require_if_sent(who, session, client).await?),
            None => self.core.admit(who).await?,
        }
        let is_reachable = |approval: &Approval| match &through {
            Some(session) => approval
                .audience()
                .any(|asked| asked.instance == session.instance),
            None => approval.is_visible_to(who),
        };
        let not_open = || Error::NoOpenRequest(request_id.to_owned());
        let approval = self.requests.get(who.tenant(), request_id).await?;
        let mut approval = approval.filter(is_reachable).ok_or_else(not_open)?;
        if let Some(why) = approval.refusal_of(who) {
            return Err(Fault::new(ErrorCode::Forbidden, why).into());
        }
        if let Some(rules) = rules {
            approval.suggestions = rules;
        }
        if let (None, Some(client)) = (&through, client) {
            self.require_in_audience(who, &approval, client).await?;
        }
        if approval.answer.is_none() && !approval.offers(&outcome) {
            return Err(Error::InvalidOption(request_id.to_owned()));
        }

        let named = approval.approvers.iter().flat_map(|it| &it.groups);
        let store = &self.requests.store;
        let receipt = waits.then(|| Receipt::expect(store));
        let answer = Answer::Vote {
            receipt: receipt.as_ref().map(|it| it.name.clone()),
            groups: named
                .filter(|it| who.groups().contains(it))
                .cloned()
                .collect(),
            outcome,
            subject: who.subject().to_owned(),
            client: client.map(str::to_owned),
        };
        // A task of its own, so that a voter who leaves cannot stop a winning vote half way.
        let casting = self.clone().cast(who.clone(), approval, answer);
        let cast = tokio::spawn(casting.in_current_span()).await;
        let won = cast.map_err(Fault::internal)??.ok_or_else(not_open)?;
        Ok(match receipt {
            Some(receipt) => VoteResult {
                not_granted: won.not_granted,
                ..receipt.collect(store, who.tenant()).await
            },
            None => VoteResult::default(),
        })
    }

    /// `None` unless the vote came first.
    async fn cast(
        self,
        who: Authenticated,
        approval: Approval,
        answer: Answer,
    ) -> Result<Option<Won>, Fault> {
        let Self { core, requests, .. } = &self;
        let tenant = who.tenant();
        if !requests.claim(tenant, &approval, &answer).await? {
            if let Some(first) = requests
                .get(tenant, &approval.id)
                .await?
                .and_then(|approval| approval.answer)
            {
                let late =
                    EventData::PermissionAlreadyResolved(approval.resolution(&first.outcome()));
                requests
                    .tell_audience(tenant, &approval, approval.event(late))
                    .await;
            }
            return Ok(None);
        }
        // The vote has won, so it takes effect even if it cannot be recorded. The voter then gets
        // the error.
        let vote = audit_record(&approval, &answer.outcome(), &core.config().programs.table);
        let recorded = core.upstream.record_vote(&who, vote).await;
        // A request may outlive its session, whose id may be another session's by now.
        let Address { id, instance } = &approval.session;
        let grants = answer.outcome().selects(PROCEED_ALWAYS)
            && !core
                .has_ended(tenant, &approval.subject, id, instance)
                .await;
        let mut not_granted = None;
        if grants
            && let Err(fault) = core
                .upstream
                .add_grants(&who, id, approval.suggestions.clone())
                .await
        {
            tracing::warn!(
                cause = fault.message,
                "an approval holds once only: its grant could not be added"
            );
            not_granted = Some(fault.message);
        }
        requests.announce_answer(tenant, &approval, &answer).await;
        if grants {
            self.reconsider(&who, id);
        }
        recorded.map(|()| Some(Won { not_granted }))
    }

    async fn require_in_audience(
        &self,
        who: &Authenticated,
        approval: &Approval,
        client: &str,
    ) -> Result<()> {
        for session in approval.audience() {
            if self
                .clients
                .is_bound(who, &session.instance, client)
                .await?
            {
                return Ok(());
            }
        }
        Err(Error::UnboundClient {
            session: approval.session.id.clone(),
            client: client.to_owned(),
        })
    }

    /// The open requests of `session` and its descendants, or else those of all the sessions that
    /// `who` may use.
    pub async fn open_ids(
        &self,
        who: &Authenticated,
        session: Option<&Session>,
    ) -> Result<Vec<String>, Fault> {
        let roster = match session {
            Some(session) => requests::session_roster(&session.instance),
            None if who.role() == Role::Admin => requests::TENANT_ROSTER.to_owned(),
            None => {
                who.require(Role::User, "listing requests for approval")?;
                requests::subject_roster(who.subject())
            }
        };
        Ok(self.requests.store.members(who.tenant(), &roster).await?)
    }

    /// A page of the requests that [`Self::open_ids`] names, and of those that wait for the groups of
    /// `who`.
    pub async fn list_open(
        &self,
        who: &Authenticated,
        session: Option<&Session>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<OpenApprovals, Fault> {
        let mut ids = self.open_ids(who, session).await?;
        if session.is_none() {
            self.core.admit(who).await?;
        }
        if session.is_none() && who.role() < Role::Admin && !who.groups().is_empty() {
            let store = &self.requests.store;
            ids.extend(store.members(who.tenant(), requests::GROUPS_ROSTER).await?);
        }
        ids.retain(|id| cursor.is_none_or(|cursor| id.as_str() < cursor));
        ids.sort_unstable();
        ids.dedup();

        let mut requests = Vec::new();
        let mut bytes = 0;
        let mut last = None;
        while requests.len() < limit
            && bytes < PAGE_BYTES
            && let Some(id) = ids.pop()
        {
            if let Some(open) = self
                .requests
                .get(who.tenant(), &id)
                .await?
                .filter(|found| session.is_some() || found.is_visible_to(who))
                .and_then(|found| found.shown)
            {
                bytes += json!(open).to_string().len();
                requests.push(open);
            }
            last = Some(id);
        }
        Ok(OpenApprovals {
            requests,
            next_cursor: last.filter(|_| !ids.is_empty()),
        })
    }
}

fn audit_record(approval: &Approval, outcome: &Outcome, programs: &Programs) -> CastVote {
    let event = match outcome {
        _ if outcome.selects(PROCEED_ONCE) => Event::AllowedOnce,
        _ if outcome.selects(PROCEED_ALWAYS) => Event::AllowedForSession,
        _ => Event::Rejected,
    };
    let mut vote = CastVote {
        event: event.into(),
        session_id: approval.session.id.clone(),
        owner: approval.subject.clone(),
        request_id: approval.id.clone(),
        ..CastVote::default()
    };
    if let Some(shown) = &approval.shown {
        let request = requests::kept(shown, programs);
        vote.asked_decision_id = request.decision_id;
        vote.tool = request.tool;
        vote.actions = request
            .actions
            .into_iter()
            .map(|action| action.text)
            .collect();
    }
    vote
}
