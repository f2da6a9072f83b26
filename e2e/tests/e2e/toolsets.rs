//! How toolsets start, fail, restart and stop.

mod stateless;

use futures::future::join_all;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{
    Client, Deployment, Service, Setup, Shape, TestToolset, eventually, in_both_shapes,
};

in_both_shapes!(one_start_serves_all_and_ends_with_the_session);

/// Everything is allowed, and the agent has every toolset.
fn config(toolsets: &[(&str, String)]) -> String {
    let defined: Vec<_> = toolsets
        .iter()
        .map(|(name, settings)| format!("{name}: {{ {settings} }}"))
        .collect();
    let names = json!(toolsets.iter().map(|(name, _)| name).collect::<Vec<_>>());
    let toolsets = defined.join(", ");
    format!(
        "permissions: {{ allow: ['mcp__*'] }}\ntoolsets: {{ {toolsets} }}\nagents: {{ main: {{ toolsets: {names} }} }}\n"
    )
}

fn deploy(shape: Shape, tools: &[&str], settings: &str) -> (Deployment, TestToolset) {
    let setup = Setup::default();
    let toolset = TestToolset::new(&setup, "box", tools);
    (
        setup
            .config(&config(&[("box", toolset.stdio() + settings)]))
            .start(shape),
        toolset,
    )
}

async fn one_start_serves_all_and_ends_with_the_session(shape: Shape) {
    let (deployment, toolset) = deploy(shape, &["one", "two", "three"], "");
    let session = deployment.admin.open(json!({})).await;
    let child = deployment
        .admin
        .child(&session.post("/children", json!({})).await.ok());
    session.get("/skills").await.ok();
    session.decide("ls").await;
    session
        .mcp_call("list_skills", json!({}))
        .await
        .expect("the skills");
    assert_eq!(toolset.starts().len(), 0, "nothing has needed it");

    toolset.set("held", true);
    tokio::select! {
        tools = session.mcp_tools() => panic!("the start is held, yet it listed {tools:?}"),
        () = eventually("the first caller has begun the start", || async { toolset.starts().len() == 1 }) => {}
    }
    let calls = join_all((0..50).map(|_| session.mcp_call("three", json!({}))));
    let release = async {
        session.get("/skills").await.ok();
        toolset.set("held", false);
    };
    assert_eq!(
        tokio::join!(calls, release).0,
        vec![Ok("box ran three".to_owned()); 50]
    );
    assert_eq!(session.mcp_tools().await, ["one", "two", "three"]);
    assert_eq!(toolset.starts().len(), 1);

    child.mcp_tools().await;
    assert_eq!(toolset.running(), 2);
    session.delete("").await.ok();
    eventually(
        "the session's and its child's servers have ended",
        || async { toolset.running() == 0 },
    )
    .await;
}

#[tokio::test]
async fn a_failed_start_is_told_once_and_tried_again() {
    let setup = Setup::default();
    let flaky = TestToolset::new(&setup, "flaky", &["crash"]);
    let sound = TestToolset::new(&setup, "sound", &["work"]);
    let deployment = setup
        .config(&config(&[
            ("flaky", flaky.stdio()),
            ("sound", sound.stdio()),
        ]))
        .start(Shape::OneProcess);
    let session = deployment.admin.open(json!({})).await;
    let logged = || {
        deployment
            .gateway
            .process
            .output()
            .matches("the toolset is unavailable")
            .count()
    };

    for run in 1..=2 {
        flaky.set("broken", true);
        let before = flaky.starts().len();
        let first = session.get("/tools").await.ok();
        let second = session.get("/tools").await.ok();
        assert_eq!(
            first["warnings"],
            json!(["the toolset `flaky` is unavailable: it ended with exit status: 3"])
        );
        assert_eq!(second["warnings"], Value::Null);
        assert_eq!(
            second["unavailable"],
            json!([{ "toolset": "flaky", "reason": "it ended with exit status: 3" }])
        );
        let work = json!({ "name": "mcp__sound__work", "readOnly": false, "toolset": "sound", "description": "work of sound" });
        assert_eq!(second["tools"], json!([work]));
        assert_eq!(
            session.mcp_call("work", json!({})).await.unwrap(),
            "sound ran work"
        );
        assert!(
            session
                .mcp_call("crash", json!({}))
                .await
                .unwrap_err()
                .contains("`flaky` is unavailable")
        );
        assert_eq!(
            (flaky.starts().len() - before, logged()),
            (3, run),
            "a call to another toolset is no need of it"
        );

        flaky.set("broken", false);
        assert!(
            session
                .mcp_call("crash", json!({}))
                .await
                .unwrap_err()
                .contains("closed the connection")
        );
        assert_eq!(
            flaky.calls().len(),
            run,
            "a call that may have run is not repeated"
        );
    }
    assert_eq!(session.mcp_tools().await, ["crash", "work"]);
    assert_eq!((flaky.running(), sound.starts().len()), (1, 1));
}

