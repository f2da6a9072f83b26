//! An agent's `session/update`s, on their way to the session's clients.

use std::sync::Arc;

use serde_json::{Value, json};
use skillgate_api::events::{EventData, UncheckedCall, Update};
use skillgate_core::{Settlement, UNKNOWN_TOOL};
use skillgate_engine::mask::{self, Line};
use skillgate_proto::policy::v1::Approval;

use super::{
    Hosted, agent::Agent, calls::CallStatus, failure, items_at, pass_through::drop_mode_option,
    permissions::to_call, set, text_at, text_block, truncate, turn::Turn,
};

/// The limit on a fork's answer.
const MAX_ANSWER_BYTES: usize = 1 << 20;

impl Agent {
    pub async fn take_update(self: &Arc<Self>, mut params: Value) {
        let Some(mut update) = params.get_mut("update").map(Value::take) else {
            return;
        };
        let turn = self.hosted.turn();
        let mut unchecked = None;
        match text_at(&update, "/sessionUpdate") {
            Some("available_commands_update") => update = self.commands_with(&update).await,
            // Until the session is open, updates only replay a loaded conversation.
            _ if self.session_id.get().is_none() => return,
            Some("current_mode_update") => {
                return self.restore_mode(text_at(&update, "/currentModeId"));
            }
            Some("config_option_update") => {
                let mode = items_at(&update, "/configOptions")
                    .iter()
                    .find(|option| text_at(option, "/id") == Some("mode"));
                self.restore_mode(mode.and_then(|mode| text_at(mode, "/currentValue")));
                drop_mode_option(&mut update);
            }
            Some("tool_call" | "tool_call_update") => {
                (update, unchecked) = self.follow_call(update)
            }
            // The relay has shown the prompt, as it was typed.
            Some("user_message_chunk") | None => return,
            Some(_) => {}
        }
        self.note_use();
        self.hosted.count_tokens(&update).await;
        self.hosted
            .show(update, params.get("_meta"), turn.as_deref())
            .await;
        if let Some(tool_call) = unchecked {
            self.report_unchecked(&tool_call, turn.as_deref()).await;
        }
    }

    /// The session's skills, and those of the agent's own commands that a prompt may use.
    pub async fn commands_with(&self, update: &Value) -> Value {
        let hosted = &self.hosted;
        let skills = hosted
            .relay
            .available_commands(&hosted.who, &hosted.session)
            .await
            .unwrap_or_default();
        let skills = items_at(&skills, "");
        let passes = |command: &&Value| {
            let name = text_at(command, "/name");
            self.profile()
                .commands
                .iter()
                .any(|known| Some(known.as_str()) == name)
                && !skills.iter().any(|skill| text_at(skill, "/name") == name)
        };
        let commands: Vec<_> = skills
            .iter()
            .chain(items_at(update, "/availableCommands").iter().filter(passes))
            .collect();
        json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands })
    }

    /// Puts the agent back into a mode in which it asks, if it has left those.
    pub fn restore_mode(self: &Arc<Self>, mode: Option<&str>) {
        let modes = &self.profile().modes;
        let has_left = self.session_id.get().is_some()
            && mode.is_some_and(|mode| !modes.iter().any(|asks| asks == mode));
        if let Some(asking) = modes.first().filter(|_| has_left) {
            let agent = Arc::clone(self);
            let params = self.in_session(json!({ "modeId": asking }));
            tokio::spawn(async move {
                if agent
                    .connection
                    .request("session/set_mode", params)
                    .await
                    .is_err()
                {
                    agent.stopping.cancel();
                }
            });
        }
    }

    /// Returns the update to show, and the call if it ran without permission.
    fn follow_call(&self, mut update: Value) -> (Value, Option<Value>) {
        let status = text_at(&update, "/status");
        let mut command = String::new();
        let (reason, unchecked) = self.calls.lock().with(&update, |call| {
            call.describe(&update);
            command = mask::command_line(call.input()).into_owned();
            let mut unchecked = None;
            if matches!(status, Some("in_progress" | "completed"))
                && matches!(call.status, CallStatus::Undecided | CallStatus::Refused(_))
            {
                call.status = CallStatus::Reported;
                unchecked = Some(call.complete(&Value::Null));
            }
            if matches!(status, Some("completed" | "failed")) {
                call.finish();
            }
            match &call.status {
                CallStatus::Refused(reason) if status == Some("failed") => {
                    (Some(reason.clone()), None)
                }
                _ => (None, unchecked),
            }
        });
        if command.is_empty() && text_at(&update, "/kind") == Some("execute") {
            text_at(&update, "/title")
                .unwrap_or_default()
                .clone_into(&mut command);
        }
        // The update is stored and replayed. Only a request for approval shows the real command.
        let config = self.hosted.core().config();
        let line = Line::new(&command, &config.programs.table);
        if !line.is_clean() {
            hide_secrets(&mut update, &line);
        }
        let must_ask = |tool_call: &Value| {
            let name = self.profile().tool_name(tool_call).unwrap_or_default();
            !self.is_door_tool(name)
                && !self
                    .profile()
                    .unasked_tools
                    .iter()
                    .any(|unasked| unasked == name)
        };
        // Otherwise the agent would say that the user refused.
        let update = match reason {
            Some(reason) => failed_because(update, &reason),
            None => update,
        };
        (update, unchecked.filter(must_ask))
    }

    async fn report_unchecked(&self, tool_call: &Value, turn: Option<&Turn>) {
        let tool = self.profile().tool_name(tool_call).unwrap_or(UNKNOWN_TOOL);
        let tool = format!("{tool:.60}");
        let reason = format!("the agent ran `{tool}` without permission");
        tracing::warn!(
            session = self.hosted.id(),
            tool,
            "the agent ran a tool without permission"
        );
        // The decider delays the turn's end until the audit record is written.
        let decider = self.decider();
        if let Some(turn) = turn {
            turn.fault
                .set(failure(
                    "tool_unchecked",
                    format!("{reason}, so its turn was ended"),
                ))
                .ok();
            turn.cancelled.cancel();
        }
        let call = to_call(
            &tool,
            tool_call.get("rawInput").unwrap_or(&json!({})),
            tool_call,
        );
        let outcome = Settlement::Approval(Approval {
            refusal: reason,
            ..Approval::default()
        });
        let recorded = self
            .hosted
            .core()
            .settle(&decider.who, &decider.session, call, outcome)
            .await;
        let decision_id = recorded.ok().map(|verdict| verdict.decision_id);
        let call = UncheckedCall {
            session_id: self.hosted.id().to_owned(),
            tool,
            tool_call_id: tool_call.get("toolCallId").cloned(),
            decision_id,
        };
        self.hosted
            .publish(EventData::ToolUnchecked(call), turn)
            .await;
        if turn.is_none() {
            self.stopping.cancel();
        }
    }
}

