//! The agents that have names of their own for MCP tools, with a real server.

use serde_json::json;
use skillgate_e2e::repository;

use super::{governed, launch::Own, run::Run};
use crate::local::Laptop;

/// `prefix` is what the agent puts before the name of a tool of the server `files`.
async fn rules_hold(agent: &'static str, prefix: &str, own: Own) {
    let rules = "allow: [mcp__files__write_file], deny: [mcp__files__create_directory]";
    let laptop = governed(agent, &[], Laptop::new(rules));
    let (program, folder) = (
        repository("e2e/node/node_modules/.bin/mcp-server-filesystem"),
        laptop.path("workspace"),
    );
    let server = json!({ "command": program, "args": [folder] });
    let (file, text) = match agent {
        "codex" => (
            "workspace/.codex/config.toml",
            format!(
                "[mcp_servers.files]\nrequired = true\ncommand = {program:?}\nargs = [{folder:?}]"
            ),
        ),
        "copilot" => (
            "home/.copilot/mcp-config.json",
            json!({ "mcpServers": { "files": server } }).to_string(),
        ),
        "gemini" => (
            "workspace/.gemini/settings.json",
            json!({ "mcpServers": { "files": server } }).to_string(),
        ),
        _ => (
            "workspace/opencode.json",
            json!({ "permission": { "files_*": "ask" },
            "mcp": { "files": { "type": "local", "command": [program, folder] } } })
            .to_string(),
        ),
    };
    laptop.write(file, text);
    let mut run = Run::start(agent, &laptop, own, "", &[]).await;
    let [written, made, moved] = ["written", "made", "moved"].map(|name| folder.join(name));
    let tool = |name| format!("{prefix}{name}");
    run.call((
        &tool("write_file"),
        json!({ "path": written, "content": "x" }),
    ))
    .await;
    let shown = run
        .call((&tool("create_directory"), json!({ "path": made })))
        .await;
    assert!(
        written.exists() && !made.exists(),
        "{}",
        laptop.read("output")
    );
    assert!(shown.contains("denied by `mcp__files__create_directory`"));
    // A call that no rule covers shows that there was a prompt to spare. It would end OpenCode's run.
    if own == Own::PromptsForCommands && agent != "opencode" {
        run.call((
            &tool("move_file"),
            json!({ "source": written, "destination": moved }),
        ))
        .await;
        assert!(!moved.exists());
    }
}

#[tokio::test]
async fn in_codex() {
    rules_hold("codex", "mcp__files/", Own::PromptsForCommands).await;
}

#[tokio::test]
async fn in_copilot() {
    rules_hold("copilot", "files-", Own::PromptsForCommands).await;
}

#[tokio::test]
async fn in_gemini() {
    rules_hold("gemini", "mcp_files_", Own::AllowsAll).await;
}

#[tokio::test]
async fn in_opencode() {
    rules_hold("opencode", "files_", Own::PromptsForCommands).await;
}
