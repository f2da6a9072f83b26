//! The OpenAPI document. A handler describes its own answers, and this adds what routes have in
//! common. An operation's id is its handler's name.

use axum::http::Method;
use skillgate_api::{Failure, events::ParsedEvent};
use utoipa::{
    OpenApi, openapi,
    openapi::{
        ObjectBuilder, PathItem, RefOr, Required, Type,
        path::{Operation, Parameter, ParameterBuilder, ParameterIn},
        security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use super::{
    admission::{Access, Needs},
    failures,
    router::Route,
};

const SCHEME: &str = "bearer";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Skillgate",
        description = "Answers allow, ask or deny to the tool calls of coding agents, and says why."
    ),
    components(schemas(Failure, ParsedEvent))
)]
struct BaseDocument;

pub fn build<S: Clone + Send + Sync + 'static>(routes: Vec<Route<S>>) -> openapi::OpenApi {
    let mut api = OpenApiRouter::with_openapi(BaseDocument::openapi());
    for (access, route) in routes {
        let (schemas, mut paths, handler) = route();
        for (path, item) in &mut paths.paths {
            operations(item).for_each(|(_, operation)| complete(operation, path, access));
        }
        api = api.routes((schemas, paths, handler));
    }
    let mut document = api.into_openapi();
    let components = document.components.get_or_insert_default();
    let token = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(
        "A configured token, an OIDC JWT or a session's own token. It alone sets the tenant, the \
         subject and the role (agent, user or admin). A gateway without credentials treats every \
         caller as the admin of `default`.",
    ));
    components.add_security_scheme(SCHEME, SecurityScheme::Http(token.build()));
    components.responses.extend(failures::responses());
    document
}

pub fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let PathItem {
        get,
        put,
        post,
        delete,
        patch,
        ..
    } = item;
    let methods = [
        (Method::GET, get),
        (Method::PUT, put),
        (Method::POST, post),
        (Method::DELETE, delete),
        (Method::PATCH, patch),
    ];
    methods
        .into_iter()
        .filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

fn complete(operation: &mut Operation, path: &str, access: Access) {
    let needs =
        (access.credential != Needs::Nothing).then(|| SecurityRequirement::new(SCHEME, [""; 0]));
    operation.security = Some(needs.into_iter().collect());

    let parameters = operation.parameters.get_or_insert_default();
    for name in path
        .split('/')
        .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
    {
        if let Some(meaning) = meaning(name) {
            parameters.retain(|given| !matches!(given, RefOr::T(given) if given.name == name));
            parameters.push(RefOr::T(path_parameter(name, meaning)));
        }
    }
    failures::add(operation, path, access);
}

/// Describes the parameters that several paths share.
fn meaning(parameter: &str) -> Option<&'static str> {
    match parameter {
        "id" => Some("The session's id"),
        "request" => Some("The id of a request for approval"),
        "name" => Some("The skill's name"),
        "agent" => Some("The agent's name, such as `claude-code`"),
        "digest" => Some("A skill's digest, as its listing shows it"),
        _ => None,
    }
}

fn path_parameter(name: &str, meaning: &str) -> Parameter {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(ParameterIn::Path)
        .required(Required::True)
        .description(Some(meaning))
        .schema(Some(
            ObjectBuilder::new()
                .schema_type(Type::String)
                .min_length(Some(1)),
        ))
        .build()
}
