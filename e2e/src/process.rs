//! Child processes that end with the test.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

use crate::PATIENCE;

/// The `skillgate` that `cargo test --workspace` built, or the one that `SKILLGATE_TEST_BINARY`
/// names.
pub fn binary() -> PathBuf {
    let built = || {
        std::env::current_exe()
            .expect("the test's path")
            .with_file_name("../skillgate")
    };
    let binary = std::env::var_os("SKILLGATE_TEST_BINARY").map_or_else(built, PathBuf::from);
    binary
        .canonicalize()
        .expect("no skillgate binary: run the tests with scripts/test")
}

/// A process whose output goes to a file. It is killed when dropped.
pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().expect("a file for the output");
        let sink = || {
            File::options()
                .append(true)
                .open(output.path())
                .expect("the output file")
        };
        let child = command
            .stdin(Stdio::null())
            .stdout(sink())
            .stderr(sink())
            .spawn();
        Self {
            child: child.unwrap_or_else(|error| {
                panic!("cannot start {command:?}: {error}; see scripts/test")
            }),
            output,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had, on Linux.
    pub fn peak_mib(&self) -> usize {
        self.mib("VmHWM:")
    }

    pub fn resident_mib(&self) -> usize {
        self.mib("VmRSS:")
    }

    fn mib(&self, label: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).expect("a process");
        let kib = status
            .split_once(label)
            .and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<usize>().ok());
        kib.expect("a size") >> 10
    }

    /// Standard output and error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).expect("the output file"))
            .into_owned()
    }

    /// The rest of the first whole line that holds `marker`. `None` if the process ends without
    /// printing one.
    pub fn wait_for_line(&mut self, marker: &str) -> Option<String> {
        self.poll(marker, |process| {
            let has_ended = process.exit_status().is_some();
            let line = process
                .output()
                .split_once(marker)
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            (line.is_some() || has_ended).then_some(line)
        })
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the process's status")
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.poll("its exit", Self::exit_status)
    }

    /// Sends a signal by name, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()])
            .status();
        assert!(sent.expect("sh").success(), "cannot send {name}");
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    fn poll<T>(&mut self, what: &str, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let started = Instant::now();
        loop {
            if let Some(found) = look(self) {
                return found;
            }
            assert!(
                started.elapsed() < PATIENCE,
                "gave up waiting for {what}:\n{}",
                self.output()
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- output of process {} ---\n{}", self.id(), self.output());
        }
        self.kill();
    }
}

/// A running `skillgate serve`.
pub struct Service {
    pub process: Process,
    pub url: String,
    command: Command,
}

impl Service {
    /// `skillgate` in `folder`, with `home` as its home and nothing else of this environment but
    /// `PATH`.
    pub fn command(folder: &Path, home: &Path) -> Command {
        Self::command_of(&binary(), folder, home)
    }

    pub fn command_of(binary: &Path, folder: &Path, home: &Path) -> Command {
        let mut command = Command::new(binary);
        command
            .current_dir(folder)
            .env_clear()
            .env("HOME", home)
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// Runs a `serve` command on a free port, and waits until it listens.
    pub fn start(mut command: Command) -> Self {
        let (process, url) = listen(command.env("SKILLGATE_PORT", "0"));
        Self {
            process,
            url,
            command,
        }
    }

    /// Kills the service if it runs, and starts it again on the same port.
    pub fn restart(&mut self) {
        self.process.kill();
        let port = self.url.rsplit(':').next().expect("a port");
        (self.process, _) = listen(self.command.env("SKILLGATE_PORT", port));
    }
}

fn listen(command: &mut Command) -> (Process, String) {
    let mut process = Process::spawn(command);
    let url = process
        .wait_for_line("listening on ")
        .unwrap_or_else(|| panic!("{command:?} ended"));
    (process, url)
}
