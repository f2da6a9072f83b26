//! The registry and usage on SQLite.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::params;
use skillgate_store::{Access, Keys, Log, Result};
use skillgate_wire::clock::DAY_MILLIS;
use uuid::Uuid;

use super::{Rows, SqliteStore, signed};
use crate::store::{
    Counter, OperatorStore, Registry,
    operator::{REVISION, USAGE_RECEIPT},
};

const READ_REVISION: &str = "SELECT CAST(value AS TEXT) FROM members WHERE key = ? AND name = ?";

impl Rows<'_> {
    pub fn add_usage(&self, name: &str, count: u64) -> rusqlite::Result<()> {
        let key = Keys::of(self.tenant).daily_usage();
        let field = format!("{}:{name}", self.sql.now.cast_unsigned() / DAY_MILLIS);
        let add = "UPDATE members SET value = value + ? WHERE key = ? AND name = ?";
        if self.sql.execute(add, params![signed(count), key, field])? == 0 {
            self.sql.put(&key, "", Duration::MAX)?;
            self.sql.put_member(&key, field, signed(count))?;
        }
        Ok(())
    }
}

#[async_trait]
impl OperatorStore for SqliteStore {
    async fn registry_revision(&self) -> Result<String> {
        let found = self.sqlite.run(Access::Read, |sql| {
            sql.value(READ_REVISION, [Keys::REGISTRY, REVISION])
        });
        Ok(found.await?.unwrap_or_default())
    }

    async fn registry(&self) -> Result<Registry> {
        let entries = self
            .sqlite
            .run(Access::Read, |sql| sql.members(Keys::REGISTRY));
        Ok(Registry::of(entries.await?.into_iter().collect()))
    }

    async fn swap_registry(
        &self,
        expected: &str,
        set: (&str, &[u8]),
        remove: &str,
    ) -> Result<bool> {
        let (expected, remove) = (expected.to_owned(), remove.to_owned());
        let (name, value) = (set.0.to_owned(), set.1.to_vec());
        let swap = self.sqlite.run(Access::Durable, move |sql| {
            let revision: Option<String> = sql.value(READ_REVISION, [Keys::REGISTRY, REVISION])?;
            let holds = revision.unwrap_or_default() == expected;
            if holds {
                sql.put(Keys::REGISTRY, "", Duration::MAX)?;
                sql.delete_member(Keys::REGISTRY, &remove)?;
                sql.put_member(Keys::REGISTRY, name, value)?;
                sql.put_member(
                    Keys::REGISTRY,
                    REVISION,
                    Uuid::new_v4().to_string().into_bytes(),
                )?;
            }
            Ok(holds)
        });
        swap.await
    }

    async fn add_usage(
        &self,
        tenant: &str,
        request_id: &str,
        counts: &[(&str, u64)],
    ) -> Result<()> {
        let receipt = Keys::of(tenant).receipt(request_id);
        let counts = Vec::from_iter(counts.iter().map(|&(name, count)| (name.to_owned(), count)));
        self.run(Access::Write, tenant, move |rows| {
            if rows.sql.get::<String>(&receipt)?.is_some() {
                return Ok(());
            }
            rows.sql.put(&receipt, "", USAGE_RECEIPT)?;
            counts
                .iter()
                .try_for_each(|(name, count)| rows.add_usage(name, *count))
        })
        .await
    }

    async fn usage(&self, tenant: &str) -> Result<Vec<Counter>> {
        let key = Keys::of(tenant).daily_usage();
        let fields = self.sqlite.run(Access::Read, move |sql| sql.members(&key));
        Ok(fields.await?.into_iter().filter_map(Counter::of).collect())
    }

    async fn tenants_with_usage(&self) -> Result<Vec<String>> {
        let find = "SELECT key FROM keys WHERE key GLOB ?";
        let keys = self.sqlite.run(Access::Read, |sql| {
            sql.rows(find, [Keys::any().daily_usage()])
        });
        let tenant = |(key,): (String,)| Keys::tenant_of(&key);
        Ok(keys.await?.into_iter().filter_map(tenant).collect())
    }

    async fn purge(&self, tenant: &str) -> Result<()> {
        let keys = format!("{}*", Keys::of(tenant).prefix());
        self.run(Access::Durable, tenant, move |rows| {
            for log in Log::ALL {
                rows.sql
                    .execute("DELETE FROM log WHERE tenant = ?", [rows.name(log)])?;
            }
            rows.sql
                .execute("DELETE FROM keys WHERE key GLOB ?", [keys])?;
            rows.sql
                .execute("DELETE FROM sessions WHERE tenant = ?", [rows.tenant])?;
            rows.sql
                .execute("DELETE FROM tenants WHERE name = ?", [rows.tenant])
                .map(drop)
        })
        .await
    }
}
