//! Runs git with none of this machine's settings.

use std::{
    io,
    path::{Path, PathBuf},
};

use skillgate_proto::policy::v1::Workspace;
use skillgate_wire::{ErrorCode, Fault, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::MAX_DIFF_BYTES;
use crate::{Launch, Pipes, Runner};

const MAX_ERROR_BYTES: u64 = 256 << 10;

const ALWAYS: [&str; 5] = [
    "GIT_CONFIG_NOSYSTEM=1",
    "GIT_CONFIG_GLOBAL=/dev/null",
    "GIT_ATTR_NOSYSTEM=1",
    "GIT_TERMINAL_PROMPT=0",
    // Its messages are read, so they must be in English.
    "LC_ALL=C",
];

/// Without the first two, git would read the files of those names in the home.
const SETTINGS: [(&str, &str); 5] = [
    ("core.excludesFile", "/dev/null"),
    ("core.attributesFile", "/dev/null"),
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("maintenance.auto", "false"),
];

#[derive(Clone)]
pub struct Git<'a> {
    runner: &'a dyn Runner,
    tenant: &'a str,
    writable: &'a Path,
    pub cwd: PathBuf,
    pub readable: Vec<PathBuf>,
    pub repository: Option<PathBuf>,
    env: Vec<String>,
    settings: Vec<(String, String)>,
}

pub struct Outcome {
    pub has_succeeded: bool,
    pub output: Vec<u8>,
    pub errors: String,
}

impl Outcome {
    /// Git's own last word.
    pub fn complaint(&self) -> &str {
        let mut lines = self.errors.lines();
        let complaint =
            lines.find_map(|it| it.strip_prefix("fatal: ").or(it.strip_prefix("error: ")));
        complaint.unwrap_or("git gave no reason")
    }
}

impl<'a> Git<'a> {
    pub fn new(runner: &'a dyn Runner, tenant: &'a str, writable: &'a Path, cwd: PathBuf) -> Self {
        Self {
            runner,
            tenant,
            writable,
            cwd,
            readable: Vec::new(),
            repository: None,
            env: ALWAYS.map(str::to_owned).into(),
            settings: SETTINGS
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
        }
    }

    pub fn in_folder(&self, cwd: &Path) -> Self {
        Self {
            cwd: cwd.to_owned(),
            ..self.clone()
        }
    }

    /// As in [`Launch::env`].
    pub fn env(mut self, entry: impl Into<String>) -> Self {
        self.env.push(entry.into());
        self
    }

    pub fn path(self, variable: &str, path: &Path) -> Self {
        self.env(format!("{variable}={}", path.display()))
    }

    /// It goes by the environment, since a command line is there for all to read.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The output of a command that must succeed.
    pub async fn output(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let outcome = self.run(args, input).await?;
        // Of a folder git only warns, and goes on as if it were empty.
        if let Some(line) = outcome
            .errors
            .lines()
            .find(|it| it.ends_with("Permission denied"))
        {
            let line = self.without_paths(line.split_once(": ").map_or(line, |it| it.1));
            return Err(Fault::invalid(format!(
                "a file of the session cannot be read: {line}"
            )));
        }
        if outcome.has_succeeded {
            return Ok(outcome.output);
        }
        let name = args.first().unwrap_or(&"");
        let message = format!("`git {name}` failed: {}", self.for_tenants(&outcome));
        Err(Fault::new(ErrorCode::Unavailable, message))
    }

    pub async fn line(&self, args: &[&str]) -> Result<String> {
        let output = self.output(args, &[]).await?;
        Ok(String::from_utf8_lossy(&output).trim().to_owned())
    }

    /// The complaint, without the server's own paths.
    pub fn for_tenants(&self, outcome: &Outcome) -> String {
        self.without_paths(outcome.complaint())
    }

    fn without_paths(&self, text: &str) -> String {
        let folders = self.readable.iter().map(PathBuf::as_path);
        let hide =
            |text: String, folder: &Path| text.replace(&format!("{}/", folder.display()), "");
        ([self.writable].into_iter().chain(folders)).fold(text.to_owned(), hide)
    }

    pub async fn run(&self, args: &[&str], input: &[u8]) -> Result<Outcome> {
        let outcome = self.converse(args, input).await.map_err(|cause| {
            if let Some(fault) = cause.get_ref().and_then(|it| it.downcast_ref::<Fault>()) {
                return fault.clone();
            }
            let message = match cause.kind() {
                io::ErrorKind::NotFound => "git is not installed where sessions run".to_owned(),
                _ => format!("cannot run git: {cause}"),
            };
            Fault::new(ErrorCode::Unavailable, message)
        })?;
        if outcome.output.len() > MAX_DIFF_BYTES {
            let message = format!(
                "git's output is over the limit of {} MiB",
                MAX_DIFF_BYTES >> 20
            );
            return Err(Fault::new(ErrorCode::LimitExceeded, message));
        }
        Ok(outcome)
    }

    async fn converse(&self, args: &[&str], input: &[u8]) -> io::Result<Outcome> {
        let mut env = self.env.clone();
        env.push(format!("GIT_CONFIG_COUNT={}", self.settings.len()));
        for (number, (name, value)) in self.settings.iter().enumerate() {
            env.push(format!("GIT_CONFIG_KEY_{number}={name}"));
            env.push(format!("GIT_CONFIG_VALUE_{number}={value}"));
        }
        let workspace = Workspace {
            root: self.writable.display().to_string(),
            cwd: self.cwd.display().to_string(),
            ..Workspace::default()
        };
        let launch = Launch {
            tenant: self.tenant,
            workspace: Some(&workspace),
            program: "git",
            args: &Vec::from_iter(args.iter().map(|&arg| arg.to_owned())),
            env: &env,
            readable: &self.readable,
            repository: self.repository.as_deref(),
            ..Launch::default()
        };
        let (mut process, pipes) = self.runner.start(&launch).await?;
        let Pipes {
            input: mut stdin,
            output: stdout,
            errors: mut stderr,
            ..
        } = pipes;
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        // Each pipe is closed as soon as it is done with, so git never waits on a full one.
        let (_, read, _) = tokio::join!(
            async move { stdin.write_all(input).await },
            async {
                stdout
                    .take(MAX_DIFF_BYTES as u64 + 1)
                    .read_to_end(&mut output)
                    .await
            },
            async {
                (&mut stderr)
                    .take(MAX_ERROR_BYTES)
                    .read_to_end(&mut errors)
                    .await?;
                tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await
            },
        );
        Ok(Outcome {
            has_succeeded: read.and(process.wait().await)?.success(),
            output,
            errors: String::from_utf8_lossy(&errors).into_owned(),
        })
    }
}
