//! Replaying the log under other rules.

use super::*;

const NOW: &str = "permissions: { allow: ['Bash(git *)', 'Bash(npm run test *)', 'Edit(src/**)'], ask: ['Bash(git push *)'] }";
const CANDIDATE: &str = "
permissions: { allow: ['Bash(git *)', 'Bash(cargo *)', 'WebFetch(domain:docs.rs)'], deny: ['Read(*.pem)', 'Bash(git push --force *)'] }
policies:
  - { name: pay, when: { remote: github.com/acme/pay*, groups: payments }, permissions: { deny: ['Edit(src/ledger/**)'] } }
  - { name: trial, shadow: true, permissions: { deny: ['Bash(git log *)'] } }
";

fn calls() -> Vec<Value> {
    let shell = [
        "git log",
        "git push",
        "git push -f origin",
        "npm run test -- a",
        "cargo build && git status",
        "cat a.pem | wc",
        "cd sub; make",
    ];
    let mut calls =
        Vec::from(shell.map(
            |line| json!({ "tool": "Bash", "input": { "command": line, "description": "a" } }),
        ));
    calls.extend([
        json!({ "tool": "exec_command", "input": { "cmd": "cat key.pem", "workdir": "sub" } }),
        json!({ "tool": "Edit", "input": { "file_path": "ledger/a.rs", "new_string": "contents" }, "cwd": "/ws/app/src" }),
        json!({ "tool": "apply_patch", "input": { "patch": "*** Begin Patch\n*** Add File: src/ledger/b.rs\n+contents\n" } }),
        json!({ "tool": "Read", "input": { "file_path": "link" }, "resolvedPaths": { "link": "/ws/app/a.pem" } }),
        json!({ "tool": "WebFetch", "input": { "url": "https://docs.rs/a", "prompt": "contents" } }),
        json!({ "tool": "mcp__files__read", "input": { "path": "a.pem", "note": "contents" } }),
    ]);
    calls
}

