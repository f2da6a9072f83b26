//! `skillgate init`: puts an agent under Skillgate by adding hooks to its settings.

mod file;

use std::{env, path::Path, process::ExitCode};

use skillgate_agents::{Agent, hooks::PROGRAM};
use skillgate_api::Client;

use self::file::SettingsFile;
use super::{
    Failure, Outcome,
    remote::{RemoteArgs, url_unless_default},
    skill,
};
use crate::{
    commands::Result,
    terminal,
    terminal::{GOOD, STRONG, visible},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = super::agent_parser())]
    agent: &'static Agent,
    /// Use your own settings, for every project, instead of this folder's
    #[arg(long)]
    user: bool,
    /// Print the settings as they would be, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove the hooks
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Outcome {
    let agent = args.agent;
    let root = env::current_dir()?;
    let path = if args.user {
        agent.user_settings()
    } else {
        Some(agent.project_settings(&root))
    };
    let path = path.ok_or("cannot find your home folder; set HOME")?;
    let remote = (!args.undo).then(|| args.remote.client()).transpose()?;
    let url_flag = match remote.as_ref().and_then(url_unless_default) {
        Some(url) => format!(" --url {}", shlex::try_quote(&url)?),
        None => String::new(),
    };

    let untouched = |cause: Failure| format!("{} is left as it is: {cause}", path.display());
    let file = SettingsFile::read(&path, agent).map_err(untouched)?;
    let program = program()?;
    let command = format!(
        "{} hook {}{url_flag}",
        shlex::try_quote(&program)?,
        agent.name
    );
    agent
        .hooks
        .protocol
        .install(agent, &file.root, (!args.undo).then_some(&command))
        .map_err(|cause| untouched(cause.into()))?;

    let shown = visible(&path.display().to_string());
    let (change, no_change) = if args.undo {
        ("removed the hooks from", "no hooks to remove in")
    } else {
        ("added the hooks to", "the hooks are already in")
    };
    match file.changed_text() {
        None => terminal::print(&format!("{no_change} {shown}\n"))?,
        Some(text) if args.dry_run => {
            let lines: Vec<_> = text
                .lines()
                .map(|line| visible(&line.replace('\t', "  ")))
                .collect();
            terminal::print(&format!(
                "{STRONG}{shown} would be:{STRONG:#}\n{}\n",
                lines.join("\n")
            ))?;
        }
        Some(text) => {
            file.write(&text).map_err(|error| untouched(error.into()))?;
            terminal::print(&format!("{GOOD}{change}{GOOD:#} {shown}\n"))?;
        }
    }
    if let Some(remote) = remote {
        if file.disables_hooks() {
            terminal::warn(
                "the file sets `disableAllHooks`, so the agent runs no hook until that is removed",
            );
        }
        report_connection(&remote, &args)?;
        report_skills(&root, &url_flag)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The command for the hooks. The bare name is preferred, since teams share the file, but only if
/// `PATH` resolves it to this program.
fn program() -> Result<String> {
    let own = env::current_exe()?.canonicalize()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).find_map(|folder| folder.join(PROGRAM).canonicalize().ok());
    if found.as_ref() == Some(&own) {
        return Ok(PROGRAM.to_owned());
    }
    Ok(own
        .into_os_string()
        .into_string()
        .map_err(|_| "the path of this program is not UTF-8")?)
}

/// A gateway that is not there yet is no error: it may be started next.
fn report_connection(remote: &Client, args: &Args) -> Result<()> {
    let gateway = remote.gateway();
    let problem = match crate::commands::runtime()?.block_on(remote.capabilities()) {
        Ok(offered) if offered.features.iter().any(|name| name == "agent_hooks") => None,
        Ok(_) => Some(format!("{gateway} is not a Skillgate gateway")),
        Err(error) => Some(error.to_string()),
    };
    let undo = format!(
        "skillgate init {} --undo{}",
        args.agent.name,
        if args.user { " --user" } else { "" }
    );
    match problem {
        None => terminal::print(&format!("{GOOD}connected{GOOD:#} to {gateway}\n"))?,
        Some(problem) => terminal::warn(&format!(
            "{problem}. With the hooks, every tool call is blocked until it answers: run \
             `skillgate serve`, check SKILLGATE_URL and SKILLGATE_TOKEN, or run `{undo}`"
        )),
    }
    if args.remote.has_token() {
        terminal::print(
            "The token is not saved. Set SKILLGATE_TOKEN wherever you start the agent.\n",
        )?;
    }
    Ok(())
}

fn report_skills(root: &Path, url_flag: &str) -> Result<()> {
    let Some(overview) = skill::project_overview(root) else {
        return Ok(terminal::print("This project has no skills.\n")?);
    };
    Ok(terminal::print(&format!(
        "\n{overview}These skills grant nothing until they are trusted, unless the gateway sets \
         `skills.trust_external`.\nTo trust them as they are now, run this with an admin's \
         token:\n  skillgate skill trust{url_flag}\n"
    ))?)
}
