//! Facts from the disk over REST: the gateway's own for a hosted session, and the caller's for an
//! external one.

use serde_json::{Value, json};
use skillgate_e2e::{Setup, Shape, in_both_shapes};

in_both_shapes!(a_hosted_session_is_judged_by_its_disk);

const RULES: &str = "permissions: { deny: ['Read(.env)'] }";

fn bash(command: &str) -> Value {
    json!({ "tool": "Bash", "input": { "command": command } })
}

async fn a_hosted_session_is_judged_by_its_disk(shape: Shape) {
    let skillgate = Setup::default()
        .config(RULES)
        .file("workspace/web/.env", "")
        .file("workspace/src/a.rs", "")
        .start(shape);
    let session = skillgate.admin.open(json!({})).await;
    let calls = [bash("grep -r x src"), bash("pwd"), bash("grep -r x .")];
    let results = session
        .post("/check-batch", json!({ "calls": calls }))
        .await
        .ok();
    assert_eq!(
        [0, 1, 2].map(|at| results["results"][at]["decision"].clone()),
        ["allow", "allow", "ask"]
    );

    let mut claimed = bash("grep -r x web");
    claimed["disk"] = json!({ "files": { skillgate.setup.path("workspace/web").to_str().unwrap(): { "kind": "absent" } } });
    for route in ["/check", "/explain"] {
        let answer = session.post(route, claimed.clone()).await.ok();
        assert!(
            answer["decision"] == "ask" && answer["reason"].as_str().unwrap().contains("web/.env"),
            "{answer}"
        );
    }
    assert_eq!(
        skillgate.admin.get("/decisions").await.ok()["decisions"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
}

#[tokio::test]
async fn an_external_caller_answers_the_query_or_goes_without() {
    let skillgate = Setup::default().config(RULES).start(Shape::OneProcess);
    let session = skillgate
        .admin
        .open(json!({ "external": true, "cwd": "/ws" }))
        .await;
    let mut call = bash("grep -r x src");
    assert_eq!(
        session.post("/check", call.clone()).await.ok()["decision"],
        "ask"
    );

    call["disk"] = json!({});
    let query = session.post("/check", call.clone()).await.ok();
    assert_eq!(
        (&query["decision"], &query["diskQuery"]["paths"]),
        (&json!("deny"), &json!(["/ws/src"]))
    );
    call["disk"]["files"] = json!({ "/ws/src": { "kind": "folder" } });
    let look = session.post("/check", call.clone()).await.ok()["diskQuery"]["looks"][0].clone();
    call["disk"]["looked"] = json!([{ "look": look, "result": { "type": "nothing" } }]);
    assert_eq!(
        session.post("/check", call.clone()).await.ok()["decision"],
        "allow"
    );

    call["disk"] = json!({ "files": 7 });
    assert!(
        session
            .post("/check", call)
            .await
            .refused(400, "invalid_request")
            .contains("`disk`")
    );
}

#[tokio::test]
async fn a_host_that_filters_its_searches_gets_what_to_exclude() {
    let skillgate = Setup::default().config(RULES).start(Shape::OneProcess);
    let session = skillgate
        .admin
        .open(json!({ "external": true, "cwd": "/ws", "filtersSearches": true }))
        .await;
    let answer = session.check("Grep", json!({ "pattern": "x" })).await;
    assert_eq!(
        (&answer["decision"], &answer["exclude"]),
        (&json!("allow"), &json!([".env"]))
    );
    assert_eq!(session.decide("grep -r x .").await, "ask");
}

#[tokio::test]
async fn granting_the_wider_suggestions_stops_prompts_of_their_kind() {
    let skillgate = Setup::default().start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    let answer = session
        .check("Bash", json!({ "command": "gh pr view 3" }))
        .await;
    session
        .post("/grants", json!({ "rules": answer["widerSuggestions"] }))
        .await
        .ok();
    assert_eq!(
        [
            session.decide("gh run list").await,
            session.decide("gh pr merge 3").await
        ],
        ["allow", "ask"]
    );
}

#[tokio::test]
async fn an_external_session_can_say_that_its_names_ignore_case() {
    let skillgate = Setup::default().config(RULES).start(Shape::OneProcess);
    for (ignores_case, expected) in [(true, "deny"), (false, "allow")] {
        let opening = json!({ "external": true, "cwd": "/ws", "caseInsensitive": ignores_case });
        let session = skillgate.admin.open(opening).await;
        assert_eq!(
            session
                .check("Read", json!({ "file_path": "/ws/.ENV" }))
                .await["decision"],
            expected
        );
    }
    let refused = skillgate
        .admin
        .post("/session", json!({ "caseInsensitive": true }))
        .await;
    assert!(
        refused
            .refused(400, "invalid_request")
            .contains("`external: true`")
    );
}
