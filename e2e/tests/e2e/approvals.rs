//! Calls that wait for a person.

use futures::future::join_all;
use serde_json::{Value, json};
use skillgate_e2e::{Client, EventStream, Reply, Session, Shape, eventually, in_both_shapes};
use tokio::task::JoinHandle;

use crate::clients::start;

in_both_shapes!(
    a_user_answers_its_agent_for_one_call,
    always_is_a_grant_of_the_voter,
    one_of_racing_votes_wins,
    what_changes_while_a_request_is_open_still_counts,
    a_request_that_is_given_up_is_denied_and_recorded,
    a_request_that_nobody_answers_is_denied,
    a_parents_clients_answer_for_a_child,
    an_agents_invoke_waits_for_approval,
    open_requests_are_limited_and_paged,
    a_title_names_what_the_rules_judged,
    deep_health_counts_only_what_the_caller_may_list,
);

pub fn waiting(session: &Session, command: &str) -> JoinHandle<Reply> {
    waiting_for(
        session,
        "/check",
        json!({ "tool": "Bash", "input": { "command": command }, "wait": true }),
    )
}

fn waiting_for(session: &Session, route: &'static str, body: Value) -> JoinHandle<Reply> {
    let session = session.clone();
    tokio::spawn(async move { session.post(route, body).await })
}

