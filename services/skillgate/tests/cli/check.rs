use serde_json::json;

use crate::{ALLOW, ASK, DENY, ERROR, Scratch, finish};

#[test]
fn the_exit_status_is_the_decision() {
    let scratch = Scratch::new();
    scratch
        .check(&["--allow", "Bash(touch *)", "touch a"])
        .exits(ALLOW);
    scratch
        .check(&["--allow", "Bash(touch *)", "touch a && mkdir b"])
        .exits(ASK);
    scratch
        .check(&["--allow", "Bash", "--ask", "Bash(touch *)", "touch a"])
        .exits(ASK);
    scratch
        .check(&["--allow", "Bash", "--deny", "Bash(touch *)", "touch a"])
        .exits(DENY);
}

#[test]
fn json_has_the_shape_of_the_rest_api() {
    let answer = Scratch::new()
        .check(&[
            "--json",
            "--allow",
            "Bash(touch *)",
            "touch a; rm notes.txt",
        ])
        .exits(ASK)
        .json();
    assert_eq!(answer["decision"], "ask");
    assert!(answer["reason"].as_str().unwrap().contains("rm notes.txt"));
    assert_eq!(answer["suggestions"], json!(["Bash(rm notes.txt)"]));
    let allowed = json!({"kind": "command", "text": "touch a", "decision": "allow", "rule": "Bash(touch *)", "source": {"type": "command-line"}});
    assert_eq!(answer["actions"][0], allowed);
}

#[test]
fn bad_arguments_are_errors_with_no_answer() {
    let cases: [(&[&str], &str); 10] = [
        (&[], "<COMMAND>"),
        (
            &["--deny", "Bash(rm", "ls"],
            "deny rule `Bash(rm` is malformed",
        ),
        (&["--tool", "Read", "--input", "{"], "not valid JSON"),
        (&["--tool", "Read", "--input", "[]"], "JSON object"),
        (
            &["--tool", "Read", "--input", "{}", "ls"],
            "cannot be used with",
        ),
        (&["--mode", "fast", "ls"], "auto-edit"),
        (
            &["--config", "gone.yaml", "ls"],
            "gone.yaml: cannot be read",
        ),
        (
            &["--settings", "gone.json", "ls"],
            "gone.json: cannot be read",
        ),
        (&["--tenant", "acme", "ls"], "no tenant `acme`"),
        (&["-"], "standard input is empty"),
    ];
    for (args, cause) in cases {
        assert_eq!(
            Scratch::new().check(args).exits(ERROR).complains(cause).out,
            ""
        );
    }
}

#[test]
fn a_malformed_allow_rule_is_dropped_aloud() {
    Scratch::new()
        .check(&["--allow", "Bash(touch", "touch a"])
        .exits(ASK)
        .complains("`Bash(touch` is dropped");
}

#[test]
fn a_long_command_comes_from_standard_input() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["check", "--allow", "Bash(tee *)", "-"]);
    finish(
        &mut command,
        format!("tee a <<'END'\n{}END\n", "some text\n".repeat(20_000)).as_bytes(),
    )
    .exits(ALLOW);
    finish(&mut command, &vec![b' '; (10 << 20) + 1])
        .exits(ERROR)
        .complains("10 MiB");
}

#[test]
fn the_configuration_is_found_and_flags_beat_it() {
    let scratch = Scratch::new();
    scratch.check(&["ls"]).exits(ALLOW);
    scratch.check(&["--no-allow-reads", "ls"]).exits(ASK);
    scratch.write(
        "app/skillgate.yaml",
        "allow_reads: false\napproval_mode: dont-ask\n",
    );
    scratch.check(&["ls"]).exits(DENY);
    scratch.check(&["--allow-reads", "ls"]).exits(ALLOW);
    scratch
        .check(&["--approval-mode", "default", "ls"])
        .exits(ASK);
    scratch
        .check(&["--mode", "yolo", "ls"])
        .exits(ALLOW)
        .complains("a server would refuse `yolo`");
    scratch.write("app/skillgate.yaml", "\nalow_reads: false\n");
    scratch
        .check(&["ls"])
        .exits(ERROR)
        .complains("skillgate.yaml:2: unknown key `alow_reads`");
}

#[test]
fn a_configuration_that_is_not_read_is_not_passed_over_in_silence() {
    Scratch::new()
        .write("app/skillgate.yml", "")
        .check(&["ls"])
        .complains("skillgate.yml is not read");
    Scratch::new()
        .link("app/skillgate.yaml", "gone")
        .check(&["ls"])
        .exits(ERROR);
}

#[test]
fn tenants_read_only_toolsets_and_agents_apply() {
    let scratch = Scratch::new();
    let base = "permissions: { allow: [Bash, mcp__wiki] }\ntoolsets: { wiki: { command: wiki, readonly: true } }\n";
    scratch.write(
        "app/skillgate.yaml",
        format!("{base}tenants: {{ acme: {{ permissions: {{ deny: Bash }} }} }}"),
    );
    scratch.check(&["touch a"]).exits(ALLOW);
    scratch.check(&["--tenant", "acme", "touch a"]).exits(DENY);
    scratch.check(&["--tool", "mcp__wiki__page"]).exits(DENY);
    scratch
        .check(&["--tool", "mcp__wiki__page", "--read-only-hint"])
        .exits(ALLOW);
    scratch.write(
        "app/skillgate.yaml",
        format!("{base}agents: {{ main: {{ readonly: true }} }}"),
    );
    scratch.check(&["touch a"]).exits(DENY);
}

