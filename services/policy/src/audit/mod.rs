//! What goes into the audit trail: decisions, changes of rights and votes, with no secrets or file
//! contents.

pub mod changes;
mod configuration;
pub mod decision;
mod facts;
pub mod mirror;
mod reported;

use std::borrow::Cow;

use prost::Message;
use skillgate_engine::mask;
use skillgate_proto::policy::v1::{Change, DecisionRecord, Verdict};
use skillgate_store::Log;
use skillgate_wire::{Principal, Result, Role};

use crate::{
    Policy, limits,
    state::Tenant,
    store::{Records, Seen, Stamp},
};

const TEXT_BYTES: usize = 1_024;

/// Masks before cutting, since a secret that is cut in half is harder to recognise.
fn recorded(text: &str, mask: fn(&str) -> Cow<'_, str>) -> Cow<'_, str> {
    mask::cut(mask(text), TEXT_BYTES)
}

fn recorded_word(text: &str) -> String {
    recorded(text, mask::word).into_owned()
}

fn recorded_rule(text: &str) -> String {
    recorded(text, mask::rule).into_owned()
}

/// The records of changes that `who` made.
pub fn of_changes<'a>(who: &Principal, bodies: &'a [Vec<u8>]) -> Records<'a> {
    let log = match who.role() {
        Role::Agent => Log::AgentChanges,
        _ => Log::Changes,
    };
    Records {
        bodies,
        copy_to: Some(log),
        ..Records::NONE
    }
}

/// The records of `verdicts`. An answer that a person gave is kept as their changes are.
pub fn of_answers<'a>(bodies: &'a [Vec<u8>], verdicts: &[Verdict]) -> Records<'a> {
    let is_a_persons = matches!(verdicts, [only] if !only.approver.is_empty());
    Records {
        bodies,
        copy_to: is_a_persons.then_some(Log::Changes),
        ..Records::NONE
    }
}

/// Who acts, and under which revision of the rules.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    who: &'a Principal,
    pub tenant_stamp: Stamp,
    config_revision: &'a str,
}

impl<'a> Author<'a> {
    pub fn new(who: &'a Principal, tenant: &'a Tenant) -> Self {
        Self {
            who,
            tenant_stamp: tenant.stamp,
            config_revision: &tenant.config().revision,
        }
    }

    /// `action` completes a sentence that begins with the subject.
    fn sign(&self, action: &str, mut change: Change, mut record: DecisionRecord) -> Vec<u8> {
        let subject = self.who.subject();
        change.reason = mask::cut(format!("{subject} {action}").into(), TEXT_BYTES).into_owned();
        if change.owner == subject {
            change.owner.clear();
        }
        record.change = Some(change);
        self.encode(&mut record)
    }

    fn encode(&self, record: &mut DecisionRecord) -> Vec<u8> {
        record.subject = self.who.subject().to_owned();
        record.door = self.who.door().into();
        record.tenant_stamp = self.tenant_stamp.as_bytes().to_vec();
        record.config_revision = self.config_revision.to_owned();
        record.encode_to_vec()
    }
}

impl Policy {
    /// Appends a record that depends on no session's state.
    pub(crate) async fn append(
        &self,
        who: &Principal,
        record: impl Fn(Author<'_>) -> Vec<u8>,
    ) -> Result<()> {
        for _ in 0..limits::ATTEMPTS {
            let tenant = self.state.load_tenant(who.tenant()).await?;
            let records = vec![record(Author::new(who, &tenant))];
            let seen = Seen::of_tenant(tenant.stamp);
            if self
                .store
                .confirm(who.tenant(), &seen, of_changes(who, &records))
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
