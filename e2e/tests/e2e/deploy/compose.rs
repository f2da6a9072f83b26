//! `docker-compose.yml`, as Compose renders it.

use std::{fs, process::Command};

use serde_json::{Value, json};
use skillgate_e2e::{Client, Setup};

use super::{
    containers::{Container, Network, items, words},
    outcome, output, program, smoke,
};

/// With every character that a URL, a shell or Compose could misread.
pub const TOKEN: &str = r#"a/b+c=@#"'\$d"#;

fn compose(variables: &[(&str, &str)]) -> Command {
    let mut command = program("docker-compose");
    command
        .args(["--env-file", "/dev/null", "config", "--format", "json"])
        .envs(variables.iter().copied());
    command
}

pub fn services(variables: &[(&str, &str)]) -> Value {
    // Its output is a compose file again, in which a dollar sign is doubled.
    serde_json::from_str::<Value>(&output(&mut compose(variables)).replace("$$", "$")).unwrap()["services"].take()
}

pub fn container(name: &str, service: &Value, scratch: &Setup) -> Container {
    let mount = |volume: &Value| {
        let source = scratch.path(volume["source"].as_str().unwrap());
        if volume["type"] == "volume" {
            fs::create_dir_all(&source).unwrap();
        }
        (volume["target"].as_str().unwrap().to_owned(), source)
    };
    let entry_point = service.get("build").map(|_| "skillgate".to_owned());
    let variables = service["environment"].as_object().unwrap().iter();
    Container {
        host: name.to_owned(),
        command: entry_point
            .into_iter()
            .chain(words(&service["command"]))
            .collect(),
        variables: variables
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
            .collect(),
        mounts: items(&service["volumes"]).map(mount).collect(),
        health_check: words(&service["healthcheck"]["test"]).split_off(1),
    }
}

#[tokio::test]
async fn its_services_do_the_main_job() {
    let services = services(&[
        ("SKILLGATE_TOKEN", TOKEN),
        ("SKILLGATE_WORKSPACE", "./docs/examples/workspace"),
    ]);
    let scratch = Setup::default();
    let order = ["redis", "policy", "skills", "gateway"];
    assert_eq!(services.as_object().unwrap().len(), order.len());
    for (name, earlier) in order.iter().skip(1).zip(order) {
        assert_eq!(
            services[name]["depends_on"][earlier]["condition"], "service_healthy",
            "{name}"
        );
    }
    let network = Network::start(
        &order.map(|name| container(name, &services[name], &scratch)),
        &scratch,
    )
    .await;

    let url = network.url("gateway", &services["gateway"]["ports"][0]["target"]);
    smoke(&url, TOKEN).await.unwrap();
    let session = Client::new(&url, Some(TOKEN)).open(json!({})).await;
    session.invoke("grant-touch", "user").await.ok();
    assert_eq!(
        [
            session.decide("touch a").await,
            session.decide("touch a.key").await
        ],
        ["allow", "deny"]
    );

    let scraped = fs::read_to_string(skillgate_e2e::repository(
        "deploy/prometheus/prometheus.yml",
    ))
    .unwrap();
    let scraped = &serde_saphyr::from_str::<Value>(&scraped).unwrap()["scrape_configs"][0]["dns_sd_configs"]
        [0];
    for name in words(&scraped["names"]) {
        network.assert_serves_metrics(&name, &scraped["port"]).await;
    }
}

#[test]
fn it_publishes_only_on_loopback_and_holds_no_secret() {
    let (succeeded, _, refusal) = outcome(&mut compose(&[]));
    assert!(
        !succeeded && refusal.contains("SKILLGATE_TOKEN"),
        "{refusal}"
    );

    let plain = services(&[("SKILLGATE_TOKEN", "one")]);
    let observed = services(&[
        ("SKILLGATE_TOKEN", "two"),
        ("COMPOSE_PROFILES", "telemetry"),
    ]);
    for secret in ["SKILLGATE_SERVICE_TOKEN", "SKILLGATE_REDIS_PASSWORD"] {
        assert_ne!(
            plain["policy"]["environment"][secret],
            observed["policy"]["environment"][secret]
        );
    }
    for (services, expected) in [
        (&plain, &["gateway"][..]),
        (&observed, &["gateway", "jaeger", "prometheus"]),
    ] {
        let published = services
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, service)| service.get("ports").is_some());
        assert_eq!(
            published
                .clone()
                .map(|(name, _)| name.as_str())
                .collect::<Vec<_>>(),
            expected
        );
        assert!(
            published
                .flat_map(|(_, service)| items(&service["ports"]))
                .all(|port| port["host_ip"] == "127.0.0.1")
        );
    }
    assert_eq!(
        observed["skills"]["environment"]["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"],
        "http://jaeger:4317"
    );
}

#[test]
fn every_service_has_limits_and_a_log_that_is_rotated() {
    let services = services(&[
        ("SKILLGATE_TOKEN", "t"),
        ("COMPOSE_PROFILES", "telemetry,archive"),
    ]);
    for (name, service) in services.as_object().unwrap() {
        assert!(
            service["mem_limit"].is_string()
                && service["logging"]["options"]["max-size"].is_string(),
            "{name}"
        );
    }
    assert!(
        words(&services["redis"]["command"])
            .join(" ")
            .contains("--maxmemory 512mb")
    );
}
