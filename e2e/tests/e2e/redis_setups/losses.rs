//! A Redis that has lost what it held.

use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Client, Deployment, RedisServer, Reply, Shape, eventually};

use crate::tenant_limits::start;

const TENANT_KEY: &str = "sg1:{acme}:tenant";

async fn deny(admin: &Client, rules: &[&str]) {
    admin.put("/rules", json!({ "deny": rules })).await.ok();
}

/// Checks `rm a` in a new session.
async fn remove(admin: &Client) -> Reply {
    let settings = json!({ "external": true, "rules": { "allow": ["Bash(rm *)"] } });
    admin.open(settings).await.try_command("rm a").await
}

async fn assert_refused(admin: &Client) {
    let message = remove(admin).await.refused(503, "unavailable");
    assert!(message.contains("skillgate accept-loss"), "{message}");
}

fn accept_loss(skillgate: &Deployment, flags: &[&str]) -> (i32, String) {
    let url = RedisServer::limited(&skillgate.redis.as_ref().unwrap().url());
    let mut command = skillgate.setup.command(&["accept-loss", "--redis", &url]);
    let output = command.args(flags).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

async fn becomes(admin: &Client, decision: &str) {
    eventually("the tenant is answered", || async {
        remove(admin).await.body["decision"] == decision
    })
    .await;
}

#[tokio::test]
async fn an_emptied_redis_is_refused_by_every_replica_until_the_operator_accepts_it() {
    let (mut skillgate, _) = start(Shape::Split, json!({}), json!({}));
    let url = skillgate.redis.as_ref().unwrap().url();
    let skills = skillgate.skills.as_ref().unwrap().url.clone();
    let gateways = [0, 1].map(|index| {
        let policy = &skillgate.policies[index].url;
        let flags = [
            "serve",
            "gateway",
            "--redis",
            &url,
            "--policy-url",
            policy,
            "--skills-url",
            &skills,
        ];
        skillgate.setup.gateway(&flags)
    });
    let [writer, unaware] = gateways
        .each_ref()
        .map(|it| Client::new(&it.url, Some("acme")));
    let bystander = unaware.with_token(Some(ADMIN_TOKEN));
    becomes(&bystander, "allow").await;
    assert_eq!(accept_loss(&skillgate, &[]).0, 0);

    deny(&writer, &["Bash(rm *)"]).await;
    skillgate.redis.as_ref().unwrap().query::<()>(&["FLUSHALL"]);
    assert_refused(&unaware).await;
    assert_refused(&writer).await;
    assert_eq!(
        remove(&bystander).await.ok()["decision"],
        "allow",
        "it had stored no rules"
    );
    let event = json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/ws", "tool_name": "Bash",
        "tool_input": { "command": "rm a" } });
    let answer = writer.post("/hooks/claude-code", event).await.ok();
    assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny");
    eventually("the operator is told", || async {
        let output = skillgate.policies[0].process.output();
        output.contains("accept-loss")
            && output.contains("acme")
            && output.contains("lost its data")
    })
    .await;

    skillgate
        .policies
        .iter_mut()
        .for_each(|policy| policy.restart());
    eventually("a restart forgets nothing", || async {
        writer.get("/ready").await.status == 200 && writer.get("/rules").await.status == 200
    })
    .await;
    assert_refused(&writer).await;
    // The rules can be put back first, so that no call slips through in between.
    for _ in 0..3 {
        deny(&writer, &["Bash(rm *)"]).await;
    }
    assert!(
        accept_loss(&skillgate, &["--dry-run"])
            .1
            .contains("acme has lost rules")
    );
    assert_eq!(accept_loss(&skillgate, &["--tenant", "acne"]).0, 2);
    assert_refused(&writer).await;

    assert!(accept_loss(&skillgate, &[]).1.contains("acme goes on"));
    assert_eq!(remove(&writer).await.ok()["decision"], "deny");
    let record = writer.get("/decisions?kind=rules&text=accepted").await.ok();
    assert_eq!(record["decisions"][0]["subject"], "operator");
    assert!(record["completeSince"].is_string());
    assert!(
        accept_loss(&skillgate, &[])
            .1
            .contains("no tenant has lost rules")
    );
}

#[tokio::test]
async fn older_rules_are_refused_until_the_newest_are_back() {
    let (skillgate, acme) = start(Shape::Split, json!({}), json!({}));
    let redis = skillgate.redis.as_ref().unwrap();
    let copy = |from, to| redis.query::<()>(&["COPY", from, to, "REPLACE"]);
    deny(&acme, &["Bash(shred *)"]).await;
    copy(TENANT_KEY, "older");
    copy("sg1:rule-versions", "older versions");
    deny(&acme, &["Bash(rm *)"]).await;
    copy(TENANT_KEY, "newest");
    let session = acme.open(json!({ "external": true })).await;
    for _ in 0..4 {
        assert_eq!(session.decide("rm a").await, "deny");
    }

    copy("older", TENANT_KEY);
    copy("older versions", "sg1:rule-versions");
    for _ in 0..4 {
        session
            .try_command("rm a")
            .await
            .refused(503, "unavailable");
    }
    assert_refused(&acme).await;
    copy("newest", TENANT_KEY);
    becomes(&acme, "deny").await;

    let calls = vec![json!({ "tool": "Bash", "input": { "command": "ls" } }); 500];
    session
        .post("/check-batch", json!({ "calls": calls }))
        .await
        .ok();
    let records = || redis.query::<u64>(&["XLEN", "sg1:{acme}:decisions"]);
    copy("older", TENANT_KEY);
    assert_refused(&acme).await;
    let before = records();
    skillgate.setup.write(
        "other.yaml",
        "decision_log: { max_entries: 1, max_age: 1s }",
    );
    eventually("the loss is accepted", || async {
        accept_loss(&skillgate, &["--tenant", "acme", "--config", "other.yaml"]).0 == 0
    })
    .await;
    assert_eq!(records(), before + 1, "the command trims nothing");
    becomes(&acme, "allow").await;
}

#[tokio::test]
async fn racing_changes_and_a_restart_that_keeps_the_data_are_no_loss() {
    let (mut skillgate, acme) = start(Shape::Split, json!({}), json!({}));
    deny(&acme, &["Bash(rm *)"]).await;
    let session = acme.open(json!({ "external": true })).await;
    let change = async || {
        for _ in 0..30 {
            deny(&acme, &["Bash(rm *)"]).await;
        }
    };
    let check = async || {
        for _ in 0..100 {
            assert_eq!(session.decide("rm a").await, "deny");
        }
    };
    tokio::join!(change(), change(), check(), check());
    skillgate.redis.as_mut().unwrap().restart();
    assert_eq!(super::next_decision(&session, "rm a").await, "deny");
    assert!(
        skillgate
            .policies
            .iter()
            .all(|policy| !policy.process.output().contains("lost"))
    );
}
