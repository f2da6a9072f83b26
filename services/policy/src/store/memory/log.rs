//! One tenant's decision log, in memory.

use std::collections::VecDeque;

use crate::{
    clock::millis,
    store::{LogPosition, Retention},
};

/// Oldest first.
#[derive(Default)]
pub(super) struct Log(VecDeque<(LogPosition, Vec<u8>)>);

impl Log {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn append(&mut self, records: &[Vec<u8>], now: u64, retention: &Retention) {
        for record in records {
            let position = match self.0.back() {
                // Positions keep growing even if the clock steps back.
                Some((last, _)) if last.millis >= now => LogPosition { sequence: last.sequence + 1, ..*last },
                _ => LogPosition { millis: now, sequence: 0 },
            };
            self.0.push_back((position, record.clone()));
        }
        let oldest = now.saturating_sub(millis(retention.log_age.at_least()));
        while self.0.len() as u64 > retention.log_entries || self.0.front().is_some_and(|(at, _)| at.millis < oldest) {
            self.0.pop_front();
        }
    }

    pub(super) fn read_after(&self, after: LogPosition, count: usize) -> Vec<(LogPosition, Vec<u8>)> {
        self.0.range(self.0.partition_point(|(at, _)| *at <= after)..).take(count).cloned().collect()
    }

    pub(super) fn read(&self, before: Option<LogPosition>, since: u64, count: usize) -> Vec<(LogPosition, Vec<u8>)> {
        let end = before.map_or(self.0.len(), |before| self.0.partition_point(|(at, _)| *at < before));
        self.0.range(..end).rev().take_while(|(at, _)| at.millis >= since).take(count).cloned().collect()
    }
}
