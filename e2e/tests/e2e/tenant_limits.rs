//! One tenant meets each of its limits, while another is served.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{
    AcpClient, Chat, Client, Deployment, Reply, Session, Setup, Shape, eventually, in_both_shapes,
    scripted_agent,
};

use crate::shell::run;

in_both_shapes!(
    sessions_grants_and_rules_are_counted_in_the_store,
    stored_project_skills_are_limited
);

/// The tenant `acme` has `limits`, and its client is returned. The admin's tenant has those of
/// `config`.
pub fn start(shape: Shape, limits: Value, mut config: Value) -> (Deployment, Client) {
    let tokens = json!([{ "subject": "ann", "role": "admin", "sha256": hex::encode(Sha256::digest("acme")) }]);
    config["tenants"] =
        json!({ "acme": { "workspace": "acme", "limits": limits, "tokens": tokens } });
    config["sandbox"] = json!("off");
    let setup = Setup::default()
        .file("acme/file", "")
        .config(&config.to_string())
        .args(&["--enable-session-shell"]);
    let skillgate = setup.start(shape);
    let acme = skillgate.admin.with_token(Some("acme"));
    (skillgate, acme)
}

#[track_caller]
pub fn assert_limited(reply: Reply, scope: &str, limit: u32) {
    assert_eq!(
        (&reply.body["scope"], &reply.body["limit"]),
        (&json!(scope), &json!(limit)),
        "{}",
        reply.body
    );
    assert!(
        reply.headers["retry-after"]
            .to_str()
            .unwrap()
            .parse::<u32>()
            .unwrap()
            > 0
    );
    reply.refused(429, "tenant_limit_exceeded");
}

#[tokio::test]
async fn a_tenant_that_floods_gets_429_while_another_is_served() {
    let (skillgate, acme) = start(
        Shape::OneProcess,
        json!({ "requests_per_second": 1, "burst": 5 }),
        json!({}),
    );
    let flooder = acme.open(json!({})).await;
    let other = skillgate.admin.open(json!({})).await;
    let mut socket = AcpClient::websocket(&acme).await;
    let flood = |session| join_all((0..100).map(move |_| Session::try_command(session, "ls")));
    let (flooded, served) = tokio::join!(flood(&flooder), flood(&other));
    assert!(served.iter().all(|reply| reply.status == 200));
    let refused: Vec<_> = flooded
        .into_iter()
        .filter(|reply| reply.status != 200)
        .collect();
    assert!(
        (50..100).contains(&refused.len()),
        "{} were refused",
        refused.len()
    );
    refused
        .into_iter()
        .for_each(|reply| assert_limited(reply, "requests_per_second", 1));

    let hook = json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Bash",
        "tool_input": { "command": "ls" } });
    let answers = join_all((0..20).map(|_| acme.post("/hooks/claude-code", hook.clone()))).await;
    let mut answers = answers
        .into_iter()
        .map(|reply| reply.ok()["hookSpecificOutput"].take());
    let refused = answers
        .find(|answer| answer.to_string().contains("requests_per_second"))
        .unwrap();
    assert_eq!(refused["permissionDecision"], "deny");

    let mut refusals = String::new();
    for _ in 0..20 {
        refusals += &socket
            .call("session/list", json!({}))
            .await
            .unwrap_err()
            .to_string();
    }
    assert!(refusals.contains("tenant_limit_exceeded"), "{refusals}");

    // A person can still stop the work, and the tenant is served again once it slows down.
    flooder.delete("").await.ok();
    eventually("the tenant is served", || async {
        acme.get("/sessions").await.status == 200
    })
    .await;
}

/// Holds a request in flight until it is voted on.
async fn hold(session: &Session) -> (tokio::task::JoinHandle<Reply>, String) {
    let mut events = session.watch(None).await;
    let asker = session.clone();
    let call = json!({ "tool": "Bash", "input": { "command": "rm file" }, "wait": true });
    let waiting = tokio::spawn(async move { asker.post("/check", call).await });
    (
        waiting,
        events.next("permission_request").await["requestId"]
            .as_str()
            .unwrap()
            .to_owned(),
    )
}

#[tokio::test]
async fn overload_is_shed_and_one_tenant_has_only_its_share() {
    let config = json!({ "limits": { "gateway_in_flight": 2 } });
    let (skillgate, acme) = start(Shape::OneProcess, json!({ "in_flight": 1 }), config);
    let own = acme.open(json!({})).await;
    let other = skillgate.admin.open(json!({})).await;
    let (waiting, request) = hold(&own).await;
    assert_limited(own.try_command("ls").await, "in_flight", 1);
    other.try_command("ls").await.ok();

    let (filling, _) = hold(&other).await;
    let shed = other.try_command("ls").await;
    assert!(
        shed.headers.contains_key("retry-after")
            && shed.refused(503, "unavailable").contains("overloaded")
    );
    skillgate.admin.get("/health").await.ok();

    // The gateway is still full, and a vote is what frees it.
    let vote = json!({ "outcome": { "outcome": "selected", "optionId": "proceed_once" } });
    own.post(&format!("/permission/{request}"), vote).await.ok();
    assert_eq!(waiting.await.unwrap().ok()["decision"], "allow");
    own.try_command("ls").await.ok();

    let (refilling, _) = hold(&other).await;
    other.try_command("ls").await.refused(503, "unavailable");
    filling.abort();
    eventually("there is room again", || async {
        other.try_command("ls").await.status == 200
    })
    .await;
    refilling.abort();
}

