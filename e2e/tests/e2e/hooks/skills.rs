//! Skills by both routes, and what `hooks.uncovered: defer` may leave to the agent.

use serde_json::json;
use skillgate_e2e::{Deployment, Shape, in_both_shapes};

use super::{AGENTS, Hooks, decision, revoke, start};

in_both_shapes!(
    a_grant_comes_by_either_route_and_ends_at_a_revoke,
    deferring_undoes_no_revoke
);

const TRUSTING: &str = "skills: { trust_external: true }";
const DEFERRING: &str = "hooks: { uncovered: defer }";

fn with_touch(skillgate: &Deployment, token: &str, agent: &'static str, id: &str) -> Hooks {
    let lists = "allowed-tools: Bash(touch:*)\ndisallowed-tools: Bash(ls *)";
    Hooks::new(skillgate, token, agent, id).with_skill("touch", lists)
}

async fn a_grant_comes_by_either_route_and_ends_at_a_revoke(shape: Shape) {
    let skillgate = start(
        &format!("{TRUSTING}\npermissions: {{ allow: ['Skill(touch)'] }}"),
        shape,
    );
    for (agent, token) in AGENTS
        .into_iter()
        .flat_map(|agent| [(agent, "user"), (agent, "agent")])
    {
        let hooks = with_touch(&skillgate, token, agent, "s");
        assert_eq!(hooks.run("touch a").await, "ask");
        assert_eq!(hooks.skill("PreToolUse", "touch").await, "allow");
        assert_eq!(
            [hooks.run("touch a").await, hooks.run("touch a; rm b").await],
            ["allow", "ask"]
        );
        revoke(&skillgate, "touch").await;
        hooks.skill("PostToolUse", "touch").await;
        assert_eq!(hooks.run("touch a").await, "ask");

        assert_eq!(hooks.typed("touch").await, json!({}));
        assert_eq!(
            [hooks.run("touch a").await, hooks.run("ls").await],
            ["allow", "deny"]
        );
        revoke(&skillgate, "touch").await;
        assert_eq!(
            [hooks.run("touch a").await, hooks.run("ls").await],
            ["ask", "allow"]
        );
    }
}

#[tokio::test]
async fn a_skill_that_needs_approval_grants_only_once_a_person_gave_it() {
    let skillgate = start(TRUSTING, Shape::OneProcess);
    for (token, afterwards) in [("user", "allow"), ("agent", "ask")] {
        let claude = with_touch(&skillgate, token, "claude-code", "s");
        assert_eq!(claude.skill("PreToolUse", "touch").await, "ask");
        assert_eq!(
            [claude.run("touch a").await, claude.run("ls").await],
            ["ask", "allow"]
        );
        claude.skill("PostToolUse", "touch").await;

        let qwen = with_touch(&skillgate, token, "qwen-code", "s");
        assert_eq!(
            [
                qwen.skill("PermissionRequest", "touch").await,
                qwen.skill("PreToolUse", "touch").await
            ],
            ["none"; 2]
        );

        let typed = with_touch(&skillgate, token, "qwen-code", "typed");
        assert_eq!(decision(&typed.typed("unknown touch").await), "none");
        for hooks in [claude, qwen, typed] {
            assert_eq!(
                [hooks.run("touch a").await, hooks.run("ls").await],
                [afterwards, "deny"],
                "{token}"
            );
        }
    }
}

#[tokio::test]
async fn a_barred_or_late_skill_grants_nothing() {
    let skillgate = start(
        &format!("{TRUSTING}\npermissions: {{ allow: [Skill], deny: ['Skill(touch)'] }}"),
        Shape::OneProcess,
    );
    let hooks = with_touch(&skillgate, "user", "claude-code", "s").with_skill(
        "manual",
        "allowed-tools: Bash(touch *)\ndisable-model-invocation: true",
    );
    for name in ["touch", " /touch", "manual"] {
        assert_eq!(hooks.skill("PreToolUse", name).await, "deny", "{name}");
    }
    assert_eq!(
        hooks
            .with("command_source", "builtin")
            .typed("manual")
            .await,
        json!({})
    );
    let later = hooks.with_skill("written-later", "allowed-tools: Bash");
    assert_eq!(later.skill("PreToolUse", "written-later").await, "allow");
    assert_eq!(later.run("touch a").await, "ask");
}

#[tokio::test]
async fn a_skill_whose_limits_did_not_load_does_not_run() {
    let skillgate = start("permissions: { allow: [Skill] }", Shape::OneProcess);
    let hooks = Hooks::new(&skillgate, "user", "claude-code", "s")
        .with_skill("broken", "disallowed-tools: Bash(rm *")
        .with_skill("review", "context: fork\nallowed-tools: Read");
    for name in ["broken", "review"] {
        assert_eq!(hooks.skill("PreToolUse", name).await, "deny", "{name}");
        assert_eq!(decision(&hooks.typed(name).await), "block", "{name}");
    }
}

async fn deferring_undoes_no_revoke(shape: Shape) {
    let mut skillgate = start(&format!("{TRUSTING}\n{DEFERRING}"), shape);
    let hooks = with_touch(&skillgate, "user", "claude-code", "s");
    assert_eq!(hooks.run("touch a").await, "none");
    hooks.typed("touch").await;
    assert_eq!(
        [
            hooks.run("touch a").await,
            hooks.run("touch a && make").await
        ],
        ["allow", "none"]
    );
    revoke(&skillgate, "touch").await;
    if shape == Shape::Split {
        skillgate.gateway.restart();
    }
    for (command, expected) in [
        ("touch a", "ask"),
        ("make && touch a", "ask"),
        ("$TOOL a", "ask"),
        ("make", "none"),
    ] {
        assert_eq!(hooks.run(command).await, expected, "{command}");
        assert_eq!(
            hooks.with("agent_id", "sub").run(command).await,
            expected,
            "{command}"
        );
    }
}

#[tokio::test]
async fn only_what_no_rule_speaks_of_is_deferred() {
    let rules = "permissions: { ask: ['Bash(git push *)'], deny: ['Read(.env)'] }";
    let skillgate = start(&format!("{DEFERRING}\n{rules}"), Shape::OneProcess);
    let hooks = with_touch(&skillgate, "user", "claude-code", "s");
    for (command, expected) in [
        ("make", "none"),
        ("make && git push", "ask"),
        ("cat $FILE", "ask"),
        ("cat .env", "deny"),
        ("echo x > .claude/settings.local.json", "ask"),
    ] {
        assert_eq!(hooks.run(command).await, expected, "{command}");
    }
    assert_eq!(
        hooks.with("permission_mode", "plan").run("make").await,
        "ask"
    );

    let notice = hooks.typed("touch").await;
    assert!(
        notice["systemMessage"]
            .as_str()
            .unwrap()
            .contains("skillgate skill trust"),
        "{notice}"
    );
    assert_eq!(
        [hooks.run("touch a").await, hooks.run("make").await],
        ["ask", "none"]
    );
    hooks.typed("unknown").await;
    assert_eq!(hooks.run("make").await, "ask");
}
