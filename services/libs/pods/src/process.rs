//! A process in a pod, as the gateway holds it.

use std::{io, net::SocketAddr, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use skillgate_proto::runner::v1::{
    PipeKind, PipeRequest, StartResponse, StopRequest, runner_service_client::RunnerServiceClient,
    start_response::Event,
};
use skillgate_runner::{Pipes, Process};
use skillgate_wire::Fault;
use tokio::{
    io::{AsyncRead, AsyncWrite, duplex},
    net::TcpStream,
    sync::{Semaphore, watch},
    task::JoinSet,
};
use tonic::{
    Request, Status, Streaming,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};

use crate::pipes::{CHUNK_BYTES, chunks, pour};

/// A process's connections to the gateway. Further ones wait in the pod.
const MAX_CONNECTIONS: usize = 64;

pub type Client = RunnerServiceClient<InterceptedService<Channel, Bearer>>;

#[derive(Clone)]
pub struct Bearer(pub AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request
            .metadata_mut()
            .insert("authorization", self.0.clone());
        Ok(request)
    }
}

pub struct PodProcess {
    link: Link,
    /// Its wait status, or why it was lost.
    end: watch::Receiver<Option<Result<i32, Fault>>>,
    /// Dropping them ends the call that keeps it alive.
    _tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Link {
    client: Client,
    process_id: u64,
}

impl PodProcess {
    /// `gateway` is where its connections to the gateway are taken, and `loss` is asked only if the
    /// pod is lost.
    pub async fn follow(
        client: Client,
        mut events: Streaming<StartResponse>,
        gateway: SocketAddr,
        loss: impl Future<Output = Fault> + Send + 'static,
    ) -> Result<(Self, Pipes), Fault> {
        let Ok(Some(StartResponse {
            event: Some(Event::Started(started)),
        })) = events.message().await
        else {
            return Err(loss.await);
        };
        let link = Link {
            client,
            process_id: started.process_id,
        };
        let mut tasks = JoinSet::new();
        let (ended, end) = watch::channel(None);
        tasks.spawn(async move {
            let end = match events.message().await {
                Ok(Some(StartResponse {
                    event: Some(Event::WaitStatus(status)),
                })) => Ok(status),
                _ => Err(loss.await),
            };
            ended.send_replace(Some(end));
            std::future::pending::<()>().await;
        });
        let [
            (input, to_input),
            (output, from_output),
            (errors, from_errors),
        ] = [(); 3].map(|()| duplex(CHUNK_BYTES));
        tasks.spawn(
            link.clone()
                .carry(PipeKind::Standard, to_input, from_output),
        );
        tasks.spawn(
            link.clone()
                .carry(PipeKind::Errors, tokio::io::empty(), from_errors),
        );
        if started.gateway_url.is_some() {
            tasks.spawn(link.clone().lead_to(gateway));
        }
        let pipes = Pipes {
            input: Box::new(input),
            output: Box::new(output),
            errors: Box::new(errors),
            gateway_url: started.gateway_url,
        };
        Ok((
            Self {
                link,
                end,
                _tasks: tasks,
            },
            pipes,
        ))
    }
}

#[async_trait]
impl Process for PodProcess {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        let end = self
            .end
            .wait_for(Option::is_some)
            .await
            .map_err(io::Error::other)?;
        let end = end.clone().ok_or(io::ErrorKind::Other)?;
        end.map(ExitStatus::from_raw).map_err(io::Error::other)
    }

    async fn stop(&mut self) -> io::Result<ExitStatus> {
        let request = StopRequest {
            process_id: self.link.process_id,
        };
        match self.link.client.stop(request).await {
            Ok(stopped) => Ok(ExitStatus::from_raw(stopped.get_ref().wait_status)),
            Err(_) => self.wait().await,
        }
    }
}

impl Link {
    /// Sends what `reader` gives, and returns what comes back.
    async fn open(
        &mut self,
        kind: PipeKind,
        reader: impl AsyncRead + Send + 'static,
    ) -> Result<BoxStream<'static, Result<Vec<u8>, Status>>, Status> {
        let first = PipeRequest {
            process_id: self.process_id,
            kind: kind.into(),
            data: Vec::new(),
        };
        let rest = chunks(reader).map(|data| PipeRequest {
            data,
            ..Default::default()
        });
        let outgoing = stream::iter([first]).chain(rest);
        let incoming = self.client.pipe(outgoing).await?;
        Ok(incoming.into_inner().map_ok(|it| it.data).boxed())
    }

    async fn carry(
        mut self,
        kind: PipeKind,
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Unpin,
    ) {
        if let Ok(incoming) = self.open(kind, reader).await {
            pour(incoming, writer).await;
        }
    }

    /// Joins each connection that the process makes in the pod to one with the gateway.
    async fn lead_to(mut self, gateway: SocketAddr) {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let mut joined = JoinSet::new();
        while let Ok(permit) = room.clone().acquire_owned().await {
            let (to_pod, from_gateway) = duplex(CHUNK_BYTES);
            let Ok(incoming) = self.open(PipeKind::Gateway, from_gateway).await else {
                return;
            };
            while joined.try_join_next().is_some() {}
            joined.spawn(async move {
                let _permit = permit;
                let connection = TcpStream::connect(gateway).await?;
                connection.set_nodelay(true)?;
                let (mut reader, writer) = connection.into_split();
                let answering = async move { tokio::io::copy(&mut reader, &mut { to_pod }).await };
                tokio::join!(pour(incoming, writer), answering).1
            });
        }
    }
}
