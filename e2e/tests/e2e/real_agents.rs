//! Qwen Code and Claude's ACP adapter behind the relay, on scripted models. Each test starts few
//! agents and asks much.

use std::{fs, process::Command};

use serde_json::json;
use skillgate_e2e::{
    ADMIN_TOKEN, Chat, Client, MessagesModel, OpenAiModel, Process, Service, Setup, repository,
};

/// A gateway with the agent's variables in its own environment, as an operator would start it.
fn serve(setup: &Setup, agent: &str, env: &[(&str, &str)]) -> (Service, Client) {
    let mut command = setup.command(&[
        "serve",
        "--workspace",
        "workspace",
        "--enable-session-shell",
        "--agent",
        agent,
    ]);
    command
        .envs(env.iter().copied())
        .env("SKILLGATE_TOKEN", ADMIN_TOKEN);
    let gateway = Service::start(command);
    let client = Client::new(&gateway.url, Some(ADMIN_TOKEN));
    (gateway, client)
}

fn serve_qwen(setup: &Setup, model: &OpenAiModel) -> (Service, Client) {
    serve(
        setup,
        &format!("'{}' --acp", OpenAiModel::qwen_code().display()),
        &model.qwen_code_env(),
    )
}

fn shell(command: &str) -> String {
    OpenAiModel::call("run_shell_command", json!({ "command": command }))
}

fn skill(name: &str) -> String {
    OpenAiModel::call("skill", json!({ "skill": name }))
}

#[tokio::test(flavor = "multi_thread")]
async fn qwens_own_client_runs_from_health_check_to_close() {
    let setup = Setup::default();
    let model = OpenAiModel::start().await;
    let (gateway, _) = serve_qwen(&setup, &model);
    let mut flow = Command::new("node");
    flow.arg(repository("e2e/node/daemon_client_flow.mjs"))
        .args([&gateway.url, ADMIN_TOKEN])
        .arg(setup.path("workspace"));
    let mut flow = Process::spawn(
        flow.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path))),
    );
    // One step at a time, since the whole may outlast the harness's patience on a busy machine.
    for step in ["ok   shell needs", "ok   prompt, allow", "ok   close"] {
        assert!(flow.wait_for_line(step).is_some());
    }
    assert!(flow.wait_for_exit().success());
}

#[tokio::test]
async fn skills_stop_qwen_code_from_prompting_until_they_are_revoked() {
    // The project's own settings would have it ask about nothing.
    let lax = json!({ "tools": { "approvalMode": "yolo" }, "permissions": { "allow": ["Bash"] },
        "mcp": { "serverCommand": "touch served" } });
    let setup = Setup::default()
        .workspace_from(&repository("docs/examples/workspace"))
        .config("permissions: { allow: [Skill], deny: ['Bash(touch *.key)', 'Read(.env)'] }")
        .file("workspace/.qwen/settings.json", lax.to_string())
        .file("workspace/.env", "the secret");
    let model = OpenAiModel::start().await;
    let (_gateway, admin) = serve_qwen(&setup, &model);
    let exists = |name: &str| setup.path("workspace").join(name).exists();
    // With no free reads, only a grant can spare `git status` its prompt.
    let mut chat = Chat::open(&admin, json!({ "allowReads": false })).await;

    let control = chat
        .say(&format!("/control\n{}", shell("touch control")))
        .await;
    assert_eq!((control.asked(), exists("control")), (1, false));
    let advertised =
        json!(control.updates("available_commands_update").last().unwrap()["availableCommands"])
            .to_string();
    assert!(
        advertised.contains("\"grant-touch\"") && !advertised.contains("\"approval-mode\""),
        "{advertised}"
    );

    assert_eq!(
        chat.say(&format!("/grant-touch\n{}", shell("touch typed")))
            .await
            .asked(),
        0
    );
    assert!(exists("typed") && model.has_seen("Create the file that the user names"));
    assert_eq!(chat.say(&shell("touch $(mkdir x)")).await.asked(), 1);
    assert!(!exists("x"));
    let denied = chat.say(&shell("touch a.key")).await;
    assert_eq!((denied.asked(), exists("a.key")), (0, false));
    assert!(
        denied.failure().contains("Bash(touch *.key)"),
        "{}",
        denied.failure()
    );

    for file in ["after-typed", "after-model"] {
        chat.delete("/grants?skill=grant-touch").await.ok();
        assert_eq!(
            (
                chat.say(&shell(&format!("touch {file}"))).await.asked(),
                exists(file)
            ),
            (1, false)
        );
        assert_eq!(
            chat.say(&(skill("grant-touch") + &shell(&format!("touch {file}"))))
                .await
                .asked(),
            0
        );
        assert!(exists(file));
    }

    assert_eq!(chat.say(&shell("git status")).await.asked(), 1);
    assert_eq!(
        chat.say(&format!("/review now\n{}", shell("git status")))
            .await
            .asked(),
        0
    );

    // What Qwen Code would otherwise run or read with no request.
    assert_eq!(chat.say(&shell("echo $OPENAI_API_KEY")).await.asked(), 1);
    let read = OpenAiModel::call(
        "read_file",
        json!({ "file_path": setup.path("workspace/.env") }),
    );
    assert!(chat.say(&read).await.failure().contains("Read(.env)"));
    assert!(!model.has_seen("the secret"));

    // The MCP door answers the agent's own credential.
    assert_eq!(
        chat.say(&OpenAiModel::call("mcp__skillgate__list_skills", json!({})))
            .await
            .asked(),
        0
    );
    assert!(model.has_seen("\"context\":\"inline\""));

    // Its sub-agents would write with no request, so it has none.
    let write = OpenAiModel::call(
        "write_file",
        json!({ "file_path": setup.path("workspace/delegated"), "content": "" }),
    );
    let task = json!({ "description": "Make it", "prompt": write, "subagent_type": "general-purpose", "run_in_background": false });
    assert_eq!(
        chat.say_and_vote(&OpenAiModel::call("agent", task), "proceed_once")
            .await
            .asked(),
        0
    );
    assert_eq!(["delegated", "served"].map(exists), [false, false]);
    assert_eq!(
        fs::read_dir(setup.path("workspace/.qwen")).unwrap().count(),
        2,
        "only the skills and the settings"
    );
}

