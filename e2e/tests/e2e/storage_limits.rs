//! What one tenant stores is bounded, and a flood of one kind takes nothing from another kind.

use serde_json::{Value, json};
use skillgate_e2e::{Client, Deployment, Reply, Session, Shape, eventually, in_both_shapes};

use crate::{
    approvals::waiting,
    clients,
    shell::run,
    tenant_limits::{assert_limited, start},
};

in_both_shapes!(
    state_past_the_quota_is_refused_and_rights_can_still_be_taken_away,
    expired_state_stops_counting,
    the_projects_of_closed_sessions_leave_room_for_new_ones,
    events_and_long_records_give_way_and_are_never_refused,
    checks_and_an_agents_changes_cannot_push_out_what_people_did,
);

const QUOTA_MIB: u32 = 4;

fn start_with_quota(shape: Shape, config: Value) -> (Deployment, Client) {
    start(shape, json!({ "stored_mib": QUOTA_MIB }), config)
}

/// About 100 KiB.
pub fn bulky_rules(name: usize) -> Vec<String> {
    let rule = |number| format!("Bash(job-{name}-{number} {})", "x".repeat(1_000));
    (0..100).map(rule).collect()
}

/// Each call's record takes about 8 KiB.
pub async fn log_long_records(session: &Session, count: usize) {
    let command = format!("job {}", "word ".repeat(1_000));
    let calls = vec![json!({ "tool": "Bash", "input": { "command": command } }); 50];
    for _ in 0..count / calls.len() {
        session
            .post("/check-batch", json!({ "calls": calls }))
            .await
            .ok();
    }
}

async fn first_refusal(request: impl AsyncFn(usize) -> Reply) -> (usize, Reply) {
    for number in 0..100 {
        let reply = request(number).await;
        if reply.status >= 300 {
            return (number, reply);
        }
    }
    panic!("10 MiB were taken under a quota of {QUOTA_MIB}");
}

fn bulky_session(number: usize) -> Value {
    json!({ "external": true, "cwd": "/work", "sessionId": format!("s{number}"),
        "rules": { "deny": bulky_rules(number) } })
}

async fn state_past_the_quota_is_refused_and_rights_can_still_be_taken_away(shape: Shape) {
    let (skillgate, acme) = start_with_quota(shape, json!({}));
    let session = acme.open(json!({})).await;
    let granted = session
        .post("/grants", json!({ "rules": ["Bash(make)"] }))
        .await
        .ok();
    let (stored, refusal) =
        first_refusal(async |number| acme.post("/session", bulky_session(number)).await).await;
    assert!((10..=16).contains(&stored), "{stored} sessions fit");
    assert_limited(refusal, "stored_mib", QUOTA_MIB);

    let text = format!(
        "---\nname: big\ndescription: A skill.\n---\n{}",
        "x".repeat(200 << 10)
    );
    let project = json!([{ "path": ".qwen/skills/big/SKILL.md", "content": text }]);
    let input = json!({ "file_path": "/elsewhere", "content": text });
    for refusal in [
        session
            .post(
                "/grants",
                json!({ "rules": ([bulky_rules(1), bulky_rules(2)].concat()) }),
            )
            .await,
        acme.post(
            "/session",
            json!({ "external": true, "cwd": "/w", "projectSkills": project }),
        )
        .await,
        Reply::to(
            acme.request(reqwest::Method::PUT, "/skills/big")
                .body(text.clone()),
        )
        .await,
        session
            .post(
                "/check",
                json!({ "tool": "Write", "input": input, "wait": true }),
            )
            .await,
    ] {
        assert_limited(refusal, "stored_mib", QUOTA_MIB);
    }
    skillgate
        .admin
        .post("/session", bulky_session(0))
        .await
        .ok();

    assert_eq!(session.decide("make").await, "allow");
    acme.put(
        "/rules",
        json!({ "deny": ([bulky_rules(1), bulky_rules(2)].concat()) }),
    )
    .await
    .ok();
    let grant = granted["grants"][0]["id"].as_str().unwrap();
    session.delete(&format!("/grants/{grant}")).await.ok();
    assert_eq!(session.decide("make").await, "ask");
    session
        .post("/approval-mode", json!({ "mode": "plan" }))
        .await
        .ok();
    let edit = session.check("Write", json!({ "file_path": "a" })).await;
    assert_eq!(edit["decision"], "deny");

    for number in 0..5 {
        acme.session(&format!("s{number}")).delete("").await.ok();
    }
    eventually("closing has made room", || async {
        acme.post("/session", bulky_session(99)).await.status < 300
    })
    .await;
}

async fn expired_state_stops_counting(shape: Shape) {
    let (_skillgate, acme) = start_with_quota(shape, json!({ "session_ttl": "10s" }));
    // This never expires, so the count outlives the sessions.
    acme.put("/rules", json!({ "deny": ["Bash(rm *)"] }))
        .await
        .ok();
    first_refusal(async |number| acme.post("/session", bulky_session(number)).await).await;
    eventually("expiry has made room", || async {
        acme.post("/session", bulky_session(99)).await.status < 300
    })
    .await;
}

