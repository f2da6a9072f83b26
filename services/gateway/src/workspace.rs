//! The workspaces on this gateway's disk.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
};

use skillgate_config::Config;
use skillgate_proto::policy::v1::Workspace;
use skillgate_wire::{DEFAULT_TENANT, Fault};

use crate::{
    Host,
    error::{Error, StartError},
};

/// Each tenant's workspace, with links resolved.
#[derive(Clone)]
pub struct Workspaces {
    roots: HashMap<String, String>,
    home: String,
}

impl Workspaces {
    pub fn new(config: &Config, host: &Host) -> Result<Self, StartError> {
        let configured =
            config.tenants.iter().filter_map(|(name, tenant)| Some((name.as_str(), tenant.workspace.as_ref()?)));
        let root = |(tenant, path): (&str, &PathBuf)| match real_folder(path) {
            Ok(root) => Ok((tenant.to_owned(), root)),
            Err(cause) => Err(StartError::Workspace { path: path.clone(), cause }),
        };
        Ok(Self {
            roots: [(DEFAULT_TENANT, &host.workspace)]
                .into_iter()
                .chain(configured)
                .map(root)
                .collect::<Result<_, _>>()?,
            home: host.home.as_deref().and_then(Path::to_str).unwrap_or_default().to_owned(),
        })
    }

    pub fn root(&self, tenant: &str) -> Option<&str> {
        self.roots.get(tenant).map(String::as_str)
    }

    /// Where a hosted session in `cwd` works. This reads the disk.
    pub fn hosted(&self, tenant: &str, cwd: Option<&str>) -> Result<Workspace, Error> {
        let root =
            self.root(tenant).ok_or_else(|| Fault::invalid("the tenant has no workspace here; set `external`"))?;
        let requested = cwd.unwrap_or(root);
        if !Path::new(requested).is_absolute() {
            return Err(Error::invalid(format!("`cwd` must be an absolute path, not `{requested}`")));
        }
        // A missing folder and a foreign one get the same answer, so the rest of the disk cannot be probed.
        let cwd = real_folder(Path::new(requested)).ok().filter(|cwd| Path::new(cwd).starts_with(root));
        Ok(Workspace {
            cwd: cwd
                .ok_or_else(|| Error::WorkspaceMismatch { bound: root.to_owned(), requested: requested.to_owned() })?,
            root: root.to_owned(),
            home: self.home.clone(),
            hosted: true,
            repository: Path::new(root).join(".git").exists(),
            case_insensitive: cfg!(target_os = "macos"),
            project_skills: String::new(),
        })
    }
}

fn real_folder(path: &Path) -> io::Result<String> {
    let real = path.canonicalize()?;
    if !real.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    real.into_os_string().into_string().map_err(|_| io::Error::other("its path is not UTF-8"))
}
