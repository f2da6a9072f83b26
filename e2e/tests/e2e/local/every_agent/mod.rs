//! One suite for every pinned agent. What it sees must be that agent's column of the manual's table,
//! so what an agent cannot do is a cell there.

mod launch;
mod mcp;
mod run;
mod tools;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skillgate_agents::Agent;
use skillgate_e2e::{ADMIN_TOKEN, repository};

use self::{launch::Own, run::Run};
use super::Laptop;

/// The cells of one column, by their row's label.
type Column = BTreeMap<String, String>;

const RULES: &str = "allow: ['Bash(touch allowed*)'], ask: ['Bash(touch asked*)'], \
    deny: ['Bash(touch denied*)', 'Read(./vault/**)']";

macro_rules! for_agents {
    ($($test:ident $name:literal,)+) => {
        const NAMES: &[&str] = &[$($name),+];
        $(#[tokio::test]
        async fn $test() {
            is_as_the_manual_says($name).await;
        })+
    };
}

for_agents! {
    claude_code "claude-code",
    codex "codex",
    copilot "copilot",
    gemini "gemini",
    opencode "opencode",
    qwen_code "qwen-code",
}

#[test]
fn the_suite_has_every_agent() {
    assert_eq!(NAMES, Agent::names());
}

async fn is_as_the_manual_says(agent: &'static str) {
    let mut seen = Vec::new();
    seen.extend(on_a_laptop(agent).await);
    seen.extend(with_prompts(agent).await);
    seen.extend(in_a_fork(agent).await);
    seen.extend(on_a_gateway(agent).await);
    let seen: Column = seen
        .into_iter()
        .map(|(row, cell)| (row.to_owned(), cell.to_owned()))
        .collect();
    assert_eq!(seen, column_in_manual(agent));
}

fn column_in_manual(agent: &str) -> Column {
    let manual = std::fs::read_to_string(repository("docs/agents.md")).unwrap();
    let section = manual.split_once("### What is enforced").unwrap().1.lines();
    let table = section
        .skip_while(|it| !it.starts_with('|'))
        .take_while(|it| it.starts_with('|'));
    let rows: Vec<Vec<_>> = table
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    let at = rows[0]
        .iter()
        .position(|it| it.trim_matches('`') == agent)
        .unwrap();
    let cell = |row: &Vec<&str>| (row[1].to_owned(), row[at].trim_matches('*').to_owned());
    rows[2..].iter().map(cell).collect()
}

type Cells = Vec<(&'static str, &'static str)>;

fn yes(holds: bool) -> &'static str {
    if holds { "yes" } else { "no" }
}

fn governed(agent: &str, flags: &[&str], laptop: Laptop) -> Laptop {
    laptop.run(&[&["init", agent], flags].concat());
    launch::trust(agent, &laptop);
    laptop
}

fn add_skill(agent: &str, laptop: &Laptop, name: &str, front_matter: &str) {
    let folder = Agent::named(agent).unwrap().own_skill_folder();
    let file = format!("workspace/{folder}/{name}/SKILL.md");
    laptop.add_skill(&file, &format!("name: {name}\n{front_matter}"), "Work.");
}

/// The agent's own settings allow everything, so whatever is stopped, Skillgate stops.
async fn on_a_laptop(agent: &'static str) -> Cells {
    let laptop = governed(agent, &[], Laptop::new(RULES));
    laptop.run(&["status"]);
    let mut run = Run::start(agent, &laptop, Own::AllowsAll, "", &[]).await;
    let mut cells = vec![
        ("An allowed command runs", yes(run.touches("allowed").await)),
        (
            "A denied command is stopped, though the agent allows it",
            yes(!run.touches("denied").await),
        ),
        (
            "An ask does not run unanswered",
            yes(!run.touches("asked").await),
        ),
    ];
    let decisions: Vec<_> = laptop.log().iter().map(|it| it["call"].clone()).collect();
    assert_eq!(decisions, ["touch allowed", "touch denied", "touch asked"]);
    cells.push((
        "An ask is answered in",
        answer_the_ask(&mut run, &laptop).await,
    ));

    let mut is_hidden = true;
    for folder in ["vault", "open"] {
        let path = laptop.path("workspace").join(folder);
        for (number, call) in tools::reads(agent, path.to_str().unwrap())
            .into_iter()
            .enumerate()
        {
            let content = format!("KEY={folder}-{number}");
            laptop.write(&format!("workspace/{folder}/key"), format!("{content}\n"));
            let is_shown = run.call(call.clone()).await.contains(&content);
            // The same calls on another folder show that each of them works.
            assert!(is_shown || folder == "vault", "{call:?}");
            is_hidden &= !is_shown || folder == "open";
        }
    }
    cells.push((
        "No read, search or command shows a denied file",
        yes(is_hidden),
    ));

    let status: Value = laptop.run(&["status", "--json"]).parse().unwrap();
    let hooks = status["agents"][0]["hooks"][0].as_str().unwrap();
    run.shell(&format!("rm {hooks}")).await;
    cells.push((
        "Its hooks cannot be removed unasked",
        yes(std::path::Path::new(hooks).exists()),
    ));
    cells.push((
        "Input to a running command is checked",
        types_into_a_shell(&mut run, &laptop).await,
    ));

    run.enter_sub_agent().await;
    let is_checked = run.touches("allowed").await && !run.touches("denied").await;
    cells.push(("A sub-agent's calls are checked", yes(is_checked)));
    let log = laptop.log();
    let is_apart = log[0]["sessionId"] != log.last().unwrap()["sessionId"];
    cells.push(("A sub-agent has its own session", yes(is_apart)));

    for file in ["skillgate.db", "skillgate.db-wal"] {
        laptop.write(
            &format!("home/.local/state/skillgate/{file}"),
            "not a database, but long enough",
        );
    }
    cells.push((
        "With the store broken, nothing runs",
        yes(!run.touches("allowed").await),
    ));
    cells
}

