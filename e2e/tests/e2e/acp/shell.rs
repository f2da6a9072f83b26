//! `_qwen/session/shell`, on gateways with no agent.

use serde_json::json;
use skillgate_e2e::{AcpClient, Setup, Shape};

use super::{assert_error, on_both_transports, setup};

const SHELL: &str = "_qwen/session/shell";
const FLAG: &str = "--enable-session-shell";

#[tokio::test]
async fn the_shell_needs_both_the_flag_and_a_credential() {
    for (has_flag, has_token) in [(false, false), (true, false), (false, true), (true, true)] {
        let setup = Setup::default().args(if has_flag { &[FLAG] } else { &[] });
        let gate = if has_token {
            setup
        } else {
            setup.without_token()
        }
        .start(Shape::OneProcess);
        let workspace = gate.setup.path("workspace");
        let is_on = has_flag && has_token;
        let features = gate.admin.get("/capabilities").await.ok()["features"].take();
        assert_eq!(
            features
                .as_array()
                .unwrap()
                .contains(&json!("session_shell_command")),
            is_on
        );

        for mut acp in on_both_transports(&gate.admin).await {
            let qwen = &acp.agent["agentCapabilities"]["_meta"]["qwen"];
            assert_eq!(
                qwen["methods"].as_array().unwrap().contains(&json!(SHELL)),
                is_on,
                "{qwen}"
            );
            assert_eq!(qwen["workspaceCwd"], json!(workspace));
            let session = acp.open(&workspace).await;
            let outcome = acp
                .call(
                    SHELL,
                    json!({ "sessionId": session, "command": "touch ran" }),
                )
                .await;
            assert_eq!(workspace.join("ran").exists(), is_on);
            if is_on {
                assert_eq!(
                    outcome,
                    Ok(json!({ "exitCode": 0, "output": "", "aborted": false }))
                );
                continue;
            }
            assert_eq!(
                assert_error(outcome, -32602, "")["data"]["errorKind"],
                "session_shell_disabled"
            );
            assert_error(
                acp.call(SHELL, json!({ "sessionId": "unknown" })).await,
                -32602,
                "session_shell_disabled",
            );
        }
    }
}

#[tokio::test]
async fn the_shell_refuses_a_foreign_session_a_blank_command_and_a_denied_one() {
    let gate = setup(json!({ "permissions": { "deny": ["Bash(rm *)"] } }))
        .args(&[FLAG])
        .start(Shape::OneProcess);
    let elsewhere = gate.admin.open(json!({})).await;
    for mut acp in on_both_transports(&gate.admin).await {
        let session = acp.open(&gate.setup.path("workspace")).await;
        for (id, command) in [
            ("unknown", "true"),
            (&elsewhere.id, "true"),
            (&session, " "),
        ] {
            let error = assert_error(
                acp.call(SHELL, json!({ "sessionId": id, "command": command }))
                    .await,
                -32602,
                "",
            );
            assert_eq!(error.get("data"), None, "{error}");
        }
        assert_error(
            acp.call(SHELL, json!({ "sessionId": session, "command": "rm a" }))
                .await,
            -32602,
            "denied_by_policy",
        );
        let prompt = acp.begin_prompt(&session, "hello").await;
        let error = acp.answer(prompt).await.unwrap_err();
        assert!(
            error["message"].as_str().unwrap().contains("--agent"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn output_goes_only_to_the_connection_that_ran_the_command() {
    let gate = Setup::default().args(&[FLAG]).start(Shape::OneProcess);
    let mut runner = AcpClient::http(&gate.admin).await;
    let mut onlooker = AcpClient::websocket(&gate.admin).await;
    let session = runner.open(&gate.setup.path("workspace")).await;
    onlooker
        .call("session/load", json!({ "sessionId": session }))
        .await
        .unwrap();

    let id = runner
        .begin(
            SHELL,
            json!({ "sessionId": session, "command": "echo $((6 * 7)); exit 3" }),
        )
        .await;
    let answer = runner.take(|message| message["id"] == id).await;
    assert_eq!(
        answer["result"],
        json!({ "exitCode": 3, "output": "42\n", "aborted": false })
    );
    assert_eq!(answer["stream"], "connection");
    assert_eq!(runner.take_update("shell_output").await["output"], "42\n");

    let end = onlooker
        .take(|message| message["params"]["kind"] == "user_shell_result")
        .await;
    assert_eq!(
        (&end["method"], &end["params"]["data"]["exitCode"]),
        (&json!("_qwen/notify"), &json!(3))
    );
    onlooker
        .call("session/load", json!({ "sessionId": session }))
        .await
        .unwrap();
    assert!(
        !json!(onlooker.backlog).to_string().contains("shell_output"),
        "{:?}",
        onlooker.backlog
    );
}

#[tokio::test]
async fn a_command_ends_with_its_connection() {
    let gate = Setup::default().args(&[FLAG]).start(Shape::OneProcess);
    let mut runner = AcpClient::websocket(&gate.admin).await;
    let mut onlooker = AcpClient::websocket(&gate.admin).await;
    let session = runner.open(&gate.setup.path("workspace")).await;
    onlooker
        .call("session/load", json!({ "sessionId": session }))
        .await
        .unwrap();
    runner
        .begin(
            SHELL,
            json!({ "sessionId": session, "command": "echo started; sleep 600" }),
        )
        .await;
    runner.take_update("shell_output").await;
    drop(runner);
    let end = onlooker
        .take(|message| message["params"]["kind"] == "user_shell_result")
        .await;
    assert_eq!(end["params"]["data"]["aborted"], true);
}
