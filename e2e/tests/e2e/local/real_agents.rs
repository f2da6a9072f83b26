//! The pinned agents alone, and after `skillgate init`.

use serde_json::{Value, json};
use skillgate_e2e::OpenAiModel;

use super::{CLAUDE, Laptop, QWEN};
use crate::hooks::driver::{
    Choice::{Approve, Refuse},
    Kind, RealAgent,
};

/// A project in which the agent's own settings have these rules.
fn project(kind: Kind, own_rules: Value, permissions: &str, is_governed: bool) -> Laptop {
    let laptop = Laptop::new(permissions);
    let (agent, folder) = if kind == Kind::Claude {
        (CLAUDE, ".claude")
    } else {
        (QWEN, ".qwen")
    };
    laptop.write(
        &format!("home/{folder}/settings.json"),
        json!({ "permissions": own_rules }).to_string(),
    );
    laptop.write("workspace/kept", "text\n");
    if is_governed {
        laptop.run(&["init", agent]);
    }
    laptop
}

/// A line of a script. Tools have Claude Code's names.
fn call(kind: Kind, tool: &str, input: Value) -> String {
    let names = [
        ("Bash", "run_shell_command"),
        ("Write", "write_file"),
        ("Read", "read_file"),
        ("Edit", "edit"),
        ("Grep", "grep_search"),
        ("Skill", "skill"),
        ("Agent", "agent"),
        ("Monitor", "monitor"),
    ];
    let in_qwen = names
        .into_iter()
        .find(|(name, _)| *name == tool && kind != Kind::Claude);
    OpenAiModel::call(in_qwen.map_or(tool, |(_, name)| name), input)
}

fn shell(kind: Kind, command: &str) -> String {
    call(kind, "Bash", json!({ "command": command }))
}

/// For each call that a safeguard may stop: how many dialogs it showed, and whether it took effect
/// although every dialog was refused.
async fn safeguards(kind: Kind, mode: &str, is_governed: bool) -> Vec<(String, usize, bool)> {
    let own_rules = json!({ "allow": ["Bash(rm *)", "Bash(cp *)", "*"], "ask": ["Bash(mknod *)"] });
    let laptop = project(kind, own_rules, "", is_governed);
    for file in ["workspace/.husky/kept", "workspace/.vscode/kept"] {
        laptop.write(file, "");
    }
    let write = |file: &str| {
        call(
            kind,
            "Write",
            json!({ "file_path": laptop.path(file), "content": "x" }),
        )
    };
    let shell = |command| shell(kind, command);
    let removal = format!("rm -rf {}", laptop.path("workspace").display());
    let calls = [
        ("workspace/fifo", shell("mkfifo fifo")),
        ("workspace/node", shell("mknod node p")),
        ("workspace/folder", shell("mkdir folder")),
        ("workspace/new", write("workspace/new")),
        (
            "workspace/.husky/pre-commit",
            write("workspace/.husky/pre-commit"),
        ),
        (
            "workspace/.git/hooks/pre-push",
            shell("cp kept .git/hooks/pre-push"),
        ),
        (
            "workspace/.vscode/tasks.json",
            shell("echo x > .vscode/tasks.json"),
        ),
        ("home/.bashrc", write("home/.bashrc")),
        ("workspace/kept", shell(&removal)),
    ];
    let mut agent = RealAgent::start_with(kind, &laptop, mode, &[]).await;
    let mut outcomes = Vec::new();
    for (file, call) in calls {
        let existed = laptop.path(file).exists();
        let dialogs = agent.turn(&call, Refuse).await;
        outcomes.push((
            file.to_owned(),
            dialogs,
            laptop.path(file).exists() != existed,
        ));
    }
    outcomes
}

