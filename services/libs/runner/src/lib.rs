//! Where a session's processes and files live. The rest of Skillgate reaches them only through
//! [`Runner`].

mod checkout;
mod descriptors;
mod environment;
mod failure;
mod folders;
mod local;
mod process;
mod project;
mod sandbox;
mod volumes;
mod watcher;
mod workspaces;

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use skillgate_agents::profile::SettingsFile;
use skillgate_disk::Facts;
use skillgate_engine::{Context, DiskQuery, FileKind};
use skillgate_proto::{
    policy::v1::{Volume, Workspace},
    stored::Project,
};
use skillgate_wire::{Fault, Result, convert};
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::{
    checkout::DIFF_TIME,
    descriptors::{descriptor_limit, raise_descriptor_limit},
    environment::Environment,
    local::{Host, LocalRunner},
    project::read_project,
    sandbox::{CONFINE_COMMAND, confine},
    volumes::WORKSPACE,
};

#[async_trait]
pub trait Runner: Volumes {
    /// Where the tenant's sessions work, unless they have a source.
    fn root(&self, tenant: &str) -> Option<String>;

    /// Whether sessions with no source share their tenant's workspace. If not, each gets its own.
    fn shares_workspaces(&self) -> bool;

    /// The `cwd` of the sessions that were opened in this folder, if that is not the same text.
    fn resolve(&self, tenant: &str, folder: &str) -> Option<String>;

    /// Prepares the files of a new hosted session. After a failure, the caller removes the volume.
    async fn open(&self, opening: &Opening<'_>) -> Result<Opened, WorkspaceError>;

    /// Refuses a workspace whose folder has become a link, or another tenant's, since its session
    /// opened.
    async fn confirm(&self, tenant: &str, opened: &Workspace) -> Result<(), WorkspaceError>;

    /// Answers each query, and adds the answer to the facts that come with it.
    async fn observe(
        &self,
        site: Arc<Site>,
        queries: Vec<(DiskQuery, Facts)>,
    ) -> Result<Vec<Facts>>;

    /// What each path leads to, in order.
    async fn file_kinds(&self, workspace: &Workspace, paths: Vec<PathBuf>)
    -> Result<Vec<FileKind>>;

    /// How a workspace of the session's own has changed since it was made, as a patch.
    async fn diff(&self, tenant: &str, workspace: &Workspace) -> Result<Vec<u8>>;

    async fn start(&self, launch: &Launch<'_>) -> io::Result<(Box<dyn Process>, Pipes)>;
}

/// Sessions' volumes. Removing what is gone already is no error.
#[async_trait]
pub trait Volumes: Send + Sync {
    /// Those of one tenant, or of all.
    async fn list(&self, tenant: Option<&str>) -> Result<Vec<Label>>;

    async fn relabel(&self, label: &Label) -> Result<()>;

    async fn remove(&self, tenant: &str, id: &str) -> Result<()>;

    /// Removes its volumes, and the workspace that was made for it.
    async fn remove_tenant(&self, tenant: &str) -> Result<()>;

    /// Ends whatever still runs for the tenant once its processes have been stopped.
    async fn halt_tenant(&self, _tenant: &str) -> Result<()> {
        Ok(())
    }

    /// Frees what no volume needs any more.
    async fn tidy(&self) -> Result<()>;
}

/// What is kept with a volume, so that it can be removed once its session has ended. This is stored
/// data: members may be added, but never renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub id: String,
    pub tenant: String,
    pub session_id: String,
    pub holds_workspace: bool,
    /// When its session was first found missing, in milliseconds since 1970.
    pub orphaned_at: Option<u64>,
    /// How long it is kept from then on. It is stored, since a gateway of another deployment may be
    /// the one that looks.
    pub grace_millis: u64,
}

impl Label {
    pub fn new(tenant: &str, volume: &Volume, grace: Duration) -> Self {
        Self {
            id: volume.id.clone(),
            tenant: tenant.to_owned(),
            session_id: volume.session_id.clone(),
            holds_workspace: volume.holds_workspace,
            orphaned_at: None,
            grace_millis: skillgate_wire::clock::millis(grace),
        }
    }
}

pub struct Opening<'a> {
    pub tenant: &'a str,
    pub volume: Volume,
    /// Absolute or, in a checkout, relative to its root. The default is the root.
    pub cwd: Option<&'a str>,
    pub source: Option<Source<'a>>,
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub git: &'a str,
    /// A branch, a tag, a commit or another ref.
    pub reference: Option<&'a str>,
}

