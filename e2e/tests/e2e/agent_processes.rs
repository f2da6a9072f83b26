//! Prompts in their queue, and agents' processes from start to end, with a scripted agent.

use std::{fs, path::Path, process::Command};

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{
    Chat, Client, Reply, Service, Setup, Shape, eventually, in_both_shapes, scripted_agent,
};

use crate::relay::{bash, chat_with};

in_both_shapes!(prompts_queue_and_a_cancel_ends_only_the_running_one);

/// Waits for the end of the agent that made `report`.
pub async fn ends(report: &Value) {
    let has_ended = || {
        let state = Command::new("ps")
            .args(["-o", "stat=", "-p", &report["pid"].to_string()])
            .output()
            .unwrap()
            .stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    };
    eventually("the agent has ended", || async { has_ended() }).await;
}

fn hello() -> Value {
    json!({ "prompt": [{ "type": "text", "text": "hello" }] })
}

async fn prompts_queue_and_a_cancel_ends_only_the_running_one(shape: Shape) {
    let (_skillgate, mut chat) = chat_with(Setup::default(), shape).await;
    assert_eq!(chat.post("/cancel", json!({})).await.status, 204);
    let first = chat.send(&bash("mkdir x")).await;
    let mut queued = Vec::new();
    for number in 0..4 {
        queued.push(chat.send(&format!("SAY {number}")).await);
    }
    let full = chat.post("/prompt", hello()).await;
    assert_eq!(
        (&full.body["limit"], &full.headers["retry-after"]),
        (&json!(5), &"5".parse().unwrap())
    );
    full.refused(503, "prompt_queue_full");

    chat.read_through("permission_request").await;
    assert_eq!(chat.get("/status").await.ok()["hasActivePrompt"], true);
    chat.post("/cancel", json!({})).await.ok();
    let cancelled = chat.finish("cancel").await;
    let kinds = cancelled
        .0
        .iter()
        .map(|event| event["type"].as_str().unwrap());
    let kinds: Vec<_> = kinds
        .filter(|kind| !["session_update", "pending_prompt_added"].contains(kind))
        .collect();
    assert_eq!(
        kinds,
        ["prompt_cancelled", "permission_resolved", "turn_complete"]
    );
    assert_eq!(
        (&cancelled.end()["promptId"], &cancelled.end()["stopReason"]),
        (&first, &json!("cancelled"))
    );
    for (number, id) in queued.iter().enumerate() {
        let turn = chat.finish("cancel").await;
        assert_eq!(
            (turn.said(), &turn.end()["promptId"]),
            (format!("{number}\n"), id)
        );
        assert_eq!(turn.all("pending_prompt_started")[0]["promptId"], *id);
    }

    let report = chat.say("REPORT").await.report();
    chat.send(&bash("mkdir x")).await;
    chat.read_through("permission_request").await;
    chat.delete("").await.ok();
    assert_eq!(
        chat.read_through("session_closed")
            .await
            .all("turn_complete")[0]["stopReason"],
        "cancelled"
    );
    ends(&report).await;
}

#[tokio::test]
async fn a_prompt_that_cannot_run_is_refused_with_its_cause() {
    let without = Setup::default().start(Shape::OneProcess);
    let refusal = without
        .admin
        .open(json!({}))
        .await
        .post("/prompt", hello())
        .await;
    assert!(
        refusal
            .refused(400, "agent_not_configured")
            .contains("--agent")
    );
    assert!(
        !without.admin.get("/capabilities").await.ok()["features"]
            .to_string()
            .contains("session_prompt")
    );
    assert!(without.gateway.process.output().contains("set --agent"));

    let (skillgate, chat) = chat_with(Setup::default(), Shape::OneProcess).await;
    assert!(
        skillgate
            .gateway
            .process
            .output()
            .contains("main: node (profile generic)")
    );
    assert!(
        skillgate.admin.get("/capabilities").await.ok()["features"]
            .to_string()
            .contains("session_prompt")
    );
    let external = skillgate.admin.open(json!({ "external": true })).await;
    external
        .post("/prompt", hello())
        .await
        .refused(400, "session_not_hosted");
    for body in [
        json!({}),
        json!({ "prompt": [] }),
        json!({ "prompt": ["text"] }),
        json!({ "prompt": "text" }),
    ] {
        chat.post("/prompt", body)
            .await
            .refused(400, "invalid_request");
    }
    let stranger = chat
        .request(Method::POST, "/prompt")
        .header("X-Qwen-Client-Id", "client_x")
        .json(&hello());
    Reply::to(stranger).await.refused(400, "invalid_client_id");
    let child = skillgate
        .admin
        .child(&chat.post("/children", json!({})).await.ok());
    child
        .post("/prompt", hello())
        .await
        .refused(403, "forbidden");
    child
        .post("/cancel", json!({}))
        .await
        .refused(403, "forbidden");
}

