//! The copy of the log on standard output.

use std::process::Stdio;

use serde_json::{Value, json};
use skillgate_e2e::{Client, PATIENCE, Setup};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
    time::timeout,
};

use super::records;

/// A server whose standard output is a pipe that is read only as far as the test reads it.
struct Piped {
    server: Child,
    output: Lines<BufReader<ChildStdout>>,
    client: Client,
}

impl Piped {
    async fn start(setup: &Setup, flags: &[&str]) -> Self {
        let mut command = tokio::process::Command::from(setup.command(&["serve", "--port", "0"]));
        command
            .args(flags)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut server = command.spawn().unwrap();
        let mut errors = BufReader::new(server.stderr.take().unwrap()).lines();
        let url = loop {
            let line = timeout(PATIENCE, errors.next_line())
                .await
                .unwrap()
                .unwrap()
                .expect("the banner");
            if let Some((_, url)) = line.split_once("listening on ") {
                break url.to_owned();
            }
        };
        tokio::spawn(async move { while let Ok(Some(_)) = errors.next_line().await {} });
        let output = BufReader::new(server.stdout.take().unwrap()).lines();
        Self {
            server,
            output,
            client: Client::new(&url, None),
        }
    }

    async fn line(&mut self) -> Option<Value> {
        let line = timeout(PATIENCE, self.output.next_line())
            .await
            .unwrap()
            .unwrap()?;
        assert!(!line.contains(['\u{1b}', '\u{202e}']), "{line:?}");
        Some(serde_json::from_str(&line).unwrap())
    }
}

#[tokio::test]
async fn standard_output_has_the_records_and_nothing_else() {
    let setup = Setup::default().config("decision_log: { stdout: true }");
    let mut piped = Piped::start(&setup, &[]).await;
    let session = piped.client.open(json!({ "approvalMode": "plan" })).await;
    session
        .post("/grants", json!({ "rules": ["Bash(make)"] }))
        .await
        .ok();
    session
        .decide("TOKEN=hunter2 make '\u{1b}[2J\u{202e}\n'")
        .await;
    let stored = records(&piped.client, "kind=all").await;
    let id = piped.server.id().unwrap().to_string();
    assert!(
        std::process::Command::new("sh")
            .args(["-c", r#"kill "$0""#, &id])
            .status()
            .unwrap()
            .success()
    );

    assert_eq!(stored.len(), 3);
    for mut record in stored {
        let line = piped.line().await.unwrap();
        record.as_object_mut().unwrap().remove("position");
        record["tenant"] = json!("default");
        record["decidedAt"] = json!(line["decidedAt"].as_str().unwrap());
        assert_eq!(line, record);
    }
    assert_eq!(piped.line().await, None);
}

#[tokio::test]
async fn a_stalled_reader_delays_no_check_and_learns_what_it_missed() {
    let setup = Setup::default();
    let mut piped = Piped::start(&setup, &["--decision-log-stdout"]).await;
    let session = piped.client.open(json!({})).await;
    // Each record has about 3 KiB, so together they are more than the mirror holds.
    let call = json!({ "tool": "t".repeat(1_000), "toolCallId": "i".repeat(1_000) });
    let batches = 6;
    let calls = vec![call; 1_000];
    for _ in 0..batches {
        session
            .post("/check-batch", json!({ "calls": calls }))
            .await
            .ok();
    }

    let mut shown = 0;
    let mut dropped = 0;
    while shown + dropped < batches * 1_000 {
        match piped.line().await.unwrap() {
            line if line["kind"] == "dropped" => dropped += line["count"].as_u64().unwrap(),
            _ => shown += 1,
        }
    }
    assert!(
        dropped > 0 && shown + dropped == batches * 1_000,
        "{shown} shown, {dropped} dropped"
    );
}
