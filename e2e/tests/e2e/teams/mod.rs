//! A team on one gateway: sign-in, policies, shadow, replay, approvers, blocks and the archive.

mod approvers;
mod archive;
mod blocks;
mod edits;
mod issuers;
mod manual;
mod policies;
mod replay;
mod shadow;
mod sign_in;
mod summary;
mod webhook;

use std::process::{Command, Output};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{Client, Deployment, Reply, Session, Setup, Shape, eventually};

use crate::hooks::start_with_input;

const PAY: &str = "github.com/acme/payments";
const PRODUCTION: &str = "kubectl --context prod delete pod a";

/// Each person's token is their name. `tenant` has more keys of the default tenant's entry.
fn config(top: &str, tenant: &str) -> String {
    let token = |(subject, role, groups): (&str, &str, &[&str])| json!({ "subject": subject, "role": role, "groups": groups, "sha256": hex::encode(Sha256::digest(subject)) });
    let people: [(_, _, &[&str]); 5] = [
        ("ann", "user", &["payments", "on-call"]),
        ("bob", "user", &["on-call"]),
        ("cyd", "user", &["security"]),
        ("dee", "user", &["security", "on-call"]),
        ("ci", "agent", &[]),
    ];
    let tokens = Value::from_iter(people.map(token));
    format!("{top}\ntenants: {{ default: {{ tokens: {tokens}, {tenant} }} }}\n...\n")
}

fn start(top: &str, shape: Shape) -> Deployment {
    Setup::default().config(&config(top, "")).start(shape)
}

fn person(skillgate: &Deployment, name: &str) -> Client {
    skillgate.admin.with_token(Some(name))
}

async fn session_in(client: &Client, remote: &str) -> Session {
    client
        .open(json!({ "external": true, "cwd": "/ws/app", "remote": remote }))
        .await
}

async fn records(client: &Client, query: &str) -> Vec<Value> {
    let exported = client.get(&format!("/decisions/export?{query}")).await.ok();
    exported.as_array().unwrap().clone()
}

async fn open_request(client: &Client) -> Value {
    let newest = || async { client.get("/approvals").await.ok()["approvals"][0].clone() };
    eventually("a request is open", || async { !newest().await.is_null() }).await;
    newest().await
}

async fn vote(client: &Client, request: &Value, option: &str) -> Reply {
    let path = format!("/permission/{}", request["requestId"].as_str().unwrap());
    client
        .post(
            &path,
            json!({ "outcome": { "outcome": "selected", "optionId": option } }),
        )
        .await
}

/// `skillgate ARGS` against the gateway, as its admin.
fn command(skillgate: &Deployment, args: &[&str]) -> (i32, String) {
    let mut command = skillgate.setup.command(args);
    command.env("SKILLGATE_URL", &skillgate.gateway.url);
    let output = command
        .env("SKILLGATE_TOKEN", skillgate_e2e::ADMIN_TOKEN)
        .output()
        .unwrap();
    (output.status.code().unwrap(), printed(&output))
}

/// Standard output, and standard error too after a failure.
fn printed(output: &Output) -> String {
    let errors = if output.status.success() {
        &[]
    } else {
        output.stderr.as_slice()
    };
    String::from_utf8([&output.stdout, errors].concat()).unwrap()
}

/// Makes the workspace a clone of the payments repository, with a password in its URL.
fn clone_payments(setup: &Setup) {
    for args in [
        &["init", "--quiet"][..],
        &[
            "remote",
            "add",
            "origin",
            "https://ann:hunter2@GitHub.com/acme/payments.git",
        ],
    ] {
        let mut git = Command::new("git");
        assert!(
            git.args(args)
                .current_dir(setup.path("workspace"))
                .status()
                .unwrap()
                .success()
        );
    }
}

/// Runs a hook command on a Bash call, and returns its decision and all that it printed.
fn hook(mut hook: Command, setup: &Setup, line: &str) -> (String, String) {
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "one", "cwd": setup.path("workspace"),
        "tool_name": "Bash", "tool_input": { "command": line },
    });
    let child = start_with_input(
        hook.current_dir(setup.path("workspace")),
        &event.to_string(),
    );
    let text = printed(&child.wait_with_output().unwrap());
    let answer = serde_json::from_str(&text).ok();
    (
        answer
            .as_ref()
            .map_or("failed".to_owned(), crate::hooks::decision),
        text,
    )
}

/// As [`hook`], against the gateway and with Ann's token.
fn anns_hook(skillgate: &Deployment, line: &str) -> (String, String) {
    let (url, setup) = (&skillgate.gateway.url, &skillgate.setup);
    hook(
        setup.command(&["hook", "claude-code", "--url", url, "--token", "ann"]),
        setup,
        line,
    )
}
