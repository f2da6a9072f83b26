//! The workspaces on this gateway's disk.

mod layout;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use arc_swap::ArcSwap;
use skillgate_config::Config;
use skillgate_disk::WorkspaceFacts;
use skillgate_proto::policy::v1::Workspace;
use skillgate_wire::{ErrorCode, Fault};

use self::layout::Layout;
use crate::{
    Host,
    error::{Error, StartError},
};

/// Each tenant's workspace, with links resolved. Clones share what a reload changes.
#[derive(Clone)]
pub struct Workspaces {
    layout: Arc<ArcSwap<Layout>>,
    of_default: PathBuf,
    home: String,
}

impl Workspaces {
    pub fn new(config: &Config, host: &Host) -> Result<Self, StartError> {
        let layout = Layout::new(config, &host.workspace)?;
        layout.overlaps.iter().for_each(|overlap| tracing::warn!("{overlap}"));
        Ok(Self {
            layout: Arc::new(ArcSwap::from_pointee(layout)),
            of_default: host.workspace.clone(),
            home: host.home.as_deref().and_then(Path::to_str).unwrap_or_default().to_owned(),
        })
    }

    /// Finds the workspaces of a new configuration, and returns what puts them in force.
    pub fn prepare(&self, config: &Config) -> Result<impl FnOnce() + use<>, StartError> {
        let (layout, current) = (Arc::new(Layout::new(config, &self.of_default)?), Arc::clone(&self.layout));
        Ok(move || {
            let before = current.swap(Arc::clone(&layout));
            layout.overlaps.difference(&before.overlaps).for_each(|overlap| tracing::warn!("{overlap}"));
        })
    }

    /// A folder under `tenant_workspaces` is made when it is first asked for.
    pub fn root(&self, tenant: &str) -> Option<String> {
        self.usable_root(tenant).ok()
    }

    fn usable_root(&self, tenant: &str) -> Result<String, Fault> {
        match self.layout.load().root(tenant) {
            Some(Ok(root)) => Ok(root),
            None => Err(Fault::invalid("the tenant has no workspace here; set `external`")),
            Some(Err(cause)) => {
                tracing::warn!(tenant, %cause, "cannot make the tenant's folder under `tenant_workspaces`");
                Err(Fault::new(ErrorCode::Unavailable, format!("cannot make the tenant's workspace: {cause}")))
            }
        }
    }

    /// Where a hosted session in `cwd` works. This reads the disk.
    pub fn hosted(&self, tenant: &str, cwd: Option<&str>) -> Result<Workspace, Error> {
        let root = self.usable_root(tenant)?;
        let requested = cwd.unwrap_or(&root);
        if !Path::new(requested).is_absolute() {
            return Err(Error::invalid(format!("`cwd` must be an absolute path, not `{requested}`")));
        }
        // A missing folder and a foreign one get the same answer, so the rest of the disk cannot be probed.
        let cwd = real_folder(Path::new(requested)).ok().filter(|cwd| Path::new(cwd).starts_with(&root));
        let facts = WorkspaceFacts::detect(Path::new(&root));
        Ok(Workspace {
            cwd: cwd
                .ok_or_else(|| Error::WorkspaceMismatch { bound: root.clone(), requested: requested.to_owned() })?,
            home: self.home.clone(),
            hosted: true,
            repository: facts.is_repository,
            case_insensitive: facts.ignores_case,
            root,
            ..Workspace::default()
        })
    }

    /// Before a process starts: since the session opened, its folder may have become a link, or another tenant's.
    pub fn confirm(&self, tenant: &str, opened: &Workspace) -> Result<(), Error> {
        let bound = self.usable_root(tenant)?;
        // A folder that is gone needs no refusal from here, since no process can start in it.
        let has_left = real_folder(Path::new(&opened.cwd)).is_ok_and(|cwd| !Path::new(&cwd).starts_with(&bound));
        if has_left || !Path::new(&opened.root).starts_with(&bound) {
            return Err(Error::WorkspaceMismatch { bound, requested: opened.cwd.clone() });
        }
        Ok(())
    }
}

fn real_folder(path: &Path) -> io::Result<String> {
    let real = path.canonicalize()?;
    if !real.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    real.into_os_string().into_string().map_err(|_| io::Error::other("its path is not UTF-8"))
}
