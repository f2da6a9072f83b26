//! One tenant's logs.

use rusqlite::{Result, params, types::Value};
use skillgate_store::{Keys, Log};
use skillgate_wire::clock::millis;

use super::{Rows, signed};
use crate::store::{CHECKS, Extent, LogEntry, LogPosition, Receipt, Records};

/// A log is trimmed once for so many records or bytes, which spares most checks the work.
const TRIMMED_EVERY: i64 = 64;
const TRIMMED_EVERY_BYTES: i64 = 64 << 10;

/// [`Records`] that can be sent to the store's thread.
pub struct Appending {
    bodies: Vec<Vec<u8>>,
    copy_to: Option<Log>,
    are_checks: bool,
    receipt: Option<Receipt>,
}

impl From<Records<'_>> for Appending {
    fn from(records: Records<'_>) -> Self {
        Self {
            bodies: records.bodies.to_vec(),
            copy_to: records.copy_to,
            are_checks: records.are_checks,
            receipt: records.receipt.cloned(),
        }
    }
}

impl Rows<'_> {
    /// Returns the text of an earlier receipt, if there is one, and then appends nothing.
    pub fn append_once(&self, records: &Appending) -> Result<Option<String>> {
        if let Some(receipt) = &records.receipt {
            let key = Keys::of(self.tenant).receipt(&receipt.request_id);
            if let Some(earlier) = self.sql.get(&key)? {
                return Ok(Some(earlier));
            }
            self.sql.put(&key, &receipt.text, receipt.lifetime)?;
        }
        if records.are_checks && !records.bodies.is_empty() {
            self.add_usage(CHECKS, records.bodies.len() as u64)?;
        }
        self.append(records).map(|()| None)
    }

    pub fn append(&self, records: &Appending) -> Result<()> {
        if records.bodies.is_empty() {
            return Ok(());
        }
        let (last_at, last, bytes) = self.newest(Log::Main)?;
        // Positions keep growing even if the clock steps back.
        let at = self.sql.now.max(last_at);
        self.add(Log::Main, (at, last), bytes, &records.bodies)?;
        let Some(copy) = records.copy_to else {
            return Ok(());
        };
        let (.., bytes) = self.newest(copy)?;
        self.add(copy, (at, last), bytes, &records.bodies)
    }

    /// What the log's rows have as `tenant`.
    pub fn name(&self, log: Log) -> Value {
        if log == Log::Main {
            return Value::Text(self.tenant.to_owned());
        }
        let [stream, _] = Keys::of(self.tenant).log(log);
        Value::Blob(stream.into_bytes())
    }

    fn newest(&self, log: Log) -> Result<(i64, i64, i64)> {
        let found = self.sql.row(
            "SELECT millis, sequence, bytes FROM log WHERE tenant = ?
               ORDER BY millis DESC, sequence DESC LIMIT 1",
            [self.name(log)],
        )?;
        Ok(found.unwrap_or_default())
    }

    fn add(
        &self,
        log: Log,
        (at, last): (i64, i64),
        before: i64,
        records: &[Vec<u8>],
    ) -> Result<()> {
        let (name, mut sequence, mut bytes) = (self.name(log), last, before);
        for record in records {
            sequence += 1;
            bytes += signed(record.len());
            let sql = "INSERT INTO log VALUES (?, ?, ?, ?, ?)";
            self.sql
                .execute(sql, params![name, at, sequence, bytes, record])?;
        }
        if sequence / TRIMMED_EVERY > last / TRIMMED_EVERY
            || bytes / TRIMMED_EVERY_BYTES > before / TRIMMED_EVERY_BYTES
        {
            self.trim(log, sequence, bytes)?;
        }
        Ok(())
    }

    /// Deletes what lies before the oldest record that is within all three bounds.
    fn trim(&self, log: Log, sequence: i64, bytes: i64) -> Result<()> {
        let entries = self.retention.log_entries;
        let age = millis(self.retention.log_age.at_least());
        let length = if log == Log::Main {
            self.retention.log_length()
        } else {
            u64::MAX
        };
        self.sql.execute(
            "DELETE FROM log WHERE tenant = ?1 AND (millis, sequence) < (
               SELECT millis, sequence FROM log
                 WHERE tenant = ?1 AND millis >= ?2 AND sequence > ?3 AND bytes > ?4
                 ORDER BY millis, sequence LIMIT 1)",
            params![
                self.name(log),
                self.sql.now.saturating_sub_unsigned(age),
                sequence.saturating_sub_unsigned(length),
                bytes.saturating_sub_unsigned(self.quota.log(log, entries))
            ],
        )?;
        Ok(())
    }

    pub fn extent(&self, log: Log) -> Result<Extent> {
        let oldest: Option<(i64, bool)> = self.sql.row(
            "SELECT millis, bytes > length(body) FROM log WHERE tenant = ?
               ORDER BY millis, sequence LIMIT 1",
            [self.name(log)],
        )?;
        Ok(Extent {
            oldest: oldest.map(|(millis, _)| millis.cast_unsigned()),
            has_dropped: oldest.is_some_and(|(_, has_dropped)| has_dropped),
            copied_since: None,
        })
    }

    pub fn read_after(&self, log: Log, after: LogPosition, count: usize) -> Result<Vec<LogEntry>> {
        let (millis, sequence) = (signed(after.millis), signed(after.sequence));
        let found = self.sql.rows(
            "SELECT millis, sequence, body FROM log WHERE tenant = ? AND (millis, sequence) > (?, ?)
               ORDER BY millis, sequence LIMIT ?",
            params![self.name(log), millis, sequence, signed(count)],
        )?;
        Ok(found.into_iter().map(entry).collect())
    }

    pub fn read_before(
        &self,
        log: Log,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        let (millis, sequence) = before.map_or((i64::MAX, 0), |before| {
            (signed(before.millis), signed(before.sequence))
        });
        let found = self.sql.rows(
            "SELECT millis, sequence, body FROM log
               WHERE tenant = ? AND (millis, sequence) < (?, ?) AND millis >= ?
               ORDER BY millis DESC, sequence DESC LIMIT ?",
            params![
                self.name(log),
                millis,
                sequence,
                signed(since),
                signed(count)
            ],
        )?;
        Ok(found.into_iter().map(entry).collect())
    }
}

fn entry((millis, sequence, body): (i64, i64, Vec<u8>)) -> LogEntry {
    let position = LogPosition {
        millis: millis.cast_unsigned(),
        sequence: sequence.cast_unsigned(),
    };
    (position, body)
}