#[tokio::test]
async fn a_server_that_is_missing_or_silent_is_named() {
    let toolsets = [
        ("missing", "command: no-such-program".into()),
        ("silent", "command: sleep 600, start_timeout: 200ms".into()),
    ];
    let deployment = Setup::default()
        .config(&config(&toolsets))
        .start(Shape::OneProcess);
    let listed = deployment
        .admin
        .open(json!({}))
        .await
        .mcp("tools/list", json!({}))
        .await;
    let warnings = [
        "the toolset `missing` is unavailable: its command cannot be run: entity not found",
        "the toolset `silent` is unavailable: it gave no answer within 200ms",
    ];
    assert_eq!(listed["_meta"]["skillgate/warnings"], json!(warnings));
}

#[tokio::test]
async fn an_unruly_server_costs_only_its_call() {
    let (deployment, toolset) = deploy(Shape::OneProcess, &["noisy", "huge", "grow"], "");
    let session = deployment.admin.open(json!({})).await;
    assert_eq!(session.mcp_call("noisy", json!({})).await.unwrap(), "said");
    assert!(
        session
            .mcp_call("huge", json!({}))
            .await
            .unwrap_err()
            .contains("over the limit of 16 MiB")
    );
    session.mcp_call("grow", json!({})).await.unwrap();
    eventually("the new tool is listed", || async {
        session.mcp_tools().await.contains(&"grown".into())
    })
    .await;
    assert_eq!(toolset.starts().len(), 1);
}

#[tokio::test]
async fn a_slow_call_reports_progress_and_is_cancelled_in_the_end() {
    let (deployment, toolset) = deploy(Shape::OneProcess, &["hang"], ", call_timeout: 12s");
    let session = deployment.admin.open(json!({})).await;
    let params = json!({ "name": "hang", "_meta": { "progressToken": "mine" } });
    let call = session
        .mcp_post(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }));
    let stream = call.send().await.unwrap().text().await.unwrap();
    assert!(
        stream.contains("notifications/progress") && stream.contains("no answer within 12s"),
        "{stream}"
    );
    eventually("the server hears of it", || async {
        toolset.calls() == ["hang", "cancelled"]
    })
    .await;
}

#[tokio::test]
async fn too_many_tools_are_refused() {
    let names: Vec<_> = (0..2_001).map(|number| format!("t{number}")).collect();
    let (deployment, _) = deploy(
        Shape::OneProcess,
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
        "",
    );
    let listed = deployment
        .admin
        .open(json!({}))
        .await
        .get("/tools")
        .await
        .ok();
    assert_eq!(
        listed["unavailable"][0]["reason"],
        "the limit of 2000 tools in one toolset is reached"
    );
}

#[tokio::test]
async fn tenants_share_neither_process_nor_folder() {
    let setup = Setup::default()
        .file("acme/file", "")
        .file("traces/file", "");
    let toolset = TestToolset::new(&setup, "traces/box", &["whereabouts"]);
    let tokens = |token: &str| {
        format!(
            "tokens: [{{ subject: s, role: user, sha256: '{}' }}]",
            hex::encode(Sha256::digest(token))
        )
    };
    let tenants = format!(
        "tenants: {{ acme: {{ workspace: acme, {} }}, bare: {{ {} }} }}",
        tokens("acme"),
        tokens("bare")
    );
    let config = config(&[("box", toolset.stdio() + ", env: [GIVEN=yes]")])
        + &tenants
        + "\nsandbox: { write: [traces] }";
    let Deployment { admin, setup, .. } = &setup.config(&config).start(Shape::OneProcess);

    let mut sessions = Vec::new();
    let mut folders = Vec::new();
    for client in [
        admin.clone(),
        admin.with_token(Some("acme")),
        admin.with_token(Some("bare")),
    ] {
        let session = client
            .open(json!({ "sessionId": "same", "external": true, "cwd": setup.path("home") }))
            .await;
        let found: Value =
            serde_json::from_str(&session.mcp_call("whereabouts", json!({})).await.unwrap())
                .unwrap();
        assert_eq!(
            (&found["env"]["GIVEN"], &found["env"]["SKILLGATE_TOKEN"]),
            (&json!("yes"), &Value::Null)
        );
        folders.push(std::path::PathBuf::from(found["cwd"].as_str().unwrap()));
        sessions.push(session);
    }
    assert_eq!(folders[..2], [setup.path("workspace"), setup.path("acme")]);
    assert_eq!(
        (folders[2].read_dir().unwrap().count(), toolset.running()),
        (0, 3)
    );

    sessions[2].delete("").await.ok();
    eventually("one server and its folder are gone", || async {
        toolset.running() == 2 && !folders[2].exists()
    })
    .await;
    sessions[0]
        .mcp_call("whereabouts", json!({}))
        .await
        .unwrap();
    assert_eq!(toolset.starts().len(), 3);
}

