//! Times `skillgate hook` as a whole process, from spawn to exit, against a local gateway.

use std::{
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Setup, Shape};

const RUNS: usize = 500;
const SKILLS: usize = 100;
const RULES: usize = 200;

fn main() {
    let mut setup = Setup::default();
    setup.trust_in_claude_code();
    for number in 0..SKILLS {
        setup = setup.skill(&format!("skill-{number}"), "allowed-tools: Bash(touch *)");
    }
    let rules = (1..RULES)
        .map(|number| format!("Bash(tool-{number} *)"))
        .chain(["Bash(cargo test *)".to_owned()]);
    let settings = json!({ "permissions": { "allow": rules.collect::<Vec<_>>() } });
    let skillgate = setup
        .file("workspace/.claude/settings.json", settings.to_string())
        .start(Shape::OneProcess);

    let mut hook = skillgate.setup.command(&["hook", "claude-code"]);
    hook.env("SKILLGATE_URL", &skillgate.gateway.url)
        .env("SKILLGATE_TOKEN", ADMIN_TOKEN);
    let mut check = |session: &str| {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": session, "cwd": skillgate.setup.path("workspace"),
            "permission_mode": "default", "tool_name": "Bash", "tool_input": { "command": "cargo test 2>&1 | tail -20" },
        });
        time(
            &mut hook,
            &event.to_string(),
            r#""permissionDecision":"allow""#,
        )
    };
    println!("{RUNS} runs each, in a project with {SKILLS} skills and {RULES} rules");
    report("a session's first event", |run| check(&run.to_string()));
    report("a tool call", |_| check("0"));
    let mut version = skillgate.setup.command(&["--version"]);
    report("`skillgate --version`", |_| {
        time(&mut version, "", "skillgate")
    });
}

fn time(command: &mut Command, input: &str, expected: &str) -> Duration {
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

fn report(name: &str, run: impl FnMut(usize) -> Duration) {
    let mut times: Vec<_> = (0..RUNS).map(run).collect();
    times.sort();
    let [p50, p90, p99] =
        [50, 90, 99].map(|percent| times[RUNS * percent / 100].as_secs_f64() * 1e3);
    println!("{name:24} p50 {p50:6.2} ms   p90 {p90:6.2} ms   p99 {p99:6.2} ms");
}