pub struct Opened {
    pub workspace: Workspace,
    pub project: Project,
    pub warnings: Vec<String>,
}

/// A hosted session's workspace, as the runner and as the engine know it.
pub struct Site {
    pub workspace: Workspace,
    pub context: Context,
    /// Whether the last small query was answered at once. A network disk may be slow.
    is_quick: AtomicBool,
}

impl Site {
    pub fn new(workspace: Workspace, additional_directories: Vec<String>) -> Self {
        let mut context = convert::context_of(&workspace);
        context.additional_directories = additional_directories;
        Self {
            workspace,
            context,
            is_quick: AtomicBool::new(false),
        }
    }
}

/// The volume of a session that has a workspace of its own.
pub fn own_volume(workspace: &Workspace) -> Option<&Volume> {
    workspace.volume.as_ref().filter(|it| it.holds_workspace)
}

pub fn diffable_volume(workspace: &Workspace) -> Result<&Volume> {
    let volume = own_volume(workspace).filter(|it| !it.base_tree.is_empty());
    volume
        .ok_or_else(|| Fault::invalid("only a session that was opened with a `source` has a diff"))
}

#[derive(Default)]
pub struct Launch<'a> {
    pub tenant: &'a str,
    /// Without one, the process gets an empty folder of its own.
    pub workspace: Option<&'a Workspace>,
    pub program: &'a str,
    pub args: &'a [String],
    /// Each is `NAME=value`, or else `NAME` or `PREFIX*` to pass on the tenant's or the gateway's
    /// value. Later ones win.
    pub env: &'a [String],
    /// A file for the process to read. It is kept out of the workspace, since an agent could edit
    /// it there without a rule.
    pub settings_file: Option<&'a SettingsFile>,
    /// Its private home is the volume's, and not one that is removed when it ends.
    pub keeps_home: bool,
    /// See [`Pipes::gateway_url`].
    pub calls_gateway: bool,
    /// More that it may read in the sandbox.
    pub readable: &'a [PathBuf],
    /// A repository on this machine that it clones. The sandbox refuses one that could be a
    /// tenant's link.
    pub repository: Option<&'a Path>,
    /// No stdin, and stderr is interleaved into [`Pipes::output`].
    pub is_batch: bool,
}

/// Dropping it kills the process and all that it started. Outside the sandbox, that spares what has
/// left its process group. An error says why the process was lost, in words for its tenant.
#[async_trait]
pub trait Process: Send + Sync {
    async fn wait(&mut self) -> io::Result<ExitStatus>;

    /// Sends the group SIGTERM, then SIGKILL once the process has ended or its grace period is
    /// over.
    async fn stop(&mut self) -> io::Result<ExitStatus>;
}

pub type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

pub struct Pipes {
    pub input: Writer,
    pub output: Reader,
    pub errors: Reader,
    /// Where a process that calls the gateway finds it, if not at the gateway's own address.
    pub gateway_url: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(
        "`cwd` must be a folder inside the workspace {bound}; for one elsewhere, set `external`"
    )]
    Mismatch { bound: String, requested: String },
}

/// Why a configuration cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot use the workspace {}: {cause}", path.display())]
    Workspace { path: PathBuf, cause: io::Error },
    #[error(
        "refusing to host agents, shells or toolsets: the sandbox needs Linux 6.12 or later \
         with Landlock on ({0}); `sandbox: off` runs them unconfined, able to read every \
         tenant's files and the gateway's secrets"
    )]
    NoSandbox(io::Error),
}
