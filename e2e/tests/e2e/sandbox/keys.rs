//! Model keys and agents by tenant.

use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Chat, Setup, scripted_agent};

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
