//! Whole keys, whatever they hold: finding, deleting, reading and writing them.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use futures::{StreamExt, TryStreamExt, stream};
use redis::{RedisResult, Script, cmd};
use skillgate_proto::stored::KeyPart;

use super::{Redis, node::Node, or_failed};
use crate::{Result, StoreError};

const SCANNED_AT_ONCE: usize = 1_000;
const DELETED_AT_ONCE: usize = 32;
/// A multiple of the items that one entry of any kind has.
const PART_ITEMS: usize = 768;

static READ: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../lua/read_key.lua")));
static WRITE: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("../lua/write_key.lua")));

impl Redis {
    /// It looks at every key of every master, so it is for rare use.
    pub async fn keys(&self, pattern: &str) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        or_failed(self.topology.address(), Some(self.topology.any_master()))?;
        for master in self.topology.masters() {
            all.extend(or_failed(
                self.topology.address(),
                Some(scan(&master, pattern).await),
            )?);
        }
        Ok(all)
    }

    pub async fn delete(&self, keys: BTreeSet<String>) -> Result<()> {
        let delete = |key| async move { self.query::<()>(cmd("DEL").arg(key)).await };
        let deleting = stream::iter(keys).map(delete);
        deleting
            .buffer_unordered(DELETED_AT_ONCE)
            .try_collect()
            .await
    }

    /// The key as it is at one moment, or else the entries of a stream that follow the part `after`.
    /// Empty if there is no more.
    pub async fn read_key(&self, key: &str, after: Option<&KeyPart>) -> Result<Vec<KeyPart>> {
        let start = match after {
            None => b"-".to_vec(),
            Some(part) if part.kind != "stream" || part.items.len() < PART_ITEMS => {
                return Ok(Vec::new());
            }
            Some(part) => [
                b"(".as_slice(),
                part.items.iter().nth_back(2).map_or(&[][..], Vec::as_slice),
            ]
            .concat(),
        };
        let mut read = READ.key(key);
        read.arg((start, PART_ITEMS / 3));
        let (kind, expires_at, items): (String, u64, Vec<Vec<u8>>) = self.run(&read).await?;
        let part = |(index, items): (usize, &[Vec<u8>])| KeyPart {
            key: key.to_owned(),
            kind: kind.clone(),
            is_first: index == 0 && after.is_none(),
            expires_at,
            items: items.to_vec(),
        };
        Ok(items.chunks(PART_ITEMS).enumerate().map(part).collect())
    }

    /// The first part replaces the key.
    pub async fn write_key(&self, part: &KeyPart) -> Result<()> {
        if part.items.len() > PART_ITEMS {
            return Err(StoreError::Corrupt(
                "a part of a key is too long".to_owned(),
            ));
        }
        let mut write = WRITE.key(&part.key);
        write
            .arg((&part.kind, part.is_first, part.expires_at))
            .arg(&part.items);
        self.run(&write).await
    }
}

pub async fn scan(master: &Arc<Node>, pattern: &str) -> RedisResult<BTreeSet<String>> {
    let (mut cursor, mut all) = (0_u64, BTreeSet::new());
    loop {
        let mut scan = cmd("SCAN");
        scan.arg((cursor, "MATCH", pattern, "COUNT", SCANNED_AT_ONCE));
        let (next, keys): (u64, Vec<String>) = master.ask(&scan).await?;
        all.extend(keys);
        if next == 0 {
            return Ok(all);
        }
        cursor = next;
    }
}
