//! Filters, following and the export.

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{Client, Setup, Shape, in_both_shapes};

use super::{each, records};

in_both_shapes!(
    filters_find_records,
    a_follower_misses_nothing,
    an_export_has_every_match
);

async fn filters_find_records(shape: Shape) {
    let skillgate = Setup::default().start(shape);
    let admin = &skillgate.admin;
    let session = skillgate.admin.open(json!({})).await;
    session.decide("make Écran | tee a").await;
    session
        .check("Write", json!({ "file_path": "/notes.txt" }))
        .await;
    session
        .post("/grants", json!({ "rules": ["Bash(make *)"] }))
        .await
        .ok();

    let first = records(admin, "").await[0]["decidedAt"]
        .as_str()
        .unwrap()
        .to_owned();
    for (query, expected) in [
        ("tool=write", vec!["/notes.txt"]),
        ("text=%C3%A9CRAN%20%7C", vec!["make Écran | tee a"]),
        ("text=make&kind=ALL", vec!["make Écran | tee a", ""]),
        ("door=hooks", vec![]),
        (
            "kind=all&decision=ask&until=2999-01-01T00:00:00Z",
            vec!["make Écran | tee a", "/notes.txt"],
        ),
        (&format!("until={first}"), vec![]),
        (&format!("until={first}&after=0-0"), vec![]),
        ("after=18446744073709551615-18446744073709551615", vec![]),
        ("until=1960-01-01T00:00:00Z", vec![]),
    ] {
        assert_eq!(
            each(&records(admin, query).await, "call"),
            expected,
            "{query}"
        );
    }
    for name in ["kind", "door", "format", "until", "after", "decision"] {
        let message = admin
            .get(&format!("/decisions?{name}=x"))
            .await
            .refused(400, "invalid_request");
        assert!(message.contains(name), "{message}");
    }
}

async fn a_follower_misses_nothing(shape: Shape) {
    let skillgate = Setup::default().start(shape);
    let admin = &skillgate.admin;
    let session = skillgate.admin.open(json!({})).await;
    session.decide("make 0").await;
    let mut after = admin.get("/decisions").await.ok()["resumeAfter"].take();
    for command in ["make 1", "other", "make 2", "make 3"] {
        session.decide(command).await;
    }
    for (expected, has_more) in [
        (vec!["make 1", "make 2"], true),
        (vec!["make 3"], false),
        (vec![], false),
    ] {
        let mut page = admin
            .get(&format!(
                "/decisions?text=make&limit=2&after={}",
                after.as_str().unwrap()
            ))
            .await
            .ok();
        assert_eq!(
            each(page["decisions"].as_array().unwrap(), "call"),
            expected
        );
        assert_eq!(page["nextCursor"].is_string(), has_more);
        after = page["resumeAfter"].take();
    }
}

async fn export(client: &Client, query: &str) -> Vec<Value> {
    let response = client
        .request(Method::GET, &format!("/decisions?format=jsonl&{query}"))
        .send()
        .await
        .unwrap();
    assert_eq!(response.headers()["content-type"], "application/x-ndjson");
    response
        .text()
        .await
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

async fn an_export_has_every_match(shape: Shape) {
    let skillgate = Setup::default().start(shape);
    let admin = &skillgate.admin;
    let session = skillgate.admin.open(json!({})).await;
    assert!(export(admin, "").await.is_empty());
    let commands: Vec<_> = (0..1_100).map(|number| format!("make {number}")).collect();
    for batch in commands.chunks(550) {
        let calls: Vec<_> = batch
            .iter()
            .map(|it| json!({ "tool": "Bash", "input": { "command": it } }))
            .collect();
        session
            .post("/check-batch", json!({ "calls": calls }))
            .await
            .ok();
    }

    let forwards = export(admin, "after=0-0").await;
    let mut backwards = export(admin, "").await;
    assert_eq!(each(&forwards, "call"), commands);
    backwards.reverse();
    assert!(backwards == forwards);
    assert_eq!(
        export(admin, "limit=1").await,
        records(admin, "limit=1").await
    );
    admin
        .get("/decisions?format=jsonl&cursor=x")
        .await
        .refused(400, "invalid_request");
}
