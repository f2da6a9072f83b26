//! The one way that the gateway starts a process: an allow-listed environment, and a process group that ends with it.

use std::{
    ffi::OsString,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::process::{Child, ChildStdin, Command};

/// What every child gets of the gateway's environment. None of it is a secret.
const BASE_ENVIRONMENT: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "TERM", "LANG", "LC_*"];

/// The gateway's own credentials and settings, which no pattern passes on.
const NEVER_PASSED: [&str; 2] = ["SKILLGATE_*", "QWEN_SERVER_TOKEN"];

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// Leads the group, and ends it when its input closes. The kernel closes that even if the gateway is killed.
const KEEPER: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

/// A process to start.
pub struct Launch<'a> {
    pub program: &'a str,
    pub args: &'a [String],
    pub cwd: &'a Path,
    /// Each is `NAME` or `PREFIX*`, to pass on from the gateway's environment, or `NAME=value`. Later ones win.
    pub env: &'a [String],
    pub stdin: Stdio,
    pub stdout: Stdio,
    pub stderr: Stdio,
}

pub struct Runner {
    environment: Vec<(String, OsString)>,
}

impl Runner {
    pub fn new(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let named = environment.into_iter().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        Self { environment: named.filter(|(name, _)| !NEVER_PASSED.iter().any(|never| matches(never, name))).collect() }
    }

    pub fn start(&self, launch: Launch<'_>) -> io::Result<Process> {
        let mut keeper = Command::new("/bin/sh");
        keeper.args(["-c", KEEPER]).env_clear().envs(self.passed("PATH")).current_dir("/");
        let mut keeper =
            keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        let id = keeper.id().and_then(|id| i32::try_from(id).ok()).ok_or_else(|| io::Error::other("no process id"))?;
        let group = Group { id: Pid::from_raw(id), _lifeline: keeper.stdin.take(), _keeper: keeper };

        let mut command = Command::new(launch.program);
        command.args(launch.args).current_dir(launch.cwd).env_clear().process_group(id).kill_on_drop(true);
        for entry in BASE_ENVIRONMENT.into_iter().chain(launch.env.iter().map(String::as_str)) {
            match entry.split_once('=') {
                Some((name, value)) => command.env(name, value),
                None => command.envs(self.passed(entry)),
            };
        }
        let child = command.stdin(launch.stdin).stdout(launch.stdout).stderr(launch.stderr).spawn()?;
        Ok(Process { child, group })
    }

    fn passed(&self, pattern: &str) -> impl Iterator<Item = (&String, &OsString)> {
        self.environment.iter().filter(move |(name, _)| matches(pattern, name)).map(|(name, value)| (name, value))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

/// Dropping it kills the process and all that it started, except what has left its process group.
pub struct Process {
    pub child: Child,
    group: Group,
}

impl Process {
    /// Asks the whole group to end, and kills what is left when the process has ended or its grace is over.
    pub async fn stop(&mut self) -> io::Result<ExitStatus> {
        self.group.signal(Signal::SIGTERM);
        tokio::time::timeout(GRACE, self.child.wait()).await.ok();
        self.group.signal(Signal::SIGKILL);
        // It may have moved to a group of its own.
        self.child.start_kill().ok();
        self.child.wait().await
    }
}

/// The keeper is not waited for while this lives, so the id cannot pass to another group.
struct Group {
    id: Pid,
    _lifeline: Option<ChildStdin>,
    _keeper: Child,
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
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

    use super::*;

    fn start(script: &str, env: &[&str]) -> Process {
        let outer = [("PATH", "/usr/bin:/bin"), ("OPENAI_KEY", "k"), ("SECRET", "s"), ("SKILLGATE_TOKEN", "t")];
        let runner = Runner::new(outer.map(|(name, value)| (name.into(), value.into())));
        let (args, env) =
            (["-c".to_owned(), script.to_owned()], env.iter().map(|&entry| entry.into()).collect::<Vec<_>>());
        let (stdin, stdout, stderr) = (Stdio::null(), Stdio::piped(), Stdio::null());
        runner
            .start(Launch { program: "sh", args: &args, cwd: Path::new("/"), env: &env, stdin, stdout, stderr })
            .unwrap()
    }

    #[tokio::test]
    async fn only_listed_variables_reach_a_child() {
        let script = r#"echo "$PATH|$OPENAI_KEY|$SECRET|$SKILLGATE_TOKEN|$SET""#;
        let mut process = start(script, &["OPENAI_*", "SKILLGATE_*", "SKILLGATE_TOKEN", "SET=a=b"]);
        let mut output = String::new();
        process.child.stdout.take().unwrap().read_to_string(&mut output).await.unwrap();
        assert_eq!(output, "/usr/bin:/bin|k|||a=b\n");
    }

    /// The output reaches its end only when the grandchild, which holds it open, is gone.
    #[tokio::test]
    async fn a_stubborn_grandchild_ends_however_the_group_does() {
        for way in ["stop", "drop", "lifeline"] {
            let mut process = start("trap '' TERM; sleep 600 & echo started; wait", &[]);
            let mut lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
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
