//! Model keys and agents by tenant.

use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Chat, Setup, eventually, scripted_agent};

use super::{output, serve, two_tenants};

#[tokio::test]
async fn each_tenants_agent_gets_its_own_key_and_no_others() {
    let config = json!({
        "agents": { "main": { "command": scripted_agent(), "env": ["MODEL_*"] } },
        "tenants": {
            "acme": { "env": { "MODEL_KEY": { "from_env": "MODEL_KEY_OF_ACME" }, "REGION": "north" } },
            "beta": { "env": { "MODEL_KEY": { "from_file": "beta.key" } } },
        },
    });
    let setup = two_tenants(
        Setup::default().file("beta.key", "\u{feff}key-of-beta\r\n"),
        config,
    );
    let env = [
        ("MODEL_KEY", "key-of-all"),
        ("MODEL_KEY_OF_ACME", "key-of-acme"),
        ("RUST_LOG", "debug"),
    ];
    let (gateway, acme) = serve(&setup, &env);
    for (token, expected) in [
        ("acme", json!(["key-of-acme", null, "north"])),
        ("beta", json!(["key-of-beta", null, null])),
        (ADMIN_TOKEN, json!(["key-of-all", null, null])),
    ] {
        let report = Chat::open(&acme.with_token(Some(token)), json!({}))
            .await
            .say("REPORT")
            .await
            .report();
        assert_eq!(
            json!(["MODEL_KEY", "MODEL_KEY_OF_ACME", "REGION"].map(|name| &report["env"][name])),
            expected
        );
    }
    assert!(!output(&acme, "env").await.contains("key-of"));
    assert!(!gateway.process.output().contains("key-of"));

    // It never falls back on the gateway's key.
    std::fs::remove_file(setup.path("beta.key")).unwrap();
    let turn = Chat::open(&acme.with_token(Some("beta")), json!({}))
        .await
        .say("REPORT")
        .await;
    assert!(
        turn.failed("agent_start_failed")
            .contains("`MODEL_KEY` has no value")
    );
}

#[tokio::test]
async fn the_operators_variables_reach_only_the_tenants_that_share_them() {
    let passed = ["MODEL_*", "HTTP_PROXY", "HTTPS_PROXY", "MODE=set"];
    let config = json!({
        "agents": { "main": { "command": scripted_agent(), "env": passed } },
        "shell": { "env": passed },
        "tenants": { "beta": { "shared_env": ["MODEL_K*"] } },
    });
    let setup = two_tenants(Setup::default(), config);
    let env = [
        ("MODEL_KEY", "key-of-operator"),
        ("MODEL_URL", "url-of-operator"),
        ("HTTP_PROXY", "http://127.0.0.1:9"),
        ("HTTPS_PROXY", "http://ana:key@127.0.0.1:9"),
    ];
    let (gateway, acme) = serve(&setup, &env);
    for (token, expected) in [
        ("acme", vec!["HTTP_PROXY"]),
        ("beta", vec!["MODEL_KEY", "HTTP_PROXY"]),
        (ADMIN_TOKEN, env.map(|(name, _)| name).to_vec()),
    ] {
        let client = acme.with_token(Some(token));
        let mut chat = Chat::open(&client, json!({})).await;
        let of_agent = chat.say("REPORT").await.report()["env"].take();
        let of_shell = output(&client, "env").await;
        assert_eq!(of_agent["MODE"], "set");
        for (name, value) in env {
            assert_eq!(
                [of_agent[name] == value, of_shell.contains(value)],
                [expected.contains(&name); 2],
                "{name} for {token}"
            );
        }
    }
    eventually("the log names what was kept back", async || {
        gateway.process.output().contains("MODEL_URL")
    })
    .await;
    assert!(!gateway.process.output().contains("of-operator"));
}

#[tokio::test]
async fn what_an_agent_prints_as_it_fails_to_start_is_for_the_operator() {
    let command = ["sh", "-c", "echo no /opt/agent/main.js >&2; exit 7"];
    let config = json!({ "agents": { "main": { "command": command } } });
    let setup = two_tenants(Setup::default(), config);
    let (gateway, acme) = serve(&setup, &[]);
    let turn = Chat::open(&acme, json!({})).await.say("hello").await;
    let message = turn.failed("agent_exited");
    assert!(
        message.contains("while starting") && !message.contains("/opt"),
        "{message}"
    );
    eventually("the operator is told", async || {
        gateway.process.output().contains("no /opt/agent/main.js")
    })
    .await;
}

#[tokio::test]
async fn a_tenant_uses_only_its_listed_agents() {
    let agent = |name: &str| json!({ "command": scripted_agent(), "env": { "NAME": name } });
    let agents = json!({ "main": agent("main"), "cheap": agent("cheap") });
    let setup = two_tenants(
        Setup::default(),
        json!({ "agents": agents, "tenants": { "acme": { "agents": ["cheap"] } } }),
    );
    let (_gateway, acme) = serve(&setup, &[]);
    acme.post("/session", json!({ "agent": "main" }))
        .await
        .refused(403, "forbidden");
    acme.with_token(Some("beta"))
        .post("/session", json!({ "agent": "main" }))
        .await
        .ok();
    assert_eq!(
        Chat::open(&acme, json!({}))
            .await
            .say("REPORT")
            .await
            .report()["env"]["NAME"],
        "cheap"
    );
}
