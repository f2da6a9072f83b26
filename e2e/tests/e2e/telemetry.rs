//! Traces, metrics and logs, from the real processes.

mod exporters;
mod unread;

use std::{
    collections::BTreeSet,
    io::Write,
    process::{Command, Stdio},
};

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{Client, Collector, Reply, Session, Setup, Shape, Span, eventually};

const CALLER_SPAN: &str = "00f067aa0ba902b7";
const INVOKE_TRACE: &str = "11111111111111111111111111111111";
const CHECK_TRACES: [&str; 3] = [
    "22222222222222222222222222222222",
    "33333333333333333333333333333333",
    "44444444444444444444444444444444",
];

fn with_skill() -> Setup {
    Setup::default().skill("grant-touch", "allowed-tools: Bash(touch *)")
}

fn exporting_to(url: &str) -> Setup {
    with_skill()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        .env("OTEL_BSP_SCHEDULE_DELAY", "50")
        .env("OTEL_METRIC_EXPORT_INTERVAL", "200")
}

async fn post_in(trace: &str, session: &Session, path: &str, body: Value) -> Reply {
    let request = session
        .request(Method::POST, path)
        .header("traceparent", format!("00-{trace}-{CALLER_SPAN}-01"));
    Reply::to(request.json(&body)).await
}

fn touch() -> Value {
    json!({ "tool": "Bash", "input": { "command": "touch private-name" } })
}

/// For each span of the trace whose ancestors have all arrived, the way to it from the caller's
/// span.
fn paths(spans: &[Span], trace: &str, parent: &str) -> Vec<String> {
    let children = spans
        .iter()
        .filter(|span| span.trace == trace && span.parent == parent);
    let with_descendants = |span: &Span| {
        let step = format!("{}: {}", span.service, span.name);
        let below: Vec<_> = paths(spans, trace, &span.id)
            .iter()
            .map(|path| format!("{step} > {path}"))
            .collect();
        below.into_iter().chain([step])
    };
    children.flat_map(with_descendants).collect()
}

