//! A check is guarded and answered alike however its path is spelled and its body is sent.

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{Client, Reply, Setup, Shape};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const LS: &str = r#"{"tool":"Bash","input":{"command":"ls"}}"#;

/// Without what differs between any two replies.
async fn reply_to(
    client: &Client,
    id: &str,
    header: Option<(&str, &str)>,
    body: &str,
) -> (u16, Vec<String>, Value) {
    let request = client
        .request(Method::POST, &format!("/session/{id}/check?a=b"))
        .body(body.to_owned());
    let mut reply = Reply::to(header.into_iter().fold(request, |request, (name, value)| {
        request.header(name, value)
    }))
    .await;
    reply.body.as_object_mut().unwrap().remove("decisionId");
    reply.headers.remove("date");
    let mut headers: Vec<_> = reply
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value:?}"))
        .collect();
    headers.sort();
    (reply.status, headers, reply.body)
}

#[tokio::test]
async fn a_check_gets_the_same_reply_however_its_session_is_spelled() {
    let skillgate = Setup::default().start(Shape::OneProcess);
    let admin = &skillgate.admin;
    admin
        .post(
            "/session",
            json!({ "sessionId": "s1", "rules": { "deny": ["Bash(rm *)"] } }),
        )
        .await
        .ok();
    let nobody = admin.with_token(None);
    let stranger = admin.with_token(Some("sgs_forged"));
    let marked = format!("\u{feff}{LS}\r\n");
    let huge = " ".repeat((10 << 20) + 1);
    let cases = [
        (admin, '1', None, LS, 200),
        (admin, '1', None, &marked, 200),
        (
            admin,
            '1',
            None,
            r#"{"tool":"Bash","input":{"command":"rm a"},"wait":true}"#,
            200,
        ),
        (admin, '2', None, LS, 404),
        (admin, '1', None, "", 400),
        (admin, '1', None, "{", 400),
        (admin, '1', None, r#"{"tool":"Bash","inptu":{}}"#, 400),
        (admin, '1', None, &huge, 413),
        (admin, '1', Some(("host", "rebound.example")), LS, 403),
        (
            admin,
            '1',
            Some(("origin", "https://elsewhere.example")),
            LS,
            403,
        ),
        (&nobody, '1', None, LS, 401),
        (&nobody, '1', None, "{", 401),
        (&stranger, '1', None, LS, 401),
    ];
    for (client, digit, header, body, status) in cases {
        let plain = reply_to(client, &format!("s{digit}"), header, body).await;
        assert_eq!(plain.0, status, "{plain:?}");
        assert_eq!(
            plain,
            reply_to(client, &format!("s%3{digit}"), header, body).await
        );
    }

    let page = admin
        .request(Method::GET, "/metrics")
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        page.contains("skillgate_requests_total{route=\"/session/{id}/check\",status=\"200\"} 6\n"),
        "{page}"
    );
    admin
        .get("/session/s1/check")
        .await
        .refused(405, "method_not_allowed");
    for path in [
        "/session/check",
        "/session/s1/x/check",
        "/session/s1/check/",
    ] {
        assert!(
            matches!(
                admin.post(path, json!({ "tool": "Read" })).await.status,
                404 | 405
            ),
            "{path}"
        );
    }
}

#[tokio::test]
async fn checks_are_answered_in_pieces_in_chunks_and_back_to_back() {
    let skillgate = Setup::default().start(Shape::OneProcess);
    let address = skillgate.gateway.url.trim_start_matches("http://");
    let id = skillgate.admin.open(json!({})).await.id;
    let token = skillgate_e2e::ADMIN_TOKEN;
    let head = format!(
        "POST /session/{id}/check HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n"
    );
    let whole = format!("{head}Content-Length: {}\r\n\r\n{LS}", LS.len());
    let chunks: String = LS
        .chars()
        .map(|character| format!("1\r\n{character}\r\n"))
        .collect();
    let last = format!(
        "{head}Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\nA-Trailer: 1\r\n\r\n"
    );

    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    for byte in whole.bytes() {
        stream.write_u8(byte).await.unwrap();
    }
    stream
        .write_all((whole.repeat(200) + &last).as_bytes())
        .await
        .unwrap();
    let mut replies = String::new();
    tokio::time::timeout(skillgate_e2e::PATIENCE, stream.read_to_string(&mut replies))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        replies.matches(r#"{"decision":"allow""#).count(),
        202,
        "{replies}"
    );
}