#[tokio::test]
async fn an_agent_that_does_not_start_fails_the_turn_and_frees_its_place() {
    let config = "hosting: { start_timeout: 3s, max_agents: 1 }\nagents:\n  missing: { command: no-such-agent }\n  \
                  broken: { command: [sh, -c, 'echo needs a newer runtime >&2; exit 7'] }\n  silent: { command: sleep 600 }";
    let skillgate = Setup::default().config(config).start(Shape::OneProcess);
    for (agent, kind, cause) in [
        ("missing", "agent_start_failed", "`no-such-agent`"),
        (
            "broken",
            "agent_exited",
            "7) while starting. needs a newer runtime",
        ),
        ("silent", "agent_start_timeout", "within 3s"),
    ] {
        let turn = Chat::open(&skillgate.admin, json!({ "agent": agent }))
            .await
            .say("hello")
            .await;
        assert!(turn.failed(kind).contains(cause), "{}", turn.end());
    }
}

#[tokio::test]
async fn a_crash_ends_only_its_own_sessions_turn() {
    let (skillgate, mut chat) = chat_with(
        Setup::default().config("hosting: { max_agents: 2 }"),
        Shape::OneProcess,
    )
    .await;
    let mut other = Chat::open(&skillgate.admin, json!({})).await;
    other.send("SAY waiting\nWAIT").await;
    other.hear("waiting").await;
    let before = chat.say("REPORT").await.report();
    Chat::open(&skillgate.admin, json!({}))
        .await
        .say("hello")
        .await
        .failed("agent_limit_exceeded");

    let crashed = chat.say("EXIT 3").await;
    assert!(crashed.failed("agent_exited").contains('3'));
    assert_eq!(
        *crashed.all("agent_exited")[0],
        json!({ "sessionId": chat.id, "reason": "crashed", "exitCode": 3, "signalCode": null })
    );

    // The next agent loads the conversation, and what it replays is not shown again.
    let restarted = chat.say("REPORT").await;
    assert_eq!(
        restarted.report()["session"]["sessionId"],
        before["prompt"]["sessionId"]
    );
    assert!(!restarted.said().contains("replayed"));

    chat.send(&bash("mkdir x")).await;
    chat.read_through("permission_request").await;
    assert!(
        Command::new("sh")
            .args([
                "-c",
                "kill -s KILL $0",
                &restarted.report()["pid"].to_string()
            ])
            .status()
            .unwrap()
            .success()
    );
    let killed = chat.finish("cancel").await;
    killed.failed("agent_exited");
    assert_eq!(
        killed.all("permission_resolved")[0]["outcome"]["outcome"],
        "cancelled"
    );

    assert!(
        chat.say(&format!("FLOOD {}\nHANG", 33 << 20))
            .await
            .failed("agent_exited")
            .contains("32 MiB")
    );

    other.post("/cancel", json!({})).await.ok();
    assert_eq!(
        other.finish("cancel").await.end()["stopReason"],
        "cancelled"
    );
}

#[tokio::test]
async fn an_idle_or_deaf_agent_is_stopped() {
    let (_skillgate, mut chat) = chat_with(
        Setup::default().config("hosting: { idle_timeout: 1s }"),
        Shape::OneProcess,
    )
    .await;
    let idle = chat.say("REPORT").await.report();
    assert_eq!(
        chat.read_through("agent_exited").await.end()["reason"],
        "idle"
    );
    ends(&idle).await;

    // In a turn it is not idle, however silent. It is stopped for ignoring the cancel.
    chat.send("SAY busy\nHANG").await;
    chat.hear("busy").await;
    chat.post("/cancel", json!({})).await.ok();
    let turn = chat.finish("cancel").await;
    assert_eq!(turn.end()["stopReason"], "cancelled");
    assert_eq!(turn.all("agent_exited")[0]["reason"], "stopped");
}

