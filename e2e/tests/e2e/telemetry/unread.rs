//! A log that nobody reads, and one that says the same again and again.

use std::{
    io::Write,
    net::TcpListener,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
};

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{Client, PATIENCE, RedisServer, Setup, Shape, eventually};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use crate::skill_sources::manifest;

/// A server on Redis whose standard error is a pipe.
async fn piped(setup: &Setup, redis: &RedisServer) -> (Child, Client) {
    let serve = setup.command(&["serve", "--port", "0", "--redis", &redis.url()]);
    let mut server = Command::from(serve)
        .env("SKILLGATE_LOG_FORMAT", "json")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut banner = BufReader::new(server.stdout.take().unwrap()).lines();
    let line = banner.next_line().await.unwrap().unwrap();
    let client = Client::new(line.split_once("listening on ").unwrap().1, None);
    (server, client)
}

fn terminate(server: &Child) {
    let id = server.id().unwrap().to_string();
    let mut kill = std::process::Command::new("sh");
    let status = kill.args(["-c", r#"kill "$0""#, &id]).status();
    assert!(status.unwrap().success());
}

/// Each line differs, so none is folded, and they are more than a pipe holds.
async fn fill_the_pipe(client: &Client) {
    for number in 0..400 {
        let skill = json!({ "content": manifest("") });
        client.put(&format!("/skills/s{number}"), skill).await.ok();
    }
}

#[tokio::test]
async fn a_server_answers_and_stops_while_nobody_reads_its_log() {
    let (setup, mut redis) = (Setup::default(), RedisServer::start());
    let (mut server, client) = piped(&setup, &redis).await;
    let session = client.open(json!({})).await;
    fill_the_pipe(&client).await;
    redis.process.kill();
    for _ in 0..600 {
        assert_eq!(session.try_command("make").await.status, 503);
    }
    client.get("/health").await.ok();
    terminate(&server);
    let status = timeout(PATIENCE, server.wait()).await.unwrap();
    assert!(status.unwrap().success());
}

#[tokio::test]
async fn a_server_starts_on_streams_that_are_full_already() {
    let (mut full, _unread) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(&[0; 1024]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
    let port = free.unwrap().port().to_string();
    // The rule gets a warning at the start.
    let setup = Setup::default().config("permissions: { deny: [Bsah] }");
    let _server = Command::from(setup.command(&["serve", "--port", &port]))
        .stdout(OwnedFd::from(full.try_clone().unwrap()))
        .stderr(OwnedFd::from(full))
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let client = Client::new(&format!("http://127.0.0.1:{port}"), None);
    eventually("the server answers", || async {
        let reply = client.request(Method::GET, "/health").send().await;
        reply.is_ok_and(|reply| reply.status() == 200)
    })
    .await;
}

#[tokio::test]
async fn a_reader_that_comes_back_learns_how_many_lines_it_missed() {
    // A toolset's lines are shown at this level, and are never folded.
    let noise = "for (let i = 0; i < 3000; i++) console.error('x'.repeat(2000))";
    let config = json!({
        "toolsets": { "loud": { "command": "node", "args": ["-e", noise] } },
        "agents": { "main": { "toolsets": ["loud"] } },
    });
    let setup = Setup::default()
        .config(&config.to_string())
        .env("SKILLGATE_LOG", "info,toolset_stderr=debug");
    let redis = RedisServer::start();
    let (mut server, client) = piped(&setup, &redis).await;
    client.open(json!({})).await.get("/tools").await.ok();

    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
    let (mut shown, mut dropped) = (0, 0);
    while shown + dropped < 3000 {
        let line = timeout(PATIENCE, lines.next_line()).await.unwrap();
        let line: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap_or_default();
        shown += u64::from(line["target"] == "toolset_stderr");
        dropped += line["lines"].as_u64().unwrap_or(0);
    }
    assert!(shown > 0 && dropped > 0, "{shown} and {dropped}");
}

#[tokio::test]
async fn repeats_are_folded_and_counted_by_the_exit() {
    let mut gate = Setup::default()
        .env("SKILLGATE_LOG_FORMAT", "json")
        .start(Shape::OneProcess);
    for _ in 0..300 {
        let skill = json!({ "content": manifest("") });
        gate.admin.put("/skills/same", skill).await.ok();
    }
    gate.gateway.process.signal("TERM");
    assert!(gate.gateway.process.wait_for_exit().success());

    let output = gate.gateway.process.output();
    let lines = output.lines().filter(|line| line.contains("same"));
    let lines: Vec<Value> = lines.filter_map(|it| it.parse().ok()).collect();
    let stands_for = |line: &Value| line["repeats"].as_u64().unwrap_or(1);
    assert_eq!(lines.iter().map(stands_for).sum::<u64>(), 300, "{output}");
    assert!(lines.len() < 300, "{output}");
}
