//! Where a gateway listens for the others, and whom it lets in.

use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Process, RedisServer, Setup, eventually};
use skillgate_proto::gateway::v1::{ShellRequest, Target, host_service_client::HostServiceClient};
use tonic::Code;

use super::{Pair, admin, prompt, send};
use crate::service_tls::{OURS, certify};

#[tokio::test]
async fn a_call_needs_the_service_token_and_the_leases_id() {
    let mut pair = Pair::start(Setup::default().config("service_token: secret"));
    let (on_a, mut on_b, report) = pair.session_held_by_a().await;
    assert_eq!(on_b.say("REPORT").await.report()["pid"], report["pid"]);

    let url = pair.a.process.wait_for_line("  peers ").unwrap();
    let mut host = HostServiceClient::new(
        tonic::transport::Endpoint::new(url.trim().to_owned())
            .unwrap()
            .connect_lazy(),
    );
    let target = Target {
        caller: crate::grpc::admin(),
        session_id: on_a.id.clone(),
        lease_id: "unknown".into(),
    };
    let shell = ShellRequest {
        target: Some(target),
        client_id: on_a.client_id().into(),
        command: "touch ran".into(),
    };
    assert_eq!(
        host.shell(shell.clone()).await.unwrap_err().code(),
        Code::Unauthenticated
    );
    let mut signed = tonic::Request::new(shell);
    signed
        .metadata_mut()
        .insert("authorization", "Bearer secret".parse().unwrap());
    assert!(
        host.shell(signed)
            .await
            .unwrap()
            .into_inner()
            .refusal
            .unwrap()
            .not_holder
    );
    assert!(!pair.setup.path("workspace/ran").exists());
}

#[tokio::test]
async fn gateways_forward_over_mutual_tls() {
    let setup = Setup::default().config(OURS);
    certify(&setup, "ours", "gateway.test");
    let pair = Pair::start(setup);
    let (_, mut on_b, report) = pair.session_held_by_a().await;
    assert_eq!(on_b.say("REPORT").await.report()["pid"], report["pid"]);
}

#[tokio::test]
async fn a_living_holder_at_a_wrong_address_keeps_its_session() {
    let pair = Pair::start(Setup::default());
    // The port is this test's own on 127.0.0.1, so nothing listens at it on 127.0.0.2.
    let reserved = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://127.0.0.2:{}", reserved.local_addr().unwrap().port());
    let astray = pair.setup.gateway(&[
        "serve",
        "--redis",
        &pair.redis.url(),
        "--peer-url",
        &url,
        "--peer-port",
        "0",
    ]);
    let (on_a, mut on_b) = pair.session().await;
    let held = admin(&astray).session(&on_a.id);
    send(&held, "SAY busy\nWAIT").await;
    on_b.hear("busy").await;
    assert!(
        on_b.post("/prompt", prompt("a"))
            .await
            .refused(503, "unavailable")
            .contains("cannot be reached; the operator's log")
    );
    eventually("the operator is told", async || {
        pair.b.process.output().contains("`peer_url`")
    })
    .await;
    held.post("/cancel", json!({})).await.ok();
    assert_eq!(on_b.finish("cancel").await.end()["stopReason"], "cancelled");
}

#[test]
fn the_port_leaves_loopback_only_when_asked_and_protected() {
    let setup = Setup::default();
    let redis = RedisServer::start();
    let start = |hostname: &str, flags: &[&str]| {
        let mut command = setup.command(&[
            "serve",
            "--hostname",
            hostname,
            "--port",
            "0",
            "--token",
            ADMIN_TOKEN,
        ]);
        Process::spawn(command.args(["--redis", &redis.url()]).args(flags))
    };
    assert!(
        start("127.0.0.2", &[])
            .wait_for_line("  peers ")
            .unwrap()
            .contains("http://127.0.0.1:")
    );
    for (url, cause) in [
        ("http://gateway.test:4173", "--service-token"),
        ("gateway:4173", "http://HOST:PORT"),
    ] {
        let mut gateway = start("0.0.0.0", &["--peer-url", url]);
        assert_eq!(gateway.wait_for_exit().code(), Some(2));
        assert!(
            gateway.output().contains("peer_url") && gateway.output().contains(cause),
            "{}",
            gateway.output()
        );
    }
}
