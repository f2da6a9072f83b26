//! Client ids, and the routes by which clients join, stay and leave.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{Deployment, Setup, Shape, eventually, in_both_shapes};

in_both_shapes!(
    an_id_is_bound_to_its_session_and_subject,
    the_last_client_to_leave_an_unwatched_session_closes_it,
    a_workspace_lists_its_live_sessions,
    limits_on_sessions_are_advertised_and_named,
    what_a_session_has_lives_and_expires_with_it,
);

/// With the shell on, and the tokens `a-user`, `a-agent` and `b-user` in the admin's tenant and
/// `a-admin` in another.
pub fn start(shape: Shape, config: &str) -> Deployment {
    let token = |token: &str| {
        let (subject, role) = token.split_once('-').unwrap();
        json!({ "subject": subject, "role": role, "sha256": hex::encode(Sha256::digest(token)) })
    };
    let tokens = ["a-user", "a-agent", "b-user"].map(token);
    let tenants =
        json!({ "default": { "tokens": tokens }, "other": { "tokens": [token("a-admin")] } });
    let setup = Setup::default()
        .config(&format!("tenants: {tenants}\n{config}"))
        .args(&["--enable-session-shell"]);
    setup.start(shape)
}

async fn an_id_is_bound_to_its_session_and_subject(shape: Shape) {
    let skillgate = start(shape, "");
    let user = skillgate.admin.with_token(Some("a-user"));
    let (_replica, admin) = skillgate.another_gateway();
    let first = user.join(json!({})).await;
    let second = user.join(json!({ "modelServiceId": "m" })).await;
    assert_eq!(first.id, second.id);
    assert_ne!(first.client_id(), second.client_id());
    assert_ne!(
        admin.join(json!({})).await.id,
        first.id,
        "a shared session is one subject's"
    );

    let elsewhere = admin
        .with_token(Some("a-user"))
        .session(&first.id)
        .as_client(Some(first.client_id()));
    let beat = elsewhere.post("/heartbeat", json!({})).await.ok();
    assert_eq!(
        (&beat["sessionId"], &beat["clientId"]),
        (&json!(first.id), &json!(first.client_id()))
    );
    assert!(beat["lastSeenAt"].is_u64());
    let loaded = elsewhere
        .post("/load", json!({ "cwd": "/", "historyPageSize": 5 }))
        .await
        .ok();
    assert_eq!(
        (&loaded["clientId"], &loaded["attached"]),
        (&beat["clientId"], &json!(true))
    );
    assert_eq!(first.get("/status").await.ok()["clientCount"], 2);
    let replaced = first
        .as_client(Some("made-up"))
        .post("/load", json!({}))
        .await
        .ok();
    assert!(
        replaced["clientId"]
            .as_str()
            .unwrap()
            .starts_with("client_")
    );

    let other_session = user.open(json!({})).await;
    for misused in [admin.session(&first.id), other_session]
        .map(|session| session.as_client(Some(first.client_id())))
    {
        let reply = misused.post("/heartbeat", json!({})).await;
        assert_eq!(
            (&reply.body["sessionId"], &reply.body["clientId"]),
            (&json!(misused.id), &beat["clientId"])
        );
        reply.refused(400, "invalid_client_id");
        misused.delete("").await.refused(400, "invalid_client_id");
        misused.post("/detach", json!({})).await.ok();
    }
    first.post("/heartbeat", json!({})).await.ok();
    first
        .as_client(Some("a b"))
        .post("/heartbeat", json!({}))
        .await
        .refused(400, "invalid_client_id");

    for stranger in
        ["b-user", "a-admin"].map(|token| admin.with_token(Some(token)).session(&first.id))
    {
        for reply in [
            stranger.get("/status").await,
            stranger.get("/events").await,
            stranger.post("/load", json!({})).await,
            stranger.post("/detach", json!({})).await,
            stranger.post("/heartbeat", json!({})).await,
        ] {
            assert_eq!(reply.body["sessionId"], first.id);
            reply.refused(404, "session_not_found");
        }
    }
    let agent = admin.with_token(Some("a-agent")).session(&first.id);
    agent.get("/events").await.refused(403, "forbidden");
}

async fn the_last_client_to_leave_an_unwatched_session_closes_it(shape: Shape) {
    let skillgate = start(shape, "");
    let (_replica, other) = skillgate.another_gateway();
    let first = skillgate.admin.join(json!({})).await;
    let second = skillgate.admin.join(json!({})).await;
    for (leaving, left) in [(&first.as_client(None), 2), (&first, 1), (&first, 1)] {
        assert_eq!(leaving.post("/detach", json!({})).await.status, 204);
        assert_eq!(second.get("/status").await.ok()["clientCount"], left);
    }
    first
        .post("/heartbeat", json!({}))
        .await
        .refused(400, "invalid_client_id");

    let events = other.session(&first.id).watch(None).await;
    second.post("/detach", json!({})).await.ok();
    assert_eq!(second.get("/status").await.ok()["clientCount"], 0);
    drop(events);
    eventually("a detach closes it", || async {
        let loaded = first.post("/load", json!({})).await.ok();
        first
            .as_client(loaded["clientId"].as_str())
            .post("/detach", json!({}))
            .await
            .ok();
        first.get("/status").await.status == 404
    })
    .await;
    first
        .post("/load", json!({}))
        .await
        .refused(404, "session_not_found");
}

