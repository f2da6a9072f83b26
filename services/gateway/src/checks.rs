//! Asks the policy service about calls, for every door. For a hosted session it first follows the calls' links.

use std::sync::Arc;

use quick_cache::sync::Cache;
use skillgate_engine::{Context, ToolKind};
use skillgate_proto::policy::v1::{Call, CheckBatchRequest, CheckRequest, Session, Verdict};
use skillgate_wire::{ErrorCode, Fault, convert, off_thread_if};
use tonic::Request;

use crate::{Gateway, auth::Authenticated};

const CACHED_PLACES: usize = skillgate_wire::MAX_SESSIONS_PER_TENANT;

/// One tool of each kind that reads paths from its input in its own way.
const TOOLS_WITH_PATHS: [&str; 4] = ["Bash", "Read", "Grep", "Edit"];

/// What never changes about a session. It is cached, so that a check needs no second round trip.
struct Place {
    instance: String,
    /// `None` if the files are elsewhere.
    hosted: Option<Box<Context>>,
}

/// By tenant and session id. The policy service refuses a check that names an earlier instance of the id.
pub struct Places(Cache<(String, String), Arc<Place>>);

impl Places {
    pub fn new() -> Self {
        Self(Cache::new(CACHED_PLACES))
    }

    pub fn forget(&self, tenant: &str, id: &str) {
        self.0.remove(&(tenant.to_owned(), id.to_owned()));
    }
}

impl Gateway {
    pub(crate) async fn check(&self, who: &Authenticated, id: &str, call: Call) -> Result<Verdict, Fault> {
        let verdict = self.check_all(who, id, vec![call]).await?.pop();
        verdict.ok_or_else(|| Fault::new(ErrorCode::Unspecified, "the policy service gave no verdict"))
    }

    /// One verdict a call, in order.
    pub(crate) async fn check_all(
        &self,
        who: &Authenticated,
        id: &str,
        mut calls: Vec<Call>,
    ) -> Result<Vec<Verdict>, Fault> {
        Fault::check_limit("calls", calls.len(), skillgate_wire::MAX_CALLS_PER_BATCH)?;
        self.add_toolset_hints(who, id, &mut calls).await?;
        let key = (who.tenant().to_owned(), id.to_owned());
        if let Some(place) = self.places.0.get(&key) {
            match self.check_in(place, who, id, calls.clone()).await {
                // The id may belong to a new session by now.
                Err(fault) if fault.code == ErrorCode::SessionNotFound => {}
                outcome => return outcome,
            }
        }
        let session = self.session(who, id).await?;
        let hosted = session.workspace.filter(|workspace| workspace.hosted).as_ref().map(convert::context_of);
        let place = Arc::new(Place { instance: session.instance, hosted: hosted.map(Box::new) });
        self.places.0.insert(key, Arc::clone(&place));
        self.check_in(place, who, id, calls).await
    }

    async fn check_in(
        &self,
        place: Arc<Place>,
        who: &Authenticated,
        id: &str,
        mut calls: Vec<Call>,
    ) -> Result<Vec<Verdict>, Fault> {
        let (caller, session_id, instance) = (who.caller(), id.to_owned(), place.instance.clone());
        let resolving = off_thread_if(place.hosted.is_some(), move || {
            if let Some(context) = &place.hosted {
                calls.iter_mut().for_each(|call| resolve_links(context, call));
            }
            Ok(calls)
        });
        let mut calls = resolving.await?;

        let decisions = &self.upstream.policy.decisions;
        Ok(if calls.len() == 1 {
            let request = Request::new(CheckRequest { caller, session_id, call: calls.pop(), instance });
            decisions.check(request).await?.into_inner().verdict.into_iter().collect()
        } else {
            let request = Request::new(CheckBatchRequest { caller, session_id, calls, instance });
            decisions.check_batch(request).await?.into_inner().verdicts
        })
    }
}

/// The call with its links as they are now, if the session's disk is here.
pub async fn with_links(session: &Session, mut call: Call) -> Result<Call, Fault> {
    let hosted = session.workspace.as_ref().filter(|workspace| workspace.hosted).map(convert::context_of);
    let resolving = off_thread_if(hosted.is_some(), move || {
        hosted.iter().for_each(|context| resolve_links(context, &mut call));
        Ok(call)
    });
    resolving.await
}

/// The disk is here, so what the caller says of links is replaced.
fn resolve_links(context: &Context, call: &mut Call) {
    // The policy service refuses input that is not JSON.
    let input = serde_json::from_str(&call.input_json).unwrap_or_default();
    let resolve_as = |tool: &str| {
        let mut facts = skillgate_engine::Call::new(tool, &input);
        facts.cwd = Some(call.cwd.as_str()).filter(|cwd| !cwd.is_empty());
        skillgate_manifest::resolve_links(context, &facts)
    };
    let mut resolved = resolve_as(&call.tool);
    // A session may give a custom tool any kind, and change it at any time.
    if ToolKind::of(&call.tool).is_none() && !call.tool.starts_with("mcp__") {
        resolved.extend(TOOLS_WITH_PATHS.into_iter().flat_map(resolve_as));
    }
    call.resolved_paths = resolved;
}