async fn expect_path(collector: &Collector, trace: &str, steps: &[&str]) {
    let wanted = steps.join(" > ");
    let arrived = || paths(&collector.spans(), trace, CALLER_SPAN);
    let started = std::time::Instant::now();
    while !arrived().contains(&wanted) {
        assert!(
            started.elapsed() < skillgate_e2e::PATIENCE,
            "{wanted} is not among {:#?}",
            arrived()
        );
        tokio::time::sleep(std::time::Duration::from_millis(25)).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_trace_crosses_every_service_and_redis() {
    let collector = Collector::start("http/protobuf").await;
    let skillgate = exporting_to(&collector.url).start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;

    post_in(
        INVOKE_TRACE,
        &session,
        "/skills/invoke",
        json!({ "name": "grant-touch", "by": "user" }),
    )
    .await
    .ok();
    let invoke = [
        "skillgate-gateway: POST /session/{id}/skills/invoke",
        "skillgate-gateway: call skills",
        "skillgate-skills: skillgate.skills.v1.SkillService/InvokeSkill",
        "skillgate-skills: skills.invoke_skill",
        "skillgate-skills: call policy",
        "skillgate-policy: skillgate.policy.v1.GrantService/PublishGrants",
        "skillgate-policy: policy.publish_grants",
        "skillgate-policy: redis",
    ];
    expect_path(&collector, INVOKE_TRACE, &invoke).await;

    // Three on two replicas, so two of them share a stream.
    for trace in CHECK_TRACES {
        assert_eq!(
            post_in(trace, &session, "/check", touch()).await.ok()["decision"],
            "allow"
        );
    }
    let check = [
        "skillgate-gateway: POST /session/{id}/check",
        "skillgate-gateway: call policy",
        "skillgate-policy: policy.check",
        "skillgate-policy: redis",
    ];
    for trace in CHECK_TRACES {
        expect_path(&collector, trace, &check).await;
    }

    for (service, metric) in [
        ("skillgate-gateway", "skillgate.requests"),
        ("skillgate-policy", "skillgate.decisions"),
        ("skillgate-skills", "skillgate.store_errors"),
    ] {
        eventually(metric, || async { collector.has_metric(service, metric) }).await;
    }
    for span in collector.spans() {
        assert!(
            !span.whole.contains("private-name") && !span.whole.contains("admin-token"),
            "{span:?}"
        );
        assert!(
            !span.parent.is_empty() || span.name != "redis",
            "background work started a trace: {span:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn checks_that_are_not_sampled_still_share_scripts() {
    let collector = Collector::start("http/protobuf").await;
    let skillgate = exporting_to(&collector.url)
        .env("OTEL_TRACES_SAMPLER", "always_off")
        .start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    let redis = skillgate.redis.as_ref().unwrap();
    eventually("there are fewer scripts than checks", || async {
        redis.query::<()>(&["CONFIG", "RESETSTAT"]);
        assert!(
            join_all((0..32).map(|_| session.decide("ls")))
                .await
                .iter()
                .all(|decision| decision == "allow")
        );
        let statistics: String = redis.query(&["INFO", "commandstats"]);
        let scripts = statistics
            .split_once("evalsha:calls=")
            .and_then(|(_, rest)| rest.split_once(','))
            .unwrap()
            .0;
        scripts.parse::<u32>().unwrap() < 32
    })
    .await;
}

#[tokio::test]
async fn checks_are_answered_while_the_collector_is_silent_or_gone() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let setup = exporting_to(&format!("http://{}", silent.local_addr().unwrap()));
    // An export never ends, and the queue of spans overflows.
    let setup = setup
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "8");
    let mut skillgate = setup.start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    let mut collector = Some(silent);
    for round in 0..200 {
        collector.take_if(|_| round == 100);
        assert_eq!(session.decide("touch a").await, "ask");
    }
    skillgate.gateway.process.signal("TERM");
    assert!(skillgate.gateway.process.wait_for_exit().success());
}

#[tokio::test]
async fn variables_that_are_not_supported_are_named_and_stop_nothing() {
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_METRICS_EXPORTER", "console"),
    ] {
        let collector = Collector::start("http/protobuf").await;
        let skillgate = exporting_to(&collector.url)
            .env(name, value)
            .start(Shape::OneProcess);
        assert_eq!(
            skillgate
                .admin
                .open(json!({}))
                .await
                .decide("touch a")
                .await,
            "ask"
        );
        let output = skillgate.gateway.process.output();
        assert!(output.contains(&format!("{name} is `{value}`")), "{output}");
    }
}

/// The page, once `promtool` has accepted it.
async fn metrics(client: &Client) -> String {
    let response = client
        .request(Method::GET, "/metrics")
        .send()
        .await
        .unwrap();
    assert_eq!(response.status(), 200);
    let page = response.text().await.unwrap();
    let mut promtool = Command::new("promtool");
    promtool
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    let mut promtool = promtool.spawn().expect("promtool; see scripts/setup");
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(page.as_bytes())
        .unwrap();
    let verdict = promtool.wait_with_output().unwrap();
    assert!(
        verdict.status.success(),
        "{}\n{page}",
        String::from_utf8_lossy(&verdict.stderr)
    );
    page
}

#[track_caller]
fn figure(page: &str, series: &str) -> f64 {
    let value = page
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
    value.unwrap_or_else(|| panic!("no {series} in\n{page}"))
}

#[tokio::test]
async fn metrics_count_what_happened_and_only_the_operator_reads_them() {
    let digest = hex::encode(Sha256::digest("of-acme"));
    let config = format!(
        "tenants: {{ acme: {{ tokens: [{{ subject: ops, role: admin, sha256: '{digest}' }}] }} }}"
    );
    let skillgate = with_skill().config(&config).start(Shape::OneProcess);
    let session = skillgate.admin.open(json!({})).await;
    assert_eq!(session.decide("touch a").await, "ask");
    session.invoke("grant-touch", "user").await.ok();
    for command in ["touch a", "touch b", "ls"] {
        assert_eq!(session.decide(command).await, "allow");
    }
    skillgate
        .admin
        .get("/a-route-of-the-callers-choice")
        .await
        .refused(404, "not_found");
    let waiting = session.post(
        "/check",
        json!({ "tool": "Bash", "input": { "command": "rm a" }, "wait": true }),
    );
    let open = || async { figure(&metrics(&skillgate.admin).await, "skillgate_open_approvals") };
    tokio::select! {
        reply = waiting => panic!("nobody voted: {reply:?}"),
        () = eventually("the approval is counted", || async { open().await == 1.0 }) => {}
    }
    eventually("the withdrawn approval is no longer counted", || async {
        open().await == 0.0
    })
    .await;

    let acme = skillgate.admin.with_token(Some("of-acme"));
    acme.open(json!({ "external": true, "cwd": "/app" }))
        .await
        .decide("ls")
        .await;
    let page = metrics(&skillgate.admin).await;
    assert_eq!(
        figure(
            &page,
            r#"skillgate_decisions_total{door="rest",verdict="allow"}"#
        ),
        4.0
    );
    assert_eq!(
        figure(
            &page,
            r#"skillgate_decisions_total{door="rest",verdict="ask"}"#
        ),
        2.0
    );
    assert_eq!(figure(&page, "skillgate_prompts_spared_total"), 2.0);
    assert!(
        figure(
            &page,
            r#"skillgate_check_duration_seconds_count{door="rest"}"#
        ) >= 6.0
    );
    assert!(figure(&page, r#"skillgate_cache_lookups_total{result="hit"}"#) >= 2.0);
    assert_eq!(
        figure(
            &page,
            r#"skillgate_requests_total{route="unknown",status="404"}"#
        ),
        1.0
    );
    assert!(
        !page.contains("acme") && !page.contains(&session.id) && !page.contains("callers-choice"),
        "{page}"
    );

    acme.get("/metrics").await.refused(403, "forbidden");
    acme.with_token(None)
        .get("/metrics")
        .await
        .refused(401, "unauthorized");
}

#[tokio::test]
async fn each_service_has_metrics_behind_its_token_and_on_a_port_of_their_own() {
    let setup = with_skill()
        .env("SKILLGATE_SERVICE_TOKEN", "between")
        .env("SKILLGATE_METRICS_PORT", "0");
    let mut skillgate = setup.start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    skillgate.redis.as_mut().unwrap().process.kill();
    for _ in &skillgate.policies {
        assert_eq!(session.try_command("ls").await.status, 503);
    }

    for service in skillgate.policies.iter().chain(&skillgate.skills) {
        let client = Client::new(&service.url, Some("between"));
        eventually("errors are counted", || async {
            figure(&metrics(&client).await, "skillgate_store_errors_total") > 0.0
        })
        .await;
        assert_eq!(
            client
                .with_token(None)
                .request(Method::GET, "/metrics")
                .send()
                .await
                .unwrap()
                .status(),
            401
        );
    }
    for service in skillgate
        .policies
        .iter_mut()
        .chain(&mut skillgate.skills)
        .chain([&mut skillgate.gateway])
    {
        let row = service.process.wait_for_line("metrics ").unwrap();
        let page = metrics(&Client::new(row.trim().trim_end_matches("/metrics"), None)).await;
        assert!(page.contains("skillgate_store_errors_total"), "{page}");
    }
}

#[tokio::test]
async fn json_logs_carry_the_callers_trace_id_across_services() {
    let mut skillgate = with_skill()
        .env("SKILLGATE_LOG_FORMAT", "json")
        .start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    session.decide("ls").await;
    skillgate.redis.as_mut().unwrap().process.kill();
    assert_eq!(
        post_in(CHECK_TRACES[0], &session, "/check", touch())
            .await
            .status,
        503
    );

    let output = || -> String {
        let policies = skillgate.policies.iter();
        policies.map(|policy| policy.process.output()).collect()
    };
    eventually("the failure is logged", || async {
        output().contains(CHECK_TRACES[0])
    })
    .await;
    let output = output();
    let lines = output.lines().filter(|line| line.starts_with('{'));
    let lines: Vec<Value> = lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let line = lines
        .iter()
        .find(|line| line["trace_id"] == CHECK_TRACES[0])
        .unwrap_or_else(|| panic!("{output}"));
    assert_eq!(
        (&line["level"], &line["message"]),
        (&json!("WARN"), &json!("Redis request failed"))
    );
}

#[tokio::test]
async fn in_json_logs_a_check_without_a_trace_starts_its_own() {
    let mut skillgate = with_skill()
        .env("SKILLGATE_LOG_FORMAT", "json")
        .start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    session.decide("ls").await;
    skillgate
        .policies
        .iter_mut()
        .for_each(|policy| policy.process.kill());
    assert_eq!(
        post_in(CHECK_TRACES[0], &session, "/check", touch())
            .await
            .status,
        503
    );
    assert_eq!(
        post_in("malformed", &session, "/check", touch())
            .await
            .status,
        503
    );
    assert_eq!(session.try_command("ls").await.status, 503);

    let traces = || {
        let output = skillgate.gateway.process.output();
        let lines = output
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines
            .filter_map(|line| Some(line["trace_id"].as_str()?.to_owned()))
            .collect::<BTreeSet<_>>()
    };
    eventually("each check has logged under its own trace", || async {
        traces().len() == 3
    })
    .await;
    assert!(
        traces().contains(CHECK_TRACES[0]) && traces().iter().all(|trace| trace.len() == 32),
        "{:?}",
        traces()
    );
}

#[tokio::test]
async fn in_json_logs_a_check_keeps_its_trace_while_it_waits_for_a_person() {
    let mut skillgate = with_skill()
        .env("SKILLGATE_LOG_FORMAT", "json")
        .start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    let call = json!({ "tool": "Bash", "input": { "command": "rm a" }, "wait": true });
    let is_open =
        || async { figure(&metrics(&skillgate.admin).await, "skillgate_open_approvals") == 1.0 };
    let mut waiting = Box::pin(post_in(CHECK_TRACES[0], &session, "/check", call));
    tokio::select! {
        reply = &mut waiting => panic!("nobody voted: {reply:?}"),
        () = eventually("the approval is open", is_open) => {}
    }
    skillgate.redis.as_mut().unwrap().process.kill();
    drop(waiting);

    let is_its =
        |line: &str| line.contains("Redis request failed") && line.contains(CHECK_TRACES[0]);
    let is_logged = || async { skillgate.gateway.process.output().lines().any(is_its) };
    eventually(
        "the failed withdrawal is logged under the check's trace",
        is_logged,
    )
    .await;
}
