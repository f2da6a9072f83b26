//! Gathers one session's skills from every level.

use std::collections::HashSet;

use skillgate_manifest::{Catalog, Sources};
use skillgate_proto::{common::v1::Caller, policy::v1::*};
use skillgate_wire::{Fault, Principal, Result, Role, off_thread_if};
use tonic::Request;

use crate::Skills;

/// The subject under which this service reads a tenant's approved digests.
const SERVICE_SUBJECT: &str = "skillgate-skills";

/// More skills than this are ranked off the async workers.
const FEW_SKILLS: usize = 200;

/// A session that the policy service has let `who` use.
pub struct Authorized {
    pub who: Principal,
    pub session: Session,
    pub workspace: Workspace,
}

impl Skills {
    pub(crate) async fn authorize(&self, who: Principal, session_id: String) -> Result<Authorized> {
        let request = Request::new(GetSessionRequest {
            caller: who.caller(),
            session_id,
            passive: false,
        });
        let session = self
            .policy
            .sessions
            .get_session(request)
            .await?
            .into_inner()
            .session
            .unwrap_or_default();
        let incomplete = || Fault::internal("the policy service gave a session with no workspace");
        Ok(Authorized {
            who,
            workspace: session.workspace.clone().ok_or_else(incomplete)?,
            session,
        })
    }

    pub(crate) async fn with_catalog<T: Send + 'static>(
        &self,
        authorized: &Authorized,
        read: impl FnOnce(&Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (tenant, project, operator, approved) = tokio::try_join!(
            self.manifests.of_tenant(authorized.who.tenant()),
            self.manifests
                .of_project(authorized.who.tenant(), &authorized.workspace),
            self.operator.skills(),
            self.approved_digests(authorized),
        )?;
        let config = self.config();
        let agent = authorized.session.agent.clone();
        let is_hosted = authorized.workspace.hosted;
        let count = tenant.skills.len() + project.skills.len() + operator.skills.len();
        off_thread_if(count > FEW_SKILLS, move || {
            read(&Catalog::new(&Sources {
                config: &config,
                agent: &agent,
                tenant: &tenant,
                project: &project,
                operator: &operator,
                trusts: &|skill| {
                    let is_approved = |digests: &HashSet<_>| digests.contains(&skill.digest);
                    (is_hosted && !skill.is_external) || approved.as_ref().is_none_or(is_approved)
                },
            }))
        })
        .await
    }

    /// `None` if the session's project skills need no approval.
    async fn approved_digests(&self, authorized: &Authorized) -> Result<Option<HashSet<String>>> {
        let workspace = &authorized.workspace;
        if (workspace.hosted && workspace.clone_root.is_empty())
            || self.config().skills.trust_external
            || workspace.project_skills.is_empty()
        {
            return Ok(None);
        }
        self.all_approved(authorized).await.map(Some)
    }

    pub(crate) async fn approves(&self, authorized: &Authorized, digest: &str) -> Result<bool> {
        Ok(self.config().skills.trust_external
            || self.all_approved(authorized).await?.contains(digest))
    }

    pub(crate) async fn all_approved(&self, authorized: &Authorized) -> Result<HashSet<String>> {
        let caller = Caller {
            tenant: authorized.who.tenant().to_owned(),
            subject: SERVICE_SUBJECT.to_owned(),
            role: Role::Admin.into(),
            ..Caller::default()
        };
        let request = Request::new(ListApprovedSkillsRequest {
            caller: Some(caller),
        });
        let approved = self.policy.tenants.list_approved_skills(request).await?;
        Ok(HashSet::from_iter(approved.into_inner().digests))
    }
}
