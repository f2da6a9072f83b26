//! Reads a tenant's logs as one, a piece at a time.

use skillgate_store::{Log, Result};

use crate::{
    limits,
    store::{Extent, LogEntry, LogPosition, PolicyStore},
};

/// The store answers other tenants only between pieces, so a piece should be about this size.
const PIECE_BYTES: usize = 256 << 10;
const FIRST_PIECE_RECORDS: usize = 25;

pub struct Scan<'a> {
    store: &'a dyn PolicyStore,
    tenant: &'a str,
    count: usize,
}

/// Entries in order, and whether they are the last.
type Piece = (Vec<LogEntry>, bool);

impl<'a> Scan<'a> {
    pub fn new(store: &'a dyn PolicyStore, tenant: &'a str) -> Self {
        Self {
            store,
            tenant,
            count: FIRST_PIECE_RECORDS,
        }
    }

    /// Oldest first.
    pub async fn after(&mut self, after: LogPosition) -> Result<Piece> {
        let mut entries = Vec::new();
        // The main log comes last. A change that is added meanwhile is then read with the checks
        // before it, and not ahead of them.
        for log in Log::ALL.into_iter().rev() {
            entries.extend(
                self.store
                    .read_log_after(self.tenant, log, after, self.count)
                    .await?,
            );
        }
        entries.sort_by_key(|(position, _)| *position);
        Ok(self.cut(entries))
    }

    /// Newest first, and none older than `since`.
    pub async fn before(&mut self, before: Option<LogPosition>, since: u64) -> Result<Piece> {
        let read = |log, before| {
            self.store
                .read_log(self.tenant, log, before, since, self.count)
        };
        let mut entries = read(Log::Main, before).await?;
        // The main log has everything since its oldest record, so the copies matter only before it.
        if entries.len() < self.count {
            let before = entries.last().map(|(position, _)| *position).or(before);
            for log in [Log::Changes, Log::AgentChanges] {
                entries.extend(read(log, before).await?);
            }
        }
        entries.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
        Ok(self.cut(entries))
    }

    fn cut(&mut self, mut entries: Vec<LogEntry>) -> Piece {
        entries.dedup_by_key(|(position, _)| *position);
        let is_last = entries.len() < self.count;
        entries.truncate(self.count);
        let largest = entries.iter().map(|(_, body)| body.len()).max();
        self.count = (PIECE_BYTES / largest.unwrap_or(0).max(1)).clamp(4, limits::SCANNED_AT_ONCE);
        (entries, is_last)
    }

    /// If records after that position may have been dropped: the time from which none has.
    pub async fn gap_after(&self, position: LogPosition) -> Result<Option<u64>> {
        let main = self.store.log_extent(self.tenant, Log::Main).await?;
        let is_past = |oldest: &u64| main.has_dropped && *oldest > position.millis;
        Ok(main.oldest.filter(is_past).map(|oldest| oldest + 1))
    }

    /// The time from which no record is missing, if any may be. Records from before `cutoff` have
    /// expired. Without `with_checks`, only changes and answered asks count.
    pub async fn complete_since(&self, with_checks: bool, cutoff: u64) -> Result<Option<u64>> {
        let since = |extent: Extent| match extent.oldest {
            // Records of that same millisecond may have been dropped.
            Some(oldest) if extent.has_dropped => Some(cutoff.max(oldest + 1)),
            Some(oldest) if oldest < cutoff => Some(cutoff),
            _ => None,
        };
        let main = self.store.log_extent(self.tenant, Log::Main).await?;
        if with_checks || since(main).is_none() {
            return Ok(since(main));
        }
        let mut of_copies = main.copied_since;
        for log in [Log::Changes, Log::AgentChanges] {
            of_copies = of_copies.max(since(self.store.log_extent(self.tenant, log).await?));
        }
        Ok(of_copies.min(since(main)))
    }
}
