//! Changes to rights wait for Redis's replicas.

use futures::future::join_all;
use reqwest::Method;
use serde_json::json;
use skillgate_e2e::{RedisServer, RedisSetup, Reply, eventually};
use skillgate_store::Redis;

use super::{Skillgate, one_replica};

#[tokio::test]
async fn a_restriction_and_its_retry_fail_until_a_replica_has_it() {
    let master = RedisServer::start();
    let replica = RedisSetup::default().replica_of(&master);
    let skillgate = Skillgate::start(&master.url(), &[one_replica()]);
    let admin = &skillgate.admin;
    let digest = format!("/skill-approvals/{}", "ab".repeat(32));
    let manifest = "---\nname: kept\ndescription: A skill.\n---\nWork.\n";
    Reply::to(admin.request(Method::PUT, "/skills/kept").body(manifest))
        .await
        .ok();
    Reply::to(admin.request(Method::PUT, &digest)).await.ok();
    let sessions = join_all((0..4).map(|_| skillgate.granted())).await;
    let [(revoked, grant), (closed, _), (narrowed, _), (retooled, _)] = &sessions[..] else {
        panic!()
    };
    let restrict = async || {
        let (a, b, c, d, e, f) = tokio::join!(
            revoked.delete(grant),
            closed.delete(""),
            narrowed.post("/approval-mode", json!({ "mode": "plan" })),
            retooled.put("/tools", json!({ "tools": [{ "name": "Read" }] })),
            admin.delete("/skills/kept"),
            admin.delete(&digest),
        );
        [a, b, c, d, e, f]
    };

    replica.process.signal("STOP");
    for _ in 0..2 {
        for reply in restrict().await {
            reply.refused(503, "unavailable");
        }
    }
    assert!(
        skillgate
            .service
            .process
            .output()
            .contains("0 of 1 replicas")
    );
    admin
        .put("/rules", json!({ "deny": ["Bash(rm *)"] }))
        .await
        .refused(503, "unavailable");
    closed
        .as_client(Some("any"))
        .delete("")
        .await
        .refused(503, "unavailable");
    assert_eq!(
        revoked.decide("make").await,
        "ask",
        "the master has the change all the same"
    );

    replica.process.signal("CONT");
    assert_eq!(
        restrict().await.map(|reply| reply.status),
        [404, 404, 200, 200, 204, 204]
    );
    assert!(!replica.query::<bool>(&["EXISTS", "sg1:{default}:skills"]));
    assert!(
        Redis::connect(&master.url())
            .await
            .unwrap()
            .ports()
            .contains(&replica.port())
    );
}

#[tokio::test]
async fn checks_do_not_queue_behind_a_write_that_waits() {
    let master = RedisServer::start();
    let skillgate = Skillgate::start(&master.url(), &[one_replica()]);
    assert!(
        skillgate
            .service
            .process
            .output()
            .contains("has 0 replicas")
    );
    let session = skillgate.admin.open(json!({})).await;
    let is_waiting = || {
        master
            .query::<String>(&["INFO", "clients"])
            .contains("blocked_clients:1")
    };

    eventually("a check is answered within one wait", || async {
        let checking = async {
            eventually("the write waits", || async { is_waiting() }).await;
            session.decide("make").await;
            is_waiting()
        };
        tokio::select! {
            overtook = checking => overtook,
            reply = session.delete("/grants?skill=any") => {
                reply.refused(503, "unavailable");
                false
            }
        }
    })
    .await;
    eventually("the cause is logged", || async {
        let reply = session.delete("/grants?skill=any").await;
        reply.refused(503, "unavailable");
        let output = skillgate.service.process.output();
        output.contains("0 of 1 replicas (`redis_replicas`)")
    })
    .await;
}
