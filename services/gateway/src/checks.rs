//! Asks the policy service about calls, for every door. For a hosted session it adds the facts from the disk.

use std::sync::Arc;

use quick_cache::{Equivalent, sync::Cache};
use skillgate_proto::policy::v1::{Call, CheckBatchRequest, CheckRequest, Verdict};
use skillgate_wire::{ErrorCode, Fault};
use tonic::Request;

use crate::{Gateway, auth::Authenticated, disk::SessionDisk};

/// Stands for the tool of a call that names none.
pub const UNKNOWN_TOOL: &str = "unknown";

const CACHED_PLACES: usize = skillgate_wire::MAX_SESSIONS_PER_TENANT;

/// What never changes about a session. It is cached, so that a check needs no second round trip.
struct Place {
    instance: String,
    disk: SessionDisk,
}

/// By tenant and session id. The policy service refuses a check that names an earlier instance of the id.
pub struct Places(Cache<Key, Arc<Place>>);

#[derive(PartialEq, Eq, Hash)]
struct Key(String, String);

impl Equivalent<Key> for (&str, &str) {
    fn equivalent(&self, key: &Key) -> bool {
        *self == (key.0.as_str(), key.1.as_str())
    }
}

impl Places {
    pub fn new() -> Self {
        Self(Cache::new(CACHED_PLACES))
    }

    pub fn forget(&self, tenant: &str, id: &str) {
        self.0.remove(&(tenant, id));
    }
}

impl Gateway {
    pub(crate) async fn check(&self, who: &Authenticated, id: &str, call: Call) -> Result<Verdict, Fault> {
        let ask = |instance, [call]: [Call; 1]| async move {
            let request = CheckRequest { caller: who.caller(), session_id: id.to_owned(), call: Some(call), instance };
            given(self.upstream.policy.decisions.check(Request::new(request)).await?.into_inner().verdict)
        };
        let [verdict] = self.check_by(ask, who, id, [call]).await?;
        Ok(verdict)
    }

    /// One verdict a call, in order.
    pub(crate) async fn check_all(
        &self,
        who: &Authenticated,
        id: &str,
        calls: Vec<Call>,
    ) -> Result<Vec<Verdict>, Fault> {
        Fault::check_limit("calls", calls.len(), skillgate_wire::MAX_CALLS_PER_BATCH)?;
        let calls = match <[Call; 1]>::try_from(calls) {
            Ok([call]) => return Ok(vec![self.check(who, id, call).await?]),
            Err(calls) => calls,
        };
        let ask = |instance, calls| async move {
            let request = CheckBatchRequest { caller: who.caller(), session_id: id.to_owned(), calls, instance };
            Ok(self.upstream.policy.decisions.check_batch(Request::new(request)).await?.into_inner().verdicts)
        };
        self.check_by(ask, who, id, calls).await
    }

    /// `ask` gets the session's instance, and the calls with what the gateway knows of them.
    async fn check_by<C, V, F>(
        &self,
        ask: impl Fn(String, C) -> F,
        who: &Authenticated,
        id: &str,
        mut calls: C,
    ) -> Result<V, Fault>
    where
        C: AsMut<[Call]> + Clone + Send + 'static,
        V: AsRef<[Verdict]>,
        F: Future<Output = Result<V, Fault>>,
    {
        self.add_toolset_hints(who, id, calls.as_mut()).await?;
        let mut cached = self.places.0.get(&(who.tenant(), id));
        loop {
            let (place, is_fresh) = match cached.take() {
                Some(place) => (place, false),
                None => (Box::pin(self.look_up_place(who, id)).await?, true),
            };
            let described = place.disk.described(calls.clone()).await?;
            match place.disk.decided(described, |calls| ask(place.instance.clone(), calls)).await {
                // The id may belong to a new session by now.
                Err(fault) if fault.code == ErrorCode::SessionNotFound && !is_fresh => {}
                outcome => return outcome,
            }
        }
    }

    async fn look_up_place(&self, who: &Authenticated, id: &str) -> Result<Arc<Place>, Fault> {
        let session = self.session(who, id).await?;
        let place = Arc::new(Place { disk: SessionDisk::of(&session, &self.config()), instance: session.instance });
        self.places.0.insert(Key(who.tenant().to_owned(), id.to_owned()), Arc::clone(&place));
        Ok(place)
    }
}

/// The one verdict of an answer.
pub fn given(verdict: Option<Verdict>) -> Result<[Verdict; 1], Fault> {
    Ok([verdict.ok_or_else(|| Fault::new(ErrorCode::Unspecified, "the policy service gave no verdict"))?])
}
