//! The gateway's store on Redis. All of a gateway's listeners share one subscription.

mod leases;
mod room;

use std::{
    pin::pin,
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use futures::StreamExt;
use redis::{FromRedisValue, ScriptInvocation, ToRedisArgs, cmd};
use skillgate_store::{CountingScript, Keys, Redis};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{
    GatewayStore, Head, Listener, PAGE_BYTES, PAGE_EVENTS, Page, Retention, SessionKey, Stored,
    notifier::Notifier,
};

static EVENTS: LazyLock<CountingScript> =
    LazyLock::new(|| CountingScript::new(&[include_str!("events.lua")]));
static SETS: LazyLock<CountingScript> =
    LazyLock::new(|| CountingScript::new(&[include_str!("sets.lua")]));
static APPROVAL: LazyLock<CountingScript> =
    LazyLock::new(|| CountingScript::new(&[include_str!("approval.lua")]));

const RESUBSCRIBE_PAUSE: Duration = Duration::from_millis(500);

/// Epoch, first id, last id, seal and events.
type RawPage = (String, u64, u64, Option<String>, Vec<String>);

pub struct RedisStore {
    redis: Redis,
    retention: Retention,
    notifier: Notifier,
    /// Started by the first listener.
    relay: OnceLock<AbortOnDropHandle<()>>,
    _room: AbortOnDropHandle<()>,
}

impl RedisStore {
    pub fn new(redis: Redis, retention: Retention) -> Self {
        Self {
            _room: redis.keep_room(room::Events(redis.clone())),
            redis,
            retention,
            notifier: Notifier::default(),
            relay: OnceLock::new(),
        }
    }

    fn session_ttl(&self) -> u64 {
        millis(self.retention.session.renewed())
    }

    /// The arguments of the script's `append`.
    fn add_event(&self, script: &mut ScriptInvocation<'_>, session: &SessionKey, event: &str) {
        script.arg((
            Uuid::new_v4().to_string(),
            self.session_ttl(),
            self.retention.events,
            self.retention.event_bytes,
        ));
        script.arg((Keys::WAKE_UPS, &session.instance, event));
    }

    async fn see_client(
        &self,
        operation: &str,
        session: &SessionKey,
        client: &str,
    ) -> Stored<bool> {
        let arguments = (
            operation,
            client,
            self.session_ttl(),
            self.retention.clients,
        );
        self.on_set(&session.tenant, session.clients(), arguments)
            .await
    }

    async fn on_set<T: FromRedisValue>(
        &self,
        tenant: &str,
        key: String,
        arguments: impl ToRedisArgs,
    ) -> Stored<T> {
        let mut script = SETS.on(&self.redis, tenant);
        self.redis.run(script.key(key).arg(arguments)).await
    }

    fn on_approval(
        &self,
        tenant: &str,
        id: &str,
        operation: &str,
        ttl: Duration,
    ) -> ScriptInvocation<'static> {
        let mut script = APPROVAL.on(&self.redis, tenant);
        script
            .key(Keys::of(tenant).approval(id))
            .arg((operation, millis(ttl)));
        script
    }
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis())
        .unwrap_or(u64::MAX)
        .max(1)
}

fn on_ring(redis: &Redis, session: &SessionKey, operation: &str) -> ScriptInvocation<'static> {
    let mut script = EVENTS.on(redis, &session.tenant);
    script
        .key(session.ring())
        .key(Keys::of(&session.tenant).events(&session.instance))
        .key(session.clients())
        .arg(operation);
    script
}

fn page((epoch, first, last, sealed, events): RawPage) -> Page {
    Page {
        head: Head {
            epoch,
            first,
            last,
            sealed,
        },
        events,
    }
}

async fn relay(redis: Redis, notifier: Notifier) {
    loop {
        if let Ok(topics) = redis.subscribe(Keys::WAKE_UPS).await {
            // Any notification before now was missed.
            notifier.notify_all();
            let mut topics = pin!(topics);
            while let Some(topic) = topics.next().await {
                notifier.notify(&topic);
            }
        }
        tokio::time::sleep(RESUBSCRIBE_PAUSE).await;
    }
}

