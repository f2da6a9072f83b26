//! A hosted session's own files: opening it with them, reading their changes, and removing those
//! whose session has gone.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use skillgate_core::{Core, Sharing};
use skillgate_proto::policy::v1::{CreateSessionRequest, CreateSessionResponse, Volume, Workspace};
use skillgate_runner::{Label, Opening, Source};
use skillgate_wire::{Fault, Principal, Role, clock::now_millis, load::Turns};
use tokio::time::sleep;
use uuid::Uuid;

use crate::error::{Error, Result};

const DEFAULT_CHECKOUTS: usize = 256;
/// Sessions with no source are all in the same folder of their pods.
const SHARED_POD: &str = "hosted:pod";
const SWEEP_INTERVALS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

#[derive(Default)]
pub struct Wanted<'a> {
    pub cwd: Option<&'a str>,
    pub source: Option<Source<'a>>,
    pub filters_searches: bool,
}

pub struct SessionVolumes {
    core: Arc<Core>,
    /// The tenants of those that are being made here, by id. Their sessions do not exist yet.
    opening: Mutex<HashMap<String, String>>,
    making: Turns,
    diffing: Turns,
}

/// Removes the volume unless its session has opened, also if the caller leaves.
struct Unclaimed {
    volumes: Arc<SessionVolumes>,
    tenant: String,
    id: String,
    is_claimed: bool,
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        self.volumes.opening.lock().remove(&self.id);
        if !self.is_claimed {
            let (runner, tenant, id) = (
                self.volumes.core.runner.clone(),
                self.tenant.clone(),
                self.id.clone(),
            );
            // If this fails, the sweep finds it.
            tokio::spawn(async move { runner.remove(&tenant, &id).await });
        }
    }
}

