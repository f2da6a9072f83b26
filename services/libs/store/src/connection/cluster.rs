use std::{
    collections::HashMap,
    ops::RangeInclusive,
    sync::{Arc, LazyLock},
};

use futures::{StreamExt, stream};
use redis::{RedisResult, Value, cluster_routing::Slot, from_redis_value};

use super::{
    node::Node,
    problem,
    topology::{Shard, Topology},
};

pub const ALL_SLOTS: RangeInclusive<u16> = 0..=16383;

/// Enough numbered keys to hit every slot.
pub const KEYS_TO_REACH_ANY_SLOT: u32 = 1 << 20;

/// Asking several nodes at once keeps a frozen one from causing delay.
const CONCURRENT_QUERIES: usize = 3;

/// The `redis` crate's `Slot` does not expose its number.
static NUMBERS: LazyLock<HashMap<Slot, u16>> = LazyLock::new(|| {
    ALL_SLOTS
        .filter_map(|number| Some((Slot::new(number)?, number)))
        .collect()
});

/// The shards in the order of their slots, and their replicas.
type Nodes = (Vec<Shard>, Vec<Arc<Node>>);

pub fn slot_of(key: &[u8]) -> Option<u16> {
    NUMBERS.get(&Slot::for_key(key)).copied()
}

/// Uses the first answer. If it is stale, the masters that it names will redirect.
pub async fn layout(topology: &Topology, mut known: Vec<Arc<Node>>) -> RedisResult<Nodes> {
    fastrand::shuffle(&mut known);
    // The seeds go second, in case every known address has changed.
    let second = known.len().min(1);
    known.splice(second..second, topology.seeds.iter().cloned());
    let questions: Vec<_> = known.into_iter().map(|node| ask(topology, node)).collect();
    let mut answers = stream::iter(questions).buffer_unordered(CONCURRENT_QUERIES);
    let mut outcome = Err(problem("no node is known"));
    while outcome.is_err()
        && let Some(answer) = answers.next().await
    {
        outcome = answer;
    }
    outcome
}

async fn ask(topology: &Topology, teller: Arc<Node>) -> RedisResult<Nodes> {
    let asked = teller.clone();
    // A task, so that a dead connection is noticed and dropped even if another node answers first.
    let asking = tokio::spawn(async move {
        asked
            .ask::<Vec<Vec<Value>>>(redis::cmd("CLUSTER").arg("SLOTS"))
            .await
    });
    let node = |fields: Value| {
        let mut fields = from_redis_value::<Vec<Value>>(fields)?.into_iter();
        let host: Option<String> = from_redis_value(fields.next().unwrap_or(Value::Nil))?;
        let port = from_redis_value(fields.next().unwrap_or(Value::Nil))?;
        RedisResult::Ok(topology.named_by(&teller, &host.unwrap_or_default(), port))
    };
    let mut shards = Vec::new();
    let mut replicas = Vec::new();
    for range in asking.await.map_err(problem)?? {
        let mut fields = range.into_iter();
        let mut next = || fields.next().unwrap_or(Value::Nil);
        shards.push(Shard {
            slots: from_redis_value(next())?..=from_redis_value(next())?,
            master: node(next())?,
        });
        replicas.extend(fields.map(node).collect::<RedisResult<Vec<_>>>()?);
    }
    if shards.is_empty() {
        return Err(problem("the cluster has no slots assigned"));
    }
    shards.sort_by_key(|shard| *shard.slots.start());
    Ok((shards, replicas))
}
