//! `--config` with a file in Docker Agent's shape.

use crate::{ALLOW, ASK, DENY, ERROR, Scratch};

const FILE: &str = r#"
toolsets:
  net: { type: fetch }
permissions:
  deny:
    - shell:cmd=rm *
agents:
  root:
    model: local/small
    instruction: Be brief.
    toolsets: [{ type: filesystem }, { type: shell }]
    skills:
      - { name: look, description: d, instructions: i, context: fork, allowed_tools: [read_file] }
      - { name: cite, description: d, instructions: i, context: fork, allowed_tools: [read_file], toolsets: [net] }
"#;

#[test]
fn check_gives_each_fork_its_tools_after_one_note() {
    let scratch = Scratch::new();
    scratch.write("app/agent.yaml", FILE);
    let check = |args: &[&str]| scratch.check(&[&["--config", "agent.yaml"], args].concat());
    let ran = check(&["ls"]);
    ran.exits(ALLOW)
        .complains("note: ")
        .complains("`instruction`, `model`");
    assert_eq!(ran.err.lines().count(), 1, "{ran:?}");
    check(&["rm a"]).exits(DENY).prints("shell:cmd=rm *");
    check(&["--skill", "look", "ls"]).exits(DENY);

    let fetch = [
        "--tool",
        "fetch",
        "--input",
        r#"{"urls": ["https://example.com/"]}"#,
    ];
    for (skill, status) in [
        (&[][..], DENY),
        (&["--skill", "look"], DENY),
        (&["--skill", "cite"], ASK),
    ] {
        check(&[skill, &fetch].concat()).exits(status);
    }
}

#[test]
fn each_mistake_has_a_line_of_its_own() {
    let scratch = Scratch::new();
    scratch.write(
        "app/agent.yaml",
        FILE.replace("fetch", "fetsh")
            .replace("instruction:", "instrution:"),
    );
    for command in [
        &["check", "--config", "agent.yaml", "ls"][..],
        &["rules", "lint", "agent.yaml"],
    ] {
        let ran = scratch.run(command);
        ran.exits(ERROR)
            .complains("agent.yaml:3: `type`: unknown type; did you mean `fetch`?");
        ran.complains("agent.yaml:10: unknown key `instrution`; did you mean `instruction`?");
        assert_eq!(
            ran.err
                .lines()
                .filter(|line| line.starts_with("error: "))
                .count(),
            2,
            "{ran:?}"
        );
    }
}
