//! What the noisy tenant does, with default limits. Each kind returns the statuses that it got.

use std::{
    io,
    net::TcpStream,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};

use super::wire::{Caller, status_so_far};
use crate::{contender, http::Connection};

const MIB: usize = 1 << 20;
const CHECK: &str = "POST /session/noisy/check";
const BATCH: &str = "POST /session/noisy/check-batch";

/// After a refusal. The client shares the cores with the servers, and would otherwise take them.
const PAUSE: Duration = Duration::from_millis(250);
/// How long connections are left hanging before they are opened again.
const HANG: Duration = Duration::from_secs(10);

type Kind = (&'static str, usize, fn(&Noise) -> Vec<u16>);

/// A name, and how many threads do it.
pub const KINDS: [Kind; 14] = [
    ("lines of 2 MiB", 16, long_lines),
    ("short lines that expand", 16, expanding_lines),
    ("MCP calls of 9.5 MiB", 3, mcp_calls),
    ("hooks of 46 MiB", 1, hooks),
    ("unread log pages", 1, unread_pages),
    ("unread replays", 1, unread_replays),
    ("stalled uploads", 1, stalled_uploads),
    ("idle connections", 1, idle_connections),
    ("shell output", 2, shell_output),
    ("sessions with rules", 1, rules),
    ("project skills", 1, project_skills),
    ("long records", 1, long_records),
    ("batches", 2, batches),
    ("small checks", 8, small_checks),
];

pub struct Noise<'a> {
    url: &'a str,
    is_over: &'a AtomicBool,
    serial: AtomicUsize,
}

impl<'a> Noise<'a> {
    pub fn new(url: &'a str, is_over: &'a AtomicBool) -> Self {
        let mut connection = Connection::to(url);
        connection.token = "noisy".to_owned();
        contender::open(&mut connection, "noisy", &json!({ "deny": ["Bash(rm *)"] }));
        Self {
            url,
            is_over,
            serial: AtomicUsize::new(0),
        }
    }

    fn goes_on(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }

