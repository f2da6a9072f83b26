//! A scratch folder in which bash finds only logging stubs, and what a script did there.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, killpg};
use nix::sys::{prctl, wait::waitpid};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::screen::{CLIMBS, Confined};

/// Who runs the scripts when the tests run as root: an id next to `nobody`'s, which owns nothing.
const UNPRIVILEGED: u32 = 65533;
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// The value of variables, arguments and every stub's output. Wherever bash evaluates it, `hidden`
/// runs.
const BAIT: &str = "v[$(hidden)]";

/// Stubs that other programs can find. Bash itself logs any other name, without the cost of
/// starting a program.
const STUBS: &str =
    "make git npm cargo rm touch cat ls wc echo true false time sudo doas watch setsid ionice zsh";
/// Stubs that go on to start the real program, and how. None may leave the process group or read a
/// profile or script.
const WRAPPERS: &[(&str, &str)] = &[
    ("env nice nohup stdbuf xargs find", r#"exec REAL "$@""#),
    ("timeout", r#"exec REAL --foreground "$@""#),
    (
        "flock",
        r#"[ "$1" = lock ] && shift && exec REAL --shared "$STUB_LOG" "$@""#,
    ),
    (
        "sh bash",
        r#"case $1 in -c | -ec | -euc | -xc) exec REAL "$@" ;; esac"#,
    ),
];

/// Read by every bash before its script. Each process has its own log, so records never interleave.
const PRELUDE: &str = r#"ulimit -t 2 -f 256 -c 0 $STUB_LIMITS
enable -n kill source .
stub_log() { builtin printf '%s\0' $# "$@" >> "$STUB_LOG/$BASHPID"; }
command_not_found_handle() { stub_log "$@"; builtin echo 'BAIT'; return "$STUB_STATUS"; }
echo() { stub_log echo "$@"; builtin echo "$@"; }
printf() { stub_log printf "$@"; builtin printf "$@"; }
test() { stub_log test "$@"; builtin test "$@"; }
set -T
trap '(( ++STUB_STEPS < 400 )) || exit' DEBUG
"#;
const STUB: &str = r#"#!/bin/sh
printf '%s\0' $(($# + 1)) "${0##*/}" "$@" >> "$STUB_LOG/$$"
"#;

const FOLDERS: &[&str] = &["../home", "d/d", "logs", "src"];
const FILES: &[&str] = &["in.txt", "d/in.txt", BAIT];

/// A child started while a stub is open for writing would keep it open, and the stub could not be
/// run.
static STARTING: Mutex<()> = Mutex::new(());

#[derive(Debug, Default)]
pub struct Observed {
    pub commands: Vec<Vec<String>>,
    pub files: Vec<String>,
    pub timed_out: bool,
}

pub struct Scratch {
    pub workspace: String,
    pub home: String,
    root: PathBuf,
    bash: PathBuf,
    user: Option<u32>,
    _folder: TempDir,
}

fn installed(program: &str) -> PathBuf {
    let mut candidates = ["/usr/bin", "/bin"]
        .into_iter()
        .map(|folder| Path::new(folder).join(program));
    candidates
        .find(|path| path.exists())
        .ok_or(format!("{program} is not installed"))
        .unwrap()
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).unwrap().map(Result::unwrap)
}

impl Scratch {
    pub fn new() -> Self {
        // Jobs that outlive their shell become our children, to be waited for.
        prctl::set_child_subreaper(true).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let above = format!("{}/files/{}", root.display(), "up/".repeat(CLIMBS + 1));
        let scratch = Self {
            workspace: format!("{above}app"),
            home: format!("{above}home"),
            bash: installed("bash"),
            user: (root.metadata().unwrap().uid() == 0).then_some(UNPRIVILEGED),
            root,
            _folder: folder,
        };
        scratch.write_stubs();
        scratch.make_folder(&scratch.root.join("log"));
        scratch.make_folder(Path::new(&scratch.workspace));
        FOLDERS
            .iter()
            .for_each(|name| scratch.make_folder(&Path::new(&scratch.workspace).join(name)));
        scratch.write_files();
        scratch
    }

    fn write_stubs(&self) {
        let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let bin = self.root.join("bin");
        fs::create_dir(&bin).unwrap();
        let write = |path: PathBuf, text: String| {
            fs::write(&path, text.replace("BAIT", BAIT)).unwrap();
            fs::set_permissions(path, Permissions::from_mode(0o555)).unwrap();
        };
        write(self.root.join("prelude"), PRELUDE.to_owned());
        for name in STUBS.split(' ') {
            write(
                bin.join(name),
                format!("{STUB}echo 'BAIT'; exit $STUB_STATUS\n"),
            );
        }
        write(bin.join("hidden"), STUB.to_owned());
        for (names, start) in WRAPPERS {
            for name in names.split(' ') {
                write(
                    bin.join(name),
                    format!(
                        "{STUB}{}\n",
                        start.replace("REAL", installed(name).to_str().unwrap())
                    ),
                );
            }
        }
        for folder in [&self.root, &bin] {
            fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn make_folder(&self, path: &Path) {
        fs::create_dir_all(path).unwrap();
        for folder in path.ancestors().take_while(|folder| *folder != self.root) {
            chown(folder, self.user, self.user).unwrap();
        }
    }

    /// Writes the files that scripts read, dated so that any later write shows.
    fn write_files(&self) {
        for path in FILES
            .iter()
            .map(|name| Path::new(&self.workspace).join(name))
            .filter(|path| !path.exists())
        {
            fs::write(&path, format!("{BAIT}\n")).unwrap();
            chown(&path, self.user, self.user).unwrap();
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
        }
    }

    pub fn run(&self, script: &Confined, stubs_fail: bool) -> Observed {
        let mut observed = Observed {
            timed_out: wait_for_all(self.start(script, stubs_fail)),
            ..Observed::default()
        };
        for log in entries(&self.root.join("log")).map(|entry| entry.path()) {
            observed
                .commands
                .extend(records(&String::from_utf8_lossy(&fs::read(&log).unwrap())));
            fs::remove_file(log).unwrap();
        }
        remove_written(&self.root.join("files"), &mut observed.files);
        self.write_files();
        observed
    }

    /// Starts bash in a process group of its own.
    fn start(&self, script: &Confined, stubs_fail: bool) -> Pid {
        let mut bash = Command::new(&self.bash);
        bash.args(["--norc", "-c", "--", script.text(), "bash", BAIT, "second"])
            .current_dir(&self.workspace)
            .env_clear()
            .envs(
                [
                    ("PATH", "bin"),
                    ("BASH_ENV", "prelude"),
                    ("STUB_LOG", "log"),
                ]
                .map(|(k, v)| (k, self.root.join(v))),
            )
            .envs([
                ("HOME", self.home.as_str()),
                ("SHELL", "/bin/sh"),
                ("x", BAIT),
                ("n", BAIT),
                ("y", "rm -f"),
            ])
            .env("STUB_STATUS", if stubs_fail { "1" } else { "0" })
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        // The limit on processes counts all of a user's, so it suits only a user who has no others.
        if let Some(user) = self.user {
            bash.uid(user).gid(user).env("STUB_LIMITS", "-u 512");
        }
        let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        Pid::from_raw(bash.spawn().map(|child| child.id()).unwrap().cast_signed())
    }
}

/// Reaps every process of the group, and says whether they had to be killed.
fn wait_for_all(group: Pid) -> bool {
    let (running, ended) = mpsc::channel::<()>();
    let watchdog = std::thread::spawn(move || {
        ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout)
            && killpg(group, Signal::SIGKILL).is_ok()
    });
    while waitpid(Pid::from_raw(-group.as_raw()), None).is_ok() {}
    drop(running);
    watchdog.join().unwrap()
}

/// A record is a count and that many words, each ended by NUL. A killed process may leave half of
/// one.
fn records(log: &str) -> Vec<Vec<String>> {
    let mut fields = log
        .split_inclusive('\0')
        .filter_map(|field| field.strip_suffix('\0'));
    std::iter::from_fn(|| {
        let count = fields.next()?.parse().unwrap();
        let words: Vec<String> = fields.by_ref().take(count).map(str::to_owned).collect();
        (words.len() == count).then_some(words)
    })
    .collect()
}

fn remove_written(folder: &Path, written: &mut Vec<String>) {
    for entry in entries(folder) {
        if entry.file_type().unwrap().is_dir() {
            remove_written(&entry.path(), written);
        } else if entry.metadata().unwrap().mtime() != 0 {
            fs::remove_file(entry.path()).unwrap();
            written.push(entry.path().to_string_lossy().into_owned());
        }
    }
}
