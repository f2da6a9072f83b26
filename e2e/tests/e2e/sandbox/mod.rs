//! What a tenant's processes can and cannot reach.

#![cfg(target_os = "linux")]

pub mod apart;
mod keys;
mod layout;
mod probes;
mod real_agents;
mod reloads;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{ADMIN_TOKEN, Client, Service, Setup};

use crate::shell::run;

/// The tenants `acme` and `beta`, whose admins' tokens are their names, each with a file in its
/// workspace.
fn two_tenants(setup: Setup, mut config: Value) -> Setup {
    for name in ["acme", "beta"] {
        let tenant = &mut config["tenants"][name];
        tenant["tokens"] = json!([{ "subject": name, "role": "admin", "sha256": hex::encode(Sha256::digest(name)) }]);
        if tenant["workspace"].is_null() {
            tenant["workspace"] = json!(name);
        }
        setup.write(
            &format!("{}/notes", tenant["workspace"].as_str().unwrap()),
            format!("notes of {name}"),
        );
    }
    setup.config(&config.to_string())
}

/// A gateway with the shell on, and the client of `acme`.
fn serve(setup: &Setup, env: &[(&str, &str)]) -> (Service, Client) {
    let mut command = setup.command(&[
        "serve",
        "--workspace",
        "workspace",
        "--enable-session-shell",
    ]);
    command
        .args(["--token", ADMIN_TOKEN])
        .envs(env.iter().copied());
    let gateway = Service::start(command);
    let acme = Client::new(&gateway.url, Some("acme"));
    (gateway, acme)
}

/// The output of a command in a new session.
async fn output(client: &Client, command: &str) -> String {
    run(&client.join(json!({})).await, command).await.ok()["output"]
        .as_str()
        .unwrap()
        .to_owned()
}
