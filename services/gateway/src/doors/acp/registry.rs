//! The open connections, and whose they are.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use skillgate_wire::{Principal, Role};

use super::http::HttpConnection;
use crate::{
    auth::Authenticated,
    error::Error,
    quotas::{QuotaPermit, Quotas},
};

/// For all credentials together.
const MAX_CONNECTIONS: usize = 1024;

#[derive(Default)]
pub struct Registry {
    counts: Mutex<HashMap<Principal, usize>>,
    /// By credential and connection id, so that an id is worth nothing to anyone else.
    connections: Mutex<HashMap<(Principal, String), Arc<HttpConnection>>>,
}

/// A connection's place under the limits, until this is dropped.
pub struct ConnectionPermit {
    registry: Arc<Registry>,
    owner: Principal,
    _quota: QuotaPermit,
}

impl Registry {
    pub fn reserve(
        self: &Arc<Self>,
        who: &Authenticated,
        limit: usize,
        quotas: &Quotas,
    ) -> Result<ConnectionPermit, Error> {
        // An agent can make any number of sessions' credentials, and each would have a limit of its
        // own.
        if who.only_instance().is_some() {
            who.require(Role::User, "connecting over ACP")?;
        }
        let _quota = quotas.stream(who.tenant())?;
        let mut counts = self.counts.lock();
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
        Ok(ConnectionPermit {
            registry: Arc::clone(self),
            owner: Principal::clone(who),
            _quota,
        })
    }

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
