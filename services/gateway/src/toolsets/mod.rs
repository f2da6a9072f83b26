//! The MCP servers that sessions use. Each session has its own, which start when it first needs them.

mod calls;
mod connection;
mod failure;
mod limits;
mod listing;
mod names;
mod slot;
mod transport;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;
use rmcp::model::Implementation;
use skillgate_proto::policy::v1::Session;
use tokio::sync::Semaphore;

pub use self::{
    calls::CallError,
    names::{LIST_SKILLS, RUN_SKILL},
};
use self::{
    failure::Failure,
    slot::{Room, Slot},
    transport::Recipe,
};
use crate::Gateway;

/// How Skillgate introduces itself to MCP clients and servers.
pub fn implementation() -> Implementation {
    Implementation::new("skillgate", env!("CARGO_PKG_VERSION"))
}

pub struct Toolsets {
    /// By tenant and session instance.
    sessions: Arc<Mutex<HashMap<(String, String), Held>>>,
    room_by_tenant: Mutex<HashMap<String, Arc<Semaphore>>>,
    room: Arc<Semaphore>,
}

#[derive(Default)]
struct Held {
    slots: HashMap<String, Arc<Slot>>,
    logged_clashes: HashSet<String>,
}

impl Toolsets {
    pub fn new() -> Self {
        let room = Arc::new(Semaphore::new(limits::RUNNING));
        Self { sessions: Arc::default(), room_by_tenant: Mutex::default(), room }
    }

    fn room_of(&self, tenant: &str) -> Room {
        let mut rooms = self.room_by_tenant.lock();
        let room = rooms.entry(tenant.to_owned()).or_insert_with(|| Semaphore::new(limits::RUNNING_PER_TENANT).into());
        Room { in_tenant: Arc::clone(room), in_gateway: Arc::clone(&self.room) }
    }

    fn log_clash_once(&self, tenant: &str, session: &Session, clash: &str) {
        let mut sessions = self.sessions.lock();
        let held = sessions.get_mut(&(tenant.to_owned(), session.instance.clone()));
        if held.is_some_and(|held| held.logged_clashes.insert(clash.to_owned())) {
            tracing::warn!(session = session.id, clash, "two toolsets have a tool of one name");
        }
    }
}

impl Gateway {
    /// The session's toolsets, in the order in which they win a name. This starts none.
    fn slots(&self, tenant: &str, session: &Session) -> Vec<Arc<Slot>> {
        if session.toolsets.is_empty() {
            return Vec::new();
        }
        // An external session's own paths are its caller's word, and mean nothing on this disk.
        let folder = self.workspaces.root(tenant).map(PathBuf::from);
        let ended = self.session_ended(tenant, session);
        let mut sessions = self.toolsets.sessions.lock();
        let held = sessions.entry((tenant.to_owned(), session.instance.clone())).or_insert_with_key(|key| {
            let (sessions, key, ended) = (Arc::clone(&self.toolsets.sessions), key.clone(), ended.clone());
            tokio::spawn(async move {
                ended.cancelled().await;
                sessions.lock().remove(&key);
            });
            Held::default()
        });
        let config = self.config();
        // A toolset that a reload has changed, removed or left in a former workspace stops once its calls have ended.
        held.slots.retain(|name, slot| {
            config.toolsets.get(name) == Some(&slot.recipe.toolset) && slot.recipe.folder == folder
        });
        let slot = |name: &String| {
            let toolset = config.toolsets.get(name)?;
            let slot = held.slots.entry(name.clone()).or_insert_with(|| {
                let recipe = Recipe {
                    toolset: toolset.clone(),
                    tenant: tenant.to_owned(),
                    folder: folder.clone(),
                    quotas: Arc::clone(&self.quotas),
                    runner: Arc::clone(&self.runner),
                };
                let span = tracing::info_span!(parent: None, "toolset", tenant, session = session.id, name);
                Arc::new(Slot::new(name, recipe, self.toolsets.room_of(tenant), ended.clone(), span))
            });
            Some(Arc::clone(slot))
        };
        session.toolsets.iter().filter_map(slot).collect()
    }
}
