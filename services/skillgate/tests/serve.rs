//! `skillgate serve` refuses to start on bad input, and names the cause.

#![cfg(test)]

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Command, Stdio},
};

/// What `serve` printed as it refused.
fn refusal(config: &str, args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("skillgate.yaml"), config).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_skillgate"));
    let output = command
        .env_clear()
        .env("SKILLGATE_PORT", "0")
        .current_dir(&folder)
        .arg("serve")
        .args(args)
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), output.stdout.as_slice()),
        (Some(2), &b""[..])
    );
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn bad_settings_are_named() {
    let cases: [(&str, &[&str], &[&str]); 15] = [
        ("", &["--settings", "absent.json"], &["absent.json"]),
        (
            "",
            &["gateway", "--settings", "a.json"],
            &["--settings", "policy service"],
        ),
        ("permissions: [\n", &[], &["skillgate.yaml"]),
        (
            "allow_reads: true\npermisions: {}\n",
            &[],
            &["skillgate.yaml", "2", "permisions", "permissions"],
        ),
        (
            "permissions:\n  deny: ['Bash(rm *']\n",
            &["policy"],
            &["Bash(rm *"],
        ),
        ("", &["--config", "absent.yaml"], &["absent.yaml"]),
        ("", &["--workspace", "absent"], &["workspace", "absent"]),
        (
            "",
            &["--workspace", "skillgate.yaml"],
            &["workspace", "not a directory"],
        ),
        (
            "",
            &["--approval-mode", "yolo"],
            &["yolo", "max_approval_mode"],
        ),
        ("", &["--token", " "], &["token"]),
        (
            "",
            &["--allow-origin", "example.com"],
            &["example.com", "origin"],
        ),
        ("", &["--allow-origin", "*"], &["every origin", "--token"]),
        ("", &["--redis", "localhost"], &["Redis URL"]),
        (
            "",
            &["gateway", "--policy-url", "policy:4171"],
            &["policy", "http://HOST:PORT"],
        ),
        (
            "",
            &["--policy-url", "http://127.0.0.1:1"],
            &["serve gateway"],
        ),
    ];
    for (config, args, words) in cases {
        let message = refusal(config, args);
        assert!(
            words.iter().all(|word| message.contains(word)),
            "{args:?}: {message}"
        );
    }
}

#[test]
fn nothing_listens_to_the_network_without_a_credential() {
    assert!(refusal("", &["--hostname", "0.0.0.0"]).contains("--token"));
    for service in ["policy", "skills"] {
        assert!(
            refusal("", &[service, "--hostname", "0.0.0.0", "--token", "t"])
                .contains("--service-token")
        );
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let message = refusal("", &["--port", &port]);
    assert!(
        message.contains(&port) && message.contains("in use"),
        "{message}"
    );
}

#[test]
fn a_silent_redis_is_waited_for_and_named_without_its_password() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let folder = tempfile::tempdir().unwrap();
    let mut serve = Command::new(env!("CARGO_BIN_EXE_skillgate"))
        .env_clear()
        .current_dir(&folder)
        .args([
            "serve",
            "--port",
            "0",
            "--redis",
            &format!("redis://:hunter2@{address}"),
        ])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut log, mut message) = (BufReader::new(serve.stderr.take().unwrap()), String::new());
    while !message.contains("waiting for Redis") && log.read_line(&mut message).unwrap() > 0 {}
    serve.kill().unwrap();
    serve.wait().unwrap();
    assert!(
        message.contains("waiting for Redis")
            && message.contains(&address)
            && !message.contains("hunter2"),
        "{message}"
    );
}
