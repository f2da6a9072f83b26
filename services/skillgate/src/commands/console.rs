//! `skillgate console`: the web console, on whatever governs this folder.

use std::{
    io::IsTerminal,
    process::{Command, ExitCode, Stdio},
};

use super::{Outcome, remote::RemoteArgs};
use crate::{local, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Outcome {
    if let Some(client) = args.remote.gateway()? {
        let link = skillgate_api::Client::public_url_of(client.url().as_str())? + "/";
        args.show(&link, "Sign in there with your token.")?;
        return Ok(ExitCode::SUCCESS);
    }
    crate::commands::runtime()?.block_on(async {
        let started = local::gateway::start().await?;
        args.show(
            &started.link,
            "The link works once. Stop the console with Ctrl-C.",
        )?;
        tokio::signal::ctrl_c().await?;
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    fn show(&self, link: &str, advice: &str) -> std::io::Result<()> {
        terminal::print(&format!("{}\n{advice}\n", terminal::visible(link)))?;
        let has_screen = cfg!(target_os = "macos")
            || ["DISPLAY", "WAYLAND_DISPLAY"]
                .iter()
                .any(|name| std::env::var_os(name).is_some());
        if !self.no_open && has_screen && std::io::stdout().is_terminal() {
            let opener = if cfg!(target_os = "macos") {
                "open"
            } else {
                "xdg-open"
            };
            // Without a browser, the printed link still serves.
            let quiet = || Stdio::null();
            Command::new(opener)
                .arg(link)
                .stdin(quiet())
                .stdout(quiet())
                .stderr(quiet())
                .spawn()
                .ok();
        }
        Ok(())
    }
}
