//! Requests for approval, as the store holds them. The first answer to a request wins.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillgate_api::{
    ApprovalOption, ApprovalRequest, Approvers, Outcome, PROCEED_ALWAYS, PROCEED_ONCE, REJECT,
    events::{EventData, Resolution},
    present,
};
use skillgate_engine::{
    ActionKind, Programs, ToolKind,
    mask::{self, ActionTexts, Line},
};
use skillgate_proto::policy::v1::{Call, Session, Verdict};
use skillgate_store::StoreError;
use skillgate_wire::{Principal, Result, approvers, clock, convert};
use uuid::Uuid;

use super::{
    Address, Store,
    events::{Event, Events},
    store::SessionKey,
};

pub const TENANT_ROSTER: &str = "approvals";
/// The requests that wait for a policy's approvers.
pub const GROUPS_ROSTER: &str = "approvals.groups";
const OPEN_PER_TENANT: usize = 10_000;
const OPEN_PER_SUBJECT: usize = 1_000;
/// Includes the requests of descendants.
const OPEN_PER_SESSION: usize = 100;
const TITLE_CHARACTERS: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Vote {
        outcome: Outcome,
        subject: String,
        /// Those of the voter's groups that the request names.
        #[serde(default)]
        groups: Vec<String>,
        client: Option<String>,
        /// The name under which the voter waits for the call's final answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<String>,
    },
    /// The rules allow the call by now.
    Covered,
    Timeout,
    Cancelled,
    SessionClosed,
    Shutdown,
}

impl Answer {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Vote { outcome, .. } => outcome.clone(),
            Self::Covered => Outcome::Selected {
                option_id: PROCEED_ONCE.to_owned(),
            },
            _ => Outcome::Cancelled,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    /// Sorts by age.
    pub id: String,
    /// The session's owner.
    pub subject: String,
    /// Who made the call, which may be an admin.
    #[serde(default)]
    pub caller: String,
    #[serde(default)]
    pub approvers: Vec<Approvers>,
    pub session: Address,
    pub ancestors: Vec<Address>,
    pub suggestions: Vec<String>,
    pub prompt_id: Option<String>,
    /// The data of `permission_request`. It may be large or hold a secret, so the answer replaces
    /// it.
    pub shown: Option<ApprovalRequest>,
    pub answer: Option<Answer>,
}

