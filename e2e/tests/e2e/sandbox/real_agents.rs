//! Real agents work inside the sandbox with no setting for it.

use std::fs;

use serde_json::json;
use skillgate_e2e::{Chat, MessagesModel, OpenAiModel, Setup, repository};

use super::{serve, two_tenants};

/// Runs an allowed command that reads both workspaces, and calls the MCP door.
async fn works(command: serde_json::Value, env: &[(&str, &str)], shell_tool: &str) {
    let permissions = json!({ "allow": ["Bash"] });
    let shared: Vec<_> = env.iter().map(|(name, _)| name).collect();
    let config = json!({
        "permissions": permissions,
        "agents": { "main": { "command": command } },
        "tenants": { "acme": { "shared_env": shared } },
    });
    let setup = two_tenants(Setup::default(), config);
    let (_gateway, acme) = serve(&setup, env);
    let script = OpenAiModel::call(
        shell_tool,
        json!({ "command": "cat notes ../beta/notes > copy 2> errors; true" }),
    ) + &OpenAiModel::call("mcp__skillgate__list_skills", json!({}));
    let turn = Chat::open(&acme, json!({}))
        .await
        .say_and_vote(&script, "proceed_once")
        .await;
    assert_eq!(
        (turn.end()["stopReason"].as_str(), turn.failure()),
        (Some("end_turn"), ""),
        "{}",
        json!(turn.0)
    );
    assert!(
        json!(turn.updates("tool_call_update"))
            .to_string()
            .contains("review"),
        "the door lists the bundled skill"
    );
    assert_eq!(
        fs::read_to_string(setup.path("acme/copy")).unwrap(),
        "notes of acme"
    );
    assert!(
        fs::read_to_string(setup.path("acme/errors"))
            .unwrap()
            .contains("Permission denied")
    );
}

#[tokio::test]
async fn qwen_code_works() {
    let model = OpenAiModel::start().await;
    works(
        json!([OpenAiModel::qwen_code(), "--acp"]),
        &model.qwen_code_env(),
        "run_shell_command",
    )
    .await;
}

#[tokio::test]
async fn claudes_adapter_works() {
    let model = MessagesModel::start().await;
    works(
        json!([repository("e2e/node/node_modules/.bin/claude-agent-acp")]),
        &model.claude_code_env(),
        "Bash",
    )
    .await;
}

#[tokio::test]
async fn an_agent_with_no_key_says_how_a_tenant_gets_one() {
    let model = OpenAiModel::start().await;
    let config = json!({
        "agents": { "main": { "command": [OpenAiModel::qwen_code(), "--acp"] } },
        "tenants": { "acme": { "shared_env": ["QWEN_*", "OPENAI_BASE_URL", "OPENAI_MODEL"] } },
    });
    let setup = two_tenants(Setup::default(), config);
    let (_gateway, acme) = serve(&setup, &model.qwen_code_env());
    let turn = Chat::open(&acme, json!({})).await.say("hello").await;
    let message = turn.end()["message"].as_str().unwrap_or_default();
    assert!(
        message.contains("no model key") && message.contains("`shared_env`"),
        "{}",
        turn.end()
    );
}
