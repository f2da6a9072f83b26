//! Opens, reads and closes sessions, for every door.

use std::{path::Path, sync::Arc};

use futures::future::join_all;
use serde_json::json;
use skillgate_engine::Mode;
use skillgate_proto::{
    policy::v1::{
        CloseSessionRequest, CreateSessionRequest, CreateSessionResponse, GetSessionRequest, Session, SetModeRequest,
        Workspace,
    },
    skills::v1::{AttachProjectSkillsRequest, ManifestFile, Refusal},
};
use skillgate_wire::{Fault, Role, convert, off_thread_if};
use tonic::Request;

use crate::{
    Gateway,
    auth::Authenticated,
    clients::BoundClient,
    error::Error,
    events::Event,
    hub::{self, Address},
};

/// Where a new session's files are.
pub enum Location {
    /// In the tenant's workspace on this gateway.
    Hosted { cwd: Option<String>, filters_searches: bool },
    /// Elsewhere. Whoever holds that disk sends what it has read.
    External { workspace: Workspace, project_skills: Vec<ManifestFile> },
}

/// Whether opening finds the subject's existing session in the same folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    Shared,
    Own,
}

impl Gateway {
    /// `settings` gives the session's own rules, mode, tools and so on. Its caller and workspace are filled in here.
    pub(crate) async fn open_session(
        &self,
        who: &Authenticated,
        location: Location,
        sharing: Sharing,
        mut settings: CreateSessionRequest,
    ) -> Result<CreateSessionResponse, Error> {
        if who.only_instance().is_some() {
            who.require(Role::User, "opening another session")?;
        }
        let (mut workspace, files, refused) = match location {
            Location::External { workspace, project_skills } => {
                (Workspace { hosted: false, ..workspace }, project_skills, Vec::new())
            }
            Location::Hosted { cwd, filters_searches } => {
                who.require(Role::User, "opening a hosted session")?;
                let workspace = Workspace { filters_searches, ..self.workspaces.hosted(who.tenant(), cwd.as_deref())? };
                let (root, is_sandboxed) = (workspace.root.clone(), self.config().is_sandboxed());
                let (files, refused) =
                    off_thread_if(true, move || read_project(Path::new(&root), is_sandboxed)).await?;
                (workspace, files, refused)
            }
        };
        workspace.gateway_urls.push(self.url().to_string());
        // The manifests are stored first, so that no session is ever seen without its skills.
        if !files.is_empty() || !refused.is_empty() {
            let request = Request::new(AttachProjectSkillsRequest { caller: who.caller(), files, refused });
            workspace.project_skills =
                self.upstream.skills.attach_project_skills(request).await?.into_inner().project_skills;
        }
        let permitted = |mode: &Mode| who.role() >= Role::User || *mode <= self.config().approval_mode;
        if let Some(mode) =
            self.approval_mode.filter(permitted).filter(|_| convert::mode_from_proto(settings.mode()).is_none())
        {
            settings.set_mode(convert::mode_to_proto(mode));
        }
        if sharing == Sharing::Shared {
            settings.attach_key = format!("{}:{}", if workspace.hosted { "hosted" } else { "external" }, workspace.cwd);
        }
        let request =
            Request::new(CreateSessionRequest { caller: who.caller(), workspace: Some(workspace), ..settings });
        Ok(self.upstream.policy.sessions.create_session(request).await?.into_inner())
    }

    /// The session as it is now, if `who` may use it.
    pub(crate) async fn session(&self, who: &Authenticated, id: &str) -> Result<Session, Fault> {
        let request =
            Request::new(GetSessionRequest { caller: who.caller(), session_id: id.to_owned(), passive: false });
        let found = self.upstream.policy.sessions.get_session(request).await?.into_inner();
        found.session.ok_or_else(|| Fault::session_not_found(id))
    }

    pub(crate) async fn close_session(&self, who: &Authenticated, id: &str) -> Result<(), Fault> {
        self.close_session_because(who, id, "client_close").await
    }

    /// `reason` is for the session's readers, and its descendants'.
    pub(crate) async fn close_session_because(
        &self,
        who: &Authenticated,
        id: &str,
        reason: &'static str,
    ) -> Result<(), Fault> {
        let request = Request::new(CloseSessionRequest { caller: who.caller(), session_id: id.to_owned() });
        let instances = self.upstream.policy.sessions.close_session(request).await?.into_inner().instances;
        self.places.forget(who.tenant(), id);
        let (hub, who) = (Arc::clone(&self.hub), who.clone());
        // A task of its own, so that it finishes even if the caller leaves, or is itself ended by the close.
        let winding_up = tokio::spawn(async move {
            let keys: Vec<_> = instances.iter().map(|instance| hub::key(who.tenant(), instance)).collect();
            join_all(keys.iter().map(|key| hub.wind_up(key, reason))).await;
        });
        winding_up.await.ok();
        Ok(())
    }

    /// Returns the mode that it had. A change is told to the session's clients.
    pub(crate) async fn set_mode(
        &self,
        who: &Authenticated,
        session: &Session,
        mode: Mode,
        client: Option<&BoundClient>,
    ) -> Result<Option<Mode>, Fault> {
        let (session_id, wanted) = (session.id.clone(), convert::mode_to_proto(mode).into());
        let request = Request::new(SetModeRequest { caller: who.caller(), session_id, mode: wanted });
        let change = self.upstream.policy.sessions.set_mode(request).await?.into_inner();
        let previous = convert::mode_from_proto(change.previous());
        if previous != Some(mode) {
            let data = json!({ "sessionId": session.id, "previous": previous, "next": mode, "persisted": false });
            let originator = client.map(|client| client.id().to_owned());
            let event = Event { originator, ..Event::new("approval_mode_changed", data) };
            self.hub.announce(who.tenant(), &Address::of(session), event).await;
        }
        Ok(previous)
    }
}

fn read_project(root: &Path, is_sandboxed: bool) -> Result<(Vec<ManifestFile>, Vec<Refusal>), Fault> {
    let read = || skillgate_manifest::read_project(root);
    let project = if is_sandboxed { crate::sandbox::reading_only(root, read) } else { Ok(read()) };
    let unreadable =
        |cause| Fault::new(skillgate_wire::ErrorCode::Unavailable, format!("cannot read the workspace: {cause}"));
    let project = project.map_err(unreadable)?;
    let files = project.files.into_iter().map(|file| ManifestFile { path: file.path, content: file.content });
    let refused = project.refused.into_iter().map(|refusal| Refusal { path: refusal.path, reason: refusal.reason });
    Ok((files.collect(), refused.collect()))
}
