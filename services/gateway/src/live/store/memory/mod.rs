//! The gateway's store in this process.

mod leases;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use skillgate_store::{Keys, Memory};
use uuid::Uuid;

use super::{
    GatewayStore, Head, Listener, PAGE_BYTES, PAGE_EVENTS, Page, Retention, SessionKey, Stored,
    notifier::Notifier,
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

pub struct MemoryStore {
    state: Mutex<State>,
    /// An empty value per ring and client list. The policy service renews it with the session, and
    /// its expiry drops the data.
    kept: Memory,
    retention: Retention,
    notifier: Notifier,
}

#[derive(Default)]
struct State {
    rings: HashMap<String, Ring>,
    /// Least recently seen first.
    clients: HashMap<String, Vec<String>>,
    rosters: HashMap<String, HashMap<String, Instant>>,
    approvals: HashMap<String, Approval>,
    leases: HashMap<SessionKey, leases::Record>,
    swept_at: Option<Instant>,
}

struct Ring {
    head: Head,
    events: VecDeque<String>,
    bytes: usize,
}

struct Approval {
    body: String,
    is_open: bool,
    expires_at: Instant,
}

impl MemoryStore {
    pub fn new(kept: Memory, retention: Retention) -> Self {
        Self {
            state: Mutex::default(),
            kept,
            retention,
            notifier: Notifier::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let now = Instant::now();
        if state
            .swept_at
            .is_none_or(|swept_at| now - swept_at > SWEEP_INTERVAL)
        {
            state.rings.retain(|key, _| self.kept.get(key).is_some());
            state.clients.retain(|key, _| self.kept.get(key).is_some());
            state
                .rosters
                .retain(|_, members| members.values().any(|until| *until > now));
            state
                .approvals
                .retain(|_, approval| approval.expires_at > now);
            state
                .leases
                .retain(|_, lease| lease.is_kept(self.retention.session.renewed()));
            state.swept_at = Some(now);
        }
        state
    }

    fn live<'a, T>(&self, values: &'a mut HashMap<String, T>, key: &str) -> Option<&'a mut T> {
        if self.kept.get(key).is_none() {
            values.remove(key);
        }
        values.get_mut(key)
    }

    fn keep(&self, key: String, ttl: Duration) {
        self.kept.put(key, Arc::default(), ttl);
    }

    fn with_ring<T>(&self, session: &SessionKey, work: impl FnOnce(&mut Ring) -> T) -> T {
        let mut state = self.state();
        let key = session.ring();
        if self
            .live(&mut state.rings, &key)
            .is_none_or(|ring| ring.head.sealed.is_none())
        {
            self.keep(key.clone(), self.retention.session.renewed());
        }
        work(state.rings.entry(key).or_insert_with(|| Ring {
            head: Head {
                epoch: Uuid::new_v4().to_string(),
                first: 1,
                last: 0,
                sealed: None,
            },
            events: VecDeque::new(),
            bytes: 0,
        }))
    }

    fn with_clients<T>(
        &self,
        session: &SessionKey,
        work: impl FnOnce(&mut Vec<String>) -> T,
    ) -> Option<T> {
        self.live(&mut self.state().clients, &session.clients())
            .map(work)
    }

    fn with_roster<T>(
        &self,
        tenant: &str,
        name: &str,
        work: impl FnOnce(&mut HashMap<String, Instant>) -> T,
    ) -> T {
        let mut state = self.state();
        let key = Keys::of(tenant).roster(name);
        let now = Instant::now();
        let mut members = state.rosters.remove(&key).unwrap_or_default();
        members.retain(|_, until| *until > now);
        let outcome = work(&mut members);
        if !members.is_empty() {
            state.rosters.insert(key, members);
        }
        outcome
    }

    fn with_approval<T>(
        &self,
        tenant: &str,
        id: &str,
        work: impl FnOnce(&mut Approval) -> Option<T>,
    ) -> Option<T> {
        let mut state = self.state();
        let approval = state.approvals.get_mut(&Keys::of(tenant).approval(id));
        approval
            .filter(|approval| approval.expires_at > Instant::now())
            .and_then(work)
    }
}

fn take(clients: &mut Vec<String>, client: &str) -> Option<String> {
    clients
        .iter()
        .position(|bound| bound == client)
        .map(|position| clients.remove(position))
}

#[async_trait]
impl GatewayStore for MemoryStore {
    async fn head(&self, session: &SessionKey) -> Stored<Head> {
        Ok(self.with_ring(session, |ring| ring.head.clone()))
    }

    async fn append(&self, session: &SessionKey, event: &str) -> Stored<Option<u64>> {
        let id = self.with_ring(session, |ring| {
            let head = &mut ring.head;
            if head.sealed.is_some() {
                return None;
            }
            ring.events.push_back(event.to_owned());
            ring.bytes += event.len();
            head.last += 1;
            while head.first < head.last
                && (head.last - head.first >= self.retention.events
                    || ring.bytes > self.retention.event_bytes)
            {
                ring.bytes -= ring.events.pop_front().map_or(0, |oldest| oldest.len());
                head.first += 1;
            }
            Some(head.last)
        });
        self.notifier.notify(&session.instance);
        Ok(id)
    }

