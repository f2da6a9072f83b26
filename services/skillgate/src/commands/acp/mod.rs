//! `skillgate acp`: ACP on standard input and output, for editors. Everything else goes to standard
//! error.

mod bridge;
mod central;
mod local;
mod stdio;

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use skillgate_config::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use self::local::Local;
use super::remote;
use crate::{
    commands::{Outcome, Result},
    in_process,
};

const DEFAULT_AGENT: &str = "main";

/// How long tasks get to clean up. Without a limit, shutdown would wait for a read of standard
/// input, which cannot be interrupted.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// A gateway: it runs the agent, or, with AGENT, decides for it
    #[arg(long, env = "SKILLGATE_URL", hide_env_values = true)]
    url: Option<String>,
    #[command(flatten)]
    token: crate::tokens::TokenArgs,
    /// A configuration file, when there is no gateway. None is read unless it is named
    #[arg(
        long,
        env = "SKILLGATE_CONFIG",
        value_name = "FILE",
        conflicts_with = "url"
    )]
    config: Option<PathBuf>,
    /// Pass a variable to AGENT, beside those of its profile: NAME, PREFIX_* or NAME=value
    #[arg(long, value_name = "NAME", requires = "agent")]
    env: Vec<String>,
    /// The agent to run on this machine, such as `qwen --acp`
    #[arg(last = true, value_name = "AGENT")]
    agent: Vec<String>,
}

pub fn run(args: Args) -> Outcome {
    let remote = args
        .url
        .as_deref()
        .map(|url| remote::client(url, &args.token))
        .transpose()?;
    let is_bridge = args.agent.is_empty();
    let config = args.into_config()?;
    let _log = skillgate_telemetry::start_log(LevelFilter::WARN)?;

    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let stop = stop_on_signals()?;
        let time_limit = config.acp.idle_timeout;
        match remote {
            Some(remote) if is_bridge => bridge::run(&remote, time_limit, &stop).await?,
            central => {
                let local = Local {
                    config,
                    central: central.map(Arc::new),
                };
                skillgate_gateway::serve_editor(
                    local,
                    stdio::incoming(),
                    stdio::outgoing(),
                    time_limit,
                    stop,
                )
                .await;
            }
        }
        Ok(ExitCode::SUCCESS)
    });
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    outcome
}

impl Args {
    /// `skillgate.yaml` is not read by default: editors start this in the project's folder, where
    /// that file could name any command and any mode.
    fn into_config(self) -> Result<Config> {
        let mut config = match &self.config {
            Some(file) => Config::load(file)?,
            None => Config::default(),
        };
        in_process::enter_tenant(&mut config, None)?;

        config.allow_origin.clear();
        config.enable_session_shell = false;
        let name = config.default_agent().unwrap_or(DEFAULT_AGENT).to_owned();
        let agent = config.agents.entry(name).or_default();
        agent.env.extend(self.env);
        if !self.agent.is_empty() {
            agent.command = self.agent;
        }
        if agent.command.is_empty() && self.url.is_none() {
            return Err(
                "name an agent, as in `skillgate acp -- qwen --acp`, or a gateway with --url"
                    .into(),
            );
        }
        Ok(config)
    }
}

fn stop_on_signals() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::hangup(),
    ] {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
