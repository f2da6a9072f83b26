//! `skillgate decisions`, `grants`, `revoke` and `approve`.

use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, Deployment, Process, Setup, Shape, eventually, in_both_shapes};

use super::{each, waiting_request};
use crate::{approvals::waiting, clients::start};

in_both_shapes!(a_waiting_call_is_answered_and_its_grant_revoked);

fn command(skillgate: &Deployment, args: &[&str]) -> std::process::Command {
    let mut command = skillgate.setup.command(args);
    command
        .env("SKILLGATE_URL", &skillgate.gateway.url)
        .env("SKILLGATE_TOKEN", ADMIN_TOKEN);
    command
}

/// Standard output and error of a command that ends with `status`.
async fn run(skillgate: &Deployment, status: i32, args: &[&str]) -> String {
    let output = tokio::process::Command::from(command(skillgate, args))
        .output()
        .await
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{args:?}: {text}");
    text
}

async fn json_of(skillgate: &Deployment, args: &[&str]) -> Vec<Value> {
    let lines = run(skillgate, 0, &[args, &["--json"]].concat()).await;
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{parts:?} in:\n{text}"
    );
}

async fn a_waiting_call_is_answered_and_its_grant_revoked(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate
        .admin
        .with_token(Some("a-agent"))
        .open(json!({ "external": true }))
        .await;
    for (flags, said, outcome, next) in [
        (&["--deny"][..], "denied", "deny", "ask"),
        (&[], "allowed once", "allow", "ask"),
        (
            &["--for-session"],
            "allowed for the session",
            "allow",
            "allow",
        ),
    ] {
        let check = waiting(&session, "make install");
        let id = waiting_request(&skillgate.admin).await;
        assert_has(
            &run(&skillgate, 0, &["approve"]).await,
            &[&id, "│ make install\n", "grants Bash(make install)"],
        );
        run(&skillgate, 1, &["approve", &id, "--token", "b-user"]).await;
        assert_has(
            &run(&skillgate, 2, &["approve", &id[..6]]).await,
            &["begin alike"],
        );
        let answer = [
            &["approve", &id[id.len() - 6..], "--token", "a-user"],
            flags,
        ]
        .concat();
        assert_has(&run(&skillgate, 0, &answer).await, &["make install", said]);
        assert_eq!(check.await.unwrap().ok()["decision"], outcome);
        assert_eq!(session.decide("make install").await, next);
        assert_has(
            &run(&skillgate, 1, &["approve", &id]).await,
            &["is waiting"],
        );
    }

    let listed = json_of(&skillgate, &["grants"]).await;
    let grant = listed[0]["sessions"][0]["grants"][0]["id"]
        .as_str()
        .unwrap();
    assert_has(
        &run(&skillgate, 0, &["grants"]).await,
        &[
            &session.id[28..],
            &grant[28..],
            "Bash(make install) from user a",
        ],
    );
    assert_has(
        &run(&skillgate, 2, &["revoke", "Bash(make install)"]).await,
        &["is a rule", grant],
    );
    assert_has(
        &run(&skillgate, 0, &["revoke", &grant[..8]]).await,
        &["revoked Bash(make install)"],
    );
    assert_eq!(session.decide("make install").await, "ask");
    assert_has(&run(&skillgate, 1, &["revoke", grant]).await, &["no grant"]);
    let changes = json_of(
        &skillgate,
        &[
            "decisions",
            "--kind",
            "vote,revoke",
            "--since",
            "1h",
            "-n",
            "3",
        ],
    )
    .await;
    assert_eq!(
        each(&changes, "event"),
        ["allowed_once", "allowed_for_session", "revoked"]
    );
    assert_eq!(
        json_of(&skillgate, &["decisions", "--all", "--kind", "vote"])
            .await
            .len(),
        3
    );
}

#[tokio::test]
async fn skills_and_digests_are_approved_and_revoked() {
    let skillgate = Setup::default()
        .skill("files", "allowed-tools: Bash(touch *)")
        .start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    let invoked = session.invoke("files", "user").await.ok();
    let digest = invoked["grants"][0]["digest"].as_str().unwrap();
    let revoke = ["revoke", "--skill", "files", "--session", &session.id];
    assert_has(
        &run(&skillgate, 0, &revoke).await,
        &["Bash(touch *) from skill files"],
    );
    assert_eq!(session.decide("touch a").await, "ask");
    run(&skillgate, 1, &revoke).await;

    run(
        &skillgate,
        0,
        &["approve", "--digest", &digest.to_uppercase()],
    )
    .await;
    assert_eq!(
        skillgate.admin.get("/skill-approvals").await.ok()["digests"],
        json!([digest])
    );
    run(&skillgate, 0, &["revoke", "--digest", digest]).await;
    run(&skillgate, 1, &["revoke", "--digest", digest]).await;
}

