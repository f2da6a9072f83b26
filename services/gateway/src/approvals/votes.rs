//! The side that answers: listing open requests, and voting.

use std::sync::Arc;

use serde_json::{Value, json};
use skillgate_proto::policy::v1::{PublishGrantsRequest, Session, UserRules, publish_grants_request::Rules};
use skillgate_wire::{ErrorCode, Fault, Role};
use tonic::Request;
use tracing::Instrument;

use super::{
    Ballot,
    request::{self, Answer, Approval, PROCEED_ALWAYS},
};
use crate::{Gateway, auth::Authenticated, error::Error, hub::Hub};

/// A page of requests ends with the one that takes it past this.
const PAGE_BYTES: usize = 8 << 20;

/// Open requests, newest first, each as its `permission_request` has it.
pub struct OpenApprovals {
    pub requests: Vec<Value>,
    pub next_cursor: Option<String>,
}

impl Gateway {
    /// The first vote wins. `session_id`, if given, is the request's session or an ancestor.
    pub(crate) async fn vote(
        &self,
        who: &Authenticated,
        session_id: Option<&str>,
        request_id: &str,
        ballot: impl Into<Ballot>,
        client: Option<&str>,
    ) -> Result<(), Error> {
        let Ballot { outcome, rules } = ballot.into();
        let through = match session_id {
            Some(id) => Some(self.session(who, id).await?),
            None => None,
        };
        who.require(Role::User, "answering a request for approval")?;
        if let Some(session) = &through {
            self.client_if_sent(who, session, client).await?;
        }
        let is_reachable = |approval: &Approval| match &through {
            Some(session) => approval.audience().any(|asked| asked.instance == session.instance),
            None => who.may_use(&approval.subject, &approval.session.instance),
        };
        let approval = self.hub.approval(who.tenant(), request_id).await?.filter(is_reachable);
        let mut approval = approval.ok_or_else(|| Error::NoOpenRequest(request_id.to_owned()))?;
        if let Some(rules) = rules {
            approval.suggestions = rules;
        }
        if let (None, Some(client)) = (&through, client) {
            self.require_in_audience(who, &approval, client).await?;
        }
        if approval.answer.is_none() && !approval.offers(&outcome) {
            return Err(Error::InvalidOption(request_id.to_owned()));
        }

        let answer = Answer::Vote { outcome, subject: who.subject().to_owned(), client: client.map(str::to_owned) };
        // A task of its own, so that a voter who leaves cannot stop a winning vote half way.
        let casting = cast(Arc::clone(&self.hub), who.clone(), approval, answer);
        let has_won = tokio::spawn(casting.in_current_span()).await;
        match has_won.map_err(|error| Fault::new(ErrorCode::Unspecified, error.to_string()))?? {
            true => Ok(()),
            false => Err(Error::NoOpenRequest(request_id.to_owned())),
        }
    }

    async fn require_in_audience(&self, who: &Authenticated, approval: &Approval, client: &str) -> Result<(), Error> {
        for session in approval.audience() {
            if self.is_bound(who, &session.instance, client).await? {
                return Ok(());
            }
        }
        Err(Error::UnboundClient { session: approval.session.id.clone(), client: client.to_owned() })
    }

    /// Those of `session` and its descendants, or else all that `who` may answer.
    pub(crate) async fn open_request_ids(
        &self,
        who: &Authenticated,
        session: Option<&Session>,
    ) -> Result<Vec<String>, Fault> {
        let roster = match session {
            Some(session) => request::session_roster(&session.instance),
            None if who.role() == Role::Admin => request::TENANT_ROSTER.to_owned(),
            None => {
                who.require(Role::User, "listing requests for approval")?;
                request::subject_roster(who.subject())
            }
        };
        Ok(self.hub.store.members(who.tenant(), &roster).await?)
    }

    /// A page of the requests that [`Self::open_request_ids`] names.
    pub(crate) async fn open_approvals(
        &self,
        who: &Authenticated,
        session: Option<&Session>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<OpenApprovals, Fault> {
        let mut ids = self.open_request_ids(who, session).await?;
        ids.retain(|id| cursor.is_none_or(|cursor| id.as_str() < cursor));
        ids.sort_unstable();

        let (mut requests, mut bytes, mut last) = (Vec::new(), 0, None);
        while requests.len() < limit
            && bytes < PAGE_BYTES
            && let Some(id) = ids.pop()
        {
            if let Some(open) = self.hub.approval(who.tenant(), &id).await?.filter(|found| found.answer.is_none()) {
                bytes += open.shown.to_string().len();
                requests.push(open.shown);
            }
            last = Some(id);
        }
        Ok(OpenApprovals { requests, next_cursor: last.filter(|_| !ids.is_empty()) })
    }
}

async fn cast(hub: Arc<Hub>, who: Authenticated, approval: Approval, answer: Answer) -> Result<bool, Fault> {
    let tenant = who.tenant();
    if !hub.claim(tenant, &approval, &answer).await? {
        if let Some(first) = hub.approval(tenant, &approval.id).await?.and_then(|approval| approval.answer) {
            let (id, session) = (&approval.id, &approval.session.id);
            let data = json!({ "requestId": id, "sessionId": session, "outcome": first.outcome() });
            hub.tell_audience(tenant, &approval, approval.event("permission_already_resolved", data)).await;
        }
        return Ok(false);
    }
    // The vote has won, so it takes its course even if the voter must be told that it is not on record.
    let recorded = super::trail::record_vote(&hub, &who, &approval, answer.outcome()).await;
    // A request may outlive its session, whose id may be another's by now.
    if answer.outcome().selects(PROCEED_ALWAYS) && !hub.has_ended(tenant, &approval.subject, &approval.session).await {
        let request = Request::new(PublishGrantsRequest {
            caller: who.caller(),
            session_id: approval.session.id.clone(),
            rules: Some(Rules::User(UserRules { allow: approval.suggestions.clone() })),
            ttl: None,
        });
        if let Err(status) = hub.policy.grants.publish_grants(request).await {
            tracing::warn!(cause = status.message(), "an approval holds once only: its grant could not be added");
        }
    }
    hub.proclaim(tenant, &approval, &answer).await;
    recorded.map(|()| true)
}
