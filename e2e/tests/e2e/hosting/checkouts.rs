//! A clone for each session, on the local runner and in its sandbox.

use std::fs;

use serde_json::json;
use skillgate_e2e::{Chat, GitServer, Shape, eventually, git, scripted_agent};

use super::{SKILL, acme, diff, entries, hosting, sh, source, traces};

#[tokio::test(flavor = "multi_thread")]
async fn two_sessions_on_one_repository_cannot_see_each_others_edits() {
    let server = GitServer::start().await;
    let url = server.commit(
        "acme/app",
        &[
            ("a.txt", b"a\n"),
            (".env", b"KEY=1"),
            ("link.sh", b"ln -s .env link"),
        ],
    );
    for in_pods in [false, true] {
        let setup = hosting(
            &server,
            json!({ "permissions": { "deny": ["Read(/.env)"] } }),
        );
        let skillgate = if in_pods { setup.in_pods() } else { setup }.start(Shape::OneProcess);
        let (one, other) = (
            acme(&skillgate).join(source(&url)).await,
            acme(&skillgate).join(source(&url)).await,
        );
        let folder = sh(&one, "echo mine >> a.txt; sh link.sh; pwd").await;
        assert_eq!(
            (sh(&other, "cat a.txt").await, diff(&other).await),
            ("a".into(), Vec::new())
        );
        assert!(
            String::from_utf8(diff(&one).await)
                .unwrap()
                .contains("+mine")
        );
        assert_eq!(
            [
                one.decide("cat link").await,
                other.decide("cat a.txt").await
            ],
            ["deny", "allow"]
        );
        assert_eq!(other.decide(&format!("cat {folder}/a.txt")).await, "ask");
        // Between pods that is the cluster's job, and the stand-in for the kubelet does not do it.
        if !in_pods {
            assert!(
                sh(&other, &format!("! cat {folder}/a.txt"))
                    .await
                    .contains("Permission denied")
            );
            let shared = acme(&skillgate).join(json!({})).await;
            assert!(
                sh(&shared, &format!("! cat {folder}/a.txt"))
                    .await
                    .contains("Permission denied")
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_sources_are_cloned_through_redirects_and_submodules_too() {
    let server = GitServer::start().await;
    let [app, foreign] =
        ["acme/app", "other/secret"].map(|name| server.commit(name, &[("name", name.as_bytes())]));
    server.commit("acme/private-lib", &[("lib.txt", b"lib\n")]);
    let mut modules = String::new();
    let redirected = format!("{}/acme/moved/to/other/secret", server.url);
    for (path, of, url) in [
        ("vendor/lib", "acme/private-lib", "../private-lib"),
        ("a", "other/secret", &foreign),
        ("b", "other/secret", &redirected),
    ] {
        let commit = git(&server.folder(of), &["rev-parse", "HEAD"]);
        git(
            &server.folder("acme/app"),
            &[
                "update-index",
                "--add",
                "--cacheinfo",
                &format!("160000,{commit},{path}"),
            ],
        );
        modules += &format!("[submodule \"{path}.Name\"]\r\n\tpath = {path}\r\n\turl = {url}\r\n");
    }
    server.commit("acme/app", &[(".gitmodules", modules.as_bytes())]);
    let skillgate = hosting(&server, json!({})).start(Shape::OneProcess);
    let acme = acme(&skillgate);

    for url in [
        &foreign,
        &redirected,
        &format!("{}/acme/../other/secret", server.url),
        &server.folder("acme/app").display().to_string(),
    ] {
        assert!(
            acme.post("/session", source(url))
                .await
                .refused(403, "forbidden")
                .contains("hosting.sources"),
            "{url}"
        );
    }
    skillgate
        .admin
        .post("/session", source(&app))
        .await
        .refused(403, "forbidden");
    let opened = acme
        .post(
            "/session",
            source(&format!("{}/acme/moved/to/acme/app", server.url)),
        )
        .await
        .ok();
    assert_eq!(opened["remote"], "127.0.0.1/acme/app");
    let warnings = opened["warnings"].as_array().unwrap();
    assert!(
        warnings.len() == 2
            && warnings
                .iter()
                .all(|it| it.as_str().unwrap().contains("hosting.sources")),
        "{opened}"
    );
    assert_eq!(
        server.requests_for("/other/").len(),
        server.requests_for("/moved/to/other/").len()
    );

    let session = acme
        .session(opened["sessionId"].as_str().unwrap())
        .as_client(opened["clientId"].as_str());
    assert_eq!(
        (
            sh(&session, "git status --short; cat vendor/lib/lib.txt").await,
            diff(&session).await
        ),
        ("lib".into(), Vec::new())
    );
    sh(
        &session,
        "echo more >> vendor/lib/lib.txt; echo new > vendor/lib/new.txt",
    )
    .await;
    let patch = String::from_utf8(diff(&session).await).unwrap();
    assert!(
        patch.contains("b/vendor/lib/lib.txt") && patch.contains("b/vendor/lib/new.txt"),
        "{patch}"
    );
    eventually("only the one volume is left", async || {
        entries(&skillgate.setup.path("tenants/.volumes/acme")) == 1
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_credential_reaches_its_own_server_and_no_file_event_or_agent() {
    let (server, elsewhere) = (GitServer::start().await, GitServer::start().await);
    let url = server.commit("acme/private", &[("a.txt", b"a\n")]);
    let agent = json!({ "command": ["sh", "-c", scripted_agent()], "env": ["GIT_*"] });
    let config = json!({ "agents": { "main": agent }, "sandbox": { "read": [skillgate_e2e::repository("e2e/node")] } });
    let skillgate = hosting(&server, config).start(Shape::OneProcess);
    let mut chat = Chat::open(&acme(&skillgate), source(&url)).await;
    let turn = chat.say("SHELL git config --list\nREPORT").await;
    assert!(turn.said().contains("remote.origin.url") && turn.report()["env"]["PATH"].is_string());

    let sources = [&server, &elsewhere].map(|it| format!("{}/*", it.url));
    skillgate
        .admin
        .put("/tenants/acme", json!({ "sources": sources }))
        .await
        .ok();
    acme(&skillgate)
        .open(source(&elsewhere.commit("public", &[])))
        .await;
    assert!(!elsewhere.requests_for("public").contains(&true));

    let encoded = "eC1hY2Nlc3MtdG9rZW46Z2l0";
    for secret in [GitServer::TOKEN, encoded] {
        assert_eq!(traces(&skillgate.setup.path(""), secret), "");
        assert!(
            !(json!(turn.0).to_string() + &skillgate.gateway.process.output()).contains(secret)
        );
    }
    let with_password = url.replace("://", &format!("://ann:{}@", GitServer::TOKEN));
    let refusal = acme(&skillgate)
        .post("/session", source(&with_password))
        .await
        .refused(400, "invalid_request");
    assert!(!refusal.contains(GitServer::TOKEN));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clones_skills_are_found_from_a_subfolder_and_grant_once_approved() {
    let server = GitServer::start().await;
    let named = |name| {
        String::from_utf8_lossy(SKILL)
            .replace("build", name)
            .into_bytes()
    };
    let url = server.commit(
        "acme/app",
        &[
            (".qwen/skills/build/SKILL.md", SKILL),
            ("web/.claude/skills/near/SKILL.md", &named("near")),
            ("api/.qwen/skills/beside/SKILL.md", &named("beside")),
            ("web/src/a.txt", b""),
        ],
    );
    let setup =
        hosting(&server, json!({})).file("tenants/acme/.qwen/skills/own/SKILL.md", named("own"));
    git(
        &setup.path("tenants/acme"),
        &[
            "clone",
            "--quiet",
            server.folder("acme/app").to_str().unwrap(),
        ],
    );
    let skillgate = setup.start(Shape::Split);
    let acme = acme(&skillgate);
    let sessions = [
        (
            json!({ "source": { "git": url }, "cwd": "web/src" }),
            json!({ "build": false, "near": false }),
        ),
        (
            json!({ "cwd": skillgate.setup.path("tenants/acme/app/web/src") }),
            json!({ "build": false, "near": false, "own": true }),
        ),
    ];
    for (settings, expected) in sessions {
        let session = acme.open(settings).await;
        let listed = session.get("/skills").await.ok()["skills"].take();
        let of_project = listed
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["level"] == "project");
        let trust: serde_json::Map<_, _> = of_project
            .clone()
            .map(|it| (it["name"].as_str().unwrap().into(), it["trusted"].clone()))
            .collect();
        assert_eq!(json!(trust), expected);

        session.invoke("build", "user").await.ok();
        assert_eq!(session.decide("touch a").await, "ask");
        let approval = format!(
            "/skill-approvals/{}",
            of_project.clone().find(|it| it["name"] == "build").unwrap()["digest"]
                .as_str()
                .unwrap()
        );
        acme.put(&approval, json!({})).await.ok();
        session.invoke("build", "user").await.ok();
        assert_eq!(session.decide("touch a").await, "allow");
        acme.delete(&approval).await.ok();
        assert_eq!(session.decide("touch a").await, "ask");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn size_time_and_number_are_limited_and_a_refusal_leaves_nothing() {
    let server = GitServer::start().await;
    let small = server.commit("acme/small", &[("a", b"")]);
    let large = server.commit("acme/large", &[("zeros", &vec![0; 3 << 20])]);
    let config = json!({ "hosting": { "max_checkout_mib": 2, "clone_timeout": "8s" }, "limits": { "checkouts": 1 } });
    let skillgate = hosting(&server, config).start(Shape::OneProcess);
    let (acme, volumes) = (
        acme(&skillgate),
        skillgate.setup.path("tenants/.volumes/acme"),
    );
    for (settings, code, words) in [
        (source(&large), "limit_exceeded", "max_checkout_mib"),
        (
            source(&format!("{}/acme/slow", server.url)),
            "limit_exceeded",
            "clone_timeout",
        ),
        (
            json!({ "source": { "git": small }, "agent": "none" }),
            "invalid_request",
            "no agent",
        ),
        (
            json!({ "source": { "git": small }, "external": true }),
            "invalid_request",
            "external",
        ),
    ] {
        assert!(
            acme.post("/session", settings)
                .await
                .refused(400, code)
                .contains(words)
        );
        eventually("its volume is gone", async || entries(&volumes) == 0).await;
    }
    let session = acme.join(source(&small)).await;
    assert_eq!(
        acme.post("/session", source(&small)).await.body["scope"],
        "checkouts"
    );
    sh(
        &session,
        "head -c 3000000 /dev/urandom > large; mkdir -p locked/in; chmod 0 locked",
    )
    .await;
    session.get("/diff").await.refused(400, "limit_exceeded");

    session.post("/detach", json!({})).await.ok();
    let child = acme.child(&session.post("/children", json!({})).await.ok());
    acme.session(&child.id).delete("").await.ok();
    assert_eq!(
        entries(&volumes),
        1,
        "neither its last client's leaving nor a child's end removes it"
    );
    session.as_client(None).delete("").await.ok();
    assert_eq!(entries(&volumes), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_checkout_of_an_expired_session_is_swept_and_no_other() {
    let server = GitServer::start().await;
    let url = server.commit("acme/app", &[("a", b"")]);
    for in_pods in [false, true] {
        let setup = hosting(&server, json!({ "session_ttl": "3s" }))
            .file("tenants/.volumes/acme/notes/a", "");
        let skillgate = if in_pods { setup.in_pods() } else { setup }.start(Shape::OneProcess);
        let abandoned =
            acme(&skillgate).post("/session", source(&url)).await.ok()["workspaceCwd"].take();
        let kept = acme(&skillgate).join(source(&url)).await;
        eventually("it is swept", async || {
            kept.get("/status").await.ok();
            !fs::exists(abandoned.as_str().unwrap()).unwrap()
        })
        .await;
        assert_eq!(sh(&kept, "ls").await, "a");
        assert!(
            skillgate
                .setup
                .path("tenants/.volumes/acme/notes/a")
                .exists()
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_source_cannot_be_a_tenants_link() {
    let server = GitServer::start().await;
    server.commit("other/secret", &[("a.txt", b"a\n")]);
    let secret = server.folder("other/secret");
    let skillgate = hosting(&server, json!({})).start(Shape::OneProcess);
    let shared = acme(&skillgate).join(json!({})).await;
    let own = sh(&shared, &format!("ln -s {} link; pwd", secret.display())).await;
    let allow = async |pattern: String| {
        skillgate
            .admin
            .put("/tenants/acme", json!({ "sources": [pattern] }))
            .await
            .ok();
    };
    allow(format!("file://{own}/*")).await;
    let refused = acme(&skillgate)
        .post("/session", source(&format!("{own}/link")))
        .await;
    assert!(
        refused
            .refused(403, "forbidden")
            .contains("sessions can write")
    );
    allow(secret.display().to_string()).await;
    // A mirror often has another owner. Only root can arrange that.
    std::os::unix::fs::chown(&secret, Some(65_534), None).ok();
    let session = acme(&skillgate)
        .join(source(secret.to_str().unwrap()))
        .await;
    assert_eq!(sh(&session, "cat a.txt").await, "a");
    assert_eq!(
        session.get("/status").await.ok()["commit"],
        sh(&session, "git rev-parse HEAD").await
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_its_agent_nor_a_suspension_deletes_a_checkout() {
    let server = GitServer::start().await;
    let url = server.commit("acme/app", &[("a.txt", b"a\n")]);
    let setup = hosting(&server, json!({ "session_ttl": "4s" }));
    let skillgate = setup
        .args(&["--agent", &skillgate_e2e::scripted_agent()])
        .start(Shape::OneProcess);
    let session = acme(&skillgate).join(source(&url)).await;
    sh(&session, "echo mine >> a.txt").await;
    let mut chat = skillgate_e2e::Chat::follow(session).await;
    let report = chat.say("REPORT").await.report();
    let text = report.to_string();
    let token = text
        .split("Bearer ")
        .nth(1)
        .and_then(|it| it.split('"').next());
    let agent = skillgate.admin.with_token(Some(token.expect(&text)));
    agent
        .session(&chat.id)
        .delete("")
        .await
        .refused(403, "forbidden");

    for suspended in [true, false] {
        skillgate
            .admin
            .put("/tenants/acme", json!({ "suspended": suspended }))
            .await
            .ok();
        tokio::time::sleep(std::time::Duration::from_secs(if suspended {
            10
        } else {
            0
        }))
        .await;
    }
    assert!(
        String::from_utf8(diff(&chat).await)
            .unwrap()
            .contains("+mine")
    );
}
