//! What is in shadow is judged and logged, and has no effect.

use super::{policies::POLICIES, *};

#[tokio::test]
async fn a_shadow_policy_is_logged_and_has_no_effect() {
    let skillgate = start(POLICIES, Shape::OneProcess);
    let session = session_in(&person(&skillgate, "bob"), "").await;
    for (line, decision) in [
        ("make trial", "allow"),
        ("touch a", "ask"),
        ("make other", "allow"),
    ] {
        assert_eq!(session.decide(line).await, decision);
    }
    let shadows: Vec<_> = records(&skillgate.admin, "after=0-0")
        .await
        .iter()
        .map(|it| it["shadow"].clone())
        .collect();
    let by_trial = |decision| json!({ "decision": decision, "policy": "trial" });
    assert_eq!(shadows, [by_trial("deny"), by_trial("allow"), Value::Null]);
    assert_eq!(records(&skillgate.admin, "shadow=true").await.len(), 2);
}

#[tokio::test]
async fn a_tenant_in_shadow_leaves_hooks_to_the_agent_under_the_operators_rules() {
    let tenant = "shadow: true, permissions: { deny: ['Bash(make *)'] }";
    let setup = Setup::default().config(&config("permissions: { deny: ['Bash(rm *)'] }", tenant));
    clone_payments(&setup);
    let skillgate = setup.start(Shape::OneProcess);
    for (line, decision) in [
        ("make", "none"),
        ("ls", "none"),
        ("touch a", "none"),
        ("rm a", "deny"),
    ] {
        assert_eq!(anns_hook(&skillgate, line).0, decision, "{line}");
    }
    let [shadowed] = &records(&skillgate.admin, "shadow=true").await[..] else {
        panic!()
    };
    assert_eq!(shadowed["shadow"], json!({ "decision": "deny" }));
    assert_eq!(
        [&shadowed["call"], &shadowed["remote"], &shadowed["agent"]],
        ["make", PAY, "claude-code"]
    );
}

#[tokio::test]
async fn plan_mode_hides_no_enforced_rule_from_a_tenant_in_shadow() {
    let top =
        "policies: [{ name: a, permissions: { ask: ['Edit(prod/**)'] }, approvers: [on-call] }]";
    let setup = Setup::default().config(&config(top, "shadow: true"));
    let skillgate = setup.start(Shape::OneProcess);
    for (file, decision) in [("prod/a", json!("deny")), ("other", Value::Null)] {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "one", "cwd": "/ws/app", "permission_mode": "plan",
            "tool_name": "Write", "tool_input": { "file_path": format!("/ws/app/{file}"), "content": "" },
        });
        let answer = person(&skillgate, "ann")
            .post("/hooks/claude-code", event)
            .await
            .ok();
        assert_eq!(
            answer["hookSpecificOutput"]["permissionDecision"], decision,
            "{answer}"
        );
    }
}

#[tokio::test]
async fn shadow_and_replay_show_an_ask_that_would_go_to_approvers() {
    let file = "policies: [{ name: prod, shadow: true, permissions: { ask: ['Bash(kubectl *)'] }, approvers: [on-call] }]";
    let skillgate = start(file, Shape::OneProcess);
    let session = session_in(&skillgate.admin, PAY).await;
    assert_eq!(
        [
            session.decide(PRODUCTION).await,
            session.decide("make").await
        ],
        ["ask", "ask"]
    );
    let [shadowed] = &records(&skillgate.admin, "shadow=true").await[..] else {
        panic!()
    };
    assert_eq!(
        shadowed["shadow"],
        json!({ "decision": "ask", "policy": "prod" })
    );
    let (_, text) = command(
        &skillgate,
        &["replay", "--config", "skillgate.yaml", "--enforce-shadow"],
    );
    assert!(
        text.contains("1  ask → approvers  Bash(kubectl *)") && text.contains("0 of 2 calls"),
        "{text}"
    );
}
