//! What one large request takes.

use reqwest::Method;
use skillgate_e2e::{AcpClient, Reply, eventually};

use super::*;

/// How a line starts, what it repeats and how it ends. A `№` counts the repeats.
const SHAPES: &[(&str, &str, &str)] = &[
    ("echo ", "a", ""),
    ("echo ", "a ", ""),
    ("", "a;", ""),
    ("", "a|", "a"),
    ("", "git log №;", ""),
    ("", "((1));", ""),
    ("", "a>b;", ""),
    ("echo ", "``", ""),
    ("echo ", "$(a)", ""),
    ("echo ", "$a ", ""),
    ("", "$(", ""),
    ("", "$(a <<E\n", ""),
    ("echo <<E\n", "$()", "\nE"),
    ("echo", " >№", ""),
    ("cat", " №", ""),
    ("cp -r", " №", ""),
    ("mv", " №", ""),
    ("grep -r --include={1..60} a", " №", ""),
    ("curl", " №", ""),
    ("find .", " -name №", ""),
    ("echo", " {1..999}", ""),
    ("echo a=", "~:", ""),
    ("grep -", "n", " a"),
    ("grep", " -n", " a"),
    ("", "cd №; cat a b c;", ""),
    ("for x in {1..999}; do ", "cat $x;", "done"),
    ("nice env nice env nice env nice env nice echo ", "a", ""),
    ("nice env nice env nice env nice env nice echo", " a", ""),
    ("npx -a -b -c -d x", " a", ""),
    ("sh -c 'sh -c \"", "a;", "\"'"),
];

fn line_of(&(start, repeated, end): &(&str, &str, &str)) -> String {
    let bytes = 2 * MIB - 100;
    if !repeated.contains('№') {
        return [start, &repeated.repeat(bytes / repeated.len()), end].concat();
    }
    let mut line = start.to_owned();
    while line.len() < bytes {
        line += &repeated.replace('№', &line.len().to_string());
    }
    line + end
}

#[tokio::test]
async fn a_line_of_2_mib_takes_under_64_mib_whatever_its_shape() {
    let mut taken = Vec::new();
    for shape in SHAPES {
        let skillgate = start(Shape::OneProcess, json!({}));
        let opening = json!({ "external": true, "cwd": "/app", "home": "/home/somebody" });
        let session = skillgate.admin.open(opening).await;
        session.decide("echo a | cat b").await;
        let before = skillgate.gateway.process.peak_mib();
        session.decide(&line_of(shape)).await;
        taken.push((skillgate.gateway.process.peak_mib() - before, shape));
    }
    taken.sort();
    println!("MiB: {taken:?}");
    assert!(taken.iter().all(|(mib, _)| *mib < 64), "{taken:?}");
}

#[tokio::test]
async fn many_long_lines_at_once_take_turns() {
    let skillgate = start(Shape::Split, json!({}));
    let flooder = external(&tenant(&skillgate, "acme")).await;
    let other = external(&tenant(&skillgate, "bolt")).await;
    let call = bash(&line_of(&("", "a;", ""))).to_string();
    let send = |_| Reply::to(flooder.request(Method::POST, "/check").body(call.clone()));
    let flood = futures::future::join_all((0..32).map(send));
    let small_checks = async {
        loop {
            assert_eq!(other.decide("echo a").await, "allow");
        }
    };
    let replies = tokio::select! {
        replies = flood => replies,
        () = small_checks => unreachable!(),
    };
    assert!(replies.iter().any(|reply| reply.status == 200));
    for reply in replies.into_iter().filter(|reply| reply.status != 200) {
        reply.refused(429, "tenant_limit_exceeded");
    }
    for policy in &skillgate.policies {
        let peak = policy.process.peak_mib();
        assert!(peak < 256, "{peak} MiB");
    }
}

/// `template`, with an array of zeros of this size in place of `"…"`.
fn dense(template: Value, mib: usize) -> String {
    let zeros = format!("[{}0]", "0,".repeat(mib * MIB / 2));
    template.to_string().replace("\"…\"", &zeros)
}

#[tokio::test]
async fn dense_json_is_not_built_into_a_tree_and_its_memory_goes_back() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let (admin, process) = (&skillgate.admin, &skillgate.gateway.process);
    let session = external(admin).await;
    let post = |client: &Client, path, body| {
        let request = client.request(Method::POST, path);
        Reply::to(
            request
                .header("content-type", "application/json")
                .body(body),
        )
    };
    let mut socket = AcpClient::websocket(admin).await;
    let before = process.resident_mib();

    let call = json!({ "tool": "mcp__db__insert", "input": { "rows": "…" } });
    let verdict = post(&session, "/check", dense(call, 9)).await.ok();
    assert_eq!(verdict["decision"], "allow");

    let hook = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/app", "tool_name": "Bash",
        "tool_input": { "rows": "…", "command": "rm a" }, "tool_response": "…",
        "skillgate": { "root": "/app", "settings": [], "projectSkills": [] },
    });
    let answer = post(admin, "/hooks/claude-code", dense(hook, 23))
        .await
        .ok();
    assert!(answer.to_string().contains("Bash(rm *)"), "{answer}");

    // These must be trees, so they are refused.
    let message = json!({ "jsonrpc": "2.0", "id": 77, "method": "ping", "params": { "a": "…" } });
    let message = dense(message, 9);
    for (client, path) in [(&*session, "/mcp"), (admin, "/acp"), (admin, "/session")] {
        let reply = post(client, path, message.clone()).await;
        assert!(reply.refused(400, "limit_exceeded").contains("JSON values"));
    }
    socket.send_text(&message).await;
    let refusal = socket.answer(77).await.unwrap_err();
    assert_eq!(refusal["data"]["errorKind"], "limit_exceeded");
    drop(socket);

    let grown = process.peak_mib() - before;
    assert!(grown < 128, "{grown} MiB");
    eventually("the memory goes back", || async {
        process.resident_mib() < before + 32
    })
    .await;
}

#[tokio::test]
async fn a_batch_of_short_calls_cannot_have_an_endless_answer() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let session = external(&skillgate.admin).await;
    let line = format!(
        "for x in {{1..250}}; do make \"$x\" {}; done",
        "a".repeat(1_000)
    );
    let batch = json!({ "calls": vec![bash(&line); 1_000] });
    let reply = session.post("/check-batch", batch).await;
    assert!(
        reply
            .refused(400, "limit_exceeded")
            .contains("split the batch")
    );
}
