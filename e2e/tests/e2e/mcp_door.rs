//! The MCP door: its protocol, its names, approvals and skills.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{
    Case, Client, Reply, Session, Setup, Shape, TestToolset, eventually, in_both_shapes, mcp_result,
};

in_both_shapes!(
    an_ask_waits_for_an_approver,
    run_skill_is_the_models_invocation
);

async fn waiting(admin: &Client, session: &Session) -> Vec<Value> {
    let mut all = admin.get("/approvals").await.ok()["approvals"]
        .as_array()
        .expect("approvals")
        .clone();
    all.retain(|request| request["sessionId"] == *session.id);
    all
}

/// Waits for the session's next request for approval, and picks an option.
async fn answer(admin: &Client, session: &Session, option: &str) {
    eventually("an approval is asked for", || async {
        !waiting(admin, session).await.is_empty()
    })
    .await;
    let request = waiting(admin, session).await[0]["requestId"].take();
    let path = format!(
        "/session/{}/permission/{}",
        session.id,
        request.as_str().expect("a request id")
    );
    admin
        .post(
            &path,
            json!({ "outcome": { "outcome": "selected", "optionId": option } }),
        )
        .await
        .ok();
}

fn message(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params })
}

#[tokio::test]
async fn old_and_new_clients_are_served() {
    let skillgate = Setup::default().start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    let client = json!({ "name": "test", "version": "1" });
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let hello = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client });
        let reply = Reply::to(session.mcp_post(&message("initialize", hello))).await;
        assert!(!reply.headers.contains_key("mcp-session-id"));
        assert_eq!(reply.ok()["result"]["protocolVersion"], version);
        let list = session
            .mcp_post(&message("tools/list", json!({})))
            .header("mcp-protocol-version", version);
        assert_eq!(
            mcp_result(list.header("mcp-session-id", "left-over")).await["tools"][1]["name"],
            "run_skill"
        );
    }

    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": client,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let new = |method, params| {
        session
            .mcp_post(&message(method, params))
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", method)
    };
    let discovered = mcp_result(new("server/discover", json!({ "_meta": meta }))).await;
    assert!(
        discovered["supportedVersions"]
            .as_array()
            .unwrap()
            .contains(&json!("2026-07-28")),
        "{discovered}"
    );
    let call = new(
        "tools/call",
        json!({ "_meta": meta, "name": "list_skills" }),
    )
    .header("mcp-name", "list_skills");
    assert_eq!(
        mcp_result(call).await["structuredContent"]["skills"][0]["name"],
        "review"
    );
}

#[tokio::test]
async fn the_door_is_behind_the_gateways_guards() {
    let skillgate = Setup::default().start(Shape::OneProcess);
    let admin = &skillgate.admin;
    let list = message("tools/list", json!({}));
    let session = admin.open(json!({})).await;
    Reply::to(admin.with_token(None).session(&session.id).mcp_post(&list))
        .await
        .refused(401, "unauthorized");
    Reply::to(admin.session("unknown").mcp_post(&list))
        .await
        .refused(404, "session_not_found");
    Reply::to(session.mcp_post(&list).header("host", "elsewhere.test"))
        .await
        .refused(403, "host_not_allowed");
    let from_a_page = session
        .mcp_post(&list)
        .header("origin", "https://elsewhere.test");
    Reply::to(from_a_page)
        .await
        .refused(403, "origin_not_allowed");
    let untyped = session
        .request(Method::POST, "/mcp")
        .header("accept", "application/json, text/event-stream");
    assert!(
        Reply::to(untyped.body(list.to_string()))
            .await
            .refused(415, "invalid_request")
            .contains("Content-Type")
    );
    for method in [Method::GET, Method::DELETE] {
        Reply::to(session.request(method, "/mcp"))
            .await
            .refused(405, "method_not_allowed");
    }
    let padded =
        |mebibytes: usize| message("ping", json!({ "padding": "x".repeat(mebibytes << 20) }));
    Reply::to(session.mcp_post(&padded(9))).await.ok();
    Reply::to(session.mcp_post(&padded(10)))
        .await
        .refused(413, "body_too_large");
    assert!(
        session
            .mcp_post(&json!("no message"))
            .send()
            .await
            .unwrap()
            .status()
            .is_client_error()
    );
    assert_eq!(
        session.mcp_call("nothing", json!({})).await.unwrap_err(),
        "This session has no tool `nothing`"
    );
    assert!(
        session
            .mcp_call("run_skill", json!({ "name": 1 }))
            .await
            .unwrap_err()
            .contains("name")
    );
}

