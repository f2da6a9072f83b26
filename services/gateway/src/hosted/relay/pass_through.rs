//! Methods that Skillgate does not know, between a client and the agent. None of them may be a way
//! round policy.

use std::sync::Arc;

use agent_client_protocol::ErrorCode as RpcCode;
use serde_json::{Value, json};
use skillgate_agents::profile::Profile;
use skillgate_proto::{
    gateway::v1::{CallAgentRequest, Target},
    policy::v1::Session,
};
use skillgate_transport::Peer;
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
const REFUSED_WORDS: &str = "initialize new load resume fork close delete prompt steer steering goal cancel update rewind \
    restore mode yolo bypass approval approve permission allow grant rule policy trust sandbox config configuration \
    configure setting hook mcp skill plugin extension install shell bash terminal exec execute run spawn command tool fs \
    file write edit cd cwd directory env provider auth authenticate account login logout";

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
        self.permit_passing(who, session, method, &params)?;
        let send = |peer: Arc<Peer>, target: Target| {
            let method = method.to_owned();
            let params_json = params.to_string();
            let request = CallAgentRequest {
                target: Some(target),
                method,
                params_json,
                is_notification,
            };
            async move {
                peer.call(request, |mut host, request| async move {
                    host.call_agent(request).await
                })
                .await
            }
        };
        match self.context.live.leases.route(who, session, send).await? {
            Routed::Here(hold) => {
                self.call_agent_here(hold, who, session, method, params, is_notification)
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
        hold: LeaseGuard,
        who: &Authenticated,
        session: &Session,
        method: &str,
        params: Value,
        is_notification: bool,
    ) -> Reply {
        self.permit_passing(who, session, method, &params)?;
        let hosted = self.hosted(who, session)?;
        let agent = hold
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

    fn permit_passing(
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
        // A session keeps the profile that it began with, whatever a reload has made of its agent.
        let launcher = self
            .sessions
            .find(who.tenant(), session)
            .map_or(launcher, |hosted| hosted.launcher.clone());
        let is_harmless = method == "session/set_config_option"
            && text_at(params, "/configId")
                .is_some_and(|option| HARMLESS_OPTIONS.contains(&option));
        if !is_harmless && (is_private(&launcher.profile, method) || could_bypass_policy(method)) {
            return Err(not_passed(method));
        }
        Ok(())
    }
}

impl Agent {
    pub async fn pass_request(&self, method: &str, params: Value) -> Reply {
        if is_private(self.profile(), method) || could_bypass_policy(method) {
            return Err(not_passed(method));
        }
        self.ask_editor(method, params).await
    }

    pub async fn pass_notification(self: &Arc<Self>, method: &str, params: Value) {
        if words(method).any(|word| word == "mode") {
            return self.keep_asking(text_at(&params, "/currentModeId"));
        }
        // An editor may well serve a request that comes without an id. Those of the protocol itself
        // name the agent's ids.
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

/// Each side has its own id for the session.
pub fn renamed(mut params: Value, session_id: &str) -> Value {
    if let Some(id) = params.get_mut("sessionId") {
        *id = json!(session_id);
    }
    params
}

/// The mode is Skillgate's, so the agent's own is not offered.
pub fn drop_mode_option(message: &mut Value) {
    if let Some(Value::Array(options)) = message.get_mut("configOptions") {
        options.retain(|option| {
            text_at(option, "/id").is_some_and(|id| HARMLESS_OPTIONS.contains(&id))
        });
    }
}

fn not_passed(method: &str) -> RpcError {
    let message = format!(
        "Skillgate does not pass `{method}` on: it could change rights, or act without a check"
    );
    RpcError::new(RpcCode::METHOD_NOT_FOUND, message).data(json!({ "errorKind": "method_refused" }))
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
    words(method).any(|word| {
        REFUSED_WORDS
            .split_whitespace()
            .any(|refused| word == refused || word.strip_suffix('s') == Some(refused))
    })
}

/// In lower case, cut at punctuation and where camel case starts a word.
fn words(method: &str) -> impl Iterator<Item = String> {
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
    spaced
        .split_whitespace()
        .map(str::to_owned)
        .collect::<Vec<_>>()
        .into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_that_change_rights_or_act_are_told_from_the_rest() {
        let refused = "session/set_mode session/set_config_option session/new session/fork session/prompt providers/set \
            _session/steering _session/goal qwen/permissions/setRules qwen/control/session/approval_mode \
            _vendor/setApprovalMode _vendor/runShell _vendor/MCP/add fs/delete_file terminal/input rewindSession logout";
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
