//! The registry and usage on Redis.

use std::{collections::HashMap, sync::LazyLock};

use async_trait::async_trait;
use redis::{Script, cmd};
use skillgate_store::{Keys, Result, script};
use skillgate_wire::clock::millis;
use uuid::Uuid;

use super::{RedisStore, RuleVersions};
use crate::store::{
    Counter, OperatorStore, Registry,
    operator::{REVISION, USAGE_RECEIPT},
};

static SWAP: LazyLock<Script> = LazyLock::new(|| script(&[include_str!("registry.lua")]));
static ADD: LazyLock<Script> = LazyLock::new(|| script(&[include_str!("add_usage.lua")]));

#[async_trait]
impl OperatorStore for RedisStore {
    async fn registry_revision(&self) -> Result<String> {
        let revision: Option<_> = self
            .redis
            .query(cmd("HGET").arg((Keys::REGISTRY, REVISION)))
            .await?;
        Ok(revision.unwrap_or_default())
    }

    async fn registry(&self) -> Result<Registry> {
        self.redis
            .query(cmd("HGETALL").arg(Keys::REGISTRY))
            .await
            .map(Registry::of)
    }

    async fn swap_registry(
        &self,
        expected: &str,
        set: (&str, &[u8]),
        remove: &str,
    ) -> Result<bool> {
        let mut call = SWAP.key(Keys::REGISTRY);
        call.arg((REVISION, expected, Uuid::new_v4().to_string()))
            .arg(set)
            .arg(remove);
        self.redis.run_replicated(&call).await
    }

    async fn add_usage(
        &self,
        tenant: &str,
        request_id: &str,
        counts: &[(&str, u64)],
    ) -> Result<()> {
        let keys = Keys::of(tenant);
        let mut call = ADD.key(keys.daily_usage());
        call.key(keys.receipt(request_id))
            .arg(millis(USAGE_RECEIPT))
            .arg(counts);
        self.redis.run(&call).await
    }

    async fn usage(&self, tenant: &str) -> Result<Vec<Counter>> {
        let key = Keys::of(tenant).daily_usage();
        let fields: HashMap<String, i64> = self.redis.query(cmd("HGETALL").arg(key)).await?;
        Ok(fields.into_iter().filter_map(Counter::of).collect())
    }

    async fn tenants_with_usage(&self) -> Result<Vec<String>> {
        self.redis.tenants_with(Keys::daily_usage).await
    }

    async fn purge(&self, tenant: &str) -> Result<()> {
        let keys = Keys::of(tenant);
        let mut found = self.redis.keys(&format!("{}*", keys.prefix())).await?;
        // The tenant's own key says that it is suspended, so it goes last.
        let last = found.take(&keys.tenant());
        self.redis.delete(found).await?;
        self.redis.delete(last.into_iter().collect()).await?;
        RuleVersions(self.redis.clone()).forget(tenant).await
    }
}
