//! The ACP door, and `skillgate acp`.

mod clients;
mod command;
mod content;
mod limits;
mod shell;
mod turns;
mod wire;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{AcpClient, Client, Setup, repository};

/// One initialized client on each of the door's transports.
async fn on_both_transports(client: &Client) -> [AcpClient; 2] {
    [
        AcpClient::http(client).await,
        AcpClient::websocket(client).await,
    ]
}

fn scripted_agent() -> [String; 2] {
    [
        "node".to_owned(),
        repository("e2e/node/scripted_agent.mjs")
            .display()
            .to_string(),
    ]
}

/// Adds the users `ann` and `bob` and the agent `bot`, whose tokens are their names.
fn setup(mut config: Value) -> Setup {
    let token = |name, role| json!({ "subject": name, "role": role, "sha256": hex::encode(Sha256::digest(name)) });
    config["tenants"] = json!({ "default": { "tokens": [token("ann", "user"), token("bob", "user"), token("bot", "agent")] } });
    Setup::default().config(&config.to_string())
}

fn with_scripted_agent(mut config: Value) -> Setup {
    config["agents"] = json!({ "main": { "command": scripted_agent() } });
    setup(config)
}

/// The scripted agent's step that asks to run a command.
fn run(command: &str) -> String {
    format!("CALL Bash {}\n", json!({ "command": command }))
}

#[track_caller]
fn assert_error(outcome: Result<Value, Value>, code: i64, part: &str) -> Value {
    let error = outcome.expect_err("a refusal");
    assert!(
        error["code"] == code && error.to_string().contains(part),
        "{error}"
    );
    error
}

/// The decisions of a session, oldest first.
async fn decisions(client: &Client, session: &str) -> Vec<Value> {
    let page = client
        .get(&format!("/decisions?sessionId={session}"))
        .await
        .ok();
    page["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .cloned()
        .collect()
}

async fn is_closed(client: &Client, session: &str) -> bool {
    client.session(session).get("/status").await.status == 404
}
