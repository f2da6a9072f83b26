//! Looks at how Redis is set up. It uses `INFO`, since managed services forbid `CONFIG`.

use std::sync::Arc;

use futures::future::join_all;
use redis::{InfoDict, cmd};

use super::{node::Node, sentinel, target::Kind, topology::Topology};
use crate::Keys;

pub async fn warnings(topology: &Topology, replicas: u16) -> Vec<String> {
    let masters = topology.masters();
    join_all(
        masters
            .iter()
            .map(|master| warnings_about(master, topology.kind(), replicas)),
    )
    .await
    .concat()
}

async fn warnings_about(master: &Arc<Node>, kind: &Kind, replicas: u16) -> Vec<String> {
    let about = |text: String| format!("Redis at {} {text}", master.address());
    let info: InfoDict = match master.ask(&cmd("INFO")).await {
        Ok(info) => info,
        Err(error) => {
            return vec![about(format!(
                "does not say whether it may evict keys ({error})"
            ))];
        }
    };
    let eviction = info
        .get::<String>("maxmemory_policy")
        .filter(|policy| policy != "noeviction")
        .map(|policy| {
            format!(
                "may evict keys (maxmemory-policy is {policy}), and so lose deny rules, \
                 sessions and the decision log; set it to noeviction"
            )
        });
    let too_few = info
        .get::<u16>("connected_slaves")
        .filter(|connected| *connected < replicas)
        .map(|connected| {
            format!(
                "has {connected} replicas and `redis_replicas` is {replicas}: \
                 changes to rights will fail"
            )
        });
    let is_node = (*kind != Kind::Cluster && info.get("cluster_enabled") == Some(1))
        .then(|| "is a node of a cluster; begin the URL with redis+cluster://".to_owned());
    [eviction, too_few, is_node]
        .into_iter()
        .flatten()
        .map(about)
        .collect()
}

/// Tests it directly, since a managed endpoint may hide its shards from `INFO`. Any failure counts
/// as no, which costs only speed.
pub async fn lets_scripts_span_slots(topology: &Topology) -> bool {
    let Ok(master) = topology.any_master() else {
        return false;
    };
    master
        .ask::<()>(
            cmd("EVAL")
                .arg("return 1")
                .arg(2)
                .arg(Keys::probe(0))
                .arg(Keys::probe(1)),
        )
        .await
        .is_ok()
}

/// Records the ports of servers that this process does not use. Errors are ignored.
pub async fn note_ports(topology: &Topology) {
    if let Kind::Sentinel(name) = topology.kind() {
        let login = sentinel::login(topology);
        let mut questions = Vec::new();
        for node in &topology.seeds {
            questions.extend(
                ["REPLICAS", "SENTINELS"]
                    .map(|subject| sentinel::ask(node, login.as_ref(), subject, name)),
            );
        }
        let servers: Vec<Vec<sentinel::Fields>> =
            join_all(questions).await.into_iter().flatten().collect();
        topology.add_ports(
            servers
                .iter()
                .flatten()
                .filter_map(|fields| fields.get("port")?.parse().ok()),
        );
    }
    let Ok(master) = topology.any_master() else {
        return;
    };
    if *topology.kind() == Kind::Cluster {
        let nodes: String = master
            .ask(cmd("CLUSTER").arg("NODES"))
            .await
            .unwrap_or_default();
        topology.add_ports(nodes.lines().filter_map(ports_of_cluster_node).flatten());
    } else {
        let info: String = master
            .ask(cmd("INFO").arg("replication"))
            .await
            .unwrap_or_default();
        topology.add_ports(
            info.split(',')
                .filter_map(|field| field.strip_prefix("port=")?.parse().ok()),
        );
    }
}

/// From `ID HOST:PORT@BUS[,NAME] …`.
fn ports_of_cluster_node(line: &str) -> Option<[u16; 2]> {
    let (address, bus) = line.split([' ', ',']).nth(1)?.split_once('@')?;
    Some([address.rsplit(':').next()?.parse().ok()?, bus.parse().ok()?])
}
