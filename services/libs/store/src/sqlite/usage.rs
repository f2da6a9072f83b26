//! Holds each tenant to its quota. Adding up its rows takes time, so that is done only after it has
//! written a sixteenth of a share, by which it may therefore pass the share.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::params;

use super::{Access, Runner, Sqlite, Transaction};
use crate::{Keys, Quotas, Result};

/// A tenant that is over its share is measured again after this, in case it has freed some.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Share {
    State,
    Events,
}

#[derive(Default)]
pub struct Usage {
    pub quotas: Quotas,
    meters: Mutex<HashMap<(String, Share), Meter>>,
}

#[derive(Default)]
struct Meter {
    measured: u64,
    measured_at: Option<Instant>,
    written_since: u64,
}

impl Sqlite {
    /// By how much the tenant would be over a share once it has written `bytes`.
    pub async fn excess(&self, tenant: &str, share: Share, bytes: usize) -> Result<u64> {
        let (quota, bytes) = (self.quotas().of(tenant), bytes as u64);
        let room = match share {
            Share::State => quota.state(),
            Share::Events => quota.events(),
        };
        let name = (tenant.to_owned(), share);
        {
            let mut meters = self.usage.meters.lock();
            let meter = meters.entry(name.clone()).or_default();
            let excess = (meter.measured + bytes).saturating_sub(room);
            if excess > 0 && meter.measured_at.is_some_and(|at| at.elapsed() < PAUSE) {
                return Ok(excess);
            }
            meter.written_since += bytes;
            // A command is spared the first measuring, since it writes little and must be quick.
            let is_known = meter.measured_at.is_some() || matches!(self.runner, Runner::Caller(_));
            if excess == 0 && is_known && meter.written_since < room / 16 {
                return Ok(0);
            }
        }
        let tenant = name.0.clone();
        let measuring = self.run(Access::Read, move |sql| measure(sql, &tenant, share));
        let measured = measuring.await?;
        let meter = Meter {
            measured,
            measured_at: Some(Instant::now()),
            written_since: bytes,
        };
        self.usage.meters.lock().insert(name, meter);
        Ok((measured + bytes).saturating_sub(room))
    }

    /// Fails if `bytes` more of state would take the tenant past its share.
    pub async fn admit(&self, tenant: &str, bytes: usize) -> Result<()> {
        match self.excess(tenant, Share::State, bytes).await? {
            0 => Ok(()),
            _ => Err(self.quotas().of(tenant).exceeded()),
        }
    }

    /// Makes the next [`Self::excess`] start afresh, after its excess was removed.
    pub fn forget_usage(&self, tenant: &str, share: Share) {
        self.usage.meters.lock().remove(&(tenant.to_owned(), share));
    }
}

fn measure(sql: &Transaction<'_>, tenant: &str, share: Share) -> rusqlite::Result<u64> {
    let keys = Keys::of(tenant);
    let sum = |query, params: &[&dyn rusqlite::ToSql]| {
        let bytes = sql.value::<Option<i64>>(query, params)?;
        rusqlite::Result::Ok(bytes.flatten().unwrap_or(0).cast_unsigned())
    };
    // No key holds a character above `~`.
    let rings = keys.event_head("");
    if share == Share::Events {
        return sum(
            "SELECT sum(value ->> 'bytes') FROM keys
               WHERE key BETWEEN ?1 AND ?1 || '~' AND +expires_at > ?2",
            params![rings, sql.now],
        );
    }
    let of_keys = sum(
        "SELECT sum(3 * length(key) + octet_length(value) + (
             SELECT coalesce(sum(octet_length(name) + octet_length(members.value)), 0)
               FROM members WHERE members.key = keys.key))
           FROM keys WHERE key BETWEEN ?1 AND ?1 || '~' AND key NOT BETWEEN ?2 AND ?2 || '~'
             AND +expires_at > ?3",
        params![keys.prefix(), rings, sql.now],
    )?;
    let of_sessions = sum(
        "SELECT sum(length(body) + length(kept_keys)) FROM sessions
           WHERE tenant = ? AND +expires_at > ?",
        params![tenant, sql.now],
    )?;
    let of_rules = sum(
        "SELECT length(body) FROM tenants WHERE name = ?",
        params![tenant],
    )?;
    Ok(of_keys + of_sessions + of_rules)
}
