//! The configuration is read again when it changes, and never to the effect of letting more in by
//! accident.

mod removed;
mod unfinished;

use std::{fs, os::unix::fs::symlink};

use serde_json::json;
use sha2::{Digest, Sha256};
use skillgate_e2e::{
    Chat, Deployment, Service, Setup, Shape, TestToolset, eventually, in_both_shapes,
    scripted_agent,
};

in_both_shapes!(a_mounted_file_and_its_settings_reach_every_service);

const RELOADED: &str = "reloaded the configuration";
const REFUSED: &str = "the last good one stays in force";

/// Makes a change, and waits until every service has logged `message` once more.
async fn logged(gate: &Deployment, message: &str, change: impl FnOnce()) {
    let services: Vec<&Service> = gate
        .policies
        .iter()
        .chain(&gate.skills)
        .chain([&gate.gateway])
        .collect();
    let count = |service: &Service| service.process.output().matches(message).count();
    let before: Vec<_> = services.iter().map(|service| count(service)).collect();
    change();
    eventually(message, || async {
        services
            .iter()
            .zip(&before)
            .all(|(service, before)| count(service) > *before)
    })
    .await;
}

fn replace(gate: &Deployment, file: &str, content: &str) {
    gate.setup.write("next", content);
    fs::rename(gate.setup.path("next"), gate.setup.path(file)).unwrap();
}

pub async fn rewrite(gate: &Deployment, yaml: &str) {
    logged(gate, RELOADED, || replace(gate, "skillgate.yaml", yaml)).await;
}

/// An item of a tenant's `tokens`, for the token that is the subject's name.
pub fn token(subject: &str, role: &str) -> String {
    format!(
        "{{ subject: {subject}, role: {role}, sha256: '{}' }}",
        hex::encode(Sha256::digest(subject))
    )
}

/// As the kubelet updates a ConfigMap's volume.
fn mount(setup: &Setup, version: &str, yaml: &str) {
    setup.write(&format!("{version}/skillgate.yaml"), yaml);
    symlink(version, setup.path("..data_tmp")).unwrap();
    fs::rename(setup.path("..data_tmp"), setup.path("..data")).unwrap();
}

async fn a_mounted_file_and_its_settings_reach_every_service(shape: Shape) {
    let setup = Setup::default()
        .file(
            "settings.json",
            r#"{ "permissions": { "deny": ["Bash(rm *)"] } }"#,
        )
        .file(
            "library/extra/SKILL.md",
            "---\nname: extra\ndescription: More.\n---\nWork.\n",
        );
    mount(&setup, "..1", "permissions: { allow: ['Bash(make *)'] }");
    symlink("..data/skillgate.yaml", setup.path("skillgate.yaml")).unwrap();
    let gate = setup.start(shape);
    let session = gate.admin.open(json!({})).await;
    let child = gate
        .admin
        .child(&session.post("/children", json!({})).await.ok());
    // Twice, for both policy replicas.
    let decides = async |command: &str, expected: &str| {
        for session in [&session, &session, &child, &child] {
            assert_eq!(session.decide(command).await, expected, "{command}");
        }
    };
    decides("make a", "allow").await;
    session
        .invoke("extra", "user")
        .await
        .refused(404, "skill_not_found");

    let second = format!(
        "settings: [settings.json]\nskills: {{ folders: [library] }}\nallow_reads: false\nsession_ttl: 1h\ntoken: ignored\n\
         tenants: {{ default: {{ permissions: {{ deny: ['Bash(git *)'] }} }}, acme: {{ tokens: [{}] }} }}",
        token("ann", "user")
    );
    logged(&gate, RELOADED, || mount(&gate.setup, "..2", &second)).await;
    for (command, expected) in [("make a", "ask"), ("rm a", "deny"), ("git gc", "deny")] {
        decides(command, expected).await;
    }
    assert_eq!(
        session.check("Read", json!({ "file_path": "a" })).await["decision"],
        "ask"
    );
    session.invoke("extra", "user").await.ok();
    gate.admin
        .with_token(Some("ann"))
        .get("/sessions")
        .await
        .ok();
    gate.admin
        .with_token(Some("ignored"))
        .get("/sessions")
        .await
        .refused(401, "unauthorized");
    assert!(
        gate.gateway
            .process
            .output()
            .contains("until a restart: session_ttl\n")
    );

    logged(&gate, REFUSED, || {
        mount(
            &gate.setup,
            "..3",
            "permissions: { allow: [Bash] }\ntenats: {}",
        )
    })
    .await;
    assert!(
        gate.gateway
            .process
            .output()
            .contains("skillgate.yaml:2: unknown key `tenats`")
    );
    decides("rm a", "deny").await;
    logged(&gate, RELOADED, || {
        replace(
            &gate,
            "settings.json",
            r#"{ "permissions": { "allow": ["Bash(rm *)"] } }"#,
        );
        mount(&gate.setup, "..4", &second);
    })
    .await;
    decides("rm a", "allow").await;
    logged(&gate, RELOADED, || gate.setup.write("settings.json", "{}")).await;
    decides("rm a", "ask").await;
}

