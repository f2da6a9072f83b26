//! The files under `deploy/`, held to the binary and to the programs that read them.

mod api_server;
mod compose;
mod containers;
mod kubernetes;
mod operating;

use std::process::{Command, Output};

use serde_json::json;
use sha2::{Digest, Sha256};
use skillgate_e2e::{ADMIN_TOKEN, Setup, Shape, repository};

/// A program in the repository's root, with nothing of this environment but `PATH`.
fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command
        .current_dir(repository(""))
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

fn outcome(command: &mut Command) -> (bool, String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; see scripts/setup"));
    (
        status.success(),
        String::from_utf8(stdout).unwrap(),
        String::from_utf8(stderr).unwrap(),
    )
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let (succeeded, stdout, stderr) = outcome(command);
    assert!(succeeded, "{command:?}:\n{stdout}{stderr}");
    stdout
}

/// Runs off the test's thread, which may have to serve an issuer's keys meanwhile.
async fn smoke(url: &str, token: &str) -> Result<String, String> {
    let mut command = program("sh");
    command.args(["e2e/smoke.sh", url, token]);
    let (succeeded, stdout, stderr) = tokio::task::spawn_blocking(move || outcome(&mut command))
        .await
        .unwrap();
    if succeeded {
        Ok(stdout + &stderr)
    } else {
        Err(stderr)
    }
}

#[test]
fn promtool_accepts_the_alert_rules_and_their_tests() {
    output(program("promtool").args(["check", "config", "deploy/prometheus/prometheus.yml"]));
    output(program("promtool").args(["test", "rules", "deploy/prometheus/alerts_test.yml"]));
}

#[tokio::test]
async fn the_smoke_script_tells_good_from_bad_and_cleans_up() {
    let user =
        json!({ "subject": "ann", "role": "user", "sha256": hex::encode(Sha256::digest("ann")) });
    let config = json!({ "tenants": { "default": { "tokens": [user] } } });
    let mut gate = Setup::default()
        .config(&config.to_string())
        .start(Shape::OneProcess);
    let url = gate.gateway.url.clone();

    assert!(
        !smoke(&format!("{url}/"), ADMIN_TOKEN)
            .await
            .unwrap()
            .contains("granted directly")
    );
    assert!(
        smoke(&url, "ann")
            .await
            .unwrap()
            .contains("granted directly")
    );
    assert!(smoke(&url, "wrong").await.unwrap_err().contains("401"));
    gate.admin
        .put("/rules", json!({ "ask": ["Bash"] }))
        .await
        .ok();
    assert!(
        smoke(&url, ADMIN_TOKEN)
            .await
            .unwrap_err()
            .contains("expected allow")
    );

    assert_eq!(
        gate.admin.get("/sessions").await.ok()["sessions"],
        json!([])
    );
    let skills = gate.admin.open(json!({})).await.get("/skills").await.ok();
    assert!(!skills.to_string().contains("smoke-"), "{skills}");

    gate.gateway.process.kill();
    assert!(
        smoke(&url, ADMIN_TOKEN)
            .await
            .unwrap_err()
            .contains("no answer")
    );
}