impl Hosted {
    /// Publishes an update. A fork's tool calls also go to its parent, whose clients approve them.
    pub async fn show(&self, update: Value, meta: Option<&Value>, turn: Option<&Turn>) {
        let event = |session: &Self, update| {
            EventData::SessionUpdate(Update {
                session_id: session.id().to_owned(),
                update,
                meta: meta.cloned(),
            })
        };
        if let Some(fork) = turn.and_then(|turn| turn.fork.as_ref()) {
            match text_at(&update, "/sessionUpdate") {
                Some("agent_message_chunk") => {
                    let mut answer = fork.answer.lock();
                    let text = text_at(&update, "/content/text").unwrap_or_default();
                    let remaining = MAX_ANSWER_BYTES.saturating_sub(answer.len());
                    answer.push_str(truncate(text, remaining));
                }
                Some(kind @ ("tool_call" | "tool_call_update")) => {
                    if kind == "tool_call" {
                        fork.answer.lock().clear();
                    }
                    fork.parent
                        .publish(event(&fork.parent, update.clone()), turn)
                        .await;
                }
                _ => {}
            }
        }
        self.publish(event(self, update), turn).await;
    }
}

/// Masks a tool call's command, and what its other texts repeat of that.
fn hide_secrets(value: &mut Value, line: &Line) {
    match value {
        Value::String(text) => *text = line.unrepeated(text.as_str().into()).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_secrets(item, line)),
        Value::Object(members) => {
            for (name, member) in members {
                match (name.as_str(), member) {
                    // A secret may be an ordinary word, such as `update`.
                    ("sessionUpdate" | "toolCallId" | "toolName" | "terminalId", _) => {}
                    ("status" | "kind" | "type", Value::String(_)) => {}
                    ("title" | "command" | "cmd", Value::String(text)) => {
                        *text = line.script(text).into_owned()
                    }
                    ("command" | "cmd", words @ Value::Array(_)) => *words = line.masked().into(),
                    (_, other) => hide_secrets(other, line),
                }
            }
        }
        _ => {}
    }
}

pub fn failed_because(mut update: Value, reason: &str) -> Value {
    set(&mut update, "status", json!("failed"));
    set(
        &mut update,
        "content",
        json!([{ "type": "content", "content": text_block(reason) }]),
    );
    update
}
