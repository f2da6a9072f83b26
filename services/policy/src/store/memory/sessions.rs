//! One tenant's sessions, in memory.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Bound,
    sync::Arc,
};

use skillgate_store::{Lifetime, Memory};
use skillgate_wire::clock::millis;

use crate::store::{Creation, Identity, Listed, NewSession, Stamp, Stamped};

type Id = Arc<str>;

#[derive(Default)]
pub struct Sessions {
    by_id: HashMap<Id, Session>,
    by_position: BTreeMap<String, Id>,
    by_attachment: HashMap<String, Id>,
    by_expiry: BTreeSet<(u64, Id)>,
}

struct Session {
    stored: Stamped,
    instance: String,
    ancestors: Vec<Id>,
    descendants: HashSet<Id>,
    position: String,
    attachment: Option<String>,
    kept_keys: Vec<String>,
    expires_at: u64,
}

impl Sessions {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn stored(&self, id: &str) -> Option<&Stamped> {
        self.by_id.get(id).map(|session| &session.stored)
    }

    pub fn swap(&mut self, id: &str, expected: Stamp, new: Stamped) -> bool {
        let session = self
            .by_id
            .get_mut(id)
            .filter(|session| session.stored.stamp == expected);
        session.map(|session| session.stored = new).is_some()
    }

    pub fn needs_renewal(&self, id: &str, now: u64, lifetime: Lifetime) -> bool {
        self.by_id.get(id).is_some_and(|session| {
            session.expires_at.saturating_sub(now) < millis(lifetime.at_least())
        })
    }

    pub fn renew(&mut self, id: &str, now: u64, lifetime: Lifetime, kept: &Memory) {
        let Some(session) = self.by_id.get_mut(id) else {
            return;
        };
        self.by_expiry.remove(&(session.expires_at, id.into()));
        session.expires_at = now.saturating_add(millis(lifetime.renewed()));
        self.by_expiry.insert((session.expires_at, id.into()));
        for key in &session.kept_keys {
            kept.renew(key, lifetime.renewed());
        }
    }

    pub fn expire(&mut self, now: u64) {
        while self
            .by_expiry
            .first()
            .is_some_and(|(expires_at, _)| *expires_at <= now)
        {
            if let Some((_, id)) = self.by_expiry.pop_first() {
                self.remove(&id);
            }
        }
    }

    /// The caller gives the new session its time to live by renewing it.
    pub fn create(&mut self, new: &NewSession<'_>, limit: usize, descendants: usize) -> Creation {
        let attached = new
            .attachment
            .and_then(|attachment| self.by_attachment.get(attachment));
        if let Some(found) = attached.and_then(|id| self.stored(id)) {
            return Creation::Attached(found.body.clone());
        }
        if self.by_id.contains_key(new.identity.id) {
            return Creation::IdTaken;
        }
        if self.by_id.len() >= limit {
            return Creation::TenantFull;
        }
        if new
            .ancestors
            .first()
            .is_some_and(|parent| self.find(*parent).is_none())
        {
            return Creation::ParentGone;
        }
        let root = new.ancestors.last().and_then(|root| self.find(*root));
        if root.is_some_and(|root| root.descendants.len() >= descendants) {
            return Creation::FamilyFull;
        }

        let id = Id::from(new.identity.id);
        for ancestor in &new.ancestors {
            if let Some(ancestor) = self.by_id.get_mut(ancestor.id) {
                ancestor.descendants.insert(id.clone());
            }
        }
        self.by_position.insert(new.position.to_owned(), id.clone());
        self.by_attachment.extend(
            new.attachment
                .map(|attachment| (attachment.to_owned(), id.clone())),
        );
        let session = Session {
            stored: new.stored.clone(),
            instance: new.identity.instance.to_owned(),
            ancestors: new
                .ancestors
                .iter()
                .map(|ancestor| ancestor.id.into())
                .collect(),
            descendants: HashSet::new(),
            position: new.position.to_owned(),
            attachment: new.attachment.map(str::to_owned),
            kept_keys: new.kept_keys.clone(),
            expires_at: 0,
        };
        self.by_id.insert(id, session);
        Creation::Created
    }

    pub fn close(&mut self, identity: Identity<'_>) -> Vec<String> {
        let Some(session) = self.find(identity) else {
            return Vec::new();
        };
        let ids: Vec<Id> = std::iter::once(identity.id.into())
            .chain(session.descendants.iter().cloned())
            .collect();
        ids.iter().filter_map(|id| self.remove(id)).collect()
    }

    pub fn list(&self, before: Option<&str>, count: usize) -> Vec<Listed> {
        let older = self.by_position.range::<str, _>((
            Bound::Unbounded,
            before.map_or(Bound::Unbounded, Bound::Excluded),
        ));
        let body = |id: &Id| self.stored(id).map(|stored| stored.body.clone());
        older
            .rev()
            .take(count)
            .map(|(position, id)| Listed {
                position: position.clone(),
                body: body(id),
            })
            .collect()
    }

    fn find(&self, identity: Identity<'_>) -> Option<&Session> {
        self.by_id
            .get(identity.id)
            .filter(|session| session.instance == identity.instance)
    }

    /// Returns the instance that was removed.
    fn remove(&mut self, id: &Id) -> Option<String> {
        let session = self.by_id.remove(id)?;
        self.by_position.remove(&session.position);
        self.by_expiry.remove(&(session.expires_at, Arc::clone(id)));
        if let Some(attachment) = &session.attachment {
            self.by_attachment.remove(attachment);
        }
        for ancestor in &session.ancestors {
            if let Some(ancestor) = self.by_id.get_mut(ancestor) {
                ancestor.descendants.remove(id);
            }
        }
        Some(session.instance)
    }
}
