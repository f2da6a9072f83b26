//! What is recorded, and what is kept out.

use serde_json::{Value, json};
use skillgate_e2e::{Setup, Shape, in_both_shapes};

use super::{each, records, waiting_request};
use crate::{approvals::waiting, clients::start};

in_both_shapes!(
    a_decision_names_its_grounds,
    every_change_of_rights_is_recorded,
    a_vote_is_recorded_with_its_grant
);

async fn a_decision_names_its_grounds(shape: Shape) {
    let skillgate = Setup::default()
        .skill("files", "allowed-tools: Bash(touch *)")
        .start(shape);
    let admin = &skillgate.admin;
    let session = skillgate.admin.open(json!({})).await;
    let digest = session.invoke("files", "user").await.ok()["grants"][0]["digest"].take();
    let verdict = session.try_command("touch a && touch b").await.ok();
    admin
        .put("/rules", json!({ "deny": ["Bash(touch *)"] }))
        .await
        .ok();
    session.decide("touch a").await;

    let log = records(admin, "tool=bash").await;
    let mut expected = json!({
        "kind": "decision", "subject": "admin", "door": "rest", "sessionId": session.id, "tool": "Bash",
        "call": "touch a && touch b", "approvalMode": "default", "rule": "Bash(touch *)", "cause": "rule",
        "source": { "type": "skill", "name": "files" }, "skills": [{ "name": "files", "digest": digest }],
        "revision": { "tenant": "0", "config": log[1]["revision"]["config"] },
        "workspace": skillgate.setup.path("workspace"),
        "position": log[0]["position"], "decidedAt": log[0]["decidedAt"],
    });
    expected
        .as_object_mut()
        .unwrap()
        .extend(verdict.as_object().unwrap().clone());
    assert_eq!(log[0], expected);
    assert_eq!(
        (&log[1]["call"], &log[1]["source"]),
        (&json!("touch a"), &json!({ "type": "tenant" }))
    );
    assert_eq!(
        log[1]["revision"],
        records(admin, "kind=rules").await[0]["revision"]
    );
    assert_eq!(log[1]["revision"]["tenant"].as_str().unwrap().len(), 32);
    assert_eq!(log[1]["revision"]["config"].as_str().unwrap().len(), 12);
}

async fn every_change_of_rights_is_recorded(shape: Shape) {
    let skillgate = start(shape, "");
    let admin = &skillgate.admin;
    let user = skillgate.admin.with_token(Some("a-user"));
    let manifest = "---\nname: ship\ndescription: Ships.\nallowed-tools: Bash(make)\ndisallowed-tools: Bash(rm *)\n---\n";
    let stored = admin
        .put("/skills/ship", json!({ "content": manifest }))
        .await
        .ok();
    let digest = stored["digest"].as_str().unwrap();
    let session = user
        .open(json!({ "approvalMode": "plan", "rules": { "ask": ["Bash(git *)"] } }))
        .await;
    session
        .post("/approval-mode", json!({ "mode": "default" }))
        .await
        .ok();
    session
        .post("/approval-mode", json!({ "mode": "yolo" }))
        .await
        .refused(403, "mode_not_allowed");
    session.invoke("ship", "user").await.ok();
    let granted = session
        .post(
            "/grants",
            json!({ "rules": ["Bash(ls)"], "ttlSeconds": 600 }),
        )
        .await
        .ok();
    let grant = &granted["grants"][0];
    admin
        .session(&session.id)
        .delete(&format!("/grants/{}", grant["id"].as_str().unwrap()))
        .await
        .ok();
    session.delete("/grants?skill=ship").await.ok();
    session.delete("/grants?skill=ship").await.ok();
    session
        .put("/tools", json!({ "tools": [{ "name": "view" }] }))
        .await
        .ok();
    admin
        .put("/rules", json!({ "deny": ["WebFetch"] }))
        .await
        .ok();
    admin
        .put("/rules", json!({ "ask": ["WebFetch"] }))
        .await
        .ok();
    admin
        .put(&format!("/skill-approvals/{digest}"), json!({}))
        .await
        .ok();
    admin
        .delete(&format!("/skill-approvals/{digest}"))
        .await
        .ok();
    admin.delete("/skills/ship").await.ok();

    let log = records(admin, "kind=grant,revoke,mode,rules,skill").await;
    let told: Vec<_> = each(&log, "kind")
        .into_iter()
        .zip(each(&log, "reason"))
        .collect();
    let expected = [
        ("skill", "admin stored the tenant's skill `ship`"),
        ("mode", "a set the mode to plan; it was default"),
        (
            "rules",
            "a changed the rules of the session: added ask `Bash(git *)`",
        ),
        ("mode", "a set the mode to default; it was plan"),
        (
            "grant",
            "a invoked skill ship, which adds `Bash(make)`, deny `Bash(rm *)`",
        ),
        ("grant", "a granted `Bash(ls)`"),
        ("revoke", "admin revoked `Bash(ls)`"),
        (
            "revoke",
            "a revoked `Bash(make)`, deny `Bash(rm *)` of skill ship",
        ),
        ("rules", "a declared the session's tools: view"),
        (
            "rules",
            "admin changed the rules of the tenant: added deny `WebFetch`",
        ),
        (
            "rules",
            "admin changed the rules of the tenant: added ask `WebFetch`; removed deny `WebFetch`",
        ),
        (
            "skill",
            &format!("admin approved the skill digest {digest}"),
        ),
        (
            "skill",
            &format!("admin withdrew the skill digest {digest}"),
        ),
        ("skill", "admin deleted the tenant's skill `ship`"),
    ];
    assert_eq!(told, expected);
    assert_eq!(
        [&log[0]["skills"], &log[4]["skills"]],
        [&json!([{ "name": "ship", "digest": digest }]); 2]
    );
    let listed = json!([{ "list": "allow", "rule": "Bash(ls)", "grantId": grant["id"], "expiresAt": grant["expiresAt"] }]);
    assert_eq!(
        (&log[5]["added"], &log[6]["removed"], &log[6]["owner"]),
        (&listed, &listed, &json!("a"))
    );
    assert_eq!(
        records(&user, "kind=revoke").await,
        log[6..8],
        "an owner sees what others did to its session"
    );
    assert_eq!(
        records(&admin.with_token(Some("b-user")), "kind=all").await,
        [Value::Null; 0]
    );
    assert!(
        each(&records(admin, "").await, "kind")
            .iter()
            .all(|kind| *kind == "decision")
    );
}

