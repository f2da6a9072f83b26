//! Any gateway serves a session, wherever its processes run.

use futures::future::join_all;
use serde_json::json;
use skillgate_e2e::{AcpClient, Setup, eventually};

use super::{Pair, admin, is_active, prompt, send};
use crate::{agent_processes::ends, relay::bash, shell::run};

#[tokio::test]
async fn a_prompt_sent_to_a_is_watched_and_approved_on_b() {
    let pair = Pair::start(Setup::default());
    let (on_a, mut on_b) = pair.session().await;
    let id = send(&on_a, &bash("mkdir x")).await;
    let turn = on_b.finish("proceed_always").await;
    assert_eq!(
        (turn.asked(), turn.said().as_str(), &turn.end()["promptId"]),
        (1, "allowed\n", &id)
    );
    assert_eq!(on_b.decide("mkdir x").await, "allow");
    assert!(!is_active(&on_a).await && !is_active(&on_b).await);
}

#[tokio::test]
async fn prompts_and_cancels_reach_the_holder() {
    let pair = Pair::start(Setup::default());
    let (on_a, mut on_b, report) = pair.session_held_by_a().await;
    assert_eq!(on_b.say("REPORT").await.report()["pid"], report["pid"]);

    on_b.send("SAY busy\nWAIT").await;
    on_b.hear("busy").await;
    assert!(is_active(&on_a).await && is_active(&on_b).await);
    assert_eq!(
        admin(&pair.b).get("/health?deep=1").await.ok()["activePrompts"],
        1
    );
    for _ in 0..4 {
        on_b.send("HANG").await;
    }
    let own = on_a.post("/prompt", prompt("a")).await;
    let forwarded = on_b.post("/prompt", prompt("a")).await;
    assert_eq!(
        (&forwarded.body, &forwarded.headers["retry-after"]),
        (&own.body, &own.headers["retry-after"])
    );
    forwarded.refused(503, "prompt_queue_full");

    assert_eq!(on_b.post("/cancel", json!({})).await.status, 204);
    let cancelled = on_b.finish("cancel").await;
    assert_eq!(cancelled.end()["stopReason"], "cancelled");
    assert_eq!(
        cancelled.0.last().unwrap()["originatorClientId"],
        on_b.client_id()
    );

    on_b.delete("").await.ok();
    let closing = on_b.read_through("session_closed").await;
    assert_eq!(
        closing.all("turn_complete").len(),
        4,
        "the holder's last events come first"
    );
    ends(&report).await;
    eventually("the lease is released", || async { pair.leases() == 0 }).await;
}

#[tokio::test]
async fn racing_first_prompts_share_one_agent() {
    let pair = Pair::start(Setup::default());
    let (on_a, mut on_b) = pair.session().await;
    join_all([&on_a, &on_b, &on_a, &on_b].map(|session| send(session, "REPORT"))).await;
    let first = on_b.finish("cancel").await.report();
    for _ in 0..3 {
        assert_eq!(on_b.finish("cancel").await.report()["pid"], first["pid"]);
    }
}

#[tokio::test]
async fn the_shell_runs_on_the_holder() {
    let pair = Pair::start(Setup::default().config("permissions: { deny: ['Bash(rm *)'] }"));
    let (_, mut on_b, report) = pair.session_held_by_a().await;
    let parent = format!("{}\n", report["parent"]);
    assert_eq!(
        run(&on_b, "echo $PPID; exit 3").await.ok(),
        json!({ "exitCode": 3, "output": parent, "aborted": false })
    );
    run(&on_b, "rm a").await.refused(403, "denied_by_policy");
    on_b.read_through("user_shell_result").await;

    let caller = on_b.clone();
    let request = tokio::spawn(async move { run(&caller, "echo started; sleep 600").await });
    on_b.read_through("session_update").await;
    request.abort();
    assert_eq!(
        on_b.read_through("user_shell_result").await.end()["aborted"],
        true,
        "its caller has left"
    );
}

