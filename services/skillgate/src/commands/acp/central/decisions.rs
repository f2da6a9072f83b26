//! Checks, people's answers and grants, all decided and recorded centrally.

use serde::Deserialize;
use serde_json::{Value, json};
use skillgate_engine as engine;
use skillgate_proto::policy::v1::{publish_grants_request::Rules, settle_request::Occasion, *};
use skillgate_wire::{ErrorCode, Fault, Role, convert};

use super::Central;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    #[serde(flatten)]
    verdict: engine::Verdict,
    decision_id: String,
    #[serde(default)]
    approver: String,
    #[serde(default)]
    asked_decision_id: String,
    disk_query: Option<engine::DiskQuery>,
}

impl From<Answer> for Verdict {
    fn from(Answer { verdict, decision_id, approver, asked_decision_id, disk_query }: Answer) -> Self {
        if let Some(query) = disk_query {
            return convert::query_to_proto(&query);
        }
        Self { approver, asked_decision_id, ..convert::verdict_to_proto(verdict, decision_id) }
    }
}

#[derive(Deserialize)]
struct Answers {
    results: Vec<Answer>,
}

impl Central {
    pub(super) async fn decide(&self, request: CheckRequest) -> Result<CheckResponse, Fault> {
        let (_, session) = self.admit(request.caller, &request.session_id)?;
        Ok(CheckResponse { verdict: Some(self.verdict(&session, &request.call.unwrap_or_default()).await?) })
    }

    pub(super) async fn verdict(&self, session: &Session, call: &Call) -> Result<Verdict, Fault> {
        Ok(self.post::<Answer>(&["session", &session.id, "check"], body(call)?).await?.into())
    }

    pub(super) async fn decide_all(&self, request: CheckBatchRequest) -> Result<CheckBatchResponse, Fault> {
        let (_, session) = self.admit(request.caller, &request.session_id)?;
        let calls = request.calls.iter().map(body).collect::<Result<Vec<_>, _>>()?;
        let answers: Answers = self.post(&["session", &session.id, "check-batch"], json!({ "calls": calls })).await?;
        Ok(CheckBatchResponse { verdicts: answers.results.into_iter().map(Into::into).collect() })
    }

    pub(super) async fn report_answer(&self, request: SettleRequest) -> Result<SettleResponse, Fault> {
        let (_, session) = self.admit(request.caller, &request.session_id)?;
        let (Some(call), Some(Occasion::Approval(approval))) = (request.call, request.occasion) else {
            return Err(Fault::invalid("only the answer to a request for approval can be reported"));
        };
        let Approval { approved, refusal, asked_decision_id, approver } = approval;
        let report = json!({ "call": body(&call)?, "approved": approved, "refusal": refusal, "askedDecisionId": asked_decision_id });
        let verdict = match self.post::<Answer>(&["session", &session.id, "answers"], report).await {
            // An agent's credential cannot vouch for a person. As with a hook, the log has the ask, and the person's
            // word holds on their own machine unless the rules deny the call by now.
            Err(fault) if fault.code == ErrorCode::Forbidden && approved => {
                match self.verdict(&session, &call).await? {
                    asked if asked.decision() == Decision::Ask => {
                        let reason = "the editor's user approved the call".to_owned();
                        Verdict { decision: Decision::Allow.into(), reason, approver, asked_decision_id, ..asked }
                    }
                    decided => decided,
                }
            }
            outcome => outcome?.into(),
        };
        Ok(SettleResponse { verdict: Some(verdict) })
    }

    /// The central gateway has no say in what is listed here, only in what is called.
    pub(super) async fn visible_tools(
        &self,
        request: ListEffectiveToolsRequest,
    ) -> Result<ListEffectiveToolsResponse, Fault> {
        self.admit(request.caller, &request.session_id)?;
        Ok(ListEffectiveToolsResponse { tools: request.offered })
    }

    /// For a vote of "always", which does not read the grants back.
    pub(super) async fn grant(&self, request: PublishGrantsRequest) -> Result<PublishGrantsResponse, Fault> {
        let (who, session) = self.admit(request.caller, &request.session_id)?;
        who.require(Role::User, "adding a grant")?;
        let (Some(Rules::User(rules)), None) = (request.rules, request.ttl) else {
            return Err(Fault::invalid("only a person's grants for the whole session can be added here"));
        };
        self.post::<Value>(&["session", &session.id, "grants"], json!({ "rules": rules.allow })).await?;
        Ok(PublishGrantsResponse::default())
    }
}

/// The local gateway has added the facts from the disk by now.
fn body(call: &Call) -> Result<Value, Fault> {
    let input = Some(&call.input_json).filter(|text| !text.is_empty()).map(|text| serde_json::from_str::<Value>(text));
    Ok(json!({
        "tool": call.tool,
        "input": input.transpose().map_err(|error| Fault::invalid(format!("the call's input is not JSON: {error}")))?,
        "cwd": call.cwd,
        "toolCallId": call.tool_call_id,
        "resolvedPaths": call.resolved_paths,
        "disk": convert::disk_of(call)?,
    }))
}
