//! Answers `session/request_permission` from policy. Only an ask reaches a person.

use std::sync::Arc;

use serde_json::{Value, json};
use skillgate_core::UNKNOWN_TOOL;
use skillgate_engine::{
    mask::{self, Line},
    split_mcp_name,
};
use skillgate_proto::{policy::v1::*, skills::v1::Invoker};
use skillgate_wire::{ErrorCode, convert::new_call};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::{
    Hosted, RpcError,
    agent::Agent,
    calls::{CallStatus, Permit},
    commands::fill_like_agent,
    items_at,
    launch::DOOR,
    refusal, text_at, text_block, truncate,
    turn::Turn,
    updates::failed_because,
};
use crate::{
    auth::Authenticated,
    error::{Result, to_rpc},
    hosted::rpc::Reply,
    live::requests::Asking,
};

/// The engine's names for the tool with which a model picks a skill.
const SKILL_TOOLS: [&str; 2] = ["Skill", "skill"];

const PATH_FIELDS: [&str; 4] = ["/file_path", "/filePath", "/path", "/notebook_path"];

pub fn require_allowed(verdict: &Verdict) -> Result<(), RpcError> {
    match verdict.decision() {
        Decision::Allow => Ok(()),
        _ => Err(refusal(
            "denied_by_policy",
            format!("Denied by Skillgate: {}", verdict.reason),
        )),
    }
}

/// Decides one call of the agent, in its session or in that of an inline fork skill.
pub struct Decider<'a> {
    hosted: &'a Hosted,
    pub who: Authenticated,
    pub session: Session,
    turn: Option<Arc<Turn>>,
    cancel: CancellationToken,
    _decision: Option<TaskTrackerToken>,
}

