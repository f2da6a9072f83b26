//! The session shell over REST.

use std::process::Command;

use serde_json::{Value, json};
use skillgate_e2e::{
    EventStream, Process, Reply, Service, Session, Setup, Shape, eventually, on_both_runners,
};

use crate::clients::start;

on_both_runners!(
    it_needs_both_the_flag_and_a_credential,
    refusals_come_in_the_protocols_order,
    output_streams_in_whole_characters,
    only_a_deny_rule_stops_a_typed_command,
    time_and_output_are_limited,
    the_group_ends_with_the_request_or_the_session,
);

/// Prints the id of a process that outlives its shell unless the whole group is killed.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $!; wait";

pub async fn run(session: &Session, command: &str) -> Reply {
    session.post("/shell", json!({ "command": command })).await
}

async fn next_output(events: &mut EventStream) -> Value {
    events.next("session_update").await["update"]["output"].take()
}

async fn assert_ends(printed_id: &Value) {
    let id = printed_id
        .as_str()
        .unwrap()
        .trim()
        .parse::<u32>()
        .unwrap()
        .to_string();
    eventually("the process ends", || async {
        let state = Command::new("ps")
            .args(["-o", "stat=", "-p", &id])
            .output()
            .unwrap()
            .stdout;
        state
            .trim_ascii()
            .first()
            .is_none_or(|state| *state == b'Z')
    })
    .await;
}

async fn it_needs_both_the_flag_and_a_credential(shape: Shape) {
    for (has_token, has_flag, refusal, said) in [
        (
            false,
            false,
            Some((401, "token_required")),
            "the session shell (set --enable-session-shell and --token)",
        ),
        (
            false,
            true,
            Some((401, "token_required")),
            "--enable-session-shell does nothing without a credential",
        ),
        (
            true,
            false,
            Some((403, "session_shell_disabled")),
            "the session shell (set --enable-session-shell)",
        ),
        (true, true, None, "on, for the user and admin roles"),
    ] {
        let setup = Setup::default().args(if has_flag {
            &["--enable-session-shell"]
        } else {
            &[]
        });
        if shape == Shape::Pods && !has_token {
            let mut refused = Process::spawn(&mut setup.command(&[
                "serve",
                "--port",
                "0",
                "--pod-template",
                "any.yaml",
            ]));
            assert!(!refused.wait_for_exit().success() && refused.output().contains("set --token"));
            continue;
        }
        let mut skillgate = if has_token {
            setup
        } else {
            setup.without_token()
        }
        .start(shape);
        assert!(skillgate.gateway.process.wait_for_line(said).is_some());
        let features = skillgate.admin.get("/capabilities").await.ok()["features"].take();
        assert_eq!(
            features
                .as_array()
                .unwrap()
                .contains(&json!("session_shell_command")),
            refusal.is_none()
        );

        let session = skillgate.admin.join(json!({})).await;
        let reply = run(&session, "touch ran").await;
        assert_eq!(
            skillgate.setup.path("workspace/ran").exists(),
            refusal.is_none()
        );
        if let Some((status, code)) = refusal {
            reply.refused(status, code);
            skillgate
                .admin
                .session("unknown")
                .as_client(Some("a b"))
                .post("/shell", json!({}))
                .await
                .refused(status, code);
        }
    }
}

#[tokio::test]
async fn the_variable_beats_the_file() {
    for (file, variable, status) in [("false", "1", 200), ("true", "false", 403)] {
        let setup = Setup::default().config(&format!(
            "enable_session_shell: {file}\nshell: {{ env: [PASSED, SET=1] }}"
        ));
        let mut command = setup.command(&["serve", "--token", "t"]);
        command.envs([
            ("SKILLGATE_ENABLE_SESSION_SHELL", variable),
            ("PASSED", "p"),
            ("OPENAI_API_KEY", "secret"),
        ]);
        let gateway = Service::start(command);
        let session = skillgate_e2e::Client::new(&gateway.url, Some("t"))
            .join(json!({}))
            .await;
        let reply = run(
            &session,
            r#"echo "$PASSED|$SET|$OPENAI_API_KEY|$SKILLGATE_PORT""#,
        )
        .await;
        assert_eq!(
            (reply.status, reply.body["output"].as_str()),
            (status, (status == 200).then_some("p|1||\n"))
        );
    }
}