#[tokio::test]
async fn no_change_to_the_file_turns_authentication_off_or_drops_rules_by_accident() {
    let rules = "permissions: { deny: ['Bash(rm *)'] }\nsettings: [settings.json]\n";
    let setup = Setup::default().without_token().file("settings.json", "{}");
    let gate = setup
        .config(&format!("{rules}token: first"))
        .start(Shape::OneProcess);
    let session = gate.admin.with_token(Some("first")).open(json!({})).await;
    for (file, content, cause) in [
        ("skillgate.yaml", Some(""), "is empty"),
        (
            "skillgate.yaml",
            Some("permissions: { deny: ['Bash(r"),
            "malformed YAML",
        ),
        (
            "skillgate.yaml",
            Some("{ tenants: { acme: { workspace: absent } } }"),
            "cannot use the workspace",
        ),
        ("skillgate.yaml", None, "cannot be read"),
        ("settings.json", Some("\n"), "settings.json: is empty"),
    ] {
        logged(&gate, cause, || match content {
            Some(content) => replace(&gate, file, content),
            None => fs::remove_file(gate.setup.path(file)).unwrap(),
        })
        .await;
        assert_eq!(session.decide("rm a").await, "deny");
        gate.admin
            .get("/sessions")
            .await
            .refused(401, "unauthorized");
    }
    gate.setup.write("settings.json", "{}");
    rewrite(&gate, rules).await;
    for token in [None, Some("first")] {
        gate.admin
            .with_token(token)
            .get("/sessions")
            .await
            .refused(401, "unauthorized");
    }
    assert!(
        gate.gateway
            .process
            .output()
            .contains("no credential is left")
    );
}

#[tokio::test]
async fn agents_and_toolsets_start_as_the_file_now_says() {
    let gate = Setup::default()
        .config("agents: { main: {} }")
        .start(Shape::OneProcess);
    let mut chat = Chat::open(&gate.admin, json!({})).await;
    let prompt = json!({ "prompt": [{ "type": "text", "text": "SAY no" }] });
    chat.post("/prompt", prompt)
        .await
        .refused(400, "agent_not_configured");
    let config = |command: &str, toolset: &TestToolset| {
        let agent = format!("command: {}, toolsets: [kit]", json!(command));
        format!(
            "agents: {{ main: {{ {agent} }} }}\ntoolsets: {{ kit: {{ type: mcp, {} }} }}",
            toolset.stdio()
        )
    };
    let [old, new] = ["old", "new"].map(|name| TestToolset::new(&gate.setup, name, &[name]));

    rewrite(&gate, &config("false", &old)).await;
    assert_eq!(chat.say("SAY no").await.all("turn_error").len(), 1);
    assert_eq!(chat.mcp_tools().await, ["old"]);
    rewrite(&gate, &config(&scripted_agent(), &new)).await;
    assert_eq!(chat.say("SAY yes").await.said(), "yes\n");
    assert_eq!(chat.mcp_tools().await, ["new"]);
    eventually("the old toolset has stopped", || async {
        old.running() == 0
    })
    .await;
}
