//! One tenant's sessions.

use rusqlite::{Result, params};

use super::{Rows, changed, signed};
use crate::store::{Change, Creation, Listed, NewSession, Stamp, Stamped};

/// How many expired sessions a new one clears away, beside any whose names it needs.
const SWEPT_AT_ONCE: u32 = 64;

/// A [`NewSession`] that can be sent to the store's thread.
pub struct Opening {
    id: String,
    instance: String,
    /// Ids and instances, nearest first.
    ancestors: Vec<(String, String)>,
    position: String,
    attachment: Option<String>,
    /// Separated by spaces, which no key holds.
    kept_keys: String,
    stored: Stamped,
}

impl From<&NewSession<'_>> for Opening {
    fn from(new: &NewSession<'_>) -> Self {
        let ancestors = new.ancestors.iter();
        Self {
            id: new.identity.id.to_owned(),
            instance: new.identity.instance.to_owned(),
            ancestors: ancestors
                .map(|it| (it.id.to_owned(), it.instance.to_owned()))
                .collect(),
            position: new.position.to_owned(),
            attachment: new.attachment.map(str::to_owned),
            kept_keys: new.kept_keys.join(" "),
            stored: new.stored.clone(),
        }
    }
}

/// Makes `family` the numbers of the session `?1`, and of its descendants that live at the time `?2`.
macro_rules! with_family {
    ($sql:literal) => {
        concat!(
            "WITH RECURSIVE family(number) AS (VALUES (?1) UNION ALL
               SELECT sessions.number FROM sessions JOIN family ON parent = family.number
                 WHERE +expires_at > ?2) ",
            $sql
        )
    };
}

