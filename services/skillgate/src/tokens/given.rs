//! A token that a flag gives: as it is, in a file, or by a command.

use std::{
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use skillgate_api::{Tokens, present};
use skillgate_config::Secret;
use skillgate_text::read_text;
use tokio::{process::Command, sync::Mutex};

const MAX_FILE_MIB: u64 = 1;
const COMMAND_DEADLINE: Duration = Duration::from_secs(10);
/// So that the requests of one hook run the command once.
const REUSED_FOR: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct TokenArgs {
    /// The bearer token; QWEN_SERVER_TOKEN also gives it [default: that of `login` or `init`]
    #[arg(long, env = "SKILLGATE_TOKEN", hide_env_values = true)]
    token: Option<Secret>,
    /// A file that holds the token, and is read again for each request
    #[arg(long, env = "SKILLGATE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A shell command that prints the token
    #[arg(
        long,
        env = "SKILLGATE_TOKEN_COMMAND",
        value_name = "COMMAND",
        hide_env_values = true
    )]
    token_command: Option<String>,
}

impl TokenArgs {
    /// For a command that has no such flags, and reads what a hook would.
    pub fn from_environment() -> Self {
        Self {
            token: std::env::var("SKILLGATE_TOKEN").ok().map(Secret::from),
            token_file: std::env::var_os("SKILLGATE_TOKEN_FILE").map(PathBuf::from),
            token_command: std::env::var("SKILLGATE_TOKEN_COMMAND").ok(),
        }
    }

    /// The token itself, if that is what was given.
    pub fn fixed(&self) -> Option<String> {
        let given = self.token.as_ref().map(|token| token.expose().to_owned());
        let tokens = given.into_iter().chain(std::env::var("QWEN_SERVER_TOKEN"));
        let mut tokens = tokens.filter_map(|token| present(token.trim().to_owned()));
        tokens
            .next()
            .filter(|_| self.file().is_none() && self.command().is_none())
    }

    pub fn tokens(&self) -> Option<Arc<dyn Tokens>> {
        match (self.file(), self.command()) {
            (Some(file), _) => Some(Arc::new(InFile(file.clone()))),
            (_, Some(line)) => Some(Arc::new(Printed {
                line: line.clone(),
                last: Mutex::default(),
            })),
            _ => self.fixed().map(|token| Arc::new(token) as _),
        }
    }

    /// The flags with which a hook gets its token in the same way. They hold no token.
    pub fn for_hooks(&self) -> std::io::Result<Vec<String>> {
        Ok(match (self.file(), self.command()) {
            (Some(file), _) => vec![
                "--token-file".to_owned(),
                std::path::absolute(file)?.display().to_string(),
            ],
            (_, Some(line)) => vec!["--token-command".to_owned(), line.clone()],
            _ => Vec::new(),
        })
    }

    fn file(&self) -> Option<&PathBuf> {
        self.token_file
            .as_ref()
            .filter(|it| !it.as_os_str().is_empty())
    }

    fn command(&self) -> Option<&String> {
        self.token_command
            .as_ref()
            .filter(|it| !it.trim().is_empty())
    }
}

struct InFile(PathBuf);

#[async_trait]
impl Tokens for InFile {
    async fn current(&self) -> Result<String, String> {
        let text =
            read_text(&self.0, MAX_FILE_MIB).map_err(|error| format!("no token: {error}"))?;
        present(text.trim().to_owned())
            .ok_or_else(|| format!("no token: {} is empty", self.0.display()))
    }
}

struct Printed {
    line: String,
    last: Mutex<Option<(Instant, String)>>,
}

#[async_trait]
impl Tokens for Printed {
    async fn current(&self) -> Result<String, String> {
        let mut last = self.last.lock().await;
        if let Some((_, token)) = last.as_ref().filter(|(at, _)| at.elapsed() < REUSED_FOR) {
            return Ok(token.clone());
        }
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &self.line])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        // Its output is not repeated, since a hook's failure is shown to the model.
        let failed = |cause: String| format!("no token: the command of --token-command {cause}");
        let output = tokio::time::timeout(COMMAND_DEADLINE, command.output()).await;
        let output = output.map_err(|_| failed(format!("took over {COMMAND_DEADLINE:?}")))?;
        let output = output.map_err(|error| failed(format!("cannot run: {error}")))?;
        if !output.status.success() {
            return Err(failed(format!("ended with {}", output.status)));
        }
        let token = present(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        let token = token.ok_or_else(|| failed("printed nothing".to_owned()))?;
        *last = Some((Instant::now(), token.clone()));
        Ok(token)
    }
}
