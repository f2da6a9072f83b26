//! A real ACP agent behind each hosted session, and the relay that decides its tool calls.
//!
//! A session's prompts wait in a `queue`. Each becomes a `turn`, which starts the session's `agent`
//! if none runs. What the agent sends back goes to `updates`, `permissions`, the `editor` or
//! `pass_through`, and its MCP calls to the `door`.

mod agent;
mod attachments;
mod calls;
mod commands;
mod connection;
pub mod content;
mod conversation;
pub mod door;
pub mod editor;
mod launch;
mod launchers;
mod pass_through;
mod permissions;
pub mod queue;
pub mod turn;
mod updates;

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol::{Error as RpcError, ErrorCode as RpcCode};
use arc_swap::ArcSwap;
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use skillgate_api::events::EventData;
use skillgate_config::{Commit, LiveConfig};
use skillgate_core::{Core, is_hosted};
use skillgate_proto::policy::v1::{Session, Workspace};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::{
    agent::Agent,
    editor::Editors,
    launchers::{Launcher, Launchers},
    queue::Queue,
    turn::Turn,
};
use super::{Context, toolsets::Toolsets};
use crate::{
    auth::Authenticated,
    error::{Error, Result, StartError},
    live::{Address, Live, events::Event, leases::Processes, store::SessionKey},
};

pub struct Relay {
    pub context: Context,
    toolsets: Arc<Toolsets>,
    launchers: ArcSwap<Launchers>,
    sessions: Arc<HostedSessions>,
    editors: Editors,
    processes: Arc<Semaphore>,
}

/// The sessions that have been prompted on this gateway.
#[derive(Default)]
pub struct HostedSessions(Mutex<HashMap<SessionKey, Arc<Hosted>>>);

impl HostedSessions {
    fn get(&self, key: &SessionKey) -> Option<Arc<Hosted>> {
        self.0.lock().get(key).cloned()
    }

    fn find(&self, tenant: &str, session: &Session) -> Option<Arc<Hosted>> {
        self.get(&SessionKey::new(tenant, &session.instance))
    }
}

#[async_trait]
impl Processes for HostedSessions {
    fn has_agent(&self, key: &SessionKey) -> bool {
        self.get(key)
            .is_some_and(|hosted| !hosted.agent.try_lock().is_ok_and(|agent| agent.is_none()))
    }

    async fn halt(&self, key: &SessionKey) {
        let Some(hosted) = self.get(key) else { return };
        hosted.cancel_every_turn();
        let agent = hosted.agent.lock().await.clone();
        if let Some(agent) = agent {
            agent.stopping.cancel();
            agent.gone.cancelled().await;
        }
    }
}

/// A fork skill's child session, with a credential for that session only.
#[derive(Clone)]
pub struct ForkSession {
    who: Authenticated,
    session: Session,
}

/// A session's state here, from its first prompt to its end. It outlives agent processes.
pub struct Hosted {
    relay: Arc<Relay>,
    /// The agent's credential, which is good for this session only.
    who: Authenticated,
    session: Session,
    launcher: Arc<Launcher>,
    ended: CancellationToken,
    queue: Mutex<Queue>,
    /// Held while a prompt joins the queue, which takes a call to the store.
    admission: tokio::sync::Mutex<()>,
    /// Locked while an agent starts, or is stopped for being idle.
    agent: tokio::sync::Mutex<Option<Arc<Agent>>>,
    /// Answers of fork skills, to send with the next prompt.
    reports: Mutex<Vec<String>>,
}

impl Relay {
    pub fn new(
        context: Context,
        config: &LiveConfig,
        sessions: Arc<HostedSessions>,
        toolsets: Arc<Toolsets>,
    ) -> Result<Arc<Self>, StartError> {
        let first = config.get();
        let relay = Arc::new(Self {
            context,
            toolsets,
            launchers: ArcSwap::from_pointee(launchers::of(&first)?),
            sessions,
            editors: Editors::default(),
            processes: Arc::new(Semaphore::new(first.hosting.max_agents)),
        });
        config.follow(&relay, |relay, config| {
            let launchers = Arc::new(launchers::of(config)?);
            Ok::<Commit, StartError>(Box::new(move || relay.launchers.store(launchers)))
        });
        Ok(relay)
    }

