//! Whatever tenants, subjects and sessions are called, they keep apart in the store and on the
//! disk.

use std::{collections::HashSet, fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::json;
use skillgate_e2e::{Client, Deployment, Issuer, Setup, Shape, eventually};

use crate::{reload::rewrite, shell::run};

async fn start(issuer: &Issuer, shape: Shape, more: &str) -> Deployment {
    let config = format!("{}tenant_workspaces: tenants\n{more}", issuer.config(""));
    let gate = Setup::default().config(&config).start(shape);
    let anybody = client(&gate, issuer, "acme", "ann", "user");
    eventually("the keys are fetched", || async {
        anybody.get("/sessions").await.status == 200
    })
    .await;
    gate
}

fn client(gate: &Deployment, issuer: &Issuer, tenant: &str, subject: &str, role: &str) -> Client {
    gate.admin
        .with_token(Some(&issuer.token(tenant, subject, role)))
}

fn names() -> Vec<String> {
    let short = [
        "a",
        "A",
        "a ",
        "a:b",
        "a%3Ab",
        "a_b",
        "a/b",
        "a}:session:b",
        "{a}",
        "{}",
        ".",
        "..",
        "../a",
        "/a",
        "a/..",
        "Default",
        "\u{e9}",
        "e\u{301}",
    ];
    let long = ["x".repeat(256), format!("{}y", "x".repeat(255))];
    short.into_iter().map(str::to_owned).chain(long).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_names_neither_collide_nor_traverse() {
    for shape in [Shape::OneProcess, Shape::Split] {
        let issuer = Issuer::start().await;
        let gate = start(
            &issuer,
            shape,
            "tenant_defaults: { permissions: { deny: ['Bash(rm *)'] } }",
        )
        .await;
        let mut folders = HashSet::new();
        let mut made = Vec::new();
        for (number, name) in names().iter().enumerate() {
            let admin = client(&gate, &issuer, name, name, "admin");
            for id in ["b", "b:session:b", "..b"] {
                admin.open(json!({ "sessionId": id, "rules": { "allow": [format!("Bash(make {number})")] } })).await;
            }
            let folder = PathBuf::from(
                admin.get("/capabilities").await.ok()["workspaceCwd"]
                    .as_str()
                    .unwrap(),
            );
            assert_eq!(
                folder.canonicalize().unwrap().parent(),
                Some(&*gate.setup.path("tenants")),
                "{name}"
            );
            assert!(
                folders.insert(folder.to_str().unwrap().to_lowercase()),
                "{name}"
            );
            client(&gate, &issuer, "shared", name, "user")
                .post("/session", json!({}))
                .await
                .ok();
            made.push(admin);
        }
        for (number, (name, admin)) in names().iter().zip(&made).enumerate() {
            assert_eq!(
                admin.get("/sessions").await.ok()["sessions"]
                    .as_array()
                    .unwrap()
                    .len(),
                3,
                "{name}"
            );
            let session = admin.session("b");
            assert_eq!(session.decide(&format!("make {number}")).await, "allow");
            assert_eq!(session.decide(&format!("make {}", number + 1)).await, "ask");
            let child = admin.child(&session.post("/children", json!({})).await.ok());
            assert_eq!(child.decide("rm a").await, "deny", "the tenant defaults");
            let own = client(&gate, &issuer, "shared", name, "user")
                .get("/sessions")
                .await
                .ok()["sessions"]
                .take();
            assert_eq!(
                (own.as_array().unwrap().len(), &own[0]["subject"]),
                (1, &json!(name))
            );
        }
        for id in ["{a}", "a}:session:b", "..", "../b", "a/b"] {
            made[0]
                .post("/session", json!({ "sessionId": id }))
                .await
                .refused(400, "invalid_request");
        }
        client(&gate, &issuer, &"x".repeat(257), "ann", "user")
            .get("/sessions")
            .await
            .refused(401, "unauthorized");
        assert_eq!(
            gate.admin.get("/sessions").await.ok()["sessions"],
            json!([])
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hosted_folder_stays_in_its_tenants_workspace() {
    let issuer = Issuer::start().await;
    let gate = start(&issuer, Shape::OneProcess, "enable_session_shell: true").await;
    let ann = client(&gate, &issuer, "acme", "ann", "user");
    let path = |path: &str| gate.setup.path(path);
    for folder in ["tenants/acme/sub", "tenants/acme2", "moved"] {
        fs::create_dir_all(path(folder)).unwrap();
    }
    symlink(path("tenants/acme2"), path("tenants/acme/link")).unwrap();
    for cwd in [
        "tenants",
        "tenants/acme2",
        "tenants/acme/../acme2",
        "tenants/acme/link",
        "workspace",
    ] {
        ann.post("/session", json!({ "cwd": path(cwd) }))
            .await
            .refused(400, "workspace_mismatch");
    }
    symlink(path("tenants/acme"), path("tenants/twin")).unwrap();
    client(&gate, &issuer, "twin", "ann", "user")
        .post("/session", json!({}))
        .await
        .refused(503, "unavailable");

    let below = ann.join(json!({ "cwd": path("tenants/acme/sub") })).await;
    assert_eq!(run(&below, "true").await.ok()["exitCode"], 0);
    fs::remove_dir(path("tenants/acme/sub")).unwrap();
    symlink(path("tenants/acme2"), path("tenants/acme/sub")).unwrap();
    run(&below, "true").await.refused(400, "workspace_mismatch");

    let at_root = ann.join(json!({})).await;
    let moved = "enable_session_shell: true\ntenants: { acme: { workspace: moved }, outer: { workspace: moved } }";
    rewrite(&gate, &format!("{}{moved}", issuer.config(""))).await;
    run(&at_root, "true")
        .await
        .refused(400, "workspace_mismatch");
    assert!(
        gate.gateway
            .process
            .output()
            .contains("the tenant `outer` contains that of `acme`")
    );
}
