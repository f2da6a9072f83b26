//! A credential that is removed, downgraded or expired loses what it holds open.

use jsonwebtoken::get_current_timestamp;
use reqwest::Method;
use serde_json::json;
use skillgate_e2e::{AcpClient, Client, Issuer, Setup, Shape, eventually, in_both_shapes};

use crate::{
    approvals::waiting,
    reload::{rewrite, token},
    shell::run,
};

in_both_shapes!(a_removed_or_downgraded_token_is_dropped_at_every_door);

fn config(tokens: &[String]) -> String {
    let acme = format!("workspace: acme, tokens: [{}]", tokens.join(", "));
    format!(
        "enable_session_shell: true\npermissions: {{ ask: [Skill] }}\ntenants: {{ acme: {{ {acme} }} }}"
    )
}

async fn open_requests(admin: &Client) -> usize {
    admin.get("/approvals").await.ok()["approvals"]
        .as_array()
        .unwrap()
        .len()
}

async fn a_removed_or_downgraded_token_is_dropped_at_every_door(shape: Shape) {
    let before = config(&[
        token("gone", "user"),
        token("demoted", "admin"),
        token("stays", "admin"),
    ]);
    let skill = "---\nname: work\ndescription: Work.\nallowed-tools: Bash(make)\n---\nWork.\n";
    let gate = Setup::default()
        .file("acme/.qwen/skills/work/SKILL.md", skill)
        .config(&before)
        .start(shape);
    let [gone, demoted, stays] =
        ["gone", "demoted", "stays"].map(|token| gate.admin.with_token(Some(token)));
    let mut held = Vec::new();
    for client in [&gone, &demoted] {
        let session = client.join(json!({})).await;
        let mut events = session.watch(None).await;
        let onlooker = stays.session(&session.id).watch(None).await;
        let shell = session.clone();
        let shell = tokio::spawn(async move { run(&shell, "echo started; sleep 600").await });
        events.next("session_update").await;
        let call = json!({ "name": "run_skill", "arguments": { "name": "work" } });
        let mcp = session.mcp_post(
            &json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call }),
        );
        let mcp = tokio::spawn(async move { mcp.send().await.unwrap().text().await.unwrap() });
        let socket = AcpClient::websocket(client).await;
        let made = client.post("/acp", AcpClient::initialize()).await;
        let link = client
            .request(Method::GET, "/acp")
            .header("acp-connection-id", &made.headers["acp-connection-id"]);
        let link = link
            .header("accept", "text/event-stream")
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        let child = client.child(&session.post("/children", json!({})).await.ok());
        held.push((
            events,
            onlooker,
            shell,
            waiting(&session, "make"),
            mcp,
            socket,
            link,
            child,
        ));
    }
    eventually("the calls wait", || async {
        open_requests(&stays).await == 4
    })
    .await;
    let mut kept = AcpClient::websocket(&stays).await;

    rewrite(
        &gate,
        &config(&[token("demoted", "user"), token("stays", "admin")]),
    )
    .await;
    for ((mut events, mut onlooker, shell, check, mcp, mut socket, link, child), status) in
        held.into_iter().zip([401, 200])
    {
        while events.frame().await.is_some() {}
        shell.await.unwrap().refused(401, "unauthorized");
        assert_eq!(onlooker.next("user_shell_result").await["aborted"], true);
        check.await.unwrap().refused(401, "unauthorized");
        assert!(!mcp.await.unwrap().contains("result"));
        while socket.receive().await.is_some() {}
        link.text().await.unwrap();
        assert_eq!(
            child.try_command("ls").await.status,
            status,
            "a session's token lasts while its owner has one"
        );
    }
    eventually("the requests are withdrawn", || async {
        open_requests(&stays).await == 0
    })
    .await;
    gone.get("/sessions").await.refused(401, "unauthorized");
    demoted.get("/rules").await.refused(403, "forbidden");
    kept.open(&gate.setup.path("acme")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_jwt_loses_its_streams_and_its_session_lives_on() {
    let issuer = Issuer::start().await;
    let gate = Setup::default()
        .config(&issuer.config(""))
        .start(Shape::OneProcess);
    let lasting = gate
        .admin
        .with_token(Some(&issuer.token("acme", "ann", "user")));
    eventually("the keys are fetched", || async {
        lasting.get("/sessions").await.status == 200
    })
    .await;
    let session = lasting
        .open(json!({ "external": true, "cwd": "/ws" }))
        .await;

    let mut claims = issuer.claims("acme", "ann", "user");
    claims["exp"] = json!(get_current_timestamp() + 1);
    let brief = gate.admin.with_token(Some(&issuer.key.sign(&claims)));
    let seen = brief.session(&session.id);
    let (mut events, mut socket) = tokio::join!(seen.watch(None), AcpClient::websocket(&brief));
    waiting(&seen, "make")
        .await
        .unwrap()
        .refused(401, "unauthorized");
    while events.frame().await.is_some() {}
    while socket.receive().await.is_some() {}
    assert!(
        seen.try_command("ls")
            .await
            .refused(401, "unauthorized")
            .contains("has expired")
    );
    assert_eq!(session.decide("make").await, "ask");
}

#[tokio::test]
async fn the_first_credential_ends_what_was_opened_without_one() {
    let gate = Setup::default()
        .without_token()
        .config("{}")
        .start(Shape::OneProcess);
    let mut events = gate.admin.open(json!({})).await.watch(None).await;
    rewrite(&gate, "token: first").await;
    while events.frame().await.is_some() {}
    gate.admin
        .get("/sessions")
        .await
        .refused(401, "unauthorized");
}
