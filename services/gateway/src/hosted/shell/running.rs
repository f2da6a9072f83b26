//! One command from its start to its end, with its output streamed and bounded.

use std::{io, os::unix::process::ExitStatusExt, pin::pin, process::ExitStatus, time::Duration};

use encoding_rs::{Decoder, UTF_8};
use serde_json::json;
use skillgate_api::{
    ShellResult,
    events::{EventData, ShellEnd, Update},
};
use skillgate_proto::policy::v1::Workspace;
use skillgate_runner::{Launch, Pipes, Process, Reader};
use tokio::{
    io::AsyncReadExt,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    hosted::Context,
    live::{
        Address,
        clients::BoundClient,
        events::Event,
        leases::{held::LeaseGuard, work::COMMAND},
    },
};

const CHUNK_BYTES: usize = 64 << 10;

/// A smaller read is followed by a pause, so that a chatty command does not flood the event ring.
const SMALL_CHUNK_BYTES: usize = 4 << 10;
const GATHERING_PAUSE: Duration = Duration::from_millis(10);

/// These bound the wait for the last output: a process that left the group may keep the pipe open.
const DRAIN_SILENCE: Duration = Duration::from_millis(250);
const DRAIN_DEADLINE: Duration = Duration::from_secs(2);

type Started = (Box<dyn Process>, Pipes);

pub struct Running {
    pub context: Context,
    pub tenant: String,
    pub session: Address,
    pub client: BoundClient,
    pub stop: CancellationToken,
}

struct Output {
    pipe: Reader,
    buffer: Vec<u8>,
    decoder: Decoder,
    text: String,
    /// Bytes left of the output limit.
    remaining: usize,
    is_cut: bool,
    is_open: bool,
}

impl Output {
    /// Safe to cancel.
    async fn read(&mut self) -> usize {
        let count = self.pipe.read(&mut self.buffer).await.unwrap_or(0);
        self.is_open = count > 0;
        count
    }

    /// Decodes `count` new bytes into whole characters. Zero flushes an incomplete one.
    fn decode(&mut self, count: usize) -> String {
        let taken = count.min(self.remaining);
        self.remaining -= taken;
        self.is_cut = taken < count;
        let mut chunk = String::with_capacity(
            self.decoder
                .max_utf8_buffer_length(taken)
                .unwrap_or_default(),
        );
        let _ = self.decoder.decode_to_string(
            self.buffer.get(..taken).unwrap_or_default(),
            &mut chunk,
            count == 0,
        );
        self.text.push_str(&chunk);
        chunk
    }
}

impl Running {
    /// Runs `command` with bash, whose syntax the rules read, or with sh where there is no bash.
    pub async fn start(&self, workspace: &Workspace, command: &str) -> io::Result<Started> {
        let Context { core, usage, .. } = &self.context;
        let args = &["-c", "--", command].map(str::to_owned);
        let env = &core.config().shell.env;
        let launch = |program| Launch {
            tenant: &self.tenant,
            workspace: Some(workspace),
            program,
            args,
            env,
            is_batch: true,
            ..Launch::default()
        };
        match usage.start(&launch("bash")).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                usage.start(&launch("/bin/sh")).await
            }
            started => started,
        }
    }

    /// Publishes the command's output and its end. Stops it if the lease is lost.
    pub async fn finish(
        self,
        guard: &LeaseGuard,
        started: io::Result<Started>,
    ) -> io::Result<ShellResult> {
        let work = guard.begin(COMMAND, &self.ending(None)).await;
        let finished = async { self.follow(started?, guard.lost()).await }.await;
        self.announce(self.ending(finished.as_ref().ok())).await;
        if let Ok(work) = work {
            // The caller gets its result even if the store is down.
            tokio::spawn(work.end(None));
        }
        finished.map(|(result, _)| result)
    }

    /// A command without a result counts as aborted.
    fn ending(&self, finished: Option<&(ShellResult, ExitStatus)>) -> Event {
        self.event(EventData::UserShellResult(ShellEnd {
            session_id: self.session.id.clone(),
            exit_code: finished.and_then(|(result, _)| result.exit_code),
            signal: finished.and_then(|(_, status)| status.signal()),
            aborted: finished.is_none_or(|(result, _)| result.aborted),
        }))
    }

    pub fn event(&self, data: EventData) -> Event {
        Event::from(data).caused_by(Some(&self.client))
    }

    async fn follow(
        &self,
        (mut process, pipes): Started,
        lease_lost: &CancellationToken,
    ) -> io::Result<(ShellResult, ExitStatus)> {
        let limits = &self.context.core.config().shell;
        let mut output = Output {
            pipe: pipes.output,
            buffer: vec![0; CHUNK_BYTES],
            decoder: UTF_8.new_decoder_without_bom_handling(),
            text: String::new(),
            remaining: limits.max_output_bytes,
            is_cut: false,
            is_open: true,
        };
        let mut deadline = pin!(sleep(limits.timeout));
        let mut abort_reason = None;
        while !output.is_cut && abort_reason.is_none() {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => abort_reason = Some("cancelled"),
                () = lease_lost.cancelled() => abort_reason = Some("cancelled"),
                _ = process.wait() => break,
                () = &mut deadline => abort_reason = Some("timeout"),
                count = output.read(), if output.is_open => self.stream(&mut output, count).await,
            }
        }
        // This also ends what the command left running in the background.
        let status = process.stop().await?;
        let stopped_at = Instant::now();
        while output.is_open
            && !output.is_cut
            && stopped_at.elapsed() < DRAIN_DEADLINE
            && let Ok(count) = timeout(DRAIN_SILENCE, output.read()).await
        {
            self.stream(&mut output, count).await;
        }

        let abort_reason = abort_reason.or(output.is_cut.then_some("output_limit"));
        let aborted = abort_reason.is_some();
        let exit_code = status.code().filter(|_| !aborted);
        Ok((
            ShellResult {
                exit_code,
                output: output.text,
                aborted,
                abort_reason: abort_reason.map(str::to_owned),
            },
            status,
        ))
    }

    async fn stream(&self, output: &mut Output, count: usize) {
        let chunk = output.decode(count);
        if !chunk.is_empty() {
            let update = Update {
                session_id: self.session.id.clone(),
                update: json!({
                    "sessionUpdate": "shell_output",
                    "output": chunk,
                    "_meta": { "source": "user-shell" },
                }),
                meta: None,
            };
            self.announce(self.event(EventData::SessionUpdate(update)))
                .await;
        }
        if (1..SMALL_CHUNK_BYTES).contains(&count) {
            sleep(GATHERING_PAUSE).await;
        }
    }

    async fn announce(&self, event: Event) {
        self.context
            .live
            .events
            .announce(&self.tenant, &self.session, event)
            .await;
    }
}
