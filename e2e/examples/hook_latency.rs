//! Times `skillgate hook` as a whole process, from spawn to exit, beside `skillgate --version`.

use std::{
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Setup, Shape};

const RUNS: usize = 1000;
const SKILLS: usize = 100;
const RULES: usize = 200;

const ALLOWED: &str = r#""permissionDecision":"allow""#;
const TEST: &str = "cargo test 2>&1 | tail -20";

type Contender<'a> = (&'a str, &'a dyn Fn(usize) -> Duration);

fn main() {
    let rules: Vec<_> = (1..RULES)
        .map(|number| format!("Bash(tool-{number} *)"))
        .chain(["Bash(cargo test *)".to_owned()])
        .collect();
    let permissions = json!({ "allow": rules });
    let in_yaml = project().file(
        "workspace/skillgate.yaml",
        format!("permissions: {permissions}"),
    );
    let settings = json!({ "permissions": permissions }).to_string();
    let skillgate = project()
        .file("workspace/.claude/settings.json", settings)
        .start(Shape::OneProcess);
    let (in_settings, url) = (&skillgate.setup, skillgate.gateway.url.as_str());
    let (local, remote) = (["--local"], ["--url", url, "--token", ADMIN_TOKEN]);

    let contenders: [Contender; 6] = [
        ("`skillgate --version`", &|_| {
            time(in_yaml.command(&["--version"]), "", "skillgate")
        }),
        ("local, rules in skillgate.yaml", &|_| {
            hook(&in_yaml, &local, "a", TEST, ALLOWED)
        }),
        ("local, rules in the agent's settings", &|_| {
            hook(in_settings, &local, "a", TEST, ALLOWED)
        }),
        ("local, left to the agent", &|_| {
            hook(&in_yaml, &local, "b", "mkfifo a", "{}")
        }),
        ("local, a session's first event", &|run| {
            hook(in_settings, &local, &run.to_string(), TEST, ALLOWED)
        }),
        ("a gateway on this machine", &|_| {
            hook(in_settings, &remote, "a", TEST, ALLOWED)
        }),
    ];
    // They take turns, so that a change in the machine's speed meets them all.
    let mut times = contenders.map(|_| Vec::new());
    for run in 0..RUNS {
        for ((_, contender), times) in contenders.iter().zip(&mut times) {
            times.push(contender(run).as_secs_f64() * 1e3);
        }
    }
    println!("{RUNS} runs each, in a project with {SKILLS} skills and {RULES} rules");
    let mut baseline = None;
    for ((name, _), mut times) in contenders.into_iter().zip(times) {
        times.sort_by(f64::total_cmp);
        let [p50, p90, p99] = [50, 90, 99].map(|percent| times[RUNS * percent / 100]);
        let ratio = p50 / *baseline.get_or_insert(p50);
        println!("{name:38} p50 {p50:5.2} ms ({ratio:.2}x)   p90 {p90:5.2} ms   p99 {p99:5.2} ms");
    }
}

fn project() -> Setup {
    let setup = Setup::default();
    setup.trust_in_claude_code();
    for number in 0..SKILLS {
        let manifest = "---\ndescription: A skill.\nallowed-tools: Bash(touch *)\n---\nDo it.\n";
        setup.write(
            &format!("workspace/.claude/skills/skill-{number}/SKILL.md"),
            manifest,
        );
    }
    setup
}

fn hook(setup: &Setup, flags: &[&str], session: &str, command: &str, expected: &str) -> Duration {
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": session, "prompt_id": "1", "cwd": setup.path("workspace"),
        "permission_mode": "default", "tool_name": "Bash", "tool_input": { "command": command }, "tool_use_id": "1",
    });
    let hook = setup.command(&[&["hook", "claude-code"], flags].concat());
    time(hook, &event.to_string(), expected)
}

fn time(mut command: Command, input: &str, expected: &str) -> Duration {
    let started = Instant::now();
    let mut process = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("the process");
    process
        .stdin
        .take()
        .expect("its input")
        .write_all(input.as_bytes())
        .expect("room for the event");
    let output = process.wait_with_output().expect("its output");
    let elapsed = started.elapsed();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains(expected),
        "{output:?}"
    );
    elapsed
}
