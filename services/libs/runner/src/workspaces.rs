//! The workspaces on this gateway's disk.

use std::{path::Path, sync::Arc};

use arc_swap::ArcSwap;
use skillgate_disk::WorkspaceFacts;
use skillgate_proto::policy::v1::Workspace;
use skillgate_wire::{ErrorCode, Fault};

use crate::{
    Host, WorkspaceError,
    folders::{TenantFolders, real_folder},
};

/// Each tenant's workspace, with links resolved.
pub struct Workspaces {
    layout: ArcSwap<TenantFolders>,
    home: String,
}

impl Workspaces {
    pub fn new(host: &Host) -> Self {
        let home = host.home.as_deref().and_then(Path::to_str);
        Self {
            layout: ArcSwap::default(),
            home: home.unwrap_or_default().to_owned(),
        }
    }

    /// Puts a configuration's folders in force, and warns of new overlaps.
    pub fn adopt(&self, layout: TenantFolders) {
        for overlap in layout.overlaps.difference(&self.layout.load().overlaps) {
            tracing::warn!("{overlap}");
        }
        self.layout.store(Arc::new(layout));
    }

    /// A folder under `tenant_workspaces` is made when it is first asked for.
    pub fn root(&self, tenant: &str) -> Result<String, Fault> {
        match self.layout.load().root(tenant) {
            Some(Ok(root)) => Ok(root),
            None => Err(Fault::invalid(
                "the tenant has no workspace here; set `external`",
            )),
            Some(Err(cause)) => Err(Fault::because(
                ErrorCode::Unavailable,
                "cannot make the tenant's workspace",
                format!("the folder of `{tenant}` under `tenant_workspaces`: {cause}"),
            )),
        }
    }

    pub fn hosted(&self, tenant: &str, cwd: Option<&str>) -> Result<Workspace, WorkspaceError> {
        let root = self.root(tenant)?;
        let requested = cwd.unwrap_or(&root);
        if !Path::new(requested).is_absolute() {
            return Err(Fault::invalid(format!(
                "`cwd` must be an absolute path, not `{requested}`"
            ))
            .into());
        }
        // A missing folder and a foreign one get the same answer, so the rest of the disk cannot be
        // probed.
        let cwd = real_folder(Path::new(requested))
            .ok()
            .filter(|cwd| Path::new(cwd).starts_with(&root));
        let facts = WorkspaceFacts::detect(Path::new(&root));
        // A link must not show one tenant another's repository.
        let remote_of = |cwd| skillgate_disk::remote_of(Path::new(cwd), Path::new(&root));
        Ok(Workspace {
            remote: cwd.as_deref().map(remote_of).unwrap_or_default(),
            cwd: cwd.ok_or_else(|| WorkspaceError::Mismatch {
                bound: root.clone(),
                requested: requested.to_owned(),
            })?,
            home: self.home.clone(),
            hosted: true,
            repository: facts.is_repository,
            case_insensitive: facts.ignores_case,
            root,
            ..Workspace::default()
        })
    }

    pub fn confirm(&self, tenant: &str, opened: &Workspace) -> Result<(), WorkspaceError> {
        let bound = self.root(tenant)?;
        // A folder that is gone needs no refusal from here, since no process can start in it.
        let has_left = real_folder(Path::new(&opened.cwd))
            .is_ok_and(|cwd| !Path::new(&cwd).starts_with(&bound));
        if has_left || !Path::new(&opened.root).starts_with(&bound) {
            return Err(WorkspaceError::Mismatch {
                bound,
                requested: opened.cwd.clone(),
            });
        }
        Ok(())
    }
}
