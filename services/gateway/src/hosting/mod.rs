//! A real ACP agent behind each hosted session, and the relay that decides its tool calls.
//!
//! A session's prompts wait in a `queue`. Each becomes a `turn`, which starts the session's `agent` if none runs. What
//! the agent sends back goes to `updates`, `permissions`, the `editor` or `pass_through`, and its
//! MCP calls to the `door`.

mod agent;
mod attachments;
mod calls;
mod commands;
mod connection;
mod door;
mod editor;
mod launch;
mod pass_through;
mod permissions;
mod profile;
mod queue;
mod recipes;
mod turn;
mod updates;

use std::{collections::HashMap, sync::Arc};

pub use agent_client_protocol::Error as RpcError;
use agent_client_protocol::ErrorCode as RpcCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use skillgate_config::Config;
use skillgate_proto::policy::v1::Session;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::{agent::Agent, editor::Editors, launch::Recipe, queue::Queue, turn::Turn};
pub use self::{
    door::HostedCaller,
    editor::{AttachedEditor, Editor},
    queue::MAX_PENDING_PROMPTS,
    turn::Prompt,
};
use crate::{
    Gateway,
    auth::Authenticated,
    error::{Error, StartError},
    events::Event,
    hub,
    store::SessionKey,
};

pub struct Hosting {
    pub recipes: recipes::Recipes,
    /// By tenant and session instance.
    sessions: Mutex<HashMap<(String, String), Arc<Hosted>>>,
    editors: Editors,
    processes: Arc<Semaphore>,
}

impl Hosting {
    pub fn new(config: &Config) -> Result<Self, StartError> {
        Ok(Self {
            recipes: recipes::Recipes::new(config)?,
            sessions: Mutex::default(),
            editors: Editors::default(),
            processes: Arc::new(Semaphore::new(config.hosting.max_agents)),
        })
    }

    fn find(&self, tenant: &str, session: &Session) -> Option<Arc<Hosted>> {
        self.sessions.lock().get(&key(tenant, session)).cloned()
    }

    fn find_by(&self, key: &SessionKey) -> Option<Arc<Hosted>> {
        self.sessions.lock().get(&(key.tenant.clone(), key.instance.clone())).cloned()
    }

    /// Whether the session's agent runs here, or is being started.
    pub fn has_agent(&self, key: &SessionKey) -> bool {
        self.find_by(key).is_some_and(|hosted| !hosted.agent.try_lock().is_ok_and(|agent| agent.is_none()))
    }

    /// Ends the session's turns and its agent here. The conversation is kept, in case the session comes back.
    pub async fn halt(&self, key: &SessionKey) {
        let Some(hosted) = self.find_by(key) else { return };
        hosted.cancel_every_turn();
        let agent = hosted.agent.lock().await.clone();
        if let Some(agent) = agent {
            agent.stopping.cancel();
            agent.gone.cancelled().await;
        }
    }
}

fn key(tenant: &str, session: &Session) -> (String, String) {
    (tenant.to_owned(), session.instance.clone())
}

/// A session, with the credential of an agent that may use it alone.
#[derive(Clone)]
struct Seat {
    who: Authenticated,
    session: Session,
}

/// What this gateway keeps of a session from its first prompt to its end. Agent processes come and go.
struct Hosted {
    gateway: Arc<Gateway>,
    seat: Seat,
    recipe: Arc<Recipe>,
    ended: CancellationToken,
    queue: Mutex<Queue>,
    /// Held while a prompt joins the queue, which takes a call to the store.
    admission: tokio::sync::Mutex<()>,
    /// Held while an agent starts, or is taken away for being idle.
    agent: tokio::sync::Mutex<Option<Arc<Agent>>>,
    /// The last agent's own id for the session, so that the next can load the conversation.
    conversation: Mutex<Option<String>>,
    /// The answers of fork skills that the agent has not been told yet.
    reports: Mutex<Vec<String>>,
    /// Its agents' home in the sandbox, where they keep that conversation.
    scratch: Arc<crate::sandbox::Scratch>,
}

