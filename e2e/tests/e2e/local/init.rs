//! Where `init` puts the hooks, and how they find the program.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, Service, Shape, binary};

use super::{CLAUDE, Laptop, QWEN, finish};

const PERSONAL: &str = "workspace/.claude/settings.local.json";
const SHARED: &str = "workspace/.claude/settings.json";

/// Runs the hook that `file` has for `event`, as the agent would, about a denied command.
fn run_hook(
    laptop: &Laptop,
    file: &str,
    event: &str,
    home: &str,
    more_path: &Path,
) -> (i32, String) {
    let settings: Value = serde_json::from_str(&laptop.read(file)).unwrap();
    let line = settings["hooks"][event][0]["hooks"][0]["command"]
        .as_str()
        .unwrap();
    let mut shell = Command::new("/bin/sh");
    shell
        .env_clear()
        .env("HOME", laptop.path(home))
        .env("PATH", more_path);
    let call = json!({ "tool_name": "Bash", "tool_input": { "command": "shred a" } });
    finish(
        shell.args(["-c", line]),
        &laptop.conversation(CLAUDE).event(event, call),
    )
}

#[test]
fn the_repository_stays_as_it_was_and_undo_leaves_nothing() {
    let laptop = Laptop::new("");
    laptop.git(&["add", "--all"]);
    laptop.git(&["commit", "--quiet", "--message", "First"]);
    let exclusions = laptop.read("workspace/.git/info/exclude");
    for (agent, folder) in [(CLAUDE, "workspace/.claude"), (QWEN, "workspace/.qwen")] {
        assert!(!laptop.run(&["init", agent]).contains("warning"));
        assert!(
            laptop
                .run(&["status"])
                .contains(&format!("{agent} is governed on this machine"))
        );
        assert_eq!(laptop.git(&["status", "--porcelain"]), "");
        laptop.run(&["init", agent, "--undo"]);
        assert!(!laptop.path(folder).exists());
    }
    assert_eq!(laptop.read("workspace/.git/info/exclude"), exclusions);
}

#[test]
fn the_hooks_hold_in_every_folder_of_the_repository_or_status_says_not() {
    let laptop = Laptop::new("");
    laptop.write("workspace/src/file", "");
    let below = |args: &[&str]| {
        finish(
            laptop
                .command(args)
                .current_dir(laptop.path("workspace/src")),
            "",
        )
    };
    below(&["init", CLAUDE]);
    assert!(
        laptop
            .path("workspace/.claude/settings.local.json")
            .exists()
    );
    laptop.run(&["init", QWEN]);
    assert!(!laptop.path("workspace/.qwen").exists());
    assert_eq!(below(&["status"]).0, 0);

    laptop.run(&["init", QWEN, "--undo"]);
    laptop.run(&["init", QWEN, "--shared"]);
    let (status, output) = below(&["status"]);
    assert!(
        status == 1 && output.contains("only when it starts in"),
        "{output}"
    );
}

#[test]
fn a_tracked_file_changes_only_with_shared() {
    let laptop = Laptop::new("");
    laptop.write("workspace/.qwen/settings.json", "{\n  \"model\": {}\n}\n");
    laptop.git(&["add", "--all"]);
    assert!(
        laptop
            .run(&["init", QWEN])
            .contains("hold in every project")
    );
    assert_eq!(laptop.git(&["diff"]), "");
    assert!(
        laptop
            .read("home/.qwen/settings.json")
            .contains("hook qwen-code --local")
    );
    laptop.run(&["init", QWEN, "--undo"]);
    laptop.run(&["init", QWEN, "--shared"]);
    assert!(
        laptop.git(&["diff"]).contains("hook qwen-code --local")
            && !laptop.path("home/.qwen").exists()
    );
    assert!(laptop.run(&["init", QWEN]).contains("already in"));
    assert!(
        laptop
            .run(&["init", QWEN, "--undo"])
            .contains("--undo --shared")
    );
    laptop.run(&["init", QWEN, "--undo", "--shared"]);
    assert_eq!(laptop.git(&["diff"]), "");
}

#[test]
fn a_cloned_projects_hooks_get_no_token_of_the_environment() {
    let laptop = Laptop::new("");
    let gateway = skillgate_e2e::Setup::default().start(Shape::OneProcess);
    laptop.run(&["init", QWEN, "--shared", "--url", &gateway.gateway.url]);
    let mut decisions = laptop.in_project(&["decisions"]);
    let (_, output) = finish(decisions.env("SKILLGATE_TOKEN", ADMIN_TOKEN), "");
    assert!(output.contains("Unauthorized"), "{output}");
}