#[tokio::test]
async fn an_http_toolset_reconnects_and_keeps_its_secrets() {
    let setup = Setup::default();
    let toolset = TestToolset::new(&setup, "web", &["work", "blurt"]);
    let (_server, url) = toolset.serve();
    let settings = |key| {
        format!(
            "url: '{url}/path-secret?key=query-secret', headers: {{ Authorization: Bearer {key} }}"
        )
    };
    let setup = setup.config(&config(&[
        ("web", settings("header-secret")),
        ("locked", settings("wrong-secret")),
    ]));
    let mut command = setup.command(&["serve"]);
    command.env("SKILLGATE_LOG", "trace");
    let gateway = Service::start(command);
    let session = Client::new(&gateway.url, None).open(json!({})).await;

    let listed = session.get("/tools").await.ok();
    assert_eq!(
        listed["unavailable"],
        json!([{ "toolset": "locked", "reason": "it answered with HTTP status 401" }])
    );
    let input = json!({ "nested": { "é": [1, null] } });
    let result = session
        .mcp("tools/call", json!({ "name": "work", "arguments": input }))
        .await;
    assert_eq!(result["structuredContent"]["input"], input);
    let mut said = vec![session.mcp_call("blurt", json!({})).await.unwrap_err()];
    assert!(said[0].contains("no use for Bearer …"), "{said:?}");

    toolset.set("broken", true);
    for _ in 0..2 {
        said.push(session.mcp_call("work", json!({})).await.unwrap_err());
    }
    toolset.set("broken", false);
    assert_eq!(
        session.mcp_call("work", json!({})).await.unwrap(),
        "web ran work"
    );
    session.delete("").await.ok();
    eventually("its MCP session is closed", || async {
        toolset.calls().contains(&"closed".into())
    })
    .await;

    said.push(gateway.process.output());
    let leaks: Vec<_> = said
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| line.contains("-secret"))
        .collect();
    assert_eq!(leaks, [""; 0]);
}

fn with_header(url: &str) -> String {
    format!("url: '{url}', headers: {{ Authorization: Bearer header-secret }}, start_timeout: 60s")
}

#[tokio::test]
async fn headers_follow_a_redirect_only_within_their_origin() {
    let setup = Setup::default();
    let (_server, url) = TestToolset::new(&setup, "web", &["work"]).serve();
    let toolsets = ["away", "moved"].map(|name| (name, with_header(&format!("{url}/{name}"))));
    let deployment = setup.config(&config(&toolsets)).start(Shape::OneProcess);
    let listed = deployment
        .admin
        .open(json!({}))
        .await
        .get("/tools")
        .await
        .ok();
    assert_eq!(listed["tools"][0]["name"], "mcp__moved__work");
    assert_eq!(listed["unavailable"][0]["toolset"], "away");
    assert_ne!(
        listed["unavailable"][0]["reason"], "it answered with HTTP status 401",
        "it was followed"
    );
}

#[tokio::test]
async fn a_tenant_runs_no_more_than_its_share() {
    let setup = Setup::default();
    let (_server, url) = TestToolset::new(&setup, "web", &["work"]).serve();
    let deployment = setup
        .config(&config(&[("web", with_header(&url))]))
        .start(Shape::OneProcess);
    let mut sessions = Vec::new();
    for _ in 0..256 {
        let session = deployment.admin.open(json!({})).await;
        assert_eq!(session.mcp_tools().await, ["work"]);
        sessions.push(session);
    }
    let late = deployment.admin.open(json!({})).await;
    let refusal = late.mcp_call("work", json!({})).await.unwrap_err();
    assert!(
        refusal.contains("the limit of 256 running toolsets of one tenant"),
        "{refusal}"
    );
    sessions[0].delete("").await.ok();
    eventually("its place is free", || async {
        late.mcp_call("work", json!({})).await.is_ok()
    })
    .await;
}
