//! Several policy replicas on one Redis, and what happens when a part fails.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Client, Deployment, RedisServer, Service, Shape, eventually};

use crate::main_job::example;

/// A gateway and a skill service that know only one policy replica.
fn pinned_to(skillgate: &Deployment, replica: usize) -> (Client, [Service; 2]) {
    let redis = skillgate.redis.as_ref().unwrap().url();
    let shared = [
        "--redis",
        &redis,
        "--policy-url",
        &skillgate.policies[replica].url,
    ];
    let skills = Service::start(
        skillgate
            .setup
            .command(&[&["serve", "skills"], &shared[..]].concat()),
    );
    let gateway = skillgate.setup.gateway(
        &[
            &["serve", "gateway", "--skills-url", &skills.url],
            &shared[..],
        ]
        .concat(),
    );
    (
        Client::new(&gateway.url, Some(ADMIN_TOKEN)),
        [gateway, skills],
    )
}

#[tokio::test]
async fn a_thousand_rounds_give_no_stale_answer() {
    let skillgate = example().start(Shape::Split);
    let (first, _first) = pinned_to(&skillgate, 0);
    let (second, _second) = pinned_to(&skillgate, 1);
    let one = first.open(json!({})).await;
    let other = second.session(&one.id);
    for round in 0..1000 {
        let (writer, reader) = if round % 2 == 0 {
            (&one, &other)
        } else {
            (&other, &one)
        };
        writer.invoke("grant-touch", "user").await.ok();
        assert_eq!(reader.decide("touch a").await, "allow", "round {round}");
        writer.delete("/grants?skill=grant-touch").await.ok();
        assert_eq!(reader.decide("touch a").await, "ask", "round {round}");
    }
}

#[tokio::test]
async fn the_other_replica_sees_every_kind_of_change() {
    let skillgate = example().start(Shape::Split);
    let (writer, _first) = pinned_to(&skillgate, 0);
    let (reader, _second) = pinned_to(&skillgate, 1);
    let parent = writer.open(json!({ "sessionId": "chosen:id" })).await;
    let child = writer.child(&parent.post("/children", json!({})).await.ok());
    let grandchild = reader.child(&child.post("/children", json!({})).await.ok());
    assert_eq!(grandchild.decide("make").await, "ask");

    parent
        .post("/grants", json!({ "rules": ["Bash(make)"] }))
        .await
        .ok();
    assert_eq!(grandchild.decide("make").await, "allow");
    parent
        .post("/approval-mode", json!({ "mode": "dont-ask" }))
        .await
        .ok();
    assert_eq!(grandchild.decide("mkdir a").await, "deny");
    writer
        .put("/rules", json!({ "deny": ["Bash(make)"] }))
        .await
        .ok();
    assert_eq!(grandchild.decide("make").await, "deny");

    assert_eq!(reader.session(&parent.id).decide("mkdir a").await, "deny");
    parent.delete("").await.ok();
    writer
        .open(json!({ "sessionId": parent.id, "rules": { "allow": ["Bash(mkdir *)"] } }))
        .await;
    assert_eq!(
        reader.session(&parent.id).decide("mkdir a").await,
        "allow",
        "the id has a new life"
    );
    reader
        .session(&grandchild.id)
        .try_command("mkdir a")
        .await
        .refused(404, "session_not_found");
}

#[tokio::test]
async fn racing_grants_are_all_kept() {
    let skillgate = example().start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    let racing =
        (0..100).map(|n| session.post("/grants", json!({ "rules": [format!("Bash(job{n})")] })));
    for reply in join_all(racing).await {
        reply.ok();
    }
    assert_eq!(
        session.get("/grants").await.ok()["grants"]
            .as_array()
            .unwrap()
            .len(),
        100
    );
}

#[tokio::test]
async fn killing_the_services_loses_no_grant() {
    let mut skillgate = example().start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    let granted = session.invoke("grant-touch", "user").await.ok()["grants"].take();

    skillgate.policies[0].process.kill();
    for _ in 0..4 {
        assert_eq!(
            session.decide("touch a").await,
            "allow",
            "one replica is enough"
        );
    }
    skillgate.policies[1].process.kill();
    assert!(
        session
            .try_command("touch a")
            .await
            .refused(503, "unavailable")
            .contains("policy service")
    );
    skillgate
        .admin
        .get("/ready")
        .await
        .refused(503, "unavailable");

    skillgate.policies[0].restart();
    skillgate.skills.as_mut().unwrap().restart();
    assert_eq!(session.decide("touch a").await, "allow");
    assert_eq!(session.get("/grants").await.ok()["grants"], granted);
    assert_eq!(
        session.invoke("grant-touch", "user").await.ok()["grants"],
        granted,
        "the project's skills remain"
    );
}

