//! The REST door: sessions, grants, bad input and shutting down.

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, Reply, Shape, eventually, in_both_shapes, repository};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::main_job::example;

in_both_shapes!(
    bad_input_is_named_and_changes_nothing,
    a_bare_request_attaches_to_the_shared_session,
    a_grant_expires,
    tenant_rules_are_replaced_by_revision,
    a_hosted_session_follows_links,
    a_large_command_is_decided,
);

async fn bad_input_is_named_and_changes_nothing(shape: Shape) {
    let skillgate = example().start(shape);
    let session = skillgate.admin.open(json!({})).await;
    let huge = format!(
        r#"{{"tool":"Bash","input":{{"command":"{}"}}}}"#,
        "a".repeat(10 << 20)
    );
    let many = json!({ "calls": vec![json!({ "tool": "Read" }); 1001] }).to_string();
    let deep = format!(
        r#"{{"tool":"x","input":{}{}}}"#,
        "[".repeat(500),
        "]".repeat(500)
    );
    let cases = [
        ("POST /session", "{", 400, "invalid_json", "line 1"),
        ("POST /session", "{} {}", 400, "invalid_json", "trailing"),
        ("POST /session", "[]", 400, "invalid_request", "object"),
        (
            "POST /session",
            r#"{"rule":{}}"#,
            400,
            "invalid_request",
            "`rule`",
        ),
        (
            "POST /session",
            r#"{"rules":{"denny":[]}}"#,
            400,
            "invalid_request",
            "denny",
        ),
        (
            "POST /session",
            r#"{"rules":{"deny":["Bash(rm *"]}}"#,
            400,
            "invalid_rule",
            "Bash(rm *",
        ),
        (
            "POST /session",
            r#"{"approvalMode":"fast"}"#,
            400,
            "invalid_request",
            "auto-edit",
        ),
        (
            "POST /session",
            r#"{"approvalMode":"yolo"}"#,
            403,
            "mode_not_allowed",
            "max_approval_mode",
        ),
        (
            "POST /session",
            r#"{"agent":"ghost"}"#,
            400,
            "invalid_request",
            "ghost",
        ),
        (
            "POST /session",
            r#"{"cwd":"src"}"#,
            400,
            "invalid_request",
            "absolute",
        ),
        (
            "POST /session",
            r#"{"cwd":"src","external":true}"#,
            400,
            "invalid_request",
            "absolute",
        ),
        (
            "POST /session",
            r#"{"cwd":"/"}"#,
            400,
            "workspace_mismatch",
            "workspace",
        ),
        (
            "POST /session",
            r#"{"projectSkills":[]}"#,
            400,
            "invalid_request",
            "external",
        ),
        (
            "POST /session",
            r#"{"sessionScope":"all"}"#,
            400,
            "invalid_session_scope",
            "thread",
        ),
        (
            "POST /session",
            r#"{"sessionId":"a/b"}"#,
            400,
            "invalid_request",
            "session id",
        ),
        (
            "POST /session",
            r#"{"sessionId":"ID"}"#,
            409,
            "session_exists",
            "exists",
        ),
        (
            "POST /session/ghost/check",
            r#"{"tool":"Read"}"#,
            404,
            "session_not_found",
            "ghost",
        ),
        (
            "POST /session/ID/check",
            r#"{"input":{}}"#,
            400,
            "invalid_request",
            "`tool`",
        ),
        (
            "POST /session/ID/check",
            r#"{"tool":"Bash","input":{"cmd":"rm a","cmd":"ls"}}"#,
            400,
            "invalid_request",
            "twice",
        ),
        (
            "PUT /rules",
            r#"{"deny":["Bash(curl *), Bash(sudo *)"]}"#,
            400,
            "invalid_rule",
            "several",
        ),
        (
            "PUT /skills/x",
            "\u{feff}{\"contents\":\"\"}",
            400,
            "invalid_request",
            "contents",
        ),
        (
            "POST /session/ID/check",
            &deep,
            400,
            "invalid_request",
            "recursion",
        ),
        (
            "POST /session/ID/check",
            &huge,
            413,
            "body_too_large",
            "10 MiB",
        ),
        (
            "POST /session/ID/check-batch",
            &many,
            400,
            "limit_exceeded",
            "1000",
        ),
        (
            "POST /session/ID/check-batch",
            r#"{"calls":[{"tool":"Read"},{"tool":""}]}"#,
            400,
            "invalid_request",
            "`tool`",
        ),
        (
            "POST /session/ID/skills/invoke",
            r#"{"name":"ghost","by":"user"}"#,
            404,
            "skill_not_found",
            "ghost",
        ),
        (
            "POST /session/ID/skills/invoke",
            r#"{"name":"grant-touch","by":"cat"}"#,
            400,
            "invalid_request",
            "model",
        ),
        (
            "POST /session/ID/grants",
            r#"{"rules":["Bash(ls)","Bash("]}"#,
            400,
            "invalid_rule",
            "Bash(",
        ),
        (
            "POST /session/ID/grants",
            r#"{"rules":["Bash(ls)"],"ttlSeconds":0}"#,
            400,
            "invalid_request",
            "zero",
        ),
        (
            "POST /session/ID/grants",
            r#"{"rules":["Bash(ls)"],"ttlSeconds":1e300}"#,
            400,
            "invalid_request",
            "ten years",
        ),
        (
            "DELETE /session/ID/grants",
            "",
            400,
            "invalid_request",
            "skill",
        ),
        (
            "DELETE /session/ID/grants/ghost",
            "",
            404,
            "grant_not_found",
            "ghost",
        ),
        ("PUT /rules", "", 400, "invalid_request", "missing"),
        (
            "PUT /skill-approvals/abc",
            "",
            400,
            "invalid_request",
            "64 hex",
        ),
        (
            "GET /decisions?cursor=x",
            "",
            400,
            "invalid_request",
            "cursor",
        ),
        (
            "GET /decisions?since=today",
            "",
            400,
            "invalid_request",
            "since",
        ),
        (
            "GET /session/%FF/grants",
            "",
            400,
            "invalid_request",
            "UTF-8",
        ),
        ("GET /ghost", "", 404, "not_found", "route"),
        (
            "GET /session/ID/check",
            "",
            405,
            "method_not_allowed",
            "method",
        ),
    ];
    for (route, body, status, code, cause) in cases {
        let (method, path) = route.split_once(' ').unwrap();
        let request = skillgate
            .admin
            .request(method.parse().unwrap(), &path.replace("ID", &session.id));
        let message = Reply::to(request.body(body.replace("\"ID\"", &format!("{:?}", session.id))))
            .await
            .refused(status, code);
        assert!(message.contains(cause), "{route}: {message}");
    }
    assert_eq!(
        skillgate.admin.get("/sessions").await.ok()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(session.get("/grants").await.ok(), json!({ "grants": [] }));
    assert_eq!(
        skillgate.admin.get("/decisions").await.ok(),
        json!({ "decisions": [] })
    );

    let dropped = skillgate
        .admin
        .post("/session", json!({ "rules": { "allow": ["Bash(ls"] } }))
        .await
        .ok();
    assert!(dropped["warnings"][0].as_str().unwrap().contains("Bash(ls"));
    let with_mark = session
        .request(Method::POST, "/check")
        .body("\u{feff}{\"tool\":\"Bash\",\r\n\"input\":{}}");
    assert_eq!(Reply::to(with_mark).await.ok()["decision"], "deny");
}

async fn a_bare_request_attaches_to_the_shared_session(shape: Shape) {
    let skillgate = example().start(shape);
    let open = async |body: Value| skillgate.admin.post("/session", body).await.ok();
    let first = open(json!({})).await;
    let again = open(json!({ "cwd": skillgate.setup.path("workspace/.") })).await;
    assert_eq!(
        (&first["attached"], &again["attached"]),
        (&json!(false), &json!(true))
    );
    assert_eq!(first["sessionId"], again["sessionId"]);
    let own = open(json!({ "allowReads": false })).await;
    assert_ne!(own["sessionId"], first["sessionId"]);

    let page = skillgate.admin.get("/sessions?limit=1").await.ok();
    let rest = skillgate
        .admin
        .get(&format!(
            "/sessions?cursor={}",
            page["nextCursor"].as_str().unwrap()
        ))
        .await
        .ok();
    assert_eq!(
        (
            &page["sessions"][0]["sessionId"],
            &rest["sessions"][0]["sessionId"]
        ),
        (&own["sessionId"], &first["sessionId"])
    );

    let shared = skillgate
        .admin
        .session(first["sessionId"].as_str().unwrap());
    assert_eq!(shared.delete("").await.status, 204);
    shared.delete("").await.refused(404, "session_not_found");
    assert_eq!(open(json!({})).await["attached"], false);
}

async fn a_grant_expires(shape: Shape) {
    let skillgate = example().start(shape);
    let parent = skillgate.admin.open(json!({})).await;
    let child = skillgate
        .admin
        .child(&parent.post("/children", json!({})).await.ok());
    let lasting = parent
        .post(
            "/grants",
            json!({ "rules": ["Bash(make)", "Bash(mkdir *)"], "ttlSeconds": 3600 }),
        )
        .await
        .ok();
    assert_eq!(
        lasting["grants"][0]["source"],
        json!({ "type": "user", "name": "admin" })
    );
    assert!(lasting["grants"][0]["expiresAt"].is_string());
    assert_eq!(child.decide("make").await, "allow");

    parent
        .post(
            "/grants",
            json!({ "rules": ["Bash(make)"], "ttlSeconds": 0.3 }),
        )
        .await
        .ok();
    eventually("the child asks again", || async {
        child.decide("make").await == "ask"
    })
    .await;
    assert_eq!(parent.decide("make").await, "ask");
    assert_eq!(
        parent.get("/grants").await.ok()["grants"],
        json!([lasting["grants"][1]])
    );
}

async fn tenant_rules_are_replaced_by_revision(shape: Shape) {
    let skillgate = example().start(shape);
    let session = skillgate.admin.open(json!({})).await;
    let tag = skillgate.admin.get("/rules").await.headers["etag"].clone();
    let put = || {
        Reply::to(
            skillgate
                .admin
                .request(Method::PUT, "/rules")
                .header("if-match", &tag)
                .json(&json!({ "allow": ["Bash(touch *)"] })),
        )
    };
    assert_ne!(put().await.headers["etag"], tag);
    put().await.refused(412, "revision_mismatch");

    assert_eq!(
        session.try_command("touch a").await.ok()["actions"][0]["source"],
        json!({ "type": "tenant" })
    );
    assert_eq!(
        session.decide("touch a.key").await,
        "deny",
        "the operator's rules still hold"
    );
}

async fn a_hosted_session_follows_links(shape: Shape) {
    let skillgate = example()
        .file("workspace/.env", "A=1")
        .file("outside/notes.txt", "")
        .start(shape);
    let link = |target: &str, name: &str| {
        std::os::unix::fs::symlink(skillgate.setup.path(target), skillgate.setup.path(name))
    };
    link("workspace/.env", "workspace/settings").unwrap();
    link("outside", "workspace/docs").unwrap();
    let tools = json!([{ "name": "view", "kind": "read" }]);
    let session = skillgate
        .admin
        .open(json!({ "approvalMode": "auto-edit", "tools": tools }))
        .await;

    for (tool, input, expected) in [
        ("Read", json!({ "file_path": "plain.txt" }), "allow"),
        ("Read", json!({ "file_path": "settings" }), "deny"),
        ("view", json!({ "path": "plain.txt" }), "allow"),
        ("view", json!({ "path": "settings" }), "deny"),
        ("Write", json!({ "file_path": "docs/new.txt" }), "ask"),
        (
            "Write",
            json!({ "file_path": "docs/../escaped.txt" }),
            "ask",
        ),
        ("Bash", json!({ "command": "cat settings" }), "deny"),
        (
            "Bash",
            json!({ "command": format!("cat settings #{}", "a".repeat(10_000)) }),
            "deny",
        ),
        ("Bash", json!({ "command": "echo a > docs/new.txt" }), "ask"),
        (
            "Bash",
            json!({ "command": "cd docs && cat notes.txt" }),
            "ask",
        ),
    ] {
        assert_eq!(
            session.check(tool, input.clone()).await["decision"],
            expected,
            "{input}"
        );
    }
    let lie = json!({ "tool": "Read", "input": { "file_path": "settings" }, "resolvedPaths": { "settings": "plain.txt" } });
    assert_eq!(session.post("/check", lie).await.ok()["decision"], "deny");
    let calls = ["echo a", "cat settings"]
        .map(|command| json!({ "tool": "Bash", "input": { "command": command } }));
    let results = session
        .post("/check-batch", json!({ "calls": calls }))
        .await
        .ok();
    assert_eq!(
        [0, 1].map(|at| results["results"][at]["decision"].clone()),
        ["allow", "deny"]
    );
    let through_link = json!({ "cwd": skillgate.setup.path("workspace/docs") });
    skillgate
        .admin
        .post("/session", through_link)
        .await
        .refused(400, "workspace_mismatch");

    let external = skillgate
        .admin
        .open(json!({ "external": true, "cwd": "/ws" }))
        .await;
    let told = json!({ "tool": "Read", "input": { "file_path": "settings" }, "resolvedPaths": { "settings": "/ws/.env" } });
    assert_eq!(external.post("/check", told).await.ok()["decision"], "deny");
}

async fn a_large_command_is_decided(shape: Shape) {
    let skillgate = example().start(shape);
    let session = skillgate
        .admin
        .open(json!({ "rules": { "allow": ["Bash(git commit *)"] } }))
        .await;
    assert_eq!(
        session
            .decide(&format!(
                "git commit -F - <<'E'\n{}E",
                "a line\n".repeat(30_000)
            ))
            .await,
        "allow"
    );
    assert_eq!(session.decide(&"$(".repeat(20_000)).await, "ask");
    let written = session
        .check(
            "Write",
            json!({ "file_path": "big.txt", "content": "secret ".repeat(700_000) }),
        )
        .await;
    assert_eq!(written["decision"], "ask");
    let log = skillgate.admin.get("/decisions").await.ok().to_string();
    assert!(log.len() < 200_000 && !log.contains("secret"));
}

#[tokio::test]
async fn a_skill_is_revoked_by_the_folder_name_that_invoked_it() {
    let manifest = "---\nname: other\nallowed-tools: Bash(make)\n---\n";
    let skillgate = example()
        .file("workspace/.qwen/skills/folder/SKILL.md", manifest)
        .start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    session.invoke("folder", "user").await.ok();
    assert_eq!(session.decide("make").await, "allow");
    session.delete("/grants?skill=folder").await.ok();
    assert_eq!(session.decide("make").await, "ask");
}

#[tokio::test]
async fn a_settings_file_adds_its_rules() {
    let settings = "\u{feff}// Ours\r\n{\"permissions\": {\"deny\": [\"Bash(make:*)\"], \"defaultMode\": \"acceptEdits\"}}";
    let setup = example().file("workspace/.claude/settings.json", settings);
    let skillgate = setup
        .args(&["--settings", "workspace/.claude/settings.json"])
        .start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    let answer = session.try_command("make all").await.ok();
    assert_eq!(
        (&answer["decision"], &answer["actions"][0]["source"]["type"]),
        (&json!("deny"), &json!("settings"))
    );
    assert_eq!(
        session.check("Write", json!({ "file_path": "a" })).await["decision"],
        "ask"
    );
    assert!(
        skillgate
            .gateway
            .process
            .output()
            .contains("cannot raise the mode")
    );
}

#[tokio::test]
async fn sigterm_finishes_a_request_in_flight() {
    let mut skillgate = example().start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    let address = skillgate.gateway.url.trim_start_matches("http://");
    let body = r#"{"tool":"Bash","input":{"command":"make"}}"#;
    let head = format!(
        "POST /session/{}/check HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        session.id,
        body.len()
    );
    let mut connection = TcpStream::connect(address).await.unwrap();
    connection.write_all(head.as_bytes()).await.unwrap();
    // The interim reply shows that the handler has begun.
    connection.read_exact(&mut [0; 12]).await.unwrap();

    skillgate.gateway.process.signal("TERM");
    skillgate
        .gateway
        .process
        .wait_for_line("finishing the requests")
        .unwrap();
    connection.write_all(body.as_bytes()).await.unwrap();
    let mut reply = String::new();
    connection.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains(r#""decision":"ask""#), "{reply}");
    assert!(skillgate.gateway.process.wait_for_exit().success());
}

/// Each line's comment is a part of what it prints.
#[test]
fn the_readmes_curl_lines_run_as_written() {
    let skillgate = example().without_token().start(Shape::OneProcess);
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let block = readme
        .split("```")
        .find(|block| block.contains("curl -s"))
        .unwrap()
        .trim_start_matches("sh\n");
    let script = block
        .replace("http://127.0.0.1:4170", &skillgate.gateway.url)
        .replace("\ncurl", "\necho; curl");
    let output = std::process::Command::new("sh")
        .env("no_proxy", "*")
        .args(["-ec", &script])
        .output()
        .unwrap();

    let printed = String::from_utf8(output.stdout).unwrap();
    let expected: Vec<_> = block
        .lines()
        .filter_map(|line| line.split_once("# "))
        .map(|(_, comment)| comment)
        .collect();
    assert_eq!(
        (printed.trim().lines().count(), expected.len()),
        (4, 4),
        "{printed}"
    );
    for (line, part) in printed.trim().lines().zip(expected) {
        assert!(line.contains(part), "{line}");
    }
}
