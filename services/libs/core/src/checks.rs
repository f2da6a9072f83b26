//! Asks about calls. For a hosted session it adds the facts from the disk.

use std::{collections::BTreeMap, sync::Arc};

use quick_cache::{Equivalent, sync::Cache};
use skillgate_engine::Context;
use skillgate_proto::policy::v1::{Call, CheckBatchRequest, Override, Session, Verdict};
use skillgate_wire::{ErrorCode, Fault, MAX_CALLS_PER_BATCH, Principal, apply_overrides, convert};

use crate::{Core, Settlement, disk, upstream::Question};

/// Stands for the tool of a call that names none.
pub const UNKNOWN_TOOL: &str = "unknown";

/// What never changes about a session. It is cached, so that a check needs no second round trip.
pub struct Known {
    instance: String,
    /// `None` for an external session, whose caller supplies the facts.
    hosted: Option<Arc<Context>>,
}

/// The policy service refuses a check that names an earlier instance of an id, so a stale entry
/// does no harm.
pub type KnownSessions = Cache<Key, Arc<Known>>;

/// A tenant and a session id.
#[derive(PartialEq, Eq, Hash)]
pub struct Key(String, String);

impl Equivalent<Key> for (&str, &str) {
    fn equivalent(&self, key: &Key) -> bool {
        *self == (key.0.as_str(), key.1.as_str())
    }
}

impl Core {
    pub async fn check(&self, who: &Principal, id: &str, call: Call) -> Result<Verdict, Fault> {
        self.check_with(who, id, call, Vec::new()).await
    }

    /// For a door that cannot pass every answer on as it is. The log then holds the answer that the
    /// door gives.
    pub async fn check_with(
        &self,
        who: &Principal,
        id: &str,
        call: Call,
        overrides: Vec<Override>,
    ) -> Result<Verdict, Fault> {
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
    ) -> Result<Vec<Verdict>, Fault> {
        Fault::check_limit("calls", calls.len(), MAX_CALLS_PER_BATCH)?;
        self.ask(who, id, calls, &Question::Check(Vec::new())).await
    }

    pub async fn explain(&self, who: &Principal, id: &str, call: Call) -> Result<Verdict, Fault> {
        // The request names no instance, so the cache could be describing an earlier session.
        let known = self.know(&self.session(who, id).await?);
        only(
            self.decide(who, id, &known, vec![call], &Question::Explain)
                .await?,
        )
    }

    /// Weighs what a person said against the rules as they are now, and records the outcome.
    pub async fn settle(
        &self,
        who: &Principal,
        session: &Session,
        call: Call,
        settlement: Settlement,
    ) -> Result<Verdict, Fault> {
        only(
            self.decide(
                who,
                &session.id,
                &self.know(session),
                vec![call],
                &Question::Settle(settlement),
            )
            .await?,
        )
    }

    /// Where the links in the call's paths lead now. Only a hosted session's can be followed.
    pub async fn links(
        &self,
        session: &Session,
        call: &Call,
    ) -> Result<BTreeMap<String, String>, Fault> {
        let Some(context) = self.know(session).hosted else {
            return Ok(BTreeMap::new());
        };
        let mut calls = disk::describe(&*self.runner, &context, vec![call.clone()]).await?;
        Ok(calls.pop().unwrap_or_default().resolved_paths)
    }

    async fn ask(
        &self,
        who: &Principal,
        id: &str,
        calls: Vec<Call>,
        question: &Question,
    ) -> Result<Vec<Verdict>, Fault> {
        if let Some(known) = self.known.get(&(who.tenant(), id)) {
            match self.decide(who, id, &known, calls.clone(), question).await {
                // The id may belong to a new session by now.
                Err(fault) if fault.code == ErrorCode::SessionNotFound => {}
                outcome => return outcome,
            }
        }
        let known = Arc::new(self.know(&self.session(who, id).await?));
        self.known.insert(
            Key(who.tenant().to_owned(), id.to_owned()),
            Arc::clone(&known),
        );
        self.decide(who, id, &known, calls, question).await
    }

    /// For a hosted session, asks again for as long as the answer is a query about the disk.
    async fn decide(
        &self,
        who: &Principal,
        id: &str,
        known: &Known,
        calls: Vec<Call>,
        question: &Question,
    ) -> Result<Vec<Verdict>, Fault> {
        let ask = |calls| {
            let request = CheckBatchRequest {
                caller: who.caller(),
                session_id: id.to_owned(),
                calls,
                instance: known.instance.clone(),
            };
            self.upstream.decide(request, question)
        };
        let Some(context) = &known.hosted else {
            return ask(calls).await;
        };
        let mut calls = disk::describe(&*self.runner, context, calls).await?;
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
            disk::add_facts(&*self.runner, context, &mut calls, queries).await?;
        }
        Err(Fault::unavailable(
            "the rules kept changing while the disk was read; check the call again",
        ))
    }

    fn know(&self, session: &Session) -> Known {
        let hosted = session
            .workspace
            .as_ref()
            .filter(|workspace| workspace.hosted)
            .map(|workspace| {
                let mut context = convert::context_of(workspace);
                context
                    .additional_directories
                    .clone_from(&self.config().additional_directories);
                Arc::new(context)
            });
        Known {
            instance: session.instance.clone(),
            hosted,
        }
    }
}

fn only(mut verdicts: Vec<Verdict>) -> Result<Verdict, Fault> {
    verdicts
        .pop()
        .ok_or_else(|| Fault::internal("the policy service gave no verdict"))
}
