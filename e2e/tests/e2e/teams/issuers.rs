//! The shapes in which real providers name tenants and groups.

use skillgate_e2e::Issuer;

use super::*;

fn token(issuer: &Issuer, more: Value) -> String {
    let mut claims = issuer.claims("acme", "ann", "user");
    claims
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    issuer.key.sign(&claims)
}

#[tokio::test]
async fn entra_ids_template_makes_each_organisation_a_tenant() {
    let issuer = Issuer::start().await;
    let of = |tenant: &str| format!("{}/{tenant}/v2.0", issuer.url);
    for configured in ["{tenantid}", "organizations"] {
        let config = format!(
            "sandbox: off\noidc: {{ issuer: '{}', audience: skillgate }}",
            of(configured)
        );
        let skillgate = Setup::default().config(&config).start(Shape::OneProcess);
        let me = async |claims| {
            skillgate
                .admin
                .with_token(Some(&token(&issuer, claims)))
                .get("/me")
                .await
        };
        assert_eq!(
            me(json!({ "iss": of("one"), "tid": "one" })).await.ok()["tenant"],
            "one"
        );
        for claims in [
            json!({ "iss": of("one"), "tid": "two" }),
            json!({ "iss": of("{tenantid}") }),
        ] {
            assert!(
                me(claims)
                    .await
                    .refused(401, "unauthorized")
                    .contains("another issuer")
            );
        }
    }
    let open = format!(
        "oidc: {{ issuer: '{}', audience: a, tenant: acme }}",
        of("{tenantid}")
    );
    let output = Setup::default()
        .config(&open)
        .command(&["serve", "--port", "0"])
        .output()
        .unwrap();
    assert!(printed(&output).contains("any organisation"));
}

#[tokio::test]
async fn keycloaks_organization_and_groups_that_change_or_cannot_be_read() {
    let issuer = Issuer::start().await;
    let policy =
        "policies: [{ name: a, when: { groups: /contractors }, permissions: { deny: [Bash] } }]";
    let config = format!(
        "sandbox: off\n{}{policy}",
        issuer.config("claims: { tenant: organization }")
    );
    let skillgate = Setup::default().config(&config).start(Shape::OneProcess);
    let with = |mut claims: Value| {
        claims["organization"] = claims
            .get("organization")
            .cloned()
            .unwrap_or(json!({ "beta": { "id": "1" } }));
        skillgate.admin.with_token(Some(&token(&issuer, claims)))
    };
    let me = with(json!({ "groups": ["b", "a"] })).get("/me").await.ok();
    assert_eq!(
        [&me["tenant"], &me["groups"]],
        [&json!("beta"), &json!(["a", "b"])]
    );
    with(json!({ "organization": { "a": {}, "b": {} } }))
        .get("/me")
        .await
        .refused(401, "unauthorized");

    let session = session_in(&with(json!({})), PAY).await;
    for (claims, reason) in [
        (json!({}), "read-only"),
        (json!({ "groups": "/contractors" }), "from policy a"),
        (
            json!({ "_claim_names": { "groups": "src1" } }),
            "as too long",
        ),
        (json!({ "groups": [["a"]] }), "not a list of names"),
    ] {
        let verdict = with(claims)
            .session(&session.id)
            .try_command("ls")
            .await
            .ok();
        assert!(
            verdict["reason"].as_str().unwrap().contains(reason),
            "{verdict}"
        );
    }
}
