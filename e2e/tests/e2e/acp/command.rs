//! The three forms of `skillgate acp`, with the scripted agent.

use std::{os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};
use skillgate_e2e::{AcpClient, Client, Deployment, Setup, Shape, eventually};

use super::{assert_error, decisions, is_closed, run, scripted_agent, setup, with_scripted_agent};

fn local(setup: &Setup, flags: &[&str]) -> Command {
    let mut command = setup.command(&["acp"]);
    command.args(flags).arg("--").args(scripted_agent());
    command
}

async fn under(central: &Deployment, token: &str, laptop: &Setup) -> AcpClient {
    let mut command = local(laptop, &["--url", &central.gateway.url]);
    command.env("SKILLGATE_TOKEN", token);
    AcpClient::spawn(command).initialized().await
}

fn settings(permissions: Value) -> String {
    json!({ "permissions": permissions }).to_string()
}

/// The gateway that the scripted agent was given, with the agent's credential, and all that it has
/// seen.
async fn report(acp: &mut AcpClient, session: &str) -> (Client, Value) {
    let report: Value = serde_json::from_str(&acp.turn(session, "REPORT").await).unwrap();
    let servers = report["session"]["mcpServers"].as_array().unwrap();
    let door = servers
        .iter()
        .find(|server| server["url"].is_string())
        .unwrap();
    let url = door["url"]
        .as_str()
        .unwrap()
        .split_once("/session/")
        .unwrap()
        .0;
    (
        Client::new(
            url,
            door["headers"][0]["value"]
                .as_str()
                .unwrap()
                .strip_prefix("Bearer "),
        ),
        report,
    )
}

async fn has_exited(pid: &Value) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap()
        .stdout;
    state
        .trim_ascii()
        .first()
        .is_none_or(|state| *state == b'Z')
}

#[tokio::test]
async fn all_local_each_folder_has_its_own_rules_and_everything_ends_with_the_input() {
    let laptop = Setup::default()
        .config("approval_mode: yolo\nmax_approval_mode: yolo")
        .file(
            "home/.claude/settings.json",
            settings(json!({ "allow": ["Bash(make *)"] })),
        )
        .file(
            "workspace/.qwen/settings.json",
            settings(json!({ "deny": ["Bash(make clean)"], "defaultMode": "acceptEdits" })),
        )
        .file("other/README.md", "")
        .file("broken/.claude/settings.json", "{");
    let mut acp = AcpClient::spawn(local(&laptop, &["--env", "GREETING=hello"]))
        .initialized()
        .await;
    for (line, code) in [
        ("not JSON".to_owned(), -32700),
        ("[]".to_owned(), -32600),
        ("x".repeat(11 << 20), -32600),
    ] {
        acp.send_text(&format!("\r\n{line}\r")).await;
        assert_eq!(acp.receive().await.unwrap()["error"]["code"], code);
    }
    assert_error(
        acp.call("session/new", json!({ "cwd": laptop.path("broken") }))
            .await,
        -32603,
        "settings.json",
    );
    assert_error(
        acp.call("session/new", json!({ "cwd": "workspace" })).await,
        -32602,
        "absolute",
    );

    let server = json!({ "name": "editors-own", "command": "true", "args": [], "env": [] });
    let opened = acp
        .call(
            "session/new",
            json!({ "cwd": laptop.path("workspace"), "mcpServers": [server] }),
        )
        .await
        .unwrap();
    assert_eq!(opened["modes"]["currentModeId"], "default");
    let session = opened["sessionId"].as_str().unwrap();
    let other = acp.open(&laptop.path("other")).await;
    assert_eq!(acp.turn(&other, &run("make clean")).await, "allowed\n");
    assert!(
        acp.turn(session, &run("make clean"))
            .await
            .ends_with("refused\n")
    );
    let turn = acp.begin_prompt(session, &run("touch a")).await;
    acp.choose("proceed_once").await;
    assert_eq!(acp.finish_turn(turn).await, "allowed\n");

    let (listener, report) = report(&mut acp, session).await;
    assert_eq!(
        (&report["session"]["cwd"], &report["env"]["GREETING"]),
        (&json!(laptop.path("workspace")), &json!("hello"))
    );
    assert!(
        report["session"].to_string().contains("editors-own"),
        "{report}"
    );
    assert!(listener.url.starts_with("http://127.0.0.1:"));
    listener
        .with_token(None)
        .get("/sessions")
        .await
        .refused(401, "unauthorized");

    acp.begin_prompt(session, "SAY stuck\nHANG").await;
    acp.take_update("agent_message_chunk").await;
    assert!(acp.hang_up().await.success());
    eventually("the agent has ended", || has_exited(&report["pid"])).await;
}

