//! Which files a hook reads, and which of their rules count.

use serde_json::json;

use super::{CLAUDE, Laptop, QWEN};

const SETTINGS: &str = "workspace/.claude/settings.json";

#[test]
fn a_projects_allows_count_once_it_is_trusted_and_the_users_always() {
    let laptop = Laptop::new("allow: ['Bash(mkfifo *)'], deny: ['Bash(shred *)']");
    laptop.write("home/.claude.json", "{}");
    laptop.write(
        "home/.config/skillgate/skillgate.yaml",
        "\u{feff}# Mine\r\npermissions:\r\n  allow: ['Bash(own *)']\r\n  deny: ['Bash(git push *)']\r\n",
    );
    let claude = laptop.conversation(CLAUDE);
    let answers = || ["mkfifo a", "shred a", "own", "git push"].map(|it| claude.run(it));
    assert_eq!(answers(), ["none", "deny", "allow", "deny"]);
    laptop.trust_in_claude_code();
    assert_eq!(answers(), ["allow", "deny", "allow", "deny"]);
    laptop.write(
        "workspace/skillgate.yaml",
        "permissions: { ask: ['Bash(own *)'] }",
    );
    assert_eq!(answers(), ["none", "none", "ask", "deny"]);
}

#[test]
fn an_untrusted_project_cannot_widen_by_other_keys() {
    let laptop = Laptop::new("");
    laptop.write("home/.claude.json", "{}");
    let yaml = "inert_variables: [ODD]\nadditional_directories: [/usr]\nprograms: [programs]\ndecision_log: { max_entries: 1 }";
    laptop.write("workspace/skillgate.yaml", yaml);
    laptop.write("workspace/programs/mine.toml", "effect = \"reads\"");
    let claude = laptop.conversation(CLAUDE);
    let answers = || ["ODD=1 ls", "ls /usr", "mine"].map(|it| claude.run(it));
    assert_eq!(answers(), ["none"; 3]);
    laptop.trust_in_claude_code();
    assert_eq!(answers(), ["allow"; 3]);
    laptop.write("workspace/skillgate.yaml", "allow_reads: false");
    assert_eq!(claude.run("ls"), "none");
}

#[test]
fn the_repositorys_restrictions_hold_in_a_subfolder() {
    let laptop =
        Laptop::new("allow: ['Edit(/web/src/**)'], deny: ['Read(.env)', 'Edit(/web/dist/**)']");
    let rules = json!({ "permissions": { "allow": ["Bash(mkfifo *)"], "deny": ["Bash(shred *)", "Read(./keys/**)"] } });
    laptop.write(SETTINGS, rules.to_string());
    laptop.write("workspace/web/src/a", "");
    let claude = laptop
        .conversation(CLAUDE)
        .with("cwd", laptop.path("workspace/web"));
    for (command, expected) in [
        ("shred a", "deny"),
        ("cat ../.env", "deny"),
        ("cat ../keys/a", "deny"),
        ("echo > dist/a", "deny"),
        ("echo > src/a", "allow"),
        // Claude Code does not read that file from here.
        ("mkfifo a", "none"),
    ] {
        assert_eq!(claude.run(command), expected, "{command}");
    }
    laptop.git(&["init", "--quiet", "web"]);
    let answers = ["shred a", "cat .env", "echo > src/a"].map(|it| claude.run(it));
    assert_eq!(answers, ["deny", "deny", "none"]);
}

#[test]
fn an_allow_rule_that_the_agent_ignores_does_not_count() {
    let laptop = Laptop::new("");
    let allowing = |rule: &str| json!({ "permissions": { "allow": [rule] } }).to_string();
    let beside = |key: &str, value| {
        json!({ "permissions": { "allow": ["Bash(mkfifo *)"], key: value } }).to_string()
    };
    for (text, expected) in [
        (allowing("Bash(mkfifo *)"), "allow"),
        (allowing("*"), "none"),
        (allowing("Bash*"), "none"),
        (allowing("bash(mkfifo *)"), "none"),
        (allowing("run_shell_command"), "none"),
        (
            json!({ "allowedTools": ["Bash(mkfifo *)"] }).to_string(),
            "none",
        ),
        (beside("deny", json!(null)), "none"),
        (beside("defaultMode", json!("nope")), "none"),
        (format!("// note\n{}", allowing("Bash(mkfifo *)")), "none"),
    ] {
        laptop.write(SETTINGS, &text);
        assert_eq!(
            laptop.conversation(CLAUDE).run("mkfifo a"),
            expected,
            "{text}"
        );
    }
    laptop.write("workspace/.qwen/settings.json", allowing("*"));
    assert_eq!(
        laptop
            .conversation(QWEN)
            .at("PermissionRequest", "mkfifo a"),
        "none"
    );
}