impl Approval {
    pub fn new(
        caller: &str,
        session: &Session,
        call: &Call,
        verdict: &Verdict,
        ask: Asking,
        time_limit: Duration,
    ) -> Self {
        let id = format!(
            "{:014x}-{}",
            clock::since_epoch().as_micros(),
            Uuid::new_v4().simple()
        );
        let input: Value = serde_json::from_str(&call.input_json).unwrap_or_else(|_| json!({}));
        let option = |id: &str, kind: &str, name: &str| ApprovalOption {
            option_id: id.to_owned(),
            kind: kind.to_owned(),
            name: name.to_owned(),
        };
        let mut options = vec![option(PROCEED_ONCE, "allow_once", "Allow")];
        if !verdict.suggestions.is_empty() {
            let name = format!("Allow for this session: {}", verdict.suggestions.join(", "));
            options.push(option(PROCEED_ALWAYS, "allow_always", &name));
        }
        options.push(option(REJECT, "reject_once", "Reject"));
        let time = |after: Duration| {
            humantime::format_rfc3339_millis(SystemTime::now() + after).to_string()
        };
        let workspace = session.workspace.clone().unwrap_or_default();
        let call_id = present(call.tool_call_id.clone()).unwrap_or_else(|| id.clone());
        let actions: Vec<_> = verdict.actions.iter().map(|it| it.text.as_str()).collect();
        let approvers: Vec<Approvers> = verdict.approvers.iter().cloned().map(Into::into).collect();
        let shown = Some(ApprovalRequest {
            request_id: id.clone(),
            session_id: session.id.clone(),
            subject: session.subject.clone(),
            tool: call.tool.clone(),
            cwd: present(call.cwd.clone()).or(present(workspace.cwd)),
            tool_call: ask
                .tool_call
                .unwrap_or_else(|| tool_call(&call.tool, &call_id, &actions, input)),
            options,
            decision_id: verdict.decision_id.clone(),
            reason: verdict.reason.clone(),
            suggestions: verdict.suggestions.clone(),
            wider_suggestions: verdict.wider_suggestions.clone(),
            actions: verdict
                .actions
                .iter()
                .cloned()
                .map(convert::action_from_proto)
                .collect(),
            created_at: time(Duration::ZERO),
            expires_at: time(time_limit),
            remote: present(workspace.remote),
            workspace: present(workspace.root),
            agent: present(workspace.external_agent).or(present(session.agent.clone())),
            parent_session_id: present(session.parent_id.clone()),
            fork_skill: present(session.fork_skill.clone()),
            existing_file: None,
            approvers: approvers.clone(),
        });
        Self {
            id,
            subject: session.subject.clone(),
            caller: caller.to_owned(),
            approvers,
            session: Address::of(session),
            ancestors: session
                .ancestors
                .iter()
                .cloned()
                .map(|ancestor| Address {
                    id: ancestor.id,
                    instance: ancestor.instance,
                })
                .collect(),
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

    /// Why a policy does not let `who` answer it.
    pub fn refusal_of(&self, who: &Principal) -> Option<String> {
        let needed: Vec<_> = self.approvers.iter().cloned().map(Into::into).collect();
        approvers::refusal(
            &needed,
            who.subject(),
            who.groups(),
            [&self.caller, &self.subject],
        )
    }

    /// Whether `who` may use its session, or is one of its approvers.
    pub fn is_visible_to(&self, who: &Principal) -> bool {
        who.may_use(&self.subject, &self.session.instance)
            || (!self.approvers.is_empty() && self.refusal_of(who).is_none())
    }

    pub fn offers(&self, outcome: &Outcome) -> bool {
        *outcome == Outcome::Cancelled
            || outcome.selects(PROCEED_ONCE)
            || outcome.selects(REJECT)
            || (outcome.selects(PROCEED_ALWAYS)
                && !self.suggestions.is_empty()
                && self.approvers.is_empty())
    }

    /// The rosters that list it while it is open, each with its limit.
    pub fn rosters(&self) -> Vec<(String, usize)> {
        let sessions = self
            .audience()
            .map(|session| (session_roster(&session.instance), OPEN_PER_SESSION));
        let wider = [
            (subject_roster(&self.subject), OPEN_PER_SUBJECT),
            (TENANT_ROSTER.to_owned(), OPEN_PER_TENANT),
        ];
        let of_groups =
            (!self.approvers.is_empty()).then(|| (GROUPS_ROSTER.to_owned(), OPEN_PER_TENANT));
        sessions.chain(wider).chain(of_groups).collect()
    }

    pub fn event(&self, data: EventData) -> Event {
        Event {
            prompt_id: self.prompt_id.clone(),
            ..data.into()
        }
    }

    pub fn resolution(&self, outcome: &Outcome) -> Resolution {
        Resolution {
            request_id: self.id.clone(),
            session_id: self.session.id.clone(),
            outcome: outcome.clone(),
            voter: None,
            voter_client_id: None,
            reason: None,
        }
    }
}

pub fn session_roster(instance: &str) -> String {
    format!("approvals.session.{instance}")
}

pub fn subject_roster(subject: &str) -> String {
    format!("approvals.subject.{subject}")
}

/// What outlives a request: no more than the record of its decision has.
pub fn kept(request: &ApprovalRequest, programs: &Programs) -> ApprovalRequest {
    let ApprovalRequest {
        tool, tool_call, ..
    } = request;
    let mut actions = request.actions.clone();
    let is_shell = ToolKind::of(tool) == Some(ToolKind::Shell)
        || actions.iter().any(|it| it.kind == ActionKind::Command);
    let input = tool_call.get("rawInput").filter(|_| is_shell);
    let text = input.map(mask::command_line).unwrap_or_default();
    let line = Line::new(&text, programs);
    let mut reason = request.reason.clone();
    let texts = actions.iter_mut().map(|action| ActionTexts {
        kind: action.kind,
        text: &mut action.text,
        rule: &mut action.rule,
        note: &mut action.note,
    });
    line.explanation(&mut reason, texts);
    let input = match line.masked() {
        "" => json!({}),
        masked => json!({ "command": mask::cut(masked.into(), mask::CALL_BYTES) }),
    };
    let texts: Vec<_> = actions.iter().map(|action| action.text.as_str()).collect();
    let id = tool_call.get("toolCallId").and_then(Value::as_str);
    ApprovalRequest {
        tool_call: self::tool_call(tool, id.unwrap_or(&request.request_id), &texts, input),
        reason,
        actions,
        existing_file: None,
        ..request.clone()
    }
}

/// Shows what the rules judged, since the input may have fields that the tool never reads.
fn title(tool: &str, actions: &[&str], input: &Value) -> String {
    let gist = match (ToolKind::of(tool), actions) {
        (Some(ToolKind::Shell), _) => input
            .get("command")
            .xor(input.get("cmd"))
            .and_then(Value::as_str),
        (_, [only]) => Some(*only),
        _ => None,
    };
    // Clients cut long titles, which could hide what matters. Such input is shown only in
    // `rawInput`.
    let is_short_line = |gist: &&str| {
        gist.chars().nth(TITLE_CHARACTERS).is_none() && !gist.contains(char::is_control)
    };
    let Some(gist) = gist.filter(is_short_line) else {
        return tool.to_owned();
    };
    match gist.strip_prefix(tool) {
        Some(rest) if rest.is_empty() || rest.starts_with('(') => gist.to_owned(),
        _ => format!("{tool}: {gist}"),
    }
}

fn tool_call(tool: &str, id: &str, actions: &[&str], input: Value) -> Value {
    json!({
        "toolCallId": id,
        "title": title(tool, actions, &input),
        "status": "pending",
        "rawInput": input,
        "_meta": { "toolName": tool },
    })
}

#[derive(Clone)]
pub struct Requests {
    pub store: Store,
    pub events: Events,
}

impl Requests {
    pub async fn get(&self, tenant: &str, id: &str) -> Result<Option<Approval>> {
        let read = |body: String| {
            serde_json::from_str(&body).map_err(|error| StoreError::Corrupt(error.to_string()))
        };
        Ok(self
            .store
            .approval(tenant, id)
            .await?
            .map(read)
            .transpose()?)
    }

    /// Returns whether `answer` came first. If so, the caller must call [`Self::announce_answer`].
    pub async fn claim(&self, tenant: &str, approval: &Approval, answer: &Answer) -> Result<bool> {
        let answered = Approval {
            shown: None,
            suggestions: Vec::new(),
            answer: Some(answer.clone()),
            ..approval.clone()
        };
        Ok(self
            .store
            .answer_approval(tenant, &approval.id, &json!(answered).to_string())
            .await?)
    }

    /// Tells the clients, and then the waiter. Should the store fail here, leases lapse and the
    /// waiter polls.
    pub async fn announce_answer(&self, tenant: &str, approval: &Approval, answer: &Answer) {
        self.unlist(tenant, approval).await;
        let mut resolution = approval.resolution(&answer.outcome());
        match answer {
            Answer::Vote {
                subject, client, ..
            } => {
                resolution.voter = Some(subject.clone());
                resolution.voter_client_id.clone_from(client);
            }
            reason => resolution.reason = json!(reason).as_str().map(str::to_owned),
        }
        let originator = resolution.voter_client_id.clone();
        let event = Event {
            originator,
            ..approval.event(EventData::PermissionResolved(resolution))
        };
        self.tell_audience(tenant, approval, event).await;
        self.store.notify(&approval.id).await.ok();
    }

    pub async fn unlist(&self, tenant: &str, approval: &Approval) {
        let rosters = approval.rosters();
        futures::future::join_all(
            rosters
                .iter()
                .map(|(name, _)| self.store.leave(tenant, name, &approval.id)),
        )
        .await;
    }

    pub async fn tell_audience(&self, tenant: &str, approval: &Approval, event: Event) {
        for session in approval.audience() {
            self.events.announce(tenant, session, event.clone()).await;
        }
    }

    async fn open_ids(&self, key: &SessionKey) -> Result<Vec<String>, StoreError> {
        self.store
            .members(&key.tenant, &session_roster(&key.instance))
            .await
    }

    pub async fn any_open(&self, key: &SessionKey) -> Result<bool> {
        Ok(!self.open_ids(key).await?.is_empty())
    }

    /// Cancels the open requests of a session and its descendants, or only those of one prompt.
    pub async fn withdraw(
        &self,
        key: &SessionKey,
        prompt_id: Option<&str>,
        why: &Answer,
    ) -> Result<()> {
        for id in self.open_ids(key).await? {
            if let Some(approval) = self.get(&key.tenant, &id).await?
                && (prompt_id.is_none() || approval.prompt_id.as_deref() == prompt_id)
                && self.claim(&key.tenant, &approval, why).await?
            {
                self.announce_answer(&key.tenant, &approval, why).await;
            }
        }
        Ok(())
    }
}

/// Context for an approval request, beyond the call itself.
#[derive(Clone, Default)]
pub struct Asking {
    /// The agent's own ACP `toolCall`. Without one, it is made from the call.
    pub tool_call: Option<Value>,
    pub prompt_id: Option<String>,
    /// How long the caller can wait, if `approval_timeout` may be too long for it.
    pub time_limit: Option<Duration>,
}
