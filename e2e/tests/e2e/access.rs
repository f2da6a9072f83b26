//! Credentials, roles, tenants, and the guards against web pages.

use reqwest::Method;
use serde_json::json;
use sha2::{Digest, Sha256};
use skillgate_e2e::{ADMIN_TOKEN, Client, Deployment, Reply, Service, Shape, in_both_shapes};

use crate::main_job::example;

in_both_shapes!(
    others_sessions_do_not_exist,
    an_agent_can_only_narrow,
    a_childs_token_reaches_the_child_alone
);

/// Each token is its own `subject-role`.
fn with_tenants(shape: Shape) -> Deployment {
    let tokens = |names: &[&str]| {
        let entry = |token: &&str| {
            let (subject, role) = token.split_once('-').unwrap();
            format!(
                "{{ subject: {subject}, role: {role}, sha256: '{}' }}",
                hex::encode(Sha256::digest(token))
            )
        };
        names.iter().map(entry).collect::<Vec<_>>().join(", ")
    };
    let acme = tokens(&["a-user", "a-agent", "b-user", "c-admin"]);
    let other = tokens(&["a-admin"]);
    let config = format!(
        "allow_reads: false\ntenants:\n  acme: {{ workspace: workspace, permissions: {{ deny: [WebFetch] }}, tokens: [{acme}] }}\n  \
         other: {{ tokens: [{other}] }}"
    );
    example().config(&config).start(shape)
}

fn client(skillgate: &Deployment, token: &str) -> Client {
    skillgate.admin.with_token(Some(token))
}