#[tokio::test]
async fn a_name_has_one_owner_and_approvals_stay_with_it() {
    let setup = Setup::default();
    let inherited = TestToolset::new(
        &setup,
        "old",
        &["search", "run_skill", "mcp__first__search"],
    );
    let first = TestToolset::new(&setup, "first", &["search"]);
    let second = TestToolset::new(&setup, "second", &["search"]);
    let old = inherited.stdio();
    let a = first.stdio();
    let b = second.stdio();
    let config = format!(
        "approval_mode: dont-ask
toolsets: {{ old: {{ {old} }}, second: {{ {b} }}, first: {{ {a} }} }}
agents: {{ main: {{ toolsets: [old] }} }}"
    );
    let skillgate = setup
        .config(&config)
        .skill("swap", "context: fork\ntoolsets: [first, second]")
        .start(Shape::OneProcess);
    let parent = skillgate.admin.open(json!({})).await;
    parent
        .post("/grants", json!({ "rules": ["mcp__old"] }))
        .await
        .ok();
    assert_eq!(
        parent.mcp_call("search", json!({})).await.unwrap(),
        "old ran search"
    );
    assert!(
        parent
            .mcp_call("mcp__first__search", json!({}))
            .await
            .unwrap_err()
            .contains("has no tool")
    );

    let child = skillgate
        .admin
        .child(&parent.invoke("swap", "user").await.ok());
    assert_eq!(
        child.mcp_tools().await,
        [
            "search",
            "mcp__old__run_skill",
            "mcp__old__mcp__first__search"
        ]
    );
    let listed = child.get("/tools").await.ok();
    assert_eq!(listed["tools"][0]["name"], "mcp__first__search");
    let hides = |loser| format!("`search` is the tool of `first`, which hides that of `{loser}`");
    assert_eq!(listed["warnings"], json!([hides("second"), hides("old")]));

    assert!(
        child
            .mcp_call("search", json!({}))
            .await
            .unwrap_err()
            .contains("mcp__first__search")
    );
    assert_eq!(first.calls(), [""; 0]);
    parent
        .post("/grants", json!({ "rules": ["mcp__first__search"] }))
        .await
        .ok();
    assert_eq!(
        child.mcp_call("search", json!({})).await.unwrap(),
        "first ran search"
    );
    assert_eq!(
        child.mcp_call("mcp:old:search", json!({})).await.unwrap(),
        "old ran search"
    );
    assert_eq!(
        child
            .mcp_call("mcp__old__run_skill", json!({}))
            .await
            .unwrap(),
        "old ran run_skill"
    );
}

#[tokio::test]
async fn a_check_over_rest_uses_the_servers_hint() {
    let setup = Setup::default();
    let toolset = TestToolset::new(&setup, "box", &["get_it", "set_it"]);
    let config = format!(
        "permissions: {{ allow: [mcp__box] }}
toolsets: {{ box: {{ {}, readonly: true }} }}
agents: {{ main: {{ toolsets: [box] }} }}",
        toolset.stdio()
    );
    let skillgate = setup.config(&config).start(Shape::OneProcess);
    let claims = ["mcp__box__set_it", "mcp:box:set_it"]
        .map(|name| json!({ "name": name, "readOnly": true }));
    let session = skillgate.admin.open(json!({ "tools": claims })).await;

    assert_eq!(
        session.check("mcp__box__get_it", json!({})).await["decision"],
        "allow"
    );
    assert_eq!(
        session.mcp_call("get_it", json!({})).await.unwrap(),
        "box ran get_it"
    );
    let refused = session.check("mcp__box__set_it", json!({})).await;
    let reason = format!(
        "Denied by Skillgate: {}",
        refused["reason"].as_str().unwrap()
    );
    assert_eq!(
        (
            &refused["decision"],
            session.mcp_call("set_it", json!({})).await
        ),
        (&json!("deny"), Err(reason))
    );
    assert_eq!(
        session.check("mcp:box:set_it", json!({})).await["decision"],
        "deny"
    );
    assert_eq!(
        (session.mcp_tools().await, toolset.calls()),
        (vec!["get_it".to_owned()], vec!["get_it".to_owned()])
    );
}

async fn an_ask_waits_for_an_approver(shape: Shape) {
    let setup = Setup::default();
    let toolset = TestToolset::new(&setup, "box", &["work"]);
    let config = format!(
        "toolsets: {{ box: {{ {} }} }}\nagents: {{ main: {{ toolsets: [box] }} }}",
        toolset.stdio()
    );
    let skillgate = setup.config(&config).start(shape);
    let admin = &skillgate.admin;
    let session = &skillgate.admin.open(json!({})).await;
    let work = || session.mcp_call("work", json!({}));
    let is_asked = || {
        eventually("an approval is asked for", || async {
            waiting(admin, session).await.len() == 1
        })
    };
    let is_withdrawn = || {
        eventually("the request is withdrawn", || async {
            waiting(admin, session).await.is_empty()
        })
    };

    assert!(
        tokio::join!(work(), answer(admin, session, "cancel"))
            .0
            .is_err()
    );
    let cancel = async {
        is_asked().await;
        let notice = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
        Reply::to(session.mcp_post(&notice)).await.ok();
    };
    assert!(tokio::join!(work(), cancel).0.is_err());
    is_withdrawn().await;
    tokio::select! {
        outcome = work() => panic!("nobody has answered, yet it gave {outcome:?}"),
        () = is_asked() => {}
    }
    is_withdrawn().await;
    assert_eq!(toolset.calls(), [""; 0]);

    for option in ["proceed_once", "proceed_always"] {
        assert_eq!(
            tokio::join!(work(), answer(admin, session, option)).0,
            Ok("box ran work".to_owned())
        );
    }
    assert_eq!(work().await, Ok("box ran work".to_owned()));
}

