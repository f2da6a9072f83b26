//! The gateway's listener: TLS, and peers that stall.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::{Command, Output, Stdio},
};

use serde_json::{Value, json};
use skillgate_e2e::{
    ADMIN_TOKEN, AcpClient, Authority, Client, Deployment, PATIENCE, Setup, Shape, eventually,
    scripted_agent,
};

const HALF_A_HEADER: &[u8] = b"GET /health HTTP/1.1\r\nHost: local";
const HALF_A_HANDSHAKE: &[u8] = &[0x16, 3, 1, 2];

pub fn with_tls(name: &str) -> Setup {
    let authority = Authority::default();
    let issued = authority.issue(name);
    Setup::default()
        .config("tls: { cert: cert.pem, key: key.pem }")
        .file("ca.pem", authority.pem())
        .file("cert.pem", issued.cert)
        .file("key.pem", issued.key)
}

/// The status and the HTTP version that curl gets, if it trusts `ca`.
fn curl(gate: &Deployment, ca: &str, flags: &[&str]) -> String {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--noproxy",
        "*",
        "--output",
        "/dev/null",
        "--write-out",
        "%{http_code} %{http_version}",
    ]);
    curl.arg("--cacert")
        .arg(gate.setup.path(ca))
        .args(flags)
        .arg(format!("{}/ready", gate.gateway.url));
    String::from_utf8(curl.output().expect("curl; see scripts/setup").stdout).unwrap()
}

fn stall(gate: &Deployment, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(gate.gateway.url.split_once("://").unwrap().1).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

#[tokio::test]
async fn both_versions_of_http_are_served_past_stalled_handshakes() {
    let gate = with_tls("127.0.0.1").start(Shape::OneProcess);
    let stalled = [stall(&gate, b""), stall(&gate, HALF_A_HANDSHAKE)];
    assert_eq!(curl(&gate, "ca.pem", &["--http1.1"]), "200 1.1");
    assert_eq!(curl(&gate, "ca.pem", &["--http2"]), "200 2");
    assert_eq!(
        curl(
            &gate,
            "ca.pem",
            &["--http1.1", "--header", "Host: rebound.example"]
        ),
        "403 1.1"
    );
    for stream in stalled {
        stream.set_nonblocking(true).unwrap();
        assert!(
            stream.peek(&mut [0]).is_err(),
            "the others were served only after this one was dropped"
        );
    }
    let plain = Client::new(
        &gate.gateway.url.replace("https", "http"),
        Some(ADMIN_TOKEN),
    );
    assert!(
        plain
            .get("/sessions")
            .await
            .refused(400, "invalid_request")
            .contains("https://")
    );
}

#[tokio::test]
async fn the_commands_trust_a_private_authority_and_children_get_plain_loopback() {
    let gate = with_tls("127.0.0.1")
        .args(&["--agent", &scripted_agent()])
        .start(Shape::OneProcess);
    gate.setup.write("other.pem", Authority::default().pem());
    let command = |args: &[&str], ca: &str| {
        let mut command = gate.setup.command(args);
        command
            .args(["--url", &gate.gateway.url, "--token", ADMIN_TOKEN])
            .env("SSL_CERT_FILE", gate.setup.path(ca));
        command
    };

    let event = json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": gate.setup.path("workspace"),
                        "tool_name": "Bash", "tool_input": { "command": "touch a" } });
    gate.setup.write("event.json", event.to_string());
    for (ca, status, words) in [("ca.pem", 0, r#""ask""#), ("other.pem", 2, "certificate")] {
        let input = std::fs::File::open(gate.setup.path("event.json")).unwrap();
        let output = command(&["hook", "claude-code"], ca)
            .stdin(input)
            .output()
            .unwrap();
        assert!(
            output.status.code() == Some(status) && said(&output).contains(words),
            "{}",
            said(&output)
        );
    }

    let mut acp = AcpClient::spawn(command(&["acp"], "ca.pem"))
        .initialized()
        .await;
    let session = acp.open(&gate.setup.path("workspace")).await;
    let report: Value = serde_json::from_str(&acp.turn(&session, "REPORT").await).unwrap();
    let door = &report["session"]["mcpServers"][0];
    let url = door["url"]
        .as_str()
        .unwrap()
        .split_once("/session/")
        .unwrap()
        .0;
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let child = Client::new(
        url,
        door["headers"][0]["value"]
            .as_str()
            .unwrap()
            .strip_prefix("Bearer "),
    );
    assert_eq!(child.session(&session).decide("touch a").await, "ask");
    child
        .with_token(None)
        .get("/sessions")
        .await
        .refused(401, "unauthorized");
}

