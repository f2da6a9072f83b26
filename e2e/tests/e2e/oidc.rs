//! JWTs as credentials, against a provider of the test's own.

mod discovery;

use std::time::Instant;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::join_all;
use jsonwebtoken::get_current_timestamp as now;
use serde_json::{Value, json};
use skillgate_e2e::{Deployment, Issuer, Reply, Setup, Shape, SigningKey, eventually};

use crate::reload::rewrite;

fn start(config: &str) -> Deployment {
    Setup::default()
        .config(config)
        .without_token()
        .start(Shape::OneProcess)
}

async fn call(gate: &Deployment, token: &str) -> Reply {
    gate.admin.with_token(Some(token)).get("/sessions").await
}

/// A busy machine may not finish a fetch in the time that a request waits for it.
async fn answered(gate: &Deployment, token: &str) -> Reply {
    eventually("the keys are fetched", || async {
        call(gate, token).await.status != 503
    })
    .await;
    call(gate, token).await
}

fn with(mut claims: Value, name: &str, value: Value) -> Value {
    match value {
        Value::Null => drop(claims.as_object_mut().unwrap().remove(name)),
        value => claims[name] = value,
    }
    claims
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_current_token_of_the_issuer_for_this_audience_is_accepted() {
    let issuer = Issuer::start().await;
    let rsa = SigningKey::rsa("rsa");
    let shared = SigningKey::secret("shared", b"a secret that is published by mistake");
    issuer.serve(Some(
        json!({ "keys": [{ "kty": "future" }, 7, issuer.key.jwk, rsa.jwk, shared.jwk] }),
    ));
    let gate = start(&issuer.config(""));
    let good = issuer.claims("acme", "ann", "user");
    let changed = |name, value| issuer.key.sign(&with(good.clone(), name, value));
    let mut unnamed = rsa.clone();
    unnamed.header.kid = None;
    let accepted = [
        issuer.key.sign(&good),
        rsa.sign(&good),
        unnamed.sign(&good),
        changed("aud", json!(["a", "skillgate"])),
    ];
    for token in &accepted {
        answered(&gate, token).await.ok();
    }

    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let modulus = BASE64_URL_SAFE_NO_PAD
        .decode(rsa.jwk["n"].as_str().unwrap())
        .unwrap();
    let promoted = accepted[0].replace(
        &encode(&good),
        &encode(&with(good.clone(), "role", json!("admin"))),
    );
    for (token, reason) in [
        (changed("exp", json!(now() - 10)), "has expired"),
        (changed("exp", Value::Null), "`exp`"),
        (changed("exp", json!("tomorrow")), "`exp`"),
        (changed("nbf", json!(now() + 600)), "not valid yet"),
        (changed("aud", json!("another")), "another audience"),
        (changed("aud", Value::Null), "`aud`"),
        (
            changed("iss", json!("https://another.example")),
            "another issuer",
        ),
        (changed("iss", Value::Null), "`iss`"),
        (changed("tenant", Value::Null), "no `tenant` claim"),
        (changed("tenant", json!("default")), "allow_default_tenant"),
        (changed("sub", json!("")), "`sub`"),
        (changed("role", json!("owner")), "gives no role"),
        (
            changed("padding", json!("x".repeat(32 << 10))),
            "over the limit",
        ),
        (
            format!("{}.{}.", encode(&json!({ "alg": "none" })), encode(&good)),
            "not a JWT signed with",
        ),
        (
            SigningKey::secret("rsa", &modulus).sign(&good),
            "not a JWT signed with",
        ),
        (shared.sign(&good), "not a JWT signed with"),
        (
            SigningKey::ec("first").sign(&good),
            "none of the issuer's keys",
        ),
        (
            format!("{}.", accepted[0].rsplit_once('.').unwrap().0),
            "none of the issuer's keys",
        ),
        (promoted, "none of the issuer's keys"),
        ("plain".to_owned(), "missing or wrong"),
    ] {
        let message = call(&gate, &token).await.refused(401, "unauthorized");
        assert!(message.contains(reason), "{message}: expected {reason}");
    }
    gate.admin
        .get("/sessions")
        .await
        .refused(401, "unauthorized");
    assert!(!gate.gateway.process.output().contains(&accepted[0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rotated_key_is_picked_up_and_a_flood_shares_its_fetches() {
    let issuer = Issuer::start().await;
    let gate = start(&issuer.config("jwks_refresh: 1h"));
    let claims = issuer.claims("acme", "ann", "user");
    let next = SigningKey::ec("next");
    let old = issuer.key.sign(&claims);
    answered(&gate, &old).await.ok();
    issuer.publish(&[&next]);
    answered(&gate, &next.sign(&claims)).await.ok();
    answered(&gate, &old).await.refused(401, "unauthorized");

    let unknown: Vec<_> = (0..40)
        .map(|number| SigningKey::ec(&number.to_string()).sign(&claims))
        .collect();
    let before = issuer.fetches();
    let began = Instant::now();
    let replies = join_all(unknown.iter().map(|token| call(&gate, token))).await;
    assert!(
        replies
            .iter()
            .all(|reply| [401, 503].contains(&reply.status))
    );
    assert!(issuer.fetches() - before <= usize::try_from(began.elapsed().as_secs()).unwrap() + 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn known_keys_outlast_an_outage_but_not_their_withdrawal() {
    let issuer = Issuer::start().await;
    issuer.serve(None);
    let settings = format!("jwks_url: '{}/keys', jwks_refresh: 1s", issuer.url);
    let mut gate = start(&issuer.config(&settings));
    let token = issuer.token("acme", "ann", "user");
    assert!(
        call(&gate, &token)
            .await
            .refused(503, "unavailable")
            .contains("identity provider")
    );
    issuer.publish(&[&issuer.key]);
    answered(&gate, &token).await.ok();

    issuer.serve(Some(json!({ "keys": [], "padding": "x".repeat(1 << 20) })));
    assert!(
        gate.gateway
            .process
            .wait_for_line("over the limit of 1 MiB")
            .is_some()
    );
    rewrite(
        &gate,
        &issuer.config(&format!("{settings}, default_role: agent")),
    )
    .await;
    let user = gate
        .admin
        .with_token(Some(&issuer.token("acme", "bob", "user")));
    let mut events = user
        .open(json!({ "external": true, "cwd": "/ws" }))
        .await
        .watch(None)
        .await;

    issuer.publish(&[&SigningKey::ec("next")]);
    while events.frame().await.is_some() {}
    answered(&gate, &token).await.refused(401, "unauthorized");
}

#[tokio::test(flavor = "multi_thread")]
async fn claims_and_roles_are_the_operators_to_choose() {
    let issuer = Issuer::start().await;
    let settings = "claims: { tenant: 'https://gate.example/org.id', subject: email, role: realm.groups }, \
                    roles: { admin: [owners], user: [staff] }, default_role: agent, allow_default_tenant: true";
    let config =
        format!("oidc: {{ issuer: 'https://replaced.invalid', audience: other, {settings} }}");
    let flags = ["--oidc-issuer", &issuer.url, "--oidc-audience", "skillgate"];
    let gate = Setup::default()
        .config(&config)
        .args(&flags)
        .start(Shape::OneProcess);
    let token = |groups: Value| {
        let claims = with(
            issuer.claims("ignored", "ignored", "admin"),
            "realm",
            json!({ "groups": groups }),
        );
        let claims = with(
            claims,
            "https://gate.example/org",
            json!({ "id": "default" }),
        );
        issuer
            .key
            .sign(&with(claims, "email", json!("ann@example.com")))
    };
    for (groups, hosting, ruling) in [
        (json!(["admin"]), 403, 403),
        (json!("staff"), 200, 403),
        (json!(["staff", "owners"]), 200, 200),
    ] {
        let token = token(groups);
        answered(&gate, &token).await;
        let caller = gate.admin.with_token(Some(&token));
        assert_eq!(
            (
                caller.post("/session", json!({})).await.status,
                caller.get("/rules").await.status
            ),
            (hosting, ruling)
        );
    }
    assert_eq!(
        gate.admin.get("/sessions").await.ok()["sessions"][0]["subject"],
        "ann@example.com"
    );
}
