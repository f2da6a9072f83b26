//! Starts an agent's process, with the settings that make it ask, and opens its session.

use std::sync::Arc;

use serde_json::{Value, json};
use skillgate_runner::Launch;
use tokio::sync::OwnedSemaphorePermit;

use super::{Hosted, RpcError, agent::Agent, failure, set, text_at};
use crate::{error::to_rpc, quotas::QuotaPermit};

/// The name under which an agent knows the session's MCP door.
pub const DOOR: &str = "skillgate";

const PROTOCOL_VERSION: u64 = 1;

/// An agent's share of the gateway's and the tenant's process limits.
pub type Permits = (OwnedSemaphorePermit, QuotaPermit);

impl Hosted {
    /// The session's agent, which is started if none runs. Dropping the future ends one that is
    /// still starting.
    pub async fn agent(self: &Arc<Self>) -> Result<Arc<Agent>, RpcError> {
        let mut current = self.agent.lock().await;
        if let Some(agent) = current
            .as_ref()
            .filter(|agent| !agent.stopping.is_cancelled())
        {
            agent.note_use();
            return Ok(Arc::clone(agent));
        }
        if let Some(previous) = current.take() {
            previous.gone.cancelled().await;
        }
        let agent = self.spawn().await?;
        let stop_guard = agent.stopping.clone().drop_guard();
        let limit = self.core().config().hosting.start_timeout;
        let too_slow = |_| {
            let limit = humantime::format_duration(limit);
            let message = format!(
                "the agent did not open a session within {limit}; does its command speak ACP?"
            );
            failure("agent_start_timeout", message)
        };
        tokio::time::timeout(limit, agent.open_session())
            .await
            .map_err(too_slow)??;
        stop_guard.disarm();
        agent.note_use();
        *current = Some(agent.clone());
        Ok(agent)
    }

    async fn spawn(self: &Arc<Self>) -> Result<Arc<Agent>, RpcError> {
        let tenant = self.who.tenant();
        let workspace = self.workspace()?;
        self.core()
            .runner
            .confirm(tenant, workspace)
            .await
            .map_err(to_rpc)?;
        // A reload may change the command, but not the profile that interprets the session's calls.
        let latest = self.relay.launcher_of(&self.session)?;
        let launcher = if latest.profile.name == self.launcher.profile.name {
            &latest
        } else {
            &self.launcher
        };
        let program = &launcher.program;
        let config = self.core().config();
        let too_many = |_| {
            let limit = config.hosting.max_agents;
            let message = format!(
                "the gateway runs {limit} agents already; close a session, or raise \
                 `hosting.max_agents`"
            );
            failure("agent_limit_exceeded", message)
        };
        let of_gateway = self
            .relay
            .processes
            .clone()
            .try_acquire_owned()
            .map_err(too_many)?;
        let of_tenant = self.relay.context.quotas.process(tenant).map_err(to_rpc)?;
        let fixed = launcher
            .profile
            .set_env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let env: Vec<_> = launcher
            .env
            .iter()
            .chain(config.tenant(tenant).env.keys())
            .cloned()
            .chain(fixed)
            .collect();
        let launch = Launch {
            tenant,
            workspace: Some(workspace),
            program,
            args: &launcher.args,
            env: &env,
            settings_file: launcher.profile.settings_file.as_ref(),
            // A fork's conversation ends with its turn.
            keeps_home: self.session.fork_skill.is_empty(),
            calls_gateway: true,
            ..Launch::default()
        };
        let started = self.relay.context.usage.start(&launch).await;
        let (process, pipes) = started.map_err(|cause| {
            let name = program.rsplit('/').next().unwrap_or_default();
            failure(
                "agent_start_failed",
                format!("cannot start the agent `{name}`: {cause}"),
            )
        })?;
        Ok(Agent::supervise(
            self,
            process,
            pipes,
            (of_gateway, of_tenant),
        ))
    }
}

impl Agent {
    async fn open_session(&self) -> Result<(), RpcError> {
        let hosted = &self.hosted;
        let editor = self.editor();
        let client_info = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": self.editor_capabilities(),
            "clientInfo": { "name": "skillgate", "version": env!("CARGO_PKG_VERSION") },
        });
        let agent_info = self.connection.request("initialize", client_info).await?;
        if agent_info.get("protocolVersion") != Some(&json!(PROTOCOL_VERSION)) {
            return Err(failure(
                "agent_start_failed",
                format!("the agent does not speak ACP {PROTOCOL_VERSION}"),
            ));
        }
        let can = |pointer: &str| {
            agent_info.pointer(&format!("/agentCapabilities/{pointer}")) == Some(&Value::Bool(true))
        };
        self.note_declaration(can);

        // Some agents list their commands late, or never.
        hosted
            .show(self.commands_with(&Value::Null).await, None, None)
            .await;

        let mut servers = editor
            .map(|editor| editor.mcp_servers())
            .unwrap_or_default();
        // The relay leaves the door's tools for the door to check, so no server may imitate it.
        servers
            .retain(|server| text_at(server, "/name").is_some_and(|name| !looks_like_door(name)));
        if can("mcpCapabilities/http") {
            servers.push(self.door().await?);
            self.has_door.set(()).ok();
        }
        let mut params = json!({ "cwd": hosted.cwd(), "mcpServers": servers });
        if let Some(meta) = &self.profile().session_meta {
            set(&mut params, "_meta", meta.clone());
        }

        let (id, opened) = self.open_conversation(params, can("loadSession")).await?;
        if let Some(mode) = self
            .profile()
            .modes
            .first()
            .filter(|mode| text_at(&opened, "/modes/currentModeId") != Some(mode))
        {
            self.connection
                .request(
                    "session/set_mode",
                    json!({ "sessionId": id, "modeId": mode }),
                )
                .await?;
        }
        self.session_id.set(id).ok();
        Ok(())
    }

    async fn door(&self) -> Result<Value, RpcError> {
        let core = self.hosted.core();
        let id = self.hosted.id();
        let token = core
            .upstream
            .issue_token(&self.hosted.who, id)
            .await
            .map_err(to_rpc)?;
        Ok(json!({
            "type": "http",
            "name": DOOR,
            "url": format!("{}/session/{id}/mcp", self.gateway_url.as_ref().unwrap_or(&core.url)),
            "headers": [{ "name": "Authorization", "value": format!("Bearer {token}") }],
        }))
    }
}

/// Agents turn a server's punctuation into `_` in the names of its tools.
fn looks_like_door(server: &str) -> bool {
    let normal = server.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    format!("{normal}__").starts_with(&format!("{DOOR}__"))
}
