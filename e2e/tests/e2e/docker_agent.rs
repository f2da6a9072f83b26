//! A file in Docker Agent's shape as the configuration.

use serde_json::{Value, json};
use skillgate_e2e::{Session, Setup, Shape, in_both_shapes};

in_both_shapes!(
    two_forks_get_exactly_their_tools,
    readonly_filters_what_a_fork_injects
);

const FILE: &str = "
version: '8'
models:
  quick: { provider: local, model: small }
toolsets:
  net: { type: fetch }
  recall: { type: memory, path: notes.db, readonly: true }
  console: { type: shell }
agents:
  clerk:
    model: quick
    readonly: true
    skills: [local]
    toolsets:
      - type: think
  root:
    model: quick
    description: Keeps a changelog.
    instruction: Be brief.
    toolsets:
      - type: filesystem
        tools: [read_file, read_multiple_files, list_directory, write_file]
      - type: shell
    skills:
      - name: proofread
        description: Finds slips in the changelog.
        instructions: Read it, and list the slips.
        context: fork
        allowed_tools: [read_file, list_*]
      - name: cite
        description: Links each entry to its advisory.
        instructions: Look each one up.
        context: fork
        allowed_tools: [write_file]
        toolsets: [net, recall]
";

async fn tools(session: &Session) -> Vec<String> {
    let listed = session.get("/tools").await.ok();
    let name = |tool: &Value| tool["name"].as_str().expect("a name").to_owned();
    let mut names: Vec<_> = listed["tools"]
        .as_array()
        .expect("a list")
        .iter()
        .map(name)
        .collect();
    names.sort();
    names
}

async fn two_forks_get_exactly_their_tools(shape: Shape) {
    let gate = Setup::default().config(FILE).start(shape);
    assert_eq!(
        gate.gateway
            .process
            .output()
            .matches("these keys are ignored")
            .count(),
        1
    );
    let root = gate.admin.open(json!({})).await;
    let proofread = gate
        .admin
        .child(&root.invoke("proofread", "user").await.ok());
    let cite = gate.admin.child(&root.invoke("cite", "user").await.ok());

    assert_eq!(
        tools(&root).await,
        [
            "list_directory",
            "read_file",
            "read_multiple_files",
            "shell",
            "write_file"
        ]
    );
    assert_eq!(tools(&proofread).await, ["list_directory", "read_file"]);
    assert_eq!(
        tools(&cite).await,
        ["fetch", "get_memories", "search_memories", "write_file"]
    );

    // The answers in the root session, and in each fork.
    for (tool, input, expected) in [
        (
            "read_file",
            json!({ "path": "CHANGES" }),
            ["allow", "allow", "deny"],
        ),
        (
            "read_multiple_files",
            json!({ "paths": ["CHANGES"] }),
            ["allow", "deny", "deny"],
        ),
        (
            "write_file",
            json!({ "path": "CHANGES", "content": "" }),
            ["ask", "deny", "ask"],
        ),
        (
            "edit_file",
            json!({ "path": "CHANGES" }),
            ["deny", "deny", "deny"],
        ),
        ("shell", json!({ "cmd": "make" }), ["ask", "deny", "deny"]),
        (
            "fetch",
            json!({ "urls": ["https://example.com/"] }),
            ["deny", "deny", "ask"],
        ),
        (
            "add_memory",
            json!({ "memory": "m" }),
            ["deny", "deny", "deny"],
        ),
    ] {
        for (session, expected) in [&root, &proofread, &cite].into_iter().zip(expected) {
            let answer = session.check(tool, input.clone()).await;
            assert_eq!(answer["decision"], expected, "{tool}: {answer}");
        }
    }
}

async fn readonly_filters_what_a_fork_injects(shape: Shape) {
    let skill = "context: fork\nallowed-tools: think\ntoolsets: [console, recall]";
    let gate = Setup::default()
        .config(FILE)
        .skill("tidy", skill)
        .start(shape);
    let clerk = gate.admin.open(json!({ "agent": "clerk" })).await;
    let tidy = gate.admin.child(&clerk.invoke("tidy", "user").await.ok());
    assert_eq!(tools(&clerk).await, ["think"]);
    assert_eq!(
        tools(&tidy).await,
        ["get_memories", "search_memories", "think"]
    );
    assert_eq!(tidy.decide("ls").await, "deny");
}
