//! A tenant whose entry is removed, while its identity provider still names it.

use reqwest::Method;
use serde_json::json;
use skillgate_e2e::{Client, Issuer, Service, Setup, Shape, eventually, in_both_shapes};

use super::{RELOADED, replace, rewrite};

in_both_shapes!(a_removed_tenant_is_shut_out_until_it_is_listed_again);

const ACME: &str = "tenants:\n  acme: { permissions: { deny: ['Bash(make *)'] } }\n";

fn without_acme(issuer: &Issuer) -> String {
    let defaults = "tenant_defaults: { permissions: { allow: ['Bash(make *)'] } }";
    format!("{}{defaults}\n", issuer.config(""))
}

/// After a restart, the first try may meet a connection of the old process.
async fn once_keys_are_fetched(client: &Client) {
    eventually("the keys are fetched", || async {
        let reply = client.request(Method::GET, "/sessions").send().await;
        reply.is_ok_and(|reply| reply.status() != 503)
    })
    .await;
}

async fn a_removed_tenant_is_shut_out_until_it_is_listed_again(shape: Shape) {
    let issuer = Issuer::start().await;
    let removed = without_acme(&issuer);
    let mut gate = Setup::default()
        .config(&format!("{removed}{ACME}"))
        .start(shape);
    let [ann, bob] = ["acme", "never-listed"].map(|tenant| {
        gate.admin
            .with_token(Some(&issuer.token(tenant, "someone", "user")))
    });
    once_keys_are_fetched(&ann).await;
    let external = json!({ "external": true, "cwd": "/ws" });
    let session = ann.open(external.clone()).await;
    let child = ann.child(&session.post("/children", json!({})).await.ok());
    let unlisted = bob.open(external).await;
    let mut events = session.watch(None).await;
    assert_eq!(session.decide("make").await, "deny");

    rewrite(&gate, &removed).await;
    while events.frame().await.is_some() {}
    for is_restarted in [false, true] {
        if is_restarted {
            gate.gateway.restart();
            once_keys_are_fetched(&bob).await;
        }
        let refusal = session.try_command("make").await;
        assert!(refusal.refused(401, "unauthorized").contains("removed"));
        child.try_command("make").await.refused(401, "unauthorized");
        assert_eq!(unlisted.decide("make").await, "allow");
    }

    rewrite(&gate, &format!("{removed}tenants: {{ acme: {{}} }}\n")).await;
    assert_eq!(session.decide("make").await, "ask");
}

/// Replicas reload by themselves, and the kubelet may take a minute longer on one node.
#[tokio::test]
async fn a_gateway_that_reloads_late_gets_no_looser_answers() {
    let issuer = Issuer::start().await;
    let removed = without_acme(&issuer);
    let listed = format!("{removed}{ACME}");
    let gate = Setup::default()
        .config(&listed)
        .file("late.yaml", &listed)
        .args(&["--config", "late.yaml"])
        .start(Shape::Split);
    let ann = gate
        .admin
        .with_token(Some(&issuer.token("acme", "ann", "user")));
    once_keys_are_fetched(&ann).await;
    let session = ann.open(json!({ "external": true, "cwd": "/ws" })).await;

    replace(&gate, "skillgate.yaml", &removed);
    let has_reloaded = |policy: &Service| policy.process.output().contains(RELOADED);
    eventually("policy has reloaded", || async {
        gate.policies.iter().all(has_reloaded)
    })
    .await;
    assert_eq!(session.decide("make").await, "deny");
}
