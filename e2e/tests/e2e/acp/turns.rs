//! Turns through the door, with the scripted agent.

use serde_json::{Value, json};
use skillgate_e2e::{AcpClient, Shape, in_both_shapes};

use super::{assert_error, decisions, on_both_transports, run, with_scripted_agent};

in_both_shapes!(only_an_ask_reaches_the_client_and_its_answer_is_the_vote);

async fn only_an_ask_reaches_the_client_and_its_answer_is_the_vote(shape: Shape) {
    let gate = with_scripted_agent(
        json!({ "permissions": { "allow": ["Bash(make *)"], "deny": ["Bash(rm *)"] } }),
    );
    let gate = gate
        .skill("grant-mkdir", "allowed-tools: Bash(mkdir *)")
        .start(shape);
    for mut acp in on_both_transports(&gate.admin.with_token(Some("ann"))).await {
        let session = acp.open(&gate.setup.path("workspace")).await;
        assert!(
            acp.take_update("available_commands_update")
                .await
                .to_string()
                .contains("grant-mkdir")
        );
        assert_eq!(acp.turn(&session, &run("make all")).await, "allowed\n");
        assert!(
            acp.turn(&session, &run("rm a"))
                .await
                .ends_with("refused\n")
        );

        for (option, said) in [
            ("cancel", "refused\n"),
            ("not-offered", "refused\n"),
            ("proceed_once", "allowed\n"),
            ("proceed_always", "allowed\n"),
        ] {
            let turn = acp.begin_prompt(&session, &run("touch a")).await;
            let asked = acp.choose(option).await;
            assert!(
                asked["sessionId"] == session && asked["_meta"]["qwen"]["requestId"].is_string(),
                "{asked}"
            );
            assert!(
                asked["toolCall"]["content"]
                    .to_string()
                    .contains("no rule covers `touch a`"),
                "{asked}"
            );
            assert!(acp.finish_turn(turn).await.ends_with(said), "{option}");
        }
        assert_eq!(
            decisions(&gate.admin, &session).await.last().unwrap()["approver"],
            "ann"
        );
        assert_eq!(acp.turn(&session, &run("touch a")).await, "allowed\n");
        assert_eq!(
            acp.turn(&session, &format!("/grant-mkdir\n{}", run("mkdir b")))
                .await,
            "allowed\n"
        );
        assert!(
            !json!(acp.backlog)
                .to_string()
                .contains("user_message_chunk"),
            "its own prompts came back"
        );
    }
}

#[tokio::test]
async fn a_late_client_gets_the_history_and_the_open_request_and_the_first_vote_wins() {
    let gate = with_scripted_agent(json!({})).start(Shape::OneProcess);
    let [mut late, mut first] = on_both_transports(&gate.admin).await;
    let session = first.open(&gate.setup.path("workspace")).await;
    let turn = first
        .begin_prompt(&session, &format!("SAY hello\n{}", run("touch a")))
        .await;
    let unanswered = first.take_call("session/request_permission").await;

    late.listen(Some(&session)).await;
    late.call(
        "session/load",
        json!({ "sessionId": session, "cwd": "/", "mcpServers": [] }),
    )
    .await
    .unwrap();
    assert!(
        late.take_update("user_message_chunk")
            .await
            .to_string()
            .contains("SAY hello")
    );
    assert_eq!(
        late.take_update("agent_message_chunk").await["content"]["text"],
        "hello\n"
    );
    late.choose("proceed_once").await;

    assert_eq!(
        first.take_call("$/cancel_request").await["params"]["requestId"],
        unanswered["id"]
    );
    first
        .reply(
            &unanswered,
            json!({ "outcome": { "outcome": "cancelled" } }),
        )
        .await;
    assert_eq!(first.finish_turn(turn).await, "hello\nallowed\n");

    let turn = late.begin_prompt(&session, "WAIT").await;
    drop(first);
    late.notify("session/cancel", json!({ "sessionId": session }))
        .await;
    assert_eq!(late.answer(turn).await.unwrap()["stopReason"], "cancelled");

    let turn = late.begin_prompt(&session, "EXIT 3").await;
    assert_error(late.answer(turn).await, -32603, "");
    let turn = late.begin_prompt(&session, "SAY waiting\nWAIT").await;
    late.take(|message| message["params"]["update"]["content"]["text"] == "waiting\n")
        .await;
    gate.admin.delete(&format!("/session/{session}")).await.ok();
    assert_eq!(late.answer(turn).await.unwrap()["stopReason"], "cancelled");
    late.take(|message| message["params"]["kind"] == "session_closed")
        .await;
}

