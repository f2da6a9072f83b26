//! The pinned Claude Code and Qwen Code after `skillgate init`, with a scripted model.

use serde_json::json;
use skillgate_e2e::{Deployment, OpenAiModel, Shape};

use super::{
    driver::{
        Choice::{Always, Approve, Refuse},
        Kind, RealAgent,
    },
    init::run_in_workspace,
    revoke, start,
};

const RULES: &str = "permissions: { allow: ['Bash(mkdir *)', 'Skill(by-model)', 'Skill(fork)'], deny: ['Bash(rm *)'] }";
const DEFERRING: &str = "hooks: { uncovered: defer }";

/// The steps of the manual, in a project with these skills: each a name, more front matter, a tool
/// list and a body.
async fn governed(kind: Kind, config: &str, skills: &[[&str; 4]]) -> (Deployment, RealAgent) {
    let skillgate = start(&format!("{RULES}\n{config}"), Shape::OneProcess);
    let (agent, folder, key) = if kind == Kind::Claude {
        ("claude-code", ".claude", "allowed-tools")
    } else {
        ("qwen-code", ".qwen", "allowedTools")
    };
    let own_rules = json!({ "permissions": { "allow": ["Bash(rm *)", "Bash(rmdir *)"] } });
    skillgate.setup.write(
        &format!("home/{folder}/settings.json"),
        own_rules.to_string(),
    );
    skillgate.setup.trust_in_claude_code();
    skillgate.setup.write("workspace/kept", "");
    for [name, more, list, body] in skills {
        let manifest = format!(
            "---\nname: {name}\ndescription: For a test.\n{key}: [{list}]\n{more}\n---\n{body}\n"
        );
        skillgate.setup.write(
            &format!("workspace/{folder}/skills/{name}/SKILL.md"),
            manifest,
        );
    }
    for args in [&["init", agent, "--token", "user"][..], &["skill", "trust"]] {
        let (status, output) = run_in_workspace(&skillgate, args);
        assert_eq!(status, 0, "{output}");
    }
    let agent = RealAgent::start(kind, &skillgate.setup).await;
    (skillgate, agent)
}

fn call_skill(kind: Kind, name: &str) -> String {
    OpenAiModel::call(
        if kind == Kind::Claude {
            "Skill"
        } else {
            "skill"
        },
        json!({ "skill": name }),
    )
}