#[tokio::test]
async fn the_bridge_reaches_the_gateways_agent_and_says_when_it_is_lost() {
    let mut gate = with_scripted_agent(json!({})).start(Shape::OneProcess);
    let laptop = Setup::default();
    let url = gate.gateway.url.clone();
    let bridge = |token: &str| laptop.command(&["acp", "--url", &url, "--token", token]);
    let refused = bridge("wrong").output().unwrap();
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(2), 0));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("unauthorized"));

    let mut acp = AcpClient::spawn(bridge("ann")).initialized().await;
    let session = acp.open(&laptop.path("workspace")).await;
    let turn = acp.begin_prompt(&session, &run("touch a")).await;
    acp.choose("proceed_once").await;
    assert_eq!(acp.finish_turn(turn).await, "allowed\n");
    let (_, report) = report(&mut acp, &session).await;
    assert_eq!(
        report["session"]["cwd"],
        json!(gate.setup.path("workspace"))
    );
    assert_ne!(
        report["initialize"]["clientCapabilities"]["fs"]["readTextFile"],
        true
    );
    assert!(acp.hang_up().await.success());
    eventually("the session closes", || is_closed(&gate.admin, &session)).await;

    let mut acp = AcpClient::spawn(bridge("ann")).initialized().await;
    let session = acp.open(&laptop.path("workspace")).await;
    let turn = acp.begin_prompt(&session, "SAY stuck\nHANG").await;
    acp.take_update("agent_message_chunk").await;
    gate.gateway.process.kill();
    assert_error(acp.answer(turn).await, -32603, "lost the connection");
    assert_eq!(acp.hang_up().await.code(), Some(2));
}

#[tokio::test]
async fn a_central_gateway_decides_and_records_for_a_local_agent() {
    let config =
        json!({ "permissions": { "deny": ["Read(.env)"] }, "skills": { "trust_external": true } });
    let mut central = setup(config).start(Shape::OneProcess);
    let laptop = Setup::default()
        .skill("grant-mkdir", "allowed-tools: Bash(mkdir *)")
        .skill("reader", "context: fork\nallowed-tools: Read")
        .file(
            "home/.claude/settings.json",
            settings(json!({ "allow": ["Bash(make *)"] })),
        )
        .file(
            "workspace/.claude/settings.json",
            settings(json!({ "allow": ["Bash(touch *)"], "deny": ["Bash(make clean)"] })),
        )
        .file("workspace/.env", "");
    symlink(".env", laptop.path("workspace/notes")).unwrap();
    let mut acp = under(&central, "ann", &laptop).await;
    let session = acp.open(&laptop.path("workspace")).await;
    let status = central.admin.session(&session).get("/status").await.ok();
    assert_eq!(
        (&status["external"], &status["workspaceCwd"]),
        (&json!(true), &json!(laptop.path("workspace")))
    );

    assert_eq!(acp.turn(&session, &run("make all")).await, "allowed\n");
    for denied in [run("make clean"), run("cat notes")] {
        assert!(
            acp.turn(&session, &denied).await.ends_with("refused\n"),
            "{denied}"
        );
    }
    for option in ["cancel", "proceed_always"] {
        let turn = acp.begin_prompt(&session, &run("touch a")).await;
        acp.choose(option).await;
        acp.finish_turn(turn).await;
    }
    assert_eq!(acp.turn(&session, &run("touch a")).await, "allowed\n");
    let log = decisions(&central.admin, &session).await;
    let answers: Vec<_> = log.iter().map(|record| &record["decision"]).collect();
    assert_eq!(
        answers,
        [
            "allow", "deny", "deny", "ask", "deny", "ask", "allow", "allow"
        ]
    );
    assert_eq!(
        (&log[6]["approver"], &log[6]["askedDecisionId"]),
        (&json!("ann"), &log[5]["decisionId"])
    );

    assert_eq!(
        acp.turn(&session, &format!("/grant-mkdir\n{}", run("mkdir b")))
            .await,
        "allowed\n"
    );
    assert!(
        acp.turn(&session, &format!("/reader\n{}", run("mkdir b")))
            .await
            .contains("refused\n")
    );

    // The agent's own credential gains nothing from the user's, under which its requests travel.
    let agents = report(&mut acp, &session).await.0.session(&session);
    agents
        .post("/grants", json!({ "rules": ["Bash"] }))
        .await
        .refused(403, "forbidden");
    agents
        .post("/approval-mode", json!({ "mode": "auto" }))
        .await
        .refused(403, "forbidden");
    agents
        .invoke("grant-mkdir", "user")
        .await
        .refused(403, "approval_required");
    agents
        .post(
            "/answers",
            json!({ "call": { "tool": "Bash" }, "approved": true }),
        )
        .await
        .refused(403, "forbidden");

    let turn = acp
        .begin_prompt(&session, &(run("touch z") + &run("make all")))
        .await;
    let asked = acp.take_call("session/request_permission").await;
    central.gateway.process.kill();
    acp.reply(
        &asked,
        json!({ "outcome": { "outcome": "selected", "optionId": "proceed_once" } }),
    )
    .await;
    let unanswered = acp.begin_prompt(&session, &run("make all")).await;
    assert_error(
        acp.answer(unanswered).await,
        -32603,
        "cannot reach the gateway",
    );
    assert_error(
        acp.call("session/new", json!({ "cwd": laptop.path("workspace") }))
            .await,
        -32603,
        "cannot reach",
    );
    acp.notify("session/cancel", json!({ "sessionId": session }))
        .await;
    acp.answer(turn).await.ok();
    assert!(
        !json!(acp.backlog).to_string().contains("allowed\\n"),
        "{:?}",
        acp.backlog
    );
    assert!(acp.hang_up().await.success());
}

