//! The side that asks. The call itself never leaves the waiter, so a vote can answer no other.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::future::try_join_all;
use serde_json::json;
use skillgate_api::{PROCEED_ALWAYS, PROCEED_ONCE, events::EventData};
use skillgate_core::{Core, Settlement, UNKNOWN_TOOL};
use skillgate_proto::policy::v1::{Approval as Ruling, Call, Decision, Session, Verdict};
use skillgate_telemetry::propagation::Ids;
use skillgate_wire::{ErrorCode, Fault, Result, approvers};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Approvals, Asking, covered, existing::existing_file, receipt, webhook::Announcement};
use crate::{
    auth::Authenticated,
    live::{
        POLL_INTERVAL,
        requests::{Answer, Approval, Requests, kept, session_roster},
        store::Listener,
    },
};

const VOTE_IN_PROGRESS_PAUSE: Duration = Duration::from_millis(20);
/// However many grants are made, a waiting call asks the rules again only this often.
const RECONSIDER_PAUSE: Duration = Duration::from_secs(1);

struct Waiter {
    core: Arc<Core>,
    requests: Requests,
    stopping: CancellationToken,
    who: Authenticated,
    session: Session,
    approval: Approval,
    time_limit: Duration,
    is_coverable: bool,
    announcement: Option<Announcement>,
    cancel: CancellationToken,
    ended: CancellationToken,
}

impl Approvals {
    /// For a call that the rules left at ask, or that has no tool they could judge. Ends in allow
    /// or deny.
    pub async fn ask(
        &self,
        who: &Authenticated,
        session: &Session,
        mut call: Call,
        verdict: Verdict,
        ask: Asking,
        cancel: &CancellationToken,
    ) -> Result<Verdict> {
        if verdict.decision() == Decision::Deny {
            return Ok(verdict);
        }
        if call.tool.is_empty() {
            UNKNOWN_TOOL.clone_into(&mut call.tool);
        }
        let links = self.core.links(who, session, &call).await?;
        let configured = self.core.config().approval_timeout;
        let time_limit = ask.time_limit.unwrap_or(configured).min(configured);
        let mut approval = Approval::new(who.subject(), session, &call, &verdict, ask, time_limit);
        if let Some(shown) = &mut approval.shown {
            let judged = (&call, verdict.actions.as_slice());
            shown.existing_file = existing_file(&self.core, who, session, judged, &links).await;
        }
        let waiter = Waiter {
            core: self.core.clone(),
            requests: self.requests.clone(),
            stopping: self.lifetimes.stopping.clone(),
            who: who.clone(),
            session: session.clone(),
            approval,
            time_limit,
            is_coverable: covered::is_coverable(&call, &verdict),
            announcement: None,
            cancel: cancel.child_token(),
            ended: self.lifetimes.ended(who.tenant(), session),
        };
        // A task of its own, so that a caller who leaves still has its request withdrawn and
        // recorded.
        let _withdraw = waiter.cancel.clone().drop_guard();
        // A check may have a trace's ids and no span.
        let ids = Ids::current();
        let waiting = async move {
            ids.around(pin!(waiter.run(call, links, verdict.decision_id)))
                .await
        };
        let waiting = tokio::spawn(waiting.in_current_span());
        who.while_valid(waiting).await?.map_err(Fault::internal)?
    }
}

impl Waiter {
    async fn run(
        mut self,
        call: Call,
        links: BTreeMap<String, String>,
        asked_decision_id: String,
    ) -> Result<Verdict> {
        let mut votes = self.requests.store.listen(&self.approval.id);
        if let Err(fault) = self.open().await {
            self.requests
                .unlist(self.who.tenant(), &self.approval)
                .await;
            return Err(fault);
        }
        let counted = skillgate_telemetry::metrics::approval_opened();
        let answer = self.wait(&call, &mut votes).await;
        drop(counted);

        let Answer::Vote {
            receipt: Some(name),
            ..
        } = answer.clone()
        else {
            return self.conclude(call, links, asked_decision_id, answer).await;
        };
        let concluded = self.conclude(call.clone(), links, asked_decision_id, answer);
        let verdict = concluded.await?;
        let result = receipt::result_of(&call, &verdict, &self.core.config().programs.table);
        receipt::send(&self.requests.store, self.who.tenant(), &name, &result).await;
        Ok(verdict)
    }

