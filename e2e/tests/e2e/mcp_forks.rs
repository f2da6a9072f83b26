//! Forks over MCP, with the real filesystem server as the toolset and the official client at the
//! door.

use std::{fs, process::Command};

use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, Deployment, Service, Setup, Shape, on_both_runners, repository};

on_both_runners!(a_fork_has_exactly_its_tools);

/// Runs the steps in the order of their labels.
fn official_client(steps: Value) -> Value {
    let output = Command::new("node")
        .arg(repository("e2e/node/mcp_client.mjs"))
        .arg(steps.to_string())
        .output();
    let output = output.expect("node");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).expect("the client's results")
}

fn has(tools: &Value, name: &str) -> bool {
    tools
        .as_array()
        .expect("a list of tools")
        .contains(&json!(name))
}

#[track_caller]
fn refusal(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().expect("a reason")
}

async fn a_fork_has_exactly_its_tools(shape: Shape) {
    let server = json!(repository(
        "e2e/node/node_modules/.bin/mcp-server-filesystem"
    ));
    let config = format!(
        "
permissions: {{ allow: [mcp__files] }}
toolsets:
  files: {{ command: {server}, args: ['.'], start_timeout: 60s }}
agents:
  main:
    toolsets: [files]
    skills:
      - local
      - {{ name: inline, description: d, instructions: i, context: fork, allowed_tools: [read_text_file, 'list_dir*'] }}
  auditor: {{ readonly: true }}
"
    );
    let Deployment { admin, setup, .. } = &Setup::default()
        .config(&config)
        .skill(
            "reader",
            "context: fork\nallowed-tools: read_text_file, list_dir*",
        )
        .skill(
            "writer",
            "context: fork\nallowed-tools: [write_file]\ntoolsets: [files]",
        )
        .file("workspace/notes.txt", "as it was")
        .start(shape);
    let parent = admin.open(json!({ "agent": "main" })).await;
    let auditor = admin.open(json!({ "agent": "auditor" })).await;
    let reader = parent.invoke("reader", "user").await.ok();
    let inline = parent.invoke("inline", "user").await.ok();
    let writer = auditor.invoke("writer", "user").await.ok();

    let door = |id: &Value, token: &Value| json!({ "url": format!("{}/session/{}/mcp", admin.url, id.as_str().expect("an id")), "token": token });
    let of_child = |made: &Value| door(&made["childSessionId"], &made["childToken"]);
    let of_parent = || door(&json!(parent.id), &json!(ADMIN_TOKEN));
    let call = |mut door: Value, name: &str, path: &str| {
        door["call"] = json!({ "name": name, "arguments": { "path": setup.path(path), "content": "changed" } });
        door
    };
    let seen = official_client(json!({
        "child lists": of_child(&reader),
        "child reads": call(of_child(&reader), "read_text_file", "workspace/notes.txt"),
        "child writes": call(of_child(&reader), "write_file", "workspace/notes.txt"),
        "child writes by full name": call(of_child(&reader), "mcp__files__write_file", "workspace/notes.txt"),
        "child's token on parent": door(&json!(parent.id), &reader["childToken"]),
        "inline child lists": of_child(&inline),
        "parent lists": of_parent(),
        "parent writes": call(of_parent(), "write_file", "workspace/new.txt"),
        "read-only agent lists": door(&json!(auditor.id), &json!(ADMIN_TOKEN)),
        "read-only child lists": of_child(&writer),
        "read-only child writes": call(of_child(&writer), "write_file", "workspace/notes.txt"),
    }));

    let within = [
        "list_directory",
        "list_directory_with_sizes",
        "list_skills",
        "read_text_file",
        "run_skill",
    ];
    assert_eq!(seen["child lists"], json!(within));
    assert_eq!(seen["inline child lists"], json!(within));
    assert_eq!(seen["child reads"]["content"][0]["text"], "as it was");
    for step in ["child writes", "child writes by full name"] {
        let reason = refusal(&seen[step]);
        assert!(
            reason.contains("mcp__files__write_file") && reason.contains("reader"),
            "{reason}"
        );
    }
    assert_eq!(seen["child's token on parent"]["failed"], 404, "{seen}");

    assert_eq!(
        seen["read-only agent lists"],
        json!(["list_skills", "run_skill"])
    );
    let injected = &seen["read-only child lists"];
    assert!(has(injected, "search_files"), "{injected}");
    for mutating in ["write_file", "edit_file", "move_file", "create_directory"] {
        assert!(
            !has(injected, mutating) && has(&seen["parent lists"], mutating),
            "{mutating}: {seen}"
        );
    }
    assert!(refusal(&seen["read-only child writes"]).contains("read-only"));

    let read = |path| fs::read_to_string(setup.path(path)).expect("a file");
    assert_eq!(
        (read("workspace/notes.txt"), read("workspace/new.txt")),
        ("as it was".into(), "changed".into())
    );
}

#[tokio::test]
async fn the_manuals_example_works() {
    let setup = Setup::default().file("workspace/README.md", "A project.");
    let example = repository("docs/examples/toolsets.yaml");
    let mut command = setup.command(&[
        "serve",
        "--workspace",
        "workspace",
        "--config",
        example.to_str().unwrap(),
    ]);
    let installed = repository("e2e/node/node_modules/.bin");
    command.env(
        "PATH",
        format!("{}:{}", installed.display(), std::env::var("PATH").unwrap()),
    );
    let gateway = Service::start(command);
    let client = skillgate_e2e::Client::new(&gateway.url, None);
    let session = client.open(json!({})).await;

    let tools = session.mcp_tools().await;
    assert!(
        tools.contains(&"write_file".into()) && !tools.contains(&"move_file".into()),
        "{tools:?}"
    );
    assert_eq!(
        session
            .mcp_call("read_text_file", json!({ "path": "README.md" }))
            .await
            .unwrap(),
        "A project."
    );
    assert_eq!(
        session.check("mcp__files__write_file", json!({})).await["decision"],
        "ask"
    );

    let ran = session
        .mcp(
            "tools/call",
            json!({ "name": "run_skill", "arguments": { "name": "survey" } }),
        )
        .await;
    let child = client.session(ran["structuredContent"]["childSessionId"].as_str().unwrap());
    let within = [
        "read_text_file",
        "list_directory",
        "list_directory_with_sizes",
        "list_allowed_directories",
    ];
    assert_eq!(child.mcp_tools().await, within);
}
