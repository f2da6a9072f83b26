//! `rules lint` on the rule files of Codex, Gemini CLI and OpenCode.

use crate::{ERROR, Scratch};

/// `expected` is the printed rules. Each of `unmapped` is a line's number and what is said of it.
fn translates(name: &str, text: &str, expected: &str, unmapped: &[(usize, &str)]) {
    let as_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for text in [text, &as_on_windows] {
        let scratch = Scratch::new();
        let ran = scratch
            .write(&format!("app/{name}"), text)
            .run(&["rules", "lint", name]);
        let yaml: Vec<_> = ran
            .out
            .lines()
            .skip(1)
            .take_while(|it| it.starts_with(' '))
            .collect();
        assert_eq!(
            yaml.iter()
                .map(|it| it.trim())
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
        assert_eq!(
            ran.out.matches("` does not map").count(),
            unmapped.len(),
            "{}",
            ran.out
        );
        for (line, said) in unmapped {
            ran.exits(1).prints(&format!("{name}:{line}: {said}"));
        }
        scratch.write(
            "app/skillgate.yaml",
            format!("permissions:\n{}", yaml.join("\n")),
        );
        let count = expected.matches("- ").count();
        scratch
            .run(&["rules", "lint", "skillgate.yaml"])
            .prints(&format!("skillgate.yaml: {count} rules"));
    }
}

#[test]
fn codexs_rules() {
    let text = r#"# prefix_rule(pattern=["no"])
prefix_rule(pattern=["cargo", "test"])
prefix_rule(
    pattern = ["git", ["push", 'reset'],],  # Both
    decision = "prompt",
    justification = """Say "why"
    first""",
)
prefix_rule(["rm", "*"], "forbidden")
host_executable(name="git", paths=["/usr/bin/git"])
for tool in ["a"]:
    prefix_rule(pattern=[tool], decision="forbidden")
"#;
    translates(
        "default.rules",
        text,
        r#"allow: - "Bash(cargo test *)" ask: - "Bash(git push *)" - "Bash(git reset *)" deny: - "Bash(rm '*' *)""#,
        &[
            (10, "`host_executable`"),
            (11, "`for`"),
            (12, "`prefix_rule` does not map: it depends on code"),
        ],
    );
}

#[test]
fn geminis_policies() {
    let text = r#"[[rule]]
toolName = "run_shell_command"
commandPrefix = ["rm -rf", "git"]
decision = "deny"
[[rule]]
commandPrefix = "git status"
decision = "allow"
priority = 5
[[rule]]
mcpName = "db"
decision = "ask_user"
[[rule]]
toolName = "write_file"
argsPattern = "env"
decision = "deny"
priority = 9
[[rule]]
toolName = "write_file"
decision = "allow"
"#;
    translates(
        "team.toml",
        text,
        r#"allow: - "Bash(git status *)" ask: - "mcp__db__*" deny: - "Bash(rm -rf *)""#,
        &[
            (
                1,
                "`run_shell_command git` does not map: a rule that outranks it",
            ),
            (12, "`write_file` does not map: it has a condition"),
            (17, "`write_file` does not map: a stricter rule"),
        ],
    );
}

#[test]
fn opencodes_permissions() {
    let text = r#"{ // Mine
  "permission": {
    "bash": { "*": "ask", "git log *": "allow", "rm *": "deny" },
    "read": { "*.env": "deny", "*.env.example": "ask", "keys/*": "deny", "a*/b": "deny" },
    "webfetch": "ask",
    "doom_loop": "deny",
  },
  "agent": { "plan": { "permission": { "edit": "deny" } } }
}"#;
    translates(
        "opencode.jsonc",
        text,
        r#"allow: - "Bash(git log *)" ask: - "Read(*.env.example)" - "WebFetch" deny: - "Bash(rm *)" - "Read(*.env)" - "Read(./keys/**)""#,
        &[
            (3, "`bash: *`"),
            (4, "`read: a*/b`"),
            (6, "`doom_loop: *`"),
            (8, "`edit: *`"),
        ],
    );
}

#[test]
fn a_broken_file_is_an_error_that_names_the_line() {
    for (name, text) in [
        ("a.rules", "\nprefix_rule(pattern=[\"a)"),
        ("a.toml", "\n[[rule"),
        ("opencode.json", "\n{ ]"),
    ] {
        let scratch = Scratch::new();
        let ran = scratch
            .write(&format!("app/{name}"), text)
            .run(&["rules", "lint", name]);
        assert!(
            ran.exits(ERROR).err.contains(&format!("{name}: line 2: ")),
            "{ran:?}"
        );
    }
}
