//! The tenants that the operator creates, limits, suspends and deletes.

use std::collections::{BTreeSet, HashSet};

use prost::Message;
use skillgate_config::{Config, GitUrl, Limits, Token};
use skillgate_proto::{common::v1::Caller, policy::v1::*};
use skillgate_wire::{DEFAULT_TENANT, ErrorCode, Fault, MAX_NAME_BYTES, Principal, Result};

use crate::{Policy, limits, state::stored::decode, store::Registry};

const MAX_TENANTS: usize = 20_000;
/// Every service holds all entries, and reads them again after each change.
const MAX_ENTRY_BYTES: usize = 64 << 10;

/// Prefixes of the registry's entries. The first holds a [`RegisteredTenant`]. The second is followed
/// by a digest, and holds the last version of the deleted tenant's rules, in digits.
const TENANT: &str = "tenant:";
const DELETED: &str = "deleted:";

impl Policy {
    pub(crate) async fn list_tenants(
        &self,
        request: ListTenantsRequest,
    ) -> Result<ListTenantsResponse> {
        authorize(request.caller)?;
        if let Some(known) = request.known_revision.filter(|_| !request.with_seen)
            && known == self.store.registry_revision().await?
        {
            return Ok(ListTenantsResponse {
                revision: known,
                ..Default::default()
            });
        }
        let registry = self.store.registry().await?;
        let deleted = registry
            .entries
            .keys()
            .filter_map(|it| it.strip_prefix(DELETED));
        let mut seen = BTreeSet::new();
        if request.with_seen {
            seen.extend(self.store.tenants().await?);
            seen.extend(self.store.tenants_with_usage().await?);
        }
        Ok(ListTenantsResponse {
            tenants: tenants_of(&registry)?,
            deleted: deleted.map(str::to_owned).collect(),
            seen: seen.into_iter().collect(),
            revision: registry.revision,
        })
    }

    pub(crate) async fn put_tenant(&self, request: PutTenantRequest) -> Result<PutTenantResponse> {
        authorize(request.caller.clone())?;
        let registry = self.store.registry().await?;
        let key = entry(request.tenant.as_ref().map_or("", |it| &it.name));
        let before = registry.entries.get(&key);
        let sets_standing = !request.keeps_standing || before.is_none();
        let tenant = merged(request, before.map(|it| decode(it)).transpose()?);
        let name = &tenant.name;
        if before.is_some() && tenant.standing() == Standing::Deleting {
            return Err(Fault::invalid(
                "the tenant is being deleted; repeat that request first",
            ));
        }
        let digests = validate(&tenant)?;
        let check = |registry: &Registry| {
            if registry.entries.get(&key) != before {
                return Err(limits::too_contended());
            }
            let mut others = tenants_of(registry)?;
            others.retain(|it| it.name != *name);
            Fault::check_limit("tenants", others.len() + 1, MAX_TENANTS)?;
            refuse_taken(&digests, &others, &self.config())
        };
        check(&registry)?;
        // A replica that missed the deletion remembers the old version, and would take a lower one
        // for a loss.
        let last = registry.entries.get(&tombstone(name));
        let version = last.and_then(|it| str::from_utf8(it).ok()?.parse::<u64>().ok());
        let is_suspended = tenant.standing() == Standing::Suspended;
        if sets_standing {
            self.suspend(name, is_suspended, version.map(|it| it + 1))
                .await?;
        }
        let body = tenant.encode_to_vec();
        self.change_registry(check, (&key, &body), &tombstone(name))
            .await?;
        Ok(PutTenantResponse {
            tenant: Some(tenant),
        })
    }

    pub(crate) async fn retire_tenant(
        &self,
        request: RetireTenantRequest,
    ) -> Result<RetireTenantResponse> {
        let caller = request.caller.clone();
        authorize(request.caller)?;
        let name = &request.name;
        valid_name(name)?;
        if self.config().tenants.contains_key(name) {
            return Err(Fault::invalid(
                "the configuration has an entry for this tenant; remove that first",
            ));
        }
        let all = self
            .list_tenants(ListTenantsRequest {
                caller,
                known_revision: None,
                with_seen: true,
            })
            .await?;
        let is_known = all.seen.contains(name)
            || all.tenants.iter().any(|it| it.name == *name)
            || !self.store.list_sessions(name, None, 1).await?.is_empty()
            || self.config().removed_tenants.contains_key(name);
        if !is_known {
            return Err(Fault::new(
                ErrorCode::TenantNotFound,
                format!("no tenant `{name}`"),
            ));
        }
        let retired = RegisteredTenant {
            name: name.clone(),
            standing: Standing::Deleting.into(),
            ..Default::default()
        };
        self.suspend(name, true, None).await?;
        self.change_registry(
            |_| Ok(()),
            (&entry(name), &retired.encode_to_vec()),
            &tombstone(name),
        )
        .await?;
        Ok(RetireTenantResponse {})
    }

