//! Reads the caller's identity from a verified JWT's claims.

use serde_json::Value;
use skillgate_config::{Oidc, Role};
use skillgate_proto::common::v1::Caller;
use skillgate_wire::DEFAULT_TENANT;

use super::{caller, role_of};

const MAX_NAME_BYTES: usize = 256;

/// OAuth writes these lists as one string with spaces. In any other claim a space is part of a
/// name.
const SPACED_LISTS: [&str; 2] = ["scope", "scp"];

/// The error says what is wrong, and repeats no claim's value.
pub fn identity(settings: &Oidc, claims: &Value) -> Result<Caller, String> {
    let tenant = settings
        .tenant
        .clone()
        .map_or_else(|| name(claims, &settings.claims.tenant), Ok)?;
    if !may_name(settings, &tenant) {
        return Err(format!(
            "a JWT may not name the tenant `{DEFAULT_TENANT}`; see `oidc.allow_default_tenant`"
        ));
    }
    let subject = name(claims, &settings.claims.subject)?;
    let role = role(settings, claims)
        .or(settings.default_role)
        .ok_or_else(|| {
            format!(
                "the JWT's `{}` claim gives no role here",
                settings.claims.role
            )
        })?;
    let mut caller = caller(&tenant, &subject, role_of(role));
    match groups(settings, claims) {
        Ok(groups) => caller.groups = groups,
        Err(problem) => caller.groups_problem = problem,
    }
    Ok(caller)
}

/// The error is no reason to refuse the token, since its tenant may have no use for groups.
fn groups(settings: &Oidc, claims: &Value) -> Result<Vec<String>, String> {
    let path = &settings.claims.groups;
    let Some(claim) = find(claims, path).filter(|claim| !claim.is_null()) else {
        // Entra ID sends one of these in place of more than 200 groups.
        let is_elsewhere = claims
            .get("_claim_names")
            .is_some_and(|it| it.get(path).is_some());
        if is_elsewhere || claims.get("hasgroups").is_some_and(|it| it != false) {
            return Err(format!(
                "the provider left the `{path}` claim out of the JWT as too long; have it send \
                 only the groups that are assigned to the application"
            ));
        }
        return Ok(Vec::new());
    };
    let mut groups = Vec::new();
    for item in items(claim) {
        match item {
            Value::String(name) => groups.push(name.clone()),
            Value::Number(number) if !number.is_f64() => groups.push(number.to_string()),
            Value::Object(names) if !claim.is_array() => groups.extend(names.keys().cloned()),
            _ => return Err(format!("the JWT's `{path}` claim is not a list of names")),
        }
    }
    groups.retain(|group| settings.groups.is_empty() || settings.groups.contains(group));
    groups.sort_unstable();
    groups.dedup();
    Ok(groups)
}

/// `default` is the operator's tenant, and some providers let anybody give an organisation that
/// name.
pub fn may_name(settings: &Oidc, tenant: &str) -> bool {
    match &settings.tenant {
        Some(only) => only == tenant,
        None => tenant != DEFAULT_TENANT || settings.allow_default_tenant,
    }
}

/// Names are not trimmed or case-folded, since that could merge two identities.
fn name(claims: &Value, path: &str) -> Result<String, String> {
    let name = match find(claims, path).map(items) {
        None | Some([Value::Null]) => return Err(format!("the JWT has no `{path}` claim")),
        Some([Value::String(name)]) => name.clone(),
        Some([Value::Number(number)]) if !number.is_f64() => number.to_string(),
        // Keycloak's `organization` has the name as a key, with the organisation's attributes.
        Some([Value::Object(names)])
            if names.len() == 1 && names.values().all(Value::is_object) =>
        {
            names.keys().cloned().collect()
        }
        Some(_) => return Err(format!("the JWT's `{path}` claim must be one name")),
    };
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(format!(
            "the JWT's `{path}` claim must be one line of 1 to {MAX_NAME_BYTES} bytes"
        ));
    }
    Ok(name)
}

/// The highest role in the claim.
fn role(settings: &Oidc, claims: &Value) -> Option<Role> {
    let is_spaced = SPACED_LISTS.contains(&settings.claims.role.as_str());
    let texts = items(find(claims, &settings.claims.role)?)
        .iter()
        .filter_map(Value::as_str);
    let role = |value| match value {
        _ if !settings.roles.is_empty() => settings.roles.get(value).copied(),
        "agent" => Some(Role::Agent),
        "user" => Some(Role::User),
        "admin" => Some(Role::Admin),
        _ => None,
    };
    texts
        .flat_map(|text| text.split(|letter| is_spaced && letter == ' '))
        .filter_map(role)
        .max()
}

fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A dot goes one level down unless it is part of a name, as in a URL. The longest name that is
/// there wins.
fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let below = |(dot, _): (usize, &str)| find(value.get(path.get(..dot)?)?, path.get(dot + 1..)?);
    value
        .get(path)
        .or_else(|| path.rmatch_indices('.').find_map(below))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settings(role_claim: &str) -> Oidc {
        let mut settings = Oidc::new("https://id.example".to_owned(), vec!["gate".to_owned()]);
        role_claim.clone_into(&mut settings.claims.role);
        settings
    }

    #[test]
    fn claims_are_found_by_name_or_by_path() {
        let claims = json!({
            "a": { "b": { "c": 1 } },
            "https://x.example/org": { "id": 2 },
            "https://x.example/r": 3,
        });
        for (path, found) in [
            ("a.b.c", Some(1)),
            ("https://x.example/org.id", Some(2)),
            ("https://x.example/r", Some(3)),
        ] {
            assert_eq!(find(&claims, path).and_then(Value::as_u64), found, "{path}");
        }
        assert!(
            ["a.c", "a.b.c.d", ".", "a."]
                .iter()
                .all(|path| find(&claims, path).is_none())
        );
    }

    #[test]
    fn the_highest_role_counts_and_only_a_scope_is_split() {
        for (claim, value, expected) in [
            ("role", json!("user"), Some(Role::User)),
            (
                "role",
                json!(["agent", 7, "admin", "other"]),
                Some(Role::Admin),
            ),
            ("role", json!("not admin"), None),
            ("role", json!("Admin"), None),
            ("role", json!({ "admin": false }), None),
            ("scope", json!("openid agent"), Some(Role::Agent)),
        ] {
            assert_eq!(
                role(&settings(claim), &json!({ claim: value })),
                expected,
                "{value}"
            );
        }
    }

    #[test]
    fn a_mapping_replaces_the_roles_own_names() {
        let settings = Oidc {
            roles: [("staff".to_owned(), Role::User)].into(),
            ..settings("groups")
        };
        assert_eq!(
            role(&settings, &json!({ "groups": ["admin", "staff"] })),
            Some(Role::User)
        );
    }

    #[test]
    fn a_name_is_one_short_line() {
        let read = |value: &Value| name(&json!({ "t": value }), "t").ok();
        for (value, expected) in [
            (json!("A b"), "A b"),
            (json!(["a"]), "a"),
            (json!(42), "42"),
        ] {
            assert_eq!(read(&value).as_deref(), Some(expected));
        }
        let long = "x".repeat(MAX_NAME_BYTES + 1);
        for value in json!([null, "", " ", "a\nb", long, ["a", "b"], [], {}, true, 1.5])
            .as_array()
            .unwrap()
        {
            assert_eq!(read(value), None, "{value}");
        }
    }
}