#[tokio::test]
async fn without_redis_nothing_is_allowed() {
    let mut skillgate = example().start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    session.invoke("grant-touch", "user").await.ok();
    let allowed = async || session.try_command("touch a").await.body["decision"] == "allow";
    assert!(
        allowed().await && allowed().await,
        "both replicas have the grant cached"
    );

    let redis = skillgate.redis.as_mut().unwrap();
    redis.process.signal("STOP");
    assert!(
        session
            .try_command("touch a")
            .await
            .refused(503, "unavailable")
            .contains("the operator's log")
    );
    redis.process.signal("CONT");
    eventually("checks work again", allowed).await;

    redis.process.kill();
    for _ in 0..4 {
        assert!(
            session
                .try_command("touch a")
                .await
                .refused(503, "unavailable")
                .contains("the operator's log")
        );
    }
    skillgate
        .admin
        .get("/ready")
        .await
        .refused(503, "unavailable");
    skillgate.admin.get("/health").await.ok();

    redis.restart();
    eventually("checks work again", allowed).await;
    eventually("the gateway is ready", || async {
        skillgate.admin.get("/ready").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn a_frozen_policy_service_is_an_error() {
    let skillgate = example().start(Shape::Split);
    let session = skillgate
        .admin
        .open(json!({ "rules": { "allow": ["Bash"] } }))
        .await;
    assert_eq!(session.decide("touch a").await, "allow");
    skillgate
        .policies
        .iter()
        .for_each(|policy| policy.process.signal("STOP"));
    assert!([503, 504].contains(&session.try_command("touch a").await.status));
    skillgate
        .policies
        .iter()
        .for_each(|policy| policy.process.signal("CONT"));
    eventually("checks work again", || async {
        session.try_command("touch a").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn one_frozen_replica_is_passed_over() {
    let skillgate = example().start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    session.decide("touch a").await;
    skillgate.policies[0].process.signal("STOP");
    let mut failures = 0;
    for _ in 0..10 {
        failures += usize::from(session.try_command("touch a").await.status != 200);
    }
    assert!(failures <= 1, "{failures} checks failed");
}

#[tokio::test]
async fn a_replica_that_is_cut_off_from_redis_is_passed_over() {
    let skillgate = example().start(Shape::Split);
    let mut lost = RedisServer::start();
    let id = skillgate.admin.open(json!({})).await.id;
    let cut_off =
        Service::start(
            skillgate
                .setup
                .command(&["serve", "policy", "--redis", &lost.url()]),
        );
    lost.process.kill();
    let redis = skillgate.redis.as_ref().unwrap().url();
    let sound = &skillgate.policies[0].url;
    let flags = [
        "serve",
        "gateway",
        "--redis",
        &redis,
        "--policy-url",
        sound,
        "--policy-url",
        &cut_off.url,
    ];
    let gateway = skillgate.setup.gateway(&flags);
    let session = Client::new(&gateway.url, Some(ADMIN_TOKEN)).session(&id);
    let mut failures = 0;
    for _ in 0..10 {
        failures += usize::from(session.try_command("touch a").await.status != 200);
    }
    assert!(failures <= 1, "{failures} checks failed");
}

#[tokio::test]
async fn a_check_is_one_script() {
    let skillgate = example().start(Shape::Split);
    let redis = skillgate.redis.as_ref().unwrap();
    let parent = skillgate.admin.open(json!({})).await;
    let child = skillgate.admin.session(
        parent.post("/children", json!({})).await.ok()["childSessionId"]
            .as_str()
            .unwrap(),
    );
    parent.invoke("grant-touch", "user").await.ok();
    for _ in 0..4 {
        child.decide("touch warm").await;
    }

    redis.query::<()>(&["CONFIG", "RESETSTAT"]);
    for _ in 0..50 {
        assert_eq!(child.decide("touch a").await, "allow");
    }
    let statistics: String = redis.query(&["INFO", "commandstats"]);
    assert!(
        statistics.contains("cmdstat_evalsha:calls=50,")
            && statistics.contains("cmdstat_xadd:calls=50,"),
        "{statistics}"
    );
}

#[tokio::test]
async fn a_sessions_keys_live_and_expire_with_it() {
    let skillgate = example().config("session_ttl: 4s").start(Shape::Split);
    let keys = || {
        skillgate
            .redis
            .as_ref()
            .unwrap()
            .query::<Vec<String>>(&["KEYS", "sg1:{*"])
    };
    let session = skillgate.admin.session(
        skillgate.admin.post("/session", json!({})).await.ok()["sessionId"]
            .as_str()
            .unwrap(),
    );
    session.post("/children", json!({})).await.ok();
    assert!(
        keys().iter().all(|key| key.starts_with("sg1:{default}:")),
        "{:?}",
        keys()
    );

    for _ in 0..25 {
        tokio::time::sleep(Duration::from_millis(200)).await;
        session.decide("touch a").await;
    }
    session.invoke("grant-touch", "user").await.ok();
    eventually("only the logs and the usage are left", || async {
        keys().iter().all(|key| {
            [":decisions", ":changes", ":daily-usage"]
                .iter()
                .any(|it| key.contains(it))
        })
    })
    .await;
    session
        .try_command("touch a")
        .await
        .refused(404, "session_not_found");
}

#[tokio::test]
async fn sigterm_ends_every_service_cleanly() {
    let mut skillgate = example().start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    for _ in 0..2 {
        session.decide("touch a").await;
    }
    for service in skillgate
        .policies
        .iter_mut()
        .chain(&mut skillgate.skills)
        .chain([&mut skillgate.gateway])
    {
        service.process.signal("TERM");
        assert!(service.process.wait_for_exit().success());
        assert!(!service.process.output().contains("still open"));
    }
}
