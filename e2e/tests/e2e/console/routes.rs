//! The routes that were made for the console.

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{
    ADMIN_TOKEN, Client, IdentityProvider, Reply, Setup, Shape, eventually, in_both_shapes,
};

use super::with_tenant;

in_both_shapes!(
    explaining_records_nothing,
    a_vote_may_bring_its_own_rules,
    a_voter_who_waits_learns_the_outcome_without_its_secrets,
    a_new_grant_or_rule_releases_the_calls_that_it_covers,
    invoking_a_fork_names_the_listed_tools_that_it_lacks,
);

async fn open_requests(client: &Client, count: usize) -> Vec<Value> {
    let all = async || {
        client.get("/approvals").await.ok()["approvals"]
            .as_array()
            .unwrap()
            .clone()
    };
    eventually("the requests are open", || async {
        all().await.len() == count
    })
    .await;
    all().await
}

fn waiting(command: &str) -> Value {
    json!({ "tool": "Bash", "input": { "command": command }, "wait": true })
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
    let expected = json!({
        "tenant": "shop", "subject": "ci", "role": "user", "groups": ["on-call"],
        "credentialRequired": true,
    });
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

async fn a_voter_who_waits_learns_the_outcome_without_its_secrets(shape: Shape) {
    let skillgate = Setup::default().start(shape);
    let (_other, voter) = skillgate.another_gateway();
    let session = skillgate.admin.open(json!({})).await;
    let voting = async {
        let request = open_requests(&voter, 1).await.remove(0);
        let outcome = json!({ "outcome": "selected", "optionId": "proceed_always" });
        let vote = json!({ "outcome": outcome, "rules": ["Bash(make)"], "wait": true });
        let path = format!("/permission/{}", request["requestId"].as_str().unwrap());
        voter.post(&path, vote).await.ok()
    };
    let checking = session.post("/check", waiting("make && deploy --password=hunter2"));
    let (answer, result) = tokio::join!(checking, voting);
    assert_eq!(answer.ok()["decision"], "allow");
    let again = json!({ "kind": "command", "text": "deploy --password=***", "decision": "ask" });
    let expected =
        json!({ "decision": "allow", "reason": "admin approved the call", "asksAgain": [again] });
    assert_eq!(result, expected);
}

async fn a_new_grant_or_rule_releases_the_calls_that_it_covers(shape: Shape) {
    let skillgate = with_tenant(shape);
    let [admin, user, agent] = ["platform-admin", "checkout-user", "checkout-agent"]
        .map(|token| skillgate.admin.with_token(Some(token)));
    let settings = json!({ "external": true, "cwd": "/srv/shop" });
    let (parent, other) = (user.open(settings.clone()).await, user.open(settings).await);
    let child = user.child(&parent.post("/children", json!({})).await.ok());
    let elsewhere = agent.session(&other.id);
    let granting = async {
        open_requests(&user, 3).await;
        parent
            .post("/grants", json!({ "rules": ["Bash(make *)"] }))
            .await
            .ok();
        let left = open_requests(&user, 2).await;
        assert!(
            left.iter()
                .all(|it| it["toolCall"]["title"] != "Bash: make a"),
            "{left:?}"
        );
        admin
            .put("/rules", json!({ "allow": ["Bash(make b)"] }))
            .await
            .ok();
        assert_eq!(
            open_requests(&user, 1).await[0]["toolCall"]["title"],
            "Bash: make c && rm c"
        );
        parent.delete("").await.ok();
    };
    let (granted, ruled, partly, ()) = tokio::join!(
        child.post("/check", waiting("make a")),
        elsewhere.post("/check", waiting("make b")),
        parent.post("/check", waiting("make c && rm c")),
        granting,
    );
    let answers = [granted, ruled, partly].map(Reply::ok);
    let decided = answers.map(|it| json!([it["decision"], it["actions"][0]["rule"]]));
    let expected = [
        json!(["allow", "Bash(make *)"]),
        json!(["allow", "Bash(make b)"]),
        json!(["deny", null]),
    ];
    assert_eq!(decided, expected);
    // Asking the rules again leaves no record, but each final answer does.
    let log = admin.get("/decisions").await.ok();
    assert_eq!(log["decisions"].as_array().unwrap().len(), 6, "{log}");
    let records = log["decisions"].as_array().unwrap().iter();
    assert_eq!(
        records
            .filter(|it| it["askedDecisionId"].is_string())
            .count(),
        3,
        "{log}"
    );
}

async fn invoking_a_fork_names_the_listed_tools_that_it_lacks(shape: Shape) {
    let list = "allowed-tools: read_file, Bash(git *), WebFetch, mcp__tracker, Write";
    let skillgate = Setup::default()
        .config("permissions: { deny: [WebFetch] }")
        .skill("look", &format!("context: fork\n{list}"))
        .start(shape);
    let declared = ["Read", "Bash", "WebFetch"].map(|name| json!({ "name": name }));
    for (settings, missing) in [
        (
            json!({ "tools": declared }),
            json!(["WebFetch", "mcp__tracker", "Write"]),
        ),
        // With no tools declared, it may have any that no rule hides.
        (json!({}), json!(["WebFetch"])),
    ] {
        let session = skillgate.admin.open(settings).await;
        assert_eq!(
            session.invoke("look", "user").await.ok()["missingTools"],
            missing
        );
    }
}

#[tokio::test]
async fn a_write_shows_only_a_file_that_the_session_may_read_in_its_workspace() {
    let skillgate = Setup::default()
        .config("sandbox: on\npermissions: { ask: ['Read(*.pem)'] }")
        .file("workspace/notes.txt", "old")
        .file("workspace/own.txt", "old")
        .file("workspace/sub/twin.txt", "old")
        .file("workspace/sub/deep/a", "")
        .file("workspace/key.pem", "secret")
        .file("workspace/large.txt", "a".repeat(300_000))
        .file("workspace/image", [0xff, 0])
        .file("home/outside.txt", "secret")
        .start(Shape::OneProcess);
    let (admin, setup) = (&skillgate.admin, &skillgate.setup);
    std::os::unix::fs::symlink(setup.path("home/outside.txt"), setup.path("workspace/link"))
        .unwrap();
    std::os::unix::fs::symlink("sub/deep", setup.path("workspace/deep")).unwrap();
    // A rule that a user gives their own session opens no file.
    let rules = json!({ "rules": { "allow": ["Read(own.txt)"] }, "allowReads": false });
    let (usual, own) = (admin.open(json!({})).await, admin.open(rules).await);
    let long = format!("{}a.txt", "folder/".repeat(200));
    setup.write(&format!("workspace/{long}"), "old");
    for (path, expected) in [
        ("own.txt", json!({ "exists": true })),
        ("deep/../twin.txt", Value::Null),
        (&long, Value::Null),
        ("notes.txt", json!({ "exists": true, "content": "old" })),
        ("new.txt", json!({ "exists": false })),
        ("large.txt", json!({ "exists": true })),
        ("image", json!({ "exists": true })),
        ("key.pem", json!({ "exists": true })),
        ("link", Value::Null),
        ("../home/outside.txt", Value::Null),
    ] {
        let session = if path == "own.txt" { &own } else { &usual };
        let input = json!({ "file_path": path, "content": "new" });
        let looking = async {
            let request = open_requests(admin, 1).await.remove(0);
            assert_eq!(request["existingFile"], expected, "{path}");
            let route = format!("/permission/{}", request["requestId"].as_str().unwrap());
            admin
                .post(&route, json!({ "outcome": { "outcome": "cancelled" } }))
                .await
                .ok();
        };
        let call = json!({ "tool": "Write", "input": input, "wait": true });
        tokio::join!(session.post("/check", call), looking).0.ok();
    }
}

#[tokio::test]
async fn the_approve_command_tells_of_a_deny_that_beat_its_vote() {
    let skillgate = Setup::default().start(Shape::OneProcess);
    let admin = &skillgate.admin;
    let session = admin.open(json!({})).await;
    let approving = async {
        let request = open_requests(admin, 1).await.remove(0);
        admin
            .put("/rules", json!({ "deny": ["Bash(shred *)"] }))
            .await
            .ok();
        let id = request["requestId"].as_str().unwrap();
        let args = ["approve", id, "--url", &admin.url, "--token", ADMIN_TOKEN];
        skillgate.setup.command(&args).output().unwrap()
    };
    let (answer, output) = tokio::join!(session.post("/check", waiting("shred a")), approving);
    assert_eq!(answer.ok()["decision"], "deny");
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        printed.contains("denied in spite of the vote: `shred a` is denied"),
        "{printed}"
    );
}

