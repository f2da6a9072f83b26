//! The state that one decision depends on.

use std::sync::Arc;

use skillgate_engine::Policy;
use skillgate_wire::{Fault, Principal, Result, Role};

use super::{Tenant, View};
use crate::store::Seen;

/// A session with its ancestors and tenant. It may be out of date until the store has confirmed it.
#[derive(Clone)]
pub struct Snapshot {
    pub tenant: Arc<Tenant>,
    pub session: Arc<View>,
}

impl Snapshot {
    /// Another subject's session is reported as not found, so that ids cannot be probed.
    pub fn admit(&self, who: &Principal) -> Result<()> {
        let session = &self.session.stored;
        if !who.may_use(&session.subject, &session.instance) {
            return Err(Fault::session_not_found(&session.id));
        }
        // The only agent in a hosted session is the one that holds the session's own token.
        if session.workspace().hosted && who.only_instance().is_none() {
            who.require(Role::User, "using a hosted session")?;
        }
        Ok(())
    }

    pub fn with_policy<T>(&self, work: impl FnOnce(&Policy<'_>) -> T) -> T {
        let shared = [&self.tenant.operator.rules, &self.tenant.rules];
        let rules: Vec<_> = shared
            .into_iter()
            .chain(self.session.lineage().map(|view| &view.rules))
            .collect();
        let inherited = self.session.lineage().flat_map(|view| &view.ceilings);
        let ceilings: Vec<_> = inherited.chain(&self.session.equipment.ceiling).collect();
        work(&Policy {
            context: &self.session.context,
            rules: &rules,
            ceilings: &ceilings,
        })
    }

    pub(super) fn seen(&self) -> Seen<'_> {
        Seen {
            tenant: self.tenant.stamp,
            sessions: self
                .session
                .lineage()
                .map(|view| (view.stored.id.as_str(), view.stamp))
                .collect(),
            valid_until: self.session.valid_until,
            renew: true,
        }
    }
}