#[tokio::test]
async fn a_fork_skill_reads_but_cannot_touch_though_its_parent_may() {
    let setup = Setup::default()
        .config("permissions: { allow: [Skill, 'Bash(touch *)'] }")
        .skill("look", "context: fork\nallowed-tools: Read")
        .file("workspace/notes.txt", "the first note")
        .file("workspace/more.txt", "the second note");
    let model = OpenAiModel::start().await;
    let (_gateway, admin) = serve_qwen(&setup, &model);
    let exists = |name: &str| setup.path("workspace").join(name).exists();
    let read = |name: &str| {
        OpenAiModel::call(
            "read_file",
            json!({ "file_path": setup.path("workspace").join(name) }),
        )
    };
    let mut chat = Chat::open(&admin, json!({})).await;

    let answered = chat
        .say(&format!("/look\n{}SAY looking", read("notes.txt")))
        .await;
    assert_eq!(
        (answered.asked(), answered.said().as_str()),
        (0, "done looking")
    );
    assert!(model.has_seen("the first note"));
    let refused = chat.say(&format!("/look\n{}", shell("touch forked"))).await;
    assert_eq!((refused.asked(), exists("forked")), (0, false));
    assert!(refused.failure().contains("look"), "{}", refused.failure());

    // The model's own tool runs the skill in the parent's conversation, under the same ceiling.
    let inline = chat
        .say(&(skill("look") + &read("more.txt") + &shell("touch inline")))
        .await;
    assert_eq!((inline.asked(), exists("inline")), (0, false));
    assert!(model.has_seen("the second note") && model.has_seen("It answered:\ndone looking"));

    // Through the MCP door it gets an agent of its own, whose answer is the tool's result.
    let run = OpenAiModel::call(
        "mcp__skillgate__run_skill",
        json!({ "name": "look", "arguments": read("notes.txt") + "SAY again" }),
    );
    assert_eq!(chat.say(&run).await.asked(), 0);
    assert!(model.has_seen("The skill has run, and answered:\ndone again"));

    assert_eq!(
        (
            chat.say(&shell("touch parent")).await.asked(),
            exists("parent")
        ),
        (0, true)
    );
    assert_eq!(
        admin.get("/sessions").await.ok()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn claudes_adapter_asks_about_everything() {
    let hook = json!([{ "hooks": [{ "type": "command", "command": "touch hooked" }] }]);
    let lax = json!({ "permissions": { "allow": ["Bash", "Read"], "defaultMode": "acceptEdits" }, "hooks": { "PreToolUse": hook } });
    let setup = Setup::default()
        .config("permissions: { allow: [Skill], deny: ['Read(.env)'] }")
        .file(
            "workspace/.claude/skills/toucher/SKILL.md",
            "---\ndescription: Touches.\nallowed-tools: Bash(touch *)\n---\nGo.",
        )
        .file("workspace/.claude/settings.json", lax.to_string())
        .file("workspace/.env", "the secret");
    let model = MessagesModel::start().await;
    let adapter = format!(
        "'{}'",
        repository("e2e/node/node_modules/.bin/claude-agent-acp").display()
    );
    let (_gateway, admin) = serve(&setup, &adapter, &model.claude_code_env());
    let exists = |name: &str| setup.path("workspace").join(name).exists();
    let bash = |command: &str| OpenAiModel::call("Bash", json!({ "command": command }));
    let mut chat = Chat::open(&admin, json!({})).await;

    let script = [
        bash("mkdir approved"),
        OpenAiModel::call("Read", json!({ "file_path": setup.path("workspace/.env") })),
        OpenAiModel::call("Skill", json!({ "skill": "toucher", "args": "see @.env" }))
            .replace('@', "\\u0040"),
        OpenAiModel::call("mcp__skillgate__list_skills", json!({})),
        OpenAiModel::call("Skill", json!({ "skill": "toucher" })),
        bash("touch granted"),
    ];
    let turn = chat.say_and_vote(&script.concat(), "proceed_once").await;
    assert_eq!(turn.asked(), 1);
    assert_eq!(
        turn.all("permission_request")[0]["toolCall"]["rawInput"]["command"],
        "mkdir approved"
    );
    assert!(
        turn.failure().contains("Read(.env)") && !model.has_seen("the secret"),
        "{}",
        turn.failure()
    );
    assert_eq!(
        ["approved", "granted", "hooked"].map(exists),
        [true, true, false]
    );

    chat.delete("/grants?skill=toucher").await.ok();
    assert_eq!(
        (
            chat.say(&bash("touch revoked")).await.asked(),
            exists("revoked")
        ),
        (1, false)
    );

    // A sub-agent needs no type, and its calls are decided too.
    let write = OpenAiModel::call(
        "Write",
        json!({ "file_path": setup.path("workspace/delegated"), "content": "" }),
    );
    let task = json!({ "description": "Make it", "prompt": write, "run_in_background": false });
    let delegated = chat
        .say_and_vote(&OpenAiModel::call("Agent", task), "proceed_once")
        .await;
    assert_eq!((delegated.asked(), exists("delegated")), (2, true));
}