impl SessionVolumes {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self {
            core,
            opening: Mutex::default(),
            making: Turns::new(16, 64, Duration::from_secs(120)),
            diffing: Turns::new(2, 6, Duration::from_secs(30)),
        })
    }

    pub async fn open_session(
        self: &Arc<Self>,
        who: &Principal,
        wanted: Wanted<'_>,
        sharing: Sharing,
        mut settings: CreateSessionRequest,
    ) -> Result<CreateSessionResponse> {
        who.require(Role::User, "opening a hosted session")?;
        let (core, tenant) = (&self.core, who.tenant());
        let holds_workspace = wanted.source.is_some() || !core.runner.shares_workspaces();
        if holds_workspace && sharing == Sharing::Shared {
            SHARED_POD.clone_into(&mut settings.attach_key);
            if let Some(shared) = self.attach(who, &settings).await? {
                return Ok(shared);
            }
        }
        if settings.session_id.is_empty() {
            settings.session_id = Uuid::new_v4().to_string();
        }
        let opening = Opening {
            tenant,
            volume: Volume {
                id: Uuid::new_v4().simple().to_string(),
                session_id: settings.session_id.clone(),
                ..Volume::default()
            },
            cwd: wanted.cwd,
            source: wanted.source,
        };
        let mut reserved = match holds_workspace {
            true => Some(self.reserve(who, &opening.volume).await?),
            false => None,
        };
        let mut opened = core.runner.open(&opening).await?;
        opened.workspace.filters_searches = wanted.filters_searches;
        let files = (opened.workspace, opened.project);
        let mut session = core.open_session(who, files, sharing, settings).await?;
        if let Some((volume, _)) = &mut reserved {
            volume.is_claimed = !session.attached;
        }
        session.warnings.extend(opened.warnings);
        Ok(session)
    }

    /// Finds the shared session before a pod is made in vain.
    async fn attach(
        &self,
        who: &Principal,
        settings: &CreateSessionRequest,
    ) -> Result<Option<CreateSessionResponse>> {
        let anywhere = Workspace {
            root: "/".to_owned(),
            hosted: true,
            ..Workspace::default()
        };
        let settings = CreateSessionRequest {
            only_attach: true,
            ..settings.clone()
        };
        match self
            .core
            .open_session(
                who,
                (anywhere, Default::default()),
                Sharing::Shared,
                settings,
            )
            .await
        {
            Err(fault) if fault.is_session_not_found() => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    async fn reserve(
        self: &Arc<Self>,
        who: &Principal,
        volume: &Volume,
    ) -> Result<(Unclaimed, skillgate_wire::load::Turn)> {
        let tenant = who.tenant();
        self.core.admit(who).await?;
        let turn = self.making.take(tenant).await?;
        let limit = self
            .core
            .config()
            .limits_of(tenant)
            .checkouts
            .unwrap_or(DEFAULT_CHECKOUTS);
        let mut counted: HashSet<_> = {
            let mut opening = self.opening.lock();
            opening.insert(volume.id.clone(), tenant.to_owned());
            let own = opening.iter().filter(|(_, owner)| *owner == tenant);
            own.map(|(id, _)| id.clone()).collect()
        };
        let unclaimed = Unclaimed {
            volumes: Arc::clone(self),
            tenant: tenant.to_owned(),
            id: volume.id.clone(),
            is_claimed: false,
        };
        let labels = self.core.runner.list(Some(tenant)).await?.into_iter();
        let in_use = labels.filter(|it| it.holds_workspace && it.orphaned_at.is_none());
        counted.extend(in_use.map(|it| it.id));
        if counted.len() > limit {
            return Err(Fault::tenant_limit("checkouts", limit).into());
        }
        Ok((unclaimed, turn))
    }

    pub async fn diff(&self, who: &Principal, id: &str) -> Result<Vec<u8>> {
        // It shows files that no rule has been asked about.
        who.require(Role::User, "reading a diff")?;
        let workspace = self.core.session(who, id).await?.workspace;
        let workspace = workspace.filter(|it| it.hosted).ok_or(Error::NotHosted)?;
        let _turn = self.diffing.take(who.tenant()).await?;
        Ok(self.core.runner.diff(who.tenant(), &workspace).await?)
    }

    pub async fn keep_swept(&self) -> Infallible {
        loop {
            let config = self.core.config();
            let interval = config.session_ttl.min(config.hosting.idle_timeout) / 4;
            sleep(interval.clamp(SWEEP_INTERVALS.0, SWEEP_INTERVALS.1)).await;
            // A failure is logged where it happens, and the next round tries again.
            for label in self.core.runner.list(None).await.unwrap_or_default() {
                self.sweep(label).await.ok();
            }
            self.core.runner.tidy().await.ok();
        }
    }

    /// A volume outlasts its session for a while: the session may be missing only because the store
    /// has been lost, and is about to be restored.
    async fn sweep(&self, label: Label) -> Result<(), Fault> {
        let Core {
            runner, upstream, ..
        } = &*self.core;
        if self.opening.lock().contains_key(&label.id) {
            return Ok(());
        }
        if self.core.config().is_deleted(&label.tenant) {
            return runner.remove_tenant(&label.tenant).await;
        }
        // A suspended tenant cannot use its sessions, so this does, to keep them and their files.
        let is_passive = !label.holds_workspace || self.core.config().is_active(&label.tenant);
        let operator = Principal::operator_of(&label.tenant);
        let is_in_use = match upstream
            .session(&operator, &label.session_id, is_passive)
            .await
        {
            Err(fault) if fault.is_session_not_found() => false,
            found => found?
                .workspace
                .and_then(|it| it.volume)
                .is_some_and(|it| it.id == label.id),
        };
        let now = now_millis();
        let orphaned_at = match (is_in_use, label.orphaned_at) {
            (true, Some(_)) => None,
            (false, None) => Some(now),
            (false, Some(since)) if now.saturating_sub(since) > label.grace_millis => {
                return runner.remove(&label.tenant, &label.id).await;
            }
            _ => return Ok(()),
        };
        runner
            .relabel(&Label {
                orphaned_at,
                ..label
            })
            .await
    }
}
