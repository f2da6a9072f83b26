//! The two protocols of OTLP, and its certificates.

use serde_json::json;
use skillgate_e2e::{Authority, Collector, Shape, eventually};

use super::exporting_to;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn both_protocols_show_the_client_certificate() {
    let authority = Authority::default();
    let own = authority.issue("skillgate");
    for protocol in ["grpc", "http/protobuf"] {
        let collector = Collector::start(protocol).await;
        let collector = collector.behind_mutual_tls(&authority).await;
        let skillgate = exporting_to(&collector.url)
            .file("ca.pem", authority.pem())
            .file("own.pem", &own.cert)
            .file("own.key", &own.key)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem")
            .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "own.pem")
            .env("OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY", "own.key")
            .env("OTEL_EXPORTER_OTLP_METRICS_CLIENT_KEY", "own.key")
            .start(Shape::OneProcess);
        skillgate.admin.open(json!({})).await;
        eventually(protocol, || async {
            !collector.spans().is_empty() && collector.has_metric("skillgate", "skillgate.requests")
        })
        .await;
    }
}

#[tokio::test]
async fn a_client_certificate_without_its_key_is_reported() {
    let authority = Authority::default();
    let collector = Collector::start("grpc").await;
    let collector = collector.behind_mutual_tls(&authority).await;
    let skillgate = exporting_to(&collector.url)
        .file("own.pem", authority.issue("skillgate").cert)
        .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "own.pem")
        .start(Shape::OneProcess);
    let output = skillgate.gateway.process.output();
    assert!(output.contains("OTEL_EXPORTER_OTLP_CLIENT_KEY"), "{output}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn what_is_queued_is_sent_over_http_at_exit() {
    let collector = Collector::start("http/protobuf").await;
    let mut skillgate = exporting_to(&collector.url)
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
        .start(Shape::OneProcess);
    skillgate.admin.open(json!({})).await;
    skillgate.gateway.process.signal("TERM");
    assert!(skillgate.gateway.process.wait_for_exit().success());
    assert!(!collector.spans().is_empty());
}
