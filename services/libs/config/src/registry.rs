//! The tenants that the operator has set by the API. They are kept in the store, and add to the file.

use std::collections::{BTreeMap, HashSet};

use sha2::{Digest, Sha256};

use crate::{Config, DEFAULT_TENANT, Limits, Token, sections::tenants::MAX_SUBJECT_BYTES};

#[derive(Debug, Clone, Default)]
pub struct Registry {
    /// `None` until it has been read.
    pub revision: Option<String>,
    pub tenants: BTreeMap<String, Registered>,
    /// By [`Self::digest_of`], so that a deleted tenant stays shut out and its name is not kept.
    pub deleted: HashSet<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Registered {
    pub standing: Standing,
    pub limits: Limits,
    pub sources: Option<Vec<String>>,
    pub tokens: Vec<Token>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Active,
    Suspended,
    Deleting,
}

impl Registry {
    pub fn digest_of(tenant: &str) -> String {
        hex::encode(Sha256::digest(tenant))
    }
}

impl Token {
    pub fn new(subject: &str, role: &str, groups: &[String], sha256: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            (1..=MAX_SUBJECT_BYTES).contains(&name.len()) && !name.contains(char::is_control)
        };
        if !is_name(subject) || !groups.iter().all(|group| is_name(group)) {
            return Err(format!(
                "a subject or a group is one line of 1 to {MAX_SUBJECT_BYTES} bytes"
            ));
        }
        let mut digest = [0; 32];
        hex::decode_to_slice(sha256.trim(), &mut digest)
            .map_err(|_| "`sha256` is the token's digest, in 64 hex digits")?;
        if digest == *Sha256::digest("") {
            return Err("`sha256` is the digest of an empty token".to_owned());
        }
        Ok(Self {
            subject: subject.to_owned(),
            role: role.parse()?,
            groups: groups.to_vec(),
            sha256: digest,
        })
    }
}

impl Config {
    /// Whether anyone but the operator may have sessions.
    pub fn has_tenants(&self) -> bool {
        self.oidc.is_some() || !self.tenants.is_empty() || !self.registry.tenants.is_empty()
    }

    /// Whether the file or the API names the tenant.
    pub fn knows_tenant(&self, name: &str) -> bool {
        name == DEFAULT_TENANT
            || self.tenants.contains_key(name)
            || self.registry.tenants.contains_key(name)
    }

    /// False if the tenant is suspended, or is being deleted.
    pub fn is_active(&self, name: &str) -> bool {
        (self.registry.tenants.get(name)).is_none_or(|it| it.standing == Standing::Active)
    }

    /// Whether the tenant has been deleted, or is being.
    pub fn is_deleted(&self, name: &str) -> bool {
        let Registry {
            tenants, deleted, ..
        } = &*self.registry;
        match tenants.get(name) {
            Some(registered) => registered.standing == Standing::Deleting,
            None if deleted.is_empty() || self.tenants.contains_key(name) => false,
            None => deleted.contains(&Registry::digest_of(name)),
        }
    }
}