#[tokio::test]
async fn configured_rules_come_by_source_and_a_draft_replays_as_if_out_of_shadow() {
    let config = "permissions: { deny: [WebFetch] }\nsettings: [settings.json]\n\
                  tenants: { default: { shadow: true, permissions: { ask: [WebSearch] } } }\n...\n";
    let skillgate = Setup::default()
        .config(config)
        .file(
            "settings.json",
            r#"{ "permissions": { "allow": ["Bash(make)"] } }"#,
        )
        .start(Shape::OneProcess);
    let admin = &skillgate.admin;
    let configured = admin.get("/rules?configured=true").await.ok();
    let layers = configured["layers"].as_array().unwrap().iter();
    let layers =
        layers.map(|it| json!([it["source"]["type"], it["everyTenant"], it["permissions"]]));
    let expected = json!([
        ["config", true, { "allow": [], "ask": [], "deny": ["WebFetch"] }],
        ["settings", true, { "allow": ["Bash(make)"], "ask": [], "deny": [] }],
        ["tenant", false, { "allow": [], "ask": ["WebSearch"], "deny": [] }],
    ]);
    assert_eq!(
        (Value::from_iter(layers), &configured["tenantInShadow"]),
        (expected, &json!(true))
    );

    let session = admin.open(json!({ "external": true, "cwd": "/ws" })).await;
    for command in ["make", "touch a", "deploy --password=hunter2"] {
        session.decide(command).await;
    }
    let change = json!({
        "rule": "Bash(make)", "was": "allow", "now": "deny", "calls": 1, "examples": ["make"],
    });
    assert_eq!(
        admin
            .post("/rules/replay", json!({ "deny": ["Bash(make)"] }))
            .await
            .ok(),
        json!({ "changes": [change], "replayed": 2, "inexact": 1 })
    );
    admin
        .post("/rules/replay", json!({ "deny": ["Bash(make"] }))
        .await
        .refused(400, "invalid_rule");
}

