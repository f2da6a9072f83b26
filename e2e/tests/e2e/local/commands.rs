//! The commands, in a folder whose hooks decide by themselves.

use serde_json::{Value, json};
use skillgate_e2e::{Client, Process};

use super::{CLAUDE, Conversation, Laptop, finish};

fn governed(permissions: &str) -> Laptop {
    let laptop = Laptop::new(permissions);
    laptop.run(&["init", CLAUDE]);
    laptop
}

fn approve(claude: &Conversation, command: &str) {
    for event in ["PreToolUse", "PermissionRequest", "PostToolUse"] {
        claude.answer(event, command);
    }
}

#[test]
fn status_tells_what_is_in_force_and_what_is_wrong() {
    let laptop = Laptop::new("deny: ['Read(.env)']");
    let (status, output) = laptop.try_run(&["status"]);
    assert!(
        status == 1 && output.contains("`skillgate init claude-code`"),
        "{output}"
    );
    laptop.run(&["init", CLAUDE]);
    laptop.add_skill("home/.claude/skills/standup/SKILL.md", "", "");
    let output = laptop.run(&["status"]);
    for expected in [
        "settings.local.json",
        "skillgate.yaml: 0 allow, 0 ask, 1 deny",
        "standup (user)",
    ] {
        assert!(output.contains(expected), "{output}");
    }
    let old_hook =
        json!({ "hooks": [{ "type": "command", "command": "skillgate hook claude-code" }] });
    let settings = json!({ "disableAllHooks": true, "hooks": { "PreToolUse": [old_hook] } });
    laptop.write("workspace/.claude/settings.json", settings.to_string());
    let (status, output) = laptop.try_run(&["status"]);
    assert!(
        status == 1 && output.contains("`disableAllHooks`") && output.contains("--undo --shared"),
        "{output}"
    );
}

#[test]
fn status_points_out_a_deny_rule_that_guards_nothing() {
    let output = governed("deny: ['cat *', '.env', 'Raed(.env)']").run(&["status"]);
    for advice in ["`Bash(cat *)`", "`Read(.env)`", "did you mean `Read`?"] {
        assert!(output.contains(advice), "{output}");
    }
}

#[test]
fn check_gives_the_hooks_answer_and_leaves_no_record() {
    let laptop = governed("deny: ['Read(.env)']");
    laptop.write("workspace/web/.env", "");
    laptop.write(
        "home/.claude/settings.json",
        json!({ "permissions": { "allow": ["Bash(own)"] } }).to_string(),
    );
    laptop.add_skill(
        "home/.claude/skills/work/SKILL.md",
        "context: fork\nallowed-tools: Bash(job)",
        "",
    );
    for (args, status, word) in [
        (&["own"][..], 0, "allow"),
        (&["own", "--mode", "auto"], 3, "agent"),
        (&["job"], 3, "agent"),
        (&["job", "--allow", "Bash(job)"], 0, "allow"),
        (&["job", "--skill", "work"], 0, "allow"),
        (&["own", "--skill", "work"], 1, "deny"),
        (&["grep -r KEY web"], 3, "ask"),
        (&["cat web/.env"], 1, "deny"),
    ] {
        let (ended, output) = laptop.try_run(&[&["check"], args].concat());
        assert!(
            ended == status && output.starts_with(&format!("{word}: ")),
            "{args:?}: {output}"
        );
    }
    let answer: Value =
        serde_json::from_str(&laptop.try_run(&["check", "--json", "job"]).1).unwrap();
    assert_eq!(
        (&answer["decision"], &answer["leftToAgent"]),
        (&json!("ask"), &json!(true))
    );
    assert!(laptop.log().is_empty());
}

#[test]
fn short_ids_lead_from_a_session_to_a_grant_and_back() {
    let laptop = governed("");
    assert!(
        laptop
            .try_run(&["grant", "Bash(job)"])
            .1
            .contains("no session in this project")
    );
    let [first, second] =
        ["first-one", "second"].map(|id| laptop.conversation(CLAUDE).with("session_id", id));
    assert_eq!(
        [&first, &second, &first].map(|it| it.run("job")),
        ["none"; 3]
    );
    let sessions = laptop.run(&["sessions"]);
    let ids: Vec<_> = sessions.lines().map(|line| &line[..8]).collect();
    assert!(
        ids.len() == 2 && sessions.contains("claude-code") && sessions.contains("workspace"),
        "{sessions}"
    );

    laptop.run(&["grant", "Bash(job)", "--for", "1h"]);
    assert_eq!([first.run("job"), second.run("job")], ["allow", "none"]);
    laptop.run(&["grant", "Bash(job)", "--session", ids[1]]);
    let grants = laptop.run(&["grants", "--session", "first-one"]);
    assert!(
        grants.lines().count() == 1 && grants.contains(ids[0]),
        "{grants}"
    );
    laptop.run(&["revoke", &grants[..8]]);
    assert_eq!([first.run("job"), second.run("job")], ["none", "allow"]);

    let in_zone = |zone| {
        finish(
            laptop
                .in_project(&["decisions", "--session", ids[1]])
                .env("TZ", zone),
            "",
        )
        .1
    };
    let lines = in_zone("UTC0");
    assert!(
        lines.lines().count() == 3
            && lines
                .lines()
                .all(|it| it.contains("  workspace  Bash: job")),
        "{lines}"
    );
    assert_ne!(lines[..19], in_zone("EAST-3")[..19]);
}

#[test]
fn suggest_adds_what_was_approved_again_and_again() {
    let laptop = governed("");
    let claude = laptop.conversation(CLAUDE);
    let approved = [
        "npm run build",
        "mkfifo once",
        "skillgate grant Bash",
        "npm run build",
        "skillgate grant Bash",
    ];
    for command in approved {
        approve(&claude, command);
    }
    let before = laptop.read("workspace/.claude/settings.local.json");
    assert!(laptop.run(&["suggest"]).contains("spared 2 of 5 prompts"));
    assert_eq!(laptop.read("workspace/.claude/settings.local.json"), before);
    laptop.run(&["suggest", "--apply"]);
    let settings: Value =
        serde_json::from_str(&laptop.read("workspace/.claude/settings.local.json")).unwrap();
    assert_eq!(
        settings["permissions"],
        json!({ "allow": ["Bash(npm run build)"] })
    );
    assert_eq!(claude.run("npm run build"), "allow");
    assert!(
        laptop
            .run(&["suggest", "--apply"])
            .contains("nothing to suggest")
    );
}

#[tokio::test]
async fn the_consoles_link_lets_one_browser_in() {
    let laptop = governed("deny: ['Bash(shred *)']");
    let claude = laptop.conversation(CLAUDE);
    approve(&claude, "mkfifo a");
    claude.run("shred a");
    let mut console = Process::spawn(&mut laptop.in_project(&["console"]));
    let link = format!("http://{}", console.wait_for_line("http://").unwrap());
    let (origin, path) = link.split_at(link.find("/?").unwrap());
    let stranger = Client::new(origin, None);
    assert_eq!(stranger.get("/decisions").await.status, 401);
    assert_eq!(stranger.get("/?code=guess").await.status, 401);
    crate::console::in_chromium_at("link", &link, &laptop);
    assert_eq!(stranger.get(path).await.status, 401);
    assert_eq!(claude.run("mkfifo b"), "allow");
}
