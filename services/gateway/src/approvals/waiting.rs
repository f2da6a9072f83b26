//! The side that asks. The call itself never leaves the waiter, so a vote can answer no other.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::try_join_all;
use serde_json::json;
use skillgate_proto::policy::v1::{
    Approval as Ruling, Call, Decision, Session, SettleRequest, Verdict, settle_request::Occasion,
};
use skillgate_telemetry::propagation::Ids;
use skillgate_wire::{ErrorCode, Fault};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Request;
use tracing::Instrument;

use super::{
    Asking,
    request::{Answer, Approval, PROCEED_ALWAYS, PROCEED_ONCE, session_roster},
};
use crate::{
    Gateway,
    auth::Authenticated,
    checks::{UNKNOWN_TOOL, given},
    disk::SessionDisk,
    hub::{Hub, POLL_INTERVAL},
    store::Listener,
};

const VOTE_IN_PROGRESS_PAUSE: Duration = Duration::from_millis(20);

struct Waiter {
    hub: Arc<Hub>,
    who: Authenticated,
    session: Session,
    approval: Approval,
    cancel: CancellationToken,
    ended: CancellationToken,
}

impl Gateway {
    /// For a call that the rules left at ask, or that has no tool they could judge. Ends in allow or deny.
    pub(crate) async fn ask_a_person(
        &self,
        who: &Authenticated,
        session: &Session,
        mut call: Call,
        verdict: Verdict,
        ask: Asking,
        cancel: &CancellationToken,
    ) -> Result<Verdict, Fault> {
        if verdict.decision() == Decision::Deny {
            return Ok(verdict);
        }
        if call.tool.is_empty() {
            UNKNOWN_TOOL.clone_into(&mut call.tool);
        }
        let [call] = SessionDisk::of(session, &self.config()).described([call]).await?;
        let waiter = Waiter {
            hub: Arc::clone(&self.hub),
            who: who.clone(),
            session: session.clone(),
            approval: Approval::new(session, &call, &verdict, ask, self.config().approval_timeout),
            cancel: cancel.child_token(),
            ended: self.session_ended(who.tenant(), session),
        };
        // A task of its own, so that a caller who leaves still has its request withdrawn and recorded.
        let _withdraw = waiter.cancel.clone().drop_guard();
        // A check may have a trace's ids and no span.
        let ids = Ids::current();
        let waiting = async move { ids.around(pin!(waiter.run(call, verdict.decision_id))).await };
        let waiting = tokio::spawn(waiting.in_current_span());
        who.while_valid(waiting).await?.map_err(|error| Fault::new(ErrorCode::Unspecified, error.to_string()))?
    }
}

impl Waiter {
    async fn run(mut self, call: Call, asked_decision_id: String) -> Result<Verdict, Fault> {
        let mut votes = self.hub.store.listen(&self.approval.id);
        if let Err(fault) = self.open().await {
            self.hub.unlist(self.who.tenant(), &self.approval).await;
            return Err(fault);
        }
        let counted = skillgate_telemetry::metrics::approval_opened();
        let answer = self.wait(&mut votes).await;
        drop(counted);

        let [now] = SessionDisk::of(&self.session, &self.hub.config()).described([call.clone()]).await?;
        let (approver, refusal) = match answer {
            Answer::Vote { outcome, subject, .. } => {
                let refusal = if !outcome.selects(PROCEED_ONCE) && !outcome.selects(PROCEED_ALWAYS) {
                    format!("{subject} rejected the call")
                } else if now.resolved_paths != call.resolved_paths {
                    "a link in the call's paths changed while it waited for approval".to_owned()
                } else {
                    String::new()
                };
                (subject, refusal)
            }
            Answer::Timeout => {
                let patience = humantime::format_duration(self.hub.config().approval_timeout);
                (String::new(), format!("nobody answered within {patience}"))
            }
            Answer::Cancelled => (String::new(), "the request for approval was cancelled".to_owned()),
            Answer::SessionClosed => (String::new(), "the session ended before anybody answered".to_owned()),
            Answer::Shutdown => (String::new(), "the gateway shut down before anybody answered".to_owned()),
        };
        let ruling = Ruling { approved: refusal.is_empty(), approver, refusal, asked_decision_id };
        self.hub.settle(&self.who, &self.session, now, Occasion::Approval(ruling)).await
    }