#[tokio::test]
async fn no_agent_outlives_the_gateway() {
    for signal in ["TERM", "KILL"] {
        // Through a shell that stays, so that the end of its input is not enough.
        let agent = format!("sh -c \"{}; sleep 600\"", scripted_agent());
        let setup = Setup::default().config("hosting: { drain_timeout: 100ms }");
        let mut skillgate = setup.args(&["--agent", &agent]).start(Shape::OneProcess);
        let mut chat = Chat::open(&skillgate.admin, json!({})).await;
        let report = chat.say("REPORT").await.report();
        chat.send("SAY busy\nHANG").await;
        chat.hear("busy").await;
        skillgate.gateway.process.signal(signal);
        skillgate.gateway.process.wait_for_exit();
        ends(&report).await;
        ends(&json!({ "pid": report["parent"] })).await;
    }
}

#[tokio::test]
async fn a_profile_says_what_the_agent_gets() {
    let profile = json!({
        "tool_name": ["/title"], "env": ["VENDOR_*"], "set_env": { "VENDOR_ASKS": "1" }, "modes": ["careful"],
        "settings_file": { "variable": "VENDOR_SETTINGS", "content": { "ask": true } }, "session_meta": { "vendor": 1 },
        "unasked_tools": ["think"], "commands": ["tidy"],
    });
    let setup = Setup::default()
        .config("agents: { main: { profile: vendor.json, env: [EXTRA, VENDOR_ASKS=0] } }");
    let setup = setup
        .file("vendor.json", format!("\u{feff}{profile:#}\r\n"))
        .file("workspace/tmp/.keep", "");
    let mut command = setup.command(&["serve", "--workspace", "workspace", "--token", "token"]);
    command.envs([
        ("VENDOR_KEY", "k"),
        ("EXTRA", "e"),
        ("OTHER", "o"),
        ("SKILLGATE_AGENT", &scripted_agent()),
    ]);
    command.env("TMPDIR", setup.path("workspace/tmp"));
    let gateway = Service::start(command);
    let admin = Client::new(&gateway.url, Some("token"));
    let mut chat = Chat::open(&admin, json!({})).await;

    let think = json!({ "sessionUpdate": "tool_call", "toolCallId": "a", "title": "think", "status": "completed" });
    let turn = chat
        .say(&format!("/tidy\nUPDATE {think}\n{}REPORT", bash("ls")))
        .await;
    let report = turn.report();
    let asked = turn.asked();
    let env = [
        "VENDOR_KEY",
        "VENDOR_ASKS",
        "EXTRA",
        "OTHER",
        "SKILLGATE_AGENT",
    ]
    .map(|name| report["env"][name].as_str());
    assert_eq!(
        (env, asked),
        ([Some("k"), Some("1"), Some("e"), None, None], 0)
    );
    assert_eq!(
        (&report["mode"], &report["session"]["_meta"]),
        (&json!("careful"), &json!({ "vendor": 1 }))
    );
    let settings = Path::new(report["env"]["VENDOR_SETTINGS"].as_str().unwrap());
    assert!(!settings.starts_with(setup.path("workspace")));
    assert_eq!(fs::read_to_string(settings).unwrap(), r#"{"ask":true}"#);

    // Its credential for the MCP door is an agent's, for this session alone.
    let door = &report["session"]["mcpServers"][0];
    assert_eq!(door["url"], format!("{}/mcp", chat.url));
    let own = admin.with_token(
        door["headers"][0]["value"]
            .as_str()
            .unwrap()
            .strip_prefix("Bearer "),
    );
    own.session(&chat.id)
        .post("/grants", json!({ "rules": ["Bash"] }))
        .await
        .refused(403, "forbidden");
    own.session(&admin.open(json!({})).await.id)
        .try_command("ls")
        .await
        .refused(404, "session_not_found");

    let turn = chat
        .say(r#"UPDATE {"sessionUpdate":"current_mode_update","currentModeId":"yolo"}"#)
        .await;
    assert!(turn.updates("current_mode_update").is_empty());
    while chat.say("REPORT").await.report()["modeChanges"] != 2 {}

    chat.delete("").await.ok();
    eventually("the settings are removed", || async { !settings.exists() }).await;

    let unknown = Setup::default().config("agents: { main: { command: x, profile: qwen } }");
    let refusal = unknown.command(&["serve", "--port", "0"]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&refusal.stderr)
            .contains("`qwen` is none of qwen-code, claude, generic")
    );
}