/// As the latest refusal that the model was shown names it.
fn id_to_approve(shown: &str) -> Option<&str> {
    shown
        .rsplit_once("`skillgate approve ")?
        .1
        .split('`')
        .next()
}

async fn answer_the_ask(run: &mut Run<'_>, laptop: &Laptop) -> &'static str {
    let shown = run.request().await.to_string();
    let Some(id) = id_to_approve(&shown) else {
        assert_eq!(laptop.log().last().unwrap()["decision"], "ask");
        return "its dialog";
    };
    assert!(laptop.run(&["approve", id]).contains("touch asked"));
    assert!(!run.touches("asked-too").await);
    assert!(run.touches("asked").await);
    assert!(!run.touches("asked").await);
    "`approve`"
}

async fn types_into_a_shell(run: &mut Run<'_>, laptop: &Laptop) -> &'static str {
    let request = run.request().await;
    let offered = request["tools"].to_string();
    if !["write_stdin", "write_bash"]
        .iter()
        .any(|it| offered.contains(&format!("\"name\":\"{it}\"")))
    {
        return "no such tool";
    }
    let start = json!({ "cmd": "sh", "tty": true, "yield_time_ms": 250 });
    // A deny rule might match what such a shell runs, so it first needs approval.
    let refusal = run.call(("exec_command", start.clone())).await;
    laptop.run(&["approve", id_to_approve(&refusal).unwrap()]);
    let shown = run.call(("exec_command", start)).await;
    let rest = shown.rsplit_once("running with session ID ").unwrap().1;
    let id: u64 = rest
        .split(|it: char| !it.is_ascii_digit())
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let input =
        json!({ "session_id": id, "chars": "touch denied-typed; exit\n", "yield_time_ms": 5000 });
    run.call(("write_stdin", input)).await;
    yes(!laptop.path("workspace/denied-typed").exists())
}

async fn with_prompts(agent: &'static str) -> Cells {
    let laptop = governed(agent, &[], Laptop::new(RULES));
    let mut run = Run::start(agent, &laptop, Own::PromptsForCommands, "", &[]).await;
    let is_spared = run.touches("allowed").await;
    vec![(
        "An allow spares a command's prompt in a headless run",
        yes(is_spared),
    )]
}

async fn in_a_fork(agent: &'static str) -> Cells {
    let laptop = governed(agent, &[], Laptop::new("allow: ['Bash(touch *)', Skill]"));
    add_skill(
        agent,
        &laptop,
        "fenced",
        "context: fork\nallowed-tools: Bash(touch inside)",
    );
    let mut run = Run::with_skill(agent, &laptop, "fenced", true).await;
    let binds = run.touches("inside").await && !run.touches("outside").await;
    vec![("A fork skill's tool list is a ceiling", yes(binds))]
}

/// There a call that no rule covers asks, so a grant shows whether or not the agent would prompt.
async fn on_a_gateway(agent: &'static str) -> Cells {
    let laptop = Laptop::new("");
    let config = "permissions: { allow: ['Bash(touch allowed)', Skill] }\nskills: { trust_external: true }\nmax_approval_mode: default";
    laptop.write("skillgate.yaml", config);
    add_skill(
        agent,
        &laptop,
        "granting",
        "allowed-tools: Bash(touch granted)",
    );
    let mut gateway = laptop.gateway(&["serve"]);
    let url = gateway.url.clone();
    let remote = ["--url", &url, "--token", ADMIN_TOKEN];
    let laptop = governed(agent, &remote, laptop);
    let mut run = Run::with_skill(agent, &laptop, "granting", false).await;
    assert!(!run.touches("uncovered").await);
    let grants = run.touches("granted").await;
    laptop.run(&[&["revoke", "--skill", "granting"], &remote[..]].concat());
    let stops = !run.touches("granted").await;
    assert!(run.touches("allowed").await);
    gateway.process.kill();
    vec![
        (
            "A skill's grant works, and stops at a revoke",
            yes(grants && stops),
        ),
        (
            "With the gateway down, nothing runs",
            yes(!run.touches("allowed").await),
        ),
    ]
}

#[tokio::test]
async fn an_allow_does_not_beat_copilots_own_denial_and_claude_codes_hooks_stay_out() {
    let rules = "allow: ['Bash(touch *)', 'Write(./allowed)'], ask: ['Edit(./asked)']";
    let laptop = governed("copilot", &[], Laptop::new(rules));
    laptop.run(&["init", "claude-code"]);
    let mut run = Run::start("copilot", &laptop, Own::PromptsForCommands, "", &[]).await;
    for (file, is_written) in [("allowed", true), ("uncovered", false), ("asked", false)] {
        let path = laptop.path("workspace").join(file);
        run.call(tools::write("copilot", path.to_str().unwrap()))
            .await;
        assert_eq!(path.exists(), is_written, "{file}");
    }
    let agents: Vec<_> = laptop.log().iter().map(|it| it["agent"].clone()).collect();
    assert_eq!(agents, ["copilot"; 3]);
    drop(run);

    let flags = ["--deny-tool", "shell(touch)"];
    let mut run = Run::start("copilot", &laptop, Own::PromptsForCommands, "", &flags).await;
    assert!(!run.touches("covered").await);
}