async fn a_vote_is_recorded_with_its_grant(shape: Shape) {
    let skillgate = start(shape, "");
    let admin = &skillgate.admin;
    let user = skillgate.admin.with_token(Some("a-user"));
    let session = admin
        .with_token(Some("a-agent"))
        .open(json!({ "external": true }))
        .await;
    let check = waiting(&session, "deploy --token hunter2");
    let request = waiting_request(&user).await;
    // No suggestion holds a secret, so the voter writes the rule.
    let outcome = json!({ "outcome": "selected", "optionId": "proceed_always" });
    let vote = json!({ "outcome": outcome, "rules": ["Bash(deploy --token hunter2)"] });
    admin
        .post(&format!("/permission/{request}"), vote)
        .await
        .ok();
    assert_eq!(
        each(&records(&user, "kind=vote,grant").await, "event"),
        ["allowed_for_session", "granted"]
    );
    assert_eq!(check.await.unwrap().ok()["decision"], "allow");

    let log = records(admin, "kind=all").await;
    assert_eq!(
        each(&log, "kind"),
        ["decision", "vote", "grant", "decision"]
    );
    assert_eq!(each(&log, "approver"), ["", "admin", "", "admin"]);
    assert_eq!(
        (&log[1]["askedDecisionId"], &log[1]["requestId"]),
        (&log[0]["decisionId"], &json!(request))
    );
    assert_eq!(log[1]["call"], "deploy --token ***");
    assert!(!json!(log).to_string().contains("hunter2"));
}

#[tokio::test]
async fn a_vote_masks_a_url_as_its_decision_does() {
    let skillgate = start(Shape::OneProcess, "");
    let admin = &skillgate.admin;
    let session = skillgate.admin.open(json!({ "external": true })).await;
    let call = json!({ "tool": "WebFetch", "input": { "url": "https://example.com/?a=1&key=hunter2" }, "wait": true });
    let vote = json!({ "outcome": { "outcome": "selected", "optionId": "cancel" } });
    let answer = async {
        admin
            .post(
                &format!("/permission/{}", waiting_request(admin).await),
                vote,
            )
            .await
            .ok()
    };
    tokio::join!(session.post("/check", call), answer);
    assert_eq!(
        each(&records(admin, "kind=all").await, "call"),
        ["https://example.com/?a=1&key=***"; 3]
    );
}

#[tokio::test]
async fn each_door_is_named() {
    let skillgate = Setup::default().skill("files", "").start(Shape::OneProcess);
    let session = skillgate
        .admin
        .open(json!({ "rules": { "deny": ["Skill(files)"] } }))
        .await;
    session.decide("make").await;
    session
        .mcp_call("run_skill", json!({ "name": "files" }))
        .await
        .unwrap_err();
    let local = json!({ "root": "/ws", "home": "/home/a", "settings": [], "projectSkills": [] });
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/ws", "skillgate": local,
        "tool_name": "Bash", "tool_input": { "command": "make" },
    });
    skillgate.admin.post("/hooks/claude-code", event).await.ok();
    assert_eq!(
        each(&records(&skillgate.admin, "").await, "door"),
        ["rest", "mcp", "hooks"]
    );
    assert_eq!(records(&skillgate.admin, "door=MCP").await.len(), 1);
}

