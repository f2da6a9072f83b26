//! Legal load, from a tenant or from nobody, takes only so much of a process. Linux reports its memory.
#![cfg(target_os = "linux")]

mod large_input;
mod shares;
mod strangers;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{Client, Deployment, PATIENCE, Session, Setup, Shape};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

const MIB: usize = 1 << 20;
const TENANTS: [&str; 3] = ["acme", "bolt", "core"];

/// Each of [`TENANTS`] has an admin, whose token is the tenant's name.
fn start(shape: Shape, limits: Value) -> Deployment {
    let tenant = |name: &str| {
        let sha256 = hex::encode(Sha256::digest(name));
        let tokens = json!([{ "subject": "ann", "role": "admin", "sha256": sha256 }]);
        let entry = json!({ "workspace": name, "tokens": tokens, "limits": limits });
        (name.to_owned(), entry)
    };
    let config = json!({
        "sandbox": "off",
        "permissions": { "allow": ["Bash(echo *)", "mcp__db"], "deny": ["Bash(rm *)", "Read(**/*.pem)"] },
        "tenants": Value::from_iter(TENANTS.map(tenant)),
    });
    let setup = Setup::default().config(&config.to_string());
    for name in TENANTS {
        setup.write(&format!("{name}/file"), "");
    }
    setup.args(&["--enable-session-shell"]).start(shape)
}

fn tenant(skillgate: &Deployment, name: &str) -> Client {
    skillgate.admin.with_token(Some(name))
}

async fn external(client: &Client) -> Session {
    client
        .open(json!({ "external": true, "cwd": "/app" }))
        .await
}

fn bash(command: &str) -> Value {
    json!({ "tool": "Bash", "input": { "command": command } })
}

/// Sends only the head of a request, such as `POST /session`, with a body of `length` to come.
async fn begin(url: &str, token: &str, request: &str, length: usize) -> TcpStream {
    begin_with(url, token, request, &format!("Content-Length: {length}")).await
}

async fn begin_with(url: &str, token: &str, request: &str, header: &str) -> TcpStream {
    let host = url.trim_start_matches("http://");
    let mut stream = TcpStream::connect(host).await.unwrap();
    let head = format!(
        "{request} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n{header}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

/// Reads little more than the first line of the answer.
async fn status(stream: &mut TcpStream) -> u16 {
    let mut line = String::new();
    let mut reader = BufReader::with_capacity(1, stream);
    let reading = timeout(PATIENCE, reader.read_line(&mut line));
    reading.await.unwrap().unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}
