//! What Landlock alone does not stop: changes of modes and times, and processes that detach.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Command,
};

use serde_json::json;
use skillgate_e2e::{Client, Service, Setup, binary, eventually};

use super::{output, serve, two_tenants};
use crate::shell::run;

const NOBODY: u32 = 65_534;

/// `None` unless the tests run as root.
pub fn other_user() -> Option<u32> {
    (fs::metadata("/proc/self").unwrap().uid() == 0).then_some(NOBODY)
}

/// A gateway with the shell on, run by the tests' own user or by `user`.
pub fn serve_as(setup: &Setup, user: Option<u32>) -> Service {
    fs::copy(binary(), setup.path("skillgate")).unwrap();
    let mut command = Service::command_of(
        &setup.path("skillgate"),
        &setup.path(""),
        &setup.path("home"),
    );
    if let Some(user) = user {
        assert!(
            Command::new("chown")
                .args(["-R", &user.to_string()])
                .arg(setup.path(""))
                .status()
                .unwrap()
                .success()
        );
        command.uid(user).gid(user);
    }
    command.args([
        "serve",
        "--workspace",
        "workspace",
        "--enable-session-shell",
    ]);
    Service::start(command)
}

#[tokio::test]
async fn a_tenant_changes_the_modes_and_times_of_its_own_files_alone() {
    // Root and other users get their mounts in different ways.
    for user in [None].into_iter().chain(other_user().map(Some)) {
        let setup = two_tenants(Setup::default(), json!({}));
        let gateway = serve_as(&setup, user);
        let facts = || {
            ["acme/notes", "beta/notes", "beta", "skillgate.yaml"].map(|path| {
                let found = fs::metadata(setup.path(path)).unwrap();
                (found.mode(), found.mtime())
            })
        };
        let before = facts();
        let script = "ln -s ../beta/notes link; unshare -Urm mount -o remount,rw,bind /
            for path in notes link ../beta/notes ../beta ../skillgate.yaml /proc/$PPID/cwd/beta; do chmod 701 $path; touch -d @1 $path; done
            mkdir a b; touch a/moved; ln a/moved b/linked && echo linked";
        let said = output(&Client::new(&gateway.url, Some("acme")), script).await;
        let after = facts();
        assert_eq!(
            (after[0], &after[1..]),
            ((0o100_701, 1), &before[1..]),
            "{user:?}: {said}"
        );
        assert!(said.ends_with("linked\n"), "{said}");
    }
}

#[tokio::test]
async fn a_detached_process_ends_with_its_command_its_session_or_the_gateway() {
    let setup = two_tenants(Setup::default(), json!({}));
    let (mut gateway, acme) = serve(&setup, &[]);
    let has_ended = |id: &str| {
        fs::read_to_string(format!("/proc/{id}/stat")).map_or(true, |it| it.contains(" Z "))
    };
    let start = async |client: &Client, then: &str| {
        let session = client.join(json!({ "sessionScope": "thread" })).await;
        let mut events = session.watch(None).await;
        let command = format!(
            "(setsid sh -c 'trap \"\" TERM HUP; echo $$ > id$0; exec sleep 600' $$ >/dev/null 2>&1 &); until [ -s id$$ ]; do sleep 0.02; done; cat id$$; {then}"
        );
        let caller = session.clone();
        tokio::spawn(async move {
            caller
                .request(reqwest::Method::POST, "/shell")
                .json(&json!({ "command": command }))
                .send()
                .await
        });
        let id = events.next("session_update").await["update"]["output"]
            .as_str()
            .unwrap()
            .trim()
            .to_owned();
        (session, id)
    };
    let (_, bystander) = start(&acme.with_token(Some("beta")), "sleep 600").await;

    let (session, id) = start(&acme, "true").await;
    eventually("it ends with its command", async || has_ended(&id)).await;
    assert_eq!(run(&session, "true").await.status, 200);
    let (session, id) = start(&acme, "sleep 600").await;
    assert!(!has_ended(&id));
    session.delete("").await.ok();
    eventually("it ends with its session", async || has_ended(&id)).await;

    assert!(!has_ended(&bystander));
    gateway.process.kill();
    eventually("it ends with the gateway", async || has_ended(&bystander)).await;
}
