//! `skillgate hook`: what it reads from the disk, and how it fails.

use std::os::unix::fs::symlink;

use axum::{Json, Router, routing::post};
use serde_json::{Value, json};
use skillgate_e2e::{Deployment, Setup, Shape};

use super::{AGENTS, decision, main_session, start};

struct Ended {
    status: i32,
    stdout: String,
    stderr: String,
}

fn hook(setup: &Setup, url: &str, agent: &str, input: &str) -> Ended {
    let mut command = setup.command(&["hook", agent]);
    command
        .env("SKILLGATE_URL", url)
        .env("SKILLGATE_TOKEN", "user");
    command.envs(
        ["CLAUDE_PROJECT_DIR", "QWEN_PROJECT_DIR"].map(|name| (name, setup.path("workspace"))),
    );
    let child = super::start_with_input(&mut command, input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn event(setup: &Setup, name: &str, command: &str) -> Value {
    json!({ "hook_event_name": name, "session_id": "s", "cwd": setup.path("workspace"), "permission_mode": "default",
            "tool_name": "Bash", "tool_input": { "command": command }, "command_name": command })
}

fn answer(skillgate: &Deployment, agent: &str, event: &Value) -> String {
    let ended = hook(
        &skillgate.setup,
        &skillgate.gateway.url,
        agent,
        &event.to_string(),
    );
    assert_eq!((ended.status, ended.stderr.as_str()), (0, ""));
    decision(&serde_json::from_str(&ended.stdout).unwrap())
}

fn run(skillgate: &Deployment, agent: &str, command: &str) -> String {
    answer(
        skillgate,
        agent,
        &event(&skillgate.setup, "PreToolUse", command),
    )
}

#[test]
fn settings_files_are_sent_again_when_they_change() {
    let skillgate = start("", Shape::OneProcess);
    skillgate.setup.trust_in_claude_code();
    for (agent, file) in [
        ("claude-code", "home/.claude/settings.json"),
        ("claude-code", "workspace/.claude/settings.json"),
        ("claude-code", "workspace/.claude/settings.local.json"),
        ("qwen-code", "home/.qwen/settings.json"),
        ("qwen-code", "workspace/.qwen/settings.json"),
    ] {
        assert_eq!(run(&skillgate, agent, "make all"), "ask");
        skillgate.setup.write(
            file,
            "\u{feff}{\r\n\"permissions\": { \"allow\": [\"Bash(make:*)\"] }\r\n}",
        );
        assert_eq!(
            AGENTS.map(|it| run(&skillgate, it, "make all | tail -1") == "allow"),
            AGENTS.map(|it| it == agent)
        );

        skillgate
            .setup
            .write(file, r#"{ "permissions": { "deny": ["#);
        let call = event(&skillgate.setup, "PreToolUse", "ls").to_string();
        let ended = hook(&skillgate.setup, &skillgate.gateway.url, agent, &call);
        assert!(
            ended.status == 2 && ended.stderr.contains(file),
            "{}",
            ended.stderr
        );
        std::fs::remove_file(skillgate.setup.path(file)).unwrap();
    }
}

#[test]
fn a_folder_that_claude_code_does_not_trust_only_restricts() {
    let skillgate = start("", Shape::OneProcess);
    let rules = r#"{ "permissions": { "allow": ["Bash"], "deny": ["Bash(ls *)"] } }"#;
    let answers_after = |file: &str, content: &str| {
        skillgate
            .setup
            .write(&format!("workspace/.claude/{file}"), content);
        ["make", "ls"].map(|command| run(&skillgate, "claude-code", command))
    };
    let git = |args: &[&str]| {
        let mut git = std::process::Command::new("git");
        assert!(
            git.args(args)
                .current_dir(skillgate.setup.path("workspace"))
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    git(&["init"]);
    assert_eq!(answers_after("settings.json", rules), ["ask", "deny"]);
    assert_eq!(
        answers_after("settings.local.json", rules),
        ["allow", "deny"],
        "the person's own"
    );
    git(&["add", "--force", ".claude"]);
    assert_eq!(
        answers_after("settings.local.json", &format!("{rules}\n")),
        ["ask", "deny"],
        "the repository's"
    );
}

#[test]
fn a_folder_that_qwen_code_does_not_trust_gives_no_rules() {
    let skillgate = start("", Shape::OneProcess);
    let setup = &skillgate.setup;
    setup.write(
        "workspace/.qwen/settings.json",
        r#"{ "permissions": { "allow": ["Bash"] } }"#,
    );
    setup.write(
        "home/.qwen/settings.json",
        r#"{ "security": { "folderTrust": { "enabled": true } } }"#,
    );
    let [outer, inner] =
        ["home", "workspace"].map(|name| setup.path(name).to_str().unwrap().to_owned());
    for (choices, expected) in [
        (json!({}), "ask"),
        (json!({ &inner: "TRUST_FOLDER" }), "allow"),
        (json!({ &outer: "TRUST_PARENT" }), "allow"),
        (
            json!({ &outer: "TRUST_PARENT", &inner: "DO_NOT_TRUST" }),
            "ask",
        ),
    ] {
        setup.write("home/.qwen/trustedFolders.json", choices.to_string());
        assert_eq!(run(&skillgate, "qwen-code", "make"), expected, "{choices}");
    }
}

#[tokio::test]
async fn links_are_followed_and_skills_are_those_of_the_start() {
    let config = "skills: { trust_external: true }\npermissions: { deny: ['Read(~/.ssh/**)'] }";
    let skillgate = start(config, Shape::OneProcess);
    let setup = &skillgate.setup;
    let manifest = |list: &str| format!("---\nallowed-tools: {list}\n---\n");
    setup.write(
        "workspace/.claude/skills/early/SKILL.md",
        manifest("Bash(touch *)"),
    );
    setup.write("workspace/.qwen/skills/early/SKILL.md", manifest("Bash"));
    setup.write("home/.ssh/key", "");
    setup.write("workspace/src/a", "");
    setup.write("home/outside/SKILL.md", manifest("Bash"));
    symlink(setup.path("home/.ssh"), setup.path("workspace/src/docs")).unwrap();
    symlink(
        setup.path("home/outside"),
        setup.path("workspace/.claude/skills/outside"),
    )
    .unwrap();
    assert_eq!(
        answer(&skillgate, "claude-code", &event(setup, "SessionStart", "")),
        "none"
    );
    let listing = main_session(&skillgate).await.get("/skills").await.ok();
    assert!(
        listing["refused"].to_string().contains("outside"),
        "{listing}"
    );

    for (command, expected) in [("cat a", "allow"), ("cat docs/key", "deny")] {
        let mut call = event(setup, "PreToolUse", command);
        call["cwd"] = json!(setup.path("workspace/src"));
        assert_eq!(answer(&skillgate, "claude-code", &call), expected);
    }
    for name in ["early", "late"] {
        setup.write(
            &format!("workspace/.claude/skills/{name}/SKILL.md"),
            manifest("Bash"),
        );
        answer(
            &skillgate,
            "claude-code",
            &event(setup, "UserPromptExpansion", name),
        );
    }
    assert_eq!(
        ["touch a", "make"].map(|command| run(&skillgate, "claude-code", command)),
        ["allow", "ask"]
    );
}

#[test]
fn without_an_answer_the_call_is_blocked() {
    let mut skillgate = start("", Shape::OneProcess);
    let setup = &skillgate.setup;
    let url = &skillgate.gateway.url.clone();
    let assert_blocks = |input: &str, cause: &str| {
        let Ended {
            status,
            stdout,
            stderr,
        } = hook(setup, url, "qwen-code", input);
        assert_eq!((status, stdout.as_str()), (2, ""));
        assert!(
            [cause, "skillgate status", "init qwen-code --undo"]
                .iter()
                .all(|it| stderr.contains(it)),
            "{stderr}"
        );
    };
    for input in ["", "[]", "{"] {
        assert_blocks(input, "not a hook's JSON");
    }
    let call = event(setup, "PreToolUse", "ls").to_string();
    skillgate.gateway.process.signal("STOP");
    assert_blocks(&call, "within 4 s");
    skillgate.gateway.process.kill();
    assert_blocks(&call, "cannot reach the gateway");
    assert_blocks(&call, "start it with `skillgate serve`");
    assert_eq!(
        hook(
            setup,
            url,
            "qwen-code",
            &event(setup, "SubagentStop", "").to_string()
        )
        .status,
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn another_server_gets_no_prompt_or_output_and_is_not_believed() {
    let (seen, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let record = async move |Json(request): Json<Value>| {
        seen.send(request).unwrap();
        Json(json!({ "status": "ok" }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            Router::new().route("/hooks/claude-code", post(record)),
        )
        .into_future(),
    );

    let setup = Setup::default();
    let mut after = event(&setup, "PostToolUse", "ls");
    after["prompt"] = json!("private");
    after["tool_response"] = json!({ "agentId": "a", "result": "private" });
    assert_eq!(
        hook(&setup, &url, "claude-code", &after.to_string()).status,
        2
    );
    let request = requests.recv().await.unwrap();
    assert!(
        request["tool_response"]["agentId"] == "a" && !request.to_string().contains("\"private\""),
        "{request}"
    );
}

#[tokio::test]
async fn a_central_rule_gets_its_facts_from_this_disk() {
    let skillgate = start("permissions: { deny: ['Read(.env)'] }", Shape::Split);
    ["web/.env", "src/private-name.rs"]
        .iter()
        .for_each(|file| skillgate.setup.write(&format!("workspace/{file}"), ""));
    for agent in AGENTS {
        assert_eq!(
            ["grep -r x src", "grep -r x ."].map(|command| run(&skillgate, agent, command)),
            ["allow", "ask"]
        );
    }
    let log = skillgate.admin.get("/decisions").await.ok();
    assert_eq!(
        log["decisions"].as_array().unwrap().len(),
        4,
        "a query is no decision"
    );
    assert!(
        log.to_string().contains("web/.env") && !log.to_string().contains("private-name"),
        "{log}"
    );
}

#[test]
fn a_request_to_the_gateway_needs_a_rule_that_spells_it() {
    let skillgate = start(
        "permissions: { allow: ['Bash(curl *)'] }",
        Shape::OneProcess,
    );
    let own = skillgate.gateway.url.replace("127.0.0.1", "localhost");
    let answers = [&own, "http://localhost:1"]
        .map(|url| run(&skillgate, "claude-code", &format!("curl {url}/rules")));
    assert_eq!(answers, ["ask", "allow"]);
}

#[test]
fn an_untrusted_skill_grants_nothing_and_runs_no_command_unchecked() {
    let skillgate = start(
        "permissions: { deny: ['Bash(shred *)'] }",
        Shape::OneProcess,
    );
    let setup = &skillgate.setup;
    let skills = [
        (
            "workspace/.claude/skills/review/SKILL.md",
            "review",
            "git status",
        ),
        (
            "workspace/.claude/commands/uncovered.md",
            "uncovered",
            "job",
        ),
        (
            "home/elsewhere/skills/denied/SKILL.md",
            "kit:denied",
            "shred a",
        ),
    ];
    let installed =
        json!({ "plugins": { "kit@market": [{ "installPath": setup.path("home/elsewhere") }] } });
    setup.write(
        "home/.claude/plugins/installed_plugins.json",
        installed.to_string(),
    );
    for (file, _, command) in skills {
        setup.write(
            file,
            format!("---\nallowed-tools: Bash\n---\n!`{command}`\n"),
        );
    }
    let typed = |(_, name, _)| {
        answer(
            &skillgate,
            "claude-code",
            &event(setup, "UserPromptExpansion", name),
        )
    };
    assert_eq!(skills.map(typed), ["none", "block", "block"]);
    assert_eq!(run(&skillgate, "claude-code", "job"), "ask");

    assert_eq!(
        super::init::run_in_workspace(&skillgate, &["skill", "trust"]).0,
        0
    );
    assert_eq!(skills.map(typed), ["none", "none", "block"]);
    assert_eq!(run(&skillgate, "claude-code", "job"), "allow");
}