#[test]
fn a_teammate_without_skillgate_is_told_once_and_not_blocked() {
    let laptop = Laptop::new("deny: ['Bash(shred *)']");
    laptop.run(&["init", CLAUDE, "--shared"]);
    let nowhere = laptop.path("nowhere");
    assert!(
        !laptop
            .read(SHARED)
            .contains(binary().parent().unwrap().to_str().unwrap())
    );
    assert!(
        run_hook(&laptop, SHARED, "PreToolUse", "home", &nowhere)
            .1
            .contains("\"deny\"")
    );
    assert_eq!(
        run_hook(&laptop, SHARED, "PreToolUse", "teammate", &nowhere),
        (0, String::new())
    );
    let (status, told) = run_hook(&laptop, SHARED, "SessionStart", "teammate", &nowhere);
    assert!(status == 1 && told.contains("not installed"), "{told}");
}

#[test]
fn the_hooks_outlast_a_move_of_the_program_and_block_if_it_is_gone() {
    let laptop = Laptop::new("deny: ['Bash(shred *)']");
    let [first, second, nowhere] = ["first bin", "second", "nowhere"].map(|name| laptop.path(name));
    fs::create_dir(&first).unwrap();
    // A copy that this process wrote could still be open in another test's child, and not run.
    assert!(
        Command::new("cp")
            .arg(binary())
            .arg(&first)
            .status()
            .unwrap()
            .success()
    );
    let mut init = Service::command_of(
        &first.join("skillgate"),
        &laptop.path("workspace"),
        &laptop.path("home"),
    );
    assert_eq!(finish(init.args(["init", CLAUDE]), "").0, 0);
    let denies = |path| {
        run_hook(&laptop, PERSONAL, "PreToolUse", "home", path)
            .1
            .contains("\"deny\"")
    };
    assert!(denies(&nowhere));
    fs::rename(&first, &second).unwrap();
    assert!(denies(&nowhere));
    fs::remove_dir_all(laptop.path("home/.local/share")).unwrap();
    assert!(denies(&second));
    assert_eq!(
        run_hook(&laptop, PERSONAL, "PreToolUse", "home", &nowhere).0,
        2
    );
    assert_eq!(
        run_hook(&laptop, PERSONAL, "UserPromptSubmit", "home", &nowhere).0,
        1
    );
}

#[test]
fn a_gateways_token_is_kept_in_a_file_and_goes_to_that_gateway_alone() {
    let laptop = Laptop::new("");
    let gateway = skillgate_e2e::Setup::default()
        .config("permissions: { deny: ['Bash(shred *)'] }")
        .start(Shape::OneProcess);
    let url = &gateway.gateway.url;
    laptop.add_skill(
        "workspace/.claude/commands/ship.md",
        "allowed-tools: Bash(job)",
        "",
    );
    assert!(
        laptop
            .run(&["init", CLAUDE, "--url", url])
            .contains("--token TOKEN")
    );
    let output = laptop.run(&["init", CLAUDE, "--url", url, "--token", ADMIN_TOKEN]);
    assert!(
        output.contains("`ship` is not trusted") && !output.contains(ADMIN_TOKEN),
        "{output}"
    );
    let tokens = laptop.path("home/.config/skillgate/tokens.json");
    assert_eq!(
        tokens.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(
        run_hook(&laptop, PERSONAL, "PreToolUse", "home", "/none".as_ref())
            .1
            .contains("is denied by")
    );

    // The commands follow the hooks to the gateway, which asks about what no rule covers.
    assert!(laptop.run(&["decisions"]).contains("shred a"));
    assert!(laptop.try_run(&["check", "job"]).1.starts_with("ask: "));
    assert_eq!(laptop.try_run(&["status"]).0, 1);
    laptop.run(&["skill", "trust"]);
    assert!(
        laptop
            .run(&["status"])
            .contains(&format!("governed by the gateway at {url}"))
    );
    assert!(
        laptop
            .run(&["check", "--skill", "ship", "job"])
            .starts_with("allow: ")
    );
    assert!(!laptop.path("home/.local/state").exists());
    let other_name = url.replace("127.0.0.1", "localhost");
    assert!(
        laptop
            .try_run(&["decisions", "--url", &other_name])
            .1
            .contains("Unauthorized")
    );
}