impl Rows<'_> {
    /// How each of a session and its ancestors differs from the stamp that was seen.
    pub fn sessions_since(&self, seen: &[(Box<str>, Stamp)], renew: bool) -> Result<Vec<Change>> {
        let mut changes = Vec::with_capacity(seen.len());
        let mut first_expiry = None;
        for (id, seen) in seen {
            let found: Option<(i64, _, i64)> = self.sql.row(
                "SELECT number, stamp, expires_at FROM sessions
                   WHERE tenant = ? AND id = ? AND expires_at > ?",
                params![self.tenant, &**id, self.sql.now],
            )?;
            let Some((number, stamp, expires_at)) = found else {
                changes.push(Change::Gone);
                continue;
            };
            first_expiry = first_expiry.or(Some(expires_at));
            changes.push(match Stamp::from_bytes(stamp) {
                stamp if stamp == *seen => Change::Same,
                stamp => {
                    let sql = "SELECT body FROM sessions WHERE number = ?";
                    changed(stamp, self.sql.value(sql, [number])?)
                }
            });
        }
        let wanted = self.sql.after(self.retention.session.at_least());
        if renew && first_expiry.is_some_and(|at| at < wanted) && !changes.contains(&Change::Gone) {
            seen.iter().try_for_each(|(id, _)| self.renew(id))?;
        }
        Ok(changes)
    }

    pub fn session_size(&self, id: &str) -> Result<usize> {
        let sql = "SELECT length(body) FROM sessions WHERE tenant = ? AND id = ?";
        let size: Option<isize> = self.sql.value(sql, [self.tenant, id])?;
        Ok(size.unwrap_or(0).unsigned_abs())
    }

    pub fn swap_session(&self, id: &str, expected: Stamp, new: &Stamped) -> Result<bool> {
        let (stamp, expected) = (new.stamp.as_bytes(), expected.as_bytes());
        let swapped = self.sql.execute(
            "UPDATE sessions SET stamp = ?, body = ?
               WHERE tenant = ? AND id = ? AND stamp = ? AND expires_at > ?",
            params![stamp, &*new.body, self.tenant, id, expected, self.sql.now],
        )?;
        Ok(swapped > 0)
    }

    pub fn create(&self, new: &Opening, limit: usize) -> Result<Creation> {
        let Self { sql, tenant, .. } = self;
        sql.execute(
            "DELETE FROM sessions WHERE +expires_at <= ?1 AND number IN (
               SELECT number FROM sessions WHERE tenant = ?2 AND id = ?3
               UNION ALL SELECT number FROM sessions WHERE tenant = ?2 AND attachment = ?4
               UNION ALL SELECT * FROM (SELECT number FROM sessions WHERE expires_at <= ?1 LIMIT ?5))",
            params![sql.now, tenant, new.id, new.attachment, SWEPT_AT_ONCE],
        )?;
        let attached = "SELECT body FROM sessions WHERE tenant = ? AND attachment = ?";
        if let Some(body) = sql.value::<Vec<u8>>(attached, params![tenant, new.attachment])? {
            return Ok(Creation::Attached(body.into()));
        }
        let namesake = "SELECT 1 FROM sessions WHERE tenant = ? AND id = ?";
        if sql.value::<i64>(namesake, [*tenant, &new.id])?.is_some() {
            return Ok(Creation::IdTaken);
        }
        if self.has_at_least(signed(limit))? {
            return Ok(Creation::TenantFull);
        }
        let find = |(id, instance): &(String, String)| self.find(id, instance);
        let parent = match new.ancestors.first().map(find).transpose()? {
            Some(None) => return Ok(Creation::ParentGone),
            parent => parent.flatten(),
        };
        if let Some(root) = new.ancestors.last().map(find).transpose()?.flatten() {
            let descendants = sql.value(
                with_family!("SELECT count(*) - 1 FROM family"),
                [root, sql.now],
            )?;
            if descendants >= Some(signed(self.retention.descendants)) {
                return Ok(Creation::FamilyFull);
            }
        }
        sql.execute(
            "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?)",
            params![
                tenant,
                new.id,
                new.instance,
                new.stored.stamp.as_bytes(),
                parent,
                new.position,
                new.attachment,
                new.kept_keys,
                &*new.stored.body
            ],
        )?;
        let ancestors = new.ancestors.iter().map(|(id, _)| id);
        ancestors
            .chain([&new.id])
            .try_for_each(|id| self.renew(id))?;
        Ok(Creation::Created)
    }

    /// Returns the instances that were removed.
    pub fn close(&self, id: &str, instance: &str) -> Result<Vec<String>> {
        let removed: Vec<(String,)> = self.sql.rows(
            with_family!("DELETE FROM sessions WHERE number IN family RETURNING instance"),
            params![self.find(id, instance)?, self.sql.now],
        )?;
        Ok(removed.into_iter().map(|(instance,)| instance).collect())
    }

    pub fn list(&self, before: Option<&str>, count: usize) -> Result<Vec<Listed>> {
        // Every text sorts before a blob.
        let found: Vec<(String, Vec<u8>)> = self.sql.rows(
            "SELECT position, body FROM sessions
               WHERE tenant = ? AND position < coalesce(?, x'') AND +expires_at > ?
               ORDER BY position DESC LIMIT ?",
            params![self.tenant, before, self.sql.now, signed(count)],
        )?;
        let listed = |(position, body): (_, Vec<u8>)| Listed {
            position,
            body: Some(body.into()),
        };
        Ok(found.into_iter().map(listed).collect())
    }

    /// Counting takes time, so it is skipped while all tenants together cannot have that many.
    fn has_at_least(&self, count: i64) -> Result<bool> {
        let spread = "SELECT coalesce((SELECT max(number) FROM sessions)
                        - (SELECT min(number) FROM sessions) + 1, 0)";
        let exact = "SELECT count(*) FROM sessions WHERE tenant = ? AND +expires_at > ?";
        Ok(self.sql.value(spread, [])? >= Some(count)
            && self.sql.value(exact, params![self.tenant, self.sql.now])? >= Some(count))
    }

    fn find(&self, id: &str, instance: &str) -> Result<Option<i64>> {
        self.sql.value(
            "SELECT number FROM sessions
               WHERE tenant = ? AND id = ? AND instance = ? AND expires_at > ?",
            params![self.tenant, id, instance, self.sql.now],
        )
    }

    fn renew(&self, id: &str) -> Result<()> {
        let ttl = self.retention.session.renewed();
        let kept: Option<String> = self.sql.value(
            "UPDATE sessions SET expires_at = ? WHERE tenant = ? AND id = ? RETURNING kept_keys",
            params![self.sql.after(ttl), self.tenant, id],
        )?;
        let mut kept = kept.iter().flat_map(|keys| keys.split_whitespace());
        kept.try_for_each(|key| self.sql.renew(key, ttl).map(drop))
    }
}