#[test]
fn a_settings_file_that_the_agent_accepts_blocks_nothing() {
    let laptop = Laptop::new("");
    let claude = laptop.conversation(CLAUDE);
    for text in [
        &br#"{"permissions": {"deny": ["Bash(", 5, null, {"a": 1}, "", "Read(a), Read(b)", "Bash(shred *)"]}}"#[..],
        br#"{"permissions": {}, "permissions": {"deny": ["Bash(shred *)"]}, "tools": 1}"#,
        b"\xef\xbb\xbf{\"model\": \"caf\xe9\",\r\n\"permissions\": {\"deny\": [\"Bash(shred *)\"]}}",
    ] {
        laptop.write(SETTINGS, text);
        assert_eq!([claude.run("ls"), claude.run("shred a")], ["allow", "deny"]);
    }
    laptop.write(SETTINGS, "");
    assert_eq!(claude.run("ls"), "allow");
}

#[test]
fn a_file_that_may_hold_denies_and_cannot_be_read_is_named() {
    for (file, text) in [
        (SETTINGS, "{\n\"a\": ]"),
        (
            "workspace/skillgate.yaml",
            "permissions:\n  deny: ['Bash(']",
        ),
    ] {
        let laptop = Laptop::new("");
        laptop.write(file, text);
        let answer = laptop
            .conversation(CLAUDE)
            .answer("PreToolUse", "ls")
            .to_string();
        for expected in ["\"deny\"", &format!("{file}:2"), "mend that file"] {
            assert!(answer.contains(expected), "{answer}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn managed_settings_are_read_and_can_stop_every_allow() {
    let laptop = Laptop::new("allow: ['Bash(mkfifo *)']");
    laptop.run(&["init", CLAUDE]);
    let managed = json!({ "allowManagedPermissionRulesOnly": true, "allowManagedHooksOnly": true });
    laptop.write(
        "home/etc/claude-code/managed-settings.json",
        managed.to_string(),
    );
    let dropped_in = json!({ "permissions": { "deny": ["Bash(shred *)"] } });
    laptop.write(
        "home/etc/claude-code/managed-settings.d/10-team.json",
        dropped_in.to_string(),
    );
    let output = super::with_own_mounts(
        &laptop,
        r#"mount --bind ~/etc /etc
           for call in 'mkfifo a' ls 'shred a'; do "$0" check "$call" 2>/dev/null | head -1; done
           "$0" status || "$0" init claude-code --undo
           "$0" init claude-code --managed && "$0" status"#,
    );
    let words: Vec<_> = output
        .lines()
        .take(3)
        .map(|line| line.split(':').next().unwrap())
        .collect();
    assert_eq!(words, ["agent", "agent", "deny"], "{output}");
    assert_eq!(
        output.matches("sets `allowManagedHooksOnly`").count(),
        1,
        "{output}"
    );
    let written = laptop.read("home/etc/claude-code/managed-settings.json");
    assert!(
        written.contains("hook claude-code --local") && !written.contains("HOME"),
        "{written}"
    );
}

#[test]
fn managed_hooks_of_qwen_code_cannot_be_switched_off_by_a_persons_settings() {
    let laptop = Laptop::new("");
    let file = laptop.path("home/system.json");
    let init = |flags: &[&str]| {
        let mut command = laptop.in_project(&[&["init", "qwen-code", "--managed"], flags].concat());
        let output = command
            .env("QWEN_CODE_SYSTEM_SETTINGS_PATH", &file)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    init(&[]);
    assert!(
        laptop
            .read("home/system.json")
            .contains(r#""disableAllHooks": false"#)
    );
    init(&["--undo"]);
    assert!(!file.exists());
}
