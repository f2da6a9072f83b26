//! The stored format, version 1. Fields may be added; a tag is never changed or used again.

use prost::Message;
use skillgate_proto::policy::v1::{AgentSettings, Ceiling, Mode, Rules, SkillOrigin, Tool, Workspace};
use skillgate_store::StoreError;
use skillgate_wire::Fault;

use crate::{
    limits,
    store::{Identity, Stamp, Stamped},
};

#[derive(Clone, PartialEq, Message)]
pub struct StoredTenant {
    #[prost(message, optional, tag = "1")]
    pub rules: Option<Rules>,
    /// Empty until rules are first put.
    #[prost(string, tag = "2")]
    pub revision: String,
    /// Sorted.
    #[prost(string, repeated, tag = "3")]
    pub approved_digests: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoredSession {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub instance: String,
    #[prost(string, tag = "3")]
    pub subject: String,
    #[prost(uint64, tag = "4")]
    pub created_at: u64,
    #[prost(message, required, tag = "5")]
    pub workspace: Workspace,
    #[prost(string, tag = "6")]
    pub agent: String,
    /// Unspecified in a child that follows its parent.
    #[prost(enumeration = "Mode", tag = "7")]
    pub mode: i32,
    /// Unset, the configuration decides.
    #[prost(bool, optional, tag = "8")]
    pub allow_reads: Option<bool>,
    #[prost(message, optional, tag = "9")]
    pub rules: Option<Rules>,
    /// Unset in a child that has its parent's.
    #[prost(message, optional, tag = "10")]
    pub tools: Option<StoredTools>,
    #[prost(message, repeated, tag = "11")]
    pub grants: Vec<StoredGrant>,
    #[prost(message, repeated, tag = "12")]
    pub skills: Vec<StoredSkill>,
    /// Nearest first.
    #[prost(message, repeated, tag = "13")]
    pub ancestors: Vec<Ancestor>,
    #[prost(message, optional, tag = "14")]
    pub ceiling: Option<Ceiling>,
    /// The fork skill that made this child.
    #[prost(string, optional, tag = "15")]
    pub fork_skill: Option<String>,
    /// What that skill injected.
    #[prost(string, repeated, tag = "16")]
    pub toolsets: Vec<String>,
    /// SHA-256 of each of the session's own credentials, oldest first.
    #[prost(bytes = "vec", repeated, tag = "17")]
    pub token_digests: Vec<Vec<u8>>,
    /// The agent's own mode, before it was capped.
    #[prost(enumeration = "Mode", tag = "18")]
    pub reported_mode: i32,
    /// The last mode that was set outright. No report goes above it.
    #[prost(enumeration = "Mode", tag = "19")]
    pub chosen_mode: i32,
    #[prost(message, optional, tag = "20")]
    pub settings: Option<AgentSettings>,
    #[prost(bytes = "vec", tag = "21")]
    pub notes: Vec<u8>,
    /// Copied from sessions that are not ancestors.
    #[prost(message, repeated, tag = "22")]
    pub bounds: Vec<StoredBound>,
}

/// How a skill, or a ceiling that has no skill, restricts a session.
#[derive(Clone, PartialEq, Message)]
pub struct StoredBound {
    #[prost(string, optional, tag = "1")]
    pub skill: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub ceiling: Option<Ceiling>,
    #[prost(string, repeated, tag = "3")]
    pub deny: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoredTools {
    #[prost(message, repeated, tag = "1")]
    pub tools: Vec<Tool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Ancestor {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub instance: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoredGrant {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub rule: String,
    /// Milliseconds by the store's clock.
    #[prost(uint64, optional, tag = "3")]
    pub expires_at: Option<u64>,
    #[prost(oneof = "Grantor", tags = "4, 5")]
    pub grantor: Option<Grantor>,
}

#[derive(Clone, PartialEq, Eq, Hash, prost::Oneof)]
pub enum Grantor {
    #[prost(string, tag = "4")]
    User(String),
    /// The name of one of the session's `skills`.
    #[prost(string, tag = "5")]
    Skill(String),
}

/// A skill that was invoked and not revoked.
#[derive(Clone, PartialEq, Message)]
pub struct StoredSkill {
    #[prost(message, required, tag = "1")]
    pub origin: SkillOrigin,
    #[prost(string, repeated, tag = "2")]
    pub deny: Vec<String>,
}

impl StoredSession {
    pub fn identity(&self) -> Identity<'_> {
        Identity { id: &self.id, instance: &self.instance }
    }

    pub fn skill(&self, name: &str) -> Option<&StoredSkill> {
        self.skills.iter().find(|skill| skill.origin.name == name)
    }

    /// All that restricts this session beside its rules and its ancestors.
    pub fn restrictions(&self) -> impl Iterator<Item = StoredBound> {
        let ceiling = StoredBound { skill: self.fork_skill.clone(), ceiling: self.ceiling.clone(), deny: Vec::new() };
        let denials = self.skills.iter().map(|skill| StoredBound {
            skill: Some(skill.origin.name.clone()),
            ceiling: None,
            deny: skill.deny.clone(),
        });
        let all = std::iter::once(ceiling).chain(denials).chain(self.bounds.iter().cloned());
        all.filter(|bound| bound.ceiling.is_some() || !bound.deny.is_empty())
    }

    /// The manifest behind a skill's grant.
    pub fn origin_of(&self, grant: &StoredGrant) -> Option<&SkillOrigin> {
        match &grant.grantor {
            Some(Grantor::Skill(name)) => self.skill(name).map(|skill| &skill.origin),
            _ => None,
        }
    }
}

impl StoredGrant {
    pub fn is_live(&self, now: u64) -> bool {
        self.expires_at.is_none_or(|expires_at| now < expires_at)
    }
}

/// Encodes a new version.
pub fn stamp(message: &impl Message) -> Result<Stamped, Fault> {
    Fault::check_limit("bytes of rules, grants and tools", message.encoded_len(), limits::STORED_BYTES)?;
    Ok(Stamped { stamp: Stamp::random(), body: message.encode_to_vec().into() })
}

pub fn decode<M: Message + Default>(body: &[u8]) -> Result<M, Fault> {
    Ok(M::decode(body).map_err(|error| StoreError::Corrupt(error.to_string()))?)
}
