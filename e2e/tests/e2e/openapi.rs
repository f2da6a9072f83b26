//! The OpenAPI document against the gateway that serves it, and the example of a harness.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, Deployment, Shape, repository};

use crate::main_job::example;

/// A program of the virtual environment, with nothing of this process's environment.
fn python(program: &str, skillgate: &Deployment) -> Command {
    let path: PathBuf = repository(".tools/python/bin").join(program);
    assert!(path.exists(), "no {program}: run scripts/setup");
    let mut command = Command::new(path);
    command
        .current_dir(skillgate.setup.path("home"))
        .env_clear()
        .env("HOME", skillgate.setup.path("home"));
    command.envs([
        ("SKILLGATE_URL", skillgate.gateway.url.as_str()),
        ("SKILLGATE_TOKEN", ADMIN_TOKEN),
    ]);
    command
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(members) => members
            .get("$ref")
            .and_then(Value::as_str)
            .into_iter()
            .chain(members.values().flat_map(references))
            .collect(),
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn the_document_describes_every_operation() {
    let skillgate = example().start(Shape::OneProcess);
    let document = skillgate
        .admin
        .with_token(None)
        .get("/openapi.json")
        .await
        .ok();
    for reference in references(&document) {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            assert!(
                operation["summary"].is_string() && operation["tags"][0].is_string(),
                "{method} {path}"
            );
            let statuses = operation["responses"].as_object().unwrap();
            assert!(
                statuses.keys().any(|status| status.starts_with('2')),
                "{method} {path}"
            );
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_path = parameters
                .filter(|parameter| parameter["in"] == "path")
                .count();
            assert_eq!(in_path, path.matches('{').count(), "{method} {path}");
        }
    }
    let check = &document["paths"]["/session/{id}/check"]["post"];
    assert_eq!(check["security"], json!([{ "bearer": [] }]));
    assert_eq!(
        check["responses"]["504"]["$ref"],
        "#/components/responses/Timeout"
    );
    assert_eq!(document["paths"]["/health"]["get"]["security"], json!([]));
}

/// The gateway has no shell, agent or toolset, so nothing that is generated can run. Its waits are
/// short.
///
/// `SKILLGATE_TEST_FUZZ_SECONDS` and `SKILLGATE_TEST_SEED` make another run.
#[tokio::test]
async fn schemathesis_finds_no_failure_and_no_answer_outside_the_document() {
    let config = "approval_timeout: 300ms\nacp: { idle_timeout: 1s, max_connections: 1024 }";
    let skillgate = example().config(config).start(Shape::OneProcess);
    let features = skillgate.admin.get("/capabilities").await.ok()["features"].to_string();
    assert!(
        !features.contains("session_shell_command") && !features.contains("session_prompt"),
        "{features}"
    );

    let setting = |name, default: &str| std::env::var(name).unwrap_or_else(|_| default.to_owned());
    let mut run = python("schemathesis", &skillgate);
    run.arg("--config-file")
        .arg(repository("e2e/python/schemathesis.toml"));
    run.args(["run", &format!("{}/openapi.json", skillgate.gateway.url)]);
    run.args(["--seed", &setting("SKILLGATE_TEST_SEED", "1")]);
    run.args(
        std::env::var("SKILLGATE_TEST_FUZZ_SECONDS")
            .iter()
            .flat_map(|seconds| ["--max-time", seconds]),
    );
    run.envs([
        ("PYTHONPATH", repository("e2e/python")),
        ("SCHEMATHESIS_HOOKS", "live_ids".into()),
    ]);
    println!("{}", output_of(run.env("PYTHONDONTWRITEBYTECODE", "1")));

    let log = skillgate.admin.get("/decisions").await.ok();
    assert_ne!(
        log["decisions"],
        json!([]),
        "no generated call got as far as a decision"
    );
    assert!(!skillgate.gateway.process.output().contains("panicked"));
}

#[tokio::test]
async fn the_example_harness_checks_invokes_and_forks() {
    let skillgate = example().start(Shape::OneProcess);
    let harness = repository("docs/examples/harness.py");
    assert!(fs::read_to_string(&harness).unwrap().lines().count() < 60);
    let printed = output_of(python("python", &skillgate).arg("-I").arg(harness));
    let verdicts: Vec<_> = printed
        .lines()
        .map(|line| line.split(':').next().unwrap())
        .collect();
    assert_eq!(
        verdicts,
        [
            "ask   touch notes.txt",
            "allow touch notes.txt",
            "deny  touch server.key",
            "allow git log --oneline",
            "deny  touch notes.txt",
            "allow touch notes.txt",
        ],
        "{printed}"
    );
    assert_eq!(
        skillgate.admin.get("/sessions").await.ok()["sessions"],
        json!([])
    );
}

#[tokio::test]
async fn a_generated_client_checks_a_call_reads_events_and_exports_the_log() {
    let skillgate = example().start(Shape::OneProcess);
    let home = skillgate.setup.path("home");
    // The generator formats what it writes with ruff.
    let mut generate = python("openapi-python-client", &skillgate);
    generate.env("PATH", repository(".tools/python/bin"));
    generate.args([
        "generate",
        "--meta",
        "none",
        "--output-path",
        "skillgate_client",
        "--fail-on-warning",
    ]);
    output_of(generate.args(["--url", &format!("{}/openapi.json", skillgate.gateway.url)]));

    let mut run = python("python", &skillgate);
    let printed = output_of(
        run.env("PYTHONPATH", home)
            .arg(repository("e2e/python/generated_client.py")),
    );
    assert_eq!(
        printed.lines().collect::<Vec<_>>(),
        [
            "check ask",
            "event PermissionRequestEvent touch notes.txt",
            "event PermissionResolvedEvent admin",
            "waited allow",
            "event SessionClosedEvent client_close",
            "refused SESSION_NOT_FOUND",
            "exported decision ask, decision ask, vote allowed_once, decision allow"
        ]
    );
}