    pub(crate) async fn purge_tenant(
        &self,
        request: PurgeTenantRequest,
    ) -> Result<PurgeTenantResponse> {
        authorize(request.caller)?;
        let name = &request.name;
        let is_retired = |registry: &Registry| match registry.entries.get(&entry(name)) {
            Some(body) if decode::<RegisteredTenant>(body)?.standing() == Standing::Deleting => {
                Ok(())
            }
            _ => Err(Fault::new(
                ErrorCode::TenantNotFound,
                format!("no tenant `{name:.256}` is being deleted"),
            )),
        };
        let registry = self.store.registry().await?;
        // The answer to an earlier sending may have been lost.
        if registry.entries.contains_key(&tombstone(name)) {
            return Ok(PurgeTenantResponse { is_done: true });
        }
        is_retired(&registry)?;
        if let Some(archive) = &self.archive
            && !archive.purge(name).await?
        {
            return Ok(PurgeTenantResponse { is_done: false });
        }
        let version = self
            .state
            .load_tenant(name)
            .await?
            .stored_version()
            .to_string();
        self.store.purge(name).await?;
        self.change_registry(
            is_retired,
            (&tombstone(name), version.as_bytes()),
            &entry(name),
        )
        .await?;
        Ok(PurgeTenantResponse { is_done: true })
    }

    /// Every check confirms the tenant's stored state, so none is allowed once this has returned.
    async fn suspend(&self, name: &str, is_suspended: bool, version: Option<u64>) -> Result<()> {
        let who = Principal::operator_of(name);
        let change = self.state.update_tenant(&who, |stored| {
            stored.is_suspended = is_suspended;
            stored.version = stored.version.max(version);
            Ok(())
        });
        change.await
    }

    async fn change_registry(
        &self,
        check: impl Fn(&Registry) -> Result<()>,
        set: (&str, &[u8]),
        remove: &str,
    ) -> Result<()> {
        for _ in 0..limits::ATTEMPTS {
            let registry = self.store.registry().await?;
            check(&registry)?;
            if self
                .store
                .swap_registry(&registry.revision, set, remove)
                .await?
            {
                return Ok(());
            }
        }
        Err(limits::too_contended())
    }
}

fn authorize(caller: Option<Caller>) -> Result<()> {
    Principal::new(caller)?.require_operator("managing tenants")
}

fn merged(request: PutTenantRequest, stored: Option<RegisteredTenant>) -> RegisteredTenant {
    fn pick<T>(keeps: bool, stored: T, new: T) -> T {
        if keeps { stored } else { new }
    }
    let new = request.tenant.unwrap_or_default();
    let Some(stored) = stored else { return new };
    RegisteredTenant {
        name: new.name,
        standing: pick(request.keeps_standing, stored.standing, new.standing),
        limits: pick(request.keeps_limits, stored.limits, new.limits),
        sources: pick(request.keeps_sources, stored.sources, new.sources),
        tokens: pick(request.keeps_tokens, stored.tokens, new.tokens),
    }
}

fn entry(name: &str) -> String {
    format!("{TENANT}{name}")
}

fn tombstone(name: &str) -> String {
    format!("{DELETED}{}", skillgate_config::Registry::digest_of(name))
}

fn tenants_of(registry: &Registry) -> Result<Vec<RegisteredTenant>> {
    let entries = registry
        .entries
        .iter()
        .filter(|(name, _)| name.starts_with(TENANT));
    entries.map(|(_, body)| decode(body)).collect()
}

fn valid_name(name: &str) -> Result<()> {
    if name == DEFAULT_TENANT {
        return Err(Fault::invalid(
            "the tenant `default` is the operator's own; only the configuration sets it",
        ));
    }
    if !(1..=MAX_NAME_BYTES).contains(&name.len())
        || name.contains(char::is_control)
        || name.trim() != name
    {
        return Err(Fault::invalid(format!(
            "a tenant's name is one line of 1 to {MAX_NAME_BYTES} bytes, with no space at its ends"
        )));
    }
    Ok(())
}

/// Returns the digests of its tokens.
fn validate(tenant: &RegisteredTenant) -> Result<HashSet<[u8; 32]>> {
    valid_name(&tenant.name)?;
    Fault::check_limit(
        "bytes of a tenant's settings",
        tenant.encoded_len(),
        MAX_ENTRY_BYTES,
    )?;
    if tenant.standing() == Standing::Deleting {
        return Err(Fault::invalid("a tenant is active or suspended"));
    }
    Limits::from_pairs(
        tenant
            .limits
            .iter()
            .map(|(key, value)| (key.as_str(), *value)),
    )
    .map_err(Fault::invalid)?;
    for (number, pattern) in (1..).zip(tenant.sources.iter().flat_map(|it| &it.patterns)) {
        GitUrl::pattern(pattern).map_err(|problem| {
            Fault::invalid(format!("source {number} cannot be used: {problem}"))
        })?;
    }
    let mut digests = HashSet::new();
    for token in &tenant.tokens {
        let token = Token::new(&token.subject, &token.role, &token.groups, &token.sha256);
        if !digests.insert(token.map_err(Fault::invalid)?.sha256) {
            return Err(taken());
        }
    }
    Ok(digests)
}

fn refuse_taken(
    digests: &HashSet<[u8; 32]>,
    others: &[RegisteredTenant],
    config: &Config,
) -> Result<()> {
    let configured = config.tenants.values().flat_map(|it| &it.tokens);
    let registered = others.iter().flat_map(|it| &it.tokens);
    let registered =
        registered.filter_map(|it| hex::decode(it.sha256.trim()).ok()?.try_into().ok());
    match configured
        .map(|it| it.sha256)
        .chain(registered)
        .any(|it| digests.contains(&it))
    {
        true => Err(taken()),
        false => Ok(()),
    }
}

fn taken() -> Fault {
    Fault::invalid("one of these digests is listed already; a token has one identity")
}
