//! The error responses that routes share in the OpenAPI document.

use skillgate_api::Failure;
use skillgate_wire::Door;
use utoipa::{
    ToSchema,
    openapi::{Content, Ref, RefOr, Response, ResponseBuilder, path::Operation},
};

use super::admission::{Access, Needs};

/// Which operations can give a response.
enum Scope {
    Guarded,
    Authenticated,
    WithPathParameters,
    WithBody,
    /// Those whose `responses` list the status without a body.
    Named,
}

const FAILURES: &[(u16, &str, Scope, &str)] = &[
    (
        400,
        "BadRequest",
        Scope::Authenticated,
        "The request is malformed, or exceeds a limit. Nothing has changed",
    ),
    (
        401,
        "Unauthorized",
        Scope::Authenticated,
        "The credential is missing, wrong or expired",
    ),
    (
        403,
        "Forbidden",
        Scope::Guarded,
        "The role, a rule, the Host or the Origin does not permit it",
    ),
    (
        404,
        "NotFound",
        Scope::WithPathParameters,
        "It does not exist, or is another tenant's or subject's",
    ),
    (
        408,
        "RequestTimeout",
        Scope::WithBody,
        "The body did not arrive in time",
    ),
    (409, "Conflict", Scope::Named, "The id is in use"),
    (
        412,
        "PreconditionFailed",
        Scope::Named,
        "`If-Match` names another revision",
    ),
    (
        413,
        "BodyTooLarge",
        Scope::WithBody,
        "The body is over the limit",
    ),
    (
        429,
        "TooManyRequests",
        Scope::Authenticated,
        "The tenant is at one of its limits. See `Retry-After`",
    ),
    (
        500,
        "Internal",
        Scope::Authenticated,
        "A fault of the gateway or of a service behind it",
    ),
    (
        503,
        "Unavailable",
        Scope::Guarded,
        "The store or a service is unreachable or full. A write may have been applied",
    ),
    (
        504,
        "Timeout",
        Scope::Authenticated,
        "The store or a service is too slow. A write may have been applied",
    ),
];

pub fn responses() -> impl Iterator<Item = (String, RefOr<Response>)> {
    FAILURES.iter().map(|(_, name, _, meaning)| {
        let body = Content::new(Some(Ref::from_schema_name(Failure::name())));
        (
            (*name).to_owned(),
            ResponseBuilder::new()
                .description(*meaning)
                .content("application/json", body)
                .into(),
        )
    })
}

/// A status that the handler describes with a body of its own, alone or as `4XX`, stays as it is.
pub fn add(operation: &mut Operation, path: &str, access: Access) {
    let answers = &mut operation.responses.responses;
    let has_own_refusals = answers.contains_key("4XX");
    for (status, name, scope, _) in FAILURES {
        let is_in_scope = match scope {
            _ if access.door == Door::Hooks || (has_own_refusals && *status < 500) => false,
            Scope::Guarded => true,
            Scope::Authenticated => access.credential != Needs::Nothing,
            Scope::WithPathParameters => path.contains('{'),
            Scope::WithBody => operation.request_body.is_some(),
            Scope::Named => false,
        };
        let is_named =
            |own: &RefOr<Response>| matches!(own, RefOr::T(own) if own.content.is_empty());
        if answers
            .get(&status.to_string())
            .map_or(is_in_scope, is_named)
        {
            answers.insert(
                status.to_string(),
                RefOr::Ref(Ref::from_response_name(*name)),
            );
        }
    }
}