    /// Each agent that can be run, for the start-up message. Arguments may hold keys, so they are
    /// left out.
    pub fn describe_agents(&self) -> Vec<String> {
        self.launchers
            .load()
            .iter()
            .map(|(name, launcher)| {
                format!(
                    "{name}: {} (profile {})",
                    launcher.program, launcher.profile.name
                )
            })
            .collect()
    }

    pub fn hosts_agents(&self) -> bool {
        !self.launchers.load().is_empty()
    }

    fn launcher_of(&self, session: &Session) -> Result<Arc<Launcher>> {
        if !is_hosted(session) {
            return Err(Error::NotHosted);
        }
        let config = self.context.core.config();
        // A policy service that runs apart does not know of `--agent`, and so names none.
        let name = Some(session.agent.as_str())
            .filter(|name| !name.is_empty())
            .or(config.default_agent());
        name.and_then(|name| self.launchers.load().get(name).cloned())
            .ok_or(Error::NoAgent)
    }

    fn hosted(self: &Arc<Self>, who: &Authenticated, session: &Session) -> Result<Arc<Hosted>> {
        let launcher = self.launcher_of(session)?;
        let tenant = who.tenant();
        let who = who.as_agent_of(session)?.through(skillgate_wire::Door::Acp);
        let key = SessionKey::new(tenant, &session.instance);
        let mut sessions = self.sessions.0.lock();
        let hosted = sessions.entry(key.clone()).or_insert_with(|| {
            let ended = self.context.live.lifetimes.ended(tenant, session);
            let relay = Arc::clone(self);
            let ending = ended.clone();
            tokio::spawn(async move {
                ending.cancelled().await;
                relay.sessions.0.lock().remove(&key);
            });
            Arc::new(Hosted {
                relay: Arc::clone(self),
                who,
                session: session.clone(),
                launcher,
                ended,
                queue: Mutex::default(),
                admission: tokio::sync::Mutex::default(),
                agent: tokio::sync::Mutex::default(),
                reports: Mutex::default(),
            })
        });
        Ok(Arc::clone(hosted))
    }
}

impl Hosted {
    fn id(&self) -> &str {
        &self.session.id
    }

    fn workspace(&self) -> Result<&Workspace> {
        self.session.workspace.as_ref().ok_or(Error::NotHosted)
    }

    fn cwd(&self) -> &str {
        self.workspace().map_or("/", |workspace| &workspace.cwd)
    }

    fn core(&self) -> &Core {
        &self.relay.context.core
    }

    fn live(&self) -> &Live {
        &self.relay.context.live
    }

    /// Counts the model's tokens that an update or an answer of the agent reports.
    async fn count_tokens(&self, message: &Value) {
        let tokens = self.launcher.profile.tokens.read(message);
        self.relay
            .context
            .usage
            .add_tokens(self.who.tenant(), tokens)
            .await;
    }

    fn event(data: EventData, turn: Option<&Turn>) -> Event {
        Event {
            data,
            prompt_id: turn.map(|turn| turn.id.clone()),
            originator: turn.and_then(|turn| turn.originator.clone()),
        }
    }

    /// A failure is only logged, since no decision depends on events.
    async fn publish(&self, data: EventData, turn: Option<&Turn>) {
        let kind = data.kind();
        let event = Self::event(data, turn);
        let events = &self.live().events;
        if let Err(fault) = events
            .publish(self.who.tenant(), &Address::of(&self.session), event)
            .await
            && !self.ended.is_cancelled()
        {
            tracing::warn!(%fault, session = self.id(), kind, "cannot publish an event");
        }
    }
}

fn text_at<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

/// Empty unless the value is an array.
fn items_at<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

/// Sets a member, if `object` is one.
fn set(object: &mut Value, name: &str, value: Value) {
    if let Value::Object(members) = object {
        members.insert(name.to_owned(), value);
    }
}

fn truncate(text: &str, max_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(max_bytes))
        .unwrap_or_default()
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// `kind` is a stable tag for clients.
fn failure(kind: &str, message: impl Into<String>) -> RpcError {
    RpcError::new(RpcCode::INTERNAL_ERROR, message).data(json!({ "errorKind": kind }))
}

fn refusal(kind: &str, message: impl Into<String>) -> RpcError {
    RpcError::new(RpcCode::INVALID_PARAMS, message).data(json!({ "errorKind": kind }))
}
