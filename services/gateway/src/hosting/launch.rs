//! Starts an agent's process, with the settings that make it ask, and opens its session.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use serde_json::{Value, json};
use skillgate_proto::policy::v1::IssueSessionTokenRequest;
use tempfile::TempDir;
use tokio::sync::OwnedSemaphorePermit;
use tonic::Request;

use super::{Hosted, RpcError, agent::Agent, failure, profile::Profile, set, text_at, to_rpc};
use crate::{
    error::StartError,
    runner::{Launch, Owner, Process},
};

/// The name under which an agent knows the session's MCP door.
pub const DOOR: &str = "skillgate";

const PROTOCOL_VERSION: u64 = 1;

/// How to run one configured agent.
pub struct Recipe {
    program: String,
    args: Vec<String>,
    env: Vec<String>,
    pub profile: Profile,
}

impl Recipe {
    pub fn new(agent: &skillgate_config::Agent) -> Result<Self, StartError> {
        let profile = Profile::choose(agent.profile.as_ref(), &agent.command)?;
        let env = profile.env.iter().chain(&agent.env).cloned().collect();
        let mut words = agent.command.iter().cloned();
        Ok(Self { program: words.next().unwrap_or_default(), args: words.collect(), env, profile })
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (profile {})", self.program, self.profile.name)
    }
}

/// An agent's process, with what must last as long as it does.
pub struct Running {
    pub process: Process,
    _settings: Option<TempDir>,
    _slot: OwnedSemaphorePermit,
}

impl Hosted {
    /// The session's agent, which is started if none runs. Dropping the future ends one that is still starting.
    pub(super) async fn agent(self: &Arc<Self>) -> Result<Arc<Agent>, RpcError> {
        let mut current = self.agent.lock().await;
        if let Some(agent) = current.as_ref().filter(|agent| !agent.stopping.is_cancelled()) {
            agent.note_use();
            return Ok(Arc::clone(agent));
        }
        if let Some(previous) = current.take() {
            previous.gone.cancelled().await;
        }
        let agent = Agent::supervise(self, self.spawn()?)?;
        let unready = agent.stopping.clone().drop_guard();
        let limit = self.gateway.config().hosting.start_timeout;
        let too_slow = |_| {
            let limit = humantime::format_duration(limit);
            let message = format!("the agent did not open a session within {limit}; does its command speak ACP?");
            failure("agent_start_timeout", message)
        };
        tokio::time::timeout(limit, agent.open_session()).await.map_err(too_slow)??;
        unready.disarm();
        agent.note_use();
        *current = Some(Arc::clone(&agent));
        Ok(agent)
    }

    fn spawn(&self) -> Result<Running, RpcError> {
        let Recipe { program, args, env, profile } = &*self.next_recipe().map_err(super::to_rpc)?;
        let slot = Arc::clone(&self.gateway.hosting.processes).try_acquire_owned().map_err(|_| {
            let limit = self.gateway.config().hosting.max_agents;
            let message =
                format!("the gateway runs {limit} agents already; close a session, or raise `hosting.max_agents`");
            failure("agent_limit_exceeded", message)
        })?;
        let (config, tenant) = (self.gateway.config(), self.seat.who.tenant());
        let owner = &Owner::new(&self.gateway.quotas, tenant, Path::new(self.root()), Arc::clone(&self.scratch))
            .map_err(to_rpc)?;
        let start = || {
            let fixed = profile.set_env.iter().map(|(name, value)| format!("{name}={value}"));
            let mut env: Vec<_> = env.iter().chain(config.tenant(tenant).env.keys()).cloned().chain(fixed).collect();
            let mut settings = None;
            if let Some(file) = &profile.settings_file {
                let path = settings.insert(self.folder_outside_workspace()?).path().join("settings.json");
                fs::write(&path, file.content.to_string())?;
                env.push(format!("{}={}", file.variable, path.display()));
            }
            let (stdin, stdout, stderr) = (Stdio::piped(), Stdio::piped(), Stdio::piped());
            let (cwd, reads) = (Path::new(self.cwd()), settings.as_ref().map(TempDir::path));
            let launch = Launch { owner, program, args, cwd, env: &env, reads, stdin, stdout, stderr };
            io::Result::Ok(Running { process: self.gateway.runner.start(launch)?, _settings: settings, _slot: slot })
        };
        start().map_err(|cause| failure("agent_start_failed", format!("cannot start the agent `{program}`: {cause}")))
    }

