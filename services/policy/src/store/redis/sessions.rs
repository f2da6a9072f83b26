//! Creates, lists and closes sessions. A script touches only the keys that it declares, so the keys
//! that stored values name are read first.

use std::sync::LazyLock;

use redis::{Script, ScriptInvocation, cmd};
use skillgate_store::{CountingScript, Keys, Result, StoreError};
use skillgate_wire::clock::millis;

use super::{RedisStore, below, log};
use crate::store::{Creation, Identity, Listed, NewSession, Records};

/// What a session takes beside its body: its other fields, and its entries in other keys.
pub const BYTES_A_SESSION: usize = 1_536;

/// One creation in so many looks at four times as many entries of the index. That keeps the expired
/// ones a small share.
const PRUNED_EVERY: usize = 16;
const PRUNED_WHEN_FULL: usize = 256;
/// How often a script is run again with the keys that it found.
const ROUNDS: usize = 8;

static CREATE: LazyLock<CountingScript> =
    LazyLock::new(|| CountingScript::new(&[log::LUA, include_str!("create.lua")]));
static CLOSE: LazyLock<CountingScript> =
    LazyLock::new(|| CountingScript::new(&[include_str!("close.lua")]));
static LIST: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("list.lua")));
static PRUNE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("prune.lua")));

impl RedisStore {
    pub(super) async fn create(
        &self,
        tenant: &str,
        session: &NewSession<'_>,
        records: Records<'_>,
        limit: usize,
    ) -> Result<Creation> {
        let keys = Keys::of(tenant);
        if fastrand::usize(..PRUNED_EVERY) == 0 {
            self.prune_index(&keys, 4 * PRUNED_EVERY).await?;
        }
        let mut followed = keys.session(session.identity.id);
        let (mut pruned_index, mut pruned_family) = (false, false);
        for _ in 0..ROUNDS {
            let script = self.creation(tenant, session, &followed, records, limit);
            let (outcome, value): (String, Vec<u8>) = self.redis.run(&script).await?;
            match outcome.as_str() {
                "created" => return Ok(Creation::Created),
                "attached" => return Ok(Creation::Attached(value.into())),
                "id taken" => return Ok(Creation::IdTaken),
                "parent gone" => return Ok(Creation::ParentGone),
                "tenant full" if pruned_index => return Ok(Creation::TenantFull),
                "family full" if pruned_family => return Ok(Creation::FamilyFull),
                "tenant full" => {
                    pruned_index = true;
                    self.prune_index(&keys, PRUNED_WHEN_FULL).await?;
                }
                "family full" => {
                    pruned_family = true;
                    let family = family_of(&keys, session);
                    let members = self.redis.query(cmd("SMEMBERS").arg(&family)).await?;
                    self.prune(family, members).await?;
                }
                "follow" => followed = String::from_utf8_lossy(&value).into_owned(),
                _ => return Err(StoreError::Corrupt(outcome)),
            }
        }
        Ok(Creation::IdTaken)
    }

    fn creation(
        &self,
        tenant: &str,
        session: &NewSession<'_>,
        followed: &str,
        records: Records<'_>,
        limit: usize,
    ) -> ScriptInvocation<'static> {
        let keys = Keys::of(tenant);
        let family = family_of(&keys, session);
        let attachment = session.attachment.map(|digest| keys.attachment(digest));
        let mut kept = vec![keys.sessions(), family.clone()];
        kept.extend(attachment.iter().chain(&session.kept_keys).cloned());
        let lineage = std::iter::once(&session.identity).chain(&session.ancestors);
        let instances: Vec<_> = lineage.map(|member| member.instance).collect();
        let parent = session.ancestors.first();

        let mut script = CREATE.on(&self.redis, tenant);
        log::add_limits(&mut script, &self.retention);
        script
            .key((keys.sessions(), family, keys.session(session.identity.id)))
            .key((
                keys.session(parent.unwrap_or(&session.identity).id),
                followed,
            ))
            .arg((session.stored.stamp.as_bytes(), &*session.stored.body))
            .arg((
                session.identity.instance,
                instances.join(" "),
                session.position,
            ))
            .arg(attachment.unwrap_or_default())
            .arg(parent.map_or("", |parent| parent.instance))
            .arg(millis(self.retention.session.renewed()))
            .arg(session.stored.body.len() + BYTES_A_SESSION)
            .arg((
                self.retention.sessions.min(limit),
                self.retention.descendants,
            ));
        self.logs.add_records(&mut script, tenant, records);
        script.key(kept);
        script
    }

    async fn prune_index(&self, keys: &Keys, count: usize) -> Result<()> {
        let mut sample = cmd("ZRANDMEMBER");
        let entries = self
            .redis
            .query(sample.arg((keys.sessions(), count)))
            .await?;
        self.prune(keys.sessions(), entries).await
    }

    async fn prune(&self, set: String, members: Vec<String>) -> Result<()> {
        let sessions: Vec<_> = members.iter().map(|member| split(member).1).collect();
        self.redis
            .run(PRUNE.key(set).key(sessions).arg(&members))
            .await
    }

    pub(super) async fn close(&self, tenant: &str, session: Identity<'_>) -> Result<Vec<String>> {
        let keys = Keys::of(tenant);
        let key = keys.session(session.id);
        let mut fields = cmd("HMGET");
        fields.arg((&key, "family", "attachment"));
        let (family, attachment): (Option<String>, Option<String>) =
            self.redis.query(&fields).await?;
        let family = family.unwrap_or_else(|| keys.family(session.id));
        let attachment = attachment.filter(|name| !name.is_empty());
        let mut members: Vec<String> = self.redis.query(cmd("SMEMBERS").arg(&family)).await?;
        let mut closed = Vec::new();
        // A descendant that is still missed after the last round is useless without its ancestor.
        for _ in 0..ROUNDS {
            let mut script = CLOSE.on(&self.redis, tenant);
            script
                .key((
                    keys.sessions(),
                    &family,
                    attachment.as_ref().unwrap_or(&key),
                    &key,
                ))
                .key(&members)
                .arg(session.instance);
            let (more, missed): (Vec<String>, Vec<String>) =
                self.redis.run_replicated(&script).await?;
            closed.extend(more);
            if missed.is_empty() {
                break;
            }
            members.extend(missed);
        }
        Ok(closed)
    }

    pub(super) async fn list(
        &self,
        tenant: &str,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Listed>> {
        let mut range = cmd("ZRANGE");
        range.arg((Keys::of(tenant).sessions(), below(before), "-"));
        range.arg(("BYLEX", "REV", "LIMIT", 0, count));
        let entries: Vec<String> = self.redis.query(&range).await?;
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let (positions, sessions): (Vec<_>, Vec<_>) =
            entries.iter().map(|entry| split(entry)).unzip();
        let bodies: Vec<Option<Vec<u8>>> = self.redis.run(LIST.key(sessions).arg(&entries)).await?;
        let listed = |(position, body): (&str, Option<Vec<u8>>)| Listed {
            position: position.to_owned(),
            body: body.map(Into::into),
        };
        Ok(positions.into_iter().zip(bodies).map(listed).collect())
    }
}

fn family_of(keys: &Keys, session: &NewSession<'_>) -> String {
    keys.family(session.ancestors.last().unwrap_or(&session.identity).id)
}

/// The position and the session's key in an entry of the index. A family's member is only a key.
fn split(member: &str) -> (&str, &str) {
    member.split_once(' ').unwrap_or(("", member))
}
