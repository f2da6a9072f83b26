//! Servers of MCP 2026-07-28, which has no `initialize`.

use std::process::Command;

use serde_json::json;
use skillgate_e2e::{Process, Setup, Shape, eventually, repository};

use super::config;

const SCRIPT: &str = "e2e/node/stateless_toolset.mjs";

fn on_stdio(code: &str) -> String {
    format!("command: node, args: {}", json!([repository(SCRIPT), code]))
}

fn on_http(code: &str) -> (Process, String) {
    let mut node = Command::new("node");
    let mut server = Process::spawn(node.arg(repository(SCRIPT)).args([code, "http"]));
    let url = server.wait_for_line("listening on ").unwrap();
    (server, format!("url: '{url}'"))
}

#[tokio::test]
async fn a_server_is_reached_however_it_refuses_initialize() {
    let (_server, http) = on_http("-32020");
    let toolsets = [
        ("version", on_stdio("-32022")),
        ("method", on_stdio("-32601")),
        ("params", on_stdio("-32602")),
        ("header", http),
    ];
    let gate = Setup::default()
        .config(&config(&toolsets))
        .start(Shape::OneProcess);
    let session = gate.admin.open(json!({})).await;
    for (name, _) in toolsets {
        let tool = format!("mcp__{name}__work");
        let answer = session.mcp_call(&tool, json!({})).await;
        assert_eq!(answer.as_deref(), Ok("done"), "{name}");
    }
}

#[tokio::test]
async fn changes_of_its_tools_are_heard_also_across_a_lost_subscription() {
    let (_server, http) = on_http("-32022");
    for toolset in [on_stdio("-32022"), http] {
        let gate = Setup::default()
            .config(&config(&[("new", toolset)]))
            .start(Shape::OneProcess);
        let session = gate.admin.open(json!({})).await;
        for tool in ["slip", "grow"] {
            session.mcp_call(tool, json!({})).await.unwrap();
            let added = format!("after_{tool}");
            eventually(&added, || async {
                session.mcp_tools().await.contains(&added)
            })
            .await;
        }
    }
}