impl Agent {
    pub fn decider(&self) -> Decider<'_> {
        let turn = self.hosted.turn();
        let (who, session) = match turn.as_ref().and_then(|turn| turn.ceiling.get()) {
            Some(child) => (&child.who, &child.session),
            None => (&self.hosted.who, &self.hosted.session),
        };
        Decider {
            hosted: &self.hosted,
            who: who.clone(),
            session: session.clone(),
            cancel: turn
                .as_ref()
                .map_or(&self.stopping, |turn| &turn.cancelled)
                .clone(),
            _decision: turn.as_ref().map(|turn| turn.decisions.token()),
            turn,
        }
    }

    pub async fn answer_permission(&self, params: &Value) -> Reply {
        let fields = params
            .get("toolCall")
            .filter(|fields| text_at(fields, "/toolCallId").is_some());
        let fields =
            fields.ok_or_else(|| refusal("invalid_request", "`toolCall.toolCallId` is missing"))?;
        let tool_call = self.calls.lock().with(fields, |call| {
            call.describe(fields);
            call.complete(fields)
        });
        // An "always" would become the agent's own rule, which no revoke could take back.
        let option = |kind| {
            let options = items_at(params, "/options").iter();
            options
                .filter(|option| text_at(option, "/kind") == Some(kind))
                .find_map(|option| text_at(option, "/optionId"))
        };
        let decider = self.decider();
        let outcome = match option("allow_once") {
            _ if decider.cancel.is_cancelled() => Err(RpcError::request_cancelled()),
            Some(_) => self.decide_call(&decider, &tool_call).await,
            None => Err(refusal(
                "invalid_request",
                "Denied by Skillgate: the agent offered no way to allow it once",
            )),
        };
        let (status, chosen) = match outcome {
            _ if decider.cancel.is_cancelled() => (
                CallStatus::Refused("The turn was cancelled".to_owned()),
                None,
            ),
            Ok(permit) => (CallStatus::Allowed(permit), option("allow_once")),
            Err(error) => {
                let reason = self.without_secrets(&error.message, &tool_call);
                let id = fields.get("toolCallId");
                let update = json!({ "sessionUpdate": "tool_call_update", "toolCallId": id });
                self.hosted
                    .show(
                        failed_because(update, &reason),
                        None,
                        decider.turn.as_deref(),
                    )
                    .await;
                (CallStatus::Refused(reason), option("reject_once"))
            }
        };
        self.calls.lock().with(fields, |call| call.status = status);
        let selected = |id| json!({ "outcome": "selected", "optionId": id });
        Ok(json!({ "outcome": chosen.map_or_else(|| json!({ "outcome": "cancelled" }), selected) }))
    }

    /// A reason quotes the command, and is stored with the session's events.
    fn without_secrets(&self, reason: &str, tool_call: &Value) -> String {
        let command = tool_call.get("rawInput").map(mask::command_line);
        let command = command.unwrap_or_default();
        let config = self.hosted.core().config();
        Line::new(&command, &config.programs.table)
            .script(reason)
            .into_owned()
    }

    pub fn is_door_tool(&self, name: &str) -> bool {
        // Agents name the door's tools only with `mcp__`.
        self.has_door.get().is_some()
            && name.starts_with("mcp__")
            && split_mcp_name(name).is_some_and(|(server, _)| server == DOOR)
    }

    async fn decide_call(
        &self,
        decider: &Decider<'_>,
        tool_call: &Value,
    ) -> Result<Permit, RpcError> {
        let input = tool_call.get("rawInput").filter(|input| input.is_object());
        let (Some(name), Some(input)) = (self.profile().tool_name(tool_call), input) else {
            return decider
                .ask_about_unknown(tool_call, input.unwrap_or(&json!({})))
                .await;
        };
        // The door checks its own tools, so asking here would ask twice.
        if self.is_door_tool(name) {
            return Ok(Permit::default());
        }
        if SKILL_TOOLS.contains(&name)
            && let Some(skill) = skill_in(input)
        {
            // Claude Code reads the files that a skill's text and the model's arguments mention.
            let arguments = text_at(input, "/args").unwrap_or_default();
            if let Some(instructions) = decider.invoke(skill).await? {
                let text = fill_like_agent(&instructions, arguments).map_err(to_rpc)?;
                decider.check_mentions(&text).await?;
                return Ok(Permit::default());
            }
            decider.check_mentions(arguments).await?;
        }
        let call = to_call(name, &self.profile().with_defaults(name, input), tool_call);
        let verdict = decider.decide(call, Vec::new(), Some(tool_call)).await?;
        Ok(permit_for(&verdict, tool_call))
    }
}

