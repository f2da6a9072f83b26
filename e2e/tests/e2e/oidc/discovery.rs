//! How an MCP client with no token finds the identity provider.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{Issuer, Reply, repository};

use super::start;
use crate::reload::rewrite;

const METADATA: &str = "/.well-known/oauth-protected-resource";

#[tokio::test(flavor = "multi_thread")]
async fn the_official_client_finds_the_issuer_from_a_refusal() {
    let issuer = Issuer::start().await;
    let gate = start(&issuer.config(""));
    let url = &gate.gateway.url;
    let mut client = Command::new("node");
    client.arg(repository("e2e/node/mcp_discovery.mjs"));
    let output = client.arg(format!("{url}/session/a/mcp")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap(),
        json!({
            "pointer": format!("{url}{METADATA}"),
            "issuers": [issuer.url],
            "resource": format!("{url}/"),
        })
    );

    let proxied = gate.admin.request(Method::GET, METADATA);
    let proxied = Reply::to(proxied.header("x-forwarded-proto", "https")).await;
    assert_eq!(proxied.ok()["resource"], url.replace("http:", "https:"));

    rewrite(&gate, "token: first\n").await;
    gate.admin.get(METADATA).await.refused(404, "not_found");
    let refusal = gate.admin.post("/session/a/mcp", json!({})).await;
    assert_eq!(refusal.headers["www-authenticate"], "Bearer");
}
