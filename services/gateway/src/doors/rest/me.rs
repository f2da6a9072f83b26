//! Who the caller's credential makes them.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use crate::auth::Authenticated;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Role {
    Agent,
    User,
    Admin,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Me {
    tenant: String,
    subject: String,
    role: Role,
    /// False if the gateway has no credential, so that every caller is its admin.
    credential_required: bool,
}

/// Say who the caller is.
#[utoipa::path(get, path = "/me", tag = "status",
    responses((status = 200, description = "What the credential stands for", body = Me)))]
pub async fn me(State(gateway): Shared, who: Authenticated) -> Json<Me> {
    let role = match who.role() {
        skillgate_wire::Role::Admin => Role::Admin,
        skillgate_wire::Role::User => Role::User,
        _ => Role::Agent,
    };
    let (tenant, subject) = (who.tenant().to_owned(), who.subject().to_owned());
    Json(Me { tenant, subject, role, credential_required: gateway.has_credentials() })
}
