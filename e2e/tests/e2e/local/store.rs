//! What the embedded store keeps through races, kills and faults of the disk.

use std::{collections::BTreeSet, fs, thread, time::Duration};

use serde_json::json;
use skillgate_e2e::{Client, Setup, Shape};

use super::{CLAUDE, Laptop, start};
use crate::hooks::decision;

const STORE: &str = "home/.local/state/skillgate/skillgate.db";

#[test]
fn twenty_hooks_at_once_and_kills_lose_nothing_acknowledged() {
    let laptop = Laptop::new("");
    let claude = laptop.conversation(CLAUDE);
    let (mut granted, mut recorded, mut killed) = (Vec::new(), Vec::new(), 0);
    for round in 0..6 {
        let hooks: Vec<_> = (0..20)
            .map(|number| {
                let name = format!("job-{round}-{number}");
                let file = format!("workspace/.claude/skills/{name}/SKILL.md");
                laptop.add_skill(&file, &format!("allowed-tools: Bash({name})"), "");
                let is_grant = number % 2 == 0;
                let call = json!({ "command_name": name, "tool_name": "Bash", "tool_input": { "command": format!("ls {name}") } });
                let event = claude.event(if is_grant { "UserPromptExpansion" } else { "PreToolUse" }, call);
                (name, is_grant, start(&mut claude.hook(), &event))
            })
            .collect();
        // The first round also creates the store and the session, and nothing of it is killed.
        let mut hooks: Vec<_> = hooks.into_iter().rev().collect();
        for (_, _, hook) in hooks.iter_mut().step_by(3).filter(|_| round > 0) {
            hook.kill().unwrap();
            thread::sleep(Duration::from_millis(3 * round));
        }
        for (name, is_grant, hook) in hooks {
            let output = hook.wait_with_output().unwrap();
            killed += usize::from(output.status.code().is_none());
            let Ok(answer) = serde_json::from_slice(&output.stdout) else {
                assert_eq!(output.status.code(), None, "{output:?}");
                continue;
            };
            assert_eq!(
                decision(&answer),
                if is_grant { "none" } else { "allow" },
                "{answer}"
            );
            if is_grant {
                &mut granted
            } else {
                &mut recorded
            }
            .push(name);
        }
    }
    // A restart of the machine leaves the files, but not the index in shared memory.
    fs::remove_file(laptop.path(&format!("{STORE}-shm"))).unwrap();
    let log: BTreeSet<_> = laptop
        .log()
        .iter()
        .map(|it| it["call"].as_str().unwrap().to_owned())
        .collect();
    let grants = laptop.run(&["grants", "--local"]);
    println!(
        "{} grants and {} records acknowledged, {killed} hooks killed",
        granted.len(),
        recorded.len()
    );
    assert!(killed > 0 && granted.len() >= 40 && recorded.len() >= 40);
    assert!(
        recorded
            .iter()
            .all(|name| log.contains(&format!("ls {name}")))
    );
    assert!(
        granted
            .iter()
            .all(|name| grants.contains(&format!("Bash({name})")))
    );
}

