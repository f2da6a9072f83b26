//! One tenant's decision log, in memory.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use skillgate_wire::clock::millis;

use crate::store::{LogEntry, LogPosition, Retention};

/// Records share blocks of this size. Separate allocations would fragment the heap, and cost every
/// check cache misses.
const BLOCK_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Log {
    /// Oldest first.
    entries: VecDeque<(LogPosition, Bytes)>,
    /// The unused end of the newest block.
    room: BytesMut,
}

impl Log {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn append(&mut self, records: &[Vec<u8>], now: u64, retention: &Retention) {
        for record in records {
            let position = match self.entries.back() {
                // Positions keep growing even if the clock steps back.
                Some((last, _)) if last.millis >= now => LogPosition {
                    sequence: last.sequence + 1,
                    ..*last
                },
                _ => LogPosition {
                    millis: now,
                    sequence: 0,
                },
            };
            if self.room.capacity() < record.len() {
                self.room = BytesMut::with_capacity(record.len().max(BLOCK_BYTES));
            }
            self.room.extend_from_slice(record);
            self.entries
                .push_back((position, self.room.split().freeze()));
        }
        let oldest = now.saturating_sub(millis(retention.log_age.at_least()));
        while self.entries.len() as u64 > retention.log_entries
            || self
                .entries
                .front()
                .is_some_and(|(at, _)| at.millis < oldest)
        {
            self.entries.pop_front();
        }
    }

    pub fn read_after(&self, after: LogPosition, count: usize) -> Vec<LogEntry> {
        self.entries
            .range(self.entries.partition_point(|(at, _)| *at <= after)..)
            .take(count)
            .map(copied)
            .collect()
    }

    pub fn read(&self, before: Option<LogPosition>, since: u64, count: usize) -> Vec<LogEntry> {
        let end = before.map_or(self.entries.len(), |before| {
            self.entries.partition_point(|(at, _)| *at < before)
        });
        self.entries
            .range(..end)
            .rev()
            .take_while(|(at, _)| at.millis >= since)
            .take(count)
            .map(copied)
            .collect()
    }
}

fn copied((position, record): &(LogPosition, Bytes)) -> LogEntry {
    (*position, record.to_vec())
}