async fn refusals_come_in_the_protocols_order(shape: Shape) {
    let skillgate = start(shape, "");
    let user = skillgate.admin.with_token(Some("a-user"));
    let session = user.join(json!({})).await;
    let unknown = user.session("unknown");
    let id = Some(session.client_id());
    run(&unknown.as_client(Some("a b")), " ")
        .await
        .refused(400, "invalid_client_id");
    Reply::to(unknown.request(reqwest::Method::POST, "/shell").body("{"))
        .await
        .refused(400, "invalid_json");
    let reply = run(&unknown, " ").await;
    assert_eq!(reply.body["errorKind"], "client_id_required");
    reply.refused(403, "client_id_required");
    run(&unknown.as_client(id), " ")
        .await
        .refused(400, "invalid_request");
    run(&unknown.as_client(id), "true")
        .await
        .refused(404, "session_not_found");
    run(&user.open(json!({})).await.as_client(id), "true")
        .await
        .refused(400, "invalid_client_id");
    run(&skillgate.admin.session(&session.id).as_client(id), "true")
        .await
        .refused(400, "invalid_client_id");

    run(
        &user
            .with_token(Some("a-agent"))
            .session(&session.id)
            .as_client(id),
        "true",
    )
    .await
    .refused(403, "forbidden");
    run(
        &user.with_token(None).session(&session.id).as_client(id),
        "true",
    )
    .await
    .refused(401, "unauthorized");
    run(&user.join(json!({ "external": true })).await, "true")
        .await
        .refused(400, "session_not_hosted");
    run(&session, "echo \0")
        .await
        .refused(400, "invalid_request");
    run(&session, &"x".repeat(200_000))
        .await
        .refused(400, "limit_exceeded");
}

async fn output_streams_in_whole_characters(shape: Shape) {
    let skillgate = start(shape, "");
    let session = skillgate.admin.join(json!({})).await;
    let (_replica, other) = skillgate.another_gateway();
    let mut events = other.session(&session.id).watch(None).await;
    // It stops inside a character until the test has seen what came before.
    let command = r"printf 'a\342\202'; until [[ -e go ]]; do sleep 0.02; done; printf '\254'; echo b >&2; cat; printf '\377'; exit 3";
    let watching = async {
        let started = events.frame().await.unwrap();
        let data = json!({ "sessionId": session.id, "command": command, "cwd": skillgate.setup.path("workspace") });
        assert_eq!(
            (&started["data"], &started["originatorClientId"]),
            (&data, &json!(session.client_id()))
        );
        assert_eq!(next_output(&mut events).await, "a");
        skillgate.setup.write("workspace/go", "");
        events.through("user_shell_result").await
    };
    let (reply, rest) = tokio::join!(run(&session, command), watching);
    assert_eq!(
        reply.ok(),
        json!({ "exitCode": 3, "output": "a€b\n\u{fffd}", "aborted": false })
    );
    let streamed: String = rest
        .iter()
        .filter_map(|frame| frame["data"]["update"]["output"].as_str())
        .collect();
    assert_eq!(streamed, "€b\n\u{fffd}");
    assert_eq!(
        rest.last().unwrap()["data"],
        json!({ "sessionId": session.id, "exitCode": 3, "signal": null, "aborted": false })
    );

    assert_eq!(
        run(&session, "kill -9 $$").await.ok(),
        json!({ "exitCode": null, "output": "", "aborted": false })
    );
    assert_eq!(events.next("user_shell_result").await["signal"], 9);
    assert_eq!(
        run(&session, "yes €€€ | head -n 300000").await.ok()["output"],
        "€€€\n".repeat(300_000)
    );
}