#[test]
fn the_configuration_is_protected_from_edits() {
    let scratch = Scratch::new();
    scratch.write("app/gate.yaml", "approval_mode: auto-edit");
    scratch
        .check_path("Write", "notes.txt", &["--config", "gate.yaml"])
        .exits(ALLOW);
    scratch
        .check_path("Write", "gate.yaml", &["--config", "gate.yaml"])
        .exits(ASK);
}

#[test]
fn folders_anchor_the_rules() {
    let scratch = Scratch::new();
    scratch.write("app/src/a", "").write("other/a", "");
    scratch
        .check_path("Edit", "a", &["--allow", "Edit(/src/**)"])
        .exits(ASK);
    scratch
        .check_path("Edit", "a", &["--allow", "Edit(/src/**)", "--cwd", "src"])
        .exits(ALLOW);
    scratch.check_path("Read", "../other/a", &[]).exits(ASK);
    scratch
        .check_path("Read", "../other/a", &["--workspace", "../other"])
        .exits(ALLOW);
    scratch
        .check_path(
            "Read",
            "../other/a",
            &["--deny", "Read(~/a)", "--home", "../other"],
        )
        .exits(DENY);
    scratch
        .check(&["--workspace", "src/a", "ls"])
        .exits(ERROR)
        .complains("it is a file");
}

#[test]
fn check_and_test_look_at_the_disk() {
    let scratch = Scratch::new();
    scratch.write("app/web/.env", "").write("app/src/a.rs", "");
    scratch
        .check(&["--deny", "Read(.env)", "grep -r x src"])
        .exits(ALLOW);
    scratch
        .check(&["--deny", "Read(.env)", "grep -r x ."])
        .exits(ASK)
        .prints("--exclude='.env'");
    let case = r#"{"deny":["Read(.env)"],"allow_reads":true,"tool":"Bash","input":{"command":"grep -r x src"},"expect":"allow"}"#;
    scratch.write("app/cases.jsonl", case);
    scratch
        .run(&["test", "--workspace", ".", "cases.jsonl"])
        .exits(1);
    scratch
        .run(&["test", "--workspace", ".", "--disk", "cases.jsonl"])
        .exits(0);
}

#[test]
fn an_ask_shows_both_lists_of_suggestions() {
    Scratch::new()
        .check(&["cargo test -q"])
        .exits(ASK)
        .prints("Bash(cargo test -q)")
        .prints("Bash(cargo test *)");
}

#[test]
fn program_files_load_as_people_save_them_and_each_bad_one_is_named() {
    let scratch = Scratch::new();
    scratch
        .write("app/skillgate.yaml", "programs: [programs]")
        .write("app/programs/README.md", "Ours.");
    scratch.write(
        "app/programs/with-env.toml",
        "\u{feff}# Ours\r\nwrapper = 'Transparent'\r\noperands = 'command'\r\n",
    );
    scratch
        .check(&["--allow", "Bash(make *)", "with-env make all"])
        .exits(ALLOW);
    scratch
        .check(&["--mode", "auto-edit", "touch programs/make.toml"])
        .exits(ASK)
        .prints("protected");
    scratch
        .write("app/programs/git.toml", "")
        .write("app/programs/other.toml.txt", "");
    scratch
        .check(&["ls"])
        .exits(ALLOW)
        .complains("replaces the built-in")
        .complains("other.toml.txt: is not read");
    scratch.write(
        "app/programs/with_env.toml",
        "[examples]\nreads = ['with-envs']",
    );
    scratch
        .check(&["ls"])
        .exits(ERROR)
        .complains("this file describes `with_env`");
    scratch
        .write("app/programs/a.toml", "\noptions = ['-o <writ>']")
        .write("app/programs/b.toml", "\n\neffect = reads");
    scratch
        .check(&["ls"])
        .exits(ERROR)
        .complains("a.toml:2: ")
        .complains("b.toml:3: ");
}

#[test]
fn a_rule_that_can_match_nothing_warns() {
    let scratch = Scratch::new();
    for rule in [
        "Read(!a)",
        "ReadOnly(rm *)",
        "Agent(model:opus)",
        "Bash(a * | b)",
    ] {
        scratch
            .check(&["--allow", rule, "ls"])
            .exits(ALLOW)
            .complains("covers nothing");
    }
    scratch.write(
        "app/skillgate.yaml",
        "permissions: { deny: ['Read(!.env.example)', 'Read(.env.*)'] }",
    );
    scratch
        .check(&["ls"])
        .exits(ALLOW)
        .complains("exception to nothing");
}

#[test]
fn a_configuration_that_holds_a_token_is_not_free_to_read() {
    let scratch = Scratch::new();
    scratch
        .write("app/skillgate.yaml", "allow_reads: true")
        .write("app/src/a.rs", "");
    scratch.check(&["cat skillgate.yaml"]).exits(ALLOW);
    scratch.write("app/skillgate.yaml", "token: a-token-of-the-gateway");
    for command in ["cat skillgate.yaml", "cat *.yaml", "grep -r token ."] {
        scratch.check(&[command]).exits(ASK).prints("credentials");
    }
    for command in ["grep -r token src", "grep -r --include='*.rs' token ."] {
        scratch.check(&[command]).exits(ALLOW);
    }
}

#[test]
fn several_agents_with_no_default_do_not_stop_a_check() {
    let scratch = Scratch::new();
    scratch.write(
        "app/skillgate.yaml",
        "agents: { a: { readonly: true }, b: {} }",
    );
    scratch.check(&["touch a"]).exits(ASK);
}
