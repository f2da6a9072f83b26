//! Stopping a person or a skill at the next call.

use skillgate_e2e::in_both_shapes;

use super::*;

in_both_shapes!(
    a_blocked_subject_is_stopped_on_every_replica,
    a_block_a_deny_or_a_deletion_ends_a_skills_grants
);

async fn a_blocked_subject_is_stopped_on_every_replica(shape: Shape) {
    let skillgate = start("hooks: { uncovered: defer }", shape);
    let ann = person(&skillgate, "ann");
    let session = session_in(&ann, PAY).await;
    let child = ann.child(&session.post("/children", json!({})).await.ok());
    let (_gateway, elsewhere) = skillgate.another_gateway();
    let by_hook = || anns_hook(&skillgate, "ls").0;
    assert_eq!([session.decide("ls").await, by_hook()], ["allow", "allow"]);

    assert_eq!(command(&skillgate, &["block", "--subject", "ann"]).0, 0);
    for session in [
        &session,
        &child,
        &elsewhere.with_token(Some("ann")).session(&session.id),
    ] {
        assert_eq!(session.decide("ls").await, "deny");
    }
    assert_eq!(by_hook(), "deny");
    for reply in [
        ann.post("/session", json!({ "external": true, "cwd": "/ws" }))
            .await,
        ann.get("/decisions").await,
        ann.get("/approvals").await,
        vote(&ann, &json!({ "requestId": "any" }), "proceed_once").await,
        session.post("/grants", json!({ "rules": ["Bash"] })).await,
    ] {
        assert_eq!(reply.refused(403, "forbidden"), "an admin has blocked ann");
    }
    assert_eq!(
        session_in(&person(&skillgate, "bob"), PAY)
            .await
            .decide("ls")
            .await,
        "allow"
    );
    assert_eq!(
        records(&skillgate.admin, "subject=ann").await[0]["cause"],
        "blocked"
    );
    assert!(
        skillgate
            .admin
            .put("/blocks/subjects/admin", json!({}))
            .await
            .refused(400, "invalid_request")
            .contains("yourself")
    );

    assert_eq!(command(&skillgate, &["unblock", "--subject", "ann"]).0, 0);
    assert_eq!(session.decide("ls").await, "allow");
    let events: Vec<_> = records(&skillgate.admin, "kind=block")
        .await
        .iter()
        .map(|it| it["reason"].clone())
        .collect();
    assert_eq!(
        events,
        [
            "admin unblocked the subject `ann`",
            "admin blocked the subject `ann`"
        ]
    );
}

async fn a_block_a_deny_or_a_deletion_ends_a_skills_grants(shape: Shape) {
    let skillgate = start("", shape);
    let admin = &skillgate.admin;
    let store = async |name: &str, more: &str| {
        let content = format!(
            "---\nname: {name}\ndescription: For a test.\nallowed-tools: Bash(make *), Read\n{more}\n---\nGo."
        );
        admin
            .put(&format!("/skills/{name}"), json!({ "content": content }))
            .await
            .ok();
    };
    store("build", "").await;
    store("survey", "context: fork").await;
    let session = session_in(&person(&skillgate, "ann"), PAY).await;
    session.invoke("build", "user").await.ok();
    let fork = admin.child(&session.invoke("survey", "user").await.ok());
    let withheld = || async { session.get("/grants").await.ok()["withheld"][0]["reason"].clone() };

    for name in ["build", "survey"] {
        admin
            .put(&format!("/blocks/skills/{name}"), json!({}))
            .await
            .ok();
        session
            .invoke(name, "user")
            .await
            .refused(403, "denied_by_policy");
    }
    assert_eq!(session.decide("make").await, "ask");
    assert_eq!(
        session.check("Skill", json!({ "skill": "build" })).await["decision"],
        "deny"
    );
    assert_eq!(
        fork.check("Read", json!({ "file_path": "a" })).await["decision"],
        "deny"
    );
    admin.delete("/blocks/skills/build").await.ok();

    let policy = json!({ "name": "no", "when": { "remote": PAY }, "permissions": { "deny": ["Skill(bui*)"] } });
    for (rules, decision) in [
        (json!({ "deny": ["Skill(build)"] }), "ask"),
        (json!({ "deny": ["Skill"] }), "allow"),
        (json!({ "policies": [policy] }), "ask"),
        (json!({ "policies": [] }), "allow"),
    ] {
        admin.put("/rules", rules.clone()).await.ok();
        assert_eq!(session.decide("make").await, decision, "{rules}");
    }

    admin.delete("/skills/build").await.ok();
    assert_eq!(
        (session.decide("make").await, withheld().await),
        ("ask".to_owned(), json!("the skill has been deleted"))
    );
    store("build", "").await;
    assert_eq!(session.decide("make").await, "ask");
    session.invoke("build", "user").await.ok();
    assert_eq!(session.decide("make").await, "allow");
}