async fn a_workspace_lists_its_live_sessions(shape: Shape) {
    let skillgate = start(shape, "");
    let admin = &skillgate.admin;
    let workspace = skillgate.setup.path("workspace");
    let opened = admin
        .post(
            "/session",
            json!({ "cwd": workspace, "worktree": {}, "sourceType": "t" }),
        )
        .await
        .ok();
    assert_eq!(opened["warnings"].as_array().unwrap().len(), 2);
    admin
        .open(json!({ "external": true, "cwd": "/elsewhere" }))
        .await;
    admin.open(json!({})).await.delete("").await.ok();
    let newest = admin.open(json!({})).await;

    let route = format!(
        "/workspace/{}/sessions",
        workspace.to_str().unwrap().replace('/', "%2F")
    );
    let page = admin.get(&format!("{route}?size=1")).await.ok();
    let summary = |page: &Value| {
        let session = &page["sessions"][0];
        json!([
            page["sessions"].as_array().unwrap().len(),
            session["sessionId"],
            session["clientCount"],
            session["hasActivePrompt"]
        ])
    };
    assert_eq!(summary(&page), json!([1, newest.id, 1, false]));
    let rest = admin
        .get(&format!(
            "{route}?cursor={}",
            page["nextCursor"].as_str().unwrap()
        ))
        .await
        .ok();
    assert_eq!(summary(&rest), json!([1, opened["sessionId"], 1, false]));
    assert_eq!(
        admin.with_token(Some("b-user")).get(&route).await.ok(),
        json!({ "sessions": [] })
    );
}

async fn limits_on_sessions_are_advertised_and_named(shape: Shape) {
    let skillgate = start(shape, "");
    assert_eq!(
        skillgate.admin.get("/capabilities").await.ok()["limits"],
        json!({ "maxPendingPromptsPerSession": 5, "maxSessionsPerWorkspace": 250_000, "maxTotalSessions": null })
    );
    let parent = skillgate.admin.open(json!({})).await;
    for _ in 0..1000 {
        parent.post("/children", json!({})).await.ok();
    }
    let full = parent.post("/children", json!({})).await;
    assert_eq!(
        json!([full.body["limit"], full.body["scope"]]),
        json!([1000, "session"])
    );
    assert_eq!(full.headers["retry-after"], "5");
    full.refused(503, "session_limit_exceeded");
    let health = skillgate.admin.get("/health?deep=1").await.ok();
    assert_eq!(
        json!([health["sessions"], health["hasMoreSessions"]]),
        json!([1000, true])
    );

    let missing = skillgate.admin.session("caf%C3%A9");
    for reply in [
        missing.try_command("ls").await,
        missing.get("/skills").await,
        missing.delete("").await,
    ] {
        assert_eq!(reply.body["sessionId"], "café");
        reply.refused(404, "session_not_found");
    }
}

async fn what_a_session_has_lives_and_expires_with_it(shape: Shape) {
    let skillgate = start(shape, "session_ttl: 4s");
    let used = skillgate.admin.join(json!({})).await;
    let left = skillgate.admin.open(json!({})).await;
    used.post("/approval-mode", json!({ "mode": "plan" }))
        .await
        .ok();
    let mut watching_used = used.watch(None).await;
    let mut watching_left = left.watch(None).await;

    // Checks alone keep one alive for longer than the other, which is watched and nothing more,
    // takes to expire.
    tokio::select! {
        closed = watching_left.next("session_closed") => assert_eq!(closed["reason"], "expired"),
        () = eventually("the other expires", || async { used.decide("ls").await.is_empty() }) => {}
    }
    used.post("/heartbeat", json!({})).await.ok();
    assert_eq!(
        used.watch(Some(0))
            .await
            .next("approval_mode_changed")
            .await["next"],
        "plan"
    );

    assert_eq!(
        watching_used.next("session_closed").await["reason"],
        "expired"
    );
    let is_clean = |redis: &skillgate_e2e::RedisServer| {
        let keys: Vec<String> = redis.query(&["KEYS", "sg1:{*"]);
        keys.iter().all(|key| {
            [":decisions", ":changes", ":daily-usage"]
                .iter()
                .any(|it| key.contains(it))
        })
    };
    eventually("only the logs and the usage are left", || async {
        skillgate.redis.iter().all(is_clean)
    })
    .await;
}