#[test]
fn a_damaged_store_denies_and_is_left_as_it_is() {
    type Damage = fn(Vec<u8>) -> Vec<u8>;
    let damages: [(Damage, &str); 5] = [
        (|_| b"not a database".repeat(500), "damaged"),
        (|_| Vec::new(), "damaged"),
        (|whole| whole[..5000].to_vec(), "damaged"),
        (
            |whole| [&whole[..4096], &vec![0xa5; whole.len() - 4096][..]].concat(),
            "damaged",
        ),
        // The header's `user_version`.
        (
            |whole| [&whole[..63], &[2], &whole[64..]].concat(),
            "upgrade Skillgate",
        ),
    ];
    for (damage, cause) in damages {
        let laptop = Laptop::new("");
        laptop.run(&["sessions", "--local"]);
        let damaged = damage(fs::read(laptop.path(STORE)).unwrap());
        laptop.write(STORE, &damaged);
        let answer = laptop.conversation(CLAUDE).answer("PreToolUse", "ls");
        let reason = answer.to_string();
        assert!(
            decision(&answer) == "deny" && reason.contains(cause) && reason.contains(STORE),
            "{answer}"
        );
        assert!(laptop.run(&["init", CLAUDE]).contains(cause));
        laptop.write("workspace/data/skillgate.db", &damaged);
        assert!(
            laptop
                .try_run(&["serve", "--port", "0", "--data", "data"])
                .1
                .contains(cause)
        );
        assert!(fs::read(laptop.path(STORE)).unwrap() == damaged);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_denies_until_there_is_room_and_loses_nothing() {
    let laptop = Laptop::new("");
    let call = json!({ "tool_name": "Bash", "tool_input": { "command": "ls" } });
    laptop.write(
        "home/event",
        laptop.conversation(CLAUDE).event("PreToolUse", call),
    );
    let output = super::with_own_mounts(
        &laptop,
        r#"mkdir ~/.local; mount -t tmpfs -o size=1m none ~/.local
           hook() { "$0" hook claude-code --local <~/event; }
           fill() { cat /dev/zero >~/.local/filler 2>/dev/null || true; }
           fill; hook; rm ~/.local/filler; hook
           fill; hook; hook; rm ~/.local/filler; hook
           "$0" decisions --local | wc -l"#,
    );
    let lines: Vec<_> = output.lines().collect();
    let answers: Vec<_> = lines[..5]
        .iter()
        .map(|line| decision(&serde_json::from_str(line).unwrap()))
        .collect();
    assert_eq!(
        answers,
        ["deny", "allow", "deny", "deny", "allow"],
        "{output}"
    );
    assert_eq!(output.matches("the disk is full").count(), 3, "{output}");
    assert_eq!(lines[5], "2");
}

#[test]
fn a_grant_outlasts_the_write_ahead_log_and_a_reader_holds_up_no_hook() {
    let laptop = Laptop::new("");
    let claude = laptop.conversation(CLAUDE);
    claude.run("job");
    laptop.run(&["grant", "--local", "Bash(job)"]);
    laptop.write(&format!("{STORE}-wal"), "damaged");
    assert_eq!(claude.run("job"), "allow");

    let reader = rusqlite::Connection::open(laptop.path(STORE)).unwrap();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM log")
        .unwrap();
    laptop.run(&["grant", "--local", "Bash(other)"]);
    assert_eq!(claude.run("other"), "allow");
}

#[test]
fn the_hooks_files_stop_growing() {
    let laptop = Laptop::new("");
    laptop.write(
        "home/.config/skillgate/skillgate.yaml",
        "decision_log: { max_entries: 10 }",
    );
    let claude = laptop.conversation(CLAUDE);
    let long = json!({ "tool_name": "Bash", "tool_input": { "command": format!("echo {}", "word ".repeat(800)) } });
    for _ in 0..300 {
        claude.send("PreToolUse", long.clone());
    }
    let size = |end: &str| {
        fs::metadata(laptop.path(&format!("{STORE}{end}")))
            .unwrap()
            .len()
    };
    assert!((10..=74).contains(&laptop.log().len()));
    assert!(
        size("") < 1 << 20 && size("-wal") < 1 << 20,
        "{} and {}",
        size(""),
        size("-wal")
    );
}

#[tokio::test]
async fn a_server_keeps_its_state_through_a_kill_and_apart_from_the_hooks() {
    let mut skillgate = Setup::default()
        .config("permissions: { allow: [Bash] }")
        .start(Shape::OneProcess);
    skillgate
        .admin
        .put("/rules", json!({ "deny": ["Bash(shred *)"] }))
        .await
        .ok();
    let opening = json!({ "sessionId": "kept", "external": true, "cwd": "/ws" });
    skillgate.admin.post("/session", opening).await.ok();
    let second = skillgate
        .setup
        .command(&["serve", "--port", "0"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&second.stderr).contains("give this one its own with --data"));
    let apart = skillgate.setup.gateway(&["serve", "--data", "other"]);

    skillgate.gateway.restart();
    let admin = Client::new(&skillgate.gateway.url, Some(skillgate_e2e::ADMIN_TOKEN));
    assert_eq!(admin.session("kept").decide("shred a").await, "deny");
    let other = Client::new(&apart.url, Some(skillgate_e2e::ADMIN_TOKEN));
    assert_eq!(other.get("/sessions").await.ok()["sessions"], json!([]));
    assert!(
        skillgate.setup.path("other/skillgate.db").exists()
            && !skillgate.setup.path(STORE).exists()
    );
}
