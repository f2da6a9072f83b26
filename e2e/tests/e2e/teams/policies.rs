//! Which sessions a policy holds in, and how rules are deployed.

use skillgate_e2e::in_both_shapes;

use super::*;

pub const POLICIES: &str = "
permissions: { allow: ['Bash(make *)'] }
policies:
  - { name: repo, when: { remote: 'https://GitHub.com/acme/pay*' }, permissions: { deny: ['Bash(make repo)'] } }
  - { name: group, when: { groups: [payments, nobody] }, permissions: { deny: ['Bash(make group)'] } }
  - { name: role, when: { role: agent }, permissions: { deny: ['Bash(make role)'] } }
  - { name: agent, when: { agent: qwen-code }, permissions: { deny: ['Bash(make agent)'] } }
  - { name: both, when: { remote: '*/payments', groups: on-call }, permissions: { deny: ['Bash(make both)'] } }
  - { name: trial, shadow: true, permissions: { deny: ['Bash(make trial)'], allow: ['Bash(touch *)'] } }
";

in_both_shapes!(a_policy_holds_where_all_of_its_conditions_do);

async fn a_policy_holds_where_all_of_its_conditions_do(shape: Shape) {
    let skillgate = start(POLICIES, shape);
    for (name, remote, agent, denied) in [
        (
            "ann",
            "git@github.com:acme/payments.git",
            None,
            "repo group both",
        ),
        (
            "ann",
            "github.com/acme/site",
            Some("qwen-code"),
            "group agent",
        ),
        (
            "cyd",
            "https://cyd:hunter2@github.com/acme/payments",
            None,
            "repo",
        ),
        ("ci", "", Some("claude-code"), "role"),
    ] {
        let settings =
            json!({ "external": true, "cwd": "/ws/app", "remote": remote, "agent": agent });
        let session = person(&skillgate, name).open(settings).await;
        let child = skillgate
            .admin
            .child(&session.post("/children", json!({})).await.ok());
        for target in ["repo", "group", "role", "agent", "both", "trial"] {
            let expected = if denied.contains(target) {
                "deny"
            } else {
                "allow"
            };
            for session in [&session, &child] {
                assert_eq!(
                    session.decide(&format!("make {target}")).await,
                    expected,
                    "{name}: {target}"
                );
            }
        }
    }
    let of_cyd = records(
        &skillgate.admin,
        "remote=ssh://git@github.com/acme/payments&subject=cyd&decision=deny",
    )
    .await;
    assert_eq!(of_cyd.len(), 2);
    assert_eq!(
        (&of_cyd[0]["remote"], &of_cyd[0]["cause"]),
        (&json!(PAY), &json!("rule"))
    );
    assert_eq!(
        of_cyd[0]["source"],
        json!({ "type": "policy", "name": "repo" })
    );
    assert_eq!(records(&skillgate.admin, "agent=Qwen-Code").await.len(), 12);
    assert_eq!(
        records(&skillgate.admin, "remote=github.com/acme/*")
            .await
            .len(),
        36
    );
    assert!(
        !json!(records(&skillgate.admin, "kind=all").await)
            .to_string()
            .contains("hunter2")
    );
}

#[tokio::test]
async fn a_hosted_session_has_the_remote_of_its_folder() {
    let setup = Setup::default().config(&config(POLICIES, ""));
    clone_payments(&setup);
    let skillgate = setup.start(Shape::OneProcess);
    assert_eq!(
        skillgate
            .admin
            .open(json!({}))
            .await
            .decide("make repo")
            .await,
        "deny"
    );
    let stated = skillgate
        .admin
        .post("/session", json!({ "remote": "a.example/b" }))
        .await;
    assert!(stated.refused(400, "invalid_request").contains("external"));
}

