//! The ACP client whose files and terminals an agent may use, once each use is checked.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use skillgate_proto::policy::v1::{Call, Decision, Override, Session};
use skillgate_wire::{Fault, convert::new_call};

use super::{
    Relay, RpcError, agent::Agent, calls::Permit, failure, pass_through::renamed, refusal, set,
    text_at,
};
use crate::{error::to_rpc, hosted::rpc::Reply, live::store::SessionKey};

const MAX_TERMINALS: usize = 256;

#[async_trait]
pub trait Editor: Send + Sync {
    /// Its `clientCapabilities`.
    fn capabilities(&self) -> Value;
    /// The MCP servers that it wants the agent to have. Only an editor on this machine may name
    /// any.
    fn mcp_servers(&self) -> Vec<Value>;
    async fn request(&self, method: &str, params: Value) -> Reply;
    async fn notify(&self, method: &str, params: Value);
}

/// For each session, the newest comes last.
pub type Editors = Arc<Mutex<HashMap<SessionKey, Vec<Arc<dyn Editor>>>>>;

/// Dropping it detaches the editor.
pub struct AttachedEditor {
    editors: Editors,
    key: SessionKey,
    editor: Arc<dyn Editor>,
}

impl Drop for AttachedEditor {
    fn drop(&mut self) {
        let mut editors = self.editors.lock();
        let mut attached = editors.remove(&self.key).unwrap_or_default();
        attached.retain(|editor| !Arc::ptr_eq(editor, &self.editor));
        if !attached.is_empty() {
            editors.insert(self.key.clone(), attached);
        }
    }
}

impl Relay {
    /// The editor that was attached last serves the agent.
    pub fn attach_editor(
        &self,
        tenant: &str,
        session: &Session,
        editor: Arc<dyn Editor>,
    ) -> AttachedEditor {
        let editors = self.editors.clone();
        let key = SessionKey::new(tenant, &session.instance);
        editors
            .lock()
            .entry(key.clone())
            .or_default()
            .push(editor.clone());
        AttachedEditor {
            editors,
            key,
            editor,
        }
    }
}

impl Agent {
    pub fn editor(&self) -> Option<Arc<dyn Editor>> {
        let hosted = &self.hosted;
        let key = SessionKey::new(hosted.who.tenant(), &hosted.session.instance);
        hosted.relay.editors.lock().get(&key)?.last().cloned()
    }

    /// Only files and terminals, which the relay checks. Other capabilities change how an agent
    /// names its calls and asks for them.
    pub fn editor_capabilities(&self) -> Value {
        json!({
            "fs": {
                "readTextFile": self.offers("/fs/readTextFile"),
                "writeTextFile": self.offers("/fs/writeTextFile"),
            },
            "terminal": self.offers("/terminal"),
        })
    }

    fn offers(&self, capability: &str) -> bool {
        self.editor().is_some_and(|editor| {
            editor.capabilities().pointer(capability) == Some(&Value::Bool(true))
        })
    }

    pub async fn ask_editor(&self, method: &str, params: Value) -> Reply {
        let editor = self.editor().ok_or_else(RpcError::method_not_found)?;
        let asking = editor.request(method, renamed(params, self.hosted.id()));
        let answer = self
            .stopping
            .run_until_cancelled(asking)
            .await
            .ok_or_else(RpcError::request_cancelled)??;
        Ok(renamed(
            answer,
            self.session_id.get().map_or("", String::as_str),
        ))
    }

    pub async fn use_file(&self, method: &str, params: Value) -> Reply {
        let writes = method == "fs/write_text_file";
        if !self.offers(if writes {
            "/fs/writeTextFile"
        } else {
            "/fs/readTextFile"
        }) {
            return Err(RpcError::method_not_found());
        }
        let path = text_at(&params, "/path").filter(|path| path.starts_with('/'));
        let path =
            path.ok_or_else(|| refusal("invalid_request", "`path` must be an absolute path"))?;
        let mut input = json!({ "file_path": path });
        if writes && let Some(content) = params.get("content") {
            set(&mut input, "content", content.clone());
        }
        let call = new_call(if writes { "Write" } else { "Read" }, &input);
        self.authorize(call, |permit| {
            permit.path.as_deref() == Some(path) && (permit.writes || !writes)
        })
        .await?;
        self.ask_editor(method, params).await
    }

    pub async fn open_terminal(&self, mut params: Value) -> Reply {
        if !self.offers("/terminal") {
            return Err(RpcError::method_not_found());
        }
        if self.terminals.lock().len() >= MAX_TERMINALS {
            return Err(failure(
                "limit_exceeded",
                format!("{MAX_TERMINALS} terminals are open already; release some"),
            ));
        }
        let terminal = Terminal::deserialize(&params)
            .map_err(|error| refusal("invalid_request", error.to_string()))?;
        let line = terminal.line().map_err(to_rpc)?;
        let cwd = terminal.cwd.as_deref().unwrap_or(self.hosted.cwd());
        let in_own_cwd = cwd == self.hosted.cwd();
        let mut input = json!({ "command": line });
        if !in_own_cwd {
            set(&mut input, "cwd", json!(cwd));
        }
        self.authorize(new_call("Bash", &input), |permit| {
            in_own_cwd && permit.command.as_ref() == Some(&line)
        })
        .await?;
        // The editor's default folder may not be the one that was checked.
        set(&mut params, "cwd", json!(cwd));
        let opened = self.ask_editor("terminal/create", params).await?;
        self.terminals
            .lock()
            .extend(text_at(&opened, "/terminalId").map(str::to_owned));
        Ok(opened)
    }

    pub async fn use_terminal(&self, method: &str, params: Value) -> Reply {
        let id = text_at(&params, "/terminalId").unwrap_or_default();
        let is_own = match method {
            "terminal/release" => self.terminals.lock().remove(id),
            _ => self.terminals.lock().contains(id),
        };
        if !is_own {
            return Err(refusal(
                "invalid_request",
                "this agent has no such terminal",
            ));
        }
        self.ask_editor(method, params).await
    }

    /// Checks a use of the editor. An ask is skipped if `serves` matches a running tool call that
    /// was allowed. A deny still holds.
    async fn authorize(
        &self,
        call: Call,
        serves: impl Fn(&Permit) -> bool,
    ) -> Result<(), RpcError> {
        let decider = self.decider();
        let approved = Override {
            decision: Decision::Ask.into(),
            answer: Decision::Allow.into(),
            reason: "but it serves a tool call that has just been allowed".to_owned(),
            ..Override::default()
        };
        let overrides = Vec::from_iter(self.calls.lock().any_running(serves).then_some(approved));
        decider.decide(call, overrides, None).await.map(drop)
    }
}

#[derive(Deserialize)]
struct Terminal {
    command: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    cwd: Option<String>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

impl Terminal {
    /// The equivalent shell command line. Editors pass a command without arguments to a shell.
    fn line(&self) -> Result<String, Fault> {
        let quote = |word: &str| {
            shlex::try_quote(word)
                .map(String::from)
                .map_err(|error| Fault::invalid(error.to_string()))
        };
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let mut words = Vec::new();
        for Variable { name, value } in self.env.iter().flatten() {
            if !is_name(name) {
                return Err(Fault::invalid(
                    "a variable's name is letters, digits and `_`",
                ));
            }
            words.push(format!("{name}={}", quote(value)?));
        }
        let args = self.args.as_deref().unwrap_or_default();
        words.push(if args.is_empty() {
            self.command.clone()
        } else {
            quote(&self.command)?
        });
        for arg in args {
            words.push(quote(arg)?);
        }
        Ok(words.join(" "))
    }
}
