//! Callers with no credential.

use skillgate_e2e::{ADMIN_TOKEN, Service, binary};
use tokio::io::AsyncReadExt;

use super::*;

#[tokio::test]
async fn stalled_uploads_with_no_credential_cost_little() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let (url, process) = (&skillgate.gateway.url, &skillgate.gateway.process);
    let routes = [
        ("/hooks/claude-code", 200),
        ("/session", 401),
        ("/acp", 401),
    ];
    let part = vec![b' '; MIB];
    let mut uploads = Vec::new();
    let mut before = 0;
    for (count, (path, expected)) in routes.iter().cycle().take(363).enumerate() {
        // The first ones bring the code into memory.
        if count == routes.len() {
            before = process.peak_mib();
        }
        let mut upload = begin(url, "wrong", &format!("POST {path}"), 10 * MIB).await;
        upload.write_all(&part).await.unwrap();
        assert_eq!(status(&mut upload).await, *expected);
        uploads.push(upload);
    }
    let grown = process.peak_mib() - before;
    assert!(grown < 16, "{grown} MiB");
}

#[tokio::test]
async fn a_large_refused_hook_is_denied_in_the_form_of_its_event() {
    let skillgate = start(Shape::OneProcess, json!({}));
    let stranger = skillgate.admin.with_token(None);
    let input = json!({ "hook_event_name": "Stop", "content": "a".repeat(8 * MIB) });
    let named_first = json!({ "hook_event_name": "PermissionRequest", "tool_input": input });
    let answer = stranger.post("/hooks/claude-code", named_first).await.ok();
    assert_eq!(answer["hookSpecificOutput"]["decision"]["behavior"], "deny");
    let named_last = json!({ "tool_input": input, "hook_event_name": "PreToolUse" });
    let answer = stranger.post("/hooks/claude-code", named_last).await.ok();
    assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny");
}

/// `skillgate serve` after `ulimit FLAGS`.
fn serve_with_limit(setup: &Setup, flags: &str) -> Service {
    let mut command = Service::command_of("/bin/sh".as_ref(), &setup.path(""), &setup.path("home"));
    command
        .args(["-c", &format!("ulimit {flags} && exec \"$0\" serve")])
        .arg(binary())
        .env("SKILLGATE_TOKEN", ADMIN_TOKEN);
    Service::start(command)
}

#[tokio::test]
async fn the_soft_limit_on_descriptors_is_raised() {
    let setup = Setup::default();
    let gateway = serve_with_limit(&setup, "-Sn 128");
    let mut clients = Vec::new();
    for _ in 0..300 {
        let mut client = begin(&gateway.url, ADMIN_TOKEN, "GET /capabilities", 0).await;
        assert_eq!(status(&mut client).await, 200);
        clients.push(client);
    }
}

#[tokio::test]
async fn idle_strangers_make_room_for_others() {
    let setup = Setup::default();
    let gateway = serve_with_limit(&setup, "-n 256");
    let client = Client::new(&gateway.url, Some(ADMIN_TOKEN));
    let session = external(&client).await;
    let mut events = session.watch(None).await;

    let mut strangers = Vec::new();
    for _ in 0..400 {
        let mut stranger = begin(&gateway.url, "wrong", "GET /health", 0).await;
        assert_eq!(status(&mut stranger).await, 200);
        strangers.push(stranger);
    }
    let mut rest = Vec::new();
    let closing = timeout(PATIENCE, strangers[0].read_to_end(&mut rest));
    closing.await.unwrap().unwrap();

    let newcomer = Client::new(&gateway.url, Some(ADMIN_TOKEN)).session(&session.id);
    let change = json!({ "mode": "plan" });
    newcomer.post("/approval-mode", change).await.ok();
    events.next("approval_mode_changed").await;
}
