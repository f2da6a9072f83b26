//! Machines and arrangements of folders on which the sandbox could not hold.

use std::{env::consts::ARCH, fs, os::unix::fs::symlink};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Chat, Process, Setup, scripted_agent};

use super::{output, serve, two_tenants};
use crate::shell::run;

#[tokio::test]
async fn a_workspace_that_holds_what_is_not_its_own_runs_nothing() {
    for (config, reason) in [
        (
            json!({ "tenants": { "acme": { "workspace": "." } } }),
            "the gateway's configuration or keys",
        ),
        (
            json!({ "tenants": { "beta": { "workspace": "acme/beta" } } }),
            "other tenants' files",
        ),
        (
            json!({ "skills": { "folders": ["acme/skills"] } }),
            "skills or a profile that all tenants use",
        ),
    ] {
        let setup = two_tenants(Setup::default().file("acme/skills/file", ""), config);
        let (gateway, acme) = serve(&setup, &[]);
        assert!(
            gateway.process.output().contains(reason),
            "it is said at start-up"
        );
        let refusal = run(&acme.join(json!({})).await, "true")
            .await
            .refused(500, "internal");
        assert!(
            refusal.contains("cannot be sandboxed") && !refusal.contains(reason),
            "{refusal}"
        );
        assert_eq!(
            output(&acme.with_token(Some("beta")), "cat notes").await,
            "notes of beta"
        );
    }
}

#[tokio::test]
async fn links_in_a_workspace_open_nothing() {
    let setup = Setup::default()
        .file("acme/sub/file", "")
        .file("private/file", "");
    let agents = json!({ "main": { "command": format!("{} '{}'", scripted_agent(), setup.path("acme/argument").display()) } });
    let setup = two_tenants(
        setup,
        json!({ "sandbox": { "read": ["acme/tools", "alias"] }, "agents": agents }),
    );
    let (_gateway, acme) = serve(&setup, &[]);
    symlink(setup.path("private"), setup.path("acme/tools")).unwrap();
    symlink(setup.path("acme/tools"), setup.path("alias")).unwrap();
    symlink(setup.path("private/file"), setup.path("acme/argument")).unwrap();
    assert!(
        output(&acme, "cat tools/file")
            .await
            .contains("Permission denied")
    );
    let turn = Chat::open(&acme, json!({}))
        .await
        .say("SHELL cat argument 2>&1; true")
        .await;
    assert!(turn.said().contains("Permission denied"), "{turn:?}");

    let session = acme.join(json!({ "cwd": setup.path("acme/sub") })).await;
    fs::remove_dir_all(setup.path("acme/sub")).unwrap();
    symlink(setup.path("beta"), setup.path("acme/sub")).unwrap();
    run(&session, "cat notes")
        .await
        .refused(400, "workspace_mismatch");
}

#[test]
fn without_landlock_only_a_gateway_that_hosts_refuses_to_start() {
    let setup = two_tenants(Setup::default(), json!({}));
    // This thread and its children get the answer of a kernel that was built without it.
    let absent = SeccompAction::Errno(libc::ENOSYS as u32);
    let calls = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let filter = SeccompFilter::new(
        calls,
        SeccompAction::Allow,
        absent,
        ARCH.try_into().unwrap(),
    )
    .unwrap();
    let starting = move || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        for (flags, starts) in [
            (&[][..], true),
            (&["--enable-session-shell"], false),
            (&["--agent", "agent"], false),
            (&["--agent", "agent", "--sandbox", "off"], true),
        ] {
            let mut command = setup.command(&["serve", "--port", "0", "--token", ADMIN_TOKEN]);
            let mut gateway = Process::spawn(command.args(flags));
            assert_eq!(
                gateway.wait_for_line("listening on ").is_some(),
                starts,
                "{flags:?}"
            );
            assert_eq!(
                gateway.output().contains("Linux 6.12"),
                !starts,
                "{flags:?}"
            );
        }

        setup.write("lifeline", "");
        let mut command = setup.command(&["__confine", "--", "/bin/sh", "sh", "-c", "echo > ran"]);
        command.env(
            "SKILLGATE_PLAN",
            json!({ "read": ["/"], "write": ["/"], "connect": [], "listen": [], "lifeline": setup.path("lifeline"), "has_own_mounts": false }).to_string(),
        );
        let mut confined = Process::spawn(&mut command);
        assert!(!confined.wait_for_exit().success() && !setup.path("ran").exists());
        assert!(confined.output().contains("cannot enter the sandbox"));
    };
    std::thread::spawn(starting).join().unwrap();
}
