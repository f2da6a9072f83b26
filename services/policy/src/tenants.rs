//! A tenant's stored rules, policies and approved skill digests.

use std::{collections::BTreeMap, sync::Arc};

use skillgate_config::{Config, MAX_POLICIES};
use skillgate_engine as engine;
use skillgate_proto::{common::v1::Caller, policy::v1::*, stored::StoredTenant};
use skillgate_wire::{ErrorCode, Fault, Principal, Result, Role, convert, off_thread_if};
use uuid::Uuid;

use crate::{
    Policy, limits,
    policies::{policy_from_proto, policy_to_proto, rules_to_proto},
    rules,
    state::Tenant,
};

/// The revision of a tenant that has never stored rules.
const FIRST_REVISION: &str = "0";
const SKILL_NAME_BYTES: usize = 256;

impl Policy {
    pub(crate) async fn get_rules(&self, request: GetRulesRequest) -> Result<GetRulesResponse> {
        let (who, tenant) = self.admin(request.caller).await?;
        if request.configured {
            let config = tenant.config();
            let own = config.tenant(who.tenant());
            let rules = config.rules.iter().chain(&own.rules);
            return Ok(GetRulesResponse {
                rules: Some(rules_to_proto(rules)),
                policies: config
                    .policies_of(who.tenant())
                    .map(policy_to_proto)
                    .collect(),
                revision: config.revision.clone(),
                layers: [
                    layers_of(&config.rules, &config.policies, true),
                    layers_of(&own.rules, &own.policies, false),
                ]
                .concat(),
                tenant_in_shadow: own.shadow,
            });
        }
        Ok(GetRulesResponse {
            rules: Some(tenant.stored.rules.clone().unwrap_or_default()),
            policies: tenant.stored.policies.clone(),
            revision: revision_of(&tenant.stored).to_owned(),
            ..GetRulesResponse::default()
        })
    }

    pub(crate) async fn put_rules(&self, request: PutRulesRequest) -> Result<PutRulesResponse> {
        let (who, before) = self.admin(request.caller).await?;
        let rules = request
            .rules
            .ok_or_else(|| Fault::invalid("`rules` is missing"))?;
        let mut policies = request.policies.map(|it| it.policies);
        let in_force = policies.as_ref().unwrap_or(&before.stored.policies);
        let all = || {
            in_force
                .iter()
                .flat_map(|it| &it.permissions)
                .chain([&rules])
        };
        self.check_rule_quota(&who, all())?;
        Fault::check_limit("rules", all().map(limits::rule_count).sum(), limits::RULES)?;
        let mut warnings = rules::validate(&rules).await?;
        let mut unknown = Vec::new();
        if let Some(given) = policies.take() {
            let (config, name) = (self.config(), who.tenant().to_owned());
            let checked =
                off_thread_if(true, move || checked_policies(&config, &name, given)).await?;
            (policies, unknown) = (Some(checked.policies), checked.unknown_names);
            warnings.extend(checked.warnings);
        }
        let dropped = warnings.iter().filter(|it| it.contains(rules::DROPPED));
        if let Some(fatal) = dropped.chain(&unknown).next().filter(|_| request.strict) {
            return Err(Fault::new(
                ErrorCode::InvalidRule,
                format!("nothing is stored: {fatal}"),
            ));
        }
        warnings.extend(unknown);

        let mut revision = revision_of(&before.stored).to_owned();
        if !request.dry_run {
            revision = Uuid::new_v4().simple().to_string();
            let change = self.state.update_tenant(&who, |tenant| {
                if !request.if_revision.is_empty() && request.if_revision != revision_of(tenant) {
                    return Err(Fault::new(
                        ErrorCode::RevisionMismatch,
                        "the rules have changed since they were read",
                    ));
                }
                tenant.rules = Some(rules.clone());
                if let Some(policies) = &policies {
                    tenant.policies.clone_from(policies);
                }
                tenant.revision.clone_from(&revision);
                Ok(())
            });
            change.await?;
        }
        Ok(PutRulesResponse {
            rules: Some(rules),
            policies: policies.unwrap_or_else(|| before.stored.policies.clone()),
            revision,
            warnings,
        })
    }