#[tokio::test]
async fn a_renewed_certificate_is_served_once_both_files_agree() {
    let mut gate = with_tls("127.0.0.1").start(Shape::OneProcess);
    let authority = Authority::default();
    let renewed = authority.issue("127.0.0.1");
    gate.setup.write("next.pem", authority.pem());

    gate.setup.write(
        "cert.pem",
        format!(
            "\u{feff}# renewed\r\n{}",
            renewed.cert.replace('\n', "\r\n")
        ),
    );
    gate.gateway
        .process
        .wait_for_line("is not the key of")
        .unwrap();
    assert_eq!(
        [curl(&gate, "ca.pem", &[]), curl(&gate, "next.pem", &[])],
        ["200 2", "000 0"]
    );

    gate.setup.write("key.pem", renewed.cert + &renewed.key);
    eventually("the new certificate is served", async || {
        curl(&gate, "next.pem", &[]) == "200 2"
    })
    .await;
    assert_eq!(curl(&gate, "ca.pem", &[]), "000 0");
}

#[test]
fn bad_files_are_named() {
    let other = Authority::default().issue("127.0.0.1");
    let setup = with_tls("127.0.0.1")
        .file("other.pem", &other.key)
        .file(
            "locked.pem",
            other.key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY"),
        )
        .file("cut.pem", &other.key[..100])
        .file("cert.der", [0x30, 0x82, 0xff])
        .file("empty.yaml", "")
        .file("half.yaml", "tls: { cert: cert.pem }");
    let cases: [(&[&str], &str); 9] = [
        (&["--tls-cert", "absent.pem"], "absent.pem: cannot be read"),
        (&["--tls-cert", "cert.der"], "expected a PEM file"),
        (&["--tls-cert", "key.pem"], "key.pem holds no certificate"),
        (&["--tls-key", "cert.pem"], "cert.pem holds no private key"),
        (&["--tls-key", "other.pem"], "other.pem is not the key of"),
        (&["--tls-key", "locked.pem"], "locked.pem is encrypted"),
        (&["--tls-key", "cut.pem"], "cut.pem is cut short"),
        (
            &["--config", "empty.yaml", "--tls-cert", "cert.pem"],
            "--tls-key",
        ),
        (&["--config", "half.yaml"], "key"),
    ];
    for (flags, words) in cases {
        let output = setup
            .command(&["serve", "--port", "0"])
            .args(flags)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let message = said(&output);
        assert!(
            output.status.code() == Some(2) && message.contains(words),
            "{flags:?}: {message}"
        );
        assert!(
            !message.contains(other.key.lines().nth(1).unwrap()),
            "{message}"
        );
    }
}

#[test]
fn a_peer_that_never_finishes_its_opening_is_dropped() {
    let plain = Setup::default().start(Shape::OneProcess);
    let secure = with_tls("127.0.0.1").start(Shape::OneProcess);
    let host = plain.gateway.url.strip_prefix("http://").unwrap();
    let request = format!("GET /health HTTP/1.1\r\nHost: {host}\r\n");
    let mut kept = stall(&plain, format!("{request}\r\n").as_bytes());

    for mut stream in [
        stall(&plain, b""),
        stall(&plain, HALF_A_HEADER),
        stall(&secure, HALF_A_HANDSHAKE),
    ] {
        assert_eq!(stream.read_to_end(&mut Vec::new()).unwrap(), 0);
    }
    kept.write_all(format!("{request}Connection: close\r\n\r\n").as_bytes())
        .unwrap();
    assert_eq!(
        std::io::read_to_string(kept)
            .unwrap()
            .matches("200 OK")
            .count(),
        2
    );
}

#[test]
fn half_an_opening_holds_no_shutdown() {
    let plain = [HALF_A_HEADER, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"];
    for (setup, openings) in [
        (with_tls("127.0.0.1"), [b"", HALF_A_HANDSHAKE]),
        (with_tls("127.0.0.1").config(""), plain),
    ] {
        let mut gate = setup.start(Shape::OneProcess);
        let _stalled = openings.map(|bytes| stall(&gate, bytes));
        assert!(curl(&gate, "ca.pem", &[]).starts_with("200"));
        gate.gateway.process.signal("TERM");
        assert!(gate.gateway.process.wait_for_exit().success());
        assert!(!gate.gateway.process.output().contains("still open"));
    }
}
