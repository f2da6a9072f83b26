//! The processes that run in the pod, and their pipes.

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    os::unix::process::ExitStatusExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::{StreamExt, stream, stream::BoxStream};
use parking_lot::Mutex;
use skillgate_proto::runner::v1::{PipeKind, StartResponse, Started, start_response::Event};
use skillgate_runner::{Pipes, Process, Reader, Writer};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tonic::Status;

use super::activity::Busy;

pub type Events = BoxStream<'static, Result<StartResponse, Status>>;

/// Where to send the wait status.
type Stop = oneshot::Sender<io::Result<i32>>;

#[derive(Default)]
pub struct Processes {
    last_id: AtomicU64,
    running: Mutex<HashMap<u64, Arc<Running>>>,
}

struct Running {
    /// Until the gateway asks for them.
    pipes: Mutex<HashMap<PipeKind, (Reader, Writer)>>,
    to_gateway: Option<TcpListener>,
    stops: mpsc::Sender<Stop>,
}

impl Processes {
    /// The process is killed when the stream is dropped.
    pub async fn add(
        self: &Arc<Self>,
        process: Box<dyn Process>,
        pipes: Pipes,
        calls_gateway: bool,
        busy: Busy,
    ) -> io::Result<Events> {
        let to_gateway = match calls_gateway {
            true => Some(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?),
            false => None,
        };
        let address = to_gateway
            .as_ref()
            .map(TcpListener::local_addr)
            .transpose()?;
        let process_id = self.last_id.fetch_add(1, Ordering::Relaxed);
        let (stops, asked) = mpsc::channel(1);
        let pipes = HashMap::from([
            (PipeKind::Standard, (pipes.output, pipes.input)),
            (
                PipeKind::Errors,
                (pipes.errors, Box::new(tokio::io::sink()) as Writer),
            ),
        ]);
        let running = Running {
            pipes: pipes.into(),
            to_gateway,
            stops,
        };
        self.running.lock().insert(process_id, running.into());

        let (events, mut sent) = mpsc::channel(1);
        let this = Arc::clone(self);
        tokio::spawn(async move {
            tokio::select! {
                () = events.closed() => {}
                () = supervise(process, asked, &events) => {}
            }
            this.running.lock().remove(&process_id);
            drop(busy);
        });
        let started = Event::Started(Started {
            process_id,
            gateway_url: address.map(|address| format!("http://{address}")),
        });
        let events =
            stream::iter([started]).chain(stream::poll_fn(move |task| sent.poll_recv(task)));
        Ok(events
            .map(|event| Ok(StartResponse { event: Some(event) }))
            .boxed())
    }

    pub async fn stop(&self, id: u64) -> Result<i32, Status> {
        let (reply, stopped) = oneshot::channel();
        self.find(id)?.stops.send(reply).await.map_err(|_| gone())?;
        Ok(stopped.await.map_err(|_| gone())??)
    }

    pub async fn pipe(&self, id: u64, kind: PipeKind) -> Result<(Reader, Writer), Status> {
        let running = self.find(id)?;
        if let Some(listener) = running
            .to_gateway
            .as_ref()
            .filter(|_| kind == PipeKind::Gateway)
        {
            let (connection, _) = listener.accept().await?;
            connection.set_nodelay(true)?;
            let (reader, writer) = connection.into_split();
            return Ok((Box::new(reader), Box::new(writer)));
        }
        let pipe = running.pipes.lock().remove(&kind);
        pipe.ok_or_else(|| Status::failed_precondition("there is no such pipe, or it is in use"))
    }

    fn find(&self, id: u64) -> Result<Arc<Running>, Status> {
        self.running.lock().get(&id).cloned().ok_or_else(gone)
    }
}

/// It goes on after the process has ended, since what that left running may still have to be stopped.
async fn supervise(
    mut process: Box<dyn Process>,
    mut stops: mpsc::Receiver<Stop>,
    events: &mpsc::Sender<Event>,
) {
    let mut has_ended = false;
    loop {
        tokio::select! {
            ended = process.wait(), if !has_ended => {
                let Ok(status) = ended else { return };
                has_ended = true;
                events.send(Event::WaitStatus(status.into_raw())).await.ok();
            }
            stop = stops.recv() => {
                let Some(reply) = stop else { return };
                reply.send(process.stop().await.map(ExitStatusExt::into_raw)).ok();
            }
        }
    }
}

fn gone() -> Status {
    Status::failed_precondition("there is no such process")
}