    fn root(&self) -> &str {
        self.seat.session.workspace.as_ref().map_or("/", |workspace| &workspace.root)
    }

    /// Inside the workspace, the agent could edit its own settings with no rule.
    fn folder_outside_workspace(&self) -> io::Result<TempDir> {
        let root = self.root();
        let candidates = [std::env::temp_dir(), PathBuf::from("/tmp"), PathBuf::from("/var/tmp")];
        let parent = candidates.iter().filter_map(|path| path.canonicalize().ok()).find(|path| !path.starts_with(root));
        let parent = parent.ok_or_else(|| io::Error::other("its settings need a TMPDIR outside the workspace"))?;
        tempfile::Builder::new().prefix("skillgate-agent-").tempdir_in(parent)
    }
}

impl Agent {
    async fn open_session(&self) -> Result<(), RpcError> {
        let (hosted, editor) = (&self.hosted, self.editor());
        let hello = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": self.editor_capabilities(),
            "clientInfo": { "name": "skillgate", "version": env!("CARGO_PKG_VERSION") },
        });
        let greeting = self.connection.request("initialize", hello).await?;
        if greeting.get("protocolVersion") != Some(&json!(PROTOCOL_VERSION)) {
            return Err(failure("agent_start_failed", format!("the agent does not speak ACP {PROTOCOL_VERSION}")));
        }
        let can =
            |pointer: &str| greeting.pointer(&format!("/agentCapabilities/{pointer}")) == Some(&Value::Bool(true));

        // Some agents list their commands late, or never.
        hosted.show(self.commands_with(&Value::Null).await, None, None).await;

        let mut servers = editor.map(|editor| editor.mcp_servers()).unwrap_or_default();
        // The door's tools are left for the door to check, so no other server's may look like them.
        servers.retain(|server| text_at(server, "/name").is_some_and(|name| !looks_like_door(name)));
        if can("mcpCapabilities/http") {
            servers.push(self.door().await?);
            self.has_door.set(()).ok();
        }
        let mut params = json!({ "cwd": hosted.cwd(), "mcpServers": servers });
        if let Some(meta) = &self.profile().session_meta {
            set(&mut params, "_meta", meta.clone());
        }

        let earlier = hosted.conversation.lock().take().filter(|_| can("loadSession"));
        let opened = match self.load(earlier, params.clone()).await {
            Some(loaded) => loaded,
            None => self.connection.request("session/new", params).await?,
        };
        let id = text_at(&opened, "/sessionId");
        let id = id.ok_or_else(|| failure("agent_start_failed", "the agent gave its session no id"))?;
        if let Some(mode) =
            self.profile().modes.first().filter(|mode| text_at(&opened, "/modes/currentModeId") != Some(mode))
        {
            self.connection.request("session/set_mode", json!({ "sessionId": id, "modeId": mode })).await?;
        }
        *hosted.conversation.lock() = Some(id.to_owned());
        self.session_id.set(id.to_owned()).ok();
        Ok(())
    }

    async fn load(&self, earlier: Option<String>, mut params: Value) -> Option<Value> {
        let id = json!(earlier?);
        set(&mut params, "sessionId", id.clone());
        let loaded = self.connection.request("session/load", params).await.ok()?;
        Some(json!({ "sessionId": id, "modes": loaded.get("modes") }))
    }

    async fn door(&self) -> Result<Value, RpcError> {
        let Hosted { gateway, seat, .. } = &*self.hosted;
        let request = IssueSessionTokenRequest { caller: seat.who.caller(), session_id: seat.session.id.clone() };
        let issued =
            gateway.upstream.policy.sessions.issue_session_token(Request::new(request)).await.map_err(to_rpc)?;
        Ok(json!({
            "type": "http",
            "name": DOOR,
            "url": format!("{}/session/{}/mcp", gateway.url(), seat.session.id),
            "headers": [{ "name": "Authorization", "value": format!("Bearer {}", issued.into_inner().token) }],
        }))
    }
}

/// Agents turn a server's punctuation into `_` in the names of its tools.
fn looks_like_door(server: &str) -> bool {
    let normal = server.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    format!("{normal}__").starts_with(&format!("{DOOR}__"))
}
