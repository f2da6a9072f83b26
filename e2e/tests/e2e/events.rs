//! A session's event stream: its form, replay, and what slow readers cost.

use std::io::{BufRead, BufReader, Read, Write};

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, EventStream, Session, Shape, in_both_shapes};

use crate::{approvals::waiting, clients::start, shell::run};

in_both_shapes!(
    a_stream_has_the_protocols_form,
    a_reconnect_misses_and_repeats_nothing,
    a_reader_that_cannot_resume_is_told_to_resync,
    a_reader_that_does_not_read_is_evicted,
    a_session_has_64_readers_at_most,
    sigterm_ends_streams_waits_and_commands,
);

/// Each change of mode is one event.
async fn emit(session: &Session, count: usize) {
    for _ in 0..count {
        let is_plan = session.get("/status").await.ok()["approvalMode"] == "plan";
        session
            .post(
                "/approval-mode",
                json!({ "mode": if is_plan { "default" } else { "plan" } }),
            )
            .await
            .ok();
    }
}

fn ids(frames: &[Value]) -> Vec<u64> {
    frames
        .iter()
        .filter_map(|frame| frame["id"].as_u64())
        .collect()
}

async fn a_stream_has_the_protocols_form(shape: Shape) {
    let skillgate = start(shape, "events: { heartbeat: 100ms }");
    let session = skillgate.admin.join(json!({})).await;
    let child = skillgate.admin.session(
        session.post("/children", json!({})).await.ok()["childSessionId"]
            .as_str()
            .unwrap(),
    );
    let mut events = session.watch(None).await;
    let mut of_child = child.watch(None).await;
    assert_eq!(events.headers["content-type"], "text/event-stream");
    assert_eq!(
        session.get("/status").await.ok()["eventEpoch"],
        events.headers["x-qwen-event-epoch"].to_str().unwrap()
    );
    assert!(events.headers.contains_key("x-qwen-sse-stream-id"));
    assert_eq!(events.block().await.unwrap(), "retry: 3000");
    assert_eq!(events.block().await.unwrap(), ": heartbeat");

    emit(&session, 1).await;
    let mut block = events.block().await.unwrap();
    while block == ": heartbeat" {
        block = events.block().await.unwrap();
    }
    let data = block
        .strip_prefix("id: 1\nevent: approval_mode_changed\ndata: ")
        .unwrap();
    let mut frame: Value = serde_json::from_str(data).unwrap();
    assert!(frame["_meta"]["serverTimestamp"].take().is_u64());
    let expected = json!({
        "id": 1, "v": 1, "type": "approval_mode_changed", "originatorClientId": session.client_id(),
        "data": { "sessionId": session.id, "previous": "default", "next": "plan", "persisted": false },
        "_meta": { "serverTimestamp": null },
    });
    assert_eq!(frame, expected);
    for wrong in ["15", "2049", "x", ""] {
        session
            .get(&format!("/events?maxQueued={wrong}"))
            .await
            .refused(400, "invalid_max_queued");
    }

    let (_replica, other) = skillgate.another_gateway();
    other.session(&session.id).delete("").await.ok();
    for (events, id) in [(&mut events, &session.id), (&mut of_child, &child.id)] {
        assert_eq!(
            events.next("session_closed").await,
            json!({ "sessionId": id, "reason": "client_close" })
        );
        assert_eq!(events.frame().await, None);
    }
    let reborn = skillgate
        .admin
        .open(json!({ "sessionId": session.id }))
        .await;
    assert_eq!(
        reborn.watch(Some(0)).await.frame().await.unwrap()["data"],
        json!({ "replayedCount": 0 })
    );
}

async fn a_reconnect_misses_and_repeats_nothing(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate.admin.open(json!({})).await;
    let (_replica, other) = skillgate.another_gateway();
    let reading = async {
        let mut seen = Vec::new();
        for gateway in [&other, &skillgate.admin].into_iter().cycle().take(30) {
            let mut events = gateway
                .session(&session.id)
                .watch(Some(seen.last().copied().unwrap_or(0)))
                .await;
            for _ in 0..4 {
                seen.extend(ids(&events.through("approval_mode_changed").await));
            }
        }
        seen
    };
    let (seen, ()) = tokio::join!(reading, emit(&session, 120));
    assert_eq!(seen, (1..=120).collect::<Vec<_>>());

    let replay = session
        .watch(Some(117))
        .await
        .through("replay_complete")
        .await;
    assert_eq!(ids(&replay), [118, 119, 120]);
    assert_eq!(
        replay[3]["data"],
        json!({ "lastReplayedEventId": 120, "lastEventId": 120, "replayedCount": 3 })
    );
    let mut live = EventStream::open(
        session
            .request(Method::GET, "/events")
            .header("last-event-id", "soon"),
    )
    .await;
    emit(&session, 1).await;
    assert_eq!(live.frame().await.unwrap()["id"], 121);
}

