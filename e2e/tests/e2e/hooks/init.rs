//! `skillgate init`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, Deployment, Shape};

use super::start;

const CLAUDE: &str = "workspace/.claude/settings.local.json";
const QWEN: &str = "workspace/.qwen/settings.json";

/// The exit status, and all that `skillgate ARGS` prints in the workspace.
pub fn run_in_workspace(skillgate: &Deployment, args: &[&str]) -> (i32, String) {
    let mut command = skillgate.setup.command(args);
    command
        .env("SKILLGATE_URL", &skillgate.gateway.url)
        .env("SKILLGATE_TOKEN", ADMIN_TOKEN);
    let output = command
        .current_dir(skillgate.setup.path("workspace"))
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[track_caller]
fn init(skillgate: &Deployment, args: &[&str]) -> String {
    let (status, output) = run_in_workspace(skillgate, &[&["init"], args].concat());
    assert_eq!(status, 0, "{output}");
    output
}

fn read(skillgate: &Deployment, file: &str) -> String {
    fs::read_to_string(skillgate.setup.path(file)).unwrap()
}

#[test]
fn the_rest_of_the_file_stays_and_undo_restores_it() {
    let skillgate = start("", Shape::OneProcess);
    let own_hook = "{\n  \"model\": \"é\",\n  \"hooks\": {\n    \"PreToolUse\": [\n      { \"matcher\": \"Bash\", \"hooks\": [{ \"type\": \"command\", \"command\": \"lint\" }] }\n    ]\n  },\n  \"a\": 1.50\n}\n";
    let commented = "\u{feff}// mine\r\n{\r\n\t\"z\": true, /* why */\r\n\t\"a\": [1, 2]\r\n}\r\n";
    for (agent, file, before) in [
        ("claude-code", CLAUDE, own_hook),
        ("qwen-code", QWEN, commented),
    ] {
        skillgate.setup.write(file, before);
        assert!(init(&skillgate, &[agent, "--dry-run"]).contains(&format!("hook {agent}")));
        assert_eq!(read(&skillgate, file), before);

        assert!(init(&skillgate, &[agent]).contains("connected to"));
        let after = read(&skillgate, file);
        assert_eq!(
            after
                .matches(&format!("hook {agent} --url {}", skillgate.gateway.url))
                .count(),
            11,
            "{after}"
        );
        assert!(!after.contains(ADMIN_TOKEN));
        assert!(
            before.lines().all(|line| after.contains(line.trim_end())),
            "{after}"
        );
        assert_eq!(
            after.matches("\r\n").count() == after.matches('\n').count(),
            before.contains('\r')
        );

        assert!(init(&skillgate, &[agent]).contains("already"));
        assert_eq!(read(&skillgate, file), after);
        init(&skillgate, &[agent, "--undo"]);
        assert_eq!(read(&skillgate, file), before);
        assert!(init(&skillgate, &[agent, "--undo"]).contains("no hooks"));
    }
}

#[test]
fn a_file_that_the_agent_could_not_use_is_left_alone() {
    let skillgate = start("", Shape::OneProcess);
    for (before, reason) in [
        ("{\n\"a\": }", "line 2"),
        ("// note\n{}", "omments"),
        ("{\"a\": 1,}", "railing comma"),
        ("[]", "not a JSON object"),
        ("{\"hooks\": []}", "`hooks` is not an object"),
        (
            "{\"hooks\": {\"SessionEnd\": {}}}",
            "`hooks.SessionEnd` is not a list",
        ),
        ("{\"hooks\": {}, \"hooks\": {}}", "twice"),
    ] {
        skillgate.setup.write(CLAUDE, before);
        let (status, output) = run_in_workspace(&skillgate, &["init", "claude-code"]);
        assert!(
            status == 2 && output.contains(reason) && output.contains(CLAUDE),
            "{output}"
        );
        assert_eq!(read(&skillgate, CLAUDE), before);
    }
}

#[test]
fn the_users_file_keeps_its_link_and_its_mode_and_takes_a_new_address() {
    let skillgate = start("", Shape::OneProcess);
    let setup = &skillgate.setup;
    setup.write("home/dotfiles/qwen.json", "");
    fs::set_permissions(
        setup.path("home/dotfiles/qwen.json"),
        fs::Permissions::from_mode(0o600),
    )
    .unwrap();
    fs::create_dir(setup.path("home/.qwen")).unwrap();
    symlink(
        "../dotfiles/qwen.json",
        setup.path("home/.qwen/settings.json"),
    )
    .unwrap();

    let elsewhere = format!(
        "{}/elsewhere",
        skillgate.gateway.url.replace("//", "//name:secret@")
    );
    assert!(init(&skillgate, &["qwen-code", "--user", "--url", &elsewhere]).contains("warning"));
    assert!(!read(&skillgate, "home/dotfiles/qwen.json").contains("secret"));
    init(&skillgate, &["qwen-code", "--user"]);
    let settings: Value =
        serde_json::from_str(&read(&skillgate, "home/dotfiles/qwen.json")).unwrap();
    assert!(
        !settings.to_string().contains("elsewhere") && settings["hooks"]["PreToolUse"][1].is_null()
    );
    assert_eq!(
        setup
            .path("home/dotfiles/qwen.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    assert!(!setup.path(QWEN).exists());
}

#[test]
fn it_lists_the_skills_and_tells_of_what_would_stop_the_hooks() {
    let mut skillgate = start("", Shape::OneProcess);
    skillgate.setup.write(
        "workspace/.claude/skills/tidy/SKILL.md",
        "---\nallowed-tools: Bash(cargo fmt *)\n---\n",
    );
    skillgate
        .setup
        .write(CLAUDE, json!({ "disableAllHooks": true }).to_string());
    assert!(init(&skillgate, &["claude-code", "--token", "wrong"]).contains("Unauthorized"));
    let output = init(&skillgate, &["claude-code"]);
    for expected in [
        "tidy",
        "Bash(cargo fmt *)",
        "skillgate skill trust",
        "disableAllHooks",
    ] {
        assert!(output.contains(expected), "{expected}: {output}");
    }
    skillgate.gateway.process.kill();
    assert!(init(&skillgate, &["qwen-code"]).contains("skillgate serve"));
}