#[tokio::test]
async fn acp_reaches_the_holder_and_sets_a_cookie() {
    let pair = Pair::start(Setup::default());
    let cookie = async |gateway| {
        let opened = admin(gateway).post("/acp", AcpClient::initialize()).await;
        opened.headers["set-cookie"].to_str().unwrap().to_owned()
    };
    let of_a = cookie(&pair.a).await;
    assert!(
        of_a.starts_with("skillgate_affinity=") && of_a.contains("; Path=/acp; HttpOnly"),
        "{of_a}"
    );
    assert!(cookie(&pair.a).await == of_a && cookie(&pair.b).await != of_a);

    let (on_a, _, report) = pair.session_held_by_a().await;
    let mut acp = AcpClient::websocket(&admin(&pair.b)).await;
    let id = on_a.id.as_str();
    acp.call("session/load", json!({ "sessionId": id }))
        .await
        .unwrap();
    acp.backlog.clear();
    let echo = acp
        .call("_scripted/echo", json!({ "sessionId": id, "n": 1 }))
        .await
        .unwrap();
    assert_eq!(echo["echoed"]["n"], 1);
    assert_eq!(
        acp.call("_scripted/absent", json!({ "sessionId": id }))
            .await
            .unwrap_err()["code"],
        -32601
    );
    acp.notify("_scripted/note", json!({ "sessionId": id, "n": 2 }))
        .await;
    let seen: serde_json::Value = serde_json::from_str(&acp.turn(id, "REPORT").await).unwrap();
    assert_eq!(
        (&seen["pid"], &seen["notes"][0]["n"]),
        (&report["pid"], &json!(2))
    );

    let shell = acp
        .call(
            "_qwen/session/shell",
            json!({ "sessionId": id, "command": "echo $PPID" }),
        )
        .await
        .unwrap();
    assert_eq!(shell["output"], format!("{}\n", report["parent"]));
    let waiting = acp.begin_prompt(id, "SAY busy\nWAIT").await;
    acp.take_update("agent_message_chunk").await;
    for _ in 0..4 {
        send(&on_a, "SAY queued").await;
    }
    let refused = acp.begin_prompt(id, "SAY too many").await;
    assert_eq!(
        acp.answer(refused).await.unwrap_err()["data"]["errorKind"],
        "prompt_queue_full"
    );
    acp.notify("session/cancel", json!({ "sessionId": id }))
        .await;
    assert_eq!(
        acp.answer(waiting).await.unwrap()["stopReason"],
        "cancelled"
    );
}

#[tokio::test]
async fn a_fork_runs_beside_its_parent_and_an_agents_tools_stay_with_it() {
    let pair =
        Pair::start(Setup::default().skill("look", "context: fork\nallowed-tools: Bash(make *)"));
    let (on_a, mut on_b, report) = pair.session_held_by_a().await;
    on_b.send(&format!("/look\n{}", bash("make"))).await;
    let asked = on_b.read_through("permission_request").await;
    let child = admin(&pair.b).session(asked.end()["sessionId"].as_str().unwrap());
    assert!(child.id != on_a.id && is_active(&child).await);
    child.post("/cancel", json!({})).await.ok();
    assert_eq!(on_b.finish("cancel").await.end()["stopReason"], "cancelled");

    let door = report["session"]["mcpServers"]
        .as_array()
        .unwrap()
        .last()
        .unwrap();
    let token = door["headers"][0]["value"]
        .as_str()
        .unwrap()
        .strip_prefix("Bearer ");
    let list = async |gateway| {
        let request = admin(gateway)
            .with_token(token)
            .session(&on_a.id)
            .request(reqwest::Method::POST, "/mcp");
        let request = request.header("accept", "application/json, text/event-stream");
        request
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" }))
            .send()
            .await
            .unwrap()
            .status()
    };
    assert_eq!(
        (list(&pair.a).await.as_u16(), list(&pair.b).await.as_u16()),
        (200, 403)
    );
}
