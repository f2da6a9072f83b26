//! `skillgate init`: puts an agent under Skillgate by adding hooks to its settings.

mod entries;
mod file;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use reqwest::Method;
use serde_json::Value;

use self::file::SettingsFile;
use super::{Failure, Outcome, skill};
use crate::agent::Agent;
use crate::remote::{Remote, RemoteArgs};
use crate::terminal::{self, GOOD, STRONG, visible};

#[derive(clap::Args)]
pub struct Args {
    agent: Agent,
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
    let (agent, root) = (args.agent, env::current_dir()?);
    let path = if args.user { agent.user_settings() } else { Some(agent.project_settings(&root)) };
    let path = path.ok_or("cannot find your home folder; set HOME")?;
    let remote = (!args.undo).then(|| Remote::new(&args.remote)).transpose()?;
    let url_flag = remote.as_ref().and_then(Remote::url_unless_default).map(|url| quoted(&url)).transpose()?;
    let url_flag = url_flag.map(|url| format!(" --url {url}")).unwrap_or_default();

    let untouched = |cause: Failure| format!("{} is left as it is: {cause}", path.display());
    let file = SettingsFile::read(&path, agent).map_err(untouched)?;
    let command = format!("{} hook {agent}{url_flag}", quoted(&program()?)?);
    entries::set(&file.root, agent, (!args.undo).then_some(&command)).map_err(untouched)?;

    let shown = visible(&path.display().to_string());
    let (change, no_change) = if args.undo {
        ("removed the hooks from", "no hooks to remove in")
    } else {
        ("added the hooks to", "the hooks are already in")
    };
    match file.changed_text() {
        None => terminal::print(&format!("{no_change} {shown}\n"))?,
        Some(text) if args.dry_run => {
            let lines: Vec<_> = text.lines().map(|line| visible(&line.replace('\t', "  "))).collect();
            terminal::print(&format!("{STRONG}{shown} would be:{STRONG:#}\n{}\n", lines.join("\n")))?;
        }
        Some(text) => {
            file.write(&text).map_err(|error| untouched(error.into()))?;
            terminal::print(&format!("{GOOD}{change}{GOOD:#} {shown}\n"))?;
        }
    }
    if let Some(remote) = remote {
        if file.disables_hooks() {
            terminal::warn("the file sets `disableAllHooks`, so the agent runs no hook until that is removed");
        }
        report_connection(&remote, &args)?;
        report_skills(&root, &url_flag)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A bare name suits a file that a team shares, but only if it finds this program.
fn program() -> Result<String, Failure> {
    let own = env::current_exe()?.canonicalize()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).find_map(|folder| folder.join(entries::PROGRAM).canonicalize().ok());
    if found.as_ref() == Some(&own) {
        return Ok(entries::PROGRAM.to_owned());
    }
    Ok(own.into_os_string().into_string().map_err(|_| "the path of this program is not UTF-8")?)
}

fn quoted(word: &str) -> Result<String, Failure> {
    Ok(shlex::try_quote(word)?.into_owned())
}

/// A gateway that is not there yet is no error: it may be started next.
fn report_connection(remote: &Remote, args: &Args) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let has_hooks = |capabilities: &Value| {
        let features = capabilities.get("features").and_then(Value::as_array);
        features.is_some_and(|features| features.iter().any(|feature| feature == "agent_hooks"))
    };
    let trouble = match runtime.block_on(remote.send(Method::GET, &["capabilities"], None)) {
        Ok(capabilities) if has_hooks(&capabilities) => None,
        Ok(_) => Some(format!("{} is not a Skillgate gateway", remote.gateway())),
        Err(error) => Some(error.to_string()),
    };
    let undo = format!("skillgate init {} --undo{}", args.agent, if args.user { " --user" } else { "" });
    match trouble {
        None => terminal::print(&format!("{GOOD}connected{GOOD:#} to {}\n", remote.gateway()))?,
        Some(trouble) => terminal::warn(&format!(
            "{trouble}. With the hooks, every tool call is blocked until it answers: run `skillgate serve`, check \
             SKILLGATE_URL and SKILLGATE_TOKEN, or run `{undo}`"
        )),
    }
    if args.remote.has_token() {
        terminal::print("The token is not saved. Set SKILLGATE_TOKEN wherever you start the agent.\n")?;
    }
    Ok(())
}

fn report_skills(root: &Path, url_flag: &str) -> Result<(), Failure> {
    let Some(overview) = skill::project_overview(root) else {
        return Ok(terminal::print("This project has no skills.\n")?);
    };
    Ok(terminal::print(&format!(
        "\n{overview}These skills grant nothing until they are trusted, unless the gateway sets `skills.trust_external`.\n\
         To trust them as they are now, run this with an admin's token:\n  skillgate skill trust{url_flag}\n"
    ))?)
}
