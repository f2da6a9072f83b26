//! The credentials that the configuration accepts, which a reload replaces.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arc_swap::ArcSwap;
use sha2::{Digest, Sha256};
use skillgate_config::{Commit, Config, LiveConfig};
use skillgate_proto::common::v1::Caller;
use skillgate_store::Backend;
use skillgate_wire::Fault;
use tokio::sync::watch;

use super::{TokenDigest, caller, listed::Listed, oidc::Provider, operator, role_of, unauthorized};
use crate::error::StartError;

pub struct Credentials {
    accepted: ArcSwap<Accepted>,
    /// Notified whenever a credential may have become invalid.
    pub changes: watch::Sender<()>,
    backend: Backend,
}

#[derive(Default)]
pub struct Accepted {
    pub config: Arc<Config>,
    /// Keyed by SHA-256, so that the timing of a look-up can leak a digest but not a token.
    pub tokens: HashMap<TokenDigest, Caller>,
    /// Those who hold `tokens`, by tenant.
    subjects: HashMap<String, HashSet<String>>,
    pub provider: Option<Arc<Provider>>,
    /// Only with a provider. Without one, a tenant's credentials go with its entry.
    listed: Option<Listed>,
    /// Once true, this stays true, so that removing the last credential locks everybody out instead
    /// of letting everybody in.
    pub is_required: bool,
}

impl Credentials {
    pub fn new(config: &Config, backend: &Backend) -> Result<Arc<Self>, StartError> {
        let credentials = Self {
            accepted: ArcSwap::default(),
            changes: watch::Sender::new(()),
            backend: backend.clone(),
        };
        credentials.adopt(credentials.prepare(config)?);
        Ok(Arc::new(credentials))
    }

    pub fn follow(self: &Arc<Self>, config: &LiveConfig) {
        config.follow(self, |credentials, config| {
            let accepted = credentials.prepare(config)?;
            Ok::<Commit, StartError>(Box::new(move || credentials.adopt(accepted)))
        });
    }

    pub fn are_configured(&self) -> bool {
        self.accepted.load().is_required
    }

    pub fn accepted(&self) -> Arc<Accepted> {
        self.accepted.load_full()
    }

    /// What `config` accepts. Nothing changes until that is adopted.
    fn prepare(&self, config: &Config) -> Result<Accepted, StartError> {
        let tokens = tokens(config)?;
        let before = self.accepted();
        let mut subjects = HashMap::<_, HashSet<_>>::new();
        for holder in tokens.values() {
            subjects
                .entry(holder.tenant.clone())
                .or_default()
                .insert(holder.subject.clone());
        }
        let provider = config
            .oidc
            .as_ref()
            .map(|oidc| Provider::new(before.provider.as_ref(), oidc, &self.changes))
            .transpose()
            .map_err(StartError::Oidc)?;
        let is_required = before.is_required || !tokens.is_empty() || provider.is_some();
        Ok(Accepted {
            config: Arc::new(config.clone()),
            tokens,
            subjects,
            listed: provider
                .is_some()
                .then(|| Listed::new(&self.backend, config)),
            provider,
            is_required,
        })
    }

    fn adopt(&self, mut accepted: Accepted) {
        if let Some(listed) = &mut accepted.listed {
            listed.record();
        }
        if accepted.is_required && accepted.tokens.is_empty() && accepted.provider.is_none() {
            tracing::warn!(
                "no credential is left, so every caller is refused; \
                 only a restart turns authentication off"
            );
        }
        self.accepted.store(Arc::new(accepted));
        self.changes.send_replace(());
    }
}

impl Accepted {
    /// Whether the subject may still have a credential. An identity provider cannot be asked, so
    /// every subject of its tenants counts.
    pub fn knows(&self, tenant: &str, subject: &str) -> bool {
        !self.is_required
            || self
                .subjects
                .get(tenant)
                .is_some_and(|subjects| subjects.contains(subject))
            || self.provider.as_ref().is_some_and(|provider| {
                provider.covers_tenant(tenant) && !self.has_shut_out(tenant)
            })
    }

    /// Whether the tenant is refused, as far as this process knows without the store.
    pub fn has_shut_out(&self, tenant: &str) -> bool {
        let was_removed = |listed: &Listed| listed.was_removed_here(tenant);
        self.refusal(tenant).is_some()
            || !self.config.knows_tenant(tenant) && self.listed.as_ref().is_some_and(was_removed)
    }

    fn refusal(&self, tenant: &str) -> Option<&'static str> {
        if self.config.is_deleted(tenant) {
            return Some("the tenant has been deleted");
        }
        (self.config.refuses_unknown_tenants && !self.config.knows_tenant(tenant))
            .then_some("the token names a tenant that the operator has not created")
    }

    /// Also refuses a tenant whose entry was removed at any time.
    pub async fn admit_tenant(&self, tenant: &str) -> Result<(), Fault> {
        if let Some(refusal) = self.refusal(tenant) {
            return Err(unauthorized(refusal));
        }
        if self.config.knows_tenant(tenant) {
            return Ok(());
        }
        match &self.listed {
            Some(listed) if listed.was_removed(tenant).await? => Err(unauthorized(
                "the tenant was removed from the configuration, and needs an entry there again",
            )),
            _ => Ok(()),
        }
    }
}

fn tokens(config: &Config) -> Result<HashMap<TokenDigest, Caller>, StartError> {
    let mut callers = HashMap::new();
    let registered = config
        .registry
        .tenants
        .iter()
        .map(|(name, it)| (name, &it.tokens));
    // The file comes last, and so wins.
    for (tenant, tokens) in
        registered.chain(config.tenants.iter().map(|(name, it)| (name, &it.tokens)))
    {
        for token in tokens {
            callers.insert(
                token.sha256,
                Caller {
                    groups: token.groups.clone(),
                    ..caller(tenant, &token.subject, role_of(token.role))
                },
            );
        }
    }
    if let Some(token) = &config.token {
        // A token read from a file or a secret often ends in a newline, which no header could
        // carry.
        let token = token.expose().trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(StartError::UnusableToken);
        }
        callers.insert(Sha256::digest(token).into(), operator());
    }
    Ok(callers)
}
