//! What the gateways on one store share about a live session. Each part uses only those listed
//! before it in [`Live`].

pub mod approvals;
pub mod clients;
pub mod events;
pub mod leases;
mod lifetimes;
mod readers;
pub mod requests;
pub mod sessions;
pub mod store;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skillgate_core::Core;
use skillgate_proto::policy::v1::Session;
use skillgate_store::{Backend, Lifetime};
use skillgate_transport::Dialer;
use tokio_util::sync::CancellationToken;

use self::{
    approvals::Approvals,
    clients::Clients,
    events::{Events, reader},
    leases::{Leases, Processes},
    lifetimes::Lifetimes,
    readers::Readers,
    requests::Requests,
    store::{LeaseStore, Retention},
};

const CLIENTS_PER_SESSION: usize = 1_024;
const LEASE: Duration = Duration::from_secs(30);
/// How often readers and waiters renew their leases. They also look at the store then, in case a
/// wake-up was lost.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

type Store = Arc<dyn LeaseStore>;

pub struct Live {
    core: Arc<Core>,
    /// Cancelled when the gateway shuts down.
    pub stopping: CancellationToken,
    pub events: Events,
    pub clients: Clients,
    pub requests: Requests,
    pub leases: Arc<Leases>,
    pub lifetimes: Arc<Lifetimes>,
    pub readers: Readers,
    pub approvals: Approvals,
}

impl Live {
    /// `network` is the URL at which other gateways reach this one, and how this one reaches them.
    pub fn new(
        core: &Arc<Core>,
        backend: &Backend,
        processes: Arc<dyn Processes>,
        network: Option<(String, Dialer)>,
    ) -> Self {
        let config = core.config();
        let retention = Retention {
            session: Lifetime(config.session_ttl),
            events: config.events.max_entries,
            event_bytes: config.events.max_bytes,
            clients: CLIENTS_PER_SESSION,
            lease: LEASE,
            linger: LEASE.min(config.session_ttl),
        };
        let store = store::open(backend, retention);
        let stopping = CancellationToken::new();
        let events = Events(store.clone());
        let clients = Clients(store.clone());
        let requests = Requests {
            store: store.clone(),
            events: events.clone(),
        };
        let leases = Arc::new(Leases::new(
            &config,
            backend,
            requests.clone(),
            processes,
            network,
        ));
        let lifetimes = Arc::new(Lifetimes {
            core: Arc::clone(core),
            requests: requests.clone(),
            leases: leases.clone(),
            stopping: stopping.clone(),
            watched: Mutex::default(),
        });
        Self {
            core: Arc::clone(core),
            stopping,
            events,
            leases,
            readers: Readers {
                ring: reader::Readers {
                    store,
                    lifetimes: lifetimes.clone(),
                },
                requests: requests.clone(),
            },
            approvals: Approvals {
                core: Arc::clone(core),
                requests: requests.clone(),
                clients: clients.clone(),
                lifetimes: lifetimes.clone(),
            },
            clients,
            requests,
            lifetimes,
        }
    }
}

/// A session's id for clients, and its instance for the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub id: String,
    pub instance: String,
}

impl Address {
    pub fn of(session: &Session) -> Self {
        Self {
            id: session.id.clone(),
            instance: session.instance.clone(),
        }
    }
}

#[cfg(test)]
mod tests;