async fn a_reader_that_cannot_resume_is_told_to_resync(shape: Shape) {
    let skillgate = start(shape, "events: { max_entries: 3 }");
    let session = skillgate.admin.open(json!({})).await;
    emit(&session, 5).await;
    assert_eq!(session.watch(Some(2)).await.frame().await.unwrap()["id"], 3);
    for (after, epoch, mut expected) in [
        (1, "", json!({ "reason": "ring_evicted" })),
        (6, "", json!({ "reason": "epoch_reset" })),
        (u64::MAX, "", json!({ "reason": "epoch_reset" })),
        (
            4,
            "another",
            json!({ "reason": "epoch_reset", "detail": "epoch_mismatch" }),
        ),
    ] {
        let request = session
            .request(Method::GET, "/events")
            .header("last-event-id", after);
        let frames = EventStream::open(request.header("x-qwen-event-epoch", epoch))
            .await
            .through("replay_complete")
            .await;
        expected["lastDeliveredId"] = json!(after);
        expected["earliestAvailableId"] = json!(3);
        assert_eq!(
            (&frames[0]["type"], &frames[0]["data"]),
            (&json!("state_resync_required"), &expected)
        );
        assert_eq!((frames.len(), ids(&frames)), (5, vec![3, 4, 5]));
    }
}

/// Subscribes, and reads nothing after the status line.
fn deaf_reader(session: &Session) -> BufReader<std::net::TcpStream> {
    let (host, path) = session
        .url
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    let mut socket = BufReader::new(std::net::TcpStream::connect(host).unwrap());
    let request = format!(
        "GET /{path}/events HTTP/1.0\r\nHost: {host}\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n\r\n"
    );
    socket.get_mut().write_all(request.as_bytes()).unwrap();
    socket
        .get_ref()
        .set_read_timeout(Some(skillgate_e2e::PATIENCE))
        .unwrap();
    assert!(
        socket
            .by_ref()
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .contains(" 200 ")
    );
    socket
}

/// Far more than the sockets' buffers hold.
async fn flood(session: &Session) {
    for _ in 0..3 {
        assert_eq!(
            run(session, "yes $(printf %0999d 0)").await.ok()["abortReason"],
            "output_limit"
        );
    }
}

async fn a_reader_that_does_not_read_is_evicted(shape: Shape) {
    let skillgate = start(shape, "events: { max_bytes: 1000000 }");
    let session = skillgate.admin.join(json!({})).await;
    let deaf = deaf_reader(&session);
    flood(&session).await;

    let kept = session
        .watch(Some(0))
        .await
        .through("replay_complete")
        .await;
    assert_eq!(kept[0]["data"]["reason"], "ring_evicted");
    let output = kept
        .iter()
        .filter_map(|frame| frame["data"]["update"]["output"].as_str());
    assert!((500_000..=1_000_000).contains(&output.map(str::len).sum::<usize>()));

    assert_evicted(deaf);
}

fn assert_evicted(deaf: impl BufRead) {
    let lines = deaf.lines().map(Result::unwrap);
    let mut frames: Vec<Value> = lines
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
        .collect();
    let last = frames.pop().unwrap();
    assert_eq!(
        (&last["type"], &last["data"]["droppedAfter"]),
        (&json!("client_evicted"), &json!(frames.len()))
    );
    assert_eq!(ids(&frames), (1..=frames.len() as u64).collect::<Vec<_>>());
}

async fn a_session_has_64_readers_at_most(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate.admin.open(json!({})).await;
    let mut readers = futures::future::join_all((0..64).map(|_| session.watch(None))).await;
    let mut refused = session.watch(None).await;
    assert_eq!(
        refused.next("stream_error").await["code"],
        "subscriber_limit_exceeded"
    );
    assert_eq!(refused.frame().await, None);
    emit(&session, 1).await;
    for reader in &mut readers {
        assert_eq!(reader.frame().await.unwrap()["id"], 1);
    }
    readers.pop();
    let has_room = || async { session.watch(Some(0)).await.frame().await.unwrap()["id"] == 1 };
    skillgate_e2e::eventually("a place is free", has_room).await;
}

async fn sigterm_ends_streams_waits_and_commands(shape: Shape) {
    let mut skillgate = start(shape, "");
    let session = skillgate.admin.join(json!({})).await;
    let _deaf = deaf_reader(&session);
    flood(&session).await;
    let mut events = session.watch(None).await;
    let check = waiting(&session, "rm a");
    events.next("permission_request").await;
    let stopping = async {
        events.next("session_update").await;
        skillgate.gateway.process.signal("TERM");
    };
    let (command, ()) = tokio::join!(run(&session, "echo started; sleep 600"), stopping);

    assert_eq!(command.ok()["aborted"], true);
    let verdict = check.await.unwrap().ok();
    assert_eq!(
        (&verdict["decision"], &verdict["reason"]),
        (
            &json!("deny"),
            &json!("the gateway shut down before anybody answered")
        )
    );
    while events.frame().await.is_some() {}
    assert!(skillgate.gateway.process.wait_for_exit().success());
    assert!(
        !skillgate
            .gateway
            .process
            .output()
            .contains("connections still open")
    );
}
