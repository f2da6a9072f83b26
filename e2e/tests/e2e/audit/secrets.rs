//! What is left of a secret once its request has been answered.

use rusqlite::types::ValueRef;
use serde_json::{Value, json};
use skillgate_e2e::{Chat, Deployment, Session, Setup, Shape, in_both_shapes, scripted_agent};

use super::{each, records, waiting_request};
use crate::{approvals::waiting, relay::bash, shell::run};

in_both_shapes!(
    only_an_open_request_holds_its_secret,
    a_request_that_expires_keeps_no_secret,
    a_grant_works_without_its_secret,
    hosted_sessions_keep_no_secret_of_a_command,
);

const SECRET: &str = "hunter2";
const PIPED: &str = "echo hunter2 | docker login --password-stdin";

fn start(shape: Shape, config: &str) -> Deployment {
    let agent = scripted_agent();
    let mut args = vec!["--enable-session-shell", "--agent", &agent];
    if shape == Shape::OneProcess {
        args.extend(["--data", "data"]);
    }
    let config = format!("allow_reads: false\n{config}");
    Setup::default().config(&config).args(&args).start(shape)
}

/// The Redis keys, or else the SQLite tables, that hold the secret.
fn holders(skillgate: &Deployment) -> Vec<String> {
    let holds = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(SECRET);
    if let Some(redis) = &skillgate.redis {
        redis.query::<()>(&["CONFIG", "SET", "rdbcompression", "no"]);
        let mut keys: Vec<String> = redis.query(&["KEYS", "*"]);
        keys.retain(|key| holds(&redis.query::<Vec<u8>>(&["DUMP", key])));
        return keys;
    }
    let store = rusqlite::Connection::open(skillgate.setup.path("data/skillgate.db")).unwrap();
    let mut listing = store
        .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")
        .unwrap();
    let names = listing.query_map([], |row| row.get(0)).unwrap();
    let mut tables: Vec<String> = names.map(Result::unwrap).collect();
    tables.retain(|table| {
        let mut all = store.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let columns = all.column_count();
        let has_it = |row: &rusqlite::Row| {
            Ok((0..columns).any(|at| match row.get_ref_unwrap(at) {
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => holds(bytes),
                _ => false,
            }))
        };
        all.query_map([], has_it).unwrap().any(Result::unwrap)
    });
    tables
}

async fn replay(session: &Session) -> Vec<Value> {
    let mut events = session.watch(Some(0)).await;
    events.through("replay_complete").await
}

async fn assert_forgotten(skillgate: &Deployment, session: &Session) {
    let shown = json!([
        replay(session).await,
        session.get("/grants").await.ok(),
        records(&skillgate.admin, "kind=all").await,
    ]);
    assert!(!shown.to_string().contains(SECRET), "{shown}");
    assert_eq!(holders(skillgate), [""; 0]);
}

async fn vote(skillgate: &Deployment, option: &str, rules: Value) {
    let path = format!("/permission/{}", waiting_request(&skillgate.admin).await);
    let outcome = json!({ "outcome": "selected", "optionId": option });
    let vote = json!({ "outcome": outcome, "rules": rules });
    skillgate.admin.post(&path, vote).await.ok();
}

async fn only_an_open_request_holds_its_secret(shape: Shape) {
    let skillgate = start(shape, "");
    let (_replica, other) = skillgate.another_gateway();
    let session = skillgate.admin.open(json!({ "external": true })).await;
    let elsewhere = other.session(&session.id);
    let mut events = elsewhere.watch(None).await;
    let padded = format!("echo {}{SECRET} | sudo -S make", "a".repeat(150));
    let calls = [
        ("Bash", json!({ "command": PIPED }), "proceed_once"),
        ("Bash", json!({ "command": padded }), "cancel"),
        (
            "Bash",
            json!({ "command": "printf 'A=%s\\n' hunter2 >> prod.env", "description": SECRET }),
            "proceed_once",
        ),
        (
            "Write",
            json!({ "file_path": "a", "content": SECRET }),
            "cancel",
        ),
    ];
    for (tool, input, option) in calls {
        let call = json!({ "tool": tool, "input": input, "wait": true });
        let answering = async {
            let request = events.next("permission_request").await;
            assert_eq!(request["toolCall"]["rawInput"], input);
            let replayed = replay(&elsewhere).await;
            assert!(replayed.iter().any(|event| event["data"] == request));
            assert_eq!(other.get("/approvals").await.ok()["approvals"][0], request);
            assert_eq!(holders(&skillgate).len(), 1, "the request's own key");
            vote(&skillgate, option, Value::Null).await;
        };
        tokio::join!(session.post("/check", call), answering).0.ok();
        assert_forgotten(&skillgate, &session).await;
    }

    let masked = PIPED.replace(SECRET, "***");
    assert_eq!(
        replay(&session).await[0]["data"]["toolCall"]["rawInput"],
        json!({ "command": masked })
    );
    assert_eq!(each(&records(&other, "").await, "call")[0], masked);

    let abandoned = waiting(&session, PIPED);
    events.next("permission_request").await;
    abandoned.abort();
    events.next("permission_resolved").await;
    assert_forgotten(&skillgate, &session).await;
}

