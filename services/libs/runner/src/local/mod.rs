//! Runs sessions on this machine.

mod spawn;

use std::{
    collections::BTreeSet,
    fs, io,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use skillgate_config::{Commit, Config, LiveConfig};
use skillgate_disk::{Facts, Observer};
use skillgate_engine::{DiskQuery, FileKind};
use skillgate_proto::{
    policy::v1::{Volume, Workspace},
    runner::v1::Checkout,
};
use skillgate_wire::{ErrorCode, Fault, Result, off_thread_if};

use crate::{
    Label, Launch, Opened, Opening, Pipes, Process, Runner, Site, StartError, Volumes,
    WorkspaceError, checkout,
    environment::Environment,
    failure::no_volume,
    folders::{TenantFolders, folder_name},
    own_volume, read_project, sandbox,
    volumes::{self, VolumeFolders},
    workspaces::Workspaces,
};

const FEW_PATHS: usize = 4;
const SHORT_PATH_BYTES: usize = 256;
const QUICK: Duration = Duration::from_micros(200);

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
    volumes: VolumeFolders,
    environment: Arc<Environment>,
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
        let volumes = config.get().hosting.volumes.clone();
        let volumes = volumes.map_or(VolumeFolders::None, VolumeFolders::Many);
        Self::with_volumes(config, host, volumes, Box::new(store_ports))
    }

    /// For the one session of a pod. The pod is its sandbox.
    pub fn in_pod(volume: PathBuf) -> Result<Arc<Self>, StartError> {
        let host = Host {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            workspace: volume.clone(),
            home: volume.canonicalize().ok().map(|it| it.join(volumes::HOME)),
        };
        let config = LiveConfig::from(Arc::<Config>::default());
        Self::with_volumes(
            &config,
            host,
            VolumeFolders::One(volume),
            Box::new(BTreeSet::new),
        )
    }

    fn with_volumes(
        config: &LiveConfig,
        host: Host,
        volumes: VolumeFolders,
        store_ports: Box<dyn Fn() -> BTreeSet<u16> + Send + Sync>,
    ) -> Result<Arc<Self>, StartError> {
        let first = config.get();
        let folders = TenantFolders::new(&first, &host.workspace)?;
        sandbox::check_support(&first, &host)?;
        let runner = Arc::new(Self {
            config: config.clone(),
            workspaces: Workspaces::new(&host),
            volumes,
            host,
            environment: Environment::current(config),
            store_ports,
        });
        runner.workspaces.adopt(folders);
        config.follow(&runner, |runner, config| {
            let folders = TenantFolders::new(config, &runner.host.workspace)?;
            let support = sandbox::check_support(config, &runner.host);
            // A change by the API may withdraw a token, so it is always taken on. A process that
            // cannot be confined then fails to start.
            match Arc::ptr_eq(&config.registry, &runner.config.get().registry) {
                true => support?,
                false => support
                    .unwrap_or_else(|cause| tracing::error!(%cause, "sessions can run no process")),
            }
            Ok::<Commit, StartError>(Box::new(move || runner.workspaces.adopt(folders)))
        });
        Ok(runner)
    }

    /// Makes a workspace in the session's volume: a clone, or else an empty folder.
    pub async fn open_own(
        &self,
        tenant: &str,
        mut volume: Volume,
        cwd: &str,
        checkout: Option<&Checkout>,
    ) -> Result<Opened> {
        volume.holds_workspace = true;
        let folder = self.make_volume(tenant, &volume).map_err(no_volume)?;
        let root = folder.join(volumes::WORKSPACE);
        // The operator may fill a new volume, as from a snapshot.
        fs::create_dir_all(&root).map_err(no_volume)?;
        let mut warnings = Vec::new();
        if let Some(checkout) = checkout {
            let made = checkout::make(self, tenant, &folder, checkout).await?;
            (volume.base_tree, volume.commit) = (made.base_tree, made.commit);
            warnings = made.warnings;
        }
        let mut workspace = self.workspaces.own(&root, cwd)?;
        if checkout.is_some() {
            workspace.clone_root.clone_from(&workspace.root);
        }
        self.opened(workspace, volume, warnings).await
    }

    /// As [`Runner::diff`], with the limit that a pod is told.
    pub async fn diff_within(
        &self,
        tenant: &str,
        workspace: &Workspace,
        max_mib: u64,
    ) -> Result<Vec<u8>> {
        let volume = crate::diffable_volume(workspace)?;
        let folder = self.folder_of(tenant, volume)?;
        checkout::diff(self, tenant, &folder, &volume.base_tree, max_mib).await
    }

    async fn opened(
        &self,
        mut workspace: Workspace,
        volume: Volume,
        warnings: Vec<String>,
    ) -> Result<Opened> {
        workspace.volume = Some(volume);
        let is_sandboxed = self.config.get().is_sandboxed();
        off_thread_if(true, move || {
            let read = || read_project(&workspace);
            let project = match is_sandboxed {
                true => sandbox::reading_only(Path::new(&workspace.root), read),
                false => Ok(read()),
            };
            let project = project.map_err(|cause| {
                Fault::because(ErrorCode::Unavailable, "cannot read the workspace", cause)
            })?;
            Ok(Opened {
                workspace,
                project,
                warnings,
            })
        })
        .await
    }

    fn make_volume(&self, tenant: &str, volume: &Volume) -> io::Result<PathBuf> {
        self.volumes
            .make(&Label::new(tenant, volume, self.config.get().session_ttl))
    }

    /// The folder of a volume that holds a workspace.
    fn folder_of(&self, tenant: &str, volume: &Volume) -> Result<PathBuf> {
        let folder = self.volumes.path(tenant, &volume.id).ok();
        folder.filter(|it| it.join(volumes::WORKSPACE).is_dir()).ok_or_else(|| {
            Fault::unavailable("the session's checkout is gone, or this gateway does not share `hosting.volumes` with the one that made it")
        })
    }

    async fn on_volumes<T: Send + 'static>(
        &self,
        work: impl FnOnce(VolumeFolders) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let volumes = self.volumes.clone();
        off_thread_if(true, move || work(volumes).map_err(no_volume)).await
    }
}

