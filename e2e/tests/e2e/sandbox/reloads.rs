//! The sandbox, for tenants that come and go while the gateway runs.

use serde_json::{Value, json};
use skillgate_e2e::{Client, Issuer, Setup, Shape, TestToolset, eventually};

use super::output;
use crate::reload::{rewrite, token};

const SHELL: &str = "enable_session_shell: true\n";

async fn can_read(client: &Client, path: &str) -> bool {
    output(client, &format!("cat {path} >/dev/null 2>&1 && printf yes")).await == "yes"
}

#[tokio::test(flavor = "multi_thread")]
async fn tenants_that_a_reload_or_a_jwt_brings_are_confined_to_their_folders() {
    let issuer = Issuer::start().await;
    let gate = Setup::default().config(SHELL).start(Shape::OneProcess);
    assert!(can_read(&gate.admin, "../skillgate.yaml").await);
    let listed = format!(
        "tenants: {{ beta: {{ tokens: [{}] }} }}",
        token("bob", "user")
    );
    rewrite(
        &gate,
        &format!(
            "{SHELL}{}tenant_workspaces: all\n{listed}",
            issuer.config("")
        ),
    )
    .await;
    assert!(
        gate.gateway
            .process
            .output()
            .contains("the sandbox is now on")
    );

    let ann = gate
        .admin
        .with_token(Some(&issuer.token("acme", "ann", "user")));
    let bob = gate.admin.with_token(Some("bob"));
    eventually("the keys are fetched", || async {
        ann.get("/sessions").await.status == 200
    })
    .await;
    for client in [&ann, &bob] {
        assert_eq!(
            output(client, "printf own > notes && cat notes").await,
            "own"
        );
        assert!(!can_read(client, "../../skillgate.yaml").await);
    }
    assert!(!can_read(&ann, "../beta/notes").await && !can_read(&bob, "../acme/notes").await);
    assert!(!can_read(&gate.admin, "../all/acme/notes").await);

    // Twice, since the second reload starts from what the first one kept.
    for _ in 0..2 {
        rewrite(&gate, SHELL).await;
        assert!(!can_read(&gate.admin, "../all/acme/notes").await);
    }
    assert!(
        gate.gateway
            .process
            .output()
            .contains("until a restart: sandbox\n")
    );
    rewrite(&gate, &format!("{SHELL}sandbox: off")).await;
    assert!(
        gate.gateway
            .process
            .output()
            .contains("the sandbox is now off")
    );
    assert!(can_read(&gate.admin, "../all/acme/notes").await);
}

#[tokio::test]
async fn a_removed_tenants_key_is_not_passed_to_the_others() {
    let config =
        |tenants: Value| json!({ "shell": { "env": ["MODEL_*"] }, "tenants": tenants }).to_string();
    let keyed = |name: &str| json!({ "env": { "MODEL_KEY": { "from_env": name } } });
    let setup = Setup::default().config(&config(json!({ "first": keyed("MODEL_FIRST") })));
    let env = [
        ("MODEL_FIRST", "first"),
        ("MODEL_LATER", "later"),
        ("MODEL_NAME", "shared"),
    ];
    let (gateway, client) = super::serve(&setup, &env);
    let reloads = || {
        gateway
            .process
            .output()
            .matches("reloaded the configuration")
            .count()
    };
    for tenants in [
        json!({ "later": keyed("MODEL_LATER") }),
        json!({ "other": {} }),
    ] {
        let before = reloads();
        setup.write("skillgate.yaml", config(tenants));
        eventually("the file is reloaded", || async { reloads() > before }).await;
    }
    let admin = client.with_token(Some(skillgate_e2e::ADMIN_TOKEN));
    assert_eq!(
        output(
            &admin,
            r#"printf %s "$MODEL_FIRST|$MODEL_LATER|$MODEL_NAME""#
        )
        .await,
        "||shared"
    );
}

#[tokio::test]
async fn a_toolset_leaves_a_workspace_that_is_no_longer_its_tenants() {
    let setup = Setup::default()
        .file("traces/file", "")
        .file("old/notes", "old")
        .file("new/notes", "new");
    let toolset = TestToolset::new(&setup, "traces/box", &["shell"]);
    let config = |workspace: &str| {
        format!(
            "sandbox: {{ write: [traces] }}\npermissions: {{ allow: ['mcp__*'] }}\n\
             toolsets: {{ box: {{ type: mcp, {} }} }}\nagents: {{ main: {{ toolsets: [box] }} }}\n\
             tenants: {{ acme: {{ workspace: {workspace}, tokens: [{}] }} }}",
            toolset.stdio(),
            token("ann", "user")
        )
    };
    let gate = setup.config(&config("old")).start(Shape::OneProcess);
    let session = gate.admin.with_token(Some("ann")).join(json!({})).await;
    let read = json!({ "command": "cat notes" });
    assert_eq!(
        session.mcp_call("shell", read.clone()).await.as_deref(),
        Ok("old")
    );
    rewrite(&gate, &config("new")).await;
    assert_eq!(session.mcp_call("shell", read).await.as_deref(), Ok("new"));
}
