//! One tenant's decision log.

use rusqlite::{Result, params};
use skillgate_wire::clock::millis;

use super::{Rows, signed};
use crate::store::{LogEntry, LogPosition};

/// The log is trimmed once for so many records, which spares most checks the work.
const TRIMMED_EVERY: i64 = 64;
/// The log's size is bounded too, as if each of its `log_entries` records had this many bytes.
const BYTES_A_RECORD: u64 = 2 << 10;
/// Room for a few of the largest records, however small `log_entries` is.
const LEAST_BYTES: u64 = 16 << 20;

impl Rows<'_> {
    pub fn append(&self, records: &[Vec<u8>]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let last: Option<(i64, i64, i64)> = self.sql.row(
            "SELECT millis, sequence, bytes FROM log WHERE tenant = ?
               ORDER BY millis DESC, sequence DESC LIMIT 1",
            [self.tenant],
        )?;
        let (last_at, first, mut bytes) = last.unwrap_or_default();
        // Positions keep growing even if the clock steps back.
        let at = self.sql.now.max(last_at);
        let mut sequence = first;
        for record in records {
            sequence += 1;
            bytes += signed(record.len());
            let sql = "INSERT INTO log VALUES (?, ?, ?, ?, ?)";
            self.sql
                .execute(sql, params![self.tenant, at, sequence, bytes, record])?;
        }
        if sequence / TRIMMED_EVERY > first / TRIMMED_EVERY {
            self.trim(sequence, bytes)?;
        }
        Ok(())
    }

    /// Deletes what lies before the oldest record that is within all three bounds.
    fn trim(&self, sequence: i64, bytes: i64) -> Result<()> {
        let entries = self.retention.log_entries;
        let age = millis(self.retention.log_age.at_least());
        let room = entries.saturating_mul(BYTES_A_RECORD).max(LEAST_BYTES);
        self.sql.execute(
            "DELETE FROM log WHERE tenant = ?1 AND (millis, sequence) < (
               SELECT millis, sequence FROM log
                 WHERE tenant = ?1 AND millis >= ?2 AND sequence > ?3 AND bytes > ?4
                 ORDER BY millis, sequence LIMIT 1)",
            params![
                self.tenant,
                self.sql.now.saturating_sub_unsigned(age),
                sequence.saturating_sub_unsigned(entries),
                bytes.saturating_sub_unsigned(room)
            ],
        )?;
        Ok(())
    }

    pub fn read_after(&self, after: LogPosition, count: usize) -> Result<Vec<LogEntry>> {
        let (millis, sequence) = (signed(after.millis), signed(after.sequence));
        let found = self.sql.rows(
            "SELECT millis, sequence, body FROM log WHERE tenant = ? AND (millis, sequence) > (?, ?)
               ORDER BY millis, sequence LIMIT ?",
            params![self.tenant, millis, sequence, signed(count)],
        )?;
        Ok(found.into_iter().map(entry).collect())
    }

    pub fn read_before(
        &self,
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
            params![self.tenant, millis, sequence, signed(since), signed(count)],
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
