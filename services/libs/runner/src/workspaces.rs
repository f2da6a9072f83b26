//! The workspaces on this gateway's disk.

use std::{path::Path, sync::Arc};

use arc_swap::ArcSwap;
use skillgate_disk::WorkspaceFacts;
use skillgate_manifest::repository_of;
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
        let cwd = cwd.ok_or_else(|| WorkspaceError::Mismatch {
            bound: root.clone(),
            requested: requested.to_owned(),
        })?;
        Ok(self.describe(root, cwd))
    }

    /// A workspace of the session's own. `cwd` is relative to its root.
    pub fn own(&self, root: &Path, cwd: &str) -> Result<Workspace, Fault> {
        let root = real_folder(root).map_err(Fault::internal)?;
        let found = real_folder(&Path::new(&root).join(cwd)).ok();
        let found = found.filter(|it| Path::new(it).starts_with(&root) && !cwd.starts_with('/'));
        let found = found.ok_or_else(|| {
            Fault::invalid(format!(
                "`cwd` must be a folder of the checkout, relative to its root, not `{cwd}`"
            ))
        })?;
        Ok(self.describe(root, found))
    }

    fn describe(&self, root: String, cwd: String) -> Workspace {
        let (top, folder) = (Path::new(&root), Path::new(&cwd));
        let facts = WorkspaceFacts::detect(top);
        let clone = repository_of(top, folder).filter(|it| *it != top);
        Workspace {
            // A link must not show one tenant another's repository.
            remote: skillgate_disk::remote_of(folder, top),
            clone_root: clone.and_then(Path::to_str).unwrap_or_default().to_owned(),
            home: self.home.clone(),
            hosted: true,
            repository: facts.is_repository,
            case_insensitive: facts.ignores_case,
            root,
            cwd,
            ..Workspace::default()
        }
    }

    /// `bound` is the folder that the session may use now.
    pub fn confirm(bound: String, opened: &Workspace) -> Result<(), WorkspaceError> {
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