#[test]
fn with_no_gateway_a_projects_policy_restricts_and_allows_only_once_trusted() {
    let policy = "policies:\n  - name: ours\n    when: { remote: github.com/acme/* }\n    \
        permissions: { deny: ['Bash(make a)'], ask: ['Bash(make b)'], allow: ['Bash(make c)'] }\n    approvers: [on-call]\n";
    let setup = Setup::default().file("workspace/skillgate.yaml", policy);
    clone_payments(&setup);
    let decide = |line| {
        hook(
            setup.command(&["hook", "claude-code", "--local"]),
            &setup,
            line,
        )
        .0
    };
    assert_eq!(
        ["make a", "make b", "make c"].map(decide),
        ["deny", "deny", "none"]
    );
    setup.trust_in_claude_code();
    assert_eq!(decide("make c"), "allow");
}

#[tokio::test]
async fn a_tenant_can_refuse_local_allow_rules() {
    let setup = Setup::default().config(&config("", "local_allow_rules: false"));
    setup.write(
        "home/.claude/settings.json",
        r#"{"permissions":{"allow":["Bash(make *)"],"deny":["Bash(rm *)"]}}"#,
    );
    let skillgate = setup.start(Shape::OneProcess);
    let decide = |line| anns_hook(&skillgate, line).0;
    assert_eq!(["make a", "rm a"].map(decide), ["ask", "deny"]);
    let session = person(&skillgate, "ann")
        .open(json!({ "rules": { "allow": ["Bash(make *)"] } }))
        .await;
    assert_eq!(session.decide("make a").await, "ask");
}

#[tokio::test]
async fn a_malformed_policy_is_named_and_stores_nothing() {
    let skillgate = start("", Shape::OneProcess);
    let kept = json!([{ "name": "kept", "when": { "remote": PAY }, "permissions": { "allow": [], "ask": [], "deny": ["Bash(a)"] } }]);
    skillgate
        .admin
        .put("/rules", json!({ "policies": kept }))
        .await
        .ok();
    for (policies, cause) in [
        (json!([{ "name": "a", "when": { "repo": PAY } }]), "repo"),
        (
            json!([{ "name": "a", "when": { "groups": [] } }]),
            "`groups` is empty",
        ),
        (
            json!([{ "name": "a", "when": { "role": "boss" } }]),
            "a role is",
        ),
        (
            json!([{ "name": "a", "when": { "remote": "payments" } }]),
            "names no repository",
        ),
        (
            json!([{ "name": "a", "permissions": { "deny": ["Bash(a"] } }]),
            "policy `a`",
        ),
        (json!([{ "name": "a" }, { "name": "a" }]), "two policies"),
        (json!([{ "name": "" }]), "its name"),
    ] {
        let reply = skillgate
            .admin
            .put("/rules", json!({ "policies": policies }))
            .await;
        assert!(
            reply.status == 400 && reply.body.to_string().contains(cause),
            "{reply:?}"
        );
    }
    // A program that knows nothing of policies must not remove them.
    skillgate
        .admin
        .put("/rules", json!({ "deny": ["Bash(b)"] }))
        .await
        .ok();
    assert_eq!(skillgate.admin.get("/rules").await.ok()["policies"], kept);
}

#[tokio::test]
async fn one_file_is_linted_tested_and_applied_whole_or_not_at_all() {
    let skillgate = start("", Shape::Split);
    let file = "\u{feff}# Ours\r\npolicies:\r\n  - name: pay\r\n    when: { remote: github.com/acme/pay* }\r\n    \
        permissions: { ask: ['Bash(make deploy)'], deny: ['Bash(make clean)'] }\r\n    approvers: on-call\r\n";
    let case = |remote, expect| json!({ "remote": remote, "tool": "Bash", "input": { "command": "make clean" }, "expect": expect });
    skillgate.setup.write(
        "cases.jsonl",
        format!("{}\n{}", case(PAY, "deny"), case("a.example/b", "ask")),
    );
    skillgate.setup.write("rules.yaml", file);
    let session = session_in(&person(&skillgate, "ann"), PAY).await;
    for (args, text, decision) in [
        (
            &["rules", "lint", "rules.yaml"][..],
            "2 rules, 0 findings",
            "ask",
        ),
        (
            &["test", "--config", "rules.yaml", "cases.jsonl"],
            "2 passed",
            "ask",
        ),
        (
            &["rules", "apply", "rules.yaml", "--dry-run"],
            "+ policy pay: deny Bash(make clean)",
            "ask",
        ),
        (&["rules", "apply", "rules.yaml"], "3 changes", "deny"),
        (&["rules", "apply", "rules.yaml"], "0 changes", "deny"),
    ] {
        let (status, output) = command(&skillgate, args);
        assert!(status == 0 && output.contains(text), "{args:?}: {output}");
        assert_eq!(session.decide("make clean").await, decision);
    }
    for (broken, cause) in [
        (
            "permissions: { allow: ['Bash(a'] }".to_owned(),
            "is dropped",
        ),
        (file.replace("on-call", "oncall"), "did you mean `on-call`"),
        (file.replace("when", "where"), "unknown key"),
        ("port: 1".to_owned(), "`port` belongs in"),
        (String::new(), "holds no rules"),
    ] {
        skillgate.setup.write("rules.yaml", broken);
        let (status, output) = command(&skillgate, &["rules", "apply", "rules.yaml"]);
        assert!(status == 2 && output.contains(cause), "{output}");
        assert_eq!(session.decide("make clean").await, "deny");
    }
    let reason = records(&skillgate.admin, "kind=rules&after=0-0").await[0]["reason"].clone();
    assert_eq!(
        reason,
        "admin added policy pay: enforced, for remote github.com/acme/pay*, approved by on-call"
    );
}