async fn a_request_that_expires_keeps_no_secret(shape: Shape) {
    let skillgate = start(shape, "approval_timeout: 100ms");
    let session = skillgate.admin.open(json!({ "external": true })).await;
    let answer = waiting(&session, PIPED).await.unwrap().ok();
    assert_eq!(answer["decision"], "deny");
    assert_forgotten(&skillgate, &session).await;
}

async fn a_grant_works_without_its_secret(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate.admin.open(json!({ "external": true })).await;
    let check = waiting(&session, PIPED);
    vote(
        &skillgate,
        "proceed_always",
        json!([format!("Bash({PIPED})")]),
    )
    .await;
    assert_eq!(check.await.unwrap().ok()["decision"], "allow");
    let rules = json!({ "rules": ["Bash(curl -u a:hunter2 *)", "Bash(curl -u a:another *)"] });
    let granted = session.post("/grants", rules.clone()).await.ok();
    assert_eq!(session.post("/grants", rules).await.ok(), granted);

    let child = session.post("/children", json!({})).await.ok();
    let child = skillgate.admin.child(&child);
    for (command, expected) in [
        (PIPED, "allow"),
        (&PIPED.replace(SECRET, "hunter3"), "ask"),
        ("curl -u a:hunter2 a.test", "allow"),
        ("curl -u a:another a.test", "allow"),
        ("curl -u b:hunter2 a.test", "ask"),
        ("curl -u a:[secret] a.test", "ask"),
    ] {
        assert_eq!(session.decide(command).await, expected, "{command}");
        assert_eq!(child.decide(command).await, expected, "{command}");
    }
    let listed = session.get("/grants").await.ok();
    let grants = listed["grants"].as_array().unwrap();
    assert_eq!(
        each(grants, "rule"),
        [
            "Bash(echo [secret] | docker login --password-stdin)",
            "Bash(curl -u a:[secret] *)",
            "Bash(curl -u a:[secret] *)",
        ]
    );
    assert_forgotten(&skillgate, &session).await;

    let revoke = format!("/grants/{}", each(grants, "id")[1]);
    session.delete(&revoke).await.ok();
    assert_eq!(session.decide("curl -u a:hunter2 a.test").await, "ask");
    assert_eq!(session.decide("curl -u a:another a.test").await, "allow");
}

async fn hosted_sessions_keep_no_secret_of_a_command(shape: Shape) {
    let skillgate = start(shape, "permissions: { deny: ['Bash(vault *)'] }");
    let mut chat = Chat::open(&skillgate.admin, json!({})).await;
    // A prompt is kept as it was typed, so the script spells the secret with a JSON escape.
    let script = (bash(PIPED) + &bash("vault login hunter2")).replace(SECRET, r"hunter\u0032");
    let turn = chat.say_and_vote(&script, "proceed_once").await;
    assert_eq!(turn.said(), "allowed\nrefused\n");
    assert_eq!(
        turn.all("permission_request")[0]["toolCall"]["rawInput"]["command"],
        PIPED
    );
    assert_eq!(
        turn.updates("tool_call")[1]["rawInput"]["command"],
        "vault login ***"
    );
    assert_forgotten(&skillgate, &chat).await;

    let typist = skillgate.admin.join(json!({})).await;
    run(&typist, "echo A=hunter2 >> prod.env").await.ok();
    let written = std::fs::read_to_string(skillgate.setup.path("workspace/prod.env"));
    assert_eq!(written.unwrap(), "A=hunter2\n");
    assert_forgotten(&skillgate, &typist).await;
}
