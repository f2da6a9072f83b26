//! A session's events. The ring's key holds its head, and each member is an event under its id.

use std::{collections::BinaryHeap, time::Duration};

use rusqlite::{Result, params};
use serde::{Deserialize, Serialize};
use skillgate_store::Transaction;
use uuid::Uuid;

use super::Json;
use crate::live::store::{Head, PAGE_BYTES, PAGE_EVENTS, Page, Retention};

/// Stored data: members may be added, but never renamed.
#[derive(Serialize, Deserialize)]
struct Ring {
    epoch: String,
    first: i64,
    last: i64,
    bytes: usize,
    sealed: Option<String>,
    conversation: Option<String>,
}

impl Ring {
    fn load(sql: &Transaction<'_>, key: &str) -> Result<Option<Self>> {
        Ok(sql.get(key)?.map(|Json(ring)| ring))
    }

    /// Starts the ring if there is none, and renews it unless it is sealed.
    fn open(sql: &Transaction<'_>, key: &str, retention: &Retention) -> Result<Self> {
        let ring = Self::load(sql, key)?.unwrap_or_else(|| Self {
            epoch: Uuid::new_v4().to_string(),
            first: 1,
            last: 0,
            bytes: 0,
            sealed: None,
            conversation: None,
        });
        if ring.sealed.is_none() {
            sql.put(key, Json(&ring), retention.session.renewed())?;
        }
        Ok(ring)
    }

    fn drop_oldest(&mut self, sql: &Transaction<'_>, key: &str) -> Result<()> {
        let dropped: Option<isize> = sql.value(
            "DELETE FROM members WHERE key = ? AND name = ? RETURNING octet_length(value)",
            params![key, self.first],
        )?;
        self.bytes = self
            .bytes
            .saturating_sub(dropped.unwrap_or(0).unsigned_abs());
        self.first += 1;
        Ok(())
    }

    fn head(self) -> Head {
        Head {
            epoch: self.epoch,
            first: self.first.cast_unsigned(),
            last: self.last.cast_unsigned(),
            sealed: self.sealed,
        }
    }
}

pub fn head(sql: &Transaction<'_>, key: &str, retention: &Retention) -> Result<Head> {
    Ring::open(sql, key, retention).map(Ring::head)
}

pub fn conversation(sql: &Transaction<'_>, key: &str) -> Result<Option<String>> {
    Ok(Ring::load(sql, key)?.and_then(|ring| ring.conversation))
}

pub fn set_conversation(sql: &Transaction<'_>, key: &str, id: String) -> Result<()> {
    let Some(mut ring) = Ring::load(sql, key)? else {
        return Ok(());
    };
    ring.conversation = Some(id);
    sql.execute(
        "UPDATE keys SET value = ? WHERE key = ?",
        params![Json(&ring), key],
    )
    .map(drop)
}

pub fn append(
    sql: &Transaction<'_>,
    key: &str,
    event: &str,
    retention: &Retention,
) -> Result<Option<u64>> {
    let mut ring = Ring::open(sql, key, retention)?;
    if ring.sealed.is_some() {
        return Ok(None);
    }
    ring.last += 1;
    ring.bytes += event.len();
    sql.put_member(key, ring.last, event)?;
    while ring.first < ring.last
        && (ring.last.abs_diff(ring.first) >= retention.events
            || ring.bytes > retention.event_bytes)
    {
        ring.drop_oldest(sql, key)?;
    }
    sql.put(key, Json(&ring), retention.session.renewed())?;
    Ok(Some(ring.last.cast_unsigned()))
}

/// Frees `wanted` bytes from the rings whose keys begin with `prefix`, by taking up to half of
/// whichever is largest.
pub fn give_way(sql: &Transaction<'_>, prefix: &str, wanted: u64) -> Result<()> {
    // No key holds a character above `~`.
    let mut largest: BinaryHeap<(i64, String)> = sql
        .rows(
            "SELECT value ->> 'bytes', key FROM keys
               WHERE key BETWEEN ?1 AND ?1 || '~' AND +expires_at > ?2",
            params![prefix, sql.now],
        )?
        .into();
    let mut wanted = wanted as usize;
    while wanted > 0
        && let Some((1.., key)) = largest.pop()
        && let Some(mut ring) = Ring::load(sql, &key)?
    {
        let before = ring.bytes;
        while ring.first <= ring.last && ring.bytes > before.saturating_sub(wanted).max(before / 2)
        {
            ring.drop_oldest(sql, &key)?;
        }
        sql.execute(
            "UPDATE keys SET value = ? WHERE key = ?",
            params![Json(&ring), key],
        )?;
        wanted = wanted.saturating_sub(before - ring.bytes);
        largest.extend((ring.first <= ring.last).then_some((ring.bytes as i64, key)));
    }
    Ok(())
}

pub fn read(sql: &Transaction<'_>, key: &str, after: u64) -> Result<Option<Page>> {
    let Some(ring) = Ring::load(sql, key)? else {
        return Ok(None);
    };
    let (mut count, mut bytes) = (0, 0);
    let fits = |(event,): &(String,)| {
        let fits = count < PAGE_EVENTS && bytes < PAGE_BYTES;
        (count, bytes) = (count + 1, bytes + event.len());
        fits
    };
    let events = sql.rows_while(
        "SELECT value FROM members WHERE key = ? AND name > ? ORDER BY name",
        params![key, i64::try_from(after).unwrap_or(i64::MAX)],
        fits,
    )?;
    Ok(Some(Page {
        head: ring.head(),
        events: events.into_iter().map(|(event,)| event).collect(),
    }))
}

pub fn seal(sql: &Transaction<'_>, key: &str, reason: String, linger: Duration) -> Result<()> {
    match Ring::load(sql, key)?.filter(|ring| ring.sealed.is_none()) {
        Some(ring) => {
            let sealed = Some(reason);
            sql.put(key, Json(Ring { sealed, ..ring }), linger)
        }
        None => Ok(()),
    }
}