/// The id and the decision of each call, in three kinds of session.
async fn play(skillgate: &Deployment) -> Vec<(Value, Value)> {
    let mut answers = Vec::new();
    for (name, mode, rules) in [
        ("ann", "default", json!({})),
        ("bob", "auto-edit", json!({ "allow": ["Bash(npm *)"] })),
        ("ann", "dont-ask", json!({})),
    ] {
        let settings = json!({ "external": true, "cwd": "/ws/app", "remote": PAY, "approvalMode": mode, "rules": rules });
        let session = person(skillgate, name).open(settings).await;
        let results = session
            .post("/check-batch", json!({ "calls": calls() }))
            .await
            .ok();
        answers.extend(
            results["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (it["decisionId"].clone(), it["decision"].clone())),
        );
    }
    answers
}

fn replay(skillgate: &Deployment, file: &str, flags: &[&str]) -> Value {
    skillgate.setup.write("candidate.yaml", file);
    let (status, output) = command(
        skillgate,
        &[&["replay", "--config", "candidate.yaml", "--json"], flags].concat(),
    );
    assert_eq!(status, 0, "{output}");
    serde_json::from_str(&output).unwrap()
}

#[tokio::test]
async fn a_candidates_changes_are_those_of_really_checking_under_it() {
    let skillgate = start(NOW, Shape::Split);
    let before = play(&skillgate).await;
    let unchanged = replay(&skillgate, NOW, &[]);
    assert_eq!(
        [
            &unchanged["changed"],
            &unchanged["replayed"],
            &unchanged["inexact"]
        ],
        [&json!([]), &json!(before.len()), &json!(0)]
    );

    let after = play(&start(CANDIDATE, Shape::OneProcess)).await;
    let differing = before
        .iter()
        .zip(&after)
        .filter(|((_, was), (_, now))| was != now);
    let expected: Vec<_> = differing
        .map(|((id, was), (_, now))| json!([id, was, now]))
        .collect();
    let replayed = replay(&skillgate, CANDIDATE, &[]);
    let changed = replayed["changed"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(
            changed
                .iter()
                .map(|it| json!([it["decisionId"], it["was"], it["now"]]))
        ),
        expected
    );
    assert!(expected.len() > 15);
    let rule_of = |call: &str| &changed.iter().find(|it| it["call"] == call).unwrap()["rule"];
    assert_eq!(
        [rule_of("git push -f origin"), rule_of("npm run test -- a")],
        ["Bash(git push --force *)", "Bash(npm run test *)"]
    );
    let enforced = replay(&skillgate, CANDIDATE, &["--enforce-shadow"]);
    assert_eq!(
        enforced["changed"].as_array().unwrap().len(),
        expected.len() + 3
    );

    let (_, text) = command(&skillgate, &["replay", "--config", "candidate.yaml"]);
    assert!(
        text.contains("allow → deny  Edit(src/ledger/**), of policy pay"),
        "{text}"
    );
    let page = skillgate
        .admin
        .request(reqwest::Method::GET, "/decisions?format=protobuf")
        .send()
        .await
        .unwrap();
    assert!(!String::from_utf8_lossy(&page.bytes().await.unwrap()).contains("contents"));
}

#[tokio::test]
async fn what_cannot_be_replayed_exactly_is_counted_apart() {
    let skillgate = start("", Shape::OneProcess);
    let session = session_in(&skillgate.admin, PAY).await;
    session.decide("mysql --password=hunter2").await;
    session
        .check("mcp__db__run", json!({ "sql": "drop table a" }))
        .await;
    skillgate.setup.write("workspace/a.pem", "");
    skillgate
        .admin
        .open(json!({}))
        .await
        .decide("grep -r a .")
        .await;
    let replayed = replay(
        &skillgate,
        "permissions: { deny: ['Bash(mysql *)', 'mcp__db__run:sql=drop*', 'Read(*.pem)'] }",
        &[],
    );
    assert_eq!(replayed["changed"], json!([]));
    assert_eq!(
        replayed["inexactBecause"],
        json!({ "masked": 1, "input": 1, "disk": 1 })
    );
}

#[tokio::test]
async fn a_file_of_rules_stands_for_the_stored_ones_beside_the_configured() {
    let skillgate = start("permissions: { allow: ['Bash(git *)'] }", Shape::OneProcess);
    skillgate
        .admin
        .put("/rules", json!({ "allow": ["Bash(make *)"] }))
        .await
        .ok();
    let session = session_in(&skillgate.admin, PAY).await;
    for line in ["git commit", "make"] {
        assert_eq!(session.decide(line).await, "allow");
    }
    for (flags, calls) in [
        (&[][..], &["make"][..]),
        (&["--replaces", "configured"], &["git commit"]),
        (&["--replaces", "all"], &["git commit", "make"]),
    ] {
        let replayed = replay(&skillgate, "permissions: {}", flags);
        assert_eq!(
            Vec::from_iter(
                replayed["changed"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["call"].as_str().unwrap())
            ),
            calls
        );
    }
}

#[tokio::test]
async fn suggest_reads_everybodys_prompts() {
    let skillgate = start("", Shape::OneProcess);
    for (name, line) in [("ann", "git commit -m a"), ("bob", "git commit -m b")] {
        let client = person(&skillgate, name);
        let session = session_in(&client, PAY).await;
        let call = json!({ "tool": "Bash", "input": { "command": line }, "wait": true });
        tokio::join!(session.post("/check", call), async {
            vote(&client, &open_request(&client).await, "proceed_once")
                .await
                .ok()
        });
    }
    let (_, text) = command(
        &skillgate,
        &["suggest", "--team", "--remote", "github.com/acme/*"],
    );
    assert!(
        text.contains("spared 2 of 2 prompts") && text.contains("Bash(git commit *)"),
        "{text}"
    );
}

#[tokio::test]
async fn declared_tools_guards_and_ceilings_give_no_false_result() {
    let skillgate = start("permissions: { deny: ['Bash(rm *)'] }", Shape::OneProcess);
    let (url, tools) = (
        &skillgate.gateway.url,
        json!([{ "name": "run_it", "kind": "shell" }]),
    );
    let opening = json!({ "external": true, "cwd": "/ws/app", "gatewayUrl": url, "tools": tools });
    let session = skillgate.admin.open(opening).await;
    session
        .check("run_it", json!({ "command": "terraform destroy" }))
        .await;
    session.decide(&format!("curl {url}/rules")).await;
    let child = session
        .post("/children", json!({ "allowedTools": ["Bash(git *)"] }))
        .await
        .ok();
    let child = skillgate
        .admin
        .session(child["childSessionId"].as_str().unwrap());
    child.decide("rm a").await;
    let candidate = "permissions: { allow: ['Bash(curl *)'], deny: ['Bash(terraform destroy *)'] }";
    let replayed = replay(&skillgate, candidate, &[]);
    let [changed] = &replayed["changed"].as_array().unwrap()[..] else {
        panic!("{replayed}")
    };
    assert_eq!(
        [&changed["call"], &changed["now"]],
        ["terraform destroy", "deny"]
    );
    assert_eq!(replayed["inexactBecause"], json!({ "session": 2 }));
}

#[tokio::test]
async fn a_command_that_was_refused_unread_is_not_kept() {
    let skillgate = start("", Shape::OneProcess);
    let opening = json!({ "external": true, "cwd": "/ws/app", "tools": [{ "name": "run_it", "kind": "shell" }] });
    let session = person(&skillgate, "ann").open(opening).await;
    let secret = "mysql --password=hunter2";
    for command in [json!({ "script": secret }), json!(["a", [secret]])] {
        session.check("Bash", json!({ "command": command })).await;
    }
    skillgate.admin.put("/blocks/subjects/ann", json!({})).await;
    session.check("run_it", json!({ "command": secret })).await;
    assert_eq!(records(&skillgate.admin, "decision=deny").await.len(), 3);
    let page = skillgate
        .admin
        .request(reqwest::Method::GET, "/decisions?format=protobuf");
    let page = page.send().await.unwrap().bytes().await.unwrap();
    assert!(!String::from_utf8_lossy(&page).contains("hunter2"));
}
