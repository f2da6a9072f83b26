//! Which server is the master of which keys, kept up to date.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{ConnectionAddr, RedisResult};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    cluster, memory,
    node::Node,
    problem, sentinel, survey,
    target::{Kind, Target},
};
use crate::{Keys, Quotas};

/// The minimum time between layout refreshes, however many requests fail.
const PAUSE: Duration = Duration::from_millis(100);
/// A cluster's nodes redirect by themselves, so it is asked less often than sentinels are.
const CLUSTER_INTERVAL: Duration = Duration::from_secs(2);
const SENTINEL_INTERVAL: Duration = Duration::from_millis(200);
/// The time for every process to learn of a new master from the sentinels.
const HANDOVER: Duration = Duration::from_secs(1);
/// The survey also keeps a firewall from forgetting an idle connection to a lone master.
const SURVEY_INTERVAL: Duration = Duration::from_secs(10);
/// The default quota follows `maxmemory`, which an operator may change on a running server.
const MEASURE_INTERVAL: Duration = Duration::from_secs(3);

pub struct Shard {
    pub slots: RangeInclusive<u16>,
    pub master: Arc<Node>,
}

pub struct Topology {
    pub target: Target,
    /// The servers that the URL names: data nodes, or sentinels.
    pub seeds: Vec<Arc<Node>>,
    /// The sentinels' epoch in which the master was chosen.
    pub epoch: Mutex<u64>,
    pub quotas: Quotas,
    /// Data nodes learnt from sentinels or cluster peers.
    named: Mutex<Vec<Arc<Node>>>,
    layout: watch::Sender<Layout>,
    ports: Mutex<BTreeSet<u16>>,
    doubted: Notify,
}

#[derive(Default)]
struct Layout {
    /// In the order of their slots.
    shards: Vec<Shard>,
    /// Each master once, with a key that belongs to it.
    masters: Vec<(Arc<Node>, String)>,
    replaced_at: Option<Instant>,
}

impl Topology {
    pub fn new(target: Target) -> Self {
        let node_of = if matches!(target.kind, Kind::Sentinel(_)) {
            sentinel::node
        } else {
            Node::new
        };
        let seeds: Vec<_> = target.seeds.iter().cloned().map(node_of).collect();
        let ports = Mutex::new(
            seeds
                .iter()
                .filter_map(|seed| Some(seed.host_and_port()?.1))
                .collect(),
        );
        Self {
            target,
            seeds,
            epoch: Mutex::default(),
            quotas: Quotas::default(),
            named: Mutex::default(),
            layout: watch::Sender::default(),
            ports,
            doubted: Notify::new(),
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.target.kind
    }

    pub fn address(&self) -> &Arc<str> {
        &self.target.address
    }

    pub fn ports(&self) -> BTreeSet<u16> {
        self.ports.lock().clone()
    }

    pub fn add_ports(&self, ports: impl IntoIterator<Item = u16>) {
        self.ports.lock().extend(ports);
    }

    /// Only a cluster looks at the key.
    pub fn master_of<'k>(&self, key: impl FnOnce() -> &'k [u8]) -> RedisResult<Arc<Node>> {
        let master = match self.kind() {
            Kind::Standalone => self.seeds.first().cloned(),
            Kind::Sentinel(_) => self
                .layout
                .borrow()
                .shards
                .first()
                .map(|shard| shard.master.clone()),
            Kind::Cluster => owner(&self.layout.borrow().shards, key()).cloned(),
        };
        master.ok_or_else(|| problem("no node serves the key's slot"))
    }

    pub fn masters(&self) -> Vec<Arc<Node>> {
        self.layout
            .borrow()
            .masters
            .iter()
            .map(|(master, _)| Arc::clone(master))
            .collect()
    }

    pub fn any_master(&self) -> RedisResult<Arc<Node>> {
        fastrand::choice(self.masters()).ok_or_else(|| problem("no master is known"))
    }

    /// One key per master.
    pub fn probe_keys(&self) -> Vec<String> {
        self.layout
            .borrow()
            .masters
            .iter()
            .map(|(_, key)| key.clone())
            .collect()
    }

    /// The data node that `teller` reported. An empty host means `teller`'s own.
    pub fn named_by(&self, teller: &Node, host: &str, port: u16) -> Arc<Node> {
        let host = teller
            .host_and_port()
            .filter(|_| host.is_empty())
            .map_or(host, |(own, _)| own);
        self.add_ports([port]);
        let mut named = self.named.lock();
        let known = named
            .iter()
            .find(|node| node.host_and_port() == Some((host, port)))
            .cloned();
        known.unwrap_or_else(|| {
            let node = Node::new(self.target.at(host, port));
            named.push(node.clone());
            node
        })
    }

    /// Requests an early layout refresh.
    pub fn doubt(&self) {
        self.doubted.notify_one();
    }