async fn the_projects_of_closed_sessions_leave_room_for_new_ones(shape: Shape) {
    let (_skillgate, acme) = start_with_quota(shape, json!({}));
    let (_, refusal) = first_refusal(async |number| {
        let content = format!("{number}{}", "x".repeat(100 << 10));
        let skills = json!([{ "path": ".qwen/skills/big/SKILL.md", "content": content }]);
        acme.session("s").delete("").await;
        acme.post(
            "/session",
            json!({ "external": true, "sessionId": "s", "projectSkills": skills }),
        )
        .await
    })
    .await;
    assert_limited(refusal, "stored_mib", QUOTA_MIB);
    for number in 0..5 {
        acme.post("/session", bulky_session(number)).await.ok();
    }
}

/// What the store holds, whichever it is.
fn stored_bytes(skillgate: &Deployment) -> u64 {
    let Some(redis) = &skillgate.redis else {
        let file = skillgate.setup.path("data/skillgate.db");
        let sql = "SELECT (SELECT sum(octet_length(value)) FROM members) + (SELECT sum(length(body)) FROM log)";
        let sum = rusqlite::Connection::open(file)
            .and_then(|file| file.query_row(sql, [], |row| row.get::<_, i64>(0)));
        return sum.unwrap() as u64;
    };
    let keys: Vec<String> = redis.query(&["KEYS", "sg1:{acme}:*"]);
    let size = |key: &String| redis.query::<Option<u64>>(&["MEMORY", "USAGE", key, "SAMPLES", "0"]);
    keys.iter().filter_map(size).sum()
}

async fn events_and_long_records_give_way_and_are_never_refused(shape: Shape) {
    let config = if shape == Shape::OneProcess {
        json!({ "data": "data" })
    } else {
        json!({})
    };
    let (skillgate, acme) = start_with_quota(shape, config);
    let thread = || json!({ "sessionScope": "thread" });
    let quiet = acme.join(thread()).await;
    run(&quiet, "echo kept").await.ok();
    for _ in 0..6 {
        let noisy = acme.join(thread()).await;
        run(&noisy, "yes 0123456789abcdef | head -c 1000000")
            .await
            .ok();
        log_long_records(&noisy, 150).await;
    }
    let bytes = stored_bytes(&skillgate);
    assert!(
        ((1 << 20)..u64::from(QUOTA_MIB) << 20).contains(&bytes),
        "{bytes} bytes are stored"
    );

    let mut replay = quiet.watch(Some(0)).await;
    assert_eq!(
        replay.next("session_update").await["update"]["output"],
        "kept\n"
    );
    acme.post("/session", bulky_session(0)).await.ok();
}

async fn checks_and_an_agents_changes_cannot_push_out_what_people_did(shape: Shape) {
    let skillgate = clients::start(
        shape,
        "decision_log: { max_entries: 200 }\nlimits: { stored_mib: 4 }",
    );
    let (admin, agent) = (
        &skillgate.admin,
        skillgate.admin.with_token(Some("a-agent")),
    );
    let session = agent.open(json!({ "external": true })).await;
    admin
        .put("/rules", json!({ "deny": ["Bash(rm *)"] }))
        .await
        .ok();
    admin
        .session(&session.id)
        .post("/grants", json!({ "rules": ["Bash(make)"] }))
        .await
        .ok();
    let asked = waiting(&session, "deploy");
    let request = async || admin.get("/approvals").await.ok()["approvals"][0]["requestId"].clone();
    eventually("the call waits", || async { request().await.is_string() }).await;
    let vote = json!({ "outcome": { "outcome": "selected", "optionId": "proceed_once" } });
    admin
        .post(
            &format!("/permission/{}", request().await.as_str().unwrap()),
            vote,
        )
        .await
        .ok();
    asked.await.unwrap().ok();
    session
        .post("/approval-mode", json!({ "mode": "plan" }))
        .await
        .ok();
    let list = async |query: &str| admin.get(&format!("/decisions?{query}")).await.ok();
    let before = list("kind=all&after=0-0").await;
    assert_eq!(before.get("completeSince"), None);
    let mut kept = before["decisions"].as_array().unwrap().clone();
    kept.retain(|record| record["decision"] != "ask");
    assert_eq!(kept.len(), 5, "{before}");

    let calls = vec![json!({ "tool": "Bash", "input": { "command": "ls" } }); 500];
    for _ in 0..2 {
        session
            .post("/check-batch", json!({ "calls": calls }))
            .await
            .ok();
    }
    let after = list("kind=all&after=0-0&limit=1000").await;
    let records = after["decisions"].as_array().unwrap();
    assert_eq!(records[..5], kept);
    assert!(records.len() < 400 && after["completeSince"].as_str() > kept[4]["decidedAt"].as_str());
    let mut backward = list("kind=all&limit=1000").await["decisions"].take();
    backward.as_array_mut().unwrap().reverse();
    assert_eq!(backward, after["decisions"]);
    assert_eq!(
        list("kind=grant,vote,rules,mode")
            .await
            .get("completeSince"),
        None
    );

    for number in 0..6 {
        agent.post("/session", bulky_session(number)).await.ok();
    }
    log_long_records(&session, 400).await;
    let after = list("kind=all&after=0-0&limit=4").await;
    assert_eq!(after["decisions"].as_array().unwrap()[..], kept[..4]);
    assert!(list("kind=mode").await["completeSince"].is_string());

    let url = ["--url", &admin.url, "--token", skillgate_e2e::ADMIN_TOKEN];
    let mut command = skillgate
        .setup
        .command(&["decisions", "--since", "20d", "--text", "absent"]);
    let output = command.args(url).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("the log is complete only since"),
        "{output:?}"
    );
}
