//! The OpenAPI document: what each handler says of itself, and what holds for all of them.

use std::sync::OnceLock;

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use serde_json::json;
use utoipa::{
    OpenApi,
    openapi::{
        self, ObjectBuilder, PathItem, RefOr, Required, Type,
        path::{Operation, Parameter, ParameterBuilder, ParameterIn},
        security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use super::{Gate, failures};
use crate::doors;

const SCHEME: &str = "bearer";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Skillgate",
        description = "Answers allow, ask or deny to the tool calls of coding agents, and says why."
    ),
    components(schemas(failures::Failure))
)]
struct Outline;

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "status",
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn serve() -> Response {
    static TEXT: OnceLock<String> = OnceLock::new();
    ([(header::CONTENT_TYPE, "application/json")], TEXT.get_or_init(|| json!(build()).to_string()).as_str())
        .into_response()
}

fn build() -> openapi::OpenApi {
    let mut api = OpenApiRouter::with_openapi(Outline::openapi());
    for gate in [Gate::Public, Gate::Credential, Gate::Own] {
        for route in doors::routes(gate) {
            let (schemas, mut paths, service) = (route.describe)();
            for (method, operation) in paths.paths.values_mut().flat_map(operations) {
                complete(operation, method, &route.path, gate);
            }
            api = api.routes((schemas, paths, service));
        }
    }
    let mut document = api.into_openapi();
    let components = document.components.get_or_insert_default();
    let token = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(
        "A configured token, an OIDC JWT or a session's own token. It alone gives the tenant, the subject and the role \
         (agent, user or admin). A gateway without credentials takes every caller for the admin of `default`.",
    ));
    components.add_security_scheme(SCHEME, SecurityScheme::Http(token.build()));
    components.responses.extend(failures::responses());
    document
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (&'static str, &mut Operation)> {
    let PathItem { get, put, post, delete, patch, .. } = item;
    let methods = [("get", get), ("put", put), ("post", post), ("delete", delete), ("patch", patch)];
    methods.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

fn complete(operation: &mut Operation, method: &str, path: &str, gate: Gate) {
    // Generated clients take their names from this, so it follows the route and not the handler's name.
    let words = path.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    operation.operation_id = Some(std::iter::once(method).chain(words).collect::<Vec<_>>().join("_"));
    let needs = (gate != Gate::Public).then(|| SecurityRequirement::new(SCHEME, [""; 0]));
    operation.security = Some(needs.into_iter().collect());

    let parameters = operation.parameters.get_or_insert_default();
    for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        let is_named = |given: &RefOr<Parameter>| matches!(given, RefOr::T(given) if given.name == name);
        if let Some(meaning) = meaning(name) {
            parameters.retain(|given| !is_named(given));
            parameters.push(RefOr::T(path_parameter(name, meaning)));
        }
    }
    failures::add(operation, path, gate);
}

/// The parameters that several paths share.
fn meaning(parameter: &str) -> Option<&'static str> {
    match parameter {
        "id" => Some("The session's id"),
        "request" => Some("The id of a request for approval"),
        "name" => Some("The skill's name"),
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
        .schema(Some(ObjectBuilder::new().schema_type(Type::String).min_length(Some(1))))
        .build()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// The document would keep only the last of two.
    #[test]
    fn no_two_schemas_share_a_name() {
        let routes = [Gate::Public, Gate::Credential, Gate::Own].into_iter().flat_map(doors::routes);
        let mut seen = HashMap::new();
        for (name, schema) in routes.flat_map(|route| (route.describe)().0) {
            assert_eq!(*seen.entry(name.clone()).or_insert(json!(schema)), json!(schema), "{name}");
        }
        assert!(seen.contains_key("Verdict"));
    }
}