#[tokio::test]
async fn a_stored_exception_lifts_no_configured_rule() {
    let top = "policies: [{ name: prod, permissions: { deny: ['Read(.env)'] } }]";
    let setup = Setup::default().config(&config(top, "permissions: { deny: ['Read(key)'] }"));
    let skillgate = setup.start(Shape::OneProcess);
    let policy = json!({ "name": "prod", "permissions": { "deny": ["Read(!.env)"] } });
    let rules = json!({ "deny": ["Read(!key)"], "policies": [policy] });
    skillgate.admin.put("/rules", rules).await.ok();
    let session = session_in(&skillgate.admin, PAY).await;
    for line in ["cat .env", "cat key"] {
        assert_eq!(session.decide(line).await, "deny", "{line}");
    }
}

#[tokio::test]
async fn a_misspelt_agent_is_reported() {
    let skillgate = start("", Shape::OneProcess);
    let file = "policies: [{ name: a, when: { agent: claude }, permissions: { deny: [Bash] } }]";
    skillgate.setup.write("rules.yaml", file);
    let (status, output) = command(&skillgate, &["rules", "apply", "rules.yaml"]);
    assert!(
        status == 2 && output.contains("`claude` is unknown; there are claude-code"),
        "{output}"
    );
}

#[test]
fn lint_finds_slips_that_would_turn_rules_off() {
    let setup = Setup::default();
    for (file, finding) in [
        (
            "policies: [{ name: a, when: { remote: github.com/acme } }]",
            "`github.com/acme/*`",
        ),
        ("policies:\n  - name: a\n    when:\n", "it is empty"),
        (
            "oidc: { issuer: 'https://a.example', audience: a, tenant: Acme }\ntenants: { acme: {} }",
            "`Acme`, which has no entry",
        ),
    ] {
        setup.write("rules.yaml", file);
        let output = printed(
            &setup
                .command(&["rules", "lint", "rules.yaml"])
                .output()
                .unwrap(),
        );
        assert!(output.contains(finding), "{output}");
    }
}

#[tokio::test]
async fn in_a_test_an_exception_of_one_policy_lifts_no_rule_of_another() {
    let skillgate = start("", Shape::OneProcess);
    let policy = |name, rule| json!({ "name": name, "permissions": { "deny": [rule] } });
    let policies = [policy("a", "Read(*.key)"), policy("b", "Read(!a.key)")];
    let case = json!({ "tool": "Read", "input": { "file_path": "a.key" }, "expect": "deny" });
    skillgate
        .setup
        .write("rules.yaml", json!({ "policies": policies }).to_string());
    skillgate.setup.write("cases.jsonl", case.to_string());
    let (status, output) = command(
        &skillgate,
        &["test", "--config", "rules.yaml", "cases.jsonl"],
    );
    assert!(status == 0 && output.contains("1 passed"), "{output}");
}