    /// Asks the rules once more, and records the final answer.
    async fn conclude(
        &self,
        call: Call,
        links: BTreeMap<String, String>,
        asked_decision_id: String,
        answer: Answer,
    ) -> Result<Verdict> {
        let mut approver_groups = Vec::new();
        let is_covered = matches!(answer, Answer::Covered);
        let (approver, refusal) = match answer {
            Answer::Vote {
                outcome,
                subject,
                groups,
                ..
            } => {
                approver_groups = groups;
                let refusal = if !outcome.selects(PROCEED_ONCE) && !outcome.selects(PROCEED_ALWAYS)
                {
                    format!("{subject} rejected the call")
                } else if self.core.links(&self.who, &self.session, &call).await? != links {
                    "a link in the call's paths changed while it waited for approval".to_owned()
                } else {
                    String::new()
                };
                (subject, refusal)
            }
            Answer::Covered => (
                String::new(),
                "the grant that released the call from waiting has ended".to_owned(),
            ),
            Answer::Timeout => {
                let time_limit = humantime::format_duration(self.time_limit);
                let needed: Vec<_> = self
                    .approval
                    .approvers
                    .iter()
                    .cloned()
                    .map(Into::into)
                    .collect();
                let who = match needed.is_empty() {
                    true => "nobody".to_owned(),
                    false => format!("no other {}", approvers::describe(&needed)),
                };
                let failure = self.announcement.as_ref().and_then(Announcement::failure);
                let failure =
                    failure.map(|cause| format!(", and the webhook did not announce it: {cause}"));
                (
                    String::new(),
                    format!(
                        "{who} answered within {time_limit}{}",
                        failure.unwrap_or_default()
                    ),
                )
            }
            Answer::Cancelled => (
                String::new(),
                "the request for approval was cancelled".to_owned(),
            ),
            Answer::SessionClosed => (
                String::new(),
                "the session ended before anybody answered".to_owned(),
            ),
            Answer::Shutdown => (
                String::new(),
                "the gateway shut down before anybody answered".to_owned(),
            ),
        };
        let ruling = Ruling {
            approved: refusal.is_empty(),
            approver,
            approver_groups,
            refusal,
            asked_decision_id,
            is_covered,
        };
        self.core
            .settle(&self.who, &self.session, call, Settlement::Approval(ruling))
            .await
    }

    async fn open(&mut self) -> Result<()> {
        let tenant = self.who.tenant();
        let store = &self.requests.store;
        for (roster, limit) in self.approval.rosters() {
            if !store
                .join(tenant, &roster, &self.approval.id, limit)
                .await?
            {
                let message =
                    format!("{limit} calls are waiting for approval already; answer some first");
                return Err(Fault::new(ErrorCode::LimitExceeded, message));
            }
        }
        store
            .open_approval(tenant, &self.approval.id, &json!(self.approval).to_string())
            .await?;
        let shown = self
            .approval
            .shown
            .take()
            .ok_or_else(|| Fault::internal("a request was opened twice"))?;
        let config = self.core.config();
        let kept = kept(&shown, &config.programs.table);
        self.announcement = Announcement::of(&config, tenant, &kept);
        let event = self.approval.event(EventData::PermissionRequest(kept));
        if let Err(fault) = self
            .requests
            .events
            .publish(tenant, &self.approval.session, event.clone())
            .await
        {
            self.requests
                .claim(tenant, &self.approval, &Answer::Cancelled)
                .await
                .ok();
            return Err(fault);
        }
        for ancestor in &self.approval.ancestors {
            self.requests
                .events
                .announce(tenant, ancestor, event.clone())
                .await;
        }
        Ok(())
    }

