//! What a store can do in one transaction: run SQL, and keep values that expire.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params, types::FromSql};
use skillgate_wire::clock::millis;

/// How many expired keys a new one clears away, so that no single write does much.
const SWEPT_AT_ONCE: u32 = 8;

pub struct Transaction<'a> {
    pub(super) connection: &'a Connection,
    /// Milliseconds since 1970.
    pub now: i64,
}

impl Transaction<'_> {
    /// Returns how many rows it changed.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.connection.prepare_cached(sql)?.execute(params)
    }

    /// The first row, if there is one.
    pub fn row<T>(&self, sql: &str, params: impl Params) -> Result<Option<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        let mut statement = self.connection.prepare_cached(sql)?;
        statement.query_row(params, |row| row.try_into()).optional()
    }

    /// The first column of the first row, if there is one.
    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.row(sql, params)?.map(|(value,)| value))
    }

    pub fn rows<T>(&self, sql: &str, params: impl Params) -> Result<Vec<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        self.rows_while(sql, params, |_| true)
    }

    /// The rows before the first that `wanted` refuses.
    pub fn rows_while<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<Vec<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map(params, |row| row.try_into())?;
        rows.take_while(|row| row.as_ref().map_or(true, &mut wanted))
            .collect()
    }

    /// The time at which `ttl` will have passed.
    pub fn after(&self, ttl: Duration) -> i64 {
        self.now.saturating_add_unsigned(millis(ttl))
    }

    /// The value of a key that has not expired.
    pub fn get<T: FromSql>(&self, key: &str) -> Result<Option<T>> {
        let sql = "SELECT value FROM keys WHERE key = ? AND expires_at > ?";
        self.value(sql, params![key, self.now])
    }

    /// Sets a key's value and its time to live. Its members stay, unless it had expired.
    pub fn put(&self, key: &str, value: impl rusqlite::ToSql, ttl: Duration) -> Result<()> {
        let update = "UPDATE keys SET value = ?, expires_at = ? WHERE key = ? AND expires_at > ?";
        if self.execute(update, params![value, self.after(ttl), key, self.now])? > 0 {
            return Ok(());
        }
        self.execute(
            "DELETE FROM keys WHERE key = ?
               OR key IN (SELECT key FROM keys WHERE expires_at <= ? LIMIT ?)",
            params![key, self.now, SWEPT_AT_ONCE],
        )?;
        let insert = "INSERT INTO keys VALUES (?, ?, ?)";
        self.execute(insert, params![key, self.after(ttl), value])
            .map(drop)
    }

    /// Sets the time to live of a key that has not expired, and says whether there is one.
    pub fn renew(&self, key: &str, ttl: Duration) -> Result<bool> {
        let sql = "UPDATE keys SET expires_at = ? WHERE key = ? AND expires_at > ?";
        Ok(self.execute(sql, params![self.after(ttl), key, self.now])? > 0)
    }

    /// Removes a key and its members.
    pub fn delete(&self, key: &str) -> Result<()> {
        self.execute("DELETE FROM keys WHERE key = ?", [key])
            .map(drop)
    }

    /// Adds or replaces a member of a key that exists.
    pub fn put_member(
        &self,
        key: &str,
        name: impl rusqlite::ToSql,
        value: impl rusqlite::ToSql,
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO members VALUES (?, ?, ?)";
        self.execute(sql, params![key, name, value]).map(drop)
    }

    /// Whether the key had not expired, and had that member.
    pub fn delete_member(&self, key: &str, name: &str) -> Result<bool> {
        let sql = "DELETE FROM members WHERE name = ?
                     AND key = (SELECT key FROM keys WHERE key = ? AND expires_at > ?)";
        Ok(self.execute(sql, params![name, key, self.now])? > 0)
    }

    /// The members of a key that has not expired, in the order of their names.
    pub fn members<T: FromSql>(&self, key: &str) -> Result<Vec<(String, T)>> {
        self.rows(
            "SELECT name, members.value FROM members JOIN keys USING (key)
               WHERE key = ? AND expires_at > ? ORDER BY name",
            params![key, self.now],
        )
    }
}