    /// A number that makes a request differ from all others.
    fn next(&self) -> usize {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    fn repeat(&self, mut send: impl FnMut(&mut Caller) -> (u16, String)) -> Vec<u16> {
        let mut caller = Caller::new(self.url, "noisy");
        let mut statuses = Vec::new();
        while self.goes_on() {
            let (status, answer) = send(&mut caller);
            // A hook's refusal has the status 200.
            let is_refused = answer.len() < 1_000 && answer.contains("; try again");
            statuses.push(if status == 200 && is_refused {
                429
            } else {
                status
            });
            if is_refused || !(200..300).contains(&status) {
                sleep(PAUSE);
            }
        }
        statuses
    }

    fn flood(&self, request: &str, body: &str) -> Vec<u16> {
        self.repeat(|caller| caller.send(request, body))
    }

    fn hang(&self, count: usize, mut open: impl FnMut() -> io::Result<TcpStream>) -> Vec<u16> {
        let mut statuses = Vec::new();
        while self.goes_on() {
            let streams: Vec<_> = (0..count).filter_map(|_| open().ok()).collect();
            sleep(HANG);
            statuses.extend(streams.into_iter().map(status_so_far));
        }
        statuses
    }
}

fn bash(command: &str) -> Value {
    json!({ "tool": "Bash", "input": { "command": command } })
}

/// `template`, with `text` in place of `…`. That is quicker than encoding it.
fn filled(template: Value, text: &str) -> String {
    template.to_string().replace('…', text)
}

fn with_zeros(template: Value, bytes: usize) -> String {
    let zeros = format!("[{}0]", "0,".repeat(bytes / 2));
    template.to_string().replace("\"…\"", &zeros)
}

fn long_lines(noise: &Noise) -> Vec<u16> {
    let part = ["a;", "a ", "$(a)", "cat a b;"][noise.next() % 4];
    let line = part.repeat((2 * MIB - 100) / part.len());
    noise.flood(CHECK, &filled(bash("…"), &line))
}

fn expanding_lines(noise: &Noise) -> Vec<u16> {
    let line = "for x in {1..1000}; do cat \"$x\"{1..1000}; done";
    noise.flood(CHECK, &bash(line).to_string())
}

fn mcp_calls(noise: &Noise) -> Vec<u16> {
    let params = json!({ "name": "insert", "arguments": { "rows": "…" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    noise.flood("POST /session/noisy/mcp", &with_zeros(call, 19 * MIB / 2))
}

fn hooks(noise: &Noise) -> Vec<u16> {
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/app",
        "tool_name": "mcp__db__insert", "tool_input": { "rows": "…" },
        "skillgate": { "root": "/app", "settings": [], "projectSkills": [] },
    });
    noise.flood("POST /hooks/claude-code", &with_zeros(event, 46 * MIB))
}

fn unread_pages(noise: &Noise) -> Vec<u16> {
    let mut caller = Caller::new(noise.url, "noisy");
    noise.hang(100, || caller.begin("GET /decisions?limit=1000", 0, ""))
}

/// Of the session that [`shell_output`] filled first.
fn unread_replays(noise: &Noise) -> Vec<u16> {
    let mut caller = Caller::new(noise.url, "noisy");
    caller.headers = "Last-Event-ID: 0\r\n".to_owned();
    noise.hang(60, || caller.begin("GET /session/shell-0/events", 0, ""))
}

fn stalled_uploads(noise: &Noise) -> Vec<u16> {
    let mut stranger = Caller::new(noise.url, "wrong");
    let most = " ".repeat(9 * MIB);
    noise.hang(120, || {
        sleep(PAUSE / 10);
        stranger.begin("POST /hooks/claude-code", 10 * MIB, &most)
    })
}

fn idle_connections(noise: &Noise) -> Vec<u16> {
    let stranger = Caller::new(noise.url, "wrong");
    noise.hang(1_100, || stranger.connect())
}

/// Fills one session's events after another.
fn shell_output(noise: &Noise) -> Vec<u16> {
    static COMMANDS: AtomicUsize = AtomicUsize::new(0);
    let command = json!({ "command": "head -c 900000 /dev/zero | tr '\\0' a" }).to_string();
    let mut session = None;
    noise.repeat(|caller| {
        let id = format!("shell-{}", COMMANDS.fetch_add(1, Ordering::Relaxed) / 20);
        if session.as_ref() != Some(&id) {
            caller.headers.clear();
            caller.send("POST /session", &json!({ "sessionId": id }).to_string());
            let (status, answer) = caller.send(&format!("POST /session/{id}/load"), "");
            let loaded: Value = serde_json::from_str(&answer).unwrap_or_default();
            let Some(client) = loaded["clientId"].as_str() else {
                return (status, answer);
            };
            caller.headers = format!("X-Qwen-Client-Id: {client}\r\n");
            session = Some(id.clone());
        }
        caller.send(&format!("POST /session/{id}/shell"), &command)
    })
}

fn open_sessions(noise: &Noise, mut settings: Value) -> Vec<u16> {
    settings["external"] = json!(true);
    settings["cwd"] = json!("/app");
    let template = settings.to_string();
    noise.repeat(|caller| {
        let body = template.replace('#', &noise.next().to_string());
        caller.send("POST /session", &body)
    })
}

fn rules(noise: &Noise) -> Vec<u16> {
    let rule = |number| format!("Bash(tool-#-{number} {} *)", "a".repeat(150));
    let rules = json!({ "deny": Value::from_iter((0..10_000).map(rule)) });
    open_sessions(noise, json!({ "rules": rules }))
}

fn project_skills(noise: &Noise) -> Vec<u16> {
    let skill = |number| {
        let text = "a".repeat(900_000);
        let content = format!("---\nname: s{number}\ndescription: Number n#\n---\n{text}");
        json!({ "path": format!(".qwen/skills/s{number}/SKILL.md"), "content": content })
    };
    let skills = Value::from_iter((0..4).map(skill));
    open_sessions(noise, json!({ "projectSkills": skills }))
}

fn long_records(noise: &Noise) -> Vec<u16> {
    let command = |number| format!("make {number} {};", "a".repeat(1_000));
    let line: String = (0..32).map(command).collect();
    noise.flood(
        BATCH,
        &json!({ "calls": vec![bash(&line); 50] }).to_string(),
    )
}

fn batches(noise: &Noise) -> Vec<u16> {
    noise.flood(
        BATCH,
        &json!({ "calls": vec![bash("ls"); 1_000] }).to_string(),
    )
}

fn small_checks(noise: &Noise) -> Vec<u16> {
    noise.flood(CHECK, &bash("ls").to_string())
}