#[tokio::test]
async fn no_secret_or_file_content_is_stored() {
    let skillgate = Setup::default().start(Shape::Split);
    let rules = json!({ "allow": ["Bash(curl -u ana:hunter2 *)"], "deny": ["Bash(shred *)"] });
    let session = skillgate.admin.open(json!({ "rules": rules })).await;
    let token = session.post("/children", json!({})).await.ok()["childToken"].take();
    let token = token.as_str().unwrap();
    let body = "hunter2\n".repeat(400);
    let padding = "a".repeat(130);
    let commands = [
        (
            "curl -u ana:hunter2 x; reboot".to_owned(),
            "curl -u ana:*** x; reboot".to_owned(),
        ),
        (
            "TOKEN=hunter2$(reboot) make".into(),
            "TOKEN=***$(reboot) make".into(),
        ),
        (format!("echo {token}"), "echo sgs_***".into()),
        (
            format!("cat > a <<EOF\n{body}EOF\nreboot"),
            "cat > a <<EOF\n[omitted]\nEOF\nreboot".into(),
        ),
        (
            "make <<EOF\nhunter2\nEOF".into(),
            "make <<EOF\n[omitted]\nEOF".into(),
        ),
        ("make <<EOF\nhunter2".into(), "make <<EOF\n[omitted]".into()),
        (
            "cat <<EOF\nhunter2 $(a) \\\nb\nEOF".into(),
            "cat <<EOF\n[omitted]$(a)[omitted]\nEOF".into(),
        ),
        (
            format!("make \"$(cat <<'E'\n{body}E\n)\""),
            "make \"$(cat <<'E'\n[omitted]\nE\n)\"".into(),
        ),
        (
            format!("sh -c 'make <<E\n{body}E'"),
            "sh -c 'make <<E\n[omitted]\nE'".into(),
        ),
        ("tee $A <<< hunter2".into(), "tee $A <<< [omitted]".into()),
        ("make --token ~hunter2".into(), "make --token ***".into()),
        (
            format!("shred {padding} https://a:hunter2hunter2hunter2@x"),
            format!("shred {padding} https://a:***@x"),
        ),
    ];
    for (command, _) in &commands {
        session.decide(command).await;
    }
    let expected: Vec<_> = commands.iter().map(|(_, recorded)| recorded).collect();
    assert_eq!(each(&records(&skillgate.admin, "").await, "call"), expected);

    for (tool, input) in [
        ("Bash", json!({ "command": ["mysql", "-phunter2"] })),
        ("Write", json!({ "file_path": "a", "content": "hunter2" })),
        (
            "Edit",
            json!({ "file_path": "a", "old_string": "hunter2", "new_string": "hunter2" }),
        ),
        (
            "apply_patch",
            json!({ "patch": "*** Begin Patch\n*** Add File: a\n+hunter2\n*** End Patch" }),
        ),
        (
            "mcp__files__write",
            json!({ "command": "hunter2", "content": "hunter2" }),
        ),
        (
            "WebFetch",
            json!({ "url": "https://ana:hunter2@example.com/?token=hunter2&page=2" }),
        ),
    ] {
        session.check(tool, input).await;
    }
    let external = skillgate.admin.open(json!({ "external": true })).await;
    let call =
        json!({ "tool": "Bash", "input": { "command": "make" }, "toolCallId": "token=hunter2" });
    external
        .post(
            "/answers",
            json!({ "call": call, "approved": false, "refusal": "not with PASSWORD=hunter2" }),
        )
        .await
        .ok();

    let mut redis = redis::Client::open(skillgate.redis.as_ref().unwrap().url()).unwrap();
    let stored: Vec<(String, (String, Vec<u8>))> = redis::cmd("XRANGE")
        .arg(&["sg1:{default}:decisions", "-", "+"])
        .query(&mut redis)
        .unwrap();
    assert_eq!(stored.len(), commands.len() + 8);
    for (_, (_, record)) in stored {
        let record = String::from_utf8_lossy(&record);
        assert!(
            !record.contains("hunter2") && !record.contains(token),
            "{record:?}"
        );
    }
}

#[tokio::test]
async fn invoking_an_edited_skill_records_only_its_new_denials() {
    let skillgate = start(Shape::OneProcess, "");
    let admin = &skillgate.admin;
    let session = admin.open(json!({})).await;
    for denied in [
        "Bash(z), Bash(m), Bash(a)",
        "Bash(z), Bash(m), Bash(a), Bash(new)",
    ] {
        let manifest =
            format!("---\nname: ship\ndescription: Ships.\ndisallowed-tools: {denied}\n---\n");
        admin
            .put("/skills/ship", json!({ "content": manifest }))
            .await
            .ok();
        session.invoke("ship", "user").await.ok();
    }
    let log = records(admin, "kind=grant").await;
    assert_eq!(
        log[1]["reason"],
        "admin invoked skill ship, which adds deny `Bash(new)`"
    );
}