impl Decider<'_> {
    /// Checks the call, and puts an ask to a person. Fails unless the call ends up allowed.
    pub async fn decide(
        &self,
        call: Call,
        overrides: Vec<Override>,
        tool_call: Option<&Value>,
    ) -> Result<Verdict, RpcError> {
        let (call, verdict) = self.check(call, overrides).await?;
        self.conclude(call, verdict, tool_call).await
    }

    /// Also returns the call as it was checked.
    async fn check(&self, mut call: Call, overrides: Vec<Override>) -> Result<(Call, Verdict)> {
        self.hosted
            .relay
            .toolsets
            .add_hints(&self.who, &self.session.id, std::slice::from_mut(&mut call))
            .await?;
        let core = self.hosted.core();
        let verdict = core
            .check_with(&self.who, &self.session.id, call.clone(), overrides)
            .await?;
        Ok((call, verdict))
    }

    async fn conclude(
        &self,
        call: Call,
        mut verdict: Verdict,
        tool_call: Option<&Value>,
    ) -> Result<Verdict, RpcError> {
        if verdict.decision() == Decision::Ask {
            let asking = Asking {
                tool_call: tool_call.cloned(),
                prompt_id: self.turn.as_ref().map(|turn| turn.id.clone()),
                time_limit: None,
            };
            verdict = self
                .hosted
                .live()
                .approvals
                .ask(
                    &self.who,
                    &self.session,
                    call,
                    verdict,
                    asking,
                    &self.cancel,
                )
                .await
                .map_err(to_rpc)?;
        }
        require_allowed(&verdict).map(|()| verdict)
    }

    /// An unknown tool is never allowed without asking. A guess from its `kind` can only deny it.
    async fn ask_about_unknown(
        &self,
        tool_call: &Value,
        input: &Value,
    ) -> Result<Permit, RpcError> {
        let likely = match text_at(tool_call, "/kind") {
            Some("execute") => "Bash",
            Some("read") => "Read",
            Some("search") => "Grep",
            Some("edit" | "delete" | "move") => "Edit",
            Some("fetch") => "WebFetch",
            _ => UNKNOWN_TOOL,
        };
        let call = to_call(likely, input, tool_call);
        let ask = |decision: Decision| Override {
            decision: decision.into(),
            answer: Decision::Ask.into(),
            reason: "but the agent did not say which tool this is, so no rule can allow it"
                .to_owned(),
            ..Override::default()
        };
        let (call, checked) = self
            .check(call, vec![ask(Decision::Allow), ask(Decision::Ask)])
            .await?;
        // The suggestions and actions are those of a guessed tool, so the person is not shown them.
        let verdict = Verdict {
            decision: checked.decision,
            reason: checked.reason,
            decision_id: checked.decision_id,
            approvers: checked.approvers,
            ..Verdict::default()
        };
        Ok(permit_for(
            &self.conclude(call, verdict, Some(tool_call)).await?,
            tool_call,
        ))
    }

    async fn check_mentions(&self, text: &str) -> Result<(), RpcError> {
        for call in self.hosted.reads_of(&[text_block(text)]).await? {
            self.decide(call, Vec::new(), None).await?;
        }
        Ok(())
    }

    /// Returns the skill's instructions, or `None` if Skillgate does not know the skill.
    async fn invoke(&self, skill: &str) -> Result<Option<String>, RpcError> {
        let invoked = match self
            .hosted
            .live()
            .approvals
            .invoke_and_wait(
                &self.who,
                &self.session.id,
                skill,
                Invoker::Model,
                &self.cancel,
            )
            .await
        {
            Err(fault) if fault.code == ErrorCode::SkillNotFound => return Ok(None),
            outcome => outcome.map_err(to_rpc)?,
        };
        if invoked.child_session_id.is_empty() {
            return Ok(Some(invoked.instructions));
        }
        // The agent will follow a fork skill in this conversation, so the child decides the rest of
        // the turn.
        let child = self.hosted.child_session(&invoked).await.map_err(to_rpc)?;
        if self
            .turn
            .as_ref()
            .is_some_and(|turn| turn.ceiling.set(child.clone()).is_ok())
        {
            return Ok(Some(invoked.instructions));
        }
        self.hosted.close_child(&child).await;
        Err(refusal(
            "nested_fork",
            "Denied by Skillgate: a fork skill needs a turn, and one that runs no other",
        ))
    }
}

fn skill_in(input: &Value) -> Option<&str> {
    let name = text_at(input, "/skill").or_else(|| text_at(input, "/name"))?;
    // Claude Code takes `/name` too.
    Some(name.trim().trim_start_matches('/'))
}

pub fn to_call(tool: &str, input: &Value, tool_call: &Value) -> Call {
    let id = text_at(tool_call, "/toolCallId").unwrap_or_default();
    Call {
        tool_call_id: truncate(id, 200).to_owned(),
        ..new_call(tool, input)
    }
}

fn permit_for(verdict: &Verdict, tool_call: &Value) -> Permit {
    let input = tool_call.get("rawInput").unwrap_or(&Value::Null);
    Permit {
        path: PATH_FIELDS
            .iter()
            .find_map(|field| text_at(input, field))
            .map(str::to_owned),
        writes: verdict
            .actions
            .iter()
            .any(|action| action.kind() == ActionKind::Write),
        command: text_at(input, "/command").map(str::to_owned),
    }
}
