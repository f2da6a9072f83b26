//! Sessions in pods, against a real API server, with the gateway's own Role and `restricted` enforced.

use std::fs;

use futures::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{
    ADMIN_TOKEN, Chat, Deployment, GitServer, Namespace, OpenAiModel, Reply, Setup, Shape,
    eventually, scripted_agent,
};
use skillgate_proto::runner::v1::{StartRequest, runner_service_client::RunnerServiceClient};

use super::{SKILL, acme, apply, diff, hosting, restart, sh, source, traces, with_qwen_code};

fn pods(skillgate: &Deployment) -> &Namespace {
    skillgate.setup.pods.as_ref().unwrap()
}

fn scripted(config: Value) -> Deployment {
    let setup = Setup::default().config(&config.to_string());
    setup
        .args(&["--agent", &scripted_agent(), "--enable-session-shell"])
        .in_pods()
        .start(Shape::OneProcess)
}

#[tokio::test(flavor = "multi_thread")]
async fn qwen_code_works_on_a_clone_and_remembers_after_the_gateway_and_the_pod_are_replaced() {
    let (server, model) = (GitServer::start().await, OpenAiModel::start().await);
    let url = server.commit(
        "acme/private-app",
        &[
            (".qwen/skills/build/SKILL.md", SKILL),
            ("latin1.txt", b"caf\xe9\n"),
        ],
    );
    let setup = hosting(&server, json!({ "permissions": { "allow": ["Skill"] } })).in_pods();
    let mut skillgate = with_qwen_code(setup, &model).start(Shape::Split);
    acme(&skillgate)
        .put(
            &format!("/skill-approvals/{}", hex::encode(Sha256::digest(SKILL))),
            json!({}),
        )
        .await
        .ok();
    let mut chat = Chat::open(&acme(&skillgate), source(&url)).await;
    let shell = |command| OpenAiModel::call("run_shell_command", json!({ "command": command }));
    let script = [
        "the first prompt\n".to_owned(),
        OpenAiModel::call("skill", json!({ "skill": "build" })),
        shell("touch by-the-skill"),
        shell(r"printf 'th\351\n' >> latin1.txt; printf '\0\1\377' > image.bin"),
        OpenAiModel::call("mcp__skillgate__list_skills", json!({})),
    ];
    let turn = chat.say_and_vote(&script.concat(), "proceed_once").await;
    assert_eq!((turn.asked(), turn.failure()), (1, ""), "{}", json!(turn.0));
    assert!(model.has_seen("Build it.") && model.has_seen("review"));

    restart(&mut skillgate).await;
    pods(&skillgate).delete_pods().await;
    let mut chat = Chat::resume(acme(&skillgate).session(&chat.id)).await;
    let turn = chat.say("the second prompt").await;
    assert_eq!((turn.asked(), turn.all("conversation_lost").len()), (0, 0));
    assert!(model.has_seen_together(["the first prompt", "the second prompt"]));
    assert_eq!(pods(&skillgate).node().starts, 2);

    let applied = apply(&server.folder("acme/private-app"), &diff(&chat).await);
    let read = |name| fs::read(applied.path("applied").join(name)).unwrap();
    assert_eq!(
        ["by-the-skill", "latin1.txt", "image.bin"].map(read),
        [&b""[..], b"caf\xe9\nth\xe9\n", b"\0\x01\xff"]
    );
    assert_eq!(traces(&pods(&skillgate).volumes(), GitServer::TOKEN), "");

    let usage = skillgate.admin.get("/usage?tenant=acme").await.ok()["usage"].take();
    let sum = |name| {
        usage
            .as_array()
            .unwrap()
            .iter()
            .map(|day| day[name].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(
        (sum("turns"), ["inputTokens", "outputTokens"].map(sum)),
        (2, model.tokens())
    );
    chat.delete("").await.ok();
    eventually("nothing is left", || pods(&skillgate).is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_holds_no_credential_and_the_role_reaches_nothing_else() {
    let skillgate = scripted(json!({ "service_token": "internal-secret" }));
    let (pods, session) = (pods(&skillgate), skillgate.admin.join(json!({})).await);
    assert_eq!(skillgate.admin.join(json!({})).await.id, session.id);
    assert_eq!(
        pods.node().starts,
        1,
        "joining the shared session starts no pod"
    );
    let pod = pods.list("pods").await.remove(0);
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    let seen = pod.to_string() + &sh(&session, "env").await;
    assert!(
        ![
            "internal-secret",
            ADMIN_TOKEN,
            &pods.token,
            "KUBECONFIG",
            "secretKeyRef"
        ]
        .iter()
        .any(|it| seen.contains(it))
    );

    let mut runner = RunnerServiceClient::new(
        tonic::transport::Channel::from_shared(format!(
            "http://{}:4174",
            pod["status"]["podIP"].as_str().unwrap()
        ))
        .unwrap()
        .connect_lazy(),
    );
    let digest = pod["spec"]["containers"][0]["env"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "SKILLGATE_KEY_SHA256");
    for key in [
        None,
        Some("internal-secret"),
        digest.unwrap()["value"].as_str(),
    ] {
        let mut request = tonic::Request::new(StartRequest {
            program: "true".into(),
            ..Default::default()
        });
        key.map(|key| {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {key}").parse().unwrap())
        });
        assert_eq!(
            runner.start(request).await.unwrap_err().code(),
            tonic::Code::Unauthenticated
        );
    }

    let own = pods.path(&format!(
        "pods/{}",
        pod["metadata"]["name"].as_str().unwrap()
    ));
    for (method, path) in [
        (Method::GET, pods.path("secrets")),
        (Method::GET, format!("{own}/log")),
        (Method::POST, format!("{own}/exec")),
        (Method::PUT, own),
        (
            Method::GET,
            format!("/api/v1/namespaces/{}-gateway/pods", pods.name),
        ),
    ] {
        assert_eq!(
            Reply::to(pods.api.request_as(&pods.token, method, &path))
                .await
                .status,
            403,
            "{path}"
        );
    }
    let template = fs::read_to_string(pods.template()).unwrap();
    fs::write(
        pods.template(),
        template.replace("runAsNonRoot: true", "hostPID: true"),
    )
    .unwrap();
    let refusal = skillgate
        .admin
        .post("/session", json!({ "sessionScope": "thread" }))
        .await
        .refused(503, "unavailable");
    assert!(
        refusal.contains("refused the session's pod (Forbidden)"),
        "{refusal}"
    );
    let is_logged = async || skillgate.gateway.process.output().contains("restricted");
    eventually("the log has the cause", is_logged).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_that_is_lost_or_cannot_start_ends_the_turn_with_the_cause() {
    let skillgate = scripted(json!({ "hosting": { "start_timeout": "10s" } }));
    let (pods, mut chat) = (
        pods(&skillgate),
        Chat::open(&skillgate.admin, json!({})).await,
    );
    for (end, words) in [
        (
            json!({ "containerReason": "OOMKilled" }),
            "too much memory (OOMKilled)",
        ),
        (
            json!({ "podReason": "Evicted", "message": "of node-7" }),
            "was evicted (Evicted)",
        ),
        (Value::Null, "was deleted"),
    ] {
        chat.send("SHELL echo a >> kept\nSAY working\nHANG").await;
        chat.hear("working").await;
        match end {
            Value::Null => pods.delete_pods().await,
            _ => pods.kill_pods(&end),
        }
        let turn = chat.finish("cancel").await;
        let message = turn.failed("agent_exited");
        assert!(
            message.contains(words) && !message.contains("node-7"),
            "{message}"
        );
    }
    for (obstacle, words) in [
        ("ImagePullBackOff", "cannot start (ImagePullBackOff)"),
        ("ContainerCreating", "within 10s (ContainerCreating)"),
    ] {
        pods.node().obstacle = Some(obstacle);
        let turn = chat.say("SAY never").await;
        let message = turn.failed("agent_start_failed");
        assert!(
            message.contains(words) && !message.contains("registry"),
            "{message}"
        );
    }
    pods.node().obstacle = None;
    assert_eq!(chat.say("SHELL cat kept").await.said(), "a\na\na\n\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_session_gives_up_its_pod_and_only_the_disk_wakes_it() {
    let skillgate = scripted(
        json!({ "hosting": { "idle_timeout": "2s" }, "permissions": { "allow": ["Bash(date)"], "deny": ["Read(.env)"] } }),
    );
    let (pods, mut chat) = (
        pods(&skillgate),
        Chat::open(&skillgate.admin, json!({})).await,
    );
    assert_eq!(
        chat.say("SHELL sleep 3; touch .env; ln -s .env link")
            .await
            .asked(),
        0
    );
    eventually("its pod is gone", async || {
        pods.list("pods").await.is_empty()
    })
    .await;
    assert_eq!(pods.list("persistentvolumeclaims").await.len(), 1);

    let starts = pods.node().starts;
    assert_eq!(
        [chat.decide("date").await, chat.decide("make").await],
        ["allow", "ask"]
    );
    assert_eq!(
        chat.check("WebFetch", json!({ "url": "https://example.com" }))
            .await["decision"],
        "ask"
    );
    assert_eq!(pods.node().starts, starts);
    assert_eq!(chat.decide("cat link").await, "deny");
    assert_eq!(pods.node().starts, starts + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_sessions_open_and_close_and_leave_nothing() {
    let skillgate = scripted(json!({}));
    let life = async |_| skillgate.admin.open(json!({})).await.delete("").await.ok();
    assert_eq!(
        stream::iter(0..200)
            .map(life)
            .buffer_unordered(12)
            .count()
            .await,
        200
    );
    assert_eq!(pods(&skillgate).node().starts, 200);
    eventually("nothing is left", || pods(&skillgate).is_empty()).await;
}
