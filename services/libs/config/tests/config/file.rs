use std::path::{Path, PathBuf};
use std::time::Duration;

use skillgate_config::{BroadGrants, Config, Role, Token, Uncovered};
use skillgate_engine::{Mode, Source};
use skillgate_text::{NotText, decode};

use crate::{FILE, listed, parse};

const FULL: &str = r#"
permissions: { allow: ["Bash(cargo test *)"], ask: [], deny: ["Read(.env)"] }
allow_reads: false
approval_mode: auto-edit
max_approval_mode: yolo      # a comment
additional_directories: [../data]
inert_variables: [MY_FLAG]
session_ttl: 2h
approval_timeout: 90
decision_log: { max_entries: 5_000, max_age: 7d }
hostname: 0.0.0.0
port: 8080
workspace: .
token: 007
service_token: hunter2-service
redis: redis://:hunter2@localhost
policy_url: http://localhost:1
skills_url: [http://localhost:2, http://localhost:3]
enable_session_shell: true
allow_origin: https://example.com
skills: { folders: [./skills], extensions: [/opt/x], broad_grants: never, fork_grants: true, trust_external: true, grant_ttl: 1h }
hooks: { uncovered: defer }
toolsets:
  tracker: { type: mcp, command: tracker-mcp, args: [--key, hunter2], env: { KEY: hunter2 }, readonly: true }
  wiki: { type: mcp, url: "https://example.com/hunter2?key=hunter2", headers: { Authorization: Bearer hunter2 } }
agents:
  main: { command: [qwen, --acp, hunter2], env: ["OPENAI_*", KEY=hunter2], readonly: false, toolsets: [], skills: [local] }
tenants:
  acme:
    workspace: ./acme
    max_approval_mode: default
    permissions: { deny: ["WebFetch"] }
    tokens: [{ subject: ci, role: agent, sha256: "abababababababababababababababababababababababababababababababab" }]
"#;

#[test]
fn every_key_is_read() {
    let config = parse(FULL);
    assert_eq!(config.warnings, [""; 0]);
    assert_eq!(
        listed(&config.rules),
        ["allow Bash(cargo test *)", "deny Read(.env)"]
    );
    assert_eq!(
        (config.allow_reads, config.enable_session_shell),
        (false, true)
    );
    assert_eq!(
        (config.approval_mode, config.max_approval_mode),
        (Mode::AutoEdit, Mode::Yolo)
    );
    assert_eq!(config.additional_directories, ["/etc/data"]);
    assert_eq!(config.inert_variables, ["MY_FLAG"]);
    assert_eq!(
        (
            config.session_ttl.as_secs(),
            config.approval_timeout.as_secs()
        ),
        (7200, 90)
    );
    assert_eq!(
        (
            config.decision_log.max_entries,
            config.decision_log.max_age().as_secs()
        ),
        (5000, 7 * 86400)
    );
    assert_eq!(
        (config.hostname.as_deref(), config.port),
        (Some("0.0.0.0"), Some(8080))
    );
    assert_eq!(config.workspace, Some(PathBuf::from("/etc/gate")));
    let secrets = [&config.token, &config.service_token, &config.redis]
        .map(|secret| secret.as_ref().unwrap().expose());
    assert_eq!(
        secrets,
        ["007", "hunter2-service", "redis://:hunter2@localhost"]
    );
    assert_eq!(
        (
            config.policy_url.len(),
            config.skills_url.len(),
            config.allow_origin.len()
        ),
        (1, 2, 1)
    );
    assert_eq!(config.hooks.uncovered, Uncovered::Defer);
    let skills = &config.skills;
    assert_eq!(
        (
            skills.broad_grants,
            skills.fork_grants,
            skills.trust_external
        ),
        (BroadGrants::Never, true, true)
    );
    assert_eq!(skills.grant_ttl, Some(Duration::from_secs(3600)));
    assert_eq!(
        config.protected_paths(),
        [FILE, "/etc/gate/skills", "/opt/x"]
    );

    let acme = &config.tenants["acme"];
    assert_eq!(acme.workspace, Some(PathBuf::from("/etc/gate/acme")));
    assert_eq!(acme.max_approval_mode, Some(Mode::Default));
    assert_eq!(
        (listed(&acme.rules), &acme.rules[0].source),
        (vec!["deny WebFetch".to_owned()], &Source::Tenant)
    );
    assert_eq!(
        acme.tokens,
        [Token {
            subject: "ci".into(),
            role: Role::Agent,
            groups: Vec::new(),
            sha256: [0xab; 32]
        }]
    );
}

#[test]
fn debug_output_holds_no_secret() {
    let shown = format!("{:?}", parse(FULL));
    assert!(
        shown.contains("tracker-mcp") && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[test]
fn empty_files_and_empty_keys_give_the_defaults() {
    let defaults = format!(
        "{:?}",
        Config {
            file: Some(FILE.into()),
            ..Config::default()
        }
    );
    let empty_keys = "permissions:\n  allow:\n  deny:\n    -\nskills:\nagents:\ntenants: ~\nport:\nallow_reads:\n";
    for text in [
        "",
        "\u{feff}",
        "# nothing yet\n",
        "---\n",
        "{}",
        "---\n...\n",
        empty_keys,
    ] {
        let keys = Vec::new();
        let read = Config {
            keys,
            ..parse(text)
        };
        assert_eq!(format!("{read:?}"), defaults, "{text}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("skillgate.yaml");
    let load = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        format!("{:?}", Config::load(&file).unwrap())
    };
    let clean = load(FULL.as_bytes());
    let with_mark = format!("\u{feff}{FULL}");
    let shouting = FULL
        .replace("never", "Never")
        .replace("true", "YES")
        .replace("auto-edit", "acceptEdits");
    let shouting = shouting
        .replace("role: agent", "role: AGENT")
        .replace("2h", "2 Hours")
        .replace("abab", "ABAB");
    for text in [
        &with_mark,
        &FULL.replace('\n', "\r\n"),
        &format!("---{FULL}---\n"),
        &shouting,
    ] {
        assert_eq!(load(text.as_bytes()), clean);
    }
    assert_eq!(
        load(
            &with_mark
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>()
        ),
        clean
    );
    assert_eq!(decode(b"caf\xe9"), Err(NotText));
}

#[test]
fn a_tilde_is_the_home_folder() {
    let folders = parse("skills: { folders: ~/skills }").skills.folders;
    assert_eq!(folders, [std::env::home_dir().unwrap().join("skills")]);
}

#[test]
fn a_low_maximum_lowers_the_default_mode() {
    assert_eq!(parse("max_approval_mode: plan").approval_mode, Mode::Plan);
}

#[test]
fn anchors_and_merges_work() {
    let config = parse(
        "agents:\n  a: &base { command: qwen, readonly: true }\n  b: { <<: *base, command: other }\n",
    );
    assert_eq!(
        (
            config.agents["b"].command[0].as_str(),
            config.agents["b"].readonly
        ),
        ("other", true)
    );
}

#[test]
fn an_unreadable_file_is_named() {
    let error = Config::load(Path::new("/no/such/skillgate.yaml"))
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("/no/such/skillgate.yaml: cannot be read"),
        "{error}"
    );
}
