use std::path::PathBuf;

use skillgate_config::{Config, ConfigError, Settings};
use skillgate_engine::{Mode, Source};
use tempfile::TempDir;

use crate::listed;

fn write(project: &TempDir, name: &str, text: &str) -> PathBuf {
    let file = project.path().join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn load(name: &str, text: &str) -> Result<Settings, ConfigError> {
    Settings::load(&write(&TempDir::new().unwrap(), name, text))
}

#[track_caller]
fn assert_warns(name: &str, text: &str, parts: &[&str]) {
    let warnings = load(name, text).unwrap().warnings;
    let is_it = |warning: &String| {
        warning.contains(name) && parts.iter().all(|part| warning.contains(part))
    };
    assert!(warnings.iter().any(is_it), "{text}\ngave: {warnings:?}");
}

#[test]
fn comments_trailing_commas_and_foreign_keys_are_fine() {
    let text = "\u{feff}// mine\r\n{ \"env\": {\"A\": 1, \"A\": 2}, /* x */ \"permissions\": {\r\n\
                \"allow\": [\"Bash(ls:*)\",], \"ask\": null, \"deny\": [\"Read(.env)\"],\r\n}, }\r\n";
    let settings = load(".claude/settings.json", text).unwrap();
    assert_eq!(
        listed(&settings.rules),
        ["allow Bash(ls:*)", "deny Read(.env)"]
    );
    assert_eq!(
        settings.rules[0].source,
        Source::Settings {
            file: settings.file.display().to_string()
        }
    );
    assert_eq!(settings.warnings, [""; 0]);
    assert!(load("empty.json", "// nothing\n").unwrap().rules.is_empty());
}

#[test]
fn only_claude_codes_files_have_escapes() {
    let text = r#"{"permissions": {"allow": ["Bash(python3 -c 'f\\(1\\)')"]}}"#;
    let rules = |name| listed(&load(name, text).unwrap().rules);
    assert_eq!(
        rules(".claude/settings.json"),
        ["allow Bash(python3 -c 'f(1)')"]
    );
    assert_eq!(
        rules(".qwen/settings.json"),
        [r"allow Bash(python3 -c 'f\(1\)')"]
    );
    assert_eq!(rules("copy.json"), rules(".claude/settings.json"));
    assert_warns("copy.json", text, &["Claude Code's escapes", r"f\(1\)"]);
}

#[test]
fn qwen_codes_older_layouts_are_read() {
    let nested = r#"{"tools": {"allowed": ["read_file"], "exclude": ["ShellTool(rm -rf)"], "approvalMode": "plan"}}"#;
    let flat = r#"{"allowedTools": ["read_file"], "excludeTools": ["ShellTool(rm -rf)"], "approvalMode": "plan"}"#;
    for text in [nested, flat] {
        let settings = load(".qwen/settings.json", text).unwrap();
        assert_eq!(
            listed(&settings.rules),
            ["allow read_file", "deny Shell(rm -rf)"]
        );
        assert_eq!(settings.mode, Some(Mode::Plan));
    }
}

#[test]
fn what_is_dropped_or_read_differently_is_reported() {
    let cases: [(&str, &str, &[&str]); 9] = [
        (
            ".claude/s.json",
            r#""allow": ["Bash(ls"]"#,
            &[":2:", "`Bash(ls` is dropped"],
        ),
        (
            ".claude/s.json",
            r#""defaultMode": "allowEdits""#,
            &["ignored", "defaultMode"],
        ),
        (
            ".claude/s.json",
            r#""Deny": ["Bash"]"#,
            &["did you mean `deny`"],
        ),
        (
            ".claude/s.json",
            r#""disableAutoMode": "disable""#,
            &["disableAutoMode", "does not apply"],
        ),
        (
            ".claude/s.json",
            r#""deny": ["Write(a/b)"]"#,
            &["`Write(a/b)`", "Claude Code ignores"],
        ),
        (
            ".claude/s.json",
            r#""additionalDirectories": ["C:\\x"]"#,
            &["Windows path"],
        ),
        (
            ".qwen/s.json",
            r#""allow": ["Bash(git)", "Bash(ls)"]"#,
            &["exact command", "`Bash(git)`, `Bash(ls)`"],
        ),
        (
            ".qwen/s.json",
            r#""allow": ["Edit(*.md)"]"#,
            &["any depth", "`Edit(*.md)`"],
        ),
        (
            ".qwen/s.json",
            r#""allow": ["WebFetch(example.com)"]"#,
            &["subdomains"],
        ),
    ];
    for (name, inner, parts) in cases {
        assert_warns(name, &format!("{{\"permissions\": {{\n{inner}}}}}"), parts);
    }
    assert_warns(
        "s.json",
        r#"{"tools": {"core": ["read_file"]}}"#,
        &["`core`", "does not apply"],
    );
    assert_warns(
        "s.json",
        r#"{"permission": {"deny": ["Bash"]}}"#,
        &["did you mean `permissions`"],
    );
    assert_warns("s.json", r#"{"deny": ["Bash"]}"#, &["inside `permissions`"]);
}

#[test]
fn a_file_that_would_lose_a_deny_rule_is_refused() {
    for (text, cause) in [
        (
            "{\"permissions\": {\n\"deny\": [\"Bash(rm\"]}}",
            "deny rule `Bash(rm` is malformed",
        ),
        (
            "{\"permissions\": {\"deny\": [\"Bash\"],\n\"deny\": []}}",
            "duplicate key `deny`",
        ),
        ("{\"permissions\": {\n\"deny\": [3]}}", "must be a string"),
        ("{\n\"permissions\": [\"Bash\"]}", "found a list"),
        ("{\n\"permissions\": {\"deny\": [\"Bash\"", "malformed JSON"),
    ] {
        let error = load("s.json", text).unwrap_err();
        assert!(
            error.line == Some(2) && error.message.contains(cause),
            "{text}\ngave: {error}"
        );
    }
    assert!(
        load("s.json", &"[".repeat(100_000))
            .unwrap_err()
            .message
            .contains("depth")
    );
}

#[test]
fn a_configuration_takes_in_the_files_it_lists() {
    let project = TempDir::new().unwrap();
    let text = r#"{"permissions": {"deny": ["WebFetch"], "additionalDirectories": ["docs"]}}"#;
    let listed_file = write(&project, "app/.claude/settings.json", text);
    let file = write(
        &project,
        "skillgate.yaml",
        "settings: [app/.claude/settings.json]\npermissions: { allow: Read }",
    );
    let mut config = Config::load(&file).unwrap();
    config
        .add_settings(std::slice::from_ref(&listed_file))
        .unwrap();
    assert_eq!(listed(&config.rules), ["allow Read", "deny WebFetch"]);
    assert_eq!(
        config.additional_directories,
        [project.path().join("app/docs").display().to_string()]
    );
    assert!(
        config
            .protected_paths()
            .contains(&listed_file.display().to_string())
    );

    std::fs::remove_file(&listed_file).unwrap();
    assert_eq!(Config::load(&file).unwrap_err().file, listed_file);
}

#[test]
fn a_projects_file_lowers_the_mode_but_cannot_raise_it() {
    for (asked, expected, warnings) in [("plan", Mode::Plan, 0), ("acceptEdits", Mode::Default, 1)]
    {
        let project = TempDir::new().unwrap();
        let text = format!(r#"{{"permissions": {{"defaultMode": "{asked}"}}}}"#);
        let mut config = Config::default();
        config
            .add_settings(&[write(&project, ".claude/settings.json", &text)])
            .unwrap();
        assert_eq!(
            (config.approval_mode, config.warnings.len()),
            (expected, warnings)
        );
    }
}
