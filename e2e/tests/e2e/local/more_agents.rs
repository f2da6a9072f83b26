//! Codex, Copilot CLI, Gemini CLI and OpenCode, where no real agent is needed.

use serde_json::{Value, json};
use skillgate_e2e::Process;

use super::{CLAUDE, Laptop, finish};
use crate::hooks::decision;

const FILES: [(&str, &str); 4] = [
    ("codex", "home/.codex/hooks.json"),
    ("copilot", "home/.copilot/hooks/skillgate.json"),
    ("gemini", "home/.gemini/settings.json"),
    ("opencode", "home/.config/opencode/plugins/skillgate.js"),
];

#[test]
fn init_can_be_repeated_and_undone() {
    let laptop = Laptop::new("");
    for (agent, file) in FILES {
        laptop.run(&["init", agent]);
        let written = laptop.read(file);
        assert!(
            laptop.run(&["init", agent, "--user"]).contains("already"),
            "{agent}"
        );
        assert_eq!(laptop.read(file), written);
        laptop.run(&["init", agent, "--undo"]);
        assert!(!laptop.path(file).exists(), "{agent}");
    }
    let (_, plugin) = FILES[3];
    laptop.write(plugin, "// Somebody's own\n");
    assert_eq!(laptop.try_run(&["init", "opencode"]).0, 2);
    assert_eq!(laptop.read(plugin), "// Somebody's own\n");
}

#[test]
fn init_with_no_agent_finds_those_that_are_installed() {
    let laptop = Laptop::new("");
    let init = || {
        finish(
            laptop.in_project(&["init"]).env("PATH", laptop.path("bin")),
            "",
        )
    };
    assert!(init().1.contains("found no agent"));
    laptop.write("bin/opencode", "");
    laptop.write("home/.codex/hooks.json", "{ broken");
    laptop.write("home/.gemini/settings.json", "{\r\n  // Mine\r\n}\r\n");
    assert_eq!(init().0, 2);
    let has_hooks = |file| {
        std::fs::read_to_string(laptop.path(file)).is_ok_and(|it| it.contains("skillgate hook"))
    };
    assert_eq!(
        FILES.map(|(_, file)| has_hooks(file)),
        [false, false, true, true]
    );
    assert!(laptop.read(FILES[2].1).contains("// Mine"));
}

#[test]
fn a_trust_step_that_leaves_the_hooks_off_is_reported() {
    for (init, problem) in [
        (&["init", "codex"][..], "until you trust and enable them"),
        (
            &["init", "codex", "--shared"],
            "until you trust this folder",
        ),
        (
            &["init", "copilot", "--shared"],
            "until you trust this folder",
        ),
        (&["init", "gemini"], "a folder that you have not trusted"),
    ] {
        let laptop = Laptop::new("");
        assert!(laptop.run(init).contains(problem), "{init:?}");
        let (status, output) = laptop.try_run(&["status"]);
        assert!(status == 1 && output.contains(problem), "{output}");
    }
}

#[test]
fn claude_codes_hooks_have_no_opinion_on_other_agents_events() {
    let laptop = Laptop::new("deny: [Bash]");
    let claude = laptop.conversation(CLAUDE);
    assert_eq!(claude.with("timestamp", 1).run("ls"), "deny");
    assert_eq!(claude.with("cursor_version", "2.4").run("ls"), "none");
    let dialog = json!({ "hookName": "permissionRequest", "sessionId": "s", "timestamp": 1, "toolName": "bash" });
    assert_eq!(
        finish(&mut claude.hook(), &dialog.to_string()),
        (0, "{}\n".to_owned())
    );
    assert_eq!(laptop.log().len(), 1);
}

/// As Codex or OpenCode's plugin sends it.
fn send(laptop: &Laptop, agent: &'static str, name: &str, members: Value) -> Value {
    let conversation = laptop.conversation(agent);
    let event = conversation.event(name, members);
    let (status, output) = finish(&mut laptop.in_project(&["hook", agent, "--local"]), &event);
    assert_eq!(status, 0, "{output}");
    output.parse().unwrap()
}

