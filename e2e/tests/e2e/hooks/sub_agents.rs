//! A sub-agent is a child session, held to the ceiling of the fork that started it.

use serde_json::json;
use skillgate_e2e::{Deployment, Shape, in_both_shapes};

use super::{Hooks, decision, start};

in_both_shapes!(
    a_fork_binds_its_sub_agent_and_what_that_starts,
    forks_at_once_bind_each_others_sub_agents
);

const CONFIG: &str = "skills: { trust_external: true }
permissions: { allow: ['Bash(touch *)', 'Bash(mkdir *)', 'Bash(make *)', Agent, 'Skill(files)', 'Skill(folders)', 'Skill(copy)'] }";

fn with_forks(skillgate: &Deployment, token: &str, id: &str) -> Hooks {
    Hooks::new(skillgate, token, "claude-code", id)
        .with_skill("files", "context: fork\nallowed-tools: Bash(touch *) Bash(make *) Agent Skill")
        .with_skill(
            "folders",
            "context: fork\nallowed-tools: Bash(mkdir *) Bash(make *)\ndisallowed-tools: Bash(make clean)",
        )
        .with_skill("asked", "context: fork\nallowed-tools: Bash(touch *)")
        .with_skill("copy", "allowed-tools: Bash(cp *)")
}

async fn sub_agent(main: &Hooks, id: &str) -> Hooks {
    let sub_agent = main.with("agent_id", id);
    assert_eq!(sub_agent.send("SubagentStart", json!({})).await, json!({}));
    sub_agent
}

async fn delegate(hooks: &Hooks, call: &str) {
    let answer = hooks
        .with("tool_use_id", call)
        .call("Agent", json!({ "subagent_type": "helper" }))
        .await;
    assert_eq!(answer, "allow");
}

/// The answers for a file, a folder and a build.
async fn rights(hooks: &Hooks) -> [String; 3] {
    [
        hooks.run("touch a").await,
        hooks.run("mkdir a").await,
        hooks.run("make").await,
    ]
}

async fn a_fork_binds_its_sub_agent_and_what_that_starts(shape: Shape) {
    let mut skillgate = start(CONFIG, shape);
    let main = with_forks(&skillgate, "user", "s");
    assert_eq!(main.skill("PreToolUse", "files").await, "allow");
    if shape == Shape::Split {
        skillgate.gateway.restart();
    }
    let fork = sub_agent(&main, "fork").await;
    assert_eq!(rights(&fork).await, ["allow", "deny", "allow"]);
    assert_eq!(rights(&main).await, ["allow"; 3]);
    assert_eq!(fork.skill("PreToolUse", "folders").await, "deny");
    assert_eq!(fork.call("SubagentHandback", json!({})).await, "none");

    delegate(&fork, "nested").await;
    let nested = sub_agent(&main, "nested").await;
    assert_eq!(rights(&nested).await, ["allow", "deny", "allow"]);
    for ended in [&nested, &fork] {
        ended.send("SubagentStop", json!({})).await;
    }
    main.skill("PostToolUse", "files").await;
    assert_eq!(rights(&sub_agent(&main, "later").await).await, ["allow"; 3]);
    assert_eq!(
        rights(&sub_agent(&main, "fork").await).await,
        ["allow", "deny", "allow"],
        "resumed"
    );
}

async fn forks_at_once_bind_each_others_sub_agents(shape: Shape) {
    let skillgate = start(CONFIG, shape);
    let main = with_forks(&skillgate, "user", "s");
    tokio::join!(
        main.skill("PreToolUse", "files"),
        main.skill("PreToolUse", "folders"),
        delegate(&main, "plain")
    );
    let started = futures::future::join_all(["a", "b", "c"].map(|id| sub_agent(&main, id))).await;
    for sub_agent in &started {
        assert_eq!(rights(sub_agent).await, ["deny", "deny", "allow"]);
        assert_eq!(sub_agent.run("make clean").await, "deny");
    }
    delegate(&main, "later").await;
    assert_eq!(rights(&sub_agent(&main, "later").await).await, ["allow"; 3]);
}

#[tokio::test]
async fn a_fork_binds_however_it_was_started() {
    let skillgate = start(CONFIG, Shape::OneProcess);
    for token in ["user", "agent"] {
        let typed = with_forks(&skillgate, token, "typed");
        assert_eq!(decision(&typed.typed("asked").await), "none");

        let approved = with_forks(&skillgate, token, "approved");
        assert_eq!(approved.skill("PreToolUse", "asked").await, "ask");

        let background = with_forks(&skillgate, token, "background");
        background.skill("PreToolUse", "asked").await;
        delegate(&background, "plain").await;
        background
            .with("tool_response", json!({ "agentId": "a" }))
            .skill("PostToolUse", "asked")
            .await;

        for main in [typed, approved, background] {
            // No `SubagentStart` is needed.
            assert_eq!(
                rights(&main.with("agent_id", "a")).await,
                ["allow", "deny", "deny"],
                "{}",
                main.common["session_id"]
            );
        }
    }
}

#[tokio::test]
async fn a_refused_fork_binds_nothing_in_the_next_turn_and_grants_stay_in_a_sub_agent() {
    let skillgate = start(CONFIG, Shape::OneProcess);
    let main = with_forks(&skillgate, "user", "s");
    assert_eq!(
        main.with("prompt_id", "1")
            .skill("PreToolUse", "asked")
            .await,
        "ask"
    );
    delegate(&main.with("prompt_id", "2"), "plain").await;
    let plain = sub_agent(&main, "plain").await;
    assert_eq!(rights(&plain).await, ["allow"; 3]);

    plain.skill("PreToolUse", "copy").await;
    assert_eq!(plain.run("cp a b").await, "allow");
    assert_eq!(
        [
            main.run("cp a b").await,
            sub_agent(&main, "sibling").await.run("cp a b").await
        ],
        ["ask"; 2]
    );
    let write = plain
        .with("permission_mode", "acceptEdits")
        .call("Write", json!({ "file_path": "a" }))
        .await;
    assert_eq!(
        write, "ask",
        "a sub-agent's mode is no wider than the main thread's"
    );
}

#[tokio::test]
async fn a_sub_agent_of_no_type_is_the_general_one() {
    let skillgate = start(
        "permissions: { allow: ['Agent(general-purpose)'] }",
        Shape::OneProcess,
    );
    let hooks = Hooks::new(&skillgate, "user", "claude-code", "s");
    assert_eq!(
        hooks
            .call("Agent", json!({ "prompt": "Look around." }))
            .await,
        "allow"
    );
}
