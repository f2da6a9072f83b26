//! A tenant that uses up its share, while others are served.

use futures::future::join_all;
use skillgate_e2e::{Reply, eventually, in_both_shapes};

use super::*;

in_both_shapes!(log_pages_that_nobody_reads_are_bounded);

/// Large enough to count, by far.
fn large_call() -> Value {
    json!({ "tool": "mcp__db__insert", "input": { "text": "a".repeat(3 * MIB) } })
}

/// Starts an upload of 10 MiB, which counts for 50, and waits until the gateway asks for it.
async fn stall(skillgate: &Deployment, token: &str) -> Result<TcpStream, u16> {
    let header = format!("Content-Length: {}\r\nExpect: 100-continue", 10 * MIB);
    let mut upload = begin_with(&skillgate.gateway.url, token, "POST /session", &header).await;
    match status(&mut upload).await {
        100 => Ok(upload),
        refusal => Err(refusal),
    }
}

#[track_caller]
fn assert_share_is_used(reply: Reply) {
    assert_eq!(reply.body["scope"], "bytes_in_flight", "{}", reply.body);
    assert!(reply.headers.contains_key("retry-after"));
    reply.refused(429, "tenant_limit_exceeded");
}

#[tokio::test]
async fn uploads_count_against_the_tenant_and_then_the_gateway() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let [acme, bolt, core] = TENANTS.map(|name| tenant(&skillgate, name));
    let (own, other, third) = tokio::join!(external(&acme), external(&bolt), external(&core));
    let mut socket = skillgate_e2e::AcpClient::websocket(&acme).await;
    let mut uploads = Vec::new();
    for _ in 0..3 {
        uploads.push(stall(&skillgate, "acme").await.unwrap());
    }

    for path in ["/check", "/check-batch", "/mcp"] {
        assert_share_is_used(own.post(path, large_call()).await);
    }
    assert_share_is_used(acme.post("/acp", large_call()).await);
    let refusal = socket.call("_ping", large_call()).await.unwrap_err();
    assert_eq!(refusal["data"]["errorKind"], "tenant_limit_exceeded");
    let hook = json!({ "hook_event_name": "PreToolUse", "tool_input": large_call() });
    let answer = acme.post("/hooks/claude-code", hook).await.ok();
    assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny");
    assert!(answer.to_string().contains("MiB of memory"), "{answer}");

    assert_eq!(own.decide("echo a").await, "allow");
    let rules = json!({ "deny": Value::from_iter((0..50_000).map(|it| format!("Bash(tool-{it} {} *)", "a".repeat(50)))) });
    acme.put("/rules", rules).await.ok();
    other.post("/check", large_call()).await.ok();
    for _ in 0..2 {
        uploads.push(stall(&skillgate, "bolt").await.unwrap());
    }
    let reply = third.post("/check", large_call()).await;
    reply.refused(503, "unavailable");
    assert_eq!(third.decide("echo a").await, "allow");
    third.delete("").await.ok();

    drop(uploads);
    eventually("the tenant is served again", || async {
        own.post("/check", large_call()).await.status == 200
    })
    .await;
}

#[tokio::test]
async fn unfinished_websocket_messages_count() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                   Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";
    // A masked text frame that states 10 MiB, and 9 of them.
    let length = (10 * MIB as u64).to_be_bytes();
    let frame = [&[0x81, 0xFF][..], &length, &[0; 4], &vec![b' '; 9 * MIB]].concat();
    let mut sockets = Vec::new();
    for _ in 0..50 {
        let mut socket = begin_with(&skillgate.gateway.url, "acme", "GET /acp", upgrade).await;
        assert_eq!(status(&mut socket).await, 101);
        // The gateway closes those that do not fit.
        socket.write_all(&frame).await.ok();
        sockets.push(socket);
    }
    let peak = skillgate.gateway.process.peak_mib();
    assert!(peak < 320, "{peak} MiB");
    let other = external(&tenant(&skillgate, "bolt")).await;
    other.post("/check", large_call()).await.ok();
}

async fn log_pages_that_nobody_reads_are_bounded(shape: Shape) {
    let skillgate = start(shape, json!({}));
    let session = external(&tenant(&skillgate, "acme")).await;
    let command = |number| format!("echo {number} {};", "a".repeat(1_000));
    let line: String = (0..32).map(command).collect();
    for _ in 0..240 {
        session.decide(&line).await;
    }
    let url = &skillgate.gateway.url;
    let request = |path| async move {
        let mut reader = begin(url, "acme", path, 0).await;
        (status(&mut reader).await, reader)
    };
    let paths = ["GET /decisions?limit=1000", "GET /decisions/export"];
    let readers = join_all(paths.into_iter().cycle().take(100).map(request)).await;
    assert!(readers.iter().any(|(status, _)| *status == 200));
    assert!(
        readers
            .iter()
            .all(|(status, _)| [200, 429].contains(status))
    );
    for service in skillgate.policies.iter().chain([&skillgate.gateway]) {
        let peak = service.process.peak_mib();
        assert!(peak < 384, "{peak} MiB");
    }
    tenant(&skillgate, "bolt").get("/decisions").await.ok();
}

#[tokio::test]
async fn replays_that_nobody_reads_are_bounded() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let session = external(&tenant(&skillgate, "acme")).await;
    let mut events = session.watch(None).await;
    let input = json!({ "text": "a".repeat(8 * MIB) });
    let asker = session.clone();
    let call = json!({ "tool": "mcp__mail__send", "input": input, "wait": true });
    let _waiting = tokio::spawn(async move { asker.post("/check", call).await });
    events.next("permission_request").await;
    drop(events);

    let path = format!("GET /session/{}/events", session.id);
    let mut readers = Vec::new();
    for _ in 0..60 {
        let mut reader =
            begin_with(&skillgate.gateway.url, "acme", &path, "Last-Event-ID: 0").await;
        assert_eq!(status(&mut reader).await, 200);
        readers.push(reader);
    }
    eventually("the readers have the tenant's share", || async {
        let padded = json!({ "tool": "Read", "input": { "a": "a".repeat(8 * MIB) } });
        session.post("/check", padded).await.status == 429
    })
    .await;
    // This one gets its turn once the others have gone.
    let mut patient = session.watch(Some(0)).await;
    drop(readers);
    patient.next("permission_request").await;
    let peak = skillgate.gateway.process.peak_mib();
    assert!(peak < 384, "{peak} MiB");
}

#[tokio::test]
async fn a_batch_counts_by_its_calls() {
    let limits = json!({ "requests_per_second": 1, "burst": 10 });
    let skillgate = start(Shape::OneProcess, limits);
    let session = external(&tenant(&skillgate, "acme")).await;
    let batch = json!({ "calls": vec![bash("echo a"); 500] });
    session.post("/check-batch", batch).await.ok();
    let reply = session.try_command("echo a").await;
    assert_eq!(reply.body["scope"], "requests_per_second");
    session
        .post("/approval-mode", json!({ "mode": "plan" }))
        .await
        .ok();
    session.delete("").await.ok();
}

#[tokio::test]
async fn an_input_of_many_values_can_wait() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let acme = tenant(&skillgate, "acme");
    let input = json!({ "rows": vec![0; 200_000], "text": "a".repeat(8 * MIB) });
    let call = json!({ "tool": "mcp__db__insert", "input": input, "wait": true });
    let answer = external(&acme).await.post("/check", call).await.ok();
    assert_eq!(answer["decision"], "allow");
}
