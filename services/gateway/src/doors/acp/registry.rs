//! The open connections, and the limits on their number.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use skillgate_wire::{Principal, Role};

use super::http::HttpConnection;
use crate::{auth::Authenticated, doors::App, error::Error, quotas::QuotaPermit};

/// For all credentials together.
const MAX_CONNECTIONS: usize = 1024;

#[derive(Default)]
pub struct Registry {
    counts: Mutex<HashMap<Principal, usize>>,
    /// Keyed by credential and connection id, so that no other caller can use the id.
    connections: Mutex<HashMap<(Principal, String), Arc<HttpConnection>>>,
}

/// Counts a connection against the limits until it is dropped.
pub struct ConnectionPermit {
    registry: Arc<Registry>,
    owner: Principal,
    _quota: QuotaPermit,
}

impl ConnectionPermit {
    pub fn acquire(app: &App, who: &Authenticated) -> Result<Self, Error> {
        // An agent could bypass the limit per credential by creating more session tokens.
        if who.only_instance().is_some() {
            who.require(Role::User, "connecting over ACP")?;
        }
        let limit = app.core.config().acp.max_connections;
        let _quota = app.quotas.stream(who.tenant())?;
        let mut counts = app.acp.counts.lock();
        if counts.values().sum::<usize>() >= MAX_CONNECTIONS {
            return Err(Error::TooManyConnections {
                holder: "the gateway",
                limit: MAX_CONNECTIONS,
            });
        }
        let count = counts.entry(Principal::clone(who)).or_default();
        if *count >= limit {
            return Err(Error::TooManyConnections {
                holder: "this credential",
                limit,
            });
        }
        *count += 1;
        Ok(Self {
            registry: app.acp.clone(),
            owner: Principal::clone(who),
            _quota,
        })
    }
}

impl Registry {
    pub fn insert(&self, who: &Principal, id: &str, connection: Arc<HttpConnection>) {
        self.connections
            .lock()
            .insert((who.clone(), id.to_owned()), connection);
    }

    pub fn find(&self, who: &Principal, id: &str) -> Option<Arc<HttpConnection>> {
        self.connections
            .lock()
            .get(&(who.clone(), id.to_owned()))
            .cloned()
    }

    pub fn remove(&self, who: &Principal, id: &str) {
        self.connections
            .lock()
            .remove(&(who.clone(), id.to_owned()));
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut counts = self.registry.counts.lock();
        counts
            .entry(self.owner.clone())
            .and_modify(|count| *count -= 1);
        counts.retain(|_, count| *count > 0);
    }
}
