//! Invoke a skill, and its declared tools stop prompting. All on the example workspace.

use serde_json::json;
use skillgate_e2e::{Deployment, Setup, Shape, in_both_shapes, repository};

in_both_shapes!(
    invoking_grants_and_revoking_takes_back,
    a_grant_covers_no_more_than_it_says,
    a_grant_hides_no_tool,
    auto_mode_withholds_a_broad_grant,
    every_answer_is_in_the_log,
);

pub fn example() -> Setup {
    let config = std::fs::read_to_string(repository("docs/examples/skillgate.yaml")).unwrap();
    Setup::default()
        .workspace_from(&repository("docs/examples/workspace"))
        .config(&config)
}

fn start(shape: Shape) -> Deployment {
    example().start(shape)
}

async fn invoking_grants_and_revoking_takes_back(shape: Shape) {
    let skillgate = start(shape);
    for by in ["user", "model"] {
        let session = skillgate.admin.open(json!({})).await;
        assert_eq!(session.decide("touch a").await, "ask");

        let invoked = session.invoke("grant-touch", by).await.ok();
        assert_eq!(
            (&invoked["level"], &invoked["context"]),
            (&json!("project"), &json!("inline"))
        );
        assert_eq!(
            invoked["instructions"],
            "Create the file that the user names with `touch`.\n"
        );
        assert_eq!(
            (&invoked["grants"][0]["rule"], &invoked["withheld"]),
            (&json!("Bash(touch *)"), &json!([]))
        );

        let answer = session.try_command("touch a").await.ok();
        assert_eq!(answer["decision"], "allow");
        assert_eq!(
            answer["actions"],
            json!([{ "kind": "command", "text": "touch a", "decision": "allow", "rule": "Bash(touch *)",
                     "source": { "type": "skill", "name": "grant-touch" } }])
        );
        let reason = answer["reason"].as_str().unwrap();
        assert!(
            reason.contains("Bash(touch *)") && reason.contains("grant-touch"),
            "{reason}"
        );

        session.invoke("grant-touch", by).await.ok();
        assert_eq!(
            session.get("/grants").await.ok(),
            json!({ "grants": invoked["grants"] }),
            "no copies"
        );

        let revoke = match by {
            "user" => "/grants?skill=grant-touch".to_owned(),
            _ => format!("/grants/{}", invoked["grants"][0]["id"].as_str().unwrap()),
        };
        assert_eq!(session.delete(&revoke).await.status, 204);
        assert_eq!(session.decide("touch a").await, "ask");
    }
}

async fn a_grant_covers_no_more_than_it_says(shape: Shape) {
    let skillgate = start(shape);
    let session = skillgate.admin.open(json!({})).await;
    let other = skillgate.admin.open(json!({})).await;
    session.get("/skills").await.ok();
    assert_eq!(
        session.invoke("control", "user").await.ok()["grants"],
        json!([])
    );
    assert_eq!(
        session.decide("touch a").await,
        "ask",
        "neither listing nor a skill without a list grants"
    );

    session.invoke("grant-touch", "user").await.ok();
    let compound = session.try_command("touch a && mkdir b").await.ok();
    assert_eq!(
        (&compound["decision"], &compound["suggestions"]),
        (&json!("ask"), &json!(["Bash(mkdir b)"]))
    );
    assert_eq!(session.decide("touch $(mkdir b)").await, "ask");
    assert_eq!(session.decide("touch server.key").await, "deny");
    assert_eq!(other.decide("touch a").await, "ask");
}

async fn a_grant_hides_no_tool(shape: Shape) {
    let skillgate = start(shape);
    let tools =
        json!([{ "name": "Bash", "readOnly": false }, { "name": "Read", "readOnly": true }]);
    let session = skillgate.admin.open(json!({ "tools": tools })).await;
    session.invoke("grant-touch", "user").await.ok();
    assert_eq!(session.get("/tools").await.ok()["tools"], tools);
    assert_eq!(
        session
            .check("Read", json!({ "file_path": "notes.txt" }))
            .await["decision"],
        "allow"
    );
}

async fn auto_mode_withholds_a_broad_grant(shape: Shape) {
    let skillgate = start(shape);
    let session = skillgate
        .admin
        .open(json!({ "approvalMode": "auto" }))
        .await;
    let invoked = session.invoke("any-command", "user").await.ok();
    assert_eq!(invoked["grants"].as_array().unwrap().len(), 1);
    assert_eq!(invoked["withheld"][0]["rule"], "Bash");
    assert!(
        invoked["withheld"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("auto")
    );

    let answer = session.try_command("touch a").await.ok();
    assert_eq!(answer["decision"], "ask");
    assert!(
        answer["reason"].as_str().unwrap().contains("withh"),
        "{answer}"
    );
    assert_eq!(session.decide("mkdir b").await, "allow");

    session
        .post("/approval-mode", json!({ "mode": "default" }))
        .await
        .ok();
    assert_eq!(session.decide("touch a").await, "allow");
}

async fn every_answer_is_in_the_log(shape: Shape) {
    let skillgate = start(shape);
    let session = skillgate.admin.open(json!({})).await;
    session.invoke("grant-touch", "user").await.ok();
    let calls = ["touch a", "mkdir b", "touch c.key"]
        .map(|command| json!({ "tool": "Bash", "input": { "command": command } }));
    let results = session
        .post("/check-batch", json!({ "calls": calls }))
        .await
        .ok()["results"]
        .take();
    assert_eq!(
        [0, 1, 2].map(|index| results[index]["decision"].as_str().unwrap()),
        ["allow", "ask", "deny"]
    );

    let page = skillgate
        .admin
        .get(&format!("/decisions?sessionId={}&limit=2", session.id))
        .await
        .ok();
    let rest = skillgate
        .admin
        .get(&format!(
            "/decisions?cursor={}",
            page["nextCursor"].as_str().unwrap()
        ))
        .await
        .ok();
    assert_eq!(
        (
            rest["decisions"].as_array().unwrap().len(),
            rest.get("nextCursor")
        ),
        (1, None)
    );
    let oldest_first = [
        &rest["decisions"][0],
        &page["decisions"][1],
        &page["decisions"][0],
    ];
    for (record, answer) in oldest_first.into_iter().zip(results.as_array().unwrap()) {
        for (key, value) in answer.as_object().unwrap() {
            assert_eq!(&record[key], value);
        }
    }

    let count = async |query: &str| {
        skillgate.admin.get(query).await.ok()["decisions"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(count("/decisions?decision=deny").await, 1);
    assert_eq!(count("/decisions?subject=nobody").await, 0);
    assert_eq!(
        count("/decisions?since=2020-01-01T00:00:00%2B02:00").await,
        3
    );
    assert_eq!(count("/decisions?since=2999-01-01T00:00:00Z").await, 0);
}
