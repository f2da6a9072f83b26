//! Who may connect, and what the transports refuse.

use futures::SinkExt;
use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{AcpClient, Reply, Shape, eventually};
use tokio_tungstenite::tungstenite::Message;

use super::{assert_error, is_closed, on_both_transports, setup};

#[track_caller]
fn assert_refused(reply: Reply, status: u16, code: i64) {
    assert_eq!(
        (reply.status, reply.body["error"]["code"].as_i64()),
        (status, Some(code)),
        "{}",
        reply.body
    );
}

fn new_session() -> Value {
    json!({ "jsonrpc": "2.0", "id": 9, "method": "session/new", "params": {} })
}

#[tokio::test]
async fn a_connection_and_its_sessions_are_one_credentials() {
    let gate = setup(json!({})).start(Shape::OneProcess);
    let [ann, bob, bot] = ["ann", "bob", "bot"].map(|name| gate.admin.with_token(Some(name)));
    let mut acp = AcpClient::http(&ann).await;
    let session = acp.open(&gate.setup.path("workspace")).await;

    for other in [&bob, &bot, &gate.admin] {
        for method in [Method::POST, Method::GET, Method::DELETE] {
            assert_refused(
                Reply::to(acp.http_request(other, method).json(&new_session())).await,
                404,
                -32600,
            );
        }
    }
    let nobody = ann.with_token(None);
    Reply::to(acp.http_request(&nobody, Method::POST).json(&new_session()))
        .await
        .refused(401, "unauthorized");

    let mut bobs = AcpClient::http(&bob).await;
    assert_error(
        bobs.call("session/load", json!({ "sessionId": session }))
            .await,
        -32602,
        "session_not_found",
    );
    assert_refused(
        Reply::to(
            bobs.http_request(&bob, Method::GET)
                .header("acp-session-id", &session),
        )
        .await,
        403,
        -32600,
    );
    assert_error(
        AcpClient::websocket(&bot)
            .await
            .call("session/new", json!({}))
            .await,
        -32602,
        "forbidden",
    );
    let child = ann
        .session(&session)
        .post("/children", json!({}))
        .await
        .ok();
    ann.with_token(child["childToken"].as_str())
        .post("/acp", AcpClient::initialize())
        .await
        .refused(403, "forbidden");

    let beat = acp
        .call("_qwen/session/heartbeat", json!({ "sessionId": session }))
        .await
        .unwrap();
    assert!(
        beat["sessionId"] == session && beat["clientId"].is_string() && beat["lastSeenAt"].is_u64(),
        "{beat}"
    );
    assert_eq!(
        Reply::to(acp.http_request(&ann, Method::DELETE))
            .await
            .status,
        202
    );
    assert!(is_closed(&ann, &session).await);
    assert_refused(
        Reply::to(acp.http_request(&ann, Method::POST).json(&new_session())).await,
        404,
        -32600,
    );
}

