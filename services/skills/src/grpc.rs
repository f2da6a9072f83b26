//! The gRPC handlers: each call gets a span, and its fault becomes a status.

use skillgate_proto::{
    policy::v1::{
        AdmitCallerRequest, RecordChangeRequest, SkillDigest, record_change_request::Change,
    },
    skills::v1::{skill_service_server::SkillService, *},
};
use skillgate_wire::{Principal, Role};
use tonic::{Request, Response, Status};
use tracing::instrument;

use crate::Skills;

type Reply<T> = Result<Response<T>, Status>;

impl Skills {
    /// Refuses all but an admin who is not blocked.
    async fn admit(&self, who: &Principal, action: &str) -> Result<(), Status> {
        who.require(Role::Admin, action)?;
        let request = Request::new(AdmitCallerRequest {
            caller: who.caller(),
        });
        self.policy.tenants.admit_caller(request).await.map(drop)
    }

    /// The policy service owns the log, so a change is acknowledged only once that has it.
    async fn record(&self, who: &Principal, change: Change) -> Result<(), Status> {
        let request = Request::new(RecordChangeRequest {
            caller: who.caller(),
            change: Some(change),
        });
        self.policy.decisions.record_change(request).await.map(drop)
    }
}

#[tonic::async_trait]
impl SkillService for Skills {
    #[instrument(name = "skills.attach_project_skills", skip_all)]
    async fn attach_project_skills(
        &self,
        request: Request<AttachProjectSkillsRequest>,
    ) -> Reply<AttachProjectSkillsResponse> {
        let request = request.into_inner();
        let who = Principal::new(request.caller)?;
        let project_skills = self
            .manifests
            .attach(&who, request.files, request.refused)
            .await?;
        Ok(Response::new(AttachProjectSkillsResponse {
            project_skills,
        }))
    }

    #[instrument(name = "skills.list_skills", skip_all)]
    async fn list_skills(&self, request: Request<ListSkillsRequest>) -> Reply<ListSkillsResponse> {
        let ListSkillsRequest { caller, session_id } = request.into_inner();
        let authorized = self.authorize(Principal::new(caller)?, session_id).await?;
        Ok(Response::new(self.list(&authorized).await?))
    }

    #[instrument(name = "skills.invoke_skill", skip_all)]
    async fn invoke_skill(
        &self,
        request: Request<InvokeSkillRequest>,
    ) -> Reply<InvokeSkillResponse> {
        Ok(Response::new(self.invoke(request.into_inner()).await?))
    }

    #[instrument(name = "skills.put_tenant_skill", skip_all)]
    async fn put_tenant_skill(
        &self,
        request: Request<PutTenantSkillRequest>,
    ) -> Reply<PutTenantSkillResponse> {
        let PutTenantSkillRequest {
            caller,
            name,
            content,
        } = request.into_inner();
        let who = Principal::new(caller)?;
        self.admit(&who, "storing a skill").await?;
        let skill = self.manifests.put_tenant_skill(&who, name, content).await?;
        self.record(
            &who,
            Change::SkillStored(SkillDigest {
                name: skill.name.clone(),
                digest: skill.digest.clone(),
            }),
        )
        .await?;
        Ok(Response::new(PutTenantSkillResponse { skill: Some(skill) }))
    }

    #[instrument(name = "skills.delete_tenant_skill", skip_all)]
    async fn delete_tenant_skill(
        &self,
        request: Request<DeleteTenantSkillRequest>,
    ) -> Reply<DeleteTenantSkillResponse> {
        let DeleteTenantSkillRequest { caller, name } = request.into_inner();
        let who = Principal::new(caller)?;
        self.admit(&who, "deleting a skill").await?;
        self.manifests.require_tenant_skill(&who, &name).await?;
        // The record ends the skill's grants. It comes first, so that a retry can still make it.
        let deleted = SkillDigest {
            name: name.clone(),
            digest: String::new(),
        };
        self.record(&who, Change::SkillDeleted(deleted)).await?;
        self.manifests.delete_tenant_skill(&who, &name).await?;
        Ok(Response::new(DeleteTenantSkillResponse {}))
    }
}
