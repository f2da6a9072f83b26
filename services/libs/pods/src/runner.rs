//! The runner that gives each session a pod and a volume.

use std::{
    io,
    net::SocketAddr,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use hyper_util::rt::TokioIo;
use quick_cache::sync::Cache;
use skillgate_config::LiveConfig;
use skillgate_disk::Facts;
use skillgate_engine::{DiskQuery, FileKind};
use skillgate_proto::{
    policy::v1::{Volume, Workspace},
    runner::v1::{runner_service_client::RunnerServiceClient, *},
    stored::Project,
};
use skillgate_runner::{
    Environment, Label, Launch, Opened, Opening, Pipes, Process, Runner, Site, Volumes, WORKSPACE,
    WorkspaceError, diffable_volume, own_volume,
};
use skillgate_wire::{ErrorCode, Fault, Result};
use tokio::{net::TcpStream, time::timeout};
use tonic::{Code, Response, Status, transport::Endpoint};

use crate::{
    CONNECTION_WINDOW, MAX_MESSAGE_BYTES, PIPE_WINDOW,
    cluster::Cluster,
    process::{Bearer, Client, PodProcess},
};

const KEPT_CONNECTIONS: usize = 1_024;
const CONNECT_DEADLINE: Duration = Duration::from_secs(2);
/// A pod at its limit on CPU may be slow to answer a ping.
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// The session's own processes can stall its runner, so no call waits for ever. This adds to what
/// the work itself may take.
const CALL_DEADLINE: Duration = Duration::from_secs(30);

pub struct PodRunner {
    config: LiveConfig,
    cluster: Arc<Cluster>,
    environment: Arc<Environment>,
    /// Where the gateway takes plain HTTP from this machine.
    gateway: SocketAddr,
    /// By volume.
    connections: Cache<String, Client>,
}

impl PodRunner {
    /// It finds the cluster as kubectl does, and else by the service account of its own pod.
    pub async fn new(
        config: &LiveConfig,
        template: &Path,
        gateway: SocketAddr,
    ) -> Result<Self, String> {
        let cluster = kube::Config::infer().await.map_err(|it| it.to_string())?;
        Self::in_cluster(cluster, config, template, gateway)
    }

    pub fn in_cluster(
        cluster: kube::Config,
        config: &LiveConfig,
        template: &Path,
        gateway: SocketAddr,
    ) -> Result<Self, String> {
        Ok(Self {
            cluster: Arc::new(Cluster::new(template, cluster)?),
            environment: Environment::current(config),
            config: config.clone(),
            gateway,
            connections: Cache::new(KEPT_CONNECTIONS),
        })
    }

    /// Asks the cluster each time. The client never dials again, since by then the address may be
    /// another tenant's pod.
    async fn connect(&self, volume: &Volume) -> Result<Client> {
        let address = self
            .cluster
            .wake(volume, &self.config.get().hosting)
            .await?;
        let mut address_once = Some(address);
        let dial = tower::service_fn(move |_| {
            let address = address_once.take();
            async move {
                let stream =
                    TcpStream::connect(address.ok_or(io::ErrorKind::NotConnected)?).await?;
                stream.set_nodelay(true).map(|()| TokioIo::new(stream))
            }
        });
        let channel = Endpoint::from_shared(format!("http://{address}"))
            .map_err(Fault::internal)?
            .connect_timeout(CONNECT_DEADLINE)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_INTERVAL)
            .initial_stream_window_size(PIPE_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .connect_with_connector_lazy(dial);
        let mut bearer = Bearer(
            format!("Bearer {}", volume.key)
                .parse()
                .map_err(Fault::internal)?,
        );
        bearer.0.set_sensitive(true);
        Ok(RunnerServiceClient::with_interceptor(channel, bearer)
            .max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    /// For a call that changes nothing, and so can be repeated on a new pod.
    async fn read<T, F>(
        &self,
        workspace: &Workspace,
        work: Duration,
        call: impl Fn(Client) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let volume = volume_of(workspace)?;
        if let Some(client) = self.connections.get(&volume.id) {
            match in_time(work, call(client)).await {
                Err(status) if Fault::code_of(&status).is_none() => {}
                outcome => return Ok(outcome?),
            }
        }
        let client = self.connect(volume).await?;
        self.connections.insert(volume.id.clone(), client.clone());
        self.explained(volume, in_time(work, call(client)).await)
            .await
    }

    /// Blames the pod for a failure that the runner did not word.
    async fn explained<T>(&self, volume: &Volume, outcome: Result<T, Status>) -> Result<T> {
        match outcome {
            Err(status) if Fault::code_of(&status).is_none() => {
                tracing::warn!(
                    volume = volume.id,
                    cause = status.message(),
                    "a call to a pod failed"
                );
                Err(self.cluster.cause_of_loss(&volume.id).await)
            }
            outcome => Ok(outcome?),
        }
    }

    fn workspace_root(&self) -> String {
        format!("{}/{WORKSPACE}", self.cluster.mount)
    }

    /// Clients that name the root by its path are understood too.
    fn relative<'c>(&self, cwd: &'c str) -> Result<&'c str, WorkspaceError> {
        let bound = self.workspace_root();
        let below = Path::new(cwd)
            .strip_prefix(&bound)
            .ok()
            .and_then(Path::to_str);
        below
            .or(Some(cwd).filter(|it| !it.starts_with('/')))
            .ok_or_else(|| WorkspaceError::Mismatch {
                bound,
                requested: cwd.to_owned(),
            })
    }

    fn start_request(&self, launch: &Launch<'_>) -> io::Result<StartRequest> {
        let variables = self.environment.chosen(&self.config.get(), launch)?;
        let entry =
            |(name, value): (String, std::ffi::OsString)| format!("{name}={}", value.display());
        Ok(StartRequest {
            workspace: launch.workspace.cloned(),
            program: launch.program.to_owned(),
            args: launch.args.to_vec(),
            env: variables.into_iter().map(entry).collect(),
            settings_file: launch.settings_file.map(|file| SettingsFile {
                variable: file.variable.clone(),
                content_json: file.content.to_string(),
            }),
            is_batch: launch.is_batch,
            calls_gateway: launch.calls_gateway,
        })
    }
}

fn volume_of(workspace: &Workspace) -> Result<&Volume> {
    own_volume(workspace)
        .filter(|it| !it.key.is_empty())
        .ok_or_else(no_pod)
}

fn no_pod() -> Fault {
    Fault::invalid(
        "the session has no pod: it is external, or was opened before sessions ran on Kubernetes",
    )
}

async fn in_time<T>(
    work: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let late = |_| {
        Fault::new(
            ErrorCode::Timeout,
            "the session's pod gave no answer in time",
        )
    };
    Ok(timeout(work + CALL_DEADLINE, call)
        .await
        .map_err(late)??
        .into_inner())
}

/// A pod's answers are its session's to forge, so one with too few entries must not pass.
fn read_list<T: serde::de::DeserializeOwned>(json: &str, length: usize) -> Result<Vec<T>> {
    let list = serde_json::from_str(json).ok();
    let whole = list.filter(|list: &Vec<T>| list.len() == length);
    whole.ok_or_else(|| Fault::unavailable("the session's pod gave an answer that cannot be read"))
}

#[async_trait]
impl Runner for PodRunner {
    fn root(&self, _: &str) -> Option<String> {
        Some(self.workspace_root())
    }

    fn shares_workspaces(&self) -> bool {
        false
    }

    fn resolve(&self, _: &str, _: &str) -> Option<String> {
        None
    }

    async fn open(&self, opening: &Opening<'_>) -> Result<Opened, WorkspaceError> {
        let config = self.config.get();
        let checkout = |source| self.environment.checkout(&config, opening.tenant, source);
        let volume = Volume {
            holds_workspace: true,
            key: uuid::Uuid::new_v4().simple().to_string(),
            ..opening.volume.clone()
        };
        let request = OpenRequest {
            cwd: self.relative(opening.cwd.unwrap_or_default())?.to_owned(),
            checkout: opening.source.map(checkout).transpose()?,
            volume: Some(volume.clone()),
        };
        self.cluster
            .make_volume(&Label::new(opening.tenant, &volume, config.session_ttl))
            .await?;
        let mut client = self.connect(&volume).await?;
        let opened = in_time(config.hosting.clone_timeout, client.open(request)).await;
        let OpenResponse {
            workspace,
            files,
            refused,
            warnings,
        } = self.explained(&volume, opened).await?;
        Ok(Opened {
            workspace: workspace.unwrap_or_default(),
            project: Project { files, refused },
            warnings,
        })
    }

    async fn confirm(&self, _: &str, opened: &Workspace) -> Result<(), WorkspaceError> {
        Ok(volume_of(opened).map(drop)?)
    }

    async fn observe(
        &self,
        site: Arc<Site>,
        queries: Vec<(DiskQuery, Facts)>,
    ) -> Result<Vec<Facts>> {
        let request = &ObserveRequest {
            workspace: Some(site.workspace.clone()),
            additional_directories: site.context.additional_directories.clone(),
            queries_json: serde_json::to_string(&queries).map_err(Fault::internal)?,
        };
        let call = |mut client: Client| async move { client.observe(request.clone()).await };
        let answer = self.read(&site.workspace, Duration::ZERO, call).await?;
        read_list(&answer.facts_json, queries.len())
    }

    async fn file_kinds(
        &self,
        workspace: &Workspace,
        paths: Vec<PathBuf>,
    ) -> Result<Vec<FileKind>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let request = &FileKindsRequest {
            workspace: Some(workspace.clone()),
            paths: paths
                .into_iter()
                .map(|it| it.into_os_string().into_vec())
                .collect(),
        };
        let call = |mut client: Client| async move { client.file_kinds(request.clone()).await };
        let answer = self.read(workspace, Duration::ZERO, call).await?;
        read_list(&answer.kinds_json, request.paths.len())
    }

    async fn diff(&self, _: &str, workspace: &Workspace) -> Result<Vec<u8>> {
        diffable_volume(workspace)?;
        let request = &DiffRequest {
            workspace: Some(workspace.clone()),
            max_mib: self.config.get().hosting.max_checkout_mib,
        };
        let call = |mut client: Client| async move { client.diff(request.clone()).await };
        Ok(self
            .read(workspace, skillgate_runner::DIFF_TIME, call)
            .await?
            .patch)
    }

    async fn start(&self, launch: &Launch<'_>) -> io::Result<(Box<dyn Process>, Pipes)> {
        let request = self.start_request(launch)?;
        let volume = launch.workspace.ok_or_else(no_pod).and_then(volume_of);
        let volume = volume.map_err(io::Error::other)?;
        let mut client = self.connect(volume).await.map_err(io::Error::other)?;
        let events = match in_time(Duration::ZERO, client.start(request)).await {
            Err(status) if status.code() == Code::NotFound => {
                return Err(io::ErrorKind::NotFound.into());
            }
            outcome => self
                .explained(volume, outcome)
                .await
                .map_err(io::Error::other)?,
        };
        let (cluster, id) = (self.cluster.clone(), volume.id.clone());
        let loss = async move { cluster.cause_of_loss(&id).await };
        let following = PodProcess::follow(client, events, self.gateway, loss);
        let (process, pipes) = following.await.map_err(io::Error::other)?;
        Ok((Box::new(process), pipes))
    }
}

#[async_trait]
impl Volumes for PodRunner {
    async fn list(&self, tenant: Option<&str>) -> Result<Vec<Label>> {
        self.cluster.labels(tenant).await
    }

    async fn relabel(&self, label: &Label) -> Result<()> {
        self.cluster.relabel(label).await
    }

    async fn remove(&self, _: &str, id: &str) -> Result<()> {
        self.connections.remove(id);
        self.cluster.remove(id).await
    }

    async fn remove_tenant(&self, tenant: &str) -> Result<()> {
        self.cluster
            .remove_tenant(tenant, self.config.get().hosting.start_timeout)
            .await
    }

    async fn halt_tenant(&self, tenant: &str) -> Result<()> {
        self.cluster.delete_pods_of(tenant).await
    }

    async fn tidy(&self) -> Result<()> {
        self.cluster.tidy().await
    }
}