async fn run_skill_is_the_models_invocation(shape: Shape) {
    let skillgate = Setup::default()
        .config("permissions: { allow: ['Skill(apart)'], deny: ['Skill(barred)'] }")
        .skill("touch", "allowed-tools: Bash(touch *)")
        .skill("barred", "allowed-tools: Bash(touch *)")
        .skill(
            "manual",
            "allowed-tools: Bash(touch *)\ndisable-model-invocation: true",
        )
        .skill("apart", "context: fork\nallowed-tools: Read")
        .start(shape);
    let admin = &skillgate.admin;
    let session = &skillgate.admin.open(json!({})).await;
    let run = |name| session.mcp_call("run_skill", json!({ "name": name }));

    let listed = session
        .mcp_call("list_skills", json!({}))
        .await
        .expect("the skills");
    assert!(
        listed.contains("\"touch\"") && !listed.contains("\"manual\""),
        "{listed}"
    );
    for (name, reason) in [
        ("barred", "denied"),
        ("manual", "disable-model-invocation"),
        ("absent", "absent"),
    ] {
        assert!(
            run(name).await.is_err_and(|error| error.contains(reason)),
            "{name}"
        );
    }
    assert!(
        tokio::join!(run("touch"), answer(admin, session, "cancel"))
            .0
            .is_err()
    );
    assert_eq!(session.decide("touch a").await, "ask");
    let approved = tokio::join!(run("touch"), answer(admin, session, "proceed_once")).0;
    assert_eq!(approved.as_deref().map(str::trim), Ok("Do the work."));
    assert_eq!(session.decide("touch a").await, "allow");

    let mut forked = session
        .mcp(
            "tools/call",
            json!({ "name": "run_skill", "arguments": { "name": "apart" } }),
        )
        .await;
    let token = forked["_meta"]["skillgate/childToken"].take();
    assert!(
        !forked
            .to_string()
            .contains(token.as_str().expect("a token")),
        "the model must not read it"
    );
    let child =
        admin.child(&json!({ "childSessionId": forked["structuredContent"]["childSessionId"], "childToken": token }));
    assert_eq!(child.decide("touch a").await, "deny");
    assert!(
        child
            .mcp_call("run_skill", json!({ "name": "apart" }))
            .await
            .is_err_and(|error| error.contains("inside"))
    );
}

#[tokio::test]
async fn the_rule_cases_for_mcp_tools_pass() {
    let cases: Vec<_> = Case::all()
        .into_iter()
        .filter(|case| case.tool.starts_with("mcp__"))
        .collect();
    let (toolsets, tools): (std::collections::BTreeSet<_>, std::collections::BTreeSet<_>) = cases
        .iter()
        .map(|case| {
            case.tool
                .strip_prefix("mcp__")
                .unwrap()
                .split_once("__")
                .unwrap()
        })
        .unzip();
    let setup = Setup::default();
    let server = TestToolset::new(&setup, "any", &Vec::from_iter(tools));
    let (_server, url) = server.serve();
    let settings = json!({ "url": url, "headers": { "Authorization": "Bearer header-secret" } });
    let config = json!({
        "max_approval_mode": "yolo",
        "toolsets": Value::from_iter(toolsets.iter().map(|&name| (name, settings.clone()))),
        "agents": { "main": { "toolsets": toolsets } },
    });
    let skillgate = setup.config(&config.to_string()).start(Shape::OneProcess);
    let admin = &skillgate.admin;

    let decisions = join_all(cases.iter().map(async |case| {
        let session = admin.open(case.session()).await;
        let is_asked = eventually("it is decided", || async {
            !waiting(admin, &session).await.is_empty()
        });
        let decision = tokio::select! {
            () = is_asked => "ask",
            outcome = session.mcp_call(&case.tool, case.input.clone()) => match outcome {
                Ok(_) => "allow",
                Err(error) if error.starts_with("Denied") => "deny",
                Err(error) => panic!("{error} for {case:?}"),
            },
        };
        case.assert(decision);
        assert_eq!(
            session.check(&case.tool, case.input.clone()).await["decision"],
            decision,
            "{}",
            case.id
        );
        decision
    }))
    .await;
    assert!(
        ["allow", "ask", "deny"]
            .iter()
            .all(|decision| decisions.contains(decision))
    );
    assert_eq!(
        server.calls().len(),
        decisions
            .iter()
            .filter(|&&decision| decision == "allow")
            .count()
    );
}