#[tokio::test]
async fn an_upgrade_passes_the_same_guards_and_may_carry_its_token_as_a_subprotocol() {
    let gate = setup(json!({})).start(Shape::OneProcess);
    let refusal = async |headers| AcpClient::upgrade(&gate.admin, headers).await.err();
    assert_eq!(refusal(&[]).await, Some(401));
    // `YW5u` is `ann`, and `ZXZl` is nobody's token.
    assert_eq!(
        refusal(&[("sec-websocket-protocol", "qwen-ws, qwen-bearer.ZXZl")]).await,
        Some(401)
    );
    assert_eq!(
        refusal(&[
            ("authorization", "Bearer ann"),
            ("origin", "https://page.example")
        ])
        .await,
        Some(403)
    );
    assert_eq!(
        refusal(&[("authorization", "Bearer ann"), ("host", "page.example")]).await,
        Some(403)
    );

    let offer = [("sec-websocket-protocol", "qwen-bearer.YW5u, qwen-ws")];
    let (socket, response) = AcpClient::upgrade(&gate.admin, &offer).await.unwrap();
    assert_eq!(response.headers()["sec-websocket-protocol"], "qwen-ws");
    let mut acp = AcpClient::on_socket(socket).initialized().await;
    let session = acp.open(&gate.setup.path("workspace")).await;
    assert_eq!(
        gate.admin.session(&session).get("/status").await.ok()["subject"],
        "ann"
    );
    drop(acp);
    eventually("the session closes with its only client", || {
        is_closed(&gate.admin, &session)
    })
    .await;

    let elsewhere = gate
        .admin
        .with_token(None)
        .request(Method::GET, "/sessions")
        .header(offer[0].0, offer[0].1);
    Reply::to(elsewhere).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn http_refuses_what_is_not_one_message_of_a_known_connection() {
    let gate = setup(json!({})).start(Shape::OneProcess);
    let client = &gate.admin;
    let acp = AcpClient::http(&gate.admin).await;
    let post = |body: String| {
        Reply::to(
            acp.http_request(client, Method::POST)
                .header("content-type", "application/json")
                .body(body),
        )
    };
    assert_refused(post("{".to_owned()).await, 400, -32700);
    assert_refused(post(r#"{"id":1}"#.to_owned()).await, 400, -32600);
    assert_refused(post(json!([new_session()]).to_string()).await, 501, -32600);
    post(" ".repeat((10 << 20) + 1))
        .await
        .refused(413, "body_too_large");
    assert_refused(client.post("/acp", new_session()).await, 400, -32600);
    assert_refused(client.get("/acp").await, 406, -32600);
    assert_refused(
        Reply::to(acp.http_request(client, Method::POST).body("{}")).await,
        415,
        -32600,
    );
    assert_refused(
        Reply::to(acp.http_request(client, Method::GET)).await,
        409,
        -32600,
    );
    assert_eq!(client.get("/sessions").await.ok()["sessions"], json!([]));
}

#[tokio::test]
async fn a_socket_survives_bad_frames_but_not_an_oversized_one() {
    let gate = setup(json!({})).start(Shape::OneProcess);
    let connect = async || {
        AcpClient::upgrade(&gate.admin, &[("authorization", "Bearer ann")])
            .await
            .unwrap()
            .0
    };
    let mut socket = connect().await;
    socket
        .send(Message::binary(new_session().to_string()))
        .await
        .unwrap();
    let mut acp = AcpClient::on_socket(socket);
    assert_eq!(acp.receive().await.unwrap()["error"]["code"], -32600);
    assert_error(
        acp.call("session/new", json!({})).await,
        -32600,
        "initialize",
    );

    let mut acp = acp.initialized().await;
    for (frame, code) in [
        ("{".to_owned(), -32700),
        (json!([new_session()]).to_string(), -32600),
        ("7".to_owned(), -32600),
    ] {
        acp.send_text(&frame).await;
        let answer = acp.receive().await.unwrap();
        assert_eq!(
            (&answer["id"], &answer["error"]["code"]),
            (&Value::Null, &json!(code)),
            "{frame}"
        );
    }
    assert_eq!(
        gate.admin.get("/sessions").await.ok()["sessions"],
        json!([])
    );

    let mut socket = connect().await;
    let mut oversized = AcpClient::initialize();
    oversized["params"]["_meta"] = json!({ "padding": "x".repeat(10 << 20) });
    // The gateway may hang up before all of it is sent.
    socket.send(Message::text(oversized.to_string())).await.ok();
    let mut acp = AcpClient::on_socket(socket);
    while let Some(message) = acp.receive().await {
        assert_eq!(message["error"]["code"], -32600, "{message}");
    }
}

#[tokio::test]
async fn requests_are_checked_before_they_do_anything() {
    let gate = setup(json!({})).start(Shape::OneProcess);
    for mut acp in on_both_transports(&gate.admin).await {
        assert_error(acp.call("_nobody/knows", json!({})).await, -32601, "");
        assert_error(
            acp.call("session/new", json!({ "cwd": gate.setup.path("home") }))
                .await,
            -32602,
            "workspace_mismatch",
        );
        assert_error(
            acp.call("session/new", json!({ "cwd": 7 })).await,
            -32602,
            "cwd",
        );
        let session = acp.open(&gate.setup.path("workspace")).await;
        assert_error(
            acp.call("session/prompt", json!({ "sessionId": session }))
                .await,
            -32602,
            "prompt",
        );
        assert_error(
            acp.call("session/fork", json!({ "sessionId": session }))
                .await,
            -32601,
            "",
        );
        acp.call("session/close", json!({ "sessionId": session }))
            .await
            .unwrap();
        assert!(is_closed(&gate.admin, &session).await);
        assert_error(
            acp.call("_qwen/session/heartbeat", json!({ "sessionId": session }))
                .await,
            -32602,
            "no such session",
        );
    }
}