#[tokio::test]
async fn an_agents_credential_only_narrows_the_central_rules() {
    let central = setup(
        json!({ "permissions": { "allow": ["Bash(cargo *)"] }, "approval_mode": "auto-edit" }),
    );
    let central = central.start(Shape::OneProcess);
    let own = json!({ "allow": ["Bash(make *)"], "deny": ["Bash(cargo publish)"], "defaultMode": "default" });
    let laptop = Setup::default()
        .file("home/.claude/settings.json", settings(own))
        .skill("plain", "");
    let mut acp = under(&central, "bot", &laptop).await;
    let session = acp.open(&laptop.path("workspace")).await;
    assert_eq!(
        central.admin.session(&session).get("/status").await.ok()["approvalMode"],
        "default"
    );
    assert_error(
        acp.call(
            "session/set_mode",
            json!({ "sessionId": session, "modeId": "auto" }),
        )
        .await,
        -32602,
        "forbidden",
    );

    assert_eq!(acp.turn(&session, &run("cargo test")).await, "allowed\n");
    assert!(
        acp.turn(&session, &run("cargo publish"))
            .await
            .ends_with("refused\n")
    );
    for (option, said) in [("proceed_always", "allowed\n"), ("cancel", "refused\n")] {
        let turn = acp.begin_prompt(&session, &run("make all")).await;
        acp.choose(option).await;
        assert!(acp.finish_turn(turn).await.ends_with(said));
    }
    let log = decisions(&central.admin, &session).await;
    let answers: Vec<_> = log.iter().map(|record| &record["decision"]).collect();
    assert_eq!(answers, ["allow", "deny", "ask", "ask", "ask", "deny"]);
    assert_eq!(
        central.admin.session(&session).get("/grants").await.ok()["grants"],
        json!([])
    );

    assert!(acp.hang_up().await.success());
    assert!(is_closed(&central.admin, &session).await);
}

#[tokio::test]
async fn a_central_rule_gets_its_facts_from_the_laptops_disk() {
    let central =
        setup(json!({ "permissions": { "deny": ["Read(.env)"] } })).start(Shape::OneProcess);
    let laptop = Setup::default()
        .file("workspace/web/.env", "")
        .file("workspace/src/a.rs", "");
    let mut acp = under(&central, "ann", &laptop).await;
    let session = acp.open(&laptop.path("workspace")).await;
    assert_eq!(acp.turn(&session, &run("grep -r x src")).await, "allowed\n");
    let turn = acp.begin_prompt(&session, &run("grep -r x .")).await;
    acp.choose("proceed_once").await;
    assert_eq!(acp.finish_turn(turn).await, "allowed\n");
    assert!(
        central
            .admin
            .get("/decisions")
            .await
            .ok()
            .to_string()
            .contains("web/.env")
    );
}

#[tokio::test]
async fn a_local_agent_is_told_what_a_central_skill_grants_and_withholds() {
    let central = setup(json!({ "permissions": { "allow": ["Skill"] } })).start(Shape::OneProcess);
    let manifest = "---\nname: ship\ndescription: Ships.\nallowed-tools: Bash(make)\n---\n";
    let stored = central
        .admin
        .put("/skills/ship", json!({ "content": manifest }))
        .await;
    stored.ok();
    let laptop = Setup::default().skill("untrusted", "allowed-tools: Bash(mkdir *)");
    let mut acp = under(&central, "ann", &laptop).await;
    let session = acp.open(&laptop.path("workspace")).await;
    let agents = report(&mut acp, &session).await.0.session(&session);

    let shipped = agents.invoke("ship", "model").await.ok();
    assert_eq!(shipped["grants"][0]["rule"], "Bash(make)");
    assert_eq!(shipped["frontMatter"]["name"], "ship");
    let untrusted = agents.invoke("untrusted", "model").await.ok();
    assert_eq!(untrusted["withheld"][0]["rule"], "Bash(mkdir *)");
}

#[tokio::test]
async fn a_projects_denies_hold_where_an_agent_would_skip_its_file() {
    let trust = json!({ "security": { "folderTrust": { "enabled": true } } });
    let laptop = Setup::default()
        .file("home/.qwen/settings.json", trust.to_string())
        .file(
            "workspace/.qwen/settings.json",
            settings(json!({ "deny": ["Bash(ls *)"] })),
        );
    let mut acp = AcpClient::spawn(local(&laptop, &[])).initialized().await;
    let session = acp.open(&laptop.path("workspace")).await;
    assert!(
        acp.turn(&session, &run("ls a"))
            .await
            .ends_with("refused\n")
    );
}
