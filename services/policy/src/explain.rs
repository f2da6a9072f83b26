//! Says what a check would answer, without recording it. Agents may not ask, since they could probe
//! the rules unseen.

use prost::Message;
use skillgate_engine::decide;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, Principal, Result, Role, convert, load::ANALYSES};

use crate::{Policy, checks::question, input::ReadCall};

impl Policy {
    pub(crate) async fn explain(&self, request: ExplainRequest) -> Result<ExplainResponse> {
        let who = Principal::new(request.caller)?;
        let (snapshot, _) = self.state.admitted(&who, &request.session_id).await?;
        who.require(Role::User, "explaining a call")?;
        let call = request
            .call
            .ok_or_else(|| Fault::invalid("`call` is missing"))?;
        let _held = question::hold(who.tenant(), call.encoded_len())?;
        let deciding = move || {
            let read = ReadCall::new(&call)?;
            Ok(snapshot.with_policy(|policy| decide(policy, &read.for_engine())))
        };
        let verdict = ANALYSES.take(who.tenant()).await?.run(deciding).await?;
        let verdict = Some(match &verdict.disk_query {
            Some(query) => convert::query_to_proto(query),
            None => convert::verdict_to_proto(verdict, String::new()),
        });
        Ok(ExplainResponse { verdict })
    }
}
