//! Listing and invoking a session's skills, and storing a tenant's own.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;
use skillgate_proto::skills::v1 as proto;
use skillgate_wire::{ListedSkill, Listing};
use tokio_util::sync::CancellationToken;
use tonic::Request;
use utoipa::ToSchema;

use super::{
    Shared,
    extract::{self, Body, Bytes, Path},
    grants::Published,
    present,
};
use crate::{auth::Authenticated, error::Error};

/// List a session's skills.
#[utoipa::path(get, path = "/session/{id}/skills", tag = "skills",
    responses((status = 200, description = "Those that loaded, and those that did not", body = Listing)))]
pub async fn list(
    State(gateway): Shared,
    who: Authenticated,
    Path(session_id): Path<String>,
) -> Result<Json<Listing>, Error> {
    let request = Request::new(proto::ListSkillsRequest { caller: who.caller(), session_id });
    Ok(Json(gateway.upstream.skills.list_skills(request).await?.into_inner().into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = InvokeSkill)]
pub struct Invoke {
    name: String,
    by: Invoker,
    /// If invoking it is an ask, put that to the approvers.
    #[serde(default)]
    wait: bool,
    /// The host fills these into the instructions. They never reach a rule.
    #[serde(default, rename = "arguments")]
    #[schema(value_type = Option<Value>)]
    _arguments: IgnoredAny,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Invoker {
    User,
    Model,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = InvokedSkill)]
pub struct Invoked {
    #[serde(flatten)]
    skill: ListedSkill,
    directory: Option<String>,
    instructions: String,
    front_matter: Value,
    #[serde(flatten)]
    published: Published,
    #[serde(skip_serializing_if = "Option::is_none")]
    child_session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    child_token: Option<String>,
}

/// Invoke a skill.
///
/// Its `allowed-tools` become grants of the session or, for a fork, the ceiling of a new child.
#[utoipa::path(post, path = "/session/{id}/skills/invoke", tag = "skills", request_body = Invoke,
    responses((status = 200, description = "The instructions, and what was granted", body = Invoked)))]
pub async fn invoke(
    State(gateway): Shared,
    who: Authenticated,
    Path(session_id): Path<String>,
    Body(body): Body<Invoke>,
) -> Result<Json<Invoked>, Error> {
    let by = match body.by {
        Invoker::User => proto::Invoker::User,
        Invoker::Model => proto::Invoker::Model,
    };
    let invoked = if body.wait {
        gateway.invoke_and_wait(&who, &session_id, &body.name, by, &CancellationToken::new()).await?
    } else {
        gateway.invoke(&who, &session_id, &body.name, by).await?
    };
    Ok(Json(Invoked {
        skill: invoked.skill.unwrap_or_default().into(),
        directory: present(invoked.directory),
        instructions: invoked.instructions,
        front_matter: serde_json::from_str(&invoked.front_matter_json).unwrap_or_default(),
        published: Published::new(invoked.grants, invoked.withheld),
        child_session_id: present(invoked.child_session_id),
        child_token: present(invoked.child_token),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = SkillUpload)]
struct Upload {
    content: String,
}

/// Store a skill of the tenant: the SKILL.md itself, or `{"content": …}`.
#[utoipa::path(put, path = "/skills/{name}", tag = "tenant",
    request_body(content((Upload = "application/json"), (String = "text/plain"))),
    responses((status = 200, description = "The skill as it loaded", body = ListedSkill)))]
pub async fn put(
    State(gateway): Shared,
    who: Authenticated,
    Path(name): Path<String>,
    Bytes(body): Bytes,
) -> Result<Json<ListedSkill>, Error> {
    // A manifest with settings never begins with a brace.
    let is_json = extract::without_mark(&body).trim_ascii_start().first().is_none_or(|first| *first == b'{');
    let content = if is_json { extract::parse::<Upload>(&body)?.content.into_bytes() } else { body };
    let request = Request::new(proto::PutTenantSkillRequest { caller: who.caller(), name, content });
    Ok(Json(gateway.upstream.skills.put_tenant_skill(request).await?.into_inner().skill.unwrap_or_default().into()))
}

/// Delete a skill of the tenant.
#[utoipa::path(delete, path = "/skills/{name}", tag = "tenant",
    responses((status = 204, description = "Deleted")))]
pub async fn delete(State(gateway): Shared, who: Authenticated, Path(name): Path<String>) -> Result<StatusCode, Error> {
    let request = Request::new(proto::DeleteTenantSkillRequest { caller: who.caller(), name });
    gateway.upstream.skills.delete_tenant_skill(request).await?;
    Ok(StatusCode::NO_CONTENT)
}
