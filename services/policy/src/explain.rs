//! Says what a check would answer, without recording it. Agents may not ask, since they could probe
//! the rules unseen.

use prost::Message;
use skillgate_engine as engine;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, LARGE_INPUT_BYTES, Principal, Result, Role, convert, load::ANALYSES};

use crate::{
    Policy,
    checks::{
        judgement::Judgement,
        question::{self, Effort},
        settlement,
    },
    input::ReadCall,
};

impl Policy {
    pub(crate) async fn explain(&self, request: ExplainRequest) -> Result<ExplainResponse> {
        let who = Principal::new(request.caller)?;
        let (snapshot, _) = self.state.admitted(&who, &request.session_id).await?;
        who.require(Role::User, "explaining a call")?;
        let call = request
            .call
            .ok_or_else(|| Fault::invalid("`call` is missing"))?;
        let (tenant, bytes) = (who.tenant().to_owned(), call.encoded_len());
        let judge = move |effort: Effort| {
            let read = ReadCall::new(&call)?;
            let decide = |policy: &engine::Policy<'_>| effort.decide(policy, &read.for_engine());
            Ok(Judgement::of(&snapshot, &who, &call.tool, decide))
        };
        let mut judgement = if bytes <= LARGE_INPUT_BYTES {
            judge(Effort::Quick)?
        } else {
            None
        };
        if judgement.is_none() {
            let _held = question::hold(&tenant, bytes)?;
            judgement = ANALYSES
                .take(&tenant)
                .await?
                .run(move || judge(Effort::Full))
                .await?;
        }
        let verdict = judgement.map(|it| match &it.verdict.disk_query {
            Some(query) => convert::query_to_proto(query),
            None => Verdict {
                decision_id: String::new(),
                ..settlement::with_approvers(it.verdict, it.approvers)
            },
        });
        Ok(ExplainResponse { verdict })
    }
}
