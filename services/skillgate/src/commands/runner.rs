//! `skillgate runner`: what a session's pod runs.

use std::{net::IpAddr, path::PathBuf, process::ExitCode, time::Duration};

use skillgate_pods::Options;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use super::Outcome;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "The gateway sets all of these but the address.")]
pub struct Args {
    /// The address to listen on
    #[arg(long, env = "SKILLGATE_HOSTNAME", default_value = "0.0.0.0")]
    hostname: IpAddr,
    /// The port to listen on
    #[arg(long, env = "SKILLGATE_PORT")]
    port: u16,
    /// The folder that holds the session's workspace and home
    #[arg(long, env = "SKILLGATE_VOLUME", value_name = "DIR")]
    volume: PathBuf,
    /// The digest of the key that callers must show
    #[arg(long, env = "SKILLGATE_KEY_SHA256", value_name = "HEX")]
    key_sha256: String,
    /// Exit once nothing runs, and nothing has happened for this long
    #[arg(long, env = "SKILLGATE_IDLE_TIMEOUT", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration, default_value = "30m")]
    idle_timeout: Duration,
}

pub fn run(args: Args) -> Outcome {
    let runtime = super::runtime()?;
    let outcome = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let listener = TcpListener::bind((args.hostname, args.port)).await?;
        terminal::print(&format!(
            "skillgate runner listening on http://{}\n",
            listener.local_addr()?
        ))?;
        let options = Options {
            volume: args.volume,
            key_sha256: args.key_sha256,
            idle_timeout: args.idle_timeout,
        };
        tokio::select! {
            outcome = skillgate_pods::serve(listener, options) => outcome?,
            _ = terminate.recv() => {}
        }
        Ok(ExitCode::SUCCESS)
    });
    // A read of the session's files may never return.
    runtime.shutdown_background();
    outcome
}