    /// The stored answer. It stores one itself once the rules cover the call.
    async fn watch(&self, call: &Call, votes: &mut Listener) -> Answer {
        // Not at each poll, since asking the rules keeps the session from expiring. But once at
        // first, for a grant that was made while the request was being opened.
        let (mut is_due, mut earliest) = (self.is_coverable, Instant::now());
        loop {
            let until = match is_due {
                true => earliest,
                false => Instant::now() + POLL_INTERVAL,
            };
            is_due |= timeout_at(until, votes.notified()).await.is_ok() && self.is_coverable;
            // While the store is away, the request may yet outlast the outage.
            if let Ok(Some(answer)) = self.look().await {
                return answer;
            }
            if is_due && Instant::now() >= earliest {
                (is_due, earliest) = (false, Instant::now() + RECONSIDER_PAUSE);
                let asking =
                    covered::if_allowed(&self.core, &self.who, &self.session.id, call.clone());
                if asking.await.is_none() {
                    continue;
                }
                let (tenant, own) = (self.who.tenant(), Answer::Covered);
                // Otherwise a vote has beaten the grant, and the next look finds it.
                is_due = true;
                if let Ok(true) = self.requests.claim(tenant, &self.approval, &own).await {
                    (self.requests.announce_answer(tenant, &self.approval, &own)).await;
                    return own;
                }
            }
        }
    }

    async fn wait(&self, call: &Call, votes: &mut Listener) -> Answer {
        let announcing = async {
            if let Some(announcement) = &self.announcement {
                announcement.deliver().await;
            }
            std::future::pending().await
        };
        let own = tokio::select! {
            biased;
            () = self.stopping.cancelled() => Answer::Shutdown,
            () = self.ended.cancelled() => Answer::SessionClosed,
            () = self.cancel.cancelled() => Answer::Cancelled,
            answer = self.watch(call, votes) => return answer,
            () = sleep(self.time_limit) => Answer::Timeout,
            never = announcing => never,
        };
        let tenant = self.who.tenant();
        match self.requests.claim(tenant, &self.approval, &own).await {
            Ok(true) => {
                self.requests
                    .announce_answer(tenant, &self.approval, &own)
                    .await
            }
            // A vote that beat the clock stands. A call that was given up is denied whatever the
            // vote.
            Ok(false) if matches!(own, Answer::Timeout) => {
                return self.look().await.ok().flatten().unwrap_or(own);
            }
            _ => {}
        }
        own
    }

    /// The answer, if there is one. Otherwise the request's leases are renewed.
    async fn look(&self) -> Result<Option<Answer>> {
        let tenant = self.who.tenant();
        let store = &self.requests.store;
        let id = &self.approval.id;
        if store.keep_approval(tenant, id).await? {
            let rosters = self.approval.rosters();
            try_join_all(
                rosters
                    .iter()
                    .map(|(roster, limit)| store.join(tenant, roster, id, *limit)),
            )
            .await?;
            return Ok(None);
        }
        timeout(POLL_INTERVAL, self.until_unlisted()).await.ok();
        // A renewal may have crossed the answer, and put the request back on its lists.
        self.requests.unlist(tenant, &self.approval).await;
        let answer = self
            .requests
            .get(tenant, id)
            .await?
            .and_then(|approval| approval.answer);
        if answer.is_none() {
            self.requests
                .announce_answer(tenant, &self.approval, &Answer::Cancelled)
                .await;
        }
        Ok(answer.or(Some(Answer::Cancelled)))
    }

    /// A poll can find a vote that is still being recorded and granted. The voter unlists the
    /// request after that.
    async fn until_unlisted(&self) {
        let tenant = self.who.tenant();
        let roster = session_roster(&self.session.instance);
        while self
            .requests
            .store
            .members(tenant, &roster)
            .await
            .is_ok_and(|open| open.contains(&self.approval.id))
        {
            sleep(VOTE_IN_PROGRESS_PAUSE).await;
        }
    }
}
