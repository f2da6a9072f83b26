//! A real cluster: its shards, a slot that moves, and a failover.

use std::time::Duration;

use redis::Script;
use skillgate_e2e::{Authority, RedisServer, RedisSetup, eventually};
use skillgate_policy::store::{PolicyStore, Records, RedisStore, Retention, Stamp, Stamped};
use skillgate_store::{Backend, Keys, Lifetime, Log, Redis, RedisOptions};

use super::{PASSWORD, Skillgate, ca_of, next_decision, one_replica, password};

fn slot_of(key: &str, cluster: &[RedisServer]) -> usize {
    cluster[0].query(&["CLUSTER", "KEYSLOT", key])
}

fn shard_of(key: &str, cluster: &[RedisServer]) -> usize {
    let slot = slot_of(key, cluster);
    (0..3).find(|shard| slot < (shard + 1) * 16384 / 3).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_shard_runs_scripts_waits_and_is_probed_by_itself() {
    let setup = RedisSetup::default().with("cluster-require-full-coverage no");
    let mut cluster = setup.cluster();
    let replica = setup.cluster_replica_of(&cluster[1], &cluster);
    let options = RedisOptions {
        replicas: 1,
        ..RedisOptions::default()
    };
    let redis = Redis::connect_with(&RedisServer::url_of(&cluster[..1]), &options)
        .await
        .unwrap();
    assert!(
        cluster
            .iter()
            .chain([&replica])
            .all(|node| redis.ports().contains(&node.port()))
    );
    let keys = [0, 1, 2].map(|shard| {
        (0..)
            .map(|n| Keys::of(&format!("t{n}")).tenant())
            .find(|key| shard_of(key, &cluster) == shard)
            .unwrap()
    });
    let count = Script::new("return redis.call('INCR', KEYS[1])");

    for round in 1..=2 {
        for (key, node) in keys.iter().zip(&cluster) {
            assert_eq!(redis.run::<u64>(&count.key(key)).await.unwrap(), round);
            node.query::<()>(&["SCRIPT", "FLUSH"]);
        }
    }
    assert!(
        redis
            .run_replicated::<u64>(&count.key(&keys[0]))
            .await
            .is_err(),
        "this shard has no replica"
    );
    eventually("the other shard's replica answers", || async {
        redis
            .run_replicated::<u64>(&count.key(&keys[1]))
            .await
            .is_ok()
    })
    .await;

    let backend = Backend::Redis(redis.clone());
    for node in &cluster {
        backend.ping().await.unwrap();
        node.query::<()>(&["CONFIG", "SET", "min-replicas-to-write", "9"]);
        assert!(
            backend
                .ping()
                .await
                .unwrap_err()
                .to_string()
                .contains("replicas")
        );
        node.query::<()>(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
    }

    let slot = slot_of(&keys[2], &cluster).to_string();
    let from = &cluster[2];
    let to = &cluster[0];
    to.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from.cluster_id()]);
    from.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to.cluster_id()]);
    from.query::<()>(&[
        "MIGRATE",
        "127.0.0.1",
        &to.port().to_string(),
        &keys[2],
        "0",
        "30000",
    ]);
    to.query::<()>(&["SCRIPT", "FLUSH"]);
    assert_eq!(
        redis.run::<u64>(&count.key(&keys[2])).await.unwrap(),
        3,
        "while the slot moves"
    );
    [to, from]
        .iter()
        .for_each(|node| node.query(&["CLUSTER", "SETSLOT", &slot, "NODE", &to.cluster_id()]));
    assert_eq!(
        redis.run::<u64>(&count.key(&keys[2])).await.unwrap(),
        4,
        "once it has moved"
    );

    cluster[1].query::<()>(&["SCRIPT", "FLUSH"]);
    cluster[2].process.kill();
    redis
        .run::<u64>(&count.key(&keys[1]))
        .await
        .expect("a script is loaded though another shard is down");
}

#[tokio::test(flavor = "multi_thread")]
async fn service_resumes_after_a_shard_fails_over_and_a_revoke_stays() {
    let setup = RedisSetup::default()
        .tls(&Authority::default())
        .password(PASSWORD);
    let mut cluster = setup.cluster();
    let shard = shard_of(&Keys::of("default").tenant(), &cluster);
    let replica = setup.cluster_replica_of(&cluster[shard], &cluster);
    // The URL names only the node that will fail.
    let url = RedisServer::url_of(&cluster[shard..=shard]);
    let skillgate = Skillgate::start(&url, &[ca_of(&replica), password(), one_replica()]);
    let (revoked, grant) = skillgate.granted().await;
    let (kept, _) = skillgate.granted().await;
    revoked.delete(&grant).await.ok();
    let [log, _] = Keys::of("default").log(Log::Main);
    let recorded: u64 = cluster[shard].query(&["XLEN", &log]);

    cluster[shard].process.kill();
    skillgate
        .admin
        .get("/ready")
        .await
        .refused(503, "unavailable");
    replica.query::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    assert_eq!(
        replica.query::<u64>(&["XLEN", &log]),
        recorded,
        "a change is replicated with its record"
    );
    assert_eq!(next_decision(&revoked, "make").await, "ask");
    assert_eq!(next_decision(&kept, "make").await, "allow");
    skillgate.becomes_ready().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_change_is_made_without_its_record_while_a_slot_moves() {
    let cluster = RedisSetup::default().cluster();
    let keys = Keys::of("t");
    let hour = Lifetime(Duration::from_secs(3600));
    let retention = Retention {
        is_archived: false,
        session: hour,
        log_age: hour,
        log_entries: 100,
        sessions: 10,
        descendants: 10,
    };
    let store = RedisStore::new(
        Redis::connect(&RedisServer::url_of(&cluster))
            .await
            .unwrap(),
        retention,
    );
    let stamps = [Stamp::NONE, Stamp::random(), Stamp::random()];
    let swap = async |step: usize| {
        let new = Stamped {
            stamp: stamps[step + 1],
            body: "rules".as_bytes().into(),
        };
        store
            .swap_and_record(
                "t",
                None,
                stamps[step],
                new,
                Records::of_checks(&[b"changed".to_vec()]),
            )
            .await
    };
    assert!(swap(0).await.unwrap());

    let slot = slot_of(&keys.tenant(), &cluster).to_string();
    let shard = shard_of(&keys.tenant(), &cluster);
    let from = &cluster[shard];
    let to = &cluster[(shard + 1) % 3];
    let migrate = |key: &str| {
        from.query::<()>(&[
            "MIGRATE",
            "127.0.0.1",
            &to.port().to_string(),
            key,
            "0",
            "30000",
        ])
    };
    to.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from.cluster_id()]);
    from.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to.cluster_id()]);
    let [log, _] = keys.log(Log::Main);
    migrate(&log);
    assert!(swap(1).await.is_err());

    let others: Vec<String> = from.query(&["CLUSTER", "GETKEYSINSLOT", &slot, "100"]);
    others.iter().for_each(|key| migrate(key));
    [to, from]
        .iter()
        .for_each(|node| node.query(&["CLUSTER", "SETSLOT", &slot, "NODE", &to.cluster_id()]));
    assert!(swap(1).await.unwrap(), "the refused change was not made");
    assert_eq!(to.query::<u64>(&["XLEN", &log]), 2);
}