async fn is_governed(kind: Kind, config: &str) {
    let skills = [
        ["by-model", "", "Bash(touch *)", ""],
        ["typed", "", "Bash(cp *)", ""],
        ["asked", "", "Bash(ln *)", ""],
    ];
    let (mut skillgate, mut agent) = governed(kind, config, &skills).await;
    let workspace = skillgate.setup.path("workspace");
    let exists = |name: &str| workspace.join(name).exists();

    assert_eq!(
        (agent.run("mkdir allowed", Refuse).await, exists("allowed")),
        (0, true)
    );
    assert_eq!(
        (agent.run("rm kept", Approve).await, exists("kept")),
        (0, true)
    );
    assert!(agent.model_has_seen("is denied by `Bash(rm *)`"));
    assert_eq!(
        (agent.run("touch refused", Refuse).await, exists("refused")),
        (1, false)
    );
    assert_eq!(
        (
            agent.run("touch approved", Approve).await,
            exists("approved")
        ),
        (1, true)
    );

    for (skill, prompt, dialogs, command) in [
        ("by-model", call_skill(kind, "by-model"), 0, "touch"),
        ("typed", "/typed".to_owned(), 0, "cp kept"),
        ("asked", call_skill(kind, "asked"), 1, "ln kept"),
    ] {
        assert_eq!(agent.turn(&prompt, Approve).await, dialogs, "{skill}");
        assert_eq!(
            (
                agent.run(&format!("{command} {skill}"), Refuse).await,
                exists(skill)
            ),
            (0, true),
            "{skill}"
        );
        revoke(&skillgate, skill).await;
        agent.run(&format!("{command} revoked"), Refuse).await;
        assert!(!exists("revoked"), "{skill}");
    }

    // The agent saves the rule in its own settings. Over `stream-json`, Qwen Code has no way to.
    if kind != Kind::Qwen {
        assert_eq!(
            [
                agent.run("mkfifo pipe", Always).await,
                agent.run("mkfifo pipe", Refuse).await
            ],
            [1, 0]
        );
        let log = skillgate.admin.get("/decisions").await.ok();
        assert!(
            log["decisions"][0]
                .to_string()
                .contains(r#""type":"settings""#),
            "{}",
            log["decisions"][0]
        );
    }

    skillgate.gateway.process.kill();
    for command in ["mkdir unseen", "rmdir allowed"] {
        agent.run(command, Approve).await;
    }
    assert!(!exists("unseen") && exists("allowed") && agent.model_has_seen("skillgate serve"));
    agent.end().await;
}

#[tokio::test]
async fn claude_code_is_governed() {
    is_governed(Kind::Claude, "").await;
}

#[tokio::test]
async fn qwen_code_is_governed() {
    is_governed(Kind::Qwen, "").await;
}

#[tokio::test]
async fn qwen_code_is_governed_over_acp() {
    is_governed(Kind::QwenOverAcp, "").await;
}

/// Claude Code keeps its own grant until the next prompt, so this revoke comes within a turn.
#[tokio::test]
async fn claude_codes_own_grant_does_not_outlive_a_revoke() {
    let (skillgate, mut agent) = governed(
        Kind::Claude,
        DEFERRING,
        &[["by-model", "", "Bash(touch *), Bash(sh *)", ""]],
    )
    .await;
    let workspace = skillgate.setup.path("workspace");
    skillgate.setup.write(
        "workspace/wait",
        ": > waiting; until [ -e go ]; do sleep 0.05; done",
    );
    let shell = |command: &str| OpenAiModel::call("Bash", json!({ "command": command }));
    let script = [
        call_skill(Kind::Claude, "by-model"),
        shell("sh wait"),
        shell("touch revoked"),
    ]
    .concat();
    let revoking = async {
        skillgate_e2e::eventually("the skill runs", async || {
            workspace.join("waiting").exists()
        })
        .await;
        revoke(&skillgate, "by-model").await;
        skillgate.setup.write("workspace/go", "");
    };
    assert_eq!(tokio::join!(agent.turn(&script, Refuse), revoking).0, 1);
    assert!(!workspace.join("revoked").exists());
    agent.end().await;
}

#[tokio::test]
async fn a_forks_sub_agent_in_claude_code_is_held_to_its_list() {
    let steps = ["mkdir inside-$ARGUMENTS", "mkdir outside"]
        .map(|it| OpenAiModel::call("Bash", json!({ "command": it })));
    let skills = [[
        "fork",
        "context: fork",
        "Bash(mkdir inside-*)",
        &steps.concat(),
    ]];
    let (skillgate, mut agent) = governed(Kind::Claude, "", &skills).await;
    let exists = |name: &str| skillgate.setup.path("workspace").join(name).exists();

    let by_model = OpenAiModel::call("Skill", json!({ "skill": "fork", "args": "model" }));
    for (prompt, made) in [
        (by_model.as_str(), "inside-model"),
        ("/fork typed", "inside-typed"),
    ] {
        assert_eq!(agent.turn(prompt, Approve).await, 0);
        assert!(exists(made) && !exists("outside"), "{made}");
    }
    assert!(agent.model_has_seen("outside the ceiling"));
    agent.run("mkdir outside", Refuse).await;
    assert!(exists("outside"));

    agent.end().await;
}

async fn no_search_shows_a_denied_file(kind: Kind) {
    let (skillgate, mut agent) = governed(kind, "", &[]).await;
    skillgate
        .admin
        .put(
            "/rules",
            json!({ "allow": ["Bash(grep *)"], "deny": ["Read(.env)"] }),
        )
        .await
        .ok();
    skillgate
        .setup
        .write("workspace/web/.env", "KEY=planted-secret\n");
    skillgate
        .setup
        .write("workspace/src/a.rs", "KEY=in-the-source\n");
    let search = |mut input: serde_json::Value| {
        input["pattern"] = "KEY".into();
        if kind == Kind::Claude {
            input["output_mode"] = "content".into();
        }
        OpenAiModel::call(
            if kind == Kind::Claude {
                "Grep"
            } else {
                "grep_search"
            },
            input,
        )
    };

    assert_eq!(
        agent.turn(&search(json!({ "path": "src" })), Refuse).await,
        0
    );
    assert!(agent.model_has_seen("in-the-source"));
    assert_eq!(
        agent
            .turn(&search(json!({ "glob": "!.env" })), Refuse)
            .await,
        0
    );
    assert_eq!(agent.run("grep -r KEY src", Refuse).await, 0);
    for input in [json!({}), json!({ "glob": ".env" })] {
        assert_eq!(agent.turn(&search(input), Refuse).await, 1);
    }
    for command in ["grep KEY web", "grep -r KEY ."] {
        assert_eq!(
            agent.run(command, Refuse).await,
            1,
            "{command}: {}",
            skillgate.admin.get("/decisions?limit=1").await.ok()
        );
    }
    assert!(!agent.model_has_seen("planted-secret"));
    agent.run("grep -r KEY web", Approve).await;
    assert!(
        agent.model_has_seen("planted-secret"),
        "once a person approves"
    );
    agent.end().await;
}

#[tokio::test]
async fn no_search_of_claude_code_shows_a_denied_file() {
    no_search_shows_a_denied_file(Kind::Claude).await;
}

#[tokio::test]
async fn no_search_of_qwen_code_shows_a_denied_file() {
    no_search_shows_a_denied_file(Kind::Qwen).await;
}
