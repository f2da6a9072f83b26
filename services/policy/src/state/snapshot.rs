//! The state that one decision depends on.

use std::{borrow::Cow, sync::Arc};

use skillgate_config::Applicant;
use skillgate_engine::Policy;
use skillgate_wire::{Fault, Principal, Result, Role};

use super::{Tenant, View, view::applicant};
use crate::{
    policies::{Applied, configured_role},
    store::Seen,
};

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

    /// Why all of the caller's calls here are denied, if they are.
    pub fn refusal(&self, who: &Principal) -> Option<String> {
        let fork = self.session.fork_skill();
        let fork = fork.filter(|name| self.tenant.blocks_skill(name));
        (self.tenant.refusal(who))
            .or_else(|| self.tenant.block_of(&self.session.stored.subject))
            .or(fork.map(|name| format!("an admin has blocked the skill `{name}`")))
    }

    /// What decides which policies hold for a call of `who`. A session may outlive many of its
    /// owner's tokens, so the groups of the present one count.
    pub fn applicant<'a>(&'a self, who: &'a Principal) -> Applicant<'a> {
        let session = &self.session.stored;
        let mut applicant = applicant(session);
        let is_opener = who.subject() == session.subject
            && who.only_instance().is_none()
            && [who.role(), Role::Unspecified].contains(&session.role());
        if is_opener {
            applicant.groups = who.groups();
            applicant.role = configured_role(who.role());
        }
        applicant
    }

    pub fn policies(&self, who: &Principal) -> Cow<'_, Arc<Applied>> {
        let (now, then) = (self.applicant(who), applicant(&self.session.stored));
        if (now.groups, now.role) == (then.groups, then.role) {
            Cow::Borrowed(&self.session.policies)
        } else {
            Cow::Owned(self.tenant.policies.applied_to(&now))
        }
    }

    /// With the rules that are enforced. The session's own come last.
    pub fn with_policy<T>(&self, policies: &Applied, work: impl FnOnce(&Policy<'_>) -> T) -> T {
        let shared = [&self.tenant.operator.rules, &self.tenant.rules];
        let rules: Vec<_> = shared
            .into_iter()
            .chain(policies.enforced.iter().map(Arc::as_ref))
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