fn shell(command: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_input": { "command": command } })
}

#[test]
fn an_agents_own_denials_hold_however_the_call_is_spelled() {
    let laptop = Laptop::new("allow: ['Bash(git *)']");
    laptop.write(
        "home/.codex/rules/a.rules",
        "prefix_rule(pattern=['git', 'push'], decision='forbidden')",
    );
    laptop.write(
        "home/.gemini/policies/a.toml",
        "[[rule]]\ncommandPrefix = 'git push'\ndecision = 'deny'",
    );
    let rules = r#"{ "*": "ask", "git push *": "deny", "git tag *": "ask" }"#;
    laptop.write(
        "workspace/opencode.json",
        format!(r#"{{ "permission": {{ "bash": {rules} }} }}"#),
    );
    for (agent, event) in [
        ("codex", "PreToolUse"),
        ("gemini", "BeforeTool"),
        ("opencode", "PreToolUse"),
    ] {
        assert_eq!(
            decision(&send(&laptop, agent, event, shell("git -C . push"))),
            "deny",
            "{agent}"
        );
    }
    // An allow would answer the prompt that the person asked OpenCode for.
    let answer = |command| decision(&send(&laptop, "opencode", "PreToolUse", shell(command)));
    assert_eq!(
        [answer("git fetch"), answer("git tag v1")],
        ["allow", "none"]
    );
}

#[test]
fn codex_is_spared_only_the_prompt_of_an_mcp_tool() {
    let laptop = Laptop::new("allow: [Bash, mcp__db__list]");
    let trust = format!(
        "projects.{:?}.trust_level = 'trusted'",
        laptop.path("workspace")
    );
    laptop.write("home/.codex/config.toml", trust);
    let mcp = |tool| json!({ "tool_name": tool, "tool_input": {} });
    for (call, expected) in [
        (mcp("mcp__db__list"), "allow"),
        (mcp("mcp__db__drop"), "none"),
        (shell("make"), "none"),
    ] {
        assert_eq!(
            send(&laptop, "codex", "PreToolUse", call.clone()),
            json!({})
        );
        assert_eq!(
            decision(&send(&laptop, "codex", "PermissionRequest", call)),
            expected
        );
    }
    assert_eq!(laptop.log().len(), 3);
}

#[test]
fn a_command_in_another_folder_keeps_the_projects_rules() {
    let laptop = Laptop::new("deny: ['Bash(make *)']");
    let mut call = shell("make");
    call["cwd"] = json!(laptop.path("home"));
    assert_eq!(
        decision(&send(&laptop, "codex", "PreToolUse", call)),
        "deny"
    );
}

#[test]
fn an_approval_lifts_no_denial_and_the_agent_cannot_give_it() {
    let laptop = Laptop::new("ask: ['Bash(make *)'], deny: ['Bash(rm *)']");
    let run = |command| decision(&send(&laptop, "opencode", "PreToolUse", shell(command)));
    let last = || {
        laptop.log().pop().unwrap()["decisionId"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(run("rm a"), "deny");
    assert_eq!(laptop.try_run(&["approve", &last()]).0, 1);
    assert_eq!(run("make"), "deny");
    let id = last();
    let by_itself = shell(&format!("skillgate approve {id}"));
    assert_eq!(
        decision(&send(&laptop, "opencode", "PreToolUse", by_itself)),
        "deny"
    );
    laptop.run(&["approve", &id]);
    laptop.write(
        "workspace/skillgate.yaml",
        "permissions: { deny: ['Bash(make *)'] }",
    );
    assert_eq!(run("make"), "deny");
    laptop.write(
        "workspace/skillgate.yaml",
        "permissions: { ask: ['Bash(make *)'] }",
    );
    assert_eq!(run("make"), "allow");
    let passed = laptop.log().pop().unwrap();
    assert_eq!(
        (&passed["approver"], &passed["askedDecisionId"]),
        (&json!("you"), &json!(id))
    );
    assert_eq!(laptop.try_run(&["approve", &id]).0, 1);
}

#[test]
fn a_refused_ask_is_approved_in_the_console() {
    let laptop = Laptop::new("ask: ['Bash(make *)']");
    let run = || decision(&send(&laptop, "codex", "PreToolUse", shell("make deploy")));
    assert_eq!(run(), "deny");
    let mut console = Process::spawn(&mut laptop.in_project(&["console"]));
    let link = format!("http://{}", console.wait_for_line("http://").unwrap());
    crate::console::in_chromium_at("refusal", &link, &laptop);
    assert_eq!([run(), run()], ["none", "deny"]);
}

#[test]
fn an_edit_is_judged_where_gemini_would_find_the_file() {
    let laptop = Laptop::new("deny: ['Edit(./vault/**)']");
    for (file, expected) in [("key", "deny"), ("notes", "none")] {
        laptop.write("workspace/vault/deep/key", "a");
        let input = json!({ "file_path": file, "old_string": "a", "new_string": "b" });
        let call = json!({ "tool_name": "replace", "tool_input": input });
        assert_eq!(
            decision(&send(&laptop, "gemini", "BeforeTool", call)),
            expected
        );
    }
}

#[test]
fn a_typed_skill_binds_until_the_next_message() {
    let laptop = Laptop::new("");
    let manifest = "name: fenced\ncontext: fork\nallowed-tools: Read";
    laptop.add_skill(
        "workspace/.agents/skills/fenced/SKILL.md",
        manifest,
        "Work.",
    );
    let copilot = |name: &str, mut event: Value| {
        (event["sessionId"], event["cwd"]) = (json!("s"), json!(laptop.path("workspace")));
        let mut hook = laptop.in_project(&["hook", "copilot", "--local", "--event", name]);
        finish(&mut hook, &event.to_string()).1
    };
    let call = json!({ "toolName": "bash", "toolArgs": { "command": "make" } });
    for (turn, prompt, is_bound) in [
        (1, "<skill-context name=\"fenced\">", true),
        (2, "fenced", false),
    ] {
        copilot(
            "userPromptSubmitted",
            json!({ "timestamp": turn, "prompt": prompt }),
        );
        assert_eq!(
            copilot("preToolUse", call.clone()).contains("deny"),
            is_bound
        );
    }
    for (turn, command, expected) in [("1", "fenced", "deny"), ("2", "init", "none")] {
        let typed = json!({ "prompt_id": turn, "command_name": command });
        send(&laptop, "opencode", "UserPromptExpansion", typed);
        let mut call = shell("make");
        call["prompt_id"] = Value::Null;
        assert_eq!(
            decision(&send(&laptop, "opencode", "PreToolUse", call)),
            expected
        );
    }
}

/// What the hook prints for a call.
fn answer(laptop: &Laptop, agent: &str, tool: &str, input: Value) -> String {
    let (cwd, name) = (
        laptop.path("workspace"),
        if agent == "gemini" {
            "BeforeTool"
        } else {
            "PreToolUse"
        },
    );
    let event = match agent {
        "copilot" => json!({ "sessionId": "s", "cwd": cwd, "toolName": tool, "toolArgs": input }),
        _ => {
            json!({ "session_id": "s", "cwd": cwd, "hook_event_name": name, "tool_name": tool, "tool_input": input })
        }
    };
    let named = ["--event", "preToolUse"]
        .into_iter()
        .filter(|_| agent == "copilot");
    let args = Vec::from_iter(["hook", agent, "--local"].into_iter().chain(named));
    let (status, output) = finish(&mut laptop.in_project(&args), &event.to_string());
    assert_eq!(status, 0, "{output}");
    output
}

fn is_stopped(answer: &str) -> bool {
    answer.contains(r#""deny""#) || answer.contains(r#""ask""#)
}

#[test]
fn a_search_is_judged_by_the_place_that_its_agent_reads() {
    let laptop = Laptop::new("deny: ['Read(./vault/**)', WebSearch]");
    laptop.write("workspace/vault/key", "KEY");
    laptop.write("workspace/open/a", "");
    for (agent, tool, read) in [
        ("claude-code", "Grep", "path"),
        ("qwen-code", "grep_search", "path"),
        ("opencode", "grep", "path"),
        ("gemini", "grep_search", "dir_path"),
        ("copilot", "grep", "paths"),
    ] {
        for (member, place) in [
            ("path", json!("open")),
            ("dir_path", json!("open")),
            ("paths", json!(["open"])),
        ] {
            let said = answer(
                &laptop,
                agent,
                tool,
                json!({ "pattern": "KEY", member: place }),
            );
            assert_eq!(
                is_stopped(&said),
                member != read,
                "{agent}, {member}: {said}"
            );
        }
    }
    assert!(is_stopped(&answer(
        &laptop,
        "opencode",
        "websearch",
        json!({ "query": "a" })
    )));
}

#[test]
fn an_agent_that_does_not_guard_its_skills_cannot_write_one_unasked() {
    let laptop = Laptop::new("");
    for (agent, tool, member) in [
        ("opencode", "write", "filePath"),
        ("gemini", "write_file", "file_path"),
        ("copilot", "create", "path"),
    ] {
        for (path, asks) in [
            (".opencode/skills/x/SKILL.md", true),
            (".claude/skills/x/SKILL.md", true),
            (".github/hooks/x.json", true),
            ("../home/.gemini/policies/a.toml", true),
            (".opencode/plans/a.md", false),
            (".github/workflows/ci.yml", false),
            ("package.json", false),
        ] {
            let said = answer(
                &laptop,
                agent,
                tool,
                json!({ member: path, "content": "a" }),
            );
            assert_eq!(is_stopped(&said), asks, "{agent}, {path}: {said}");
        }
    }
}

#[test]
fn a_byte_order_mark_that_the_agent_cannot_read_is_named() {
    for (agent, file) in [FILES[0], FILES[2]] {
        let laptop = Laptop::new("");
        laptop.run(&["init", agent]);
        laptop.write(file, format!("\u{feff}{}", laptop.read(file)));
        for (args, expected) in [(&["init", agent][..], 2), (&["status"], 1)] {
            let (status, output) = laptop.try_run(args);
            assert!(
                status == expected && output.contains("byte order mark"),
                "{output}"
            );
        }
    }
}

#[test]
fn opencodes_prompt_stays_for_a_command_that_reads_what_it_guards() {
    let laptop = Laptop::new("");
    let rules = r#"{"permission":{"bash":"ask","read":{"*.key":"deny","*public.key":"allow"}}}"#;
    laptop.write("workspace/opencode.json", rules);
    for (file, is_spared) in [("a.txt", true), ("a.key", false), (".env.local", false)] {
        let said = answer(
            &laptop,
            "opencode",
            "bash",
            json!({ "command": format!("cat {file}") }),
        );
        assert_eq!(said.contains(r#""allow""#), is_spared, "{file}: {said}");
    }
}

#[test]
fn approve_lists_a_refused_call_with_its_id() {
    let laptop = Laptop::new("ask: ['Bash(touch *)']");
    let said = answer(
        &laptop,
        "opencode",
        "bash",
        json!({ "command": "touch asked" }),
    );
    let id = &said.split("skillgate approve ").nth(1).unwrap()[..8];
    let listed = laptop.run(&["approve"]);
    assert!(
        listed.contains(&format!("{id}  opencode  bash touch asked")),
        "{listed}"
    );
}
