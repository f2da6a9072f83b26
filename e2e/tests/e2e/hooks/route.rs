//! `POST /hooks/:agent`: answers, sessions, modes and failures.

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{Case, Reply, Shape, in_both_shapes};

use super::{AGENTS, Hooks, decision, main_session, start};

in_both_shapes!(
    the_rule_cases_give_the_same_answers,
    settings_follow_the_files,
    a_dialog_is_not_shown_twice
);

const RULES: &str =
    "permissions: { allow: ['Bash(make *)'], ask: ['Bash(git push *)'], deny: ['Bash(rm *)'] }";

fn shell(command: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_input": { "command": command } })
}

async fn the_rule_cases_give_the_same_answers(shape: Shape) {
    for allow_reads in [false, true] {
        let config = format!(
            "allow_reads: {allow_reads}\nmax_approval_mode: yolo\nskills: {{ trust_external: true }}"
        );
        let skillgate = start(&config, shape);
        for case in Case::all()
            .into_iter()
            .filter(|case| case.allow_reads == allow_reads)
        {
            let session = skillgate.admin.open(case.session()).await;
            session.invoke("case", "user").await.ok();
            let over_rest = session.check(&case.tool, case.input.clone()).await["decision"].clone();
            for agent in AGENTS {
                let hooks = Hooks::new(&skillgate, "user", agent, &case.id)
                    .with("permission_mode", case.mode.as_deref().unwrap_or("default"))
                    .with_rules(json!({ "allow": case.allow, "ask": case.ask, "deny": case.deny }))
                    .with_skill(
                        "case",
                        &format!("allowed-tools: {}", json!(case.skill_allow)),
                    );
                hooks.typed("case").await;
                let answer = hooks.call(&case.tool, case.input.clone()).await;
                case.assert(&answer);
                assert_eq!(answer, over_rest, "{}", case.id);
            }
        }
    }
}