    /// Ends when `node` is master no longer.
    pub fn demotion_of(&self, node: Arc<Node>) -> impl Future<Output = ()> + use<> {
        let mut layout = self.layout.subscribe();
        async move {
            let is_demoted = |layout: &Layout| {
                !layout
                    .masters
                    .iter()
                    .any(|(master, _)| Arc::ptr_eq(master, &node))
            };
            layout.wait_for(is_demoted).await.ok();
        }
    }

    /// A replaced master may not know it yet, and keeps confirming checks for processes that still
    /// use it. So a change is not acknowledged until all have had time to switch.
    pub async fn wait_for_handover(&self) {
        let replaced_at = self
            .layout
            .borrow()
            .replaced_at
            .filter(|_| matches!(self.kind(), Kind::Sentinel(_)));
        if let Some(end) = replaced_at
            .map(|replaced_at| replaced_at + HANDOVER)
            .filter(|end| *end > Instant::now())
        {
            sleep_until(end).await;
        }
    }

    pub async fn discover(&self) -> RedisResult<()> {
        let whole = |master| {
            vec![Shard {
                slots: cluster::ALL_SLOTS,
                master,
            }]
        };
        let (shards, replicas) = match self.kind() {
            Kind::Standalone => (whole(self.master_of(|| &[])?), Vec::new()),
            Kind::Sentinel(name) => (whole(sentinel::master(self, name).await?), Vec::new()),
            Kind::Cluster => {
                let known = self.named.lock().clone();
                cluster::layout(self, known).await?
            }
        };
        let is_used = |node: &Arc<Node>| {
            shards
                .iter()
                .map(|shard| &shard.master)
                .chain(&replicas)
                .any(|used| Arc::ptr_eq(used, node))
        };
        self.named.lock().retain(is_used);
        if !outline(&shards).eq(outline(&self.layout.borrow().shards)) {
            self.adopt(shards);
        }
        Ok(())
    }

    /// Follows failovers, moving slots and new replicas, for ever. While nobody answers, the last
    /// layout stands.
    pub async fn watch(self: Arc<Self>) {
        let interval = if *self.kind() == Kind::Cluster {
            CLUSTER_INTERVAL
        } else {
            SENTINEL_INTERVAL
        };
        let following = async {
            let mut was_answered = true;
            loop {
                sleep(PAUSE).await;
                timeout(interval, self.doubted.notified()).await.ok();
                let outcome = self.discover().await;
                if let Some(cause) = outcome.as_ref().err().filter(|_| was_answered) {
                    let address = self.address();
                    tracing::warn!(%address, %cause, "cannot learn which Redis is master");
                }
                was_answered = outcome.is_ok();
            }
        };
        let surveying = async {
            loop {
                sleep(SURVEY_INTERVAL).await;
                survey::note_ports(&self).await;
            }
        };
        let measuring = async {
            loop {
                sleep(MEASURE_INTERVAL).await;
                memory::measure(&self).await;
            }
        };
        tokio::select! {
            () = following, if *self.kind() != Kind::Standalone => {}
            () = surveying => {}
            () = measuring => {}
        }
    }

    fn adopt(&self, shards: Vec<Shard>) {
        let mut masters: Vec<(Arc<Node>, String)> = Vec::new();
        for Shard { master, .. } in &shards {
            if !masters
                .iter()
                .any(|(listed, _)| Arc::ptr_eq(listed, master))
            {
                let is_its = |key: &String| {
                    owner(&shards, key.as_bytes()).is_some_and(|it| Arc::ptr_eq(it, master))
                };
                let key = (0..cluster::KEYS_TO_REACH_ANY_SLOT)
                    .map(Keys::probe)
                    .find(is_its);
                masters.extend(key.map(|key| (Arc::clone(master), key)));
            }
        }
        let replaced_at = (!self.layout.borrow().shards.is_empty()).then(Instant::now);
        if replaced_at.is_some() {
            let addresses: Vec<_> = masters
                .iter()
                .map(|(master, _)| master.address().to_string())
                .collect();
            tracing::info!(masters = addresses.join(","), "Redis has a new layout");
        }
        self.layout.send_replace(Layout {
            shards,
            masters,
            replaced_at,
        });
    }
}

fn owner<'a>(shards: &'a [Shard], key: &[u8]) -> Option<&'a Arc<Node>> {
    if let [only] = shards {
        return Some(&only.master);
    }
    let slot = cluster::slot_of(key)?;
    let shard = shards.get(shards.partition_point(|shard| *shard.slots.end() < slot))?;
    shard.slots.contains(&slot).then_some(&shard.master)
}

fn outline(shards: &[Shard]) -> impl Iterator<Item = (&RangeInclusive<u16>, &ConnectionAddr)> {
    shards
        .iter()
        .map(|shard| (&shard.slots, shard.master.address()))
}