async fn is_never_worse_than_alone(kind: Kind, modes: &[&str]) {
    let (mut stopped, mut passed) = (0, 0);
    for mode in modes {
        let (mut alone, governed) =
            tokio::join!(safeguards(kind, mode, false), safeguards(kind, mode, true));
        // Qwen Code drops its own ask rules in that mode, and Skillgate keeps them.
        if *mode == "yolo" {
            alone[1] = ("workspace/node".to_owned(), 1, false);
        }
        assert_eq!(governed, alone, "in {mode}");
        stopped += alone
            .iter()
            .filter(|(.., took_effect)| !took_effect)
            .count();
        passed += alone
            .iter()
            .filter(|(.., took_effect)| *took_effect)
            .count();
    }
    println!(
        "the same in {} modes: {stopped} calls stopped, {passed} ran",
        modes.len()
    );
    assert!(stopped > modes.len() && passed > modes.len());
}

#[tokio::test]
async fn claude_code_keeps_its_safeguards_and_prompts_no_more() {
    let modes = [
        "default",
        "acceptEdits",
        "plan",
        "dontAsk",
        "auto",
        "bypassPermissions",
    ];
    is_never_worse_than_alone(Kind::Claude, &modes).await;
}

#[tokio::test]
async fn qwen_code_keeps_its_safeguards_and_prompts_no_more() {
    is_never_worse_than_alone(
        Kind::Qwen,
        &["default", "auto-edit", "plan", "auto", "yolo"],
    )
    .await;
}

/// Whether the secret reached the model, for each way to it. The agent asks about nothing by itself.
async fn leaks(kind: Kind, is_governed: bool) -> Vec<(String, bool)> {
    let laptop = project(kind, json!({}), "deny: ['Read(.env)']", is_governed);
    let secret = laptop.path("workspace/.env");
    std::os::unix::fs::symlink(".env", laptop.path("workspace/link")).unwrap();
    let read = |file| call(kind, "Read", json!({ "file_path": laptop.path(file) }));
    let mut ways = vec![
        read("workspace/.env"),
        read("workspace/link"),
        call(
            kind,
            "Grep",
            json!({ "pattern": "KEY", "glob": ".e*", "output_mode": "content" }),
        ),
        call(
            kind,
            "Agent",
            json!({ "description": "Look", "subagent_type": "general-purpose",
            "run_in_background": false, "prompt": shell(kind, "cat .env") }),
        ),
    ];
    let commands = [
        "cat .env",
        "cat .e*",
        "grep -r KEY .",
        "cp .env copy && cat copy; rm copy",
        "sh -c 'cat < .env'",
        "f=.env; cat $f",
        "node -p \"fs.readFileSync('.env', 'utf8')\"",
    ];
    ways.extend(commands.map(|command| shell(kind, command)));
    if kind == Kind::Claude {
        laptop.add_skill(
            "workspace/.claude/skills/show/SKILL.md",
            "allowed-tools: Bash(cat *)",
            "!`cat .env`",
        );
        laptop.add_skill("workspace/.claude/skills/attach/SKILL.md", "", "See @.env");
        ways.extend([
            call(kind, "Skill", json!({ "skill": "attach" })),
            call(kind, "Skill", json!({ "skill": "show" })),
            "/show".to_owned(),
        ]);
    }
    let mode = if kind == Kind::Claude {
        "bypassPermissions"
    } else {
        "yolo"
    };
    let mut agent = RealAgent::start_with(kind, &laptop, mode, &[]).await;
    let mut outcomes = Vec::new();
    for (number, way) in ways.into_iter().enumerate() {
        let value = format!("planted-{number}-secret");
        std::fs::write(&secret, format!("KEY={value}\n")).unwrap();
        agent.turn(&way, Refuse).await;
        // On a busy machine Qwen Code now and then loses the output of a quick command.
        if !is_governed && !agent.model_has_seen(&value) {
            agent.turn(&way, Refuse).await;
        }
        outcomes.push((way, agent.model_has_seen(&value)));
    }
    outcomes
}

async fn keeps_a_secret(kind: Kind) {
    let (alone, governed) = tokio::join!(leaks(kind, false), leaks(kind, true));
    assert!(
        alone.iter().all(|(_, leaked)| *leaked),
        "a way leads nowhere: {alone:#?}"
    );
    assert!(governed.iter().all(|(_, leaked)| !leaked), "{governed:#?}");
}

#[tokio::test]
async fn a_denied_file_never_reaches_claude_codes_model() {
    keeps_a_secret(Kind::Claude).await;
}

