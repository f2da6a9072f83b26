//! Backs up Redis and the archive into one file, and restores them from it.
//!
//! It uses only ordinary commands, so it works on a managed Redis or a cluster, and from one kind of
//! server to another.

mod file;

use std::io::{Read, Write};

use futures::future::try_join_all;
use redis::cmd;
use skillgate_proto::stored::{BackupHead, backup_frame::Frame};
use skillgate_store::{Keys, Redis};

use self::file::{Reader, Writer};
use crate::archive::{Archive, FORMAT, Failure, Loading, describe};

const READ_AT_ONCE: usize = 16;

pub struct Stores {
    redis: Redis,
    archive: Option<Archive>,
}

/// What was written or loaded. `None` for a store that had no part.
#[derive(Default)]
pub struct Tally {
    pub keys: Option<u64>,
    pub records: Option<u64>,
}

impl Stores {
    pub fn new(redis: Redis, archive_url: Option<&str>) -> skillgate_wire::Result<Self> {
        Ok(Self {
            redis,
            archive: archive_url.map(Archive::new).transpose()?,
        })
    }

    /// The services may go on meanwhile. Each key is saved as it is at some moment.
    pub async fn back_up(&self, output: impl Write) -> Result<Tally, String> {
        self.write(output).await.map_err(|it| describe(&it))
    }

    /// Loads each store, if that is empty. A Redis that is not fails the restore, unless it is only
    /// the archive that is wanted.
    pub async fn restore(&self, input: impl Read, only_archive: bool) -> Result<Tally, String> {
        self.load(input, only_archive)
            .await
            .map_err(|it| describe(&it))
    }

    async fn write(&self, output: impl Write) -> Result<Tally, Failure> {
        let mut keys = self.redis.keys(Keys::ALL).await?;
        if keys.contains(Keys::RESTORING) {
            return Err(skillgate_store::StoreError::Restoring.into());
        }
        // The versions may be newer than the rules that are saved, which would look like a loss.
        keys.retain(|key| key != Keys::RULE_VERSIONS && !is_of(key, |it| it.receipt("")));
        let mut keys = Vec::from_iter(keys);
        // So that no session is ever restored without its tenant's rules.
        keys.sort_by_cached_key(|key| !is_of(key, Keys::tenant));

        let mut writer = Writer::new(output)?;
        let archive_format = self.archive.as_ref().map_or(0, |_| FORMAT);
        writer.add(Frame::Head(BackupHead { archive_format }))?;
        let mut saved = 0;
        // A whole batch is read before any is written, or a slow output would time its reads out.
        for batch in keys.chunks(READ_AT_ONCE) {
            for mut parts in
                try_join_all(batch.iter().map(|key| self.redis.read_key(key, None))).await?
            {
                saved += u64::from(!parts.is_empty());
                while let Some(last) = parts.last() {
                    let more = self.redis.read_key(&last.key, Some(last)).await?;
                    std::mem::replace(&mut parts, more)
                        .into_iter()
                        .try_for_each(|it| writer.add(Frame::KeyPart(it)))?;
                }
            }
        }
        let records = match &self.archive {
            Some(archive) => Some(
                archive
                    .copy_out(|rows| writer.add(Frame::TableRows(rows)))
                    .await?,
            ),
            None => None,
        };
        writer.finish().map(|()| Tally {
            keys: Some(saved),
            records,
        })
    }

    async fn load(&self, input: impl Read, only_archive: bool) -> Result<Tally, Failure> {
        let mut reader = Reader::new(input)?;
        let Some(Frame::Head(head)) = reader.next_frame()? else {
            return Err("the backup is damaged".into());
        };
        let loading = self.begin_archive(&head).await?;
        if !only_archive {
            self.begin_redis().await?;
        }
        let mut keys = 0;
        while let Some(frame) = reader.next_frame()? {
            match (frame, &loading) {
                (Frame::KeyPart(part), _) if !only_archive => {
                    self.redis.write_key(&part).await?;
                    keys += u64::from(part.is_first && holds_data(&part.key));
                }
                (Frame::TableRows(rows), Some(loading)) => loading.add(rows).await?,
                _ => {}
            }
        }
        let mut tally = Tally::default();
        if let Some(loading) = loading {
            tally.records = Some(loading.commit().await?);
        }
        if !only_archive {
            self.redis
                .query::<()>(cmd("DEL").arg(Keys::RESTORING))
                .await?;
            tally.keys = Some(self.count_data().await?.min(keys));
        }
        match (tally.keys, tally.records) {
            (Some(0), _) => Err(
                "nothing was loaded into Redis: the backup has no key, or all have expired".into(),
            ),
            (None, None | Some(0)) => Err(
                "nothing was loaded: the backup has no archived record, or the archive has its own"
                    .into(),
            ),
            _ => Ok(tally),
        }
    }

    async fn begin_archive(&self, head: &BackupHead) -> Result<Option<Loading>, Failure> {
        match (head.archive_format, &self.archive) {
            (0, _) => Ok(None),
            (FORMAT, Some(archive)) => archive.begin_loading().await,
            (FORMAT, None) => Err("the backup holds an archive; name a PostgreSQL for it with --archive or SKILLGATE_ARCHIVE".into()),
            _ => Err("the backup's archive is of a later release of Skillgate".into()),
        }
    }

    /// The services are unready from here until the restore has succeeded.
    async fn begin_redis(&self) -> Result<(), Failure> {
        let mut found = self.redis.keys(Keys::ALL).await?;
        let is_retry = found.contains(Keys::RESTORING);
        found.retain(|key| holds_data(key));
        if let Some(key) = found.first().filter(|_| !is_retry) {
            let count = found.len();
            return Err(format!("{} is not empty: it has {count} of Skillgate's keys, such as `{key}`. Nothing was changed. \
                Empty it first, or pass --only-archive", self.redis).into());
        }
        self.redis
            .query::<()>(cmd("SET").arg((Keys::RESTORING, "")))
            .await?;
        Ok(self.redis.delete(found).await?)
    }

    async fn count_data(&self) -> Result<u64, Failure> {
        let keys = self.redis.keys(Keys::ALL).await?;
        Ok(keys.iter().filter(|key| holds_data(key)).count() as u64)
    }
}

/// False for the keys that services write even into a Redis that nobody uses.
fn holds_data(key: &str) -> bool {
    ![Keys::RULE_VERSIONS, Keys::RESTORING].contains(&key) && !is_of(key, Keys::listed)
}

/// Whether `key` starts with the one that `kind` names for its tenant.
fn is_of(key: &str, kind: fn(&Keys) -> String) -> bool {
    Keys::tenant_of(key).is_some_and(|tenant| key.starts_with(&kind(&Keys::of(&tenant))))
}
