//! The web console in real Chromium, and the routes that were made for it.

use std::{fs, process::Command};

use reqwest::Method;
use serde_json::json;
use skillgate_e2e::{Deployment, Reply, Setup, Shape, eventually, in_both_shapes, repository};

in_both_shapes!(explaining_records_nothing, a_vote_may_bring_its_own_rules);

fn with_tenant(shape: Shape) -> Deployment {
    Setup::default()
        .config(&fs::read_to_string(repository("e2e/node/console/skillgate.yaml")).unwrap())
        .start(shape)
}

fn on_a_laptop() -> Deployment {
    let rules = "permissions: { allow: ['Bash(git status)', 'Bash(git diff *)', 'Bash(npm test)'], deny: ['Read(.env)'] }";
    Setup::default()
        .without_token()
        .config(rules)
        .start(Shape::OneProcess)
}

fn in_chromium(scenario: &str, skillgate: &Deployment) {
    in_chromium_at(scenario, &skillgate.gateway.url, &skillgate.setup);
}

pub fn in_chromium_at(scenario: &str, url: &str, setup: &Setup) {
    let mut command = Command::new("node");
    command
        .arg(repository("e2e/node/console/run.mjs"))
        .args([scenario, url]);
    let passed_on =
        ["PATH", "SKILLGATE_TEST_CHROMIUM"].map(|name| Some((name, std::env::var_os(name)?)));
    command
        .env_clear()
        .envs(passed_on.into_iter().flatten())
        .env("HOME", setup.path("home"));
    // Each step has its own patience, so the whole needs none.
    let output = command.output().expect("node; see scripts/test");
    let printed = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&printed)
    );
}

#[test]
fn a_person_approves_revokes_searches_and_tries() {
    in_chromium("daily", &on_a_laptop());
}

#[test]
fn users_text_is_shown_whole_and_as_text() {
    in_chromium("text", &on_a_laptop());
}

#[test]
fn each_role_signs_in_to_accessible_views() {
    let skillgate = with_tenant(Shape::OneProcess);
    in_chromium("access", &skillgate);
    assert!(
        !skillgate
            .gateway
            .process
            .output()
            .contains("platform-admin")
    );
}

#[tokio::test]
async fn the_page_needs_no_credential_and_forbids_all_but_its_own_files() {
    let skillgate = with_tenant(Shape::OneProcess);
    let anybody = skillgate.admin.with_token(None);
    for (path, media_type) in [("/", "text/html"), ("/console/main.js", "text/javascript")] {
        let reply = anybody.request(Method::GET, path).send().await.unwrap();
        let header = |name: &str| reply.headers()[name].to_str().unwrap();
        assert!(reply.status().is_success() && header("content-type").starts_with(media_type));
        let policy = header("content-security-policy");
        for directive in [
            "default-src 'none'",
            "frame-ancestors 'none'",
            "form-action 'none'",
            "trusted-types 'none'",
        ] {
            assert!(policy.contains(directive), "{policy}");
        }
        assert!(!policy.contains("unsafe"), "{policy}");
    }
    anybody
        .get("/console/..%2FCargo.toml")
        .await
        .refused(404, "not_found");
    anybody.get("/me").await.refused(401, "unauthorized");

    // A proxy that ends TLS passes the page's Host and Origin on over plain HTTP.
    let user = skillgate.admin.with_token(Some("ci-user"));
    let me = user
        .request(Method::GET, "/me")
        .header("origin", user.url.replace("http:", "https:"));
    let expected =
        json!({ "tenant": "shop", "subject": "ci", "role": "user", "credentialRequired": true });
    assert_eq!(Reply::to(me).await.ok(), expected);
}

async fn explaining_records_nothing(shape: Shape) {
    let skillgate = with_tenant(shape);
    let [user, agent, other] = ["checkout-user", "checkout-agent", "ci-user"]
        .map(|token| skillgate.admin.with_token(Some(token)));
    let session = user
        .open(json!({ "external": true, "cwd": "/srv/shop" }))
        .await;
    let call = json!({ "tool": "Bash", "input": { "command": "git status && rm a" } });

    let explained = session.post("/explain", call.clone()).await.ok();
    agent
        .session(&session.id)
        .post("/explain", call.clone())
        .await
        .refused(403, "forbidden");
    other
        .session(&session.id)
        .post("/explain", call.clone())
        .await
        .refused(404, "session_not_found");
    session
        .post("/explain", json!({ "tool": "Bash", "wait": true }))
        .await
        .refused(400, "invalid_request");
    assert_eq!(user.get("/decisions").await.ok()["decisions"], json!([]));

    let mut checked = session.post("/check", call).await.ok();
    checked["decisionId"] = json!("");
    assert_eq!(explained, checked);
}

async fn a_vote_may_bring_its_own_rules(shape: Shape) {
    let skillgate = Setup::default().start(shape);
    let admin = &skillgate.admin;
    let session = skillgate.admin.open(json!({})).await;
    let waiting = session.post(
        "/check",
        json!({ "tool": "Bash", "input": { "command": "touch a" }, "wait": true }),
    );
    let voting = async {
        let request =
            async || admin.get("/approvals").await.ok()["approvals"][0]["requestId"].clone();
        eventually("the request is open", || async {
            request().await.is_string()
        })
        .await;
        let path = format!("/permission/{}", request().await.as_str().unwrap());
        let vote = |option: &str, rules: &[&str]| {
            admin.post(
                &path,
                json!({ "outcome": { "outcome": "selected", "optionId": option }, "rules": rules }),
            )
        };
        vote("proceed_once", &["Bash(touch *)"])
            .await
            .refused(400, "invalid_request");
        vote("proceed_always", &[])
            .await
            .refused(400, "invalid_request");
        vote("proceed_always", &["Bash(touch *)", "Bash(rm *"])
            .await
            .refused(400, "invalid_rule");
        vote("proceed_always", &["Bash(touch *), Edit"])
            .await
            .refused(400, "invalid_rule");
        vote("proceed_always", &["Bash(touch *)"; 101])
            .await
            .refused(400, "limit_exceeded");
        vote("proceed_always", &["Bash(touch *)"]).await.ok();
        vote("proceed_always", &["Bash(rm *)"])
            .await
            .refused(404, "request_not_found");
    };
    assert_eq!(tokio::join!(waiting, voting).0.ok()["decision"], "allow");
    let granted = session.get("/grants").await.ok();
    let rules: Vec<_> = granted["grants"]
        .as_array()
        .unwrap()
        .iter()
        .map(|grant| &grant["rule"])
        .collect();
    assert_eq!(rules, ["Bash(touch *)"]);
}
