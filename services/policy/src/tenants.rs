//! A tenant's stored rules and approved skill digests.

use skillgate_proto::{common::v1::Caller, policy::v1::*, stored::StoredTenant};
use skillgate_wire::{ErrorCode, Fault, Principal, Result, Role};
use uuid::Uuid;

use crate::{Policy, limits, rules};

/// The revision of a tenant that has never stored rules.
const FIRST_REVISION: &str = "0";

impl Policy {
    pub(crate) async fn get_rules(&self, request: GetRulesRequest) -> Result<GetRulesResponse> {
        let tenant = self
            .state
            .load_tenant(admin(request.caller)?.tenant())
            .await?;
        let rules = tenant.stored.rules.clone().unwrap_or_default();
        Ok(GetRulesResponse {
            rules: Some(rules),
            revision: revision_of(&tenant.stored).to_owned(),
        })
    }

    pub(crate) async fn put_rules(&self, request: PutRulesRequest) -> Result<PutRulesResponse> {
        let who = admin(request.caller)?;
        let rules = request
            .rules
            .ok_or_else(|| Fault::invalid("`rules` is missing"))?;
        self.check_rule_quota(&who, [&rules])?;
        let warnings = rules::validate(&rules).await?;
        let revision = Uuid::new_v4().simple().to_string();
        let change = self.state.update_tenant(&who, |tenant| {
            if !request.if_revision.is_empty() && request.if_revision != revision_of(tenant) {
                return Err(Fault::new(
                    ErrorCode::RevisionMismatch,
                    "the rules have changed since they were read",
                ));
            }
            tenant.rules = Some(rules.clone());
            tenant.revision.clone_from(&revision);
            Ok(())
        });
        change.await?;
        Ok(PutRulesResponse {
            rules: Some(rules),
            revision,
            warnings,
        })
    }

    pub(crate) async fn approve_skill(
        &self,
        request: ApproveSkillRequest,
    ) -> Result<ApproveSkillResponse> {
        let who = admin(request.caller)?;
        let digest = valid_digest(&request.digest)?;
        let change = self.state.update_tenant(&who, |tenant| {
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
        let who = admin(request.caller)?;
        let digest = valid_digest(&request.digest)?;
        let change = self.state.update_tenant(&who, |tenant| {
            tenant
                .approved_digests
                .retain(|approved| *approved != digest);
            Ok(())
        });
        change.await.map(|()| WithdrawSkillResponse {})
    }

    pub(crate) async fn list_approved_skills(
        &self,
        request: ListApprovedSkillsRequest,
    ) -> Result<ListApprovedSkillsResponse> {
        let tenant = self
            .state
            .load_tenant(admin(request.caller)?.tenant())
            .await?;
        Ok(ListApprovedSkillsResponse {
            digests: tenant.stored.approved_digests.clone(),
        })
    }
}

fn admin(caller: Option<Caller>) -> Result<Principal> {
    let who = Principal::new(caller)?;
    who.require(Role::Admin, "managing the tenant's rules and approvals")
        .map(|()| who)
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
