//! Asks about calls. For a hosted session it adds the facts from the disk.

use std::{collections::BTreeMap, sync::Arc};

use quick_cache::sync::Cache;
use skillgate_proto::policy::v1::*;
use skillgate_runner::Site;
use skillgate_wire::{
    CacheKey, Fault, MAX_CALLS_PER_BATCH, Principal, Result, apply_overrides, convert,
};

use crate::{Core, Settlement, disk, upstream::Question};

/// Stands for the tool of a call that names none.
pub const UNKNOWN_TOOL: &str = "unknown";

/// What never changes about a session. It is cached, so that a check needs no second round trip.
pub struct SessionInfo {
    instance: String,
    /// `None` for an external session, whose caller supplies the facts.
    hosted: Option<Arc<Site>>,
}

/// The policy service refuses a check that names an earlier instance of an id, so a stale entry
/// does no harm.
pub type SessionCache = Cache<CacheKey, Arc<SessionInfo>>;

impl Core {
    pub async fn check(&self, who: &Principal, id: &str, call: Call) -> Result<Verdict> {
        self.check_with(who, id, call, Vec::new()).await
    }

    /// For a door that must change some answers. The overrides apply before the answer is logged.
    pub async fn check_with(
        &self,
        who: &Principal,
        id: &str,
        call: Call,
        overrides: Vec<Override>,
    ) -> Result<Verdict> {
        let mut verdict = only(
            self.ask(who, id, vec![call], &Question::Check(overrides.clone()))
                .await?,
        )?;
        // Another gateway, or a policy service of an earlier release, does not apply them.
        apply_overrides(&mut verdict, &overrides);
        Ok(verdict)
    }

    /// One verdict for each call, in order.
    pub async fn check_all(
        &self,
        who: &Principal,
        id: &str,
        calls: Vec<Call>,
    ) -> Result<Vec<Verdict>> {
        Fault::check_limit("calls", calls.len(), MAX_CALLS_PER_BATCH)?;
        self.ask(who, id, calls, &Question::Check(Vec::new())).await
    }

    pub async fn explain(&self, who: &Principal, id: &str, call: Call) -> Result<Verdict> {
        // The request names no instance, so the cache could be describing an earlier session.
        let info = self.info_of(&self.session(who, id).await?);
        only(
            self.decide(who, id, &info, vec![call], &Question::Explain)
                .await?,
        )
    }

    /// Checks a person's answer against the current rules, and records the outcome.
    pub async fn settle(
        &self,
        who: &Principal,
        session: &Session,
        call: Call,
        settlement: Settlement,
    ) -> Result<Verdict> {
        only(
            self.decide(
                who,
                &session.id,
                &self.info_of(session),
                vec![call],
                &Question::Settle(settlement),
            )
            .await?,
        )
    }

    /// Where the links in the call's paths lead now. Only a hosted session's can be followed.
    pub async fn links(
        &self,
        who: &Principal,
        session: &Session,
        call: &Call,
    ) -> Result<BTreeMap<String, String>> {
        let Some(site) = self.info_of(session).hosted else {
            return Ok(BTreeMap::new());
        };
        let calls = vec![call.clone()];
        let mut calls = disk::describe(who.tenant(), &*self.runner, &site, calls).await?;
        Ok(calls.pop().unwrap_or_default().resolved_paths)
    }

    async fn ask(
        &self,
        who: &Principal,
        id: &str,
        calls: Vec<Call>,
        question: &Question,
    ) -> Result<Vec<Verdict>> {
        if let Some(info) = self.sessions.get(&(who.tenant(), id)) {
            match self.decide(who, id, &info, calls.clone(), question).await {
                // The id may belong to a new session by now.
                Err(fault) if fault.is_session_not_found() => {}
                outcome => return outcome,
            }
        }
        // The check renews the session, and tells a blocked subject why it is denied.
        let info = Arc::new(self.info_of(&self.upstream.session(who, id, true).await?));
        self.sessions.insert(
            CacheKey(who.tenant().to_owned(), id.to_owned()),
            info.clone(),
        );
        self.decide(who, id, &info, calls, question).await
    }

    /// For a hosted session, asks again for as long as the answer is a query about the disk.
    async fn decide(
        &self,
        who: &Principal,
        id: &str,
        info: &SessionInfo,
        calls: Vec<Call>,
        question: &Question,
    ) -> Result<Vec<Verdict>> {
        let ask = |calls| {
            let request = CheckBatchRequest {
                caller: who.caller(),
                session_id: id.to_owned(),
                calls,
                instance: info.instance.clone(),
                attempt: None,
            };
            self.upstream.decide(request, question)
        };
        let Some(site) = &info.hosted else {
            return ask(calls).await;
        };
        // A look at the disk would start a suspended tenant's pod.
        if !self.runner.shares_workspaces() && !self.config().is_active(who.tenant()) {
            Box::pin(self.admit(who)).await?;
        }
        let mut calls = disk::describe(who.tenant(), &*self.runner, site, calls).await?;
        for _ in 0..skillgate_disk::ROUNDS {
            let verdicts = ask(calls.clone()).await?;
            if verdicts
                .iter()
                .all(|verdict| verdict.disk_query_json.is_empty())
            {
                return Ok(verdicts);
            }
            let queries = verdicts
                .iter()
                .map(|verdict| convert::disk_query_of(verdict).unwrap_or_default())
                .collect();
            disk::add_facts(&*self.runner, site, &mut calls, queries).await?;
        }
        Err(Fault::unavailable(
            "the rules kept changing while the disk was read; check the call again",
        ))
    }

    fn info_of(&self, session: &Session) -> SessionInfo {
        let hosted = session
            .workspace
            .as_ref()
            .filter(|workspace| workspace.hosted)
            .map(|it| {
                Arc::new(Site::new(
                    it.clone(),
                    self.config().additional_directories.clone(),
                ))
            });
        SessionInfo {
            instance: session.instance.clone(),
            hosted,
        }
    }
}

fn only(mut verdicts: Vec<Verdict>) -> Result<Verdict> {
    verdicts
        .pop()
        .ok_or_else(|| Fault::internal("the policy service gave no verdict"))
}