/// A glob or a look may read many folders.
fn is_small(query: &DiskQuery) -> bool {
    let is_plain = |path: &String| {
        path.len() <= SHORT_PATH_BYTES && !path.contains(['*', '?', '[', '{', '\0'])
    };
    query.looks.is_empty() && query.paths.len() <= FEW_PATHS && query.paths.iter().all(is_plain)
}

#[async_trait]
impl Volumes for LocalRunner {
    async fn list(&self, tenant: Option<&str>) -> Result<Vec<Label>> {
        let tenant = tenant.map(str::to_owned);
        self.on_volumes(move |it| Ok(it.list(tenant.as_deref())))
            .await
    }

    async fn relabel(&self, label: &Label) -> Result<()> {
        let label = label.clone();
        self.on_volumes(move |it| volumes::unless_gone(it.relabel(&label)))
            .await
    }

    async fn remove(&self, tenant: &str, id: &str) -> Result<()> {
        let (tenant, id) = (tenant.to_owned(), id.to_owned());
        self.on_volumes(move |it| it.remove(&tenant, &id)).await
    }

    async fn remove_tenant(&self, tenant: &str) -> Result<()> {
        let (tenant, made_in) = (
            tenant.to_owned(),
            self.config.get().tenant_workspaces.clone(),
        );
        self.on_volumes(move |it| {
            it.remove_tenant(&tenant)?;
            made_in.map_or(Ok(()), |all| {
                volumes::remove_folder(&all.join(folder_name(&tenant)))
            })
        })
        .await
    }

    async fn tidy(&self) -> Result<()> {
        self.on_volumes(|it| it.tidy()).await
    }
}

#[async_trait]
impl Runner for LocalRunner {
    fn root(&self, tenant: &str) -> Option<String> {
        self.workspaces.root(tenant).ok()
    }

    fn shares_workspaces(&self) -> bool {
        true
    }

    fn resolve(&self, tenant: &str, folder: &str) -> Option<String> {
        Some(self.workspaces.hosted(tenant, Some(folder)).ok()?.cwd)
    }

    async fn open(&self, opening: &Opening<'_>) -> Result<Opened, WorkspaceError> {
        let Opening { tenant, cwd, .. } = *opening;
        let volume = opening.volume.clone();
        let Some(source) = opening.source else {
            let workspace = self.workspaces.hosted(tenant, cwd)?;
            return Ok(self.opened(workspace, volume, Vec::new()).await?);
        };
        let checkout = self
            .environment
            .checkout(&self.config.get(), tenant, source)?;
        Ok(self
            .open_own(tenant, volume, cwd.unwrap_or_default(), Some(&checkout))
            .await?)
    }

    async fn confirm(&self, tenant: &str, opened: &Workspace) -> Result<(), WorkspaceError> {
        let bound = match own_volume(opened) {
            Some(volume) => self
                .folder_of(tenant, volume)?
                .join(volumes::WORKSPACE)
                .display()
                .to_string(),
            None => self.workspaces.root(tenant)?,
        };
        Workspaces::confirm(bound, opened)
    }

    async fn observe(
        &self,
        site: Arc<Site>,
        queries: Vec<(DiskQuery, Facts)>,
    ) -> Result<Vec<Facts>> {
        let config = self.config.get();
        let is_small = matches!(queries.as_slice(), [(query, _)] if is_small(query));
        // Another thread costs as much as the rest of a check. So a few paths are looked at here, for
        // as long as that has been quick in this workspace.
        let is_quick = is_small && site.is_quick.load(Ordering::Relaxed);
        off_thread_if(!is_quick, move || {
            let began = Instant::now();
            let configured = config
                .tenants
                .values()
                .chain(config.removed_tenants.values())
                .filter_map(|tenant| tenant.workspace.clone());
            let others: Vec<_> = configured
                .chain(config.tenant_workspaces.clone())
                .chain(config.hosting.volumes.clone())
                .chain(config.workspace.clone())
                .collect();
            let mut observer = if config.has_tenants() || own_volume(&site.workspace).is_some() {
                Observer::among(&site.context, &others)
            } else {
                Observer::new(&site.context)
            };
            let answer = |(query, mut facts)| {
                observer.answer(query, &mut facts);
                facts
            };
            let facts = queries.into_iter().map(answer).collect();
            if is_small {
                site.is_quick
                    .store(began.elapsed() < QUICK, Ordering::Relaxed);
            }
            Ok(facts)
        })
        .await
    }

    async fn diff(&self, tenant: &str, workspace: &Workspace) -> Result<Vec<u8>> {
        let max_mib = self.config.get().hosting.max_checkout_mib;
        self.diff_within(tenant, workspace, max_mib).await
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
        self.spawn(launch)
    }
}