    pub(crate) async fn approve_skill(
        &self,
        request: ApproveSkillRequest,
    ) -> Result<ApproveSkillResponse> {
        let (who, _) = self.admin(request.caller).await?;
        let digest = valid_digest(&request.digest)?;
        Fault::check_limit("bytes of `name`", request.name.len(), SKILL_NAME_BYTES)?;
        let change = self.state.update_tenant(&who, |tenant| {
            if !request.name.is_empty() {
                tenant
                    .approved_names
                    .insert(digest.clone(), request.name.clone());
            }
            if let Err(place) = tenant.approved_digests.binary_search(&digest) {
                tenant.approved_digests.insert(place, digest.clone());
            }
            Fault::check_limit(
                "approved digests",
                tenant.approved_digests.len(),
                limits::APPROVED_DIGESTS,
            )
        });
        change.await.map(|()| ApproveSkillResponse {})
    }

    pub(crate) async fn withdraw_skill(
        &self,
        request: WithdrawSkillRequest,
    ) -> Result<WithdrawSkillResponse> {
        let (who, _) = self.admin(request.caller).await?;
        let digest = valid_digest(&request.digest)?;
        let change = self.state.update_tenant(&who, |tenant| {
            tenant
                .approved_digests
                .retain(|approved| *approved != digest);
            tenant.approved_names.remove(&digest);
            Ok(())
        });
        change.await.map(|()| WithdrawSkillResponse {})
    }

    pub(crate) async fn list_approved_skills(
        &self,
        request: ListApprovedSkillsRequest,
    ) -> Result<ListApprovedSkillsResponse> {
        let (_, tenant) = self.admin(request.caller).await?;
        Ok(ListApprovedSkillsResponse {
            digests: tenant.stored.approved_digests.clone(),
            names: tenant.stored.approved_names.clone(),
        })
    }

    pub(crate) async fn admin(&self, caller: Option<Caller>) -> Result<(Principal, Arc<Tenant>)> {
        let who = Principal::new(caller)?;
        who.require(Role::Admin, "managing the tenant's rules and approvals")?;
        let tenant = self.state.admitted_tenant(&who).await?;
        Ok((who, tenant))
    }
}

fn layers_of(
    rules: &[engine::Entry],
    policies: &[skillgate_config::Policy],
    every_tenant: bool,
) -> Vec<RuleLayer> {
    let own = match every_tenant {
        true => engine::Source::Config,
        false => engine::Source::Tenant,
    };
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    if !policies.is_empty() {
        by_source.insert(&own, Vec::new());
    }
    for entry in rules {
        by_source.entry(&entry.source).or_default().push(entry);
    }
    let layer = |(source, entries): (&engine::Source, _)| RuleLayer {
        source: Some(convert::source_to_proto(source.clone())),
        every_tenant,
        rules: Some(rules_to_proto(entries)),
        policies: match *source == own {
            true => policies.iter().map(policy_to_proto).collect(),
            false => Vec::new(),
        },
    };
    by_source.into_iter().map(layer).collect()
}

#[derive(Default)]
struct CheckedPolicies {
    policies: Vec<NamedPolicy>,
    warnings: Vec<String>,
    unknown_names: Vec<String>,
}

fn checked_policies(
    config: &Config,
    tenant: &str,
    given: Vec<NamedPolicy>,
) -> Result<CheckedPolicies> {
    Fault::check_limit("policies", given.len(), MAX_POLICIES)?;
    let mut checked = CheckedPolicies::default();
    for named in given {
        if checked.policies.iter().any(|it| it.name == named.name) {
            return Err(Fault::invalid(format!(
                "two policies are called `{}`",
                named.name
            )));
        }
        let (policy, warnings) = policy_from_proto(&named)?;
        checked.warnings.extend(warnings);
        checked
            .unknown_names
            .extend(config.unknown_groups(tenant, &policy));
        checked.unknown_names.extend(config.unknown_agents(&policy));
        // As it was read, so that a remote's credentials are not stored.
        checked.policies.push(policy_to_proto(&policy));
    }
    Ok(checked)
}

fn revision_of(tenant: &StoredTenant) -> &str {
    if tenant.revision.is_empty() {
        FIRST_REVISION
    } else {
        &tenant.revision
    }
}

fn valid_digest(digest: &str) -> Result<String> {
    let mut bytes = [0; 32];
    hex::decode_to_slice(digest, &mut bytes)
        .map_err(|_| Fault::invalid("a digest is a SHA-256 in 64 hex digits"))?;
    Ok(hex::encode(bytes))
}