#[tokio::test]
async fn an_agents_own_payload_gets_each_events_form() {
    let skillgate = start(RULES, Shape::OneProcess);
    for agent in AGENTS {
        let hooks = Hooks::new(&skillgate, "user", agent, "s")
            .with("skillgate", Value::Null)
            .with("later_member", 1);
        let reason = "Skillgate: `rm a` is denied by `Bash(rm *)` from the configuration";
        assert_eq!(
            hooks.send("PreToolUse", shell("rm a")).await,
            json!({ "hookSpecificOutput":
                { "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason } })
        );
        assert_eq!(
            (hooks.run("make").await, hooks.run("touch a").await),
            ("allow".into(), "ask".into())
        );
        assert!(
            hooks
                .send("PreToolUse", shell("touch a"))
                .await
                .to_string()
                .contains("allow `Bash(touch a)`")
        );

        let dialog = |it| json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": it } });
        assert_eq!(
            hooks.send("PermissionRequest", shell("make")).await,
            // Claude Code prompts after an allow only for a safeguard of its own.
            if agent == "qwen-code" {
                dialog(json!({ "behavior": "allow" }))
            } else {
                json!({})
            }
        );
        assert_eq!(
            hooks.send("PermissionRequest", shell("rm a")).await,
            dialog(json!({ "behavior": "deny", "message": reason }))
        );
        for event in [
            "PermissionRequest",
            "PostToolUse",
            "Stop",
            "OfALaterRelease",
        ] {
            assert_eq!(
                hooks.send(event, shell("touch a")).await,
                json!({}),
                "{event}"
            );
        }
        let id = main_session(&skillgate).await.id;
        let log = skillgate
            .admin
            .get(&format!("/decisions?sessionId={id}"))
            .await
            .ok();
        // Claude Code's dialog comes after the call's own event, so only a deny there is recorded.
        let records = if agent == "qwen-code" { 7 } else { 5 };
        assert_eq!(log["decisions"].as_array().unwrap().len(), records);
    }
}

#[tokio::test]
async fn every_failure_is_a_deny() {
    let mut skillgate = start(RULES, Shape::Split);
    let good = Hooks::new(&skillgate, "user", "claude-code", "s");
    assert_eq!(good.run("make").await, "allow");
    let child = main_session(&skillgate)
        .await
        .post("/children", json!({}))
        .await
        .ok();

    let mut failing = vec![
        (
            Hooks::new(&skillgate, "wrong", "qwen-code", "s"),
            "Unauthorized",
        ),
        (
            Hooks {
                client: good.client.with_token(None),
                ..good.clone()
            },
            "Unauthorized",
        ),
        (
            Hooks {
                client: good.client.with_token(child["childToken"].as_str()),
                ..good.clone()
            },
            "own credential",
        ),
        (
            Hooks {
                agent: "other",
                ..good.clone()
            },
            "claude-code, codex, copilot, gemini, opencode, qwen-code",
        ),
        (good.with("session_id", Value::Null), "session_id"),
        (good.with("agent_id", 7), "agent_id"),
        (good.with("session_id", "x".repeat(2000)), "limit"),
        (
            good.with("session_id", "new")
                .with("skillgate", Value::Null)
                .with("cwd", "relative"),
            "absolute",
        ),
        (good.with_rules(json!({ "deny": ["Bash(rm"] })), "Bash(rm"),
    ];
    let assert_denied = async |hooks: &Hooks, cause: &str| {
        for (event, expected) in [
            ("PreToolUse", "deny"),
            ("PermissionRequest", "deny"),
            ("UserPromptExpansion", "block"),
        ] {
            let answer = hooks.send(event, shell("make")).await;
            assert!(
                decision(&answer) == expected && answer.to_string().contains(cause),
                "{cause}: {answer}"
            );
        }
        assert_eq!(
            decision(&hooks.send("SubagentStop", json!({})).await),
            "none"
        );
    };
    for (hooks, cause) in failing.drain(..) {
        assert_denied(&hooks, cause).await;
    }

    let post = || good.client.request(Method::POST, "/hooks/qwen-code");
    let event = json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Read" });
    let bodies = ["", "{", "[]", "null", "{}", r#"{"hook_event_name":3}"#]
        .map(str::to_owned)
        .into_iter();
    let malformed = bodies
        .chain([" ".repeat(49 << 20), event.to_string()])
        .map(|body| post().body(body));
    let foreign = [("origin", "https://example.com"), ("host", "example.com")];
    let foreign = foreign.map(|(name, value)| post().header(name, value).json(&event));
    for request in malformed.chain(foreign) {
        let reply = Reply::to(request).await;
        assert_eq!(
            (reply.status, decision(&reply.body)),
            (200, "deny".to_owned()),
            "{}",
            reply.body
        );
    }

    let redis = &mut skillgate.redis.as_mut().unwrap().process;
    redis.signal("STOP");
    assert_eq!(good.run("make").await, "deny");
    redis.kill();
    assert_denied(&good, "Skillgate").await;
}

#[tokio::test]
async fn a_session_is_its_callers_and_its_agents_alone() {
    let skillgate = start("", Shape::OneProcess);
    let hooks = Hooks::new(&skillgate, "user", "claude-code", "s");
    futures::future::join_all(
        (0..8).map(|_| async { assert_eq!(hooks.run("touch a").await, "ask") }),
    )
    .await;
    assert_eq!(
        skillgate.admin.get("/sessions").await.ok()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let session = main_session(&skillgate).await;
    session
        .post("/grants", json!({ "rules": ["Bash(touch *)"] }))
        .await
        .ok();
    assert_eq!(hooks.run("touch a").await, "allow");
    for (token, agent, id) in [
        ("user", "claude-code", "t"),
        ("user", "qwen-code", "s"),
        ("agent", "claude-code", "s"),
        (skillgate_e2e::ADMIN_TOKEN, "claude-code", "s"),
    ] {
        assert_eq!(
            Hooks::new(&skillgate, token, agent, id)
                .run("touch a")
                .await,
            "ask",
            "{token} {agent} {id}"
        );
    }

    // A conversation may be resumed, so its session closes only once it holds nothing.
    hooks.send("SessionEnd", json!({})).await;
    let grant = session.get("/grants").await.ok()["grants"][0]["id"].take();
    session
        .delete(&format!("/grants/{}", grant.as_str().unwrap()))
        .await
        .ok();
    for _ in 0..2 {
        assert_eq!(hooks.send("SessionEnd", json!({})).await, json!({}));
        session
            .get("/grants")
            .await
            .refused(404, "session_not_found");
    }
    let planted = json!({ "external": true, "cwd": "/", "sessionId": session.id });
    skillgate
        .admin
        .with_token(Some("agent"))
        .post("/session", planted)
        .await
        .refused(400, "invalid_request");
}

#[tokio::test]
async fn the_mode_is_the_agents_up_to_what_the_caller_may_have() {
    let skillgate = start(
        "permissions: { allow: ['Write(notes)'] }",
        Shape::OneProcess,
    );
    let write = async |hooks: &Hooks, mode: &str, file: &str| {
        hooks
            .with("permission_mode", mode)
            .call("Write", json!({ "file_path": file }))
            .await
    };
    for (token, widened) in [("agent", "ask"), ("user", "allow")] {
        let hooks = Hooks::new(&skillgate, token, "claude-code", "s");
        for mode in ["acceptEdits", "auto_edit", "auto-edit", "bypassPermissions"] {
            assert_eq!(write(&hooks, mode, "a").await, widened, "{token} {mode}");
        }
        assert_eq!(
            hooks.with("permission_mode", "yolo").run("rm a").await,
            "ask"
        );
        assert_eq!(write(&hooks, "plan", "notes").await, "deny");
        assert_eq!(
            write(&hooks, "plan", "/ws/home/.claude/plans/idea.md").await,
            "none"
        );
        assert_eq!(
            write(&hooks, "plan", "/ws/home/.claude/plans/../CLAUDE.md").await,
            "deny"
        );
        assert_eq!(write(&hooks, "default", "notes").await, "allow");
        assert_eq!(write(&hooks, "dontAsk", "a").await, "deny");
        assert_eq!(write(&hooks, "of-a-later-release", "a").await, "ask");

        main_session(&skillgate)
            .await
            .post("/approval-mode", json!({ "mode": "plan" }))
            .await
            .ok();
        assert_eq!(
            write(&hooks, "acceptEdits", "notes").await,
            "deny",
            "a mode that a person set is a cap"
        );
    }
}

async fn settings_follow_the_files(shape: Shape) {
    let skillgate = start(RULES, shape);
    let rules = json!({ "allow": ["Bash(touch *)", "Bash(rm *)"], "deny": ["Bash(make clean)"], "additionalDirectories": ["/lib"] });
    for (token, widened) in [("user", "allow"), ("agent", "ask")] {
        let hooks = Hooks::new(&skillgate, token, "claude-code", "s");
        assert_eq!(hooks.run("touch a").await, "ask");
        let changed = hooks.with_rules(rules.clone());
        assert_eq!(
            [
                changed.run("touch a").await,
                changed.run("cat /lib/a").await
            ],
            [widened; 2]
        );
        assert_eq!(
            [changed.run("rm a").await, changed.run("make clean").await],
            ["deny"; 2]
        );
        assert!(
            changed
                .send("PreToolUse", shell("make clean"))
                .await
                .to_string()
                .contains("settings.local.json")
        );
        assert_eq!(
            [hooks.run("touch a").await, hooks.run("make clean").await],
            ["ask", "allow"]
        );
    }

    let digest_only = Hooks::new(&skillgate, "user", "claude-code", "s").with(
        "skillgate",
        json!({ "root": "/ws/app", "settingsDigest": "new" }),
    );
    for (id, missing) in [("s", "settings"), ("unseen", "settingsAndSkills")] {
        let answer = digest_only
            .with("session_id", id)
            .send("PreToolUse", shell("make"))
            .await;
        assert_eq!(
            (decision(&answer).as_str(), &answer["skillgate"]),
            ("deny", &json!(missing))
        );
    }
}

async fn a_dialog_is_not_shown_twice(shape: Shape) {
    let mut skillgate = start(RULES, shape);
    let hooks = Hooks::new(&skillgate, "agent", "qwen-code", "s").with("prompt_id", "1");
    assert_eq!(
        hooks.send("PermissionRequest", shell("git push")).await,
        json!({})
    );
    if shape == Shape::Split {
        skillgate.gateway.restart();
    }
    assert_eq!(hooks.run("git push --force").await, "ask");
    for (call, expected) in [
        ("approved", "none"),
        ("approved", "none"),
        ("another", "ask"),
    ] {
        assert_eq!(
            hooks.with("tool_use_id", call).run("git push").await,
            expected
        );
    }
    hooks.send("PermissionRequest", shell("git push")).await;
    assert_eq!(hooks.with("prompt_id", "2").run("git push").await, "ask");
    assert_eq!(
        hooks.with("source_type", "editor").run("git push").await,
        "deny"
    );
}

#[tokio::test]
async fn an_allow_skips_no_prompt_that_is_about_something_else() {
    let skillgate = start(
        "permissions: { allow: ['*'], deny: [exit_plan_mode] }",
        Shape::OneProcess,
    );
    let [claude, qwen] = AGENTS.map(|agent| Hooks::new(&skillgate, "user", agent, "s"));
    for (hooks, tool, input, expected) in [
        (&claude, "AskUserQuestion", json!({}), "none"),
        (&claude, "ExitPlanMode", json!({}), "none"),
        (
            &claude,
            "Bash",
            json!({ "command": "make", "dangerouslyDisableSandbox": true }),
            "none",
        ),
        (
            &claude,
            "Bash",
            json!({ "command": "make", "dangerouslyDisableSandbox": false }),
            "allow",
        ),
        (&qwen, "ask_user_question", json!({}), "none"),
        (&qwen, "exit_plan_mode", json!({}), "deny"),
    ] {
        for event in ["PreToolUse", "PermissionRequest"] {
            let answer = hooks
                .send(event, json!({ "tool_name": tool, "tool_input": input }))
                .await;
            let is_silent = (event, expected) == ("PermissionRequest", "allow");
            let expected = if is_silent { "none" } else { expected };
            assert_eq!(decision(&answer), expected, "{event} {tool}");
        }
    }
}
