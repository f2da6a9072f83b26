//! A server's faults: callers learn that there is one, and the operator's log has its cause.

use serde_json::json;
use skillgate_e2e::{AcpClient, Chat, Deployment, Setup, Shape, eventually, scripted_agent};

/// Breaks a running deployment, and returns what each door then says.
async fn answers_after(skillgate: &mut Deployment, harm: fn(&mut Deployment)) -> Vec<String> {
    let admin = skillgate.admin.clone();
    let workspace = skillgate.setup.path("workspace");
    let session = admin.open(json!({ "external": true })).await;
    let mut acp = AcpClient::websocket(&admin).await;
    harm(skillgate);

    let local = json!({ "root": "/ws", "home": "/home/a", "settings": [], "projectSkills": [] });
    let hook = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/ws", "skillgate": local,
        "tool_name": "Bash", "tool_input": { "command": "make" },
    });
    let listing = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let listed = session.mcp_post(&listing).send().await.unwrap();
    let opened = acp.call("session/new", json!({ "cwd": workspace, "mcpServers": [] }));
    vec![
        session
            .try_command("make")
            .await
            .refused(503, "unavailable"),
        admin.get("/health?deep=1").await.body.to_string(),
        admin.with_token(None).get("/ready").await.body.to_string(),
        admin
            .post("/hooks/claude-code", hook)
            .await
            .ok()
            .to_string(),
        listed.text().await.unwrap(),
        opened.await.unwrap_err().to_string(),
    ]
}

fn assert_plain(answer: &str) {
    let inside = ["127.0.0.1", "Redis", "os error", "tcp", "/tmp"];
    assert!(
        answer.contains("the operator's log has the cause")
            && !inside.iter().any(|word| answer.contains(word)),
        "{answer}"
    );
}

#[tokio::test]
async fn no_door_tells_where_redis_is() {
    let mut skillgate = Setup::default().start(Shape::Split);
    let kill = |it: &mut Deployment| it.redis.as_mut().unwrap().process.kill();
    let answers = answers_after(&mut skillgate, kill).await;
    answers.iter().for_each(|answer| assert_plain(answer));
    let address = format!("127.0.0.1:{}", skillgate.redis.as_ref().unwrap().port());
    eventually("the operator is told", async || {
        let mut logs = skillgate.policies.iter().map(|it| it.process.output());
        logs.any(|log| {
            log.lines()
                .any(|it| it.contains("WARN") && it.contains(&address))
        })
    })
    .await;
}

#[tokio::test]
async fn no_door_tells_where_a_service_is() {
    let mut skillgate = Setup::default().start(Shape::Split);
    let kill = |it: &mut Deployment| it.policies.iter_mut().for_each(|it| it.process.kill());
    let answers = answers_after(&mut skillgate, kill).await;
    answers.iter().for_each(|answer| assert_plain(answer));
    assert!(answers[0].contains("policy service"), "{}", answers[0]);
    eventually("the operator is told", async || {
        let log = skillgate.gateway.process.output();
        log.contains("cause=at 127.0.0.1:")
    })
    .await;
}

#[tokio::test]
async fn a_turn_that_fails_names_no_file_of_the_server() {
    let config = "tenants: { default: { env: { KEY: { from_file: keys/absent } } } }\nsandbox: off";
    let setup = Setup::default().config(config);
    let skillgate = setup
        .args(&["--agent", &scripted_agent()])
        .start(Shape::OneProcess);
    let mut chat = Chat::open(&skillgate.admin, json!({})).await;
    let turn = chat.say("hello").await;
    let message = turn.failed("agent_start_failed");
    assert!(
        message.contains("`KEY` has no value") && !message.contains("keys/absent"),
        "{message}"
    );
    eventually("the operator is told", async || {
        skillgate.gateway.process.output().contains("keys/absent")
    })
    .await;
}
