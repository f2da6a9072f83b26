use std::path::Path;

use skillgate_config::Config;

use crate::{FILE, assert_refused};

#[test]
fn an_unknown_key_names_its_line_and_the_nearest_valid_key() {
    assert_refused(
        "port: 1\npermisions: {}",
        2,
        "unknown key `permisions`; did you mean `permissions`?",
    );
    assert_refused(
        "permissions:\n  allow: []\n  Deny: [Bash]",
        3,
        "did you mean `deny`?",
    );
    assert_refused("deny: [Bash]", 1, "put it under `permissions`");
    assert_refused("allowReads: false", 1, "did you mean `allow_reads`?");
    assert_refused(
        "agents:\n  main:\n    read-only: true",
        3,
        "did you mean `readonly`?",
    );
    assert_refused(
        "skills:\n  dirs: [a]",
        2,
        "the nearest valid key is `folders`",
    );
}

#[test]
fn bad_values_name_their_line_and_cause() {
    for (text, line, cause) in [
        (
            "port: 1\n\nport: 2",
            3,
            "duplicate key `port`; it is first set on line 1",
        ),
        ("agents:\n  a: {}\n  a: {}", 3, "duplicate key `a`"),
        ("port: 1\npermissions: [", 2, "malformed YAML"),
        ("skills:\n\tfolders: []", 2, "tab"),
        ("port: 1\n---\nport: 2", 3, "second YAML document"),
        (
            "port: 1\nallow_reads:\u{a0}true\nskills:",
            2,
            "no-break space",
        ),
        ("- port", 1, "expected `key: value` pairs, found a list"),
        ("port: 70000", 1, "0 to 65535"),
        ("allow_reads: maybe", 1, "true or false"),
        ("session_ttl: 0", 1, "above zero"),
        ("session_ttl: 10M", 1, "minutes or months"),
        ("session_ttl: 18446744073709551615", 1, "at most 3650 days"),
        ("approval_mode: fast", 1, "auto-edit"),
        (
            "\napproval_mode: yolo",
            2,
            "`yolo` is above the top-level `max_approval_mode` (auto)",
        ),
        ("tenants:\n  a: { max_approval_mode: yolo }", 2, "is above"),
        ("tenants:\n  \"a}b\": {}", 2, "the name of a tenant"),
        (
            "skills: { broad_grants: no }",
            1,
            "`allow` or `approve` or `never`",
        ),
        ("workspace: $HOME/app", 1, "variables are not expanded"),
        ("workspace: ~kim/app", 1, "`~name` is not expanded"),
        ("token: ${TOKEN}", 1, "variables are not expanded"),
        ("token: $TOKEN", 1, "variables are not expanded"),
        ("token: ''", 1, "must not be empty"),
        ("token: !env TOKEN", 1, "tags are not supported"),
        ("!x token: a", 1, "key"),
        (
            "toolsets:\n  a: { type: mcp }",
            2,
            "needs `command` or `url`",
        ),
        (
            "toolsets:\n  a: { type: shell, command: x }",
            2,
            "unknown key `command`",
        ),
        (
            "toolsets:\n  a: { type: stdio, command: x }",
            2,
            "expected `mcp`",
        ),
        ("toolsets:\n  a: { url: example.com }", 2, "http://"),
        (
            "toolsets:\n  a: { url: 'http://example.com', args: [x] }",
            2,
            "no use in a toolset with a `url`",
        ),
        (
            "toolsets:\n  a: { command: x, args: [~] }",
            2,
            "put the argument in quotes",
        ),
        ("toolsets:\n  a__b: { command: x }", 2, "`__`"),
        ("toolsets:\n  skillgate: { command: x }", 2, "reserved"),
        (
            "toolsets: { wiki: { command: x } }\nagents:\n  a: { toolsets: [wikki] }",
            3,
            "`wikki`; did you mean `wiki`",
        ),
        (
            "agents:\n  a: { command: \"qwen 'x\" }",
            2,
            "quote is not closed",
        ),
        (
            "agents:\n  a: { command: DEBUG=1 qwen }",
            2,
            "set variables under `env`",
        ),
    ] {
        assert_refused(text, line, cause);
    }
}

