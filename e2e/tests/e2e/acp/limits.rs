//! What one client can make the gateway hold.

use reqwest::Method;
use serde_json::json;
use skillgate_e2e::{AcpClient, Client, Reply, Shape, eventually};

use super::{assert_error, is_closed, on_both_transports, setup};

const SHELL: &str = "_qwen/session/shell";

async fn can_connect(client: &Client) -> bool {
    client.post("/acp", AcpClient::initialize()).await.status == 200
}

#[tokio::test]
async fn a_credential_has_only_so_many_connections() {
    let gate = setup(json!({ "acp": { "max_connections": 2 } })).start(Shape::OneProcess);
    let ann = gate.admin.with_token(Some("ann"));
    let [_http, socket] = on_both_transports(&ann).await;
    ann.post("/acp", AcpClient::initialize())
        .await
        .refused(503, "connection_limit_exceeded");
    assert_eq!(
        AcpClient::upgrade(&ann, &[("authorization", "Bearer ann")])
            .await
            .err(),
        Some(503)
    );
    assert!(can_connect(&ann.with_token(Some("bob"))).await);
    drop(socket);
    eventually("a closed connection's place is free", || can_connect(&ann)).await;
}

#[tokio::test]
async fn a_connection_has_only_so_many_sessions() {
    let gate = setup(json!({})).start(Shape::OneProcess);
    let mut acp = AcpClient::websocket(&gate.admin).await;
    let workspace = gate.setup.path("workspace");
    let first = acp.open(&workspace).await;
    for _ in 1..64 {
        acp.open(&workspace).await;
    }
    assert_error(
        acp.call("session/new", json!({})).await,
        -32600,
        "64 sessions",
    );
    acp.call("session/close", json!({ "sessionId": first }))
        .await
        .unwrap();
    acp.open(&workspace).await;
}

#[tokio::test]
async fn an_absent_client_loses_its_connection_and_a_listening_one_does_not() {
    let gate = setup(json!({ "acp": { "idle_timeout": "5s" } })).start(Shape::OneProcess);
    let workspace = gate.setup.path("workspace");
    let mut listening = AcpClient::http(&gate.admin).await;
    let kept = listening.open(&workspace).await;

    // One drops its streams, and the other stops reading, so that it answers no ping.
    let [mut http, mut socket] = on_both_transports(&gate.admin).await;
    let sessions = [http.open(&workspace).await, socket.open(&workspace).await];
    drop(http);
    for session in &sessions {
        eventually("an absent client's session closes", || {
            is_closed(&gate.admin, session)
        })
        .await;
    }
    listening
        .call("_qwen/session/heartbeat", json!({ "sessionId": kept }))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_client_that_reads_gets_any_amount_and_one_that_does_not_is_cut_off() {
    let config = json!({ "acp": { "idle_timeout": "5s" }, "enable_session_shell": true });
    let gate = setup(config).start(Shape::OneProcess);
    let flood = |session: &str| json!({ "sessionId": session, "command": "head -c 500000 /dev/zero | tr '\\0' x" });
    for connect_over_http in [true, false] {
        let mut acp = if connect_over_http {
            AcpClient::http(&gate.admin).await
        } else {
            AcpClient::websocket(&gate.admin).await
        };
        let session = acp.open(&gate.setup.path("workspace")).await;
        for _ in 0..6 {
            assert_eq!(
                acp.call(SHELL, flood(&session)).await.unwrap()["output"]
                    .as_str()
                    .unwrap()
                    .len(),
                500_000
            );
            acp.backlog.clear();
        }
    }

    // This one keeps its connection in use, but never opens its session's stream.
    let mut acp = AcpClient::http(&gate.admin).await;
    let session = acp.call("session/new", json!({})).await.unwrap()["sessionId"]
        .as_str()
        .unwrap()
        .to_owned();
    let request = json!({ "jsonrpc": "2.0", "id": 7, "method": SHELL, "params": flood(&session) });
    let is_cut_off = || async {
        Reply::to(acp.http_request(&gate.admin, Method::POST).json(&request))
            .await
            .status
            == 404
    };
    eventually("the connection is closed", is_cut_off).await;
    eventually("its session closes", || is_closed(&gate.admin, &session)).await;
}
