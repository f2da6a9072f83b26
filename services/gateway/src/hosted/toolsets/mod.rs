//! The MCP servers that sessions use. Each session has its own, which start when it first needs
//! them.

mod calls;
mod changes;
mod client;
mod failure;
mod instance;
mod limits;
mod listing;
mod names;
mod transport;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use rmcp::model::Implementation;
use skillgate_proto::policy::v1::{Session, Workspace};
use skillgate_runner::own_volume;
use tokio::sync::Semaphore;

pub use self::{
    calls::CallError,
    names::{LIST_SKILLS, RUN_SKILL},
};
use self::{
    failure::Failure,
    instance::{Capacity, Instance},
    transport::Connector,
};
use super::Context;
use crate::live::store::SessionKey;

/// How Skillgate introduces itself to MCP clients and servers.
pub fn implementation() -> Implementation {
    Implementation::new("skillgate", env!("CARGO_PKG_VERSION"))
}

pub struct Toolsets {
    context: Context,
    sessions: Arc<Mutex<HashMap<SessionKey, SessionToolsets>>>,
    capacity_by_tenant: Mutex<HashMap<String, Arc<Semaphore>>>,
    capacity: Arc<Semaphore>,
}

#[derive(Default)]
struct SessionToolsets {
    instances: HashMap<String, Arc<Instance>>,
    logged_clashes: HashSet<String>,
}

impl Toolsets {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            sessions: Arc::default(),
            capacity_by_tenant: Mutex::default(),
            capacity: Arc::new(Semaphore::new(limits::RUNNING)),
        }
    }

    fn capacity_of(&self, tenant: &str) -> Capacity {
        let mut capacities = self.capacity_by_tenant.lock();
        let capacity = capacities
            .entry(tenant.to_owned())
            .or_insert_with(|| Semaphore::new(limits::RUNNING_PER_TENANT).into());
        Capacity {
            in_tenant: Arc::clone(capacity),
            in_gateway: self.capacity.clone(),
        }
    }

    fn log_clash_once(&self, tenant: &str, session: &Session, clash: &str) {
        let mut sessions = self.sessions.lock();
        let held = sessions.get_mut(&SessionKey::new(tenant, &session.instance));
        if held.is_some_and(|held| held.logged_clashes.insert(clash.to_owned())) {
            tracing::warn!(
                session = session.id,
                clash,
                "two toolsets have a tool of one name"
            );
        }
    }

    /// The session's toolsets, in order of precedence. This starts none.
    fn instances(&self, tenant: &str, session: &Session) -> Vec<Arc<Instance>> {
        if session.toolsets.is_empty() {
            return Vec::new();
        }
        // Not just any session's paths: an external one's are unverified, and on another disk.
        let own = session
            .workspace
            .as_ref()
            .filter(|it| own_volume(it).is_some());
        let workspace = own.cloned().or_else(|| {
            let root = self.context.core.runner.root(tenant)?;
            Some(Workspace {
                root,
                ..Workspace::default()
            })
        });
        let workspace = workspace.map(|it| Workspace {
            cwd: it.root.clone(),
            ..it
        });
        let ended = self.context.live.lifetimes.ended(tenant, session);
        let mut sessions = self.sessions.lock();
        let held = sessions
            .entry(SessionKey::new(tenant, &session.instance))
            .or_insert_with_key(|key| {
                let sessions = self.sessions.clone();
                let key = key.clone();
                let ended = ended.clone();
                tokio::spawn(async move {
                    ended.cancelled().await;
                    sessions.lock().remove(&key);
                });
                SessionToolsets::default()
            });
        let config = self.context.core.config();
        // If a reload changed or removed a toolset, or moved its workspace, it stops after its
        // calls.
        held.instances.retain(|name, instance| {
            config.toolsets.get(name) == Some(&instance.connector.toolset)
                && instance.connector.workspace == workspace
        });
        let instance = |name: &String| {
            let toolset = config.toolsets.get(name)?;
            let instance = held.instances.entry(name.clone()).or_insert_with(|| {
                let connector = Connector {
                    toolset: toolset.clone(),
                    tenant: tenant.to_owned(),
                    workspace: workspace.clone(),
                    context: self.context.clone(),
                };
                let span = tracing::info_span!(
                    parent: None, "toolset", tenant, session = session.id, name
                );
                Arc::new(Instance {
                    name: name.clone(),
                    connector,
                    capacity: self.capacity_of(tenant),
                    session_ended: ended.clone(),
                    span,
                    state: Mutex::default(),
                })
            });
            Some(Arc::clone(instance))
        };
        session.toolsets.iter().filter_map(instance).collect()
    }
}
