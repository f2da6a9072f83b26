//! Images, audio and embedded files are offered and passed on only where the agent takes them.

use serde_json::{Value, json};
use skillgate_e2e::{AcpClient, Setup, Shape};

use super::{assert_error, scripted_agent};

fn offered(client: &AcpClient) -> [bool; 3] {
    let offered = &client.agent["agentCapabilities"]["promptCapabilities"];
    ["image", "audio", "embeddedContext"].map(|name| offered[name] == true)
}

fn prompt(session: &str, block: &Value) -> Value {
    json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "REPORT" }, block] })
}

#[tokio::test]
async fn a_prompt_holds_only_what_the_agent_has_declared() {
    let [node, script] = scripted_agent();
    let config = json!({ "agents": { "main": { "command": [node, script, "image"] } } });
    let gate = Setup::default()
        .config(&config.to_string())
        .start(Shape::OneProcess);
    let mut client = AcpClient::websocket(&gate.admin).await;
    assert_eq!(offered(&client), [false; 3]);
    let session = client.open(&gate.setup.path("workspace")).await;

    let audio = json!({ "type": "audio", "mimeType": "audio/wav", "data": "AAAA" });
    let file = json!({ "type": "resource", "resource": { "uri": "file:///a", "text": "a" } });
    for block in [audio, file] {
        let refused = client.call("session/prompt", prompt(&session, &block));
        assert_error(refused.await, -32602, "unsupported_content");
    }
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "AAAA" });
    let turn = client
        .begin("session/prompt", prompt(&session, &image))
        .await;
    let report: Value = serde_json::from_str(&client.finish_turn(turn).await).unwrap();
    assert_eq!(report["prompt"]["prompt"][1], image);

    let later = AcpClient::websocket(&gate.admin).await;
    assert_eq!(offered(&later), [true, false, false]);
}

/// No session is opened, so no agent runs.
#[tokio::test]
async fn an_editor_is_offered_what_the_profile_expects() {
    let setup = Setup::default();
    for (agent, expected) in [
        ("claude-agent-acp", [true, false, true]),
        ("qwen", [true; 3]),
        ("another", [false; 3]),
    ] {
        let client = AcpClient::spawn(setup.command(&["acp", "--", agent]));
        assert_eq!(offered(&client.initialized().await), expected, "{agent}");
    }
}