#[tokio::test]
async fn modes_and_mcp_servers_stop_at_the_door_and_the_unknown_passes_through() {
    let gate = with_scripted_agent(json!({})).start(Shape::OneProcess);
    let mut acp = AcpClient::websocket(&gate.admin).await;
    let server = json!({ "name": "clients-own", "command": "true", "args": [], "env": [] });
    let opened = acp
        .call("session/new", json!({ "mcpServers": [server] }))
        .await
        .unwrap();
    let session = opened["sessionId"].as_str().unwrap();
    let offered: Vec<_> = opened["modes"]["availableModes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|mode| &mode["id"])
        .collect();
    assert_eq!(
        offered,
        ["plan", "dont-ask", "default", "auto-edit", "auto"]
    );
    assert_eq!(acp.turn(session, "SAY started").await, "started\n");

    let mode = |id: &str| json!({ "sessionId": session, "modeId": id });
    assert_error(
        acp.call("session/set_mode", mode("yolo")).await,
        -32602,
        "mode_not_allowed",
    );
    acp.notify("session/set_mode", mode("yolo")).await;
    acp.call("session/set_mode", mode("auto-edit"))
        .await
        .unwrap();
    assert_eq!(
        acp.take_update("current_mode_update").await["currentModeId"],
        "auto-edit"
    );
    assert_eq!(
        acp.turn(session, r#"CALL Write {"file_path":"a","content":""}"#)
            .await,
        "allowed\n"
    );
    let option = json!({ "sessionId": session, "configId": "mode", "value": "plan" });
    assert_eq!(
        acp.call("session/set_config_option", option).await.unwrap()["configOptions"][0]["currentValue"],
        "plan"
    );
    assert_eq!(
        gate.admin.session(session).get("/status").await.ok()["approvalMode"],
        "plan"
    );

    let meta = json!({ "trace": "t1" });
    let echoed = acp
        .call(
            "_scripted/echo",
            json!({ "sessionId": session, "_meta": meta }),
        )
        .await
        .unwrap();
    assert_eq!(echoed["echoed"]["_meta"], meta);
    assert_error(
        acp.call("_scripted/missing", json!({ "sessionId": session }))
            .await,
        -32601,
        "",
    );
    acp.notify("_scripted/note", json!({ "sessionId": session, "n": 1 }))
        .await;
    let turn = acp
        .begin_prompt(session, r#"REQUEST _editor/ping {"n":2}"#)
        .await;
    let ping = acp.take_call("_editor/ping").await;
    assert_eq!(ping["params"], json!({ "sessionId": session, "n": 2 }));
    acp.reply(&ping, json!({ "pong": true })).await;
    assert_eq!(
        acp.finish_turn(turn).await,
        "{\"result\":{\"pong\":true}}\n"
    );

    let prompt = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "REPORT" }], "_meta": meta });
    let turn = acp.begin("session/prompt", prompt).await;
    let report: Value = serde_json::from_str(&acp.finish_turn(turn).await).unwrap();
    assert_eq!(
        (
            &report["prompt"]["_meta"],
            &report["notes"][0]["n"],
            report.get("mode")
        ),
        (&meta, &json!(1), None)
    );
    assert!(
        !report["session"].to_string().contains("clients-own"),
        "{report}"
    );
}
