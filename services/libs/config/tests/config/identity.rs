use std::sync::Arc;

use skillgate_config::{LiveConfig, Role};

use crate::{assert_refused, listed, parse};

#[test]
fn oidc_is_read_with_its_defaults() {
    let yaml = "oidc:\n  issuer: https://id.example/\n  audience: gate\n  roles: { user: [staff, ops], admin: ops }";
    let oidc = parse(yaml).oidc.unwrap();
    assert_eq!(
        (
            &*oidc.claims.tenant,
            &*oidc.claims.subject,
            &*oidc.claims.role
        ),
        ("tenant", "sub", "role")
    );
    assert_eq!(
        (oidc.roles["staff"], oidc.roles["ops"], oidc.default_role),
        (Role::User, Role::Admin, None)
    );
    let (url, is_exposed) = oidc.key_source().unwrap();
    assert_eq!(
        (url.as_str(), is_exposed),
        ("https://id.example/.well-known/openid-configuration", false)
    );
}

#[test]
fn identity_settings_that_cannot_work_are_refused() {
    for (text, cause) in [
        ("oidc: { issuer: 'https://a' }", "`audience` is missing"),
        (
            "oidc: { issuer: 'https://a', audience: [] }",
            "must not be empty",
        ),
        (
            "oidc: { issuer: a, audience: b }",
            "unless `jwks_url` is set",
        ),
        (
            "oidc: { issuer: a, audience: b, jwks_url: 'file:///keys' }",
            "`jwks_url` must be",
        ),
        (
            "oidc: { issuer: 'https://a', audience: '${AUDIENCE}' }",
            "variables are not expanded",
        ),
        (
            "oidc: { issuer: 'https://a', audience: b, roles: {} }",
            "list the claim's values",
        ),
        (
            "oidc: { issuer: 'https://a', audience: b, tenant: c, claims: { tenant: d } }",
            "keep one",
        ),
        (
            "tenant_defaults: { workspace: shared }",
            "tenant_workspaces",
        ),
        ("tenant_defaults: { tokens: [] }", "belongs to one tenant"),
    ] {
        assert_refused(text, 1, cause);
    }
}

#[test]
fn an_entry_replaces_the_tenant_defaults() {
    let config =
        parse("tenant_defaults: { permissions: { deny: [WebFetch] } }\ntenants: { acme: {} }");
    assert_eq!(listed(&config.tenant("new").rules), ["deny WebFetch"]);
    assert!(config.tenant("acme").rules.is_empty() && config.rule_origins.is_empty());
}

#[test]
fn the_revision_follows_what_decides_and_nothing_else() {
    let revision = |text: &str| {
        LiveConfig::from(Arc::new(parse(text)))
            .get()
            .revision
            .clone()
    };
    let first = revision("permissions: { deny: [Bash] }");
    assert_eq!(first.len(), 12);
    assert_eq!(
        first,
        revision("# a comment\nport: 1\ntoken: secret\npermissions:\n  deny: [Bash]")
    );
    for other in [
        "permissions: { ask: [Bash] }",
        "permissions: { deny: [Bash] }\nallow_reads: false",
        "permissions: { deny: [Bash] }\ntenant_defaults: { max_approval_mode: plan }",
    ] {
        assert_ne!(first, revision(other), "{other}");
    }
}

#[test]
fn one_followers_refusal_leaves_all_as_it_was() {
    let live = LiveConfig::from(Arc::new(parse("port: 1")));
    let owner = std::sync::Arc::new(());
    live.follow::<_, String>(&owner, |_, _| {
        Ok(Box::new(|| {
            panic!("a refused configuration was put in force")
        }))
    });
    live.follow(&owner, |_, _| Err("no".to_owned()));
    assert_eq!(live.replace(parse("port: 2")).unwrap_err(), "no");
    assert_eq!((live.edition(), live.get().port), (0, Some(1)));
}