async fn only_a_deny_rule_stops_a_typed_command(shape: Shape) {
    let config = "permissions: { ask: ['Bash(touch *)'], deny: ['Bash(mkdir *)', 'Read(secret)'] }\n\
                  agents: { main: {}, reader: { readonly: true } }";
    let skillgate = start(shape, config);
    skillgate.setup.write("workspace/secret", "s");
    std::os::unix::fs::symlink("secret", skillgate.setup.path("workspace/link")).unwrap();
    let newest =
        async || skillgate.admin.get("/decisions?limit=1").await.ok()["decisions"][0].take();
    for settings in [
        json!({}),
        json!({ "approvalMode": "dont-ask" }),
        json!({ "approvalMode": "plan" }),
        json!({ "agent": "reader" }),
    ] {
        let session = skillgate.admin.join(settings).await;
        assert_eq!(run(&session, "touch a").await.ok()["exitCode"], 0);
        let record = newest().await;
        assert_eq!(
            json!([
                record["decision"],
                record["approver"],
                record["actions"][0]["text"]
            ]),
            json!(["allow", "admin", "touch a"])
        );
        for command in [
            "true; mkdir made",
            "$(echo mkdir) made",
            "bash -c 'mkdir made'",
            "cat < link",
        ] {
            run(&session, command)
                .await
                .refused(403, "denied_by_policy");
            assert_eq!(newest().await["decision"], "deny");
        }
    }
    assert!(!skillgate.setup.path("workspace/made").exists());
}

async fn time_and_output_are_limited(shape: Shape) {
    let skillgate = start(shape, "shell: { timeout: 3s, max_output_bytes: 100001 }");
    let session = skillgate.admin.join(json!({})).await;
    let endless = run(&session, "yes €").await.ok();
    assert_eq!(
        endless,
        json!({ "exitCode": null, "output": "€\n".repeat(25_000), "aborted": true, "abortReason": "output_limit" })
    );
    assert_eq!(
        run(&session, "head -c 100001 /dev/zero").await.ok()["aborted"],
        false
    );

    let slow = run(&session, STUBBORN).await.ok();
    assert_eq!(
        json!([slow["exitCode"], slow["aborted"], slow["abortReason"]]),
        json!([null, true, "timeout"])
    );
    assert_ends(&slow["output"]).await;
    let left_behind = run(&session, "sleep 600 & echo $!").await.ok();
    assert_eq!(left_behind["exitCode"], 0);
    assert_ends(&left_behind["output"]).await;
}

async fn the_group_ends_with_the_request_or_the_session(shape: Shape) {
    let skillgate = start(shape, "shell: { max_per_session: 1, max_concurrent: 2 }");
    let admin = &skillgate.admin;
    let (_replica, other) = skillgate.another_gateway();
    let begin = async || {
        let session = admin.join(json!({ "sessionScope": "thread" })).await;
        let mut events = session.watch(None).await;
        let caller = session.clone();
        let request = tokio::spawn(async move { run(&caller, STUBBORN).await });
        let process = next_output(&mut events).await;
        (session, events, request, process)
    };
    let (left, mut events, request, process) = begin().await;
    let (closed, _, closed_request, closed_process) = begin().await;
    for (session, scope) in [
        (&left, "session"),
        (&admin.join(json!({})).await, "gateway"),
    ] {
        let reply = run(session, "true").await;
        assert_eq!(reply.body["scope"], scope);
        reply.refused(503, "shell_limit_exceeded");
    }

    request.abort();
    assert_eq!(events.next("user_shell_result").await["aborted"], true);
    assert_ends(&process).await;
    eventually("its place is free", || async {
        run(&left, "true").await.status == 200
    })
    .await;

    other.session(&closed.id).delete("").await.ok();
    assert_eq!(closed_request.await.unwrap().ok()["aborted"], true);
    assert_ends(&closed_process).await;
}
