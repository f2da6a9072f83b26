//! The party behind a request.

use skillgate_proto::common::v1::{Caller, Door, ErrorCode, Role};

use crate::{Fault, Result};

pub const MAX_NAME_BYTES: usize = 256;

/// Each door under its name in records, filters and metrics.
pub const DOORS: [(&str, Door); 5] = [
    ("grpc", Door::Grpc),
    ("rest", Door::Rest),
    ("acp", Door::Acp),
    ("hooks", Door::Hooks),
    ("mcp", Door::Mcp),
];

pub fn door_name(door: Door) -> Option<&'static str> {
    DOORS
        .iter()
        .find(|(_, known)| *known == door)
        .map(|(name, _)| *name)
}

/// A [`Caller`] that is known to name a tenant, a subject and a role.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Principal(Caller);

impl Principal {
    pub fn new(caller: Option<Caller>) -> Result<Self> {
        let named = |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len());
        caller
            .filter(|caller| named(&caller.tenant) && named(&caller.subject) && caller.role() != Role::Unspecified)
            .map(Self)
            .ok_or_else(|| {
                Fault::invalid(format!(
                    "`caller` needs a role, and a tenant and a subject of 1 to {MAX_NAME_BYTES} bytes"
                ))
            })
    }

    /// The party that a session's own token stands for: an agent that may use that session alone.
    pub fn of_session(tenant: &str, owner: &str, instance: &str) -> Self {
        Self(Caller {
            tenant: tenant.to_owned(),
            subject: owner.to_owned(),
            role: Role::Agent.into(),
            only_instance: instance.to_owned(),
            ..Caller::default()
        })
    }

    /// An admin of the tenant, for what no caller did, such as an edit of the configuration.
    pub fn operator_of(tenant: &str) -> Self {
        Self(Caller {
            tenant: tenant.to_owned(),
            subject: "operator".to_owned(),
            role: Role::Admin.into(),
            ..Caller::default()
        })
    }

    pub fn is_operator(&self) -> bool {
        self.tenant() == crate::DEFAULT_TENANT && self.role() == Role::Admin
    }

    /// `action` completes the sentence "… is for the admin of the tenant `default`".
    pub fn require_operator(&self, action: &str) -> Result<()> {
        let message = || format!("{action} is for the admin of the tenant `default`");
        self.is_operator()
            .then_some(())
            .ok_or_else(|| Fault::new(ErrorCode::Forbidden, message()))
    }

    pub fn tenant(&self) -> &str {
        &self.0.tenant
    }

    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// A session's own credential is always an agent's.
    pub fn role(&self) -> Role {
        if self.only_instance().is_some() {
            Role::Agent
        } else {
            self.0.role()
        }
    }

    pub fn groups(&self) -> &[String] {
        &self.0.groups
    }

    /// Why [`Self::groups`] may be incomplete.
    pub fn groups_problem(&self) -> Option<&str> {
        Some(self.0.groups_problem.as_str()).filter(|problem| !problem.is_empty())
    }

    /// The door that the request came in by. Never unspecified.
    pub fn door(&self) -> Door {
        Some(self.0.door())
            .filter(|door| *door != Door::Unspecified)
            .unwrap_or(Door::Grpc)
    }

    pub fn set_door(&mut self, door: Door) {
        self.0.set_door(door);
    }

    /// The one session that this party is confined to, if it is.
    pub fn only_instance(&self) -> Option<&str> {
        Some(self.0.only_instance.as_str()).filter(|instance| !instance.is_empty())
    }

    /// Whether this party may use the session that `owner` opened in its tenant.
    pub fn may_use(&self, owner: &str, instance: &str) -> bool {
        match self.only_instance() {
            Some(only) => only == instance,
            None => self.role() == Role::Admin || self.subject() == owner,
        }
    }

    /// Refuses a lesser role. `action` completes the sentence "… needs the user role".
    pub fn require(&self, role: Role, action: &str) -> Result<()> {
        if self.role() >= role {
            return Ok(());
        }
        let name = if role == Role::Admin { "admin" } else { "user" };
        Err(Fault::new(
            ErrorCode::Forbidden,
            format!("{action} needs the {name} role"),
        ))
    }

    /// The `caller` field of a request on this party's behalf.
    pub fn caller(&self) -> Option<Caller> {
        Some(self.0.clone())
    }
}