async fn others_sessions_do_not_exist(shape: Shape) {
    let skillgate = with_tenants(shape);
    let session = client(&skillgate, "a-user").open(json!({})).await;
    assert_eq!(
        session
            .check("WebFetch", json!({ "url": "https://example.com" }))
            .await["decision"],
        "deny"
    );

    for stranger in ["b-user", "a-admin", ADMIN_TOKEN].map(|token| client(&skillgate, token)) {
        let seen = stranger.session(&session.id);
        for reply in [
            seen.try_command("ls").await,
            seen.get("/skills").await,
            seen.invoke("grant-touch", "user").await,
            seen.get("/grants").await,
            seen.post("/grants", json!({ "rules": ["Bash"] })).await,
            seen.post("/children", json!({})).await,
            seen.get("/tools").await,
            seen.delete("").await,
        ] {
            reply.refused(404, "session_not_found");
        }
        assert_eq!(stranger.get("/sessions").await.ok()["sessions"], json!([]));
        assert_eq!(
            stranger.get("/decisions").await.ok()["decisions"],
            json!([])
        );
    }
    let admin = client(&skillgate, "c-admin");
    assert_eq!(admin.session(&session.id).decide("make").await, "ask");
    assert_eq!(
        admin.get("/decisions?subject=a").await.ok()["decisions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    client(&skillgate, "a-user")
        .put("/rules", json!({}))
        .await
        .refused(403, "forbidden");
    client(&skillgate, "a-admin")
        .post("/session", json!({}))
        .await
        .refused(400, "invalid_request");
}

async fn an_agent_can_only_narrow(shape: Shape) {
    let skillgate = with_tenants(shape);
    let agent = client(&skillgate, "a-agent");
    for widening in [
        json!({}),
        json!({ "external": true, "rules": { "allow": ["Bash"] } }),
        json!({ "external": true, "approvalMode": "auto-edit" }),
        json!({ "external": true, "allowReads": true }),
    ] {
        agent
            .post("/session", widening)
            .await
            .refused(403, "forbidden");
    }

    let session =
        agent.open(json!({ "external": true, "rules": { "deny": ["Bash(make)"] }, "approvalMode": "dont-ask" })).await;
    for reply in [
        session.post("/grants", json!({ "rules": ["Bash"] })).await,
        session.delete("/grants?skill=review").await,
        session
            .post("/approval-mode", json!({ "mode": "default" }))
            .await,
        session.put("/tools", json!({ "tools": [] })).await,
        agent.get("/decisions").await,
        agent.get("/rules").await,
    ] {
        reply.refused(403, "forbidden");
    }
    session
        .invoke("review", "user")
        .await
        .refused(403, "denied_by_policy");

    let persons = client(&skillgate, "a-user").session(&session.id);
    persons
        .post("/grants", json!({ "rules": ["Skill(review)"] }))
        .await
        .ok();
    assert_ne!(
        session.invoke("review", "model").await.ok()["grants"],
        json!([])
    );
}

async fn a_childs_token_reaches_the_child_alone(shape: Shape) {
    let skillgate = example().without_token().start(shape);
    let parent = skillgate
        .admin
        .open(json!({ "rules": { "allow": ["Bash"] } }))
        .await;
    let made = parent
        .post(
            "/children",
            json!({ "allowedTools": ["Bash(git *)", "Read"] }),
        )
        .await
        .ok();
    let child = skillgate.admin.child(&made);
    let bearer = skillgate.admin.with_token(made["childToken"].as_str());
    assert_eq!(
        (child.decide("git gc").await, child.decide("touch a").await),
        ("allow".into(), "deny".into())
    );

    bearer
        .session(&parent.id)
        .try_command("ls")
        .await
        .refused(404, "session_not_found");
    bearer
        .post("/session", json!({ "external": true }))
        .await
        .refused(403, "forbidden");
    let wider = skillgate.admin.child(
        &child
            .post("/children", json!({ "allowedTools": ["Bash"] }))
            .await
            .ok(),
    );
    assert_eq!(
        wider.decide("touch a").await,
        "deny",
        "a ceiling binds descendants"
    );

    skillgate
        .admin
        .session(&child.id)
        .post("/grants", json!({ "rules": ["WebSearch"] }))
        .await
        .ok();
    assert_eq!(
        parent.check("WebSearch", json!({})).await["decision"],
        "ask",
        "nothing flows back"
    );
    assert_eq!(parent.decide("touch a").await, "allow");

    let forged = format!("{}0", made["childToken"].as_str().unwrap());
    skillgate
        .admin
        .with_token(Some(&forged))
        .get("/capabilities")
        .await
        .refused(401, "unauthorized");
    parent.delete("").await.ok();
    skillgate
        .admin
        .session(&wider.id)
        .try_command("ls")
        .await
        .refused(404, "session_not_found");
    child.try_command("ls").await.refused(401, "unauthorized");
}

#[tokio::test]
async fn only_the_probes_need_no_token() {
    let skillgate = example().start(Shape::OneProcess);
    for stranger in [None, Some("wrong")].map(|token| skillgate.admin.with_token(token)) {
        assert_eq!(
            stranger.get("/health").await.ok(),
            json!({ "status": "ok" })
        );
        stranger.get("/ready").await.ok();
        for path in ["/capabilities", "/sessions", "/ghost"] {
            let reply = stranger.get(path).await;
            assert_eq!(reply.headers["www-authenticate"], "Bearer");
            reply.refused(401, "unauthorized");
        }
    }
    let any_case = skillgate
        .admin
        .with_token(None)
        .request(Method::GET, "/capabilities");
    assert_eq!(
        Reply::to(any_case.header("authorization", format!("bEARER {ADMIN_TOKEN}")))
            .await
            .ok()["v"],
        1
    );
    assert!(!skillgate.gateway.process.output().contains(ADMIN_TOKEN));
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let setup = example().config("token: file");
    let variables = [
        ("QWEN_SERVER_TOKEN", "qwen"),
        ("SKILLGATE_TOKEN", "variable"),
    ];
    for (winner, variables, args) in [
        ("file", &variables[..0], &["serve"][..]),
        ("qwen", &variables[..1], &["serve"]),
        ("variable", &variables, &["serve"]),
        ("flag", &variables, &["serve", "--token", "flag"]),
    ] {
        let mut command = setup.command(args);
        command.envs(variables.iter().copied());
        let service = Service::start(command);
        for token in ["file", "qwen", "variable", "flag"] {
            let status = Client::new(&service.url, Some(token))
                .get("/capabilities")
                .await
                .status;
            assert_eq!(
                status,
                if token == winner { 200 } else { 401 },
                "{token} with {winner}"
            );
        }
    }
}

#[tokio::test]
async fn foreign_pages_are_refused() {
    let skillgate = example()
        .args(&["--allow-origin", "https://App.example.com/"])
        .start(Shape::OneProcess);
    let port = skillgate.gateway.url.rsplit(':').next().unwrap();
    let with = |name: &str, value: &str| {
        Reply::to(
            skillgate
                .admin
                .request(Method::GET, "/capabilities")
                .header(name, value),
        )
    };
    for host in [
        format!("rebound.example.com:{port}"),
        "localhost:1".to_owned(),
    ] {
        with("host", &host).await.refused(403, "host_not_allowed");
    }
    for origin in ["https://other.example.com", "null", "http://127.0.0.1:1"] {
        with("origin", origin)
            .await
            .refused(403, "origin_not_allowed");
    }
    with("host", &format!("localhost:{port}")).await.ok();
    with("origin", &skillgate.gateway.url).await.ok();

    let preflight = skillgate
        .admin
        .with_token(None)
        .request(Method::OPTIONS, "/session");
    let preflight = Reply::to(
        preflight
            .header("origin", "https://app.example.com")
            .header("access-control-request-method", "POST"),
    )
    .await;
    assert_eq!(preflight.status, 204);
    assert_eq!(
        preflight.headers["access-control-allow-origin"],
        "https://app.example.com"
    );
    assert!(
        preflight.headers["access-control-allow-headers"]
            .to_str()
            .unwrap()
            .contains("x-qwen-client-id")
    );
}
