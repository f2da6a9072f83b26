//! Real clients, with real Qwen Code on the scripted model.

use std::process::Command;

use serde_json::{Value, json};
use skillgate_e2e::{Deployment, OpenAiModel, Process, Setup, Shape, binary, repository};

use super::{decisions, setup};

fn hosting_qwen_code(model: &OpenAiModel) -> Deployment {
    let env = model
        .qwen_code_env()
        .map(|(name, value)| format!("{name}={value}"));
    let agent = json!({ "command": [OpenAiModel::qwen_code(), "--acp"], "env": env });
    setup(json!({ "agents": { "main": agent } }))
        .skill("tidy", "")
        .start(Shape::OneProcess)
}

fn touch(file: &str) -> String {
    OpenAiModel::call(
        "run_shell_command",
        json!({ "command": format!("touch {file}") }),
    )
}

/// Runs a script of `e2e/node` in a cleared environment, and returns its output.
async fn node(setup: &Setup, script: &str, args: &[&str], env: &[(&str, &str)]) -> String {
    let mut command = Command::new("node");
    command
        .arg(repository("e2e/node").join(script))
        .args(args)
        .current_dir(setup.path("workspace"))
        .env_clear();
    command
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", setup.path("home"))
        .envs(env.iter().copied());
    let mut process = Process::spawn(&mut command);
    // The model answers on this thread.
    let running = tokio::task::spawn_blocking(move || {
        assert!(process.wait_for_exit().success());
        process.output()
    });
    running.await.unwrap()
}

async fn assert_approved_by_ann(gate: &Deployment, session: &str, door: &str) {
    let log = decisions(&gate.admin, session).await;
    assert!(log.iter().all(|record| record["door"] == door), "{log:?}");
    let answers: Vec<_> = log
        .iter()
        .map(|record| (record["decision"].as_str(), record["approver"].as_str()))
        .collect();
    assert_eq!(answers, [(Some("ask"), None), (Some("allow"), Some("ann"))]);
}

#[tokio::test]
async fn the_official_client_approves_a_call_over_http_and_over_a_websocket() {
    let model = OpenAiModel::start().await;
    let gate = hosting_qwen_code(&model);
    let workspace = gate.setup.path("workspace");
    for transport in ["http", "ws"] {
        let args = [
            transport,
            &gate.gateway.url,
            workspace.to_str().unwrap(),
            &touch(transport),
        ];
        let output = node(&gate.setup, "acp_turn.mjs", &args, &[("TOKEN", "ann")]).await;
        // The client logs each message that it cannot read, so there must be nothing but the
        // result.
        let seen: Value =
            serde_json::from_str(output.strip_prefix("result: ").expect(&output)).expect(&output);
        assert_eq!(seen["asked"].as_array().unwrap().len(), 1, "{seen}");
        assert_eq!(
            [&seen["stopReason"], &seen["said"], &seen["mode"]],
            ["end_turn", "done", "default"]
        );
        assert!(
            seen["commands"]
                .as_array()
                .unwrap()
                .contains(&json!("tidy")),
            "{seen}"
        );
        assert!(workspace.join(transport).exists());
        assert_approved_by_ann(&gate, seen["sessionId"].as_str().unwrap(), "acp").await;
    }
}

/// One turn of acpx through `skillgate acp ARGS`, in which it approves one call. Returns the
/// session's id.
async fn acpx(laptop: &Setup, model: &OpenAiModel, args: &str) -> String {
    let agent = format!("'{}' acp {args}", binary().display());
    let prompt = touch("made");
    let args = [
        "--agent",
        &agent,
        "--approve-all",
        "--format",
        "json",
        "--json-strict",
        "exec",
        &prompt,
    ];
    let env = [&model.qwen_code_env()[..], &[("SKILLGATE_TOKEN", "ann")]].concat();
    let output = node(laptop, "node_modules/.bin/acpx", &args, &env).await;
    let messages: Vec<Value> = output
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect();
    assert_eq!(
        messages
            .iter()
            .filter(|message| message["method"] == "session/request_permission")
            .count(),
        1,
        "{output}"
    );
    assert!(
        messages
            .iter()
            .any(|message| message["result"]["stopReason"] == "end_turn"),
        "{output}"
    );
    messages
        .iter()
        .find_map(|message| message["result"]["sessionId"].as_str())
        .unwrap()
        .to_owned()
}

fn local_qwen_code() -> String {
    format!(
        "--env 'QWEN_*' -- '{}' --acp",
        OpenAiModel::qwen_code().display()
    )
}

#[tokio::test]
async fn acpx_approves_a_call_through_each_form_of_the_command() {
    let model = OpenAiModel::start().await;
    let laptop = Setup::default();
    acpx(&laptop, &model, &local_qwen_code()).await;
    assert!(laptop.path("workspace/made").exists());

    let gate = hosting_qwen_code(&model);
    let laptop = Setup::default();
    let session = acpx(
        &laptop,
        &model,
        &format!("--url {} {}", gate.gateway.url, local_qwen_code()),
    )
    .await;
    assert!(laptop.path("workspace/made").exists() && !gate.setup.path("workspace/made").exists());
    // The relay on the laptop asks the gateway by REST.
    assert_approved_by_ann(&gate, &session, "rest").await;

    let laptop = Setup::default();
    let session = acpx(&laptop, &model, &format!("--url {}", gate.gateway.url)).await;
    assert!(gate.setup.path("workspace/made").exists() && !laptop.path("workspace/made").exists());
    assert_approved_by_ann(&gate, &session, "acp").await;
}
