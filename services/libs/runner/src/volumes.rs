//! Sessions' volumes on this machine: a folder for each, in a folder for each tenant.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use tempfile::NamedTempFile;

use crate::{Label, folders::folder_name};

pub const HOME: &str = "home";
pub const WORKSPACE: &str = "workspace";
const LABEL: &str = "label.json";

/// A folder gets this extension at the start of its removal, so that nothing finds it half gone.
const REMOVED: &str = "removed";
const REMOVAL_TRIES: u32 = 5;
const REMOVAL_PAUSE: Duration = Duration::from_millis(300);

/// Every method blocks.
#[derive(Clone)]
pub enum VolumeFolders {
    /// Only `serve` and `acp` have a place for them.
    None,
    Many(PathBuf),
    /// A pod has its session's alone, and Kubernetes keeps the label.
    One(PathBuf),
}

impl VolumeFolders {
    /// Links on the way to the folder of all volumes are followed.
    pub fn path(&self, tenant: &str, id: &str) -> io::Result<PathBuf> {
        match self {
            Self::One(folder) => folder.canonicalize(),
            Self::Many(_) if !is_id(id) => Err(io::Error::other("that is no volume's id")),
            Self::Many(all) => Ok(all.canonicalize()?.join(folder_name(tenant)).join(id)),
            Self::None => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// Makes the volume's folder and its home, if need be.
    pub fn make(&self, label: &Label) -> io::Result<PathBuf> {
        if let Self::Many(all) = self {
            make_private(all).map_err(|cause| naming(all, &cause))?;
        }
        let folder = self.path(&label.tenant, &label.id)?;
        make_private(&folder).map_err(|cause| naming(&folder, &cause))?;
        if matches!(self, Self::Many(_)) && !folder.join(LABEL).exists() {
            self.relabel(label)?;
        }
        make_private(&folder.join(HOME)).map(|()| folder)
    }

    pub fn relabel(&self, label: &Label) -> io::Result<()> {
        let folder = self.path(&label.tenant, &label.id)?;
        let mut file = NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec(label)?)?;
        Ok(file.persist(folder.join(LABEL)).map(drop)?)
    }

    pub fn list(&self, tenant: Option<&str>) -> Vec<Label> {
        let read =
            |folder: PathBuf| serde_json::from_slice(&fs::read(folder.join(LABEL)).ok()?).ok();
        let live = self.folders(tenant).filter(|it| it.extension().is_none());
        live.filter_map(read).collect()
    }

    pub fn remove(&self, tenant: &str, id: &str) -> io::Result<()> {
        let moved = self.path(tenant, id).and_then(|folder| {
            let removed = folder.with_extension(REMOVED);
            fs::rename(folder, &removed).map(|()| removed)
        });
        unless_gone(moved.and_then(|removed| remove_folder(&removed)))
    }

    pub fn remove_tenant(&self, tenant: &str) -> io::Result<()> {
        match self {
            Self::Many(all) => remove_folder(&all.join(folder_name(tenant))),
            Self::None | Self::One(_) => Ok(()),
        }
    }

    /// Finishes the removals that were cut short.
    pub fn tidy(&self) -> io::Result<()> {
        let is_removed = |it: &PathBuf| it.extension().is_some_and(|end| end == REMOVED);
        let removed = self.folders(None).filter(is_removed);
        removed
            .map(|it| remove_folder(&it))
            .fold(Ok(()), Result::and)
    }

    /// Only folders that are named as volumes are, whatever else the operator keeps there.
    fn folders(&self, tenant: Option<&str>) -> impl Iterator<Item = PathBuf> {
        let tenants = match (self, tenant) {
            (Self::Many(all), Some(tenant)) => vec![all.join(folder_name(tenant))],
            (Self::Many(all), None) => entries(all.clone()).collect(),
            _ => Vec::new(),
        };
        let is_volume = |it: &PathBuf| it.file_stem().and_then(|it| it.to_str()).is_some_and(is_id);
        tenants.into_iter().flat_map(entries).filter(is_volume)
    }
}

fn naming(folder: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{}: {cause}", folder.display()))
}

fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
}

/// It tries again, for processes that were still ending and for folders that they made read-only.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    for _ in 1..REMOVAL_TRIES {
        if unless_gone(fs::remove_dir_all(folder)).is_ok() {
            break;
        }
        thread::sleep(REMOVAL_PAUSE);
        let mut chmod = Command::new("/bin/chmod");
        chmod.args(["-R", "u+rwX"]).arg(folder).env_clear();
        chmod.stderr(Stdio::null()).status().ok();
    }
    unless_gone(fs::remove_dir_all(folder))
}

pub fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    })
}
