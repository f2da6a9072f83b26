//! Where a session's processes and files live. The rest of Skillgate reaches them only through
//! [`Runner`].

mod descriptors;
mod environment;
mod failure;
mod folders;
mod local;
mod process;
mod sandbox;
mod watcher;
mod workspaces;

use std::{io, path::PathBuf, process::ExitStatus, sync::Arc};

use async_trait::async_trait;
use skillgate_agents::profile::SettingsFile;
use skillgate_disk::Facts;
use skillgate_engine::{Context, DiskQuery, FileKind};
use skillgate_proto::{policy::v1::Workspace, stored::Project};
use skillgate_wire::{Fault, Result};
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::{
    descriptors::{descriptor_limit, raise_descriptor_limit},
    local::{Host, LocalRunner},
    sandbox::{CONFINE_COMMAND, Home, confine},
};

#[async_trait]
pub trait Runner: Send + Sync {
    /// The tenant's workspace, if it has one.
    fn root(&self, tenant: &str) -> Option<String>;

    /// Describes the workspace of a hosted session that works in `cwd`, or else at the root.
    async fn workspace(&self, tenant: &str, cwd: Option<&str>)
    -> Result<Workspace, WorkspaceError>;

    /// Refuses a workspace whose folder has become a link, or another tenant's, since its session
    /// opened.
    async fn confirm(&self, tenant: &str, opened: &Workspace) -> Result<(), WorkspaceError>;

    async fn read_project(&self, workspace: &Workspace) -> Result<Project>;

    /// Answers each query, and adds the answer to the facts that come with it.
    async fn observe(
        &self,
        context: Arc<Context>,
        queries: Vec<(DiskQuery, Facts)>,
    ) -> Result<Vec<Facts>>;

    /// What each path leads to, in order.
    async fn file_kinds(&self, workspace: &Workspace, paths: Vec<PathBuf>)
    -> Result<Vec<FileKind>>;

    async fn start(&self, launch: &Launch<'_>) -> io::Result<(Box<dyn Process>, Pipes)>;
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
    /// Sandboxed processes that are given the same one share a home folder.
    pub home: Arc<Home>,
    /// No stdin, and stderr is interleaved into [`Pipes::output`].
    pub is_batch: bool,
}

/// Dropping it kills the process and all that it started, except what has left its process group.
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
