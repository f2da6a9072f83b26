//! Says what a check would answer, without recording it. Agents may not ask, since they could probe
//! the rules unseen.

use skillgate_engine::decide;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, Principal, Result, Role, convert, off_thread_if};

use crate::{Policy, checks};

impl Policy {
    pub(crate) async fn explain(&self, request: ExplainRequest) -> Result<ExplainResponse> {
        let who = Principal::new(request.caller)?;
        let (snapshot, _) = self.state.admitted(&who, &request.session_id).await?;
        who.require(Role::User, "explaining a call")?;
        let call = request
            .call
            .ok_or_else(|| Fault::invalid("`call` is missing"))?;
        let deciding =
            move || Ok(checks::decide_all(&snapshot, decide, &[checks::read_call(call)?])?.pop());
        let verdict = off_thread_if(true, deciding).await?;
        let verdict = verdict.map(|verdict| match &verdict.disk_query {
            Some(query) => convert::query_to_proto(query),
            None => convert::verdict_to_proto(verdict, String::new()),
        });
        Ok(ExplainResponse { verdict })
    }
}