#[tokio::test]
async fn the_page_may_call_only_its_identity_provider_besides() {
    let provider = IdentityProvider::start(60, "jwt");
    let config = format!(
        "sandbox: off\noidc: {{ issuer: '{}', audience: skillgate, tenant: acme, \
         login: {{ console_origins: ['https://tokens.example.com/oauth; script-src *'] }} }}",
        provider.url
    );
    let skillgate = Setup::default().config(&config).start(Shape::OneProcess);
    let page = skillgate
        .admin
        .request(Method::GET, "/")
        .send()
        .await
        .unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    let expected = format!(
        "connect-src 'self' {} https://tokens.example.com",
        provider.url
    );
    assert!(policy.ends_with(&expected), "{policy}");
}

#[tokio::test]
async fn no_grant_releases_a_call_that_waits_for_approvers() {
    let config =
        "policies: [{ name: p, permissions: { ask: ['Bash(make deploy)'] }, approvers: on-call }]";
    let skillgate = Setup::default().config(config).start(Shape::OneProcess);
    let admin = &skillgate.admin;
    let session = admin.open(json!({})).await;
    let mut events = session.watch(None).await;
    let granting = async {
        open_requests(admin, 2).await;
        session
            .post("/grants", json!({ "rules": ["Bash(make *)"] }))
            .await
            .ok();
        assert_eq!(
            events.next("permission_resolved").await["reason"],
            "covered"
        );
        tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
        session.delete("").await.ok();
    };
    let (held, released, ()) = tokio::join!(
        session.post("/check", waiting("make deploy")),
        session.post("/check", waiting("make a")),
        granting,
    );
    assert_eq!(
        [held, released].map(|it| it.ok()["decision"].take()),
        ["deny", "allow"]
    );
}

#[tokio::test]
async fn a_short_id_finds_only_a_generated_one() {
    let skillgate = Setup::default().start(Shape::OneProcess);
    let admin = &skillgate.admin;
    let generated = "20270101-0000-4000-8000-0000000ddcd0";
    for id in ["20270101", "20270101-other", generated] {
        admin
            .open(json!({ "sessionId": id }))
            .await
            .decide("make")
            .await;
    }
    for (query, expected) in [
        ("sessionId=20270101", json!([generated, "20270101"])),
        ("text=20270101-o", json!(["20270101-other"])),
        ("text=0000000ddcd", json!([])),
    ] {
        let found = admin.get(&format!("/decisions?{query}")).await.ok();
        let ids = found["decisions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["sessionId"]);
        assert_eq!(json!(Vec::from_iter(ids)), expected, "{query}");
    }
}
