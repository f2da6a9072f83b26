//! Opens, reads and closes sessions, and invokes their skills.

use skillgate_proto::{policy::v1::*, skills::v1::*, stored::Project};
use skillgate_wire::{Principal, Result, Role, convert};

use crate::Core;

/// Whether opening finds the subject's existing session in the same folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    Shared,
    Own,
}

/// Whether the session's files and processes are the runner's. An external session's are with its
/// caller.
pub fn is_hosted(session: &Session) -> bool {
    session
        .workspace
        .as_ref()
        .is_some_and(|workspace| workspace.hosted)
}

impl Core {
    /// `settings` gives the session's own rules, mode, tools and so on. Its caller and workspace
    /// are filled in here.
    pub async fn open_session(
        &self,
        who: &Principal,
        (mut workspace, project): (Workspace, Project),
        sharing: Sharing,
        mut settings: CreateSessionRequest,
    ) -> Result<CreateSessionResponse> {
        if who.only_instance().is_some() {
            who.require(Role::User, "opening another session")?;
        }
        workspace
            .gateway_urls
            .extend(Some(self.url.clone()).filter(|url| !url.is_empty()));
        if let Some(mode) = self.default_mode
            && convert::mode_from_proto(settings.mode()).is_none()
            && (who.role() >= Role::User || mode <= self.config().approval_mode)
        {
            settings.set_mode(convert::mode_to_proto(mode));
        }
        if sharing == Sharing::Shared && settings.attach_key.is_empty() {
            let kind = if workspace.hosted {
                "hosted"
            } else {
                "external"
            };
            settings.attach_key = format!("{kind}:{}", workspace.cwd);
        }
        let request = CreateSessionRequest {
            caller: who.caller(),
            workspace: Some(workspace),
            ..settings
        };
        self.upstream.open_session(request, project).await
    }

    /// The session as it is now, if `who` may use it. Reading it keeps it alive.
    pub async fn session(&self, who: &Principal, id: &str) -> Result<Session> {
        self.upstream.session(who, id, false).await
    }

    /// Refuses a blocked subject. A gateway in front of another leaves that to the other.
    pub async fn admit(&self, who: &Principal) -> Result<()> {
        if let Ok(policy) = self.policy() {
            rpc!(
                policy.tenants,
                admit_caller,
                AdmitCallerRequest {
                    caller: who.caller()
                }
            );
        }
        Ok(())
    }

    /// Asks without keeping the session alive. False if the policy service cannot say.
    pub async fn has_ended(&self, tenant: &str, owner: &str, id: &str, instance: &str) -> bool {
        let found = self
            .upstream
            .session(&Principal::of_session(tenant, owner, instance), id, true)
            .await;
        found.is_err_and(|fault| fault.is_session_not_found())
    }

    pub async fn close_session(&self, who: &Principal, id: &str) -> Result<Vec<String>> {
        let instances = self.upstream.close_session(who, id).await?;
        self.sessions.remove(&(who.tenant(), id));
        Ok(instances)
    }

    pub async fn skills(&self, who: &Principal, id: &str) -> Result<Vec<Skill>> {
        Ok(self.upstream.skills(who, id).await?.skills)
    }

    /// `is_approved` says that a person has allowed the model's `Skill(name)` call.
    pub async fn invoke(
        &self,
        who: &Principal,
        id: &str,
        name: &str,
        by: Invoker,
        is_approved: bool,
    ) -> Result<InvokeSkillResponse> {
        self.upstream
            .invoke(InvokeSkillRequest {
                approved: is_approved,
                ..invocation(who, id, name, by)
            })
            .await
    }
}

pub fn invocation(who: &Principal, id: &str, name: &str, by: Invoker) -> InvokeSkillRequest {
    InvokeSkillRequest {
        caller: who.caller(),
        session_id: id.to_owned(),
        name: name.to_owned(),
        by: by.into(),
        ..Default::default()
    }
}