#[async_trait]
impl GatewayStore for RedisStore {
    async fn head(&self, session: &SessionKey) -> Stored<Head> {
        let arguments = (Uuid::new_v4().to_string(), self.session_ttl());
        Ok(page(
            self.redis
                .run(on_ring(&self.redis, session, "head").arg(arguments))
                .await?,
        )
        .head)
    }

    async fn append(&self, session: &SessionKey, event: &str) -> Stored<Option<u64>> {
        let mut script = on_ring(&self.redis, session, "append");
        self.add_event(&mut script, session, event);
        let (id, crowding) = self.redis.run(&script).await?;
        let room = self.redis.quotas().of(&session.tenant).events();
        // The event is stored. If no room can be made now, the next one tries again.
        room::give_way(&self.redis, &session.tenant, crowding, room)
            .await
            .ok();
        Ok(id)
    }

    async fn read(&self, session: &SessionKey, after: u64) -> Stored<Option<Page>> {
        let read: Option<_> = self
            .redis
            .run(on_ring(&self.redis, session, "read").arg((after, PAGE_EVENTS, PAGE_BYTES)))
            .await?;
        Ok(read.map(page))
    }

    async fn seal(&self, session: &SessionKey, reason: &str) -> Stored<()> {
        let arguments = (
            reason,
            millis(self.retention.linger),
            Keys::WAKE_UPS,
            &session.instance,
        );
        self.redis
            .run(on_ring(&self.redis, session, "seal").arg(arguments))
            .await
    }

    async fn conversation(&self, session: &SessionKey) -> Stored<Option<String>> {
        self.redis
            .query(redis::cmd("HGET").arg((session.ring(), "conversation")))
            .await
    }

    async fn set_conversation(&self, session: &SessionKey, id: &str) -> Stored<()> {
        self.redis
            .run(on_ring(&self.redis, session, "set_conversation").arg(id))
            .await
    }

    async fn bind(&self, session: &SessionKey, client: &str) -> Stored<()> {
        self.see_client("bind", session, client).await.map(drop)
    }

    async fn touch(&self, session: &SessionKey, client: &str) -> Stored<bool> {
        self.see_client("touch", session, client).await
    }

    async fn unbind(&self, session: &SessionKey, client: &str) -> Stored<bool> {
        self.on_set(&session.tenant, session.clients(), ("unbind", client))
            .await
    }

    async fn count_clients(&self, session: &SessionKey) -> Stored<usize> {
        self.redis.query(cmd("ZCARD").arg(session.clients())).await
    }

    async fn join(&self, tenant: &str, roster: &str, member: &str, limit: usize) -> Stored<bool> {
        let arguments = ("join", member, millis(self.retention.lease), limit);
        self.on_set(tenant, Keys::of(tenant).roster(roster), arguments)
            .await
    }

    async fn leave(&self, tenant: &str, roster: &str, member: &str) -> Stored<()> {
        self.redis
            .query(cmd("ZREM").arg(Keys::of(tenant).roster(roster)).arg(member))
            .await
    }

    async fn members(&self, tenant: &str, roster: &str) -> Stored<Vec<String>> {
        self.on_set(tenant, Keys::of(tenant).roster(roster), "members")
            .await
    }

    async fn open_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<()> {
        self.redis
            .run(
                self.on_approval(tenant, id, "open", self.retention.lease)
                    .arg(body),
            )
            .await
    }

    async fn keep_approval(&self, tenant: &str, id: &str) -> Stored<bool> {
        self.redis
            .run(&self.on_approval(tenant, id, "keep", self.retention.lease))
            .await
    }

    async fn answer_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<bool> {
        self.redis
            .run(
                self.on_approval(tenant, id, "answer", self.retention.linger)
                    .arg(body),
            )
            .await
    }

    async fn approval(&self, tenant: &str, id: &str) -> Stored<Option<String>> {
        self.redis
            .query(cmd("HGET").arg(Keys::of(tenant).approval(id)).arg("body"))
            .await
    }

    async fn notify(&self, topic: &str) -> Stored<()> {
        self.redis
            .query(cmd("PUBLISH").arg(Keys::WAKE_UPS).arg(topic))
            .await
    }

    fn listen(&self, topic: &str) -> Listener {
        let listener = self.notifier.listen(topic);
        self.relay.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(relay(
                self.redis.clone(),
                self.notifier.clone(),
            )))
        });
        listener
    }
}
