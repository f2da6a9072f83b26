//! A child process, in a process group that ends with it.

use std::{
    fs::File,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use async_trait::async_trait;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tempfile::TempDir;
use tokio::process::{Child, ChildStdin, Command};

use crate::{Pipes, Process, Reader, Writer, sandbox::Scratch, watcher::watcher};

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// The script of the [`watcher`] that leads the group. It ends the group if the gateway dies.
const KILL_GROUP: &str = "kill -s TERM 0; sleep 1; kill -s KILL 0";

pub struct LocalProcess {
    child: Child,
    group: Group,
    /// Keeps `/proc/PID` open. Otherwise the kernel may evict it, and with it the sandbox's rule
    /// for `/proc/self`.
    _entry: Option<File>,
    belongings: Belongings,
}

/// What goes when the process does.
#[derive(Default)]
pub struct Belongings {
    /// Set in the sandbox.
    pub scratch: Option<Scratch>,
    pub _temporary: Vec<TempDir>,
}

impl LocalProcess {
    pub fn spawn(
        mut command: Command,
        is_batch: bool,
        belongings: Belongings,
    ) -> io::Result<(Self, Pipes)> {
        let mut leader = watcher(KILL_GROUP).spawn()?;
        let id = leader
            .id()
            .and_then(|id| i32::try_from(id).ok())
            .ok_or_else(|| io::Error::other("no process id"))?;
        let group = Group {
            id: Pid::from_raw(id),
            _lifeline: leader.stdin.take(),
            _leader: leader,
        };
        let (output, sink) = io::pipe()?;
        if is_batch {
            command.stdin(Stdio::null()).stderr(sink.try_clone()?);
        } else {
            command.stdin(Stdio::piped()).stderr(Stdio::piped());
        }
        let mut child = command
            .stdout(sink)
            .process_group(id)
            .kill_on_drop(true)
            .spawn()?;
        let pipes = Pipes {
            input: child
                .stdin
                .take()
                .map_or::<Writer, _>(Box::new(tokio::io::sink()), |pipe| Box::new(pipe)),
            output: Box::new(tokio::net::unix::pipe::Receiver::from_owned_fd(
                output.into(),
            )?),
            errors: child
                .stderr
                .take()
                .map_or::<Reader, _>(Box::new(tokio::io::empty()), |pipe| Box::new(pipe)),
            gateway_url: None,
        };
        let entry = child
            .id()
            .and_then(|id| File::open(format!("/proc/{id}")).ok());
        Ok((
            Self {
                child,
                group,
                _entry: entry,
                belongings,
            },
            pipes,
        ))
    }
}

#[async_trait]
impl Process for LocalProcess {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    async fn stop(&mut self) -> io::Result<ExitStatus> {
        self.group.signal(Signal::SIGTERM);
        tokio::time::timeout(GRACE, self.child.wait()).await.ok();
        self.group.signal(Signal::SIGKILL);
        // It may have moved to a group of its own.
        self.child.start_kill().ok();
        self.belongings
            .scratch
            .iter_mut()
            .for_each(Scratch::cut_lifeline);
        self.child.wait().await
    }
}

/// The leader is not reaped while this lives, so the id cannot pass to another group.
struct Group {
    id: Pid,
    _lifeline: Option<ChildStdin>,
    _leader: Child,
}

impl Group {
    fn signal(&self, signal: Signal) {
        // It fails only if nothing is left to signal.
        killpg(self.id, signal).ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, BufReader};

    use super::*;

    /// The output reaches its end only when the grandchild, which holds it open, is gone.
    #[tokio::test]
    async fn a_stubborn_grandchild_ends_however_the_group_does() {
        for way in ["stop", "drop", "lifeline"] {
            let mut command = Command::new("sh");
            command.args(["-c", "trap '' TERM; sleep 600 & echo started; wait"]);
            let (mut process, pipes) =
                LocalProcess::spawn(command, true, Belongings::default()).unwrap();
            let mut lines = BufReader::new(pipes.output).lines();
            assert_eq!(lines.next_line().await.unwrap().as_deref(), Some("started"));
            match way {
                "stop" => assert!(!process.stop().await.unwrap().success()),
                "drop" => drop(process),
                _ => drop(process.group._lifeline.take()),
            }
            let end = tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await;
            assert_eq!(end.unwrap().unwrap(), None, "{way}");
        }
    }
}
