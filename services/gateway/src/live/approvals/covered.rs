//! Releases a waiting call once a new grant or rule covers it.

use skillgate_core::{Core, UNKNOWN_TOOL};
use skillgate_proto::{
    common::v1::Caller,
    policy::v1::{Call, Decision, Verdict},
};
use skillgate_wire::{Principal, Result, Role};
use tracing::Instrument;

use super::Approvals;
use crate::{
    auth::Authenticated,
    live::requests::{TENANT_ROSTER, session_roster},
};

const GATEWAY_SUBJECT: &str = "skillgate-gateway";

impl Approvals {
    /// Has the calls that wait in the session and its descendants ask the rules again.
    pub fn reconsider(&self, who: &Authenticated, id: &str) {
        let (this, who, id) = (self.clone(), who.clone(), id.to_owned());
        let waking = async move {
            let session = this.core.upstream.session(&who, &id, true).await?;
            this.wake(who.tenant(), &session_roster(&session.instance))
                .await
        };
        tokio::spawn(waking.in_current_span());
    }

    /// The same for all of a tenant's.
    pub fn reconsider_all(&self, tenant: &str) {
        let (this, tenant) = (self.clone(), tenant.to_owned());
        tokio::spawn(async move { this.wake(&tenant, TENANT_ROSTER).await }.in_current_span());
    }

    /// If this fails, the calls only go on waiting for a vote.
    async fn wake(&self, tenant: &str, roster: &str) -> Result<()> {
        let store = &self.requests.store;
        for id in store.members(tenant, roster).await? {
            store.notify(&id).await?;
        }
        Ok(())
    }
}

/// Whether the rules alone made the call ask. No grant lifts an ask that a door or a policy's
/// approvers insist on.
pub fn is_coverable(call: &Call, verdict: &Verdict) -> bool {
    call.tool != UNKNOWN_TOOL
        && verdict.decision() == Decision::Ask
        && verdict.applied_override.is_none()
        && verdict.approvers.is_empty()
        && !verdict.actions.is_empty()
}

/// What a check would answer, if that is an allow. Nothing is recorded.
pub async fn if_allowed(core: &Core, who: &Principal, id: &str, call: Call) -> Option<Verdict> {
    // An agent may not ask that, so the gateway does.
    let gateway = Principal::new(Some(Caller {
        tenant: who.tenant().to_owned(),
        subject: GATEWAY_SUBJECT.to_owned(),
        role: Role::Admin.into(),
        ..Caller::default()
    }));
    let gateway = gateway.ok()?;
    let asker = if who.role() >= Role::User {
        who
    } else {
        &gateway
    };
    // Another gateway would take the question for a check.
    core.policy().ok()?;
    let verdict = core.explain(asker, id, call).await.ok()?;
    (verdict.decision() == Decision::Allow).then_some(verdict)
}
