//! What goes into the audit trail: decisions, changes of rights and votes, with no secrets or file
//! contents.

pub mod changes;
pub mod decision;
pub mod mirror;
mod reported;

use std::borrow::Cow;

use prost::Message;
use skillgate_engine::mask;
use skillgate_proto::policy::v1::{Change, DecisionRecord};
use skillgate_wire::{Fault, Principal};

use crate::{
    Policy, limits,
    state::Tenant,
    store::{Seen, Stamp},
};

const TEXT_BYTES: usize = 1_024;

/// Masks first, since half a secret is harder to know than a whole one.
fn recorded<'a>(text: &'a str, mask: fn(&str) -> Cow<'_, str>) -> Cow<'a, str> {
    mask::cut(mask(text), TEXT_BYTES)
}

/// Who acts, and under which revision of the rules.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    who: &'a Principal,
    tenant_stamp: Stamp,
    config_revision: &'a str,
}

impl<'a> Author<'a> {
    pub fn new(who: &'a Principal, tenant: &'a Tenant) -> Self {
        Self {
            who,
            tenant_stamp: tenant.stamp,
            config_revision: &tenant.operator.config.revision,
        }
    }

    /// A change of the tenant bears the stamp that it gives the tenant, which later decisions then
    /// bear too.
    pub fn giving(self, tenant_stamp: Stamp) -> Self {
        Self {
            tenant_stamp,
            ..self
        }
    }

    /// `action` completes a sentence that begins with the subject.
    fn sign(&self, action: &str, change: Change, record: DecisionRecord) -> Vec<u8> {
        let subject = self.who.subject().to_owned();
        let reason = mask::cut(format!("{subject} {action}").into(), TEXT_BYTES).into_owned();
        let owner = if change.owner == subject {
            String::new()
        } else {
            change.owner
        };
        let record = DecisionRecord {
            subject,
            door: self.who.door().into(),
            tenant_stamp: self.tenant_stamp.as_bytes().to_vec(),
            config_revision: self.config_revision.to_owned(),
            change: Some(Change {
                reason,
                owner,
                ..change
            }),
            ..record
        };
        record.encode_to_vec()
    }
}

impl Policy {
    /// Appends a record that rests on no session's state.
    pub(crate) async fn append(
        &self,
        who: &Principal,
        record: impl Fn(Author<'_>) -> Vec<u8>,
    ) -> Result<(), Fault> {
        for _ in 0..limits::ATTEMPTS {
            let tenant = self.state.load_tenant(who.tenant()).await?;
            let records = vec![record(Author::new(who, &tenant))];
            let seen = Seen {
                tenant: tenant.stamp,
                sessions: Vec::new(),
                valid_until: None,
                renew: false,
            };
            if self
                .store
                .confirm(who.tenant(), &seen, &records)
                .await?
                .newer
                .is_none()
            {
                mirror::show(who, &tenant, records);
                return Ok(());
            }
        }
        Err(limits::too_contended())
    }
}
