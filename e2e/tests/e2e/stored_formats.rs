//! What an earlier release stored opens whole. `stored/sg1.json` holds the Redis commands that
//! rebuild such data, and `stored/sqlite1.sql` the SQL. Neither is ever regenerated.

use serde_json::{Value, json};
use skillgate_e2e::{Setup, Shape};

#[tokio::test]
async fn format_1_opens() {
    let stored: Value = serde_json::from_str(include_str!("../stored/sg1.json")).unwrap();
    let skillgate = Setup::default().start(Shape::Split);
    let mut redis = redis::Client::open(skillgate.redis.as_ref().unwrap().url()).unwrap();
    let bytes = |word: &str| {
        word.strip_prefix("hex:")
            .map_or_else(|| word.into(), |digits| hex::decode(digits).unwrap())
    };
    for command in stored["commands"].as_array().unwrap() {
        let words: Vec<Vec<u8>> = command
            .as_array()
            .unwrap()
            .iter()
            .map(|word| bytes(word.as_str().unwrap()))
            .collect();
        redis::Cmd::new().arg(words).exec(&mut redis).unwrap();
    }

    let log = skillgate.admin.get("/decisions").await.ok();
    assert_eq!(
        log["decisions"][0]["actions"][0]["source"],
        json!({ "type": "skill", "name": "files" })
    );
    assert_eq!(
        skillgate.admin.get("/sessions").await.ok()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        2
    );

    let session = skillgate.admin.session("kept");
    let child = skillgate.admin.child(&stored);
    session.invoke("release", "user").await.ok();
    for (command, expected, source) in [
        ("touch a", "allow", "skill"),
        ("git tag v1", "allow", "skill"),
        ("make", "allow", "user"),
        ("touch a.key", "ask", "session"),
        ("rm a", "deny", "skill"),
        ("shred a", "deny", "tenant"),
    ] {
        let action = session.try_command(command).await.ok()["actions"][0].take();
        assert_eq!(
            (&action["decision"], &action["source"]["type"]),
            (&json!(expected), &json!(source)),
            "{command}"
        );
    }
    assert_eq!(
        session
            .check("Write", json!({ "file_path": "/ws/a" }))
            .await["decision"],
        "allow",
        "the mode"
    );
    assert_eq!(
        session.check("view", json!({ "path": "/ws/a" })).await["decision"],
        "allow",
        "the declared tool"
    );
    assert_eq!(
        session.invoke("files", "user").await.ok()["instructions"],
        "Make it.\n"
    );
    assert_eq!(
        (child.decide("touch a").await, child.decide("make").await),
        ("allow".into(), "deny".into())
    );
}

#[tokio::test]
async fn sqlite_format_1_opens() {
    let setup = Setup::default()
        .config("decision_log: { max_age: 3650d }")
        .file("data/.keep", "")
        .args(&["--data", "data"]);
    rusqlite::Connection::open(setup.path("data/skillgate.db"))
        .and_then(|file| file.execute_batch(include_str!("../stored/sqlite1.sql")))
        .unwrap();
    let skillgate = setup.start(Shape::OneProcess);
    let admin = &skillgate.admin;

    let log = admin.get("/decisions").await.ok();
    assert_eq!(
        ["call", "choice", "workspace"].map(|name| &log["decisions"][0][name]),
        ["mkfifo a", "approved", "/ws"]
    );
    let session = admin.session("kept");
    assert_eq!(session.get("/status").await.ok()["clientCount"], 1);
    session.invoke("release", "user").await.ok();
    for (command, expected, source) in [
        ("touch a", "allow", "skill"),
        ("git tag v1", "allow", "skill"),
        ("make", "allow", "user"),
        ("rm a", "deny", "skill"),
        ("shred a", "deny", "tenant"),
    ] {
        let action = session.try_command(command).await.ok()["actions"][0].take();
        assert_eq!(
            [&action["decision"], &action["source"]["type"]],
            [expected, source],
            "{command}"
        );
    }
    assert_eq!(
        session.invoke("files", "user").await.ok()["instructions"],
        "Make it.\n"
    );

    // The conversation's notes say that a fork runs in its main thread.
    let call = json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/ws", "tool_name": "Bash",
        "tool_input": { "command": "ls" } });
    let answer = admin.post("/hooks/qwen-code", call).await.ok();
    assert!(
        answer.to_string().contains("outside the ceiling"),
        "{answer}"
    );
}
