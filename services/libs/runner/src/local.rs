//! Runs sessions on this machine.

use std::{
    collections::BTreeSet,
    env, fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use skillgate_config::{Commit, LiveConfig};
use skillgate_disk::{Facts, Observer};
use skillgate_engine::{Context, DiskQuery, FileKind};
use skillgate_proto::{
    policy::v1::Workspace,
    skills::v1::{ManifestFile, Refusal},
    stored::Project,
};
use skillgate_wire::{ErrorCode, Fault, Result, off_thread_if};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    Launch, Pipes, Process, Runner, StartError, WorkspaceError,
    environment::{Environment, tenants_variables},
    failure::no_folder,
    folders::TenantFolders,
    process::LocalProcess,
    sandbox,
    workspaces::Workspaces,
};

#[derive(Clone, Debug)]
pub struct Host {
    /// Where the gateway listens.
    pub address: SocketAddr,
    /// The workspace of the tenant `default`.
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
}

pub struct LocalRunner {
    config: LiveConfig,
    host: Host,
    workspaces: Workspaces,
    environment: Environment,
    /// The ports of the store's servers, which a failover can change. The sandbox keeps them
    /// closed.
    store_ports: Box<dyn Fn() -> BTreeSet<u16> + Send + Sync>,
}

impl LocalRunner {
    /// It follows reloads, and refuses a configuration whose processes it could not confine.
    pub fn new(
        config: &LiveConfig,
        host: Host,
        store_ports: impl Fn() -> BTreeSet<u16> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, StartError> {
        let first = config.get();
        sandbox::check_support(&first, &host)?;
        let folders = TenantFolders::new(&first, &host.workspace)?;
        let runner = Arc::new(Self {
            config: config.clone(),
            workspaces: Workspaces::new(&host),
            host,
            environment: Environment::new(env::vars_os()),
            store_ports: Box::new(store_ports),
        });
        runner.environment.withhold(tenants_variables(&first));
        runner.workspaces.adopt(folders);
        config.follow(&runner, |runner, config| {
            sandbox::check_support(config, &runner.host)?;
            let folders = TenantFolders::new(config, &runner.host.workspace)?;
            let variables = tenants_variables(config);
            Ok::<Commit, StartError>(Box::new(move || {
                runner.environment.withhold(variables);
                runner.workspaces.adopt(folders);
            }))
        });
        Ok(runner)
    }
}

#[async_trait]
impl Runner for LocalRunner {
    fn root(&self, tenant: &str) -> Option<String> {
        self.workspaces.root(tenant).ok()
    }

    async fn workspace(
        &self,
        tenant: &str,
        cwd: Option<&str>,
    ) -> Result<Workspace, WorkspaceError> {
        self.workspaces.hosted(tenant, cwd)
    }

    async fn confirm(&self, tenant: &str, opened: &Workspace) -> Result<(), WorkspaceError> {
        self.workspaces.confirm(tenant, opened)
    }

    async fn read_project(&self, workspace: &Workspace) -> Result<Project> {
        let root = PathBuf::from(&workspace.root);
        let is_sandboxed = self.config.get().is_sandboxed();
        let reading = off_thread_if(true, move || {
            let read = || skillgate_manifest::read_project(&root);
            let project = if is_sandboxed {
                sandbox::reading_only(&root, read)
            } else {
                Ok(read())
            };
            project.map_err(|cause| {
                Fault::because(ErrorCode::Unavailable, "cannot read the workspace", cause)
            })
        });
        let project = reading.await?;
        let files = project.files.into_iter().map(|file| ManifestFile {
            path: file.path,
            content: file.content,
        });
        let refused = project.refused.into_iter().map(|it| Refusal {
            path: it.path,
            reason: it.reason,
        });
        Ok(Project {
            files: files.collect(),
            refused: refused.collect(),
        })
    }

    async fn observe(
        &self,
        context: Arc<Context>,
        queries: Vec<(DiskQuery, Facts)>,
    ) -> Result<Vec<Facts>> {
        let config = self.config.get();
        off_thread_if(true, move || {
            let configured = config
                .tenants
                .values()
                .chain(config.removed_tenants.values())
                .filter_map(|tenant| tenant.workspace.clone());
            let others: Vec<_> = configured
                .chain(config.tenant_workspaces.clone())
                .chain(config.workspace.clone())
                .collect();
            let has_tenants = config.oidc.is_some() || !config.tenants.is_empty();
            let mut observer = if has_tenants {
                Observer::among(&context, &others)
            } else {
                Observer::new(&context)
            };
            let answer = |(query, mut facts)| {
                observer.answer(query, &mut facts);
                facts
            };
            Ok(queries.into_iter().map(answer).collect())
        })
        .await
    }

    async fn file_kinds(&self, _: &Workspace, paths: Vec<PathBuf>) -> Result<Vec<FileKind>> {
        let kind = |path: &PathBuf| match path.metadata() {
            Ok(found) if found.is_dir() => FileKind::Folder,
            Ok(_) => FileKind::File,
            Err(_) => FileKind::Absent,
        };
        off_thread_if(!paths.is_empty(), move || {
            Ok(paths.iter().map(kind).collect())
        })
        .await
    }

    async fn start(&self, launch: &Launch<'_>) -> io::Result<(Box<dyn Process>, Pipes)> {
        let config = self.config.get();
        let mut variables = self.environment.variables(&config, launch)?;
        let mut temporary = Vec::new();
        let mut keep = |folder: TempDir| {
            let path = folder.path().to_owned();
            temporary.push(folder);
            path
        };
        let root = match launch.workspace {
            Some(workspace) => PathBuf::from(&workspace.root),
            None => keep(TempDir::with_prefix("skillgate-toolset-").map_err(no_folder)?),
        };
        let cwd = launch
            .workspace
            .map_or(&*root, |workspace| Path::new(&workspace.cwd));
        let mut settings = None;
        if let Some(file) = launch.settings_file {
            let path = settings
                .insert(keep(folder_outside(&root)?))
                .join("settings.json");
            fs::write(&path, file.content.to_string())?;
            variables.insert(file.variable.clone(), path.into());
        }
        let mut command = if config.is_sandboxed() {
            let folders = sandbox::Folders {
                root: &root,
                cwd,
                settings,
            };
            sandbox::command(
                &config,
                &self.host,
                (self.store_ports)(),
                launch,
                folders,
                variables,
            )?
        } else {
            // Given only a name, the standard library would fork to search the child's `PATH`. That
            // stops every thread of a large gateway for tens of milliseconds.
            let mut command = Command::new(sandbox::find(launch.program, cwd, &variables)?);
            command.arg0(launch.program);
            command.args(launch.args).env_clear().envs(variables);
            command
        };
        command.current_dir(cwd);
        let (process, pipes) =
            LocalProcess::spawn(command, launch.is_batch, (launch.home.clone(), temporary))?;
        Ok((Box::new(process), pipes))
    }
}

fn folder_outside(root: &Path) -> io::Result<TempDir> {
    let candidates = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    let parent = candidates
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .find(|path| !path.starts_with(root))
        .ok_or_else(|| io::Error::other("its settings need a TMPDIR outside the workspace"))?;
    tempfile::Builder::new()
        .prefix("skillgate-agent-")
        .tempdir_in(parent)
        .map_err(no_folder)
}
