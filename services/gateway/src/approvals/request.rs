//! A request for approval as the store holds it, and the one way in which it is answered.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillgate_engine::ToolKind;
use skillgate_proto::policy::v1::{Call, Session, Verdict};
use skillgate_store::StoreError;
use skillgate_wire::{Fault, convert};
use uuid::Uuid;

use super::Asking;
use crate::{
    events::Event,
    hub::{self, Address, Hub},
    store::SessionKey,
};

pub const PROCEED_ONCE: &str = "proceed_once";
pub const PROCEED_ALWAYS: &str = "proceed_always";
const REJECT: &str = "cancel";

pub const TENANT_ROSTER: &str = "approvals";
const OPEN_PER_TENANT: usize = 10_000;
const OPEN_PER_SUBJECT: usize = 1_000;
/// Its descendants' requests count too.
const OPEN_PER_SESSION: usize = 100;
const TITLE_CHARACTERS: usize = 200;

/// A vote, in ACP's form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Outcome {
    Selected {
        #[serde(rename = "optionId")]
        option_id: String,
    },
    Cancelled,
}

impl Outcome {
    pub fn selects(&self, option: &str) -> bool {
        matches!(self, Self::Selected { option_id } if option_id == option)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Vote { outcome: Outcome, subject: String, client: Option<String> },
    Timeout,
    Cancelled,
    SessionClosed,
    Shutdown,
}

impl Answer {
    pub fn outcome(&self) -> &Outcome {
        match self {
            Self::Vote { outcome, .. } => outcome,
            _ => &Outcome::Cancelled,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    /// Sorts by age.
    pub id: String,
    /// The session's owner.
    pub subject: String,
    pub session: Address,
    pub ancestors: Vec<Address>,
    pub suggestions: Vec<String>,
    pub prompt_id: Option<String>,
    /// The data of `permission_request`. It may be large, so the answer replaces it.
    pub shown: Value,
    pub answer: Option<Answer>,
}

impl Approval {
    pub fn new(session: &Session, call: &Call, verdict: &Verdict, ask: Asking, patience: Duration) -> Self {
        let id = format!("{:014x}-{}", hub::since_epoch().as_micros(), Uuid::new_v4().simple());
        let input: Value = serde_json::from_str(&call.input_json).unwrap_or_else(|_| json!({}));
        let option = |id: &str, kind: &str, name: &str| json!({ "optionId": id, "kind": kind, "name": name });
        let mut options = vec![option(PROCEED_ONCE, "allow_once", "Allow")];
        if !verdict.suggestions.is_empty() {
            let name = format!("Allow for this session: {}", verdict.suggestions.join(", "));
            options.push(option(PROCEED_ALWAYS, "allow_always", &name));
        }
        options.push(option(REJECT, "reject_once", "Reject"));
        let time = |after: Duration| humantime::format_rfc3339_millis(SystemTime::now() + after).to_string();
        let actions: Vec<_> = verdict.actions.iter().cloned().map(convert::action_from_proto).collect();
        let shown = json!({
            "requestId": id,
            "sessionId": session.id,
            "subject": session.subject,
            "tool": call.tool,
            "cwd": Some(&call.cwd).filter(|cwd| !cwd.is_empty()).or(session.workspace.as_ref().map(|place| &place.cwd)),
            "toolCall": ask.tool_call.unwrap_or_else(|| tool_call(call, verdict, input, &id)),
            "options": options,
            "decisionId": verdict.decision_id,
            "reason": verdict.reason,
            "suggestions": verdict.suggestions,
            "widerSuggestions": verdict.wider_suggestions,
            "actions": actions,
            "createdAt": time(Duration::ZERO),
            "expiresAt": time(patience),
        });
        let ancestors = session.ancestors.iter().cloned();
        Self {
            id,
            subject: session.subject.clone(),
            session: Address::of(session),
            ancestors: ancestors.map(|ancestor| Address { id: ancestor.id, instance: ancestor.instance }).collect(),
            suggestions: verdict.suggestions.clone(),
            prompt_id: ask.prompt_id,
            shown,
            answer: None,
        }
    }

    /// The sessions whose clients are asked.
    pub fn audience(&self) -> impl Iterator<Item = &Address> {
        std::iter::once(&self.session).chain(&self.ancestors)
    }

    pub fn offers(&self, outcome: &Outcome) -> bool {
        *outcome == Outcome::Cancelled
            || outcome.selects(PROCEED_ONCE)
            || outcome.selects(REJECT)
            || (outcome.selects(PROCEED_ALWAYS) && !self.suggestions.is_empty())
    }

    /// The lists that it is on while it is open, each with its limit.
    pub fn rosters(&self) -> Vec<(String, usize)> {
        let sessions = self.audience().map(|session| (session_roster(&session.instance), OPEN_PER_SESSION));
        let wider = [(subject_roster(&self.subject), OPEN_PER_SUBJECT), (TENANT_ROSTER.to_owned(), OPEN_PER_TENANT)];
        sessions.chain(wider).collect()
    }

    pub fn event(&self, kind: &str, data: Value) -> Event {
        Event { prompt_id: self.prompt_id.clone(), ..Event::new(kind, data) }
    }
}

pub fn session_roster(instance: &str) -> String {
    format!("approvals.session.{instance}")
}

pub fn subject_roster(subject: &str) -> String {
    format!("approvals.subject.{subject}")
}

/// Names what the rules judged, since the input may have other members that the tool never reads.
fn title(tool: &str, verdict: &Verdict, input: &Value) -> String {
    let gist = match (ToolKind::of(tool), verdict.actions.as_slice()) {
        (Some(ToolKind::Shell), _) => input.get("command").xor(input.get("cmd")).and_then(Value::as_str),
        (_, [only]) => Some(only.text.as_str()),
        _ => None,
    };
    // A title that a client cuts could hide what matters, so one that is not a short line is left to `rawInput`.
    match gist.filter(|gist| gist.chars().nth(TITLE_CHARACTERS).is_none() && !gist.contains(char::is_control)) {
        Some(gist) if gist.strip_prefix(tool).is_some_and(|rest| rest.is_empty() || rest.starts_with('(')) => {
            gist.to_owned()
        }
        Some(gist) => format!("{tool}: {gist}"),
        None => tool.to_owned(),
    }
}

fn tool_call(call: &Call, verdict: &Verdict, input: Value, request_id: &str) -> Value {
    json!({
        "toolCallId": if call.tool_call_id.is_empty() { request_id } else { &call.tool_call_id },
        "title": title(&call.tool, verdict, &input),
        "status": "pending",
        "rawInput": input,
        "_meta": { "toolName": call.tool },
    })
}

impl Hub {
    pub(super) async fn approval(&self, tenant: &str, id: &str) -> Result<Option<Approval>, Fault> {
        let read = |body: String| serde_json::from_str(&body).map_err(|error| StoreError::Corrupt(error.to_string()));
        Ok(self.store.approval(tenant, id).await?.map(read).transpose()?)
    }

    /// Whether `answer` came first. If so, the caller goes on to [`Self::proclaim`] it.
    pub(super) async fn claim(&self, tenant: &str, approval: &Approval, answer: &Answer) -> Result<bool, Fault> {
        let answered = Approval { shown: Value::Null, answer: Some(answer.clone()), ..approval.clone() };
        Ok(self.store.answer_approval(tenant, &approval.id, &json!(answered).to_string()).await?)
    }

    /// Tells the clients, and then the waiter. Should the store fail here, leases lapse and the waiter polls.
    pub(super) async fn proclaim(&self, tenant: &str, approval: &Approval, answer: &Answer) {
        self.unlist(tenant, approval).await;
        let (id, session, outcome) = (&approval.id, &approval.session.id, answer.outcome());
        let mut data = json!({ "requestId": id, "sessionId": session, "outcome": outcome });
        let (members, originator) = match answer {
            Answer::Vote { subject, client: None, .. } => (vec![("voter", json!(subject))], None),
            Answer::Vote { subject, client, .. } => {
                (vec![("voter", json!(subject)), ("voterClientId", json!(client))], client.clone())
            }
            reason => (vec![("reason", json!(reason))], None),
        };
        if let Value::Object(data) = &mut data {
            data.extend(members.into_iter().map(|(name, value)| (name.to_owned(), value)));
        }
        self.tell_audience(tenant, approval, Event { originator, ..approval.event("permission_resolved", data) }).await;
        self.store.ring(id).await.ok();
    }

    pub(super) async fn unlist(&self, tenant: &str, approval: &Approval) {
        let rosters = approval.rosters();
        futures::future::join_all(rosters.iter().map(|(name, _)| self.store.leave(tenant, name, &approval.id))).await;
    }

    pub(super) async fn tell_audience(&self, tenant: &str, approval: &Approval, event: Event) {
        for session in approval.audience() {
            self.announce(tenant, session, event.clone()).await;
        }
    }

    pub async fn has_open_approvals(&self, key: &SessionKey) -> Result<bool, Fault> {
        Ok(!self.store.members(&key.tenant, &session_roster(&key.instance)).await?.is_empty())
    }

    /// Cancels the open requests of a session that has closed, and those of its descendants.
    pub async fn withdraw_approvals(&self, key: &SessionKey) -> Result<(), Fault> {
        self.withdraw(key, &Answer::SessionClosed, |_| true).await
    }

    /// Cancels the open requests of a turn whose gateway is gone.
    pub async fn withdraw_approvals_of(&self, key: &SessionKey, prompt_id: &str) -> Result<(), Fault> {
        self.withdraw(key, &Answer::Shutdown, |approval| approval.prompt_id.as_deref() == Some(prompt_id)).await
    }

    async fn withdraw(
        &self,
        key: &SessionKey,
        why: &Answer,
        is_meant: impl Fn(&Approval) -> bool,
    ) -> Result<(), Fault> {
        for id in self.store.members(&key.tenant, &session_roster(&key.instance)).await? {
            if let Some(approval) = self.approval(&key.tenant, &id).await?
                && is_meant(&approval)
                && self.claim(&key.tenant, &approval, why).await?
            {
                self.proclaim(&key.tenant, &approval, why).await;
            }
        }
        Ok(())
    }
}
