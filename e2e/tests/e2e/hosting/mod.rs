//! Hosting agents on customers' repositories.

#![cfg(target_os = "linux")]

mod checkouts;
mod contract;
mod diffs;
mod pods;
mod resume;
mod tenants;

use std::{fs, path::Path, process::Command};

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{Client, Deployment, GitServer, OpenAiModel, Session, Setup, git};

const SKILL: &[u8] =
    b"---\nname: build\ndescription: Builds.\nallowed-tools: Bash(touch *)\n---\nBuild it.\n";

fn token(name: &str) -> Value {
    json!({ "subject": name, "role": "admin", "sha256": hex::encode(Sha256::digest(name)) })
}

/// The shell is on, and the tenant `acme`, whose admin's token is its name, may clone `/acme/*`.
fn hosting(server: &GitServer, mut config: Value) -> Setup {
    config["enable_session_shell"] = json!(true);
    config["tenant_workspaces"] = json!("tenants");
    config["tenant_defaults"]["shared_env"] = json!(["OPENAI_*", "QWEN_*"]);
    let acme = &mut config["tenants"]["acme"];
    acme["tokens"] = json!([token("acme")]);
    acme["shared_env"] = json!(["OPENAI_*", "QWEN_*", "GIT_*"]);
    acme["hosting"] = json!({
        "sources": [format!("{}/acme/*", server.url)],
        "credentials": { server.host(): { "from_env": "GIT_TOKEN_OF_ACME" } },
    });
    Setup::default()
        .config(&config.to_string())
        .env("GIT_TOKEN_OF_ACME", GitServer::TOKEN)
}

fn with_qwen_code(setup: Setup, model: &OpenAiModel) -> Setup {
    let agent = format!("'{}' --acp", OpenAiModel::qwen_code().display());
    let variables = model.qwen_code_env().into_iter();
    variables.fold(setup.args(&["--agent", &agent]), |setup, (name, value)| {
        setup.env(name, value)
    })
}

fn acme(skillgate: &Deployment) -> Client {
    skillgate.admin.with_token(Some("acme"))
}

fn source(url: &str) -> Value {
    json!({ "source": { "git": url } })
}

/// The output of a command that must succeed.
async fn sh(session: &Session, command: &str) -> String {
    let result = crate::shell::run(session, command).await.ok();
    assert_eq!(result["exitCode"], 0, "{command}: {result}");
    result["output"].as_str().unwrap().trim().to_owned()
}

async fn diff(session: &Session) -> Vec<u8> {
    let reply = session.request(Method::GET, "/diff").send().await.unwrap();
    let (status, patch) = (reply.status(), reply.bytes().await.unwrap());
    assert_eq!(status, 200, "{patch:?}");
    patch.to_vec()
}

/// A new clone of `repository` in the scratch folder's `applied`, with the patch applied.
fn apply(repository: &Path, patch: &[u8]) -> Setup {
    let scratch = Setup::default().file("patch", patch);
    git(
        &scratch.path(""),
        &["clone", "--quiet", repository.to_str().unwrap(), "applied"],
    );
    git(&scratch.path("applied"), &["apply", "../patch"]);
    scratch
}

/// The files and folders below `folder` whose name or content has `text`.
fn traces(folder: &Path, text: &str) -> String {
    let script = r#"grep -rlaF -- "$0" . ; find . -name "*$0*""#;
    let found = Command::new("sh")
        .args(["-c", script, text])
        .current_dir(folder)
        .output();
    String::from_utf8(found.unwrap().stdout).unwrap()
}

fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).map_or(0, Iterator::count)
}

/// As an upgrade does it: SIGTERM, and then a new process.
async fn restart(skillgate: &mut Deployment) {
    skillgate.gateway.process.signal("TERM");
    assert!(skillgate.gateway.process.wait_for_exit().success());
    skillgate.gateway.restart();
    // The client learns only now that the connections in its pool have closed.
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
}