async fn request_id(events: &mut EventStream) -> String {
    events.next("permission_request").await["requestId"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// On the session's route for a session, and on the global one for a plain client.
async fn vote(voter: &Client, request: &str, option: &str) -> Reply {
    let body = json!({ "outcome": { "outcome": "selected", "optionId": option } });
    voter.post(&format!("/permission/{request}"), body).await
}

async fn newest_record(admin: &Client) -> Value {
    admin.get("/decisions?limit=1").await.ok()["decisions"][0].take()
}

async fn open_count(client: &Client) -> usize {
    client.get("/approvals").await.ok()["approvals"]
        .as_array()
        .unwrap()
        .len()
}

async fn a_user_answers_its_agent_for_one_call(shape: Shape) {
    let skillgate = start(
        shape,
        "permissions: { allow: ['Bash(touch *)'], deny: ['Bash(curl *)'] }",
    );
    let (_replica, other) = skillgate.another_gateway();
    let session = skillgate
        .admin
        .with_token(Some("a-agent"))
        .open(json!({ "external": true }))
        .await;
    let [user, agent, neighbour, foreigner] =
        ["a-user", "a-agent", "b-user", "a-admin"].map(|token| other.with_token(Some(token)));
    let mut events = user.session(&session.id).watch(None).await;
    assert_eq!(
        waiting(&session, "touch a").await.unwrap().ok()["decision"],
        "allow"
    );
    assert_eq!(
        waiting(&session, "curl a").await.unwrap().ok()["decision"],
        "deny"
    );

    let check = waiting(&session, "touch a && rm b");
    let frame = events.frame().await.unwrap();
    let request = &frame["data"];
    let id = frame["data"]["requestId"].as_str().unwrap();
    assert_eq!(
        request["toolCall"]["rawInput"],
        json!({ "command": "touch a && rm b" })
    );
    assert_eq!(request["suggestions"], json!(["Bash(rm b)"]));
    assert_eq!(
        user.get("/approvals").await.ok(),
        json!({ "approvals": [request] })
    );
    let status = session.get("/status").await.ok();
    assert_eq!(
        (
            &status["isWaitingForPermission"],
            &status["pendingInteractions"][0]["requestId"]
        ),
        (&json!(true), &json!(id))
    );

    agent.get("/approvals").await.refused(403, "forbidden");
    vote(&agent, id, "proceed_once")
        .await
        .refused(403, "forbidden");
    vote(&session, id, "proceed_once")
        .await
        .refused(403, "forbidden");
    for stranger in [&neighbour, &foreigner] {
        assert_eq!(open_count(stranger).await, 0);
        vote(stranger, id, "proceed_once")
            .await
            .refused(404, "request_not_found");
        vote(&stranger.session(&session.id), id, "proceed_once")
            .await
            .refused(404, "session_not_found");
    }
    vote(&*user.open(json!({})).await, id, "proceed_once")
        .await
        .refused(404, "request_not_found");
    vote(&user, id, "proceed_always_user")
        .await
        .refused(400, "invalid_option_id");
    vote(
        &user.session(&session.id).as_client(Some("unbound")),
        id,
        "cancel",
    )
    .await
    .refused(400, "invalid_client_id");
    user.post(&format!("/permission/{id}"), json!({ "outcome": "yes" }))
        .await
        .refused(400, "invalid_request");

    assert_eq!(vote(&user, id, "proceed_once").await.ok(), json!({}));
    let verdict = check.await.unwrap().ok();
    let record = newest_record(&skillgate.admin).await;
    assert_eq!(
        json!([
            verdict["decision"],
            verdict["approver"],
            verdict["askedDecisionId"]
        ]),
        json!(["allow", "a", request["decisionId"]])
    );
    assert!(
        verdict
            .as_object()
            .unwrap()
            .iter()
            .all(|(name, value)| record[name] == *value),
        "{record}"
    );
    assert_eq!(
        events.next("permission_resolved").await["outcome"]["optionId"],
        "proceed_once"
    );
    assert_eq!(
        (
            session.decide("touch a && rm b").await.as_str(),
            open_count(&user).await
        ),
        ("ask", 0)
    );
    let batch = json!({ "calls": [{ "tool": "Bash", "wait": true }] });
    session
        .post("/check-batch", batch)
        .await
        .refused(400, "invalid_request");
}

async fn always_is_a_grant_of_the_voter(shape: Shape) {
    let skillgate = start(shape, "permissions: { ask: ['Bash(git push *)'] }");
    let session = skillgate.admin.join(json!({})).await;
    let mut events = session.watch(None).await;
    let check = waiting(&session, "rm b");
    vote(&session, &request_id(&mut events).await, "proceed_always")
        .await
        .ok();
    assert_eq!(
        [session.decide("rm b").await, session.decide("rm c").await],
        ["allow", "ask"]
    );
    assert_eq!(check.await.unwrap().ok()["decision"], "allow");
    assert_eq!(
        events.next("permission_resolved").await["voterClientId"],
        session.client_id()
    );
    assert_eq!(
        session.get("/grants").await.ok()["grants"][0]["source"],
        json!({ "type": "user", "name": "admin" })
    );

    // No grant could lift an ask rule, so none is offered.
    let check = waiting(&session, "git push origin");
    let id = request_id(&mut events).await;
    vote(&session, &id, "proceed_always")
        .await
        .refused(400, "invalid_option_id");
    session
        .post(
            &format!("/permission/{id}"),
            json!({ "outcome": { "outcome": "cancelled" } }),
        )
        .await
        .ok();
    let verdict = check.await.unwrap().ok();
    assert_eq!(
        json!([verdict["decision"], verdict["approver"]]),
        json!(["deny", "admin"])
    );
}

async fn one_of_racing_votes_wins(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate.admin.open(json!({})).await;
    let (_replica, other) = skillgate.another_gateway();
    let mut events = session.watch(None).await;
    for round in 0..10 {
        let check = waiting(&session, "rm a");
        let id = request_id(&mut events).await;
        let mut ballots = [
            (&other, "proceed_once"),
            (&*session, "cancel"),
            (&other, "cancel"),
            (&*session, "proceed_once"),
        ];
        ballots.rotate_left(round % 4);
        let replies = join_all(ballots.map(|(voter, option)| vote(voter, &id, option))).await;
        assert_eq!(
            replies.iter().filter(|reply| reply.status == 404).count(),
            3
        );
        let winner = ballots[replies
            .iter()
            .position(|reply| reply.status == 200)
            .unwrap()]
        .1;
        assert_eq!(
            check.await.unwrap().ok()["decision"],
            if winner == "cancel" { "deny" } else { "allow" }
        );

        let mut resolved = 0;
        for _ in ballots {
            let frame = events.frame().await.unwrap();
            assert_eq!(frame["data"]["outcome"]["optionId"], winner);
            resolved += usize::from(frame["type"] == "permission_resolved");
        }
        assert_eq!(resolved, 1);
    }
}

async fn what_changes_while_a_request_is_open_still_counts(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate.admin.open(json!({})).await;
    let mut events = session.watch(None).await;
    let check = waiting(&session, "rm a");
    let id = request_id(&mut events).await;
    skillgate
        .admin
        .put("/rules", json!({ "deny": ["Bash(rm *)"] }))
        .await
        .ok();
    vote(&session, &id, "proceed_always").await.ok();
    let verdict = check.await.unwrap().ok();
    assert_eq!(
        json!([verdict["decision"], verdict["actions"][0]["rule"]]),
        json!(["deny", "Bash(rm *)"])
    );

    let path = skillgate.setup.path("workspace/notes");
    let write =
        json!({ "tool": "Write", "input": { "file_path": path, "content": "" }, "wait": true });
    let check = waiting_for(&session, "/check", write);
    let id = request_id(&mut events).await;
    std::os::unix::fs::symlink(skillgate.setup.path("home/elsewhere"), path).unwrap();
    vote(&session, &id, "proceed_once").await.ok();
    assert_eq!(check.await.unwrap().ok()["decision"], "deny");
}

async fn a_request_that_is_given_up_is_denied_and_recorded(shape: Shape) {
    let skillgate = start(shape, "");
    let admin = &skillgate.admin;
    let (_replica, other) = skillgate.another_gateway();
    let session = admin.open(json!({})).await;
    let mut events = session.watch(None).await;
    let check = waiting(&session, "rm a");
    let id = request_id(&mut events).await;
    check.abort();
    let resolved = events.next("permission_resolved").await;
    assert_eq!(
        json!([resolved["outcome"], resolved["reason"]]),
        json!([{ "outcome": "cancelled" }, "cancelled"])
    );
    vote(&other, &id, "proceed_once")
        .await
        .refused(404, "request_not_found");
    assert_eq!(
        events.next("permission_already_resolved").await["outcome"],
        resolved["outcome"]
    );
    eventually("the deny is recorded", || async {
        newest_record(admin).await["decision"] == "deny"
    })
    .await;

    let check = waiting(&session, "rm b");
    request_id(&mut events).await;
    other.session(&session.id).delete("").await.ok();
    let last: Vec<_> = events
        .through("session_closed")
        .await
        .iter()
        .map(|frame| frame["type"].clone())
        .collect();
    assert_eq!(last, ["permission_resolved", "session_closed"]);
    let verdict = check.await.unwrap().ok();
    assert_eq!(verdict["decision"], "deny");
    assert_eq!(
        newest_record(admin).await["decisionId"],
        verdict["decisionId"]
    );
    assert_eq!(open_count(admin).await, 0);
}

async fn a_request_that_nobody_answers_is_denied(shape: Shape) {
    let skillgate = start(shape, "approval_timeout: 200ms");
    let session = skillgate.admin.open(json!({})).await;
    let verdict = waiting(&session, "rm a").await.unwrap().ok();
    assert_eq!(
        json!([verdict["decision"], verdict["reason"]]),
        json!(["deny", "nobody answered within 200ms"])
    );
    assert_eq!(
        newest_record(&skillgate.admin).await["decisionId"],
        verdict["decisionId"]
    );
    assert_eq!(
        session
            .watch(Some(0))
            .await
            .next("permission_resolved")
            .await["reason"],
        "timeout"
    );
}

async fn a_parents_clients_answer_for_a_child(shape: Shape) {
    let skillgate = start(shape, "");
    let root = skillgate.admin.join(json!({})).await;
    let child = skillgate
        .admin
        .child(&root.post("/children", json!({})).await.ok());
    let grandchild = skillgate
        .admin
        .child(&child.post("/children", json!({})).await.ok());
    let mut events = root.watch(None).await;
    let check = waiting(&grandchild, "rm a");
    let request = events.next("permission_request").await;
    assert_eq!(request["sessionId"], grandchild.id);
    let id = request["requestId"].as_str().unwrap();
    vote(&child, id, "proceed_once")
        .await
        .refused(403, "forbidden");
    vote(&root, id, "proceed_always").await.ok();
    assert_eq!(check.await.unwrap().ok()["decision"], "allow");
    assert_eq!(
        [grandchild.decide("rm a").await, root.decide("rm a").await],
        ["allow", "ask"]
    );
}

async fn an_agents_invoke_waits_for_approval(shape: Shape) {
    let skillgate = start(shape, "");
    let manifest =
        "---\nname: toucher\ndescription: Touches.\nallowed-tools: Bash(touch *)\n---\nTouch.\n";
    skillgate
        .setup
        .write("workspace/.qwen/skills/folder/SKILL.md", manifest);
    let user = skillgate.admin.with_token(Some("a-user"));
    let session = user
        .open(json!({ "rules": { "allow": ["Skill(folder)"], "ask": ["Skill(toucher)"] } }))
        .await;
    let agent = user.child(&session.post("/children", json!({})).await.ok());
    let mut events = session.watch(None).await;
    agent
        .invoke("toucher", "model")
        .await
        .refused(403, "approval_required");
    for (name, option, status, decision) in [
        ("folder", "cancel", 403, "ask"),
        ("toucher", "proceed_once", 200, "allow"),
    ] {
        let invoke = waiting_for(
            &agent,
            "/skills/invoke",
            json!({ "name": name, "by": "model", "wait": true }),
        );
        let request = events.next("permission_request").await;
        assert_eq!(
            request["toolCall"]["rawInput"],
            json!({ "skill": "toucher" })
        );
        vote(&session, request["requestId"].as_str().unwrap(), option)
            .await
            .ok();
        assert_eq!(
            (
                invoke.await.unwrap().status,
                agent.decide("touch a").await.as_str()
            ),
            (status, decision)
        );
    }
}

async fn open_requests_are_limited_and_paged(shape: Shape) {
    let skillgate = start(shape, "");
    let admin = &skillgate.admin;
    let session = skillgate.admin.open(json!({})).await;
    let mut events = session.watch(None).await;
    let mut checks = Vec::new();
    let mut ids = Vec::new();
    for n in 0..100 {
        checks.push(waiting(&session, &format!("rm {n}")));
        ids.insert(0, request_id(&mut events).await);
    }
    waiting(&session, "rm more")
        .await
        .unwrap()
        .refused(400, "limit_exceeded");
    let first = admin.get("/approvals?limit=60").await.ok();
    let second = admin
        .get(&format!(
            "/approvals?cursor={}",
            first["nextCursor"].as_str().unwrap()
        ))
        .await
        .ok();
    let listed = [&first, &second]
        .into_iter()
        .flat_map(|page| page["approvals"].as_array().unwrap());
    assert_eq!(
        listed
            .map(|request| request["requestId"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ids
    );
    assert_eq!(second.get("nextCursor"), None);

    vote(admin, &ids[0], "proceed_once").await.ok();
    assert_eq!(
        checks.pop().unwrap().await.unwrap().ok()["decision"],
        "allow"
    );
    session.delete("").await.ok();
    for check in checks {
        assert_eq!(check.await.unwrap().ok()["decision"], "deny");
    }
}

async fn a_title_names_what_the_rules_judged(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate
        .admin
        .open(json!({ "external": true, "cwd": "/work" }))
        .await;
    let mut events = session.watch(None).await;
    for (tool, input, title) in [
        (
            "Bash",
            json!({ "command": "ls && rm a" }),
            "Bash: ls && rm a",
        ),
        ("Bash", json!({ "command": "ls\nrm a" }), "Bash"),
        ("Bash", json!({ "command": "rm a", "cmd": "rm b" }), "Bash"),
        (
            "Write",
            json!({ "command": "ls", "file_path": "/work/a" }),
            "Write: /work/a",
        ),
        (
            "WebFetch",
            json!({ "path": "README.md", "url": "https://example.com/a" }),
            "WebFetch: https://example.com/a",
        ),
        (
            "Skill",
            json!({ "path": "README.md", "skill": "review" }),
            "Skill(review)",
        ),
        (
            "mcp__tracker__wipe",
            json!({ "path": "README.md" }),
            "mcp__tracker__wipe",
        ),
    ] {
        let check = waiting_for(
            &session,
            "/check",
            json!({ "tool": tool, "input": input, "wait": true }),
        );
        assert_eq!(
            events.next("permission_request").await["toolCall"]["title"],
            title
        );
        check.abort();
    }
}

async fn deep_health_counts_only_what_the_caller_may_list(shape: Shape) {
    let skillgate = start(shape, "");
    let with = |token| skillgate.admin.with_token(token);
    let session = with(Some("a-user")).open(json!({})).await;
    with(Some("b-user")).open(json!({})).await;
    let mut events = session.watch(None).await;
    let check = waiting(&session, "rm a");
    request_id(&mut events).await;

    let counts = |sessions: u32, pending: u32| json!({ "status": "ok", "sessions": sessions, "hasMoreSessions": false, "activePrompts": 0, "pendingPermissions": pending });
    assert_eq!(
        skillgate.admin.get("/health?deep=1").await.ok(),
        counts(2, 1)
    );
    assert_eq!(
        skillgate.admin.get("/health").await.ok(),
        json!({ "status": "ok" })
    );
    for (token, expected) in [
        ("a-user", counts(1, 1)),
        ("b-user", counts(1, 0)),
        ("a-admin", counts(0, 0)),
    ] {
        assert_eq!(
            with(Some(token)).get("/health?deep=1").await.ok(),
            expected,
            "{token}"
        );
    }
    for token in [None, Some("wrong"), Some("a-agent")] {
        assert_eq!(
            with(token).get("/health?deep=1").await.ok(),
            json!({ "status": "ok" })
        );
    }
    check.abort();
}

#[tokio::test]
async fn always_grants_nothing_to_a_later_session_with_the_same_id() {
    let skillgate = start(Shape::Split, "");
    let session = skillgate.admin.open(json!({ "sessionId": "reused" })).await;
    let mut events = session.watch(None).await;
    let check = waiting(&session, "rm a");
    let id = request_id(&mut events).await;
    // As in an expiry, nobody is told.
    assert_eq!(
        skillgate
            .redis
            .as_ref()
            .unwrap()
            .query::<u32>(&["DEL", "sg1:{default}:session:reused"]),
        1
    );
    let later = skillgate
        .admin
        .with_token(Some("b-user"))
        .open(json!({ "sessionId": "reused" }))
        .await;

    vote(&skillgate.admin, &id, "proceed_always").await;
    assert_eq!(check.await.unwrap().ok()["decision"], "deny");
    assert_eq!(later.decide("rm a").await, "ask");
}

#[tokio::test]
async fn a_stream_and_a_request_outlast_a_restart_of_redis() {
    let mut skillgate = start(Shape::Split, "");
    let session = skillgate.admin.open(json!({})).await;
    let mut events = session.watch(None).await;
    let check = waiting(&session, "rm a");
    let id = request_id(&mut events).await;
    skillgate.redis.as_mut().unwrap().restart();

    // Each replica of the policy service finds out for itself that its connection is gone.
    let serves = || async {
        let replies = join_all((0..8).map(|_| session.get("/status"))).await;
        replies.iter().all(|reply| reply.status == 200)
    };
    eventually("every service is back", serves).await;
    vote(&session, &id, "proceed_once").await.ok();
    assert_eq!(check.await.unwrap().ok()["decision"], "allow");
    assert_eq!(events.frame().await.unwrap()["id"], 2);

    let keys: Vec<String> = skillgate
        .redis
        .as_ref()
        .unwrap()
        .query(&["KEYS", "*:event-head:*"]);
    skillgate
        .redis
        .as_ref()
        .unwrap()
        .query::<()>(&["DEL", &keys[0]]);
    assert_eq!(events.next("stream_error").await["code"], "events_lost");
    assert_eq!(
        session
            .watch(Some(2))
            .await
            .next("state_resync_required")
            .await["reason"],
        "epoch_reset"
    );
}
