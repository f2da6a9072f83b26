//! One command from its start to its end, with its output streamed and bounded.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use encoding_rs::{Decoder, UTF_8};
use serde_json::{Value, json};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::Receiver,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::ShellResult;
use crate::{
    events::Event,
    hub::{Address, Hub},
    runner::{Launch, Owner, Process, Runner},
};

const CHUNK_BYTES: usize = 64 << 10;

/// After a read of less than this, output gathers for a moment, so that a chatty command does not flood the ring.
const SMALL_CHUNK_BYTES: usize = 4 << 10;
const GATHERING_PAUSE: Duration = Duration::from_millis(10);

/// A process that has left the group may hold the pipe open for ever, so the last output is not waited for long.
const DRAIN_SILENCE: Duration = Duration::from_millis(250);
const DRAIN_DEADLINE: Duration = Duration::from_secs(2);

/// Runs `command` with bash, whose syntax the rules read, or with sh where there is no bash.
pub fn start(
    runner: &Runner,
    owner: &Arc<Owner>,
    env: &[String],
    cwd: &str,
    command: &str,
) -> io::Result<(Process, Receiver)> {
    // One pipe for both, so that they stay in the order in which they were written.
    let (output, sink) = io::pipe()?;
    let args = ["-c", "--", command].map(str::to_owned);
    let start = |program| {
        let (stdin, stdout, stderr) = (Stdio::null(), sink.try_clone()?.into(), sink.try_clone()?.into());
        runner.start(Launch {
            owner,
            program,
            args: &args,
            cwd: Path::new(cwd),
            env,
            reads: None,
            stdin,
            stdout,
            stderr,
        })
    };
    let process = start("bash").or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => start("/bin/sh"),
        _ => Err(error),
    })?;
    Ok((process, Receiver::from_owned_fd(output.into())?))
}

pub struct Running {
    pub hub: Arc<Hub>,
    pub tenant: String,
    pub session: Address,
    pub originator: Option<String>,
    pub stop: CancellationToken,
}

struct Output {
    pipe: Receiver,
    buffer: Vec<u8>,
    decoder: Decoder,
    text: String,
    /// How many more bytes are taken.
    room: usize,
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

    /// The whole characters that `count` new bytes complete. With none, what is left of the last one.
    fn decode(&mut self, count: usize) -> String {
        let taken = count.min(self.room);
        self.room -= taken;
        self.is_cut = taken < count;
        let mut chunk = String::with_capacity(self.decoder.max_utf8_buffer_length(taken).unwrap_or_default());
        let _ = self.decoder.decode_to_string(self.buffer.get(..taken).unwrap_or_default(), &mut chunk, count == 0);
        self.text.push_str(&chunk);
        chunk
    }
}

impl Running {
    pub async fn finish(self, started: io::Result<(Process, Receiver)>) -> io::Result<ShellResult> {
        let finished = async { self.follow(started?).await }.await;
        let (result, signal) = match &finished {
            Ok((result, status)) => (Some(result), status.signal()),
            Err(_) => (None, None),
        };
        let data = json!({
            "sessionId": self.session.id,
            "exitCode": result.and_then(|result| result.exit_code),
            "signal": signal,
            "aborted": result.is_none_or(|result| result.aborted),
        });
        self.announce("user_shell_result", data).await;
        finished.map(|(result, _)| result)
    }

    async fn follow(&self, (mut process, pipe): (Process, Receiver)) -> io::Result<(ShellResult, ExitStatus)> {
        let limits = &self.hub.config().shell;
        let mut output = Output {
            pipe,
            buffer: vec![0; CHUNK_BYTES],
            decoder: UTF_8.new_decoder_without_bom_handling(),
            text: String::new(),
            room: limits.max_output_bytes,
            is_cut: false,
            is_open: true,
        };
        let mut deadline = pin!(sleep(limits.timeout));
        let mut abort_reason = None;
        while !output.is_cut && abort_reason.is_none() {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => abort_reason = Some("cancelled"),
                _ = process.child.wait() => break,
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
        Ok((ShellResult { exit_code, output: output.text, aborted, abort_reason }, status))
    }

    async fn stream(&self, output: &mut Output, count: usize) {
        let chunk = output.decode(count);
        if !chunk.is_empty() {
            let update =
                json!({ "sessionUpdate": "shell_output", "output": chunk, "_meta": { "source": "user-shell" } });
            self.announce("session_update", json!({ "sessionId": self.session.id, "update": update })).await;
        }
        if (1..SMALL_CHUNK_BYTES).contains(&count) {
            sleep(GATHERING_PAUSE).await;
        }
    }

    async fn announce(&self, kind: &str, data: Value) {
        let event = Event { originator: self.originator.clone(), ..Event::new(kind, data) };
        self.hub.announce(&self.tenant, &self.session, event).await;
    }
}