async fn sessions_grants_and_rules_are_counted_in_the_store(shape: Shape) {
    let config = json!({ "limits": { "sessions": 100, "grants": 2 } });
    let (skillgate, acme) = start(shape, json!({ "sessions": 2, "rules": 1 }), config);
    let two_rules = json!({ "allow": ["Bash(ls)"], "deny": ["Bash(rm *)"] });
    assert_limited(
        acme.post("/session", json!({ "rules": two_rules })).await,
        "rules",
        1,
    );
    let put = |client: &Client| {
        Reply::to(
            client
                .request(Method::PUT, "/rules")
                .header("if-match", "*")
                .json(&two_rules),
        )
    };
    assert_limited(put(&acme).await, "rules", 1);
    put(&skillgate.admin).await.ok();

    let first = acme.join(json!({})).await;
    let second = acme.open(json!({})).await;
    assert_limited(
        acme.post("/session", json!({ "sessionScope": "thread" }))
            .await,
        "sessions",
        2,
    );
    assert_limited(first.post("/children", json!({})).await, "sessions", 2);
    assert_eq!(
        acme.join(json!({})).await.id,
        first.id,
        "attaching makes no session"
    );
    join_all((0..3).map(|_| skillgate.admin.open(json!({})))).await;
    second.delete("").await.ok();
    acme.open(json!({})).await;

    first
        .post("/grants", json!({ "rules": ["Bash(a)", "Bash(b)"] }))
        .await
        .ok();
    assert_limited(
        first.post("/grants", json!({ "rules": ["Bash(c)"] })).await,
        "grants",
        2,
    );
    first
        .post("/grants", json!({ "rules": ["Bash(a)"] }))
        .await
        .ok();
    assert_eq!(
        [first.decide("b").await, first.decide("c").await],
        ["allow", "ask"]
    );
}

async fn stored_project_skills_are_limited(shape: Shape) {
    let (skillgate, acme) = start(shape, json!({ "project_skills_mib": 1 }), json!({}));
    let project = |letter: &str| {
        let skills =
            [json!({ "path": ".qwen/skills/big/SKILL.md", "content": letter.repeat(400 << 10) })];
        json!({ "external": true, "cwd": "/work", "projectSkills": skills })
    };
    for letter in ["a", "b", "a"] {
        acme.open(project(letter)).await;
    }
    assert_limited(
        acme.post("/session", project("c")).await,
        "project_skills_mib",
        1,
    );
    skillgate.admin.open(project("c")).await;
    if let Some(redis) = &skillgate.redis {
        let stored: Vec<String> = redis.query(&["KEYS", "sg1:{acme}:project-skills:*"]);
        // As if it had expired.
        redis.query::<u32>(&["DEL", &stored[0]]);
        redis.query::<u32>(&["ZADD", "sg1:{acme}:usage:expiries", "1", &stored[0]]);
        acme.open(project("c")).await;
    }
}

#[tokio::test]
async fn streams_are_limited_across_doors() {
    let (skillgate, acme) = start(Shape::OneProcess, json!({ "streams": 1 }), json!({}));
    let session = acme.open(json!({})).await;
    let events = session.watch(None).await;
    let bearer = [("authorization", "Bearer acme")];
    assert_limited(session.get("/events").await, "streams", 1);
    assert_eq!(AcpClient::upgrade(&acme, &bearer).await.err(), Some(429));
    skillgate.admin.open(json!({})).await.watch(None).await;
    drop(events);
    eventually("there is room again", || async {
        AcpClient::upgrade(&acme, &bearer).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn agents_shells_and_toolsets_share_one_limit() {
    let config = json!({
        "toolsets": { "box": { "command": "true" } },
        "agents": { "main": { "command": scripted_agent(), "toolsets": ["box"] } },
    });
    let (skillgate, acme) = start(Shape::OneProcess, json!({ "processes": 1 }), config);
    let mut chat = Chat::open(&acme, json!({})).await;
    let session = acme.join(json!({})).await;
    chat.say("SAY running").await.asked();
    assert_limited(run(&session, "true").await, "processes", 1);
    Chat::open(&acme, json!({}))
        .await
        .say("SAY refused")
        .await
        .failed("tenant_limit_exceeded");
    assert!(
        session.get("/tools").await.ok()["unavailable"]
            .to_string()
            .contains("`processes`")
    );
    run(&skillgate.admin.join(json!({})).await, "true")
        .await
        .ok();
    chat.delete("").await.ok();
    eventually("there is room again", || async {
        run(&session, "true").await.status == 200
    })
    .await;
}
