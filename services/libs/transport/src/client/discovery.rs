//! Keeps the list of a service's replicas in step with DNS.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use futures::future::join_all;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Dialer, Location, replica::Replica};

const LOOKUP_INTERVAL: Duration = Duration::from_secs(3);

/// However many calls fail, look-ups are this far apart.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const LOOKUP_DEADLINE: Duration = Duration::from_secs(10);

/// If a name has more addresses, the lowest are used.
const MAX_ADDRESSES: usize = 256;

pub(super) type ReplicaList = Arc<Vec<Arc<Replica>>>;

pub(super) struct Directory {
    shared: Arc<Shared>,
    /// `None` if every URL holds an address.
    looking: Option<AbortOnDropHandle<()>>,
}

struct Shared {
    replicas: ArcSwap<Vec<Arc<Replica>>>,
    wanted: Notify,
    /// Changes with each look-up, and says why the last one failed, if it did.
    failure: watch::Sender<Option<String>>,
}

/// One URL, and its replicas by address.
struct Entry {
    location: Location,
    replicas: BTreeMap<SocketAddr, Arc<Replica>>,
    has_failed: bool,
}

impl Directory {
    pub fn new(dialer: &Dialer, locations: Vec<Location>) -> Self {
        let entries: Vec<_> = locations
            .into_iter()
            .map(|location| Entry::new(dialer, location))
            .collect();
        let shared = Arc::new(Shared {
            replicas: ArcSwap::new(list(&entries)),
            wanted: Notify::new(),
            failure: watch::Sender::new(None),
        });
        let has_names = entries.iter().any(|entry| entry.location.ip().is_none());
        let looking =
            has_names.then(|| tokio::spawn(follow(shared.clone(), dialer.clone(), entries)));
        Self {
            shared,
            looking: looking.map(AbortOnDropHandle::new),
        }
    }

    pub fn replicas(&self) -> ReplicaList {
        self.shared.replicas.load_full()
    }

    /// Has the names looked up now, and gives the replicas that are not among `known`.
    pub async fn newcomers(&self, known: &ReplicaList) -> ReplicaList {
        let is_new = |replica: &&Arc<Replica>| !known.iter().any(|old| Arc::ptr_eq(old, replica));
        let mut lookups = self.shared.failure.subscribe();
        if self.looking.is_some() && !self.replicas().iter().any(|replica| is_new(&replica)) {
            self.shared.wanted.notify_one();
            lookups.changed().await.ok();
        }
        Arc::new(self.replicas().iter().filter(is_new).cloned().collect())
    }

    pub fn failure(&self) -> Option<String> {
        self.shared.failure.borrow().clone()
    }
}

async fn follow(shared: Arc<Shared>, dialer: Dialer, mut entries: Vec<Entry>) {
    loop {
        let names = entries
            .iter_mut()
            .filter(|entry| entry.location.ip().is_none());
        let failures = join_all(names.map(|entry| entry.look_up(&dialer))).await;
        shared.replicas.store(list(&entries));
        shared
            .failure
            .send_replace(failures.into_iter().find_map(Result::err));
        sleep(MIN_INTERVAL).await;
        timeout(LOOKUP_INTERVAL, shared.wanted.notified())
            .await
            .ok();
    }
}

fn list(entries: &[Entry]) -> ReplicaList {
    Arc::new(
        entries
            .iter()
            .flat_map(|entry| entry.replicas.values().cloned())
            .collect(),
    )
}

impl Entry {
    fn new(dialer: &Dialer, location: Location) -> Self {
        let address = location.ip().map(|ip| SocketAddr::new(ip, location.port));
        let mut entry = Self {
            location,
            replicas: BTreeMap::new(),
            has_failed: false,
        };
        entry.adopt(dialer, address.into_iter().collect());
        entry
    }

    /// A failed look-up keeps the old addresses, which probably still work.
    async fn look_up(&mut self, dialer: &Dialer) -> Result<(), String> {
        let Location { host, port } = self.location.clone();
        let cause = match timeout(LOOKUP_DEADLINE, (dialer.resolver)(host.clone())).await {
            Ok(Ok(found)) if !found.is_empty() => {
                self.has_failed = false;
                self.adopt(
                    dialer,
                    found
                        .into_iter()
                        .map(|ip| SocketAddr::new(ip, port))
                        .collect(),
                );
                return Ok(());
            }
            Ok(Ok(_)) => "it has no address".to_owned(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the name server gave no answer".to_owned(),
        };
        if !std::mem::replace(&mut self.has_failed, true) {
            tracing::warn!(host, cause, "cannot look up a service's replicas");
        }
        Err(format!("at {host}:{port}: {cause}"))
    }

    /// A replica that stays keeps its connection. One that goes finishes the calls that it has.
    fn adopt(&mut self, dialer: &Dialer, mut addresses: Vec<SocketAddr>) {
        addresses.sort_unstable();
        addresses.dedup();
        addresses.truncate(MAX_ADDRESSES);
        if self.location.ip().is_none() && !self.replicas.keys().eq(&addresses) {
            tracing::info!(
                host = self.location.host,
                ?addresses,
                "a service's replicas have changed"
            );
        }
        let replica = |address: SocketAddr| {
            let fresh = || {
                Replica::new(dialer, Some(&self.location.host), address.to_string()).map(Arc::new)
            };
            Some((
                address,
                self.replicas.get(&address).cloned().or_else(fresh)?,
            ))
        };
        self.replicas = addresses.into_iter().filter_map(replica).collect();
    }
}
