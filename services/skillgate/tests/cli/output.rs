use crate::{ASK, DENY, Scratch, finish};

#[test]
fn the_table_has_a_row_for_each_action() {
    let ran = Scratch::new().check(&["--allow", "Bash(touch *)", "touch a && mkdir build"]);
    ran.prints("ask: ")
        .prints("\n  DECISION  KIND     ACTION       WHY\n");
    ran.prints("\n  allow     command  touch a      Bash(touch *) from the command line\n");
    ran.prints("\n  ask       command  mkdir build  no rule\n")
        .prints("To allow it, add:\n  Bash(mkdir build)\n");
}

#[test]
fn columns_allow_for_wide_characters() {
    Scratch::new()
        .check(&["--tool", "日本語の道具"])
        .prints("ACTION        WHY");
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["check", "touch a"]);
    assert!(!finish(&mut command, b"").out.contains('\x1b'));
    finish(command.env("CLICOLOR_FORCE", "1"), b"").prints("\x1b[33mask");
    assert!(
        !finish(command.env("NO_COLOR", "1"), b"")
            .out
            .contains('\x1b')
    );
}

#[test]
fn hidden_characters_are_shown_and_survive_json() {
    let scratch = Scratch::new();
    let hidden = "\x1b[2K\r\u{202e}\u{9b}\u{7f}\u{e0041}";
    let line = format!("touch 'a{hidden}'");
    let mut command = scratch.command(&["check", "--allow", &format!("Bash({hidden}"), &line]);
    let table = finish(command.env("CLICOLOR_FORCE", "1"), b"");
    table
        .exits(ASK)
        .prints(r"\u{202e}")
        .complains(r"\u{1b}[2K\r");
    let json = scratch.check(&["--json", "--tool", &format!("tool{hidden}")]);
    assert_eq!(json.json()["actions"][0]["text"], format!("tool{hidden}"));
    for text in [&table.out, &table.err, &json.out] {
        assert!(
            !text.contains("\x1b[2K")
                && !text.contains(['\r', '\u{202e}', '\u{9b}', '\u{7f}', '\u{e0041}']),
            "{text:?}"
        );
    }
}

#[test]
fn a_closed_pipe_keeps_the_exit_status() {
    let scratch = Scratch::new();
    let cases: [(&[&str], i32); 3] = [
        (&["check", "--allow", "Bash(", "--deny", "Bash", "ls"], DENY),
        (&["check", "--json", "touch a"], ASK),
        (&["completions", "bash"], 0),
    ];
    for (args, expected) in cases {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = scratch
            .command(args)
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status()
            .unwrap();
        assert_eq!(status.code(), Some(expected));
    }
}

#[test]
fn completions_know_the_flags() {
    let scratch = Scratch::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        scratch
            .run(&["completions", shell])
            .exits(0)
            .prints("no-allow-reads");
    }
    let script = scratch.run(&["completions", "bash"]).out;
    let attempt = "COMP_WORDS=(skillgate che); COMP_CWORD=1; _skillgate skillgate che skillgate; echo $COMPREPLY";
    let completed = finish(
        &mut std::process::Command::new("bash"),
        format!("{script}\n{attempt}").as_bytes(),
    );
    assert_eq!(completed.out, "check\n");
}
