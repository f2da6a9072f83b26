//! One server: its password, TLS, and the states in which it cannot be relied on.

use serde_json::json;
use skillgate_e2e::{Authority, Process, RedisServer, RedisSetup, Setup};

use super::{PASSWORD, Skillgate, ca_of, next_decision, password, serve};

#[tokio::test]
async fn tls_and_a_password_are_used_and_the_password_is_never_shown() {
    let mut redis = RedisSetup::default()
        .tls(&Authority::default())
        .password(PASSWORD)
        .start();
    let with_password =
        |password: &str| redis.url().replace("//", &format!("//default:{password}@"));
    let in_url = Skillgate::start(&with_password(PASSWORD), &[ca_of(&redis)]);
    let apart = Skillgate::start(
        &with_password("outdated"),
        &[ca_of(&redis), password(), ("RUST_LOG", "trace".into())],
    );
    let (session, _) = in_url.granted().await;
    assert_eq!(
        apart.admin.session(&session.id).decide("make").await,
        "allow"
    );

    redis.process.kill();
    assert!(
        !session
            .try_command("make")
            .await
            .refused(503, "unavailable")
            .contains(PASSWORD)
    );
    redis.restart();
    for skillgate in [in_url, apart] {
        assert_eq!(
            next_decision(&skillgate.admin.session(&session.id), "make").await,
            "allow"
        );
        assert!(!skillgate.service.process.output().contains(PASSWORD));
    }
}

#[tokio::test]
async fn a_connection_that_redis_closed_while_idle_fails_no_request() {
    let redis = RedisSetup::default().start();
    let skillgate = Skillgate::start(&redis.url(), &[]);
    let (session, _) = skillgate.granted().await;
    assert!(redis.query::<u32>(&["CLIENT", "KILL", "TYPE", "normal"]) > 0);
    // A connection that was in use a moment ago is presumed to be open.
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    // By this answer, Skillgate has had its turn to see that.
    skillgate.admin.get("/health").await.ok();
    assert_eq!(session.decide("make").await, "allow");
}

#[test]
fn a_wrong_password_or_authority_is_named() {
    let redis = RedisSetup::default()
        .tls(&Authority::default())
        .password(PASSWORD)
        .start();
    let setup = Setup::default()
        .file("other.pem", Authority::default().pem())
        .file("empty.pem", "");
    let ca = |file: &str| ("SKILLGATE_REDIS_CA", file.to_owned());
    for (url, variables, cause) in [
        (redis.url(), vec![ca_of(&redis)], "NOAUTH"),
        (
            redis.url(),
            vec![ca_of(&redis), (password().0, format!("{PASSWORD}!"))],
            "WRONGPASS",
        ),
        (
            redis.url(),
            vec![ca("other.pem"), password()],
            "certificate",
        ),
        (redis.url(), vec![password()], "certificate"),
        (
            redis.url().replace("127.0.0.1", "localhost"),
            vec![ca_of(&redis), password()],
            "not valid for name",
        ),
        (
            redis.url(),
            vec![ca("absent.pem"), password()],
            "absent.pem",
        ),
        (
            redis.url(),
            vec![ca("empty.pem"), password()],
            "no PEM certificate",
        ),
        (
            redis.url().replace("rediss", "redis"),
            vec![ca_of(&redis), password()],
            "does not begin with rediss",
        ),
    ] {
        let mut process =
            Process::spawn(serve(&setup, &url, &variables).env("SKILLGATE_PORT", "0"));
        assert_eq!(process.wait_for_exit().code(), Some(2));
        assert!(
            process.output().contains(cause) && !process.output().contains(PASSWORD),
            "{cause}"
        );
    }
}

#[test]
fn eviction_is_warned_of_even_where_config_is_forbidden() {
    for (policy, is_warned) in [("volatile-lru", true), ("noeviction", false)] {
        let setup = RedisSetup::default()
            .with("rename-command CONFIG \"\"")
            .with("maxmemory 100mb");
        let redis = setup.with(&format!("maxmemory-policy {policy}")).start();
        let output = Skillgate::start(&redis.url(), &[]).service.process.output();
        assert_eq!(
            output.contains("may evict keys") && output.contains(policy),
            is_warned,
            "{output}"
        );
    }
}

#[tokio::test]
async fn a_demoted_master_is_not_believed() {
    let redis = RedisServer::start();
    let mut successor = RedisServer::start();
    let skillgate = Skillgate::start(&redis.url(), &[]);
    let (session, _) = skillgate.granted().await;
    // Frozen, so that the old master keeps its data.
    successor.process.signal("STOP");
    redis.query::<()>(&["REPLICAOF", "127.0.0.1", &successor.port().to_string()]);

    for reply in [
        session.try_command("make").await,
        session.get("/grants").await,
        session.get("/tools").await,
        session.delete("/grants?skill=never-invoked").await,
        skillgate.admin.get("/rules").await,
        skillgate.admin.post("/session", json!({})).await,
        skillgate.admin.get("/ready").await,
    ] {
        reply.refused(503, "unavailable");
    }
    assert!(skillgate.service.process.output().contains("read only"));
    successor.process.kill();
    redis.query::<()>(&["REPLICAOF", "NO", "ONE"]);
    assert_eq!(session.decide("make").await, "allow");
}

#[tokio::test]
async fn writers_that_queue_for_one_session_share_the_stores_failure() {
    let redis = RedisServer::start();
    let skillgate = Skillgate::start(&redis.url(), &[]);
    let (session, grant) = skillgate.granted().await;
    redis.process.signal("STOP");
    for reply in futures::future::join_all((0..10).map(|_| session.delete(&grant))).await {
        assert!(
            reply.refused(503, "unavailable").contains("the store"),
            "it did not wait for its turn in vain"
        );
    }
    redis.process.signal("CONT");
    session.delete(&grant).await.ok();
}