    async fn read(&self, session: &SessionKey, after: u64) -> Stored<Option<Page>> {
        Ok(self
            .live(&mut self.state().rings, &session.ring())
            .map(|ring| {
                let skipped = usize::try_from(after.saturating_sub(ring.head.first - 1))
                    .unwrap_or(usize::MAX);
                let mut bytes = 0;
                let fits = |event: &&String| {
                    bytes += event.len();
                    bytes - event.len() < PAGE_BYTES
                };
                let events = ring
                    .events
                    .iter()
                    .skip(skipped)
                    .take(PAGE_EVENTS)
                    .take_while(fits)
                    .cloned()
                    .collect();
                Page {
                    head: ring.head.clone(),
                    events,
                }
            }))
    }

    async fn seal(&self, session: &SessionKey, reason: &str) -> Stored<()> {
        let mut state = self.state();
        let key = session.ring();
        state.clients.remove(&session.clients());
        self.kept.renew(&session.clients(), Duration::ZERO);
        if let Some(ring) = self
            .live(&mut state.rings, &key)
            .filter(|ring| ring.head.sealed.is_none())
        {
            ring.head.sealed = Some(reason.to_owned());
            self.keep(key, self.retention.linger);
        }
        self.notifier.notify(&session.instance);
        Ok(())
    }

    async fn bind(&self, session: &SessionKey, client: &str) -> Stored<()> {
        let mut state = self.state();
        let key = session.clients();
        self.live(&mut state.clients, &key);
        self.keep(key.clone(), self.retention.session.renewed());
        let clients = state.clients.entry(key).or_default();
        take(clients, client);
        clients.push(client.to_owned());
        clients.drain(..clients.len().saturating_sub(self.retention.clients));
        Ok(())
    }

    async fn touch(&self, session: &SessionKey, client: &str) -> Stored<bool> {
        let seen = self.with_clients(session, |clients| {
            take(clients, client).map(|client| clients.push(client))
        });
        self.kept
            .renew(&session.clients(), self.retention.session.renewed());
        Ok(seen.flatten().is_some())
    }

    async fn unbind(&self, session: &SessionKey, client: &str) -> Stored<bool> {
        Ok(self
            .with_clients(session, |clients| take(clients, client))
            .flatten()
            .is_some())
    }

    async fn count_clients(&self, session: &SessionKey) -> Stored<usize> {
        Ok(self
            .with_clients(session, |clients| clients.len())
            .unwrap_or(0))
    }

    async fn join(&self, tenant: &str, roster: &str, member: &str, limit: usize) -> Stored<bool> {
        Ok(self.with_roster(tenant, roster, |members| {
            let has_room = members.contains_key(member) || members.len() < limit;
            if has_room {
                members.insert(member.to_owned(), Instant::now() + self.retention.lease);
            }
            has_room
        }))
    }

    async fn leave(&self, tenant: &str, roster: &str, member: &str) -> Stored<()> {
        self.with_roster(tenant, roster, |members| members.remove(member));
        Ok(())
    }

    async fn members(&self, tenant: &str, roster: &str) -> Stored<Vec<String>> {
        Ok(self.with_roster(tenant, roster, |members| members.keys().cloned().collect()))
    }

    async fn open_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<()> {
        let approval = Approval {
            body: body.to_owned(),
            is_open: true,
            expires_at: Instant::now() + self.retention.lease,
        };
        self.state()
            .approvals
            .insert(Keys::of(tenant).approval(id), approval);
        Ok(())
    }

    async fn keep_approval(&self, tenant: &str, id: &str) -> Stored<bool> {
        let expires_at = Instant::now() + self.retention.lease;
        Ok(self
            .with_approval(tenant, id, |kept| {
                kept.is_open.then(|| kept.expires_at = expires_at)
            })
            .is_some())
    }

    async fn answer_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<bool> {
        let answered = Approval {
            body: body.to_owned(),
            is_open: false,
            expires_at: Instant::now() + self.retention.linger,
        };
        Ok(self
            .with_approval(tenant, id, |approval| {
                approval.is_open.then(|| *approval = answered)
            })
            .is_some())
    }

    async fn approval(&self, tenant: &str, id: &str) -> Stored<Option<String>> {
        Ok(self.with_approval(tenant, id, |approval| Some(approval.body.clone())))
    }

    async fn notify(&self, topic: &str) -> Stored<()> {
        self.notifier.notify(topic);
        Ok(())
    }

    fn listen(&self, topic: &str) -> Listener {
        self.notifier.listen(topic)
    }
}
