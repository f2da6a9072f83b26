//! A real PostgreSQL server.

use std::{
    env, fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{PATIENCE, Process, redis_server::free_port};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    process: Option<Process>,
    port: u16,
    folder: TempDir,
    is_root: bool,
}

impl Postgres {
    pub fn start() -> Self {
        let folder = TempDir::new().expect("a scratch folder");
        let is_root = folder.path().metadata().expect("the folder").uid() == 0;
        if is_root {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).expect("a new owner");
        }
        let mut this = Self {
            process: None,
            port: free_port(),
            folder,
            is_root,
        };
        let flags = [
            "--pgdata=data",
            "--username=skillgate",
            "--auth=trust",
            "--no-sync",
            "--encoding=UTF8",
            "--no-locale",
        ];
        let made = this.command("initdb").args(flags).output().expect("initdb");
        assert!(made.status.success(), "{made:?}");
        this.restart();
        this
    }

    pub fn url(&self) -> String {
        format!("postgres://skillgate@127.0.0.1:{}/postgres", self.port)
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        drop(self.process.take());
    }

    /// Kills the server if it runs, and starts it again on the same port and data.
    pub fn restart(&mut self) {
        self.kill();
        let began = Instant::now();
        // It does not start until the children of a killed server have noticed.
        while self.process.is_none() {
            assert!(began.elapsed() < PATIENCE, "PostgreSQL does not start");
            let mut command = self.command("postgres");
            command.args([
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                "-k",
                "",
                "-p",
                &self.port.to_string(),
            ]);
            let mut process = Process::spawn(&mut command);
            match process.wait_for_line("ready to accept connections") {
                Some(_) => self.process = Some(process),
                None => std::thread::sleep(Duration::from_millis(200)),
            }
        }
    }

    /// The rows, a line each, with `|` between columns.
    pub fn query(&self, sql: &str) -> String {
        let mut command = self.command("psql");
        command.args([
            "--no-psqlrc",
            "--no-align",
            "--tuples-only",
            "--set=ON_ERROR_STOP=1",
            &self.url(),
            "--command",
            sql,
        ]);
        let output = command.output().expect("psql");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout)
            .expect("text")
            .trim()
            .to_owned()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().join(program));
        command.current_dir(&self.folder).env_clear();
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    /// This way it ends its children and frees its shared memory.
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            process.signal("QUIT");
            process.wait_for_exit();
        }
    }
}

/// Debian keeps them off the `PATH`.
fn programs() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let mut folders = env::split_paths(&path).chain(versions.map(|it| it.path().join("bin")));
    let initdb = folders.find_map(|folder| folder.join("initdb").canonicalize().ok());
    initdb
        .expect("no PostgreSQL: run scripts/setup")
        .with_file_name("")
}
