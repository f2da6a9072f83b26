//! A Redis that is full, or nearly.

use reqwest::Method;
use serde_json::json;
use skillgate_e2e::{Client, Deployment, RedisServer, RedisSetup, Reply, Setup, Shape, eventually};

use super::{Skillgate, one_replica};
use crate::{
    approvals::waiting,
    shell::run,
    storage_limits::{bulky_rules, log_long_records},
    tenant_limits::{assert_limited, start},
};

fn used(redis: &RedisServer) -> u64 {
    let info: redis::InfoDict = redis.query(&["INFO", "memory"]);
    info.get::<u64>("used_memory").unwrap() - info.get::<u64>("mem_not_counted_for_evict").unwrap()
}

fn limit(redis: &RedisServer, bytes: u64) {
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", &bytes.to_string()]);
}

async fn count(admin: &Client, query: &str) -> usize {
    let export = admin.get(&format!("/decisions/export?{query}")).await.ok();
    export.as_array().unwrap().len()
}

#[tokio::test]
async fn rights_can_be_taken_away_on_a_full_redis() {
    let master = RedisServer::start();
    let _replica = RedisSetup::default().replica_of(&master);
    let skillgate = Skillgate::start(&RedisServer::limited(&master.url()), &[one_replica()]);
    let admin = &skillgate.admin;
    let digest = format!("/skill-approvals/{}", "ab".repeat(32));
    let manifest = "---\nname: kept\ndescription: A skill.\n---\nWork.\n";
    Reply::to(admin.request(Method::PUT, "/skills/kept").body(manifest))
        .await
        .ok();
    Reply::to(admin.request(Method::PUT, &digest)).await.ok();
    let ((revoked, grant), (closed, _)) = (skillgate.granted().await, skillgate.granted().await);
    let narrowed = admin.join(json!({})).await;
    let asked = waiting(&revoked, "deploy");
    let request = async || admin.get("/approvals").await.ok()["approvals"][0]["requestId"].clone();
    eventually("the call waits", || async { request().await.is_string() }).await;

    limit(&master, 1);
    for reply in [
        revoked.try_command("make").await,
        revoked
            .post("/grants", json!({ "rules": ["Bash(more)"] }))
            .await,
        admin.post("/session", json!({ "external": true })).await,
    ] {
        assert!(
            reply
                .refused(503, "unavailable")
                .contains("the store is full")
        );
    }
    admin.get("/ready").await.ok();
    revoked.delete(&grant).await.ok();
    closed.delete("").await.ok();
    narrowed
        .post("/approval-mode", json!({ "mode": "plan" }))
        .await
        .ok();
    admin
        .put("/rules", json!({ "deny": ["Bash(rm *)"] }))
        .await
        .ok();
    admin.delete("/skills/kept").await.ok();
    admin.delete(&digest).await.ok();
    let vote = json!({ "outcome": { "outcome": "selected", "optionId": "cancel" } });
    admin
        .post(
            &format!("/permission/{}", request().await.as_str().unwrap()),
            vote,
        )
        .await
        .ok();
    assert_eq!(asked.await.unwrap().ok()["decision"], "deny");
    assert_eq!(count(admin, "kind=revoke,mode,rules,vote").await, 4);

    limit(&master, 0);
    let answers = [
        revoked.decide("make").await,
        revoked.decide("rm a").await,
        narrowed.check("Write", json!({ "file_path": "a" })).await["decision"]
            .as_str()
            .unwrap()
            .to_owned(),
    ];
    assert_eq!(answers, ["ask", "deny", "deny"]);
}