impl Gateway {
    /// Each agent that can be run, for the start-up message. Arguments may hold keys, so they are left out.
    pub fn describe_agents(&self) -> Vec<String> {
        self.hosting.recipes.all().iter().map(|(name, recipe)| format!("{name}: {recipe}")).collect()
    }

    pub(crate) fn hosts_agents(&self) -> bool {
        !self.hosting.recipes.all().is_empty()
    }

    fn recipe_of(&self, session: &Session) -> Result<Arc<Recipe>, Error> {
        if !hub::is_hosted(session) {
            return Err(Error::NotHosted);
        }
        let config = self.config();
        // A policy service that runs apart does not know of `--agent`, and so names none.
        let name = Some(session.agent.as_str()).filter(|name| !name.is_empty()).or(config.default_agent());
        name.and_then(|name| self.hosting.recipes.all().get(name).cloned()).ok_or(Error::NoAgent)
    }

    fn hosted(self: &Arc<Self>, who: &Authenticated, session: &Session) -> Result<Arc<Hosted>, Error> {
        let recipe = self.recipe_of(session)?;
        let seat = Seat { who: who.as_agent_of(session)?.through(skillgate_wire::Door::Acp), session: session.clone() };
        let key = key(who.tenant(), session);
        let mut sessions = self.hosting.sessions.lock();
        let hosted = sessions.entry(key.clone()).or_insert_with(|| {
            let ended = self.session_ended(who.tenant(), session);
            let (gateway, ending) = (Arc::clone(self), ended.clone());
            tokio::spawn(async move {
                ending.cancelled().await;
                gateway.hosting.sessions.lock().remove(&key);
            });
            Arc::new(Hosted {
                gateway: Arc::clone(self),
                seat,
                recipe,
                ended,
                queue: Mutex::default(),
                admission: tokio::sync::Mutex::default(),
                agent: tokio::sync::Mutex::default(),
                conversation: Mutex::default(),
                reports: Mutex::default(),
                scratch: Arc::default(),
            })
        });
        Ok(Arc::clone(hosted))
    }
}

impl Hosted {
    fn id(&self) -> &str {
        &self.seat.session.id
    }

    fn cwd(&self) -> &str {
        self.seat.session.workspace.as_ref().map_or("/", |workspace| &workspace.cwd)
    }

    /// `data` gains the session's id.
    fn event(&self, kind: &str, mut data: Value, turn: Option<&Turn>) -> Event {
        set(&mut data, "sessionId", json!(self.id()));
        let (prompt_id, originator) = (turn.map(|turn| turn.id.clone()), turn.and_then(|turn| turn.originator.clone()));
        Event { kind: kind.to_owned(), data, prompt_id, originator }
    }

    /// An event that the store refuses is lost, which no decision depends on.
    async fn publish(&self, kind: &str, data: Value, turn: Option<&Turn>) {
        let event = self.event(kind, data, turn);
        if let Err(fault) = self.gateway.publish(self.seat.who.tenant(), &self.seat.session, event).await
            && !self.ended.is_cancelled()
        {
            tracing::warn!(%fault, session = self.id(), kind, "cannot publish an event");
        }
    }
}

/// The string at a JSON pointer.
fn text_at<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

/// The items of the list at a JSON pointer. Anything else has none.
fn items_at<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Sets a member, if `object` is one.
fn set(object: &mut Value, name: &str, value: Value) {
    if let Value::Object(members) = object {
        members.insert(name.to_owned(), value);
    }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// A failure of the relay's own. `kind` is a stable tag.
fn failure(kind: &str, message: impl Into<String>) -> RpcError {
    RpcError::new(RpcCode::INTERNAL_ERROR, message).data(json!({ "errorKind": kind }))
}

fn refusal(kind: &str, message: impl Into<String>) -> RpcError {
    RpcError::new(RpcCode::INVALID_PARAMS, message).data(json!({ "errorKind": kind }))
}

fn to_rpc(error: impl Into<Error>) -> RpcError {
    let error = error.into();
    let (status, kind) = error.status_and_code();
    if status.is_client_error() { refusal(kind, error.to_string()) } else { failure(kind, error.to_string()) }
}
