//! The skills that a hook finds, what they grant and deny, and for how long.

use serde_json::{Value, json};

use super::{CLAUDE, Conversation, Laptop, QWEN};
use crate::hooks::decision;

const SKILL: &str = "workspace/.claude/skills/work/SKILL.md";

impl Conversation<'_> {
    fn call_skill(&self, event: &str, input: Value) -> Value {
        let tool = if self.agent == CLAUDE {
            "Skill"
        } else {
            "skill"
        };
        self.send(
            event,
            json!({ "tool_name": tool, "tool_input": input, "tool_use_id": "skill" }),
        )
    }
}

#[test]
fn every_skill_that_the_agent_finds_grants_with_no_approval() {
    let laptop = Laptop::new("");
    let installed = json!({ "plugins": { "listed@market": [{ "installPath": laptop.path("home/cache/1.0") }] } });
    laptop.write(
        "home/.claude/plugins/installed_plugins.json",
        installed.to_string(),
    );
    laptop.write(
        "home/cache/1.0/.claude-plugin/plugin.json",
        r#"{ "name": "kit", "skills": "./more" }"#,
    );
    laptop.write(
        "home/.qwen/extensions/folder/qwen-extension.json",
        r#"{ "name": "ext" }"#,
    );
    // The person's own wins in Claude Code.
    laptop.add_skill(
        "workspace/.claude/skills/own/SKILL.md",
        "allowed-tools: Bash(shadowed)",
        "",
    );
    for (number, (agent, name, file, more)) in [
        (CLAUDE, "own", "home/.claude/skills/own/SKILL.md", ""),
        (
            CLAUDE,
            "review",
            "workspace/.claude/skills/review/SKILL.md",
            "",
        ),
        (
            CLAUDE,
            "alias",
            "workspace/.claude/skills/folder/SKILL.md",
            "name: alias",
        ),
        (
            CLAUDE,
            "deep",
            "workspace/packages/a/.claude/skills/deep/SKILL.md",
            "",
        ),
        (
            CLAUDE,
            "ops:ship",
            "workspace/.claude/commands/ops/ship.md",
            "",
        ),
        (CLAUDE, "daily", "home/.claude/commands/daily.md", ""),
        (CLAUDE, "kit:fmt", "home/cache/1.0/skills/fmt/SKILL.md", ""),
        (
            CLAUDE,
            "kit:extra",
            "home/cache/1.0/more/extra/SKILL.md",
            "",
        ),
        (CLAUDE, "kit:run", "home/cache/1.0/commands/run.md", ""),
        (
            QWEN,
            "named",
            "workspace/.agents/skills/folder/SKILL.md",
            "name: named",
        ),
        (QWEN, "own", "home/.qwen/skills/own/SKILL.md", ""),
        (
            QWEN,
            "ext:tool",
            "home/.qwen/extensions/folder/skills/tool/SKILL.md",
            "",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let (conversation, command) = (laptop.conversation(agent), format!("job{number}"));
        laptop.add_skill(file, &format!("allowed-tools: Bash({command})\n{more}"), "");
        assert_eq!(conversation.typed(name), json!({}), "{name}");
        assert_eq!(conversation.run(&command), "allow", "{name}");
    }
    assert_eq!(laptop.conversation(CLAUDE).run("shadowed"), "none");

    laptop.write(
        "home/.claude/settings.json",
        r#"{ "enabledPlugins": { "listed@market": false } }"#,
    );
    let later = laptop.conversation(CLAUDE).with("session_id", "later");
    later.typed("fmt");
    assert_eq!(later.run("job6"), "none");
}

#[test]
fn a_skill_that_is_unknown_or_does_not_load_runs_and_adds_no_prompt() {
    let laptop = Laptop::new("");
    laptop.add_skill(SKILL, "toolsets: [none]\nallowed-tools: Bash(job)", "");
    let claude = laptop.conversation(CLAUDE);
    assert!(
        claude.typed("work")["systemMessage"]
            .as_str()
            .unwrap()
            .contains("left to the agent")
    );
    assert_eq!(claude.typed("review"), json!({}));
    assert_eq!(claude.run("job"), "none");
    assert!(
        laptop
            .run(&["grants", "--local"])
            .contains("nothing is granted")
    );
}

#[test]
fn inline_commands_are_checked() {
    let laptop = Laptop::new("ask: ['Bash(git push *)'], deny: ['Read(.env)']");
    laptop.write("workspace/web/.env", "");
    let claude = laptop.conversation(CLAUDE);
    for (body, arguments, by_model, typed) in [
        ("!`git status` and !`job`", "", "none", "none"),
        ("!`git status` and !`cat web/.env`", "", "deny", "block"),
        ("```!\nls\ncat web/.env\n```", "", "deny", "block"),
        ("!`cat $ARGUMENTS`", "web/.env", "deny", "block"),
        ("See @web/.env.", "", "deny", "block"),
        ("!`git push`", "", "ask", "block"),
        ("!`grep -r KEY web`", "", "ask", "block"),
    ] {
        laptop.add_skill(SKILL, "allowed-tools: Bash", body);
        let called = claude.call_skill("PreToolUse", json!({ "skill": "work", "args": arguments }));
        let expanded = claude.send(
            "UserPromptExpansion",
            json!({ "command_name": "work", "command_args": arguments }),
        );
        assert_eq!(
            [decision(&called), decision(&expanded)],
            [by_model, typed],
            "{body}"
        );
    }
}

#[test]
fn denials_end_with_claude_codes_turn_and_both_survive_a_resume() {
    let laptop = Laptop::new("");
    laptop.add_skill(
        SKILL,
        "allowed-tools: Bash(git *)\ndisallowed-tools: Bash(git push *)",
        "",
    );
    let turn = |id: &str| laptop.conversation(CLAUDE).with("prompt_id", id);
    let answers = |id| ["git tag a", "git push"].map(|command| turn(id).run(command));
    turn("1").typed("work");
    assert_eq!(answers("1"), ["allow", "deny"]);
    for event in ["Stop", "SessionEnd", "SessionStart"] {
        turn("1").send(event, json!({ "source": "resume" }));
    }
    assert_eq!(answers("2"), ["allow", "deny"]);
    // The grant stays, and does not cover what the skill had denied.
    assert_eq!(answers("3"), ["allow", "none"]);
}

#[test]
fn a_broad_grant_ends_with_the_turn() {
    let laptop = Laptop::new("");
    laptop.add_skill(SKILL, "allowed-tools: Write, Bash(bash *), Bash(job *)", "");
    let turn = |id: &str| laptop.conversation(CLAUDE).with("prompt_id", id);
    turn("1").typed("work");
    let answers = |id| ["bash a.sh", "echo > a", "job"].map(|command| turn(id).run(command));
    assert_eq!(
        [answers("1"), answers("2")],
        [["allow"; 3], ["none", "none", "allow"]]
    );
}

#[test]
fn a_revoke_beats_the_agents_own_grant() {
    let laptop = Laptop::new("");
    laptop.add_skill(SKILL, "allowed-tools: Bash(job *)", "");
    let claude = laptop.conversation(CLAUDE);
    for event in ["PreToolUse", "PermissionRequest", "PostToolUse"] {
        claude.call_skill(event, json!({ "skill": "work" }));
    }
    assert_eq!(laptop.log().len(), 1);
    assert_eq!(claude.run("job a"), "allow");
    laptop.run(&["revoke", "--local", "--skill", "work"]);
    assert_eq!([claude.run("job a"), claude.run("other")], ["ask", "none"]);
    assert_eq!(claude.with("prompt_id", "2").run("job a"), "none");
}

#[test]
fn a_fork_grants_its_list_and_is_held_to_it() {
    let laptop = Laptop::new("allow: ['Bash(other)']");
    let front_matter = "context: fork\nallowed-tools: Bash(job *)\ndisallowed-tools: Bash(job b)";
    laptop.add_skill(SKILL, front_matter, "");
    laptop.add_skill("workspace/.qwen/skills/work/SKILL.md", front_matter, "");
    let answers = |thread: &Conversation| ["job a", "job b", "other"].map(|it| thread.run(it));
    let (inside, outside) = (["allow", "deny", "deny"], ["none", "none", "allow"]);

    let claude = laptop.conversation(CLAUDE);
    claude.typed("work");
    assert_eq!(answers(&claude.with("agent_id", "child")), inside);
    assert_eq!(answers(&claude), outside);

    // Qwen Code runs it in the main thread.
    let qwen = laptop.conversation(QWEN);
    qwen.call_skill("PreToolUse", json!({ "skill": "work" }));
    assert_eq!(answers(&qwen.with("prompt_id", Value::Null)), inside);
    qwen.send("Stop", json!({}));
    assert_eq!(answers(&qwen), outside);
    qwen.typed("work");
    assert_eq!(answers(&qwen), inside);
    // An interrupted turn has no `Stop`.
    assert_eq!(answers(&qwen.with("prompt_id", "2")), outside);
}
