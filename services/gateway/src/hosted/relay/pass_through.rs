//! Passes unknown methods between a client and the agent, unless they could bypass policy.

use std::sync::Arc;

use agent_client_protocol::ErrorCode as RpcCode;
use serde_json::{Value, json};
use skillgate_agents::profile::Profile;
use skillgate_proto::{gateway::v1::CallAgentRequest, policy::v1::Session};
use skillgate_wire::Role;

use super::{Relay, RpcError, agent::Agent, text_at};
use crate::{
    auth::Authenticated,
    error::to_rpc,
    hosted::rpc::Reply,
    live::leases::{
        held::LeaseGuard,
        route::{Routed, read_json},
    },
};

/// A method is refused if a word of its name is one of these, or its plural. They start turns or
/// sessions behind the relay's back, change what the agent asks about, or reach files, commands and
/// the operator's credentials.
const REFUSED_WORDS: &str = "initialize new load resume fork close delete prompt steer steering \
    goal cancel update rewind restore mode yolo bypass approval approve permission allow grant \
    rule policy trust sandbox config configuration configure setting hook mcp skill plugin \
    extension install shell bash terminal exec execute run spawn command tool fs file write edit \
    cd cwd directory env provider auth authenticate account login logout";

/// The only options of `session/set_config_option` that pass.
const HARMLESS_OPTIONS: [&str; 4] = ["model", "effort", "reasoning_effort", "thought_level"];

impl Relay {
    pub async fn ask_agent(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        method: &str,
        params: Value,
    ) -> Reply {
        self.call_agent(who, session, method, params, false).await
    }

    pub async fn tell_agent(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        method: &str,
        params: Value,
    ) -> Result<(), RpcError> {
        self.call_agent(who, session, method, params, true)
            .await
            .map(drop)
    }

    async fn call_agent(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        method: &str,
        params: Value,
        is_notification: bool,
    ) -> Reply {
        self.check_method(who, session, method, &params)?;
        let request = |target| CallAgentRequest {
            target: Some(target),
            method: method.to_owned(),
            params_json: params.to_string(),
            is_notification,
        };
        let leases = &self.context.live.leases;
        match leases.route(who, session, request).await? {
            Routed::Here(guard) => {
                self.call_agent_here(guard, who, session, method, params, is_notification)
                    .await
            }
            Routed::There(answer) if answer.is_error => {
                Err(read_json(&answer.answer_json).map_err(to_rpc)?)
            }
            Routed::There(answer) => read_json(&answer.answer_json).map_err(to_rpc),
        }
    }

    /// A notification's answer is null.
    pub async fn call_agent_here(
        self: &Arc<Self>,
        guard: LeaseGuard,
        who: &Authenticated,
        session: &Session,
        method: &str,
        params: Value,
        is_notification: bool,
    ) -> Reply {
        self.check_method(who, session, method, &params)?;
        let hosted = self.hosted(who, session)?;
        let agent = guard
            .lost()
            .run_until_cancelled(hosted.agent())
            .await
            .ok_or_else(RpcError::request_cancelled)??;
        let params = renamed(params, agent.session_id.get().map_or("", String::as_str));
        if is_notification {
            agent.connection.notify(method, params).await;
            return Ok(Value::Null);
        }
        let mut answer = agent.connection.request(method, params).await?;
        drop_mode_option(&mut answer);
        Ok(renamed(answer, &session.id))
    }

    fn check_method(
        &self,
        who: &Authenticated,
        session: &Session,
        method: &str,
        params: &Value,
    ) -> Result<(), RpcError> {
        who.require(Role::User, "calling the agent")
            .map_err(to_rpc)?;
        let launcher = self
            .launcher_of(session)
            .map_err(|error| RpcError::new(RpcCode::METHOD_NOT_FOUND, error.to_string()))?;
        // A session keeps its first profile across reloads.
        let launcher = self
            .sessions
            .find(who.tenant(), session)
            .map_or(launcher, |hosted| hosted.launcher.clone());
        let is_harmless = method == "session/set_config_option"
            && text_at(params, "/configId")
                .is_some_and(|option| HARMLESS_OPTIONS.contains(&option));
        if is_harmless {
            return Ok(());
        }
        require_passable(&launcher.profile, method)
    }
}

impl Agent {
    pub async fn pass_request(&self, method: &str, params: Value) -> Reply {
        require_passable(self.profile(), method)?;
        self.ask_editor(method, params).await
    }

    pub async fn pass_notification(self: &Arc<Self>, method: &str, params: Value) {
        if words(method).iter().any(|word| word == "mode") {
            return self.restore_mode(text_at(&params, "/currentModeId"));
        }
        // An editor may execute a request sent without an id, and `$/` methods carry the agent's
        // request ids. So standard methods are dropped.
        let is_standard = ["fs/", "terminal/", "session/", "mcp/", "$/"]
            .iter()
            .any(|area| method.starts_with(area));
        if let Some(editor) = self
            .editor()
            .filter(|_| !is_standard && !is_private(self.profile(), method))
        {
            editor
                .notify(method, renamed(params, self.hosted.id()))
                .await;
        }
    }
}

/// Replaces `sessionId`, since the client and the agent each have their own.
pub fn renamed(mut params: Value, session_id: &str) -> Value {
    if let Some(id) = params.get_mut("sessionId") {
        *id = json!(session_id);
    }
    params
}

/// Keeps only the harmless options: the mode is Skillgate's to set.
pub fn drop_mode_option(message: &mut Value) {
    if let Some(Value::Array(options)) = message.get_mut("configOptions") {
        options.retain(|option| {
            text_at(option, "/id").is_some_and(|id| HARMLESS_OPTIONS.contains(&id))
        });
    }
}

fn require_passable(profile: &Profile, method: &str) -> Result<(), RpcError> {
    if !is_private(profile, method) && !could_bypass_policy(method) {
        return Ok(());
    }
    let message = format!(
        "Skillgate does not pass `{method}` on: it could change rights, or act without a check"
    );
    Err(RpcError::new(RpcCode::METHOD_NOT_FOUND, message)
        .data(json!({ "errorKind": "method_refused" })))
}

/// Some agents ignore the `_` that marks an extension.
fn is_private(profile: &Profile, method: &str) -> bool {
    profile.refused_methods.iter().any(|prefix| {
        method
            .trim_start_matches('_')
            .starts_with(prefix.trim_start_matches('_'))
    })
}

fn could_bypass_policy(method: &str) -> bool {
    words(method).iter().any(|word| {
        REFUSED_WORDS
            .split_whitespace()
            .any(|refused| word == refused || word.strip_suffix('s') == Some(refused))
    })
}

/// Splits at punctuation and camel case, into lower-case words.
fn words(method: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in method.chars() {
        if letter.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.push(if letter.is_alphanumeric() {
            letter.to_ascii_lowercase()
        } else {
            ' '
        });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_that_change_rights_or_act_are_told_from_the_rest() {
        let refused = "session/set_mode session/set_config_option session/new session/fork \
            session/prompt providers/set _session/steering _session/goal \
            qwen/permissions/setRules qwen/control/session/approval_mode _vendor/setApprovalMode \
            _vendor/runShell _vendor/MCP/add fs/delete_file terminal/input rewindSession logout";
        for method in refused.split_whitespace() {
            assert!(could_bypass_policy(method), "{method}");
        }
        for method in [
            "session/set_model",
            "session/set_title",
            "_vendor/echo",
            "_vendor/usage",
            "elicitation/create",
        ] {
            assert!(!could_bypass_policy(method), "{method}");
        }
    }
}