#[tokio::test]
async fn nothing_and_trouble_are_said_plainly() {
    let mut skillgate = start(Shape::OneProcess, "");
    for (status, args, message) in [
        (0, &["decisions"][..], "no records match"),
        (0, &["grants"], "nothing is granted"),
        (0, &["approve"], "no request is waiting"),
        (1, &["grants", "--session", "gone"], "no session `gone`"),
        (2, &["approve", "abc"], "too short"),
        (2, &["approve", "--deny"], "required"),
        (2, &["approve", "--digest", "abc"], "64 hex digits"),
        (2, &["revoke"], "required"),
        (2, &["decisions", "--door", "window"], "must be one of"),
        (2, &["decisions", "--since", "soon"], "2h"),
        (
            2,
            &["decisions", "--follow", "--token", "wrong"],
            "unauthorized",
        ),
        (2, &["approve", "--token", "a-agent"], "user role"),
    ] {
        assert_has(&run(&skillgate, status, args).await, &[message]);
    }
    assert!(json_of(&skillgate, &["decisions"]).await.is_empty());
    skillgate.gateway.process.kill();
    assert_has(
        &run(&skillgate, 2, &["decisions", "--follow"]).await,
        &["cannot reach the gateway"],
    );
}

#[tokio::test]
async fn following_outlasts_a_restart_and_repeats_nothing() {
    let mut skillgate = Setup::default().start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    session.decide("make 1").await;
    let mut follower = Process::spawn(&mut command(&skillgate, &["decisions", "--follow"]));
    follower.wait_for_line("following ").unwrap();
    session.decide("make 2").await;
    follower.wait_for_line("Bash: make 2").unwrap();
    skillgate.gateway.process.kill();
    follower.wait_for_line("trying again").unwrap();
    skillgate.gateway.restart();
    let client = skillgate_e2e::Client::new(&skillgate.gateway.url, Some(ADMIN_TOKEN));
    client.session(&session.id).decide("make 3").await;
    eventually("the third record is shown", || async {
        follower.output().contains("Bash: make 3")
    })
    .await;
    assert_eq!(follower.output().matches("Bash: make").count(), 3);
}

#[tokio::test]
async fn hostile_text_shows_as_text_and_whole() {
    const HIDDEN: [char; 7] = [
        '\u{1b}', '\r', '\u{9b}', '\u{202e}', '\u{200b}', '\u{3164}', '\u{a0}',
    ];
    const SPELLED: &str = r"\u{1b}\r\u{9b}\u{202e}\u{200b}\u{3164}\u{a0}";
    let hostile: String = HIDDEN.iter().collect();
    let skillgate = Setup::default().start(Shape::OneProcess);
    let manifest =
        "---\nname: \"a\\u202eb\\u200b\"\ndescription: A skill.\nallowed-tools: Bash(make)\n---\n";
    skillgate
        .admin
        .put(
            "/skills/a%E2%80%AEb%E2%80%8B",
            json!({ "content": manifest }),
        )
        .await
        .ok();
    let session = skillgate
        .admin
        .open(json!({ "external": true, "cwd": format!("/ws/{hostile}") }))
        .await;
    session
        .post("/grants", json!({ "rules": ["Bash(ls \u{202e}\u{200b})"] }))
        .await
        .ok();
    session.invoke("a\u{202e}b\u{200b}", "user").await.ok();
    session
        .check(
            "Write",
            json!({ "file_path": format!("/a{hostile}\nforged") }),
        )
        .await;
    let padding = "a".repeat(20_000);
    let _check = waiting(
        &session,
        &format!("echo '<b>{hostile}</b>' {padding}\nreboot"),
    );
    let id = waiting_request(&skillgate.admin).await;
    let grant = session.get("/grants").await.ok()["grants"][0]["id"].take();

    let whole = format!("│ echo '<b>{SPELLED}</b>' {padding}\\n\n  │ reboot\n");
    let path = format!("/a{SPELLED}\\nforged");
    let rule = r"Bash(ls \u{202e}\u{200b})";
    for (status, args, expected) in [
        (0, &["approve"][..], whole.as_str()),
        (
            0,
            &["approve", "--json"],
            r"\u001b\r\u009b\u202e\u200b\u3164\u00a0",
        ),
        (0, &["approve", &id, "--deny"], &whole),
        (0, &["decisions", "--kind", "all"], &path),
        (0, &["decisions", "--json"], r"\u202e"),
        (0, &["grants"], SPELLED),
        (0, &["grants"], r"from skill a\u{202e}b\u{200b}"),
        (
            0,
            &["decisions", "--kind", "grant"],
            r"invoked skill a\u{202e}b\u{200b}",
        ),
        (0, &["grants", "--json"], r"\u202e"),
        (0, &["revoke", grant.as_str().unwrap()], rule),
        (
            1,
            &["revoke", "--session", &session.id, "--skill", &hostile],
            SPELLED,
        ),
        (2, &["decisions", "--door", &hostile], SPELLED),
    ] {
        let text = run(&skillgate, status, args).await;
        assert!(
            !text.contains(HIDDEN) && !text.contains("\nforged"),
            "{args:?}: {text:?}"
        );
        assert_has(&text, &[expected]);
    }
}
