//! Agents' settings files, whose power over the mode depends on the home folder.

use crate::{ALLOW, ASK, DENY, Scratch};

const PROJECT: &str = ".claude/settings.json";
const USER: &str = "../home/.claude/settings.json";

fn with_modes(project: &str, user: &str) -> Scratch {
    let scratch = Scratch::new();
    for (file, mode) in [(PROJECT, project), (USER, user)] {
        scratch.write(
            &format!("app/{file}"),
            format!(r#"{{"permissions": {{"defaultMode": "{mode}"}}}}"#),
        );
    }
    scratch
}

#[test]
fn a_rule_is_explained_with_its_file() {
    let scratch = Scratch::new();
    scratch.write(
        "app/s.json",
        "\u{feff}{ // mine\r\n\"permissions\": {\"deny\": [\"Bash(curl:*)\",],},}",
    );
    let answer = scratch
        .check(&["--json", "--settings", "s.json", "timeout 5 curl x"])
        .exits(DENY)
        .json();
    let denied = answer["actions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|action| action["decision"] == "deny")
        .unwrap();
    assert_eq!(
        denied["source"]["file"],
        scratch.path("app/s.json").to_str().unwrap()
    );
}

#[test]
fn only_the_users_own_file_raises_the_mode() {
    let scratch = with_modes("acceptEdits", "acceptEdits");
    scratch
        .check_path("Write", "a", &["--settings", PROJECT])
        .exits(ASK)
        .complains("cannot raise the mode");
    scratch
        .check_path("Write", "a", &["--settings", USER])
        .exits(ALLOW);
    scratch.write(
        "home/code/.claude/settings.json",
        r#"{"permissions": {"defaultMode": "acceptEdits"}}"#,
    );
    scratch
        .check_path(
            "Write",
            "a",
            &["--settings", "../home/code/.claude/settings.json"],
        )
        .exits(ASK);
}

#[test]
fn no_file_raises_the_mode_above_the_maximum() {
    let scratch = with_modes("default", "bypassPermissions");
    scratch
        .check(&["--settings", USER, "touch a"])
        .exits(ASK)
        .complains("above `max_approval_mode`");
    scratch.write(
        "app/skillgate.yaml",
        "max_approval_mode: yolo\nsettings: ~/.claude/settings.json",
    );
    scratch.check(&["touch a"]).exits(ALLOW);
}

#[test]
fn a_projects_lower_mode_holds_in_either_order() {
    let scratch = with_modes("plan", "acceptEdits");
    scratch
        .check_path("Write", "a", &["--settings", PROJECT, "--settings", USER])
        .exits(DENY);
    scratch
        .check_path("Write", "a", &["--settings", USER, "--settings", PROJECT])
        .exits(DENY);
    scratch.write("app/skillgate.yaml", format!("settings: {PROJECT}"));
    scratch
        .check_path("Write", "a", &["--settings", USER])
        .exits(DENY);
}

#[test]
fn a_relative_folder_in_the_users_file_opens_nothing() {
    let scratch = Scratch::new();
    scratch.write(
        "home/.claude/settings.json",
        r#"{"permissions": {"additionalDirectories": [".", "~/docs"]}}"#,
    );
    scratch
        .check_path("Read", "../home/key", &["--settings", USER])
        .exits(ASK)
        .complains("`.` is relative");
    scratch
        .check_path("Read", "../home/docs/a", &["--settings", USER])
        .exits(ALLOW);
}
