//! `RunnerService`: the local runner, on the one volume of a pod.

mod activity;
mod processes;

use std::{
    ffi::OsString, io, os::unix::ffi::OsStringExt, path::PathBuf, sync::Arc, time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use skillgate_agents::profile::SettingsFile;
use skillgate_proto::runner::v1::{
    runner_service_server::{RunnerService, RunnerServiceServer},
    *,
};
use skillgate_runner::{Launch, LocalRunner, Runner, Site};
use skillgate_wire::{DEFAULT_TENANT, Fault};
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status, Streaming,
    service::interceptor::InterceptedService,
    transport::{Server, server::TcpIncoming},
};

use self::{
    activity::Activity,
    processes::{Events, Processes},
};
use crate::{CONNECTION_WINDOW, MAX_MESSAGE_BYTES, PIPE_WINDOW, digest, pipes};

/// The processes of a gateway that has vanished end within two of these.
const PING_INTERVAL: Duration = Duration::from_secs(10);

pub struct Options {
    pub volume: PathBuf,
    pub key_sha256: String,
    pub idle_timeout: Duration,
}

/// Serves until the pod has been idle for long enough.
pub async fn serve(listener: TcpListener, options: Options) -> io::Result<()> {
    // The session's processes run as this user, and must not read a git credential from here.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    let activity = Arc::new(Activity::new());
    let service = Service {
        runner: LocalRunner::in_pod(options.volume).map_err(io::Error::other)?,
        processes: Arc::default(),
        activity: activity.clone(),
    };
    let authorize = move |request: Request<()>| {
        let header = request.metadata().get("authorization");
        let key = header.and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        match key.is_some_and(|key| digest(key).eq_ignore_ascii_case(&options.key_sha256)) {
            true => Ok(request),
            false => Err(Status::unauthenticated("that is not this session's key")),
        }
    };
    let service = RunnerServiceServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let serving = Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_INTERVAL))
        .initial_stream_window_size(PIPE_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .add_service(InterceptedService::new(service, authorize))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
    tokio::select! {
        outcome = serving => outcome.map_err(io::Error::other),
        () = activity.idle_for(options.idle_timeout) => Ok(()),
    }
}

struct Service {
    runner: Arc<LocalRunner>,
    processes: Arc<Processes>,
    activity: Arc<Activity>,
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl RunnerService for Service {
    async fn open(&self, request: Request<OpenRequest>) -> Reply<OpenResponse> {
        let _busy = self.activity.begin();
        let OpenRequest {
            volume,
            cwd,
            checkout,
        } = request.into_inner();
        let volume = volume.unwrap_or_default();
        let opened = self
            .runner
            .open_own(DEFAULT_TENANT, volume, &cwd, checkout.as_ref())
            .await?;
        self.activity.note();
        Ok(Response::new(OpenResponse {
            workspace: Some(opened.workspace),
            files: opened.project.files,
            refused: opened.project.refused,
            warnings: opened.warnings,
        }))
    }

    async fn observe(&self, request: Request<ObserveRequest>) -> Reply<ObserveResponse> {
        let _busy = self.activity.begin();
        let request = request.into_inner();
        let queries = serde_json::from_str(&request.queries_json).map_err(Fault::internal)?;
        let site = Site::new(
            request.workspace.unwrap_or_default(),
            request.additional_directories,
        );
        let facts = self.runner.observe(Arc::new(site), queries).await?;
        let facts_json = serde_json::to_string(&facts).map_err(Fault::internal)?;
        Ok(Response::new(ObserveResponse { facts_json }))
    }

    async fn file_kinds(&self, request: Request<FileKindsRequest>) -> Reply<FileKindsResponse> {
        let _busy = self.activity.begin();
        let FileKindsRequest { workspace, paths } = request.into_inner();
        let paths = paths.into_iter().map(|it| OsString::from_vec(it).into());
        let kinds = self
            .runner
            .file_kinds(&workspace.unwrap_or_default(), paths.collect())
            .await?;
        let kinds_json = serde_json::to_string(&kinds).map_err(Fault::internal)?;
        Ok(Response::new(FileKindsResponse { kinds_json }))
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Reply<DiffResponse> {
        let _busy = self.activity.begin();
        let DiffRequest { workspace, max_mib } = request.into_inner();
        let workspace = workspace.unwrap_or_default();
        let patch = self
            .runner
            .diff_within(DEFAULT_TENANT, &workspace, max_mib)
            .await?;
        Ok(Response::new(DiffResponse { patch }))
    }

    type StartStream = Events;

    async fn start(&self, request: Request<StartRequest>) -> Reply<Events> {
        let busy = self.activity.begin();
        let request = request.into_inner();
        let read = |file: skillgate_proto::runner::v1::SettingsFile| {
            let content = serde_json::from_str(&file.content_json).map_err(Fault::internal)?;
            Ok::<_, Fault>(SettingsFile {
                variable: file.variable,
                content,
            })
        };
        let settings_file = request.settings_file.map(read).transpose()?;
        let launch = Launch {
            tenant: DEFAULT_TENANT,
            workspace: request.workspace.as_ref(),
            program: &request.program,
            args: &request.args,
            // What the image and the template set is meant for the session.
            env: &[vec!["*".to_owned()], request.env].concat(),
            settings_file: settings_file.as_ref(),
            is_batch: request.is_batch,
            ..Launch::default()
        };
        let (process, pipes) =
            self.runner
                .start(&launch)
                .await
                .map_err(|cause| match cause.kind() {
                    io::ErrorKind::NotFound => Status::not_found(cause.to_string()),
                    _ => {
                        Fault::new(skillgate_wire::ErrorCode::Unavailable, cause.to_string()).into()
                    }
                })?;
        let events = self
            .processes
            .add(process, pipes, request.calls_gateway, busy);
        Ok(Response::new(events.await?))
    }

    async fn stop(&self, request: Request<StopRequest>) -> Reply<StopResponse> {
        let wait_status = self.processes.stop(request.get_ref().process_id).await?;
        Ok(Response::new(StopResponse { wait_status }))
    }

    type PipeStream = BoxStream<'static, Result<PipeResponse, Status>>;

    async fn pipe(&self, request: Request<Streaming<PipeRequest>>) -> Reply<Self::PipeStream> {
        let mut incoming = request.into_inner();
        let first = incoming.message().await?.unwrap_or_default();
        let (reader, writer) = self.processes.pipe(first.process_id, first.kind()).await?;
        tokio::spawn(pipes::pour(incoming.map_ok(|it| it.data), writer));
        let activity = self.activity.clone();
        let outgoing = pipes::chunks(reader).map(move |data| {
            activity.note();
            Ok(PipeResponse { data })
        });
        Ok(Response::new(outgoing.boxed()))
    }
}