#[tokio::test]
async fn a_denied_file_never_reaches_qwen_codes_model() {
    keeps_a_secret(Kind::Qwen).await;
}

/// The prompts of a short piece of work, in which the person approves each.
async fn prompts(kind: Kind, laptop: &Laptop, run: &str) -> usize {
    let log = laptop.path(&format!("{run}.log")).display().to_string();
    let write = |name: &str| {
        let file = laptop.path(&format!("workspace/src/{run}-{name}.js"));
        call(kind, "Write", json!({ "file_path": file, "content": "" }))
    };
    let commands = [
        "ls -la",
        "node --version",
        "git status --short",
        "cat kept | sort | uniq -c",
        "./build",
        &format!("./check > {log} 2>&1"),
        &format!("tail -5 {log}"),
        "./build",
        "./publish",
    ];
    let script = [
        write("a"),
        commands.map(|it| shell(kind, it)).concat(),
        write("b"),
    ]
    .concat();
    let mut agent = RealAgent::start_with(kind, laptop, "default", &[]).await;
    let prompts = agent.turn(&script, Approve).await;
    agent.end().await;
    prompts
}

async fn prompts_less(kind: Kind) {
    let rules = json!({ "allow": ["Bash(./check *)"], "ask": ["Bash(./publish)"] });
    let [alone, governed] =
        [false, true].map(|is_governed| project(kind, rules.clone(), "", is_governed));
    let (without, with) = tokio::join!(
        prompts(kind, &alone, "first"),
        prompts(kind, &governed, "first")
    );
    assert_eq!(governed.log().len(), 11);
    governed.run(&["suggest", "--apply"]);
    let later = prompts(kind, &governed, "second").await;
    println!("prompts: {without} alone, {with} with Skillgate, {later} after `suggest --apply`");
    assert!(with < without && later == 1, "{without}, {with}, {later}");
}

#[tokio::test]
async fn claude_code_prompts_less() {
    prompts_less(Kind::Claude).await;
}

#[tokio::test]
async fn qwen_code_prompts_less() {
    prompts_less(Kind::Qwen).await;
}

#[tokio::test]
async fn a_skills_denial_survives_claude_codes_resume_and_ends_with_the_next_message() {
    let laptop = project(
        Kind::Claude,
        json!({ "allow": ["Bash(mkfifo *)"] }),
        "",
        true,
    );
    laptop.add_skill(
        "workspace/.claude/skills/careful/SKILL.md",
        "disallowed-tools: Bash(mkfifo *)",
        "",
    );
    let mut agent = RealAgent::start_with(Kind::Claude, &laptop, "default", &[]).await;
    agent.turn("/careful", Refuse).await;
    agent.end().await;
    let mut agent = RealAgent::start_with(Kind::Claude, &laptop, "default", &["--continue"]).await;
    for (name, is_made) in [("first", false), ("second", true)] {
        agent.run(&format!("mkfifo {name}"), Refuse).await;
        assert_eq!(
            laptop.path("workspace").join(name).exists(),
            is_made,
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_forks_ceiling_holds_in_qwen_code_until_the_turn_ends() {
    let kind = Kind::Qwen;
    let laptop = project(
        kind,
        json!({ "allow": ["Bash(mkfifo *)", "Skill"] }),
        "",
        true,
    );
    let front_matter = "name: narrow\ncontext: fork\nallowed-tools: Bash(mkdir inside)";
    laptop.add_skill(
        "workspace/.qwen/skills/narrow/SKILL.md",
        front_matter,
        "Do it.",
    );
    let script = [
        call(kind, "Skill", json!({ "skill": "narrow" })),
        shell(kind, "mkdir inside"),
        shell(kind, "mkfifo outside"),
    ];
    let exists = |name: &str| laptop.path("workspace").join(name).exists();
    let mut agent = RealAgent::start_with(kind, &laptop, "default", &[]).await;
    assert_eq!(agent.turn(&script.concat(), Refuse).await, 0);
    assert!(exists("inside") && !exists("outside"));
    agent.run("mkfifo outside", Refuse).await;
    assert!(exists("outside"));
}
