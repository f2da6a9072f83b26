//! Reads one tenant's log from the archive as far as that goes, and from the store after it.

use skillgate_wire::Result;

use super::scan::Scan;
use crate::{
    archive::{Archive, Archived, Range},
    filter::Filter,
    store::{LogEntry, LogPosition, PolicyStore},
};

/// One query covers no more than this, so that a filter which nothing matches cannot make it slow.
const WINDOW_MILLIS: u64 = 8 * 24 * 60 * 60 * 1000;
/// The archive cannot search for a text, so with one this many records are read at once.
const SEARCHED_AT_ONCE: usize = 2_000;

pub struct Reader<'a> {
    pub scan: Scan<'a>,
    pub archive: Option<(&'a Archive, Archived)>,
    pub tenant: &'a str,
    filter: &'a Filter,
    count: usize,
}

/// Entries in order. Not all of them need pass the filter.
#[derive(Default)]
pub struct Piece {
    pub entries: Vec<LogEntry>,
    /// Where to go on, if that is past the last entry.
    pub reached: Option<LogPosition>,
    pub is_last: bool,
}

impl<'a> Reader<'a> {
    /// `wanted` is how many records that pass the filter would be enough.
    pub async fn new(
        store: &'a dyn PolicyStore,
        archive: Option<&'a Archive>,
        tenant: &'a str,
        filter: &'a Filter,
        wanted: usize,
    ) -> Result<Self> {
        let archive = match archive {
            Some(archive) => Some((archive, archive.extent(tenant).await?)),
            None => None,
        };
        let is_search = !filter.wanted.text.is_empty();
        Ok(Self {
            scan: Scan::new(store, tenant),
            archive,
            tenant,
            filter,
            count: if is_search { SEARCHED_AT_ONCE } else { wanted },
        })
    }

    /// Oldest first.
    pub async fn after(&mut self, after: LogPosition) -> Result<Piece> {
        let Some((archive, archived)) = self.archive.filter(|(_, it)| after < it.last) else {
            let (entries, is_last) = self.scan.after(after).await?;
            return Ok(Piece {
                entries,
                reached: None,
                is_last,
            });
        };
        let start = archived
            .oldest
            .unwrap_or(archived.last.millis)
            .max(after.millis);
        let end = LogPosition::last_before(start + WINDOW_MILLIS).unwrap_or_default();
        let end = end.min(archived.last);
        let range = Range { after, last: end };
        let (entries, is_all) = archive
            .read(self.tenant, self.filter, range, false, self.count)
            .await?;
        Ok(Piece {
            entries,
            reached: is_all.then_some(end),
            is_last: false,
        })
    }

    /// Newest first, and none older than `since`.
    pub async fn before(&mut self, before: Option<LogPosition>, since: u64) -> Result<Piece> {
        if let Some((archive, range, mut rest)) = self.window(before, since) {
            let is_all;
            (rest.entries, is_all) = archive
                .read(self.tenant, self.filter, range, true, self.count)
                .await?;
            return Ok(if is_all {
                rest
            } else {
                Piece {
                    entries: rest.entries,
                    ..Piece::default()
                }
            });
        }
        let last = self.archive.map(|(_, archived)| archived.last);
        let since = since.max(last.map_or(0, |last| last.millis));
        let (mut entries, is_last) = self.scan.before(before, since).await?;
        let Some(last) = last else {
            return Ok(Piece {
                entries,
                reached: None,
                is_last,
            });
        };
        let count = entries.len();
        entries.retain(|(position, _)| *position > last);
        let reached = (is_last || entries.len() < count).then(|| last.next());
        Ok(Piece {
            entries,
            reached,
            is_last: false,
        })
    }

    /// If all before that position is archived: the next range to read backwards, and an empty piece
    /// that says what follows it.
    pub fn window(
        &self,
        before: Option<LogPosition>,
        since: u64,
    ) -> Option<(&'a Archive, Range, Piece)> {
        let (archive, archived) = self.archive?;
        let before = before.filter(|before| *before <= archived.last.next())?;
        let floor = archived.oldest.unwrap_or(before.millis).max(since);
        let start = before.millis.saturating_sub(WINDOW_MILLIS).max(floor);
        let last = match before.sequence.checked_sub(1) {
            Some(sequence) => Some(LogPosition { sequence, ..before }),
            None => LogPosition::last_before(before.millis),
        };
        let range = Range {
            after: LogPosition::last_before(start).unwrap_or_default(),
            last: last.unwrap_or_default(),
        };
        let rest = Piece {
            entries: Vec::new(),
            reached: Some(LogPosition::first_of(start)),
            is_last: start == floor,
        };
        Some((archive, range, rest))
    }

    /// The time from which no record is missing, if any may be.
    pub async fn complete_since(&self, cutoff: u64) -> Result<Option<u64>> {
        let Some((_, archived)) = self.archive else {
            return Ok(self
                .scan
                .complete_since(self.filter.has_checks(), cutoff)
                .await?);
        };
        let expired = archived.oldest.filter(|it| *it < cutoff).map(|_| cutoff);
        let gap = self.scan.gap_after(archived.last).await?;
        Ok(archived.complete_since.max(expired).max(gap))
    }
}
