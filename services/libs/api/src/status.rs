//! What a gateway says of itself and of its caller.

use serde_json::Value;

/// The counts come only with `?deep=1`.
#[apply(model!)]
#[derive(Default)]
pub struct Health {
    /// Always `ok`.
    pub status: String,
    pub sessions: Option<usize>,
    pub has_more_sessions: Option<bool>,
    pub active_prompts: Option<usize>,
    pub pending_permissions: Option<usize>,
}

/// In the form of Qwen Code's daemon.
#[apply(model!)]
pub struct Capabilities {
    pub v: u8,
    #[schema(value_type = Object)]
    pub protocol_versions: Value,
    pub skillgate_version: String,
    pub mode: String,
    /// The features that this configuration enables.
    pub features: Vec<String>,
    pub model_services: Vec<String>,
    #[serialize_always]
    pub workspace_cwd: Option<String>,
    #[schema(value_type = Object)]
    pub policy: Value,
    #[schema(value_type = Object)]
    pub limits: Value,
    pub transports: Vec<String>,
}

#[apply(model!)]
pub enum Role {
    Agent,
    User,
    Admin,
}

#[apply(model!)]
pub struct Me {
    pub tenant: String,
    pub subject: String,
    pub role: Role,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// False if the gateway has no credential, so that every caller is its admin.
    pub credential_required: bool,
}

/// OAuth's protected-resource metadata, of RFC 9728.
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct ProtectedResource {
    /// The gateway's origin. It is one resource for all sessions, so that one audience covers them.
    pub resource: String,
    /// The `oidc` issuer.
    pub authorization_servers: Vec<String>,
    pub bearer_methods_supported: Vec<String>,
    pub skillgate_login: LoginSettings,
}

/// What `skillgate login` and the console send to the issuer.
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct LoginSettings {
    pub client_id: String,
    /// The console's client, if it is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub console_client_id: Option<String>,
    /// If there is none, the client chooses.
    pub scopes: Vec<String>,
    pub parameters: std::collections::BTreeMap<String, String>,
}