    async fn open(&mut self) -> Result<(), Fault> {
        let (tenant, store) = (self.who.tenant(), &self.hub.store);
        for (roster, limit) in self.approval.rosters() {
            if !store.join(tenant, &roster, &self.approval.id, limit).await? {
                let message = format!("{limit} calls are waiting for approval already; answer some first");
                return Err(Fault::new(ErrorCode::LimitExceeded, message));
            }
        }
        store.open_approval(tenant, &self.approval.id, &json!(self.approval).to_string()).await?;
        let shown = self.approval.shown.take();
        let event = self.approval.event("permission_request", shown);
        if let Err(fault) = self.hub.publish(tenant, &self.approval.session, event.clone()).await {
            self.hub.claim(tenant, &self.approval, &Answer::Cancelled).await.ok();
            return Err(fault);
        }
        for ancestor in &self.approval.ancestors {
            self.hub.announce(tenant, ancestor, event.clone()).await;
        }
        Ok(())
    }

    async fn wait(&self, votes: &mut Listener) -> Answer {
        let voting = async {
            loop {
                timeout(POLL_INTERVAL, votes.rung()).await.ok();
                // While the store is away, the request may yet outlast the outage.
                if let Ok(Some(answer)) = self.look().await {
                    return answer;
                }
            }
        };
        let own = tokio::select! {
            biased;
            () = self.hub.stopping.cancelled() => Answer::Shutdown,
            () = self.ended.cancelled() => Answer::SessionClosed,
            () = self.cancel.cancelled() => Answer::Cancelled,
            answer = voting => return answer,
            () = sleep(self.hub.config().approval_timeout) => Answer::Timeout,
        };
        let tenant = self.who.tenant();
        match self.hub.claim(tenant, &self.approval, &own).await {
            Ok(true) => self.hub.proclaim(tenant, &self.approval, &own).await,
            // A vote that beat the clock stands. A call that was given up is denied whatever the vote.
            Ok(false) if matches!(own, Answer::Timeout) => return self.look().await.ok().flatten().unwrap_or(own),
            _ => {}
        }
        own
    }

    /// The answer, if there is one. Otherwise the request's leases are renewed.
    async fn look(&self) -> Result<Option<Answer>, Fault> {
        let (tenant, store, id) = (self.who.tenant(), &self.hub.store, &self.approval.id);
        if store.keep_approval(tenant, id).await? {
            let rosters = self.approval.rosters();
            try_join_all(rosters.iter().map(|(roster, limit)| store.join(tenant, roster, id, *limit))).await?;
            return Ok(None);
        }
        timeout(POLL_INTERVAL, self.until_unlisted()).await.ok();
        // A renewal may have crossed the answer, and put the request back on its lists.
        self.hub.unlist(tenant, &self.approval).await;
        let answer = self.hub.approval(tenant, id).await?.and_then(|approval| approval.answer);
        if answer.is_none() {
            self.hub.proclaim(tenant, &self.approval, &Answer::Cancelled).await;
        }
        Ok(answer.or(Some(Answer::Cancelled)))
    }

    /// A poll can find a vote that is still being recorded and granted. The voter unlists the request after that.
    async fn until_unlisted(&self) {
        let (tenant, roster) = (self.who.tenant(), session_roster(&self.session.instance));
        while self.hub.store.members(tenant, &roster).await.is_ok_and(|open| open.contains(&self.approval.id)) {
            sleep(VOTE_IN_PROGRESS_PAUSE).await;
        }
    }
}

impl Hub {
    /// Has the policy service weigh a person's word against the rules as they are now, and record the outcome.
    pub async fn settle(
        &self,
        who: &Authenticated,
        session: &Session,
        call: Call,
        occasion: Occasion,
    ) -> Result<Verdict, Fault> {
        let ask = async |[call]: [Call; 1]| {
            let request = Request::new(SettleRequest {
                caller: who.caller(),
                session_id: session.id.clone(),
                instance: session.instance.clone(),
                call: Some(call),
                occasion: Some(occasion.clone()),
            });
            given(self.policy.decisions.settle(request).await?.into_inner().verdict)
        };
        let [verdict] = SessionDisk::of(session, &self.config()).decided([call], &ask).await?;
        Ok(verdict)
    }
}
