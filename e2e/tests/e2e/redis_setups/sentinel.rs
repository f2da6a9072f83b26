//! Failovers by real sentinels.

use serde_json::json;
use skillgate_e2e::{Authority, RedisServer, RedisSetup, eventually};
use skillgate_store::{Redis, RedisOptions};

use super::{PASSWORD, Skillgate, ca_of, next_decision, one_replica, password};

fn master_port(sentinel: &RedisServer) -> u16 {
    sentinel
        .query::<(String, u16)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"])
        .1
}

#[tokio::test(flavor = "multi_thread")]
async fn service_resumes_after_a_failover_and_a_revoke_stays() {
    let setup = RedisSetup::default()
        .tls(&Authority::default())
        .password(PASSWORD);
    let mut master = setup.start();
    let replicas = [setup.replica_of(&master), setup.replica_of(&master)];
    let mut sentinels = setup.sentinels(&master, 3);
    let skillgate = Skillgate::start(
        &RedisServer::url_of(&sentinels),
        &[ca_of(&master), password(), one_replica()],
    );
    let (revoked, grant) = skillgate.granted().await;
    let (kept, kept_grant) = skillgate.granted().await;

    let options = RedisOptions {
        password: Some(PASSWORD.into()),
        ca: Some(master.ca()),
        replicas: 0,
    };
    let redis = Redis::connect_with(&RedisServer::url_of(&sentinels[..1]), &options)
        .await
        .unwrap();
    assert_eq!(
        redis.ports(),
        sentinels
            .iter()
            .chain(&replicas)
            .chain([&master])
            .map(RedisServer::port)
            .collect()
    );
    let messages = redis.subscribe("news").await.unwrap();

    revoked.delete(&grant).await.ok();
    // Frozen, it closes no connection, so only the sentinels can tell that it is gone.
    master.process.signal("STOP");
    let call_down_after = |sentinels: &[RedisServer], millis| {
        let words = ["SENTINEL", "SET", "main", "down-after-milliseconds", millis];
        sentinels.iter().for_each(|sentinel| sentinel.query(&words));
    };
    call_down_after(&sentinels, "1000");
    assert_eq!(next_decision(&revoked, "make").await, "ask");
    call_down_after(&sentinels, "60000");
    assert_eq!(kept.decide("make").await, "allow");
    assert_eq!(
        futures::StreamExt::count(messages).await,
        0,
        "a subscription to the old master ends"
    );

    master.process.kill();
    sentinels[0].process.kill();
    eventually("a revoke is replicated again", || async {
        kept.delete(&kept_grant).await.status != 503
    })
    .await;
    assert_eq!(kept.decide("make").await, "ask");
    skillgate.becomes_ready().await;
    assert!(!skillgate.service.process.output().contains(PASSWORD));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replaced_master_that_lives_on_gives_no_stale_answer() {
    let setup = RedisSetup::default().password(PASSWORD);
    let master = setup.start();
    let replica = setup.replica_of(&master);
    // These have no password of their own.
    let sentinels = RedisSetup::default().sentinels(&master, 1);
    let [writer, reader] =
        [(); 2].map(|()| Skillgate::start(&RedisServer::url_of(&sentinels), &[password()]));
    let (session, grant) = writer.granted().await;
    let elsewhere = reader.admin.session(&session.id);
    assert_eq!(elsewhere.decide("make").await, "allow");

    let fail_over = || async {
        sentinels[0]
            .try_query::<()>(&["SENTINEL", "FAILOVER", "main"])
            .is_ok()
    };
    eventually("the failover begins", fail_over).await;
    eventually("the writer has heard", || async {
        writer.service.process.output().contains("new layout")
    })
    .await;
    assert_eq!(master_port(&sentinels[0]), replica.port());
    session.delete(&grant).await.ok();
    assert_eq!(next_decision(&elsewhere, "make").await, "ask");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sentinel_that_missed_a_failover_does_not_lead_back_to_the_old_master() {
    // Each sentinel knows only its own master, as on the two sides of a partition.
    let old = RedisServer::start();
    let new = RedisServer::start();
    let setup = RedisSetup::default();
    let ahead = setup
        .clone()
        .with("sentinel config-epoch main 5")
        .sentinels(&new, 1);
    let mut sentinels: Vec<_> = setup.sentinels(&old, 1).into_iter().chain(ahead).collect();
    let skillgate = Skillgate::start(&RedisServer::url_of(&sentinels), &[]);
    eventually("the newer epoch is heard", || async {
        skillgate.admin.open(json!({})).await;
        new.query::<bool>(&["EXISTS", "sg1:{default}:sessions"])
    })
    .await;
    let (session, _) = skillgate.granted().await;

    sentinels[1].process.kill();
    let has_heard = || async {
        skillgate
            .service
            .process
            .output()
            .contains("have missed epoch 5")
    };
    eventually("only the stale sentinel answers", has_heard).await;
    assert_eq!(
        session.decide("make").await,
        "allow",
        "the old master has no such session"
    );
}