#[tokio::test]
async fn the_default_quota_keeps_one_tenant_from_filling_redis() {
    let redis = RedisSetup::default().with("maxmemory 64mb").start();
    let skillgate = Setup::default()
        .config("sandbox: off")
        .args(&["--enable-session-shell"])
        .start_on(Some(redis));
    let admin = &skillgate.admin;
    for _ in 0..4 {
        let session = admin.join(json!({ "sessionScope": "thread" })).await;
        run(&session, "yes 0123456789abcdef | head -c 4000000")
            .await
            .ok();
        log_long_records(&session, 400).await;
    }
    let refusal = 'filling: {
        for number in 0..200 {
            let settings = json!({ "external": true, "rules": { "deny": bulky_rules(number) } });
            let reply = admin.post("/session", settings).await;
            if reply.status >= 300 {
                break 'filling reply;
            }
        }
        panic!("no session was refused");
    };
    assert_limited(refusal, "stored_mib", 16);
    let bytes = used(skillgate.redis.as_ref().unwrap());
    assert!(bytes < 24 << 20, "Redis holds {bytes} bytes");
}

/// The tenant `acme` has about 8 MiB of events and 16 MiB of records.
async fn crowded() -> (Deployment, Client) {
    let (skillgate, acme) = start(Shape::Split, json!({ "stored_mib": 1000 }), json!({}));
    let session = acme.join(json!({})).await;
    session
        .post("/grants", json!({ "rules": ["Bash(make)"] }))
        .await
        .ok();
    run(&session, "yes 0123456789abcdef | head -c 8000000")
        .await
        .ok();
    log_long_records(&session, 2_000).await;
    (skillgate, acme)
}

#[tokio::test]
async fn events_give_way_first_then_the_largest_log_and_nothing_in_vain() {
    let (skillgate, acme) = crowded().await;
    let redis = skillgate.redis.as_ref().unwrap();
    let other = skillgate.admin.open(json!({})).await;
    other.decide("ls").await;
    let events = || redis.query::<u64>(&["HGET", "sg1:{acme}:usage:sizes", "events"]);
    let records = || redis.query::<u64>(&["XLEN", "sg1:{acme}:decisions"]);
    let (all_events, all_records) = (events(), records());

    limit(redis, used(redis) * 100 / 86);
    eventually("events give way", || async {
        events() < all_events * 3 / 4
    })
    .await;
    let metrics = async || {
        let reply = skillgate
            .admin
            .request(Method::GET, "/metrics")
            .send()
            .await;
        reply.unwrap().text().await.unwrap()
    };
    eventually("the gauge shows it", || async {
        metrics().await.contains("skillgate_store_filled 0.")
    })
    .await;

    // No log could make up for this.
    limit(redis, 1);
    eventually("all events give way", || async { events() < 1 << 20 }).await;
    redis.query::<()>(&["CONFIG", "RESETSTAT"]);
    redis.wait_for(&["INFO", "commandstats"], "cmdstat_xlen:calls=4");
    assert_eq!(records(), all_records);

    limit(redis, used(redis) - (2 << 20));
    eventually("checks are answered again", || async {
        other.try_command("ls").await.status == 200
    })
    .await;
    assert!((500..all_records).contains(&records()));
    assert_eq!(count(&acme, "kind=grant").await, 1);
    assert!(acme.get("/decisions").await.ok()["completeSince"].is_string());
    assert_eq!(
        skillgate
            .admin
            .get("/decisions")
            .await
            .ok()
            .get("completeSince"),
        None
    );
}

#[tokio::test]
async fn lowering_the_logs_cap_frees_a_full_redis() {
    let redis = RedisServer::start();
    let skillgate = Skillgate::start(&redis.url(), &[]);
    let (session, _) = skillgate.granted().await;
    log_long_records(&session, 1_500).await;
    drop(skillgate);
    // Below the 4 MiB that a log keeps when only space is short.
    limit(&redis, used(&redis) - (9 << 20));

    let setup = Setup::default().config("decision_log: { max_entries: 10 }");
    let skillgate = setup.start_on(Some(redis));
    let session = skillgate.admin.session(&session.id);
    eventually("checks are answered again", || async {
        session.try_command("make").await.status == 200
    })
    .await;
}
