use crate::{ERROR, Scratch};

const PASSES: &str =
    r#"{"allow":["Bash(touch *)"],"tool":"Bash","input":{"command":"touch a"},"expect":"allow"}"#;

#[test]
fn a_failure_shows_the_explanation() {
    let fails = r#"{"id":"tidy","why":"no prompt","tool":"Bash","input":{"command":"rm a"},"expect":["allow","deny"]}"#;
    let ran = Scratch::new()
        .write("app/c.jsonl", format!("{PASSES}\n{fails}\n"))
        .run(&["test", "c.jsonl"]);
    ran.exits(1)
        .prints("FAIL c.jsonl:2: tidy: expected allow or deny, got ask")
        .prints("no prompt");
    ran.prints("Bash(rm a)").prints("1 passed, 1 failed\n");
}

#[test]
fn a_bad_line_is_named_and_the_others_still_run() {
    for (line, cause) in [
        (
            PASSES.replace("\"allow\":", "\"alow\":"),
            "unknown field `alow`",
        ),
        (
            PASSES.replace("{\"allow\":", "{\"allow\":[],\"allow\":"),
            "duplicate field `allow`",
        ),
        (
            PASSES.replace(",\"expect\":\"allow\"", ""),
            "missing field `expect`",
        ),
        (PASSES.replace(":\"allow\"", ":[]"), "`expect` is empty"),
        (PASSES.replace(":\"allow\"", ":\"yes\""), "`expect` must be"),
        (
            PASSES.replace("{\"allow\":", "{\"deny\":[\"Bash(\"],\"allow\":"),
            "deny rule `Bash(` is malformed",
        ),
        ("{\"tool\":".to_owned(), "EOF"),
    ] {
        let ran = Scratch::new()
            .write("app/c.jsonl", format!("\n{line}\n{PASSES}"))
            .run(&["test", "c.jsonl"]);
        ran.exits(ERROR)
            .complains(&format!("c.jsonl:2: {cause}"))
            .prints("1 passed, 0 failed, 1 unreadable");
    }
}

#[test]
fn a_file_without_cases_is_an_error() {
    let scratch = Scratch::new();
    scratch
        .write("app/good", PASSES)
        .write("app/empty", "# later\n\n")
        .write("app/list", format!("[\n{PASSES}\n]"));
    for (file, cause) in [
        ("empty", "holds no cases"),
        ("list", "one line of its own"),
        ("gone", "cannot be read"),
    ] {
        scratch
            .run(&["test", "good", file])
            .exits(ERROR)
            .complains(cause);
    }
}

#[test]
fn comments_byte_order_marks_and_crlf_change_nothing() {
    let text = format!("\u{feff}# touch\r\n{PASSES}\r\n\r\n// again\r\u{feff}{PASSES}");
    Scratch::new()
        .write("app/c.jsonl", text)
        .run(&["test", "c.jsonl"])
        .exits(0)
        .prints("2 passed, 0 failed");
}

#[test]
fn cases_can_test_a_configuration_but_only_when_it_is_named() {
    let scratch = Scratch::new();
    scratch.write("app/c.jsonl", PASSES).write(
        "app/skillgate.yaml",
        "permissions: { deny: [Bash(touch *)] }",
    );
    scratch.write("app/s.json", r#"{"permissions": {"ask": ["Bash"]}}"#);
    scratch.run(&["test", "c.jsonl"]).exits(0);
    scratch
        .run(&["test", "--config", "skillgate.yaml", "c.jsonl"])
        .exits(1)
        .prints("got deny");
    scratch
        .run(&["test", "--settings", "s.json", "c.jsonl"])
        .exits(1)
        .prints("got ask");
}

#[test]
fn a_case_can_describe_a_link_and_the_folders_can_move() {
    let case = r#"{"deny":["Read(~/key)"],"tool":"Read","input":{"file_path":"a"},"resolved_paths":{"a":"/ws/home/key"},"expect":"deny"}"#;
    let scratch = Scratch::new();
    scratch
        .write("app/c.jsonl", case)
        .run(&["test", "c.jsonl"])
        .exits(0);
    scratch
        .run(&["test", "--home", "/elsewhere", "c.jsonl"])
        .exits(1);
}
