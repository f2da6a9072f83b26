//! The list through which replicas tell each other the newest version of each tenant's rules.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use redis::{Script, cmd};
use skillgate_store::{Keys, Redis, Result, script};
use uuid::Uuid;

const TENANT_PREFIX: &str = "tenant:";

pub struct RuleVersions(pub Redis);

pub struct VersionList {
    /// Every change replaces it.
    pub serial: String,
    pub versions: HashMap<String, u64>,
    /// How long ago a replica last found the list gone.
    pub since_emptied: Duration,
    pub emptied_at: Option<u64>,
}

impl RuleVersions {
    pub async fn serial(&self) -> Result<Option<String>> {
        self.0
            .query(cmd("HGET").arg((Keys::RULE_VERSIONS, "serial")))
            .await
    }

    pub async fn is_restoring(&self) -> Result<bool> {
        self.0.query(cmd("EXISTS").arg(Keys::RESTORING)).await
    }

    pub async fn forget(&self, tenant: &str) -> Result<()> {
        let field = format!("{TENANT_PREFIX}{tenant}");
        self.0
            .query(cmd("HDEL").arg((Keys::RULE_VERSIONS, field)))
            .await
    }

    /// Raises the list to `newer`, and returns it. `has_seen` says that it was there before.
    pub async fn exchange(&self, newer: &[(String, u64)], has_seen: bool) -> Result<VersionList> {
        static EXCHANGE: LazyLock<Script> =
            LazyLock::new(|| script(&[include_str!("versions.lua")]));
        let mut call = EXCHANGE.key(Keys::RULE_VERSIONS);
        call.arg((Uuid::new_v4().to_string(), has_seen));
        for (tenant, version) in newer {
            call.arg((format!("{TENANT_PREFIX}{tenant}"), version));
        }
        let (millis, mut fields): (u64, HashMap<String, String>) = self.0.run(&call).await?;
        let version = |(field, version): (String, String)| {
            Some((
                field.strip_prefix(TENANT_PREFIX)?.to_owned(),
                version.parse().ok()?,
            ))
        };
        Ok(VersionList {
            serial: fields.remove("serial").unwrap_or_default(),
            emptied_at: fields.get("emptied").and_then(|millis| millis.parse().ok()),
            versions: fields.into_iter().filter_map(version).collect(),
            since_emptied: Duration::from_millis(millis),
        })
    }
}