#[test]
fn a_digest_belongs_to_one_identity() {
    let token = format!(
        "{{ tokens: [{{ subject: s, role: user, sha256: {} }}] }}",
        "1".repeat(64)
    );
    assert_refused(
        &format!("tenants:\n  a: {token}\n  b: {token}"),
        3,
        "also listed on line 2",
    );
}

#[test]
fn no_error_repeats_a_secret() {
    for text in [
        "token: \"hunter2",
        "token: [hunter2]",
        "token: hunter2: x",
        "token: *hunter2",
        "token: !hunter2 x",
        "token:hunter2",
        "{ token:hunter2 }",
        "{ token=hunter2: x }",
        "{ hunter2 }",
        "tokn: hunter2",
        "token: hunter2\ntoken: hunter2",
        "tenants: { a: { tokens: [hunter2] } }",
        "tenants: { a: { tokens: [{ subject: s, role: user, sha256: hunter2 }] } }",
        "toolsets: { a: { url: 'ftp://u:hunter2@example.com' } }",
        "toolsets: { a: { url: 'http://example.com', headers: { Bearer hunter2 } } }",
        "agents: { a: { env: ['MY KEY=hunter2'] } }",
    ] {
        let error = Config::parse(text, Path::new(FILE)).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn size_depth_and_aliases_are_limited() {
    let error = Config::parse(&" ".repeat((16 << 20) + 1), Path::new(FILE)).unwrap_err();
    assert!(error.message.contains("16 MiB"), "{error}");
    assert_refused(
        &format!("port: {}{}", "[".repeat(40), "]".repeat(40)),
        1,
        "32 levels",
    );
    assert_refused(&"- ".repeat(100_000), 1, "32 levels");
    assert_refused("port: &a [*a]", 1, "contains it");
    let levels: String = (1..20)
        .map(|level| format!(", &a{level} [{}]", format!("*a{}, ", level - 1).repeat(9)))
        .collect();
    assert_refused(
        &format!("port: [&a0 x{levels}]"),
        1,
        "aliases expand past the limit",
    );
}

#[test]
fn every_mistake_is_reported_once_with_its_line() {
    let text = "\
prot: 1
max_approval_mode: fast
approval_mode: yolo
permissions:
  deny:
    - Bash(rm
    - Read(x
toolsets:
  wiki: { url: nowhere }
agents:
  main:
    readonly: maybe
    toolsets: [wiki, wikki]
    skills:
      - name: a
        descripton: d
        context: frok
        allowed_tools: [Read]
tenants:
  a: { tokens: [{ subject: s, role: boss, sha256: x }] }
settings: [absent.json]
";
    let lines = Config::parse(text, Path::new(FILE)).unwrap_err().lines();
    let expected = [
        ":1: unknown key `prot`",
        ":2: `max_approval_mode`",
        ":6: deny rule `Bash(rm`",
        ":7: deny rule `Read(x`",
        ":9: `url`",
        ":12: `readonly`",
        ":13: `toolsets`: unknown toolset `wikki`",
        ":15: `skills`: `instructions` is missing",
        ":16: unknown key `descripton`",
        ":17: `context`",
        ":20: `role`",
        ":20: `sha256`",
        "absent.json: cannot be read",
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    assert!(
        lines
            .iter()
            .zip(expected)
            .all(|(line, part)| line.contains(part)),
        "{lines:#?}"
    );
}

#[test]
fn reading_stops_after_a_hundred_mistakes() {
    let text: String = (0..500).map(|number| format!("key{number}: x\n")).collect();
    let lines = Config::parse(&text, Path::new(FILE)).unwrap_err().lines();
    assert_eq!(
        lines[100..],
        [format!(
            "{FILE}:101: reading stopped here, after 100 mistakes"
        )]
    );
}
