//! `skillgate init`: puts an agent under Skillgate by adding hooks to its settings.

pub mod file;
pub mod place;
mod program;

use std::{env, path::Path, process::ExitCode};

use skillgate_agents::{
    AGENTS, Agent, git,
    hooks::{Command, PROGRAM},
    settings::Scope,
};
use skillgate_api::Client;

use self::{file::SettingsFile, place::Choice};
use super::{Failure, Outcome, remote::RemoteArgs, skill, status};
use crate::{
    commands::Result,
    failure::EXIT_ERROR,
    folder::hooks::{Hooks, Judge},
    terminal,
    terminal::{GOOD, STRONG, shown_path, visible},
    tokens,
};

/// The default `approval_timeout`.
const WAIT_SECONDS: u32 = 600;

#[derive(clap::Args)]
#[command(
    after_help = "The hooks decide on this machine, unless --url, SKILLGATE_URL or a login names a gateway."
)]
pub struct Args {
    /// [default: every agent that is installed]
    #[arg(value_parser = super::agent_parser())]
    agent: Option<&'static Agent>,
    /// Use the project's shared settings, for the whole team [default: your untracked ones]
    #[arg(long, group = "file")]
    shared: bool,
    /// Use your own settings, for every project
    #[arg(long, group = "file")]
    user: bool,
    /// Use the managed settings, for everybody on this machine
    #[arg(long, group = "file")]
    managed: bool,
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
    if let Some(agent) = args.agent {
        return set_up(&args, agent);
    }
    let root = env::current_dir()?;
    let is_meant = |agent: &&Agent| {
        agent.is_installed() || (args.undo && agent.project_settings(&root).exists())
    };
    let mut found: Vec<_> = AGENTS.iter().copied().filter(is_meant).collect();
    found.sort_by_key(|agent| agent.name);
    if found.is_empty() {
        let names = Agent::names().join(", ");
        return Err(
            format!("found no agent on PATH or in your home folder; name one of {names}").into(),
        );
    }
    let mut status = ExitCode::SUCCESS;
    for agent in found {
        terminal::print(&format!("{STRONG}{}{STRONG:#}\n", agent.name))?;
        // One agent's broken file must not leave the others ungoverned.
        if let Err(failure) = set_up(&args, agent) {
            terminal::failure(&*failure);
            status = EXIT_ERROR.into();
        }
    }
    Ok(status)
}

fn set_up(args: &Args, agent: &'static Agent) -> Outcome {
    let root = env::current_dir()?;
    let choice = args.choice(agent, &root)?;
    let path = choice.file(agent, &root)?;
    if let Some(problem) = agent.mark_problem(&path).filter(|_| !args.undo) {
        return Err(problem.into());
    }
    let url = args.remote.url_or_login().filter(|_| !args.undo);
    let url = url.as_deref().map(Client::public_url_of).transpose()?;
    let wait_seconds = if url.is_some() { WAIT_SECONDS } else { 0 };
    let judge = match &url {
        Some(url) => {
            let mut words = vec!["--url".to_owned(), url.clone()];
            words.extend(["--wait".to_owned(), wait_seconds.to_string()]);
            words.extend(args.remote.token.for_hooks()?);
            shlex::try_join(words.iter().map(String::as_str))?
        }
        None => "--local".to_owned(),
    };
    let command = Command {
        search_path: program::search_path(choice)?,
        line: format!("{PROGRAM} hook {} {judge}", agent.name),
        // A team that has a gateway means it to be asked.
        is_optional: choice == Choice::Shared && url.is_none(),
        wait_seconds,
    };

    let wanted = url
        .clone()
        .map_or(Judge::Local, |url| Judge::Gateway(Some(url)));
    let is_enough = |it: &Hooks| {
        it.agent.name == agent.name
            && it.file != path
            && it.root == root
            && it.judge == wanted
            && it.missing_events.is_empty()
    };
    let is_plain = !(args.shared || args.user || args.managed || args.undo || args.dry_run);
    // A second set of hooks would judge and record each call twice.
    if let Some(present) = Hooks::around(&root)
        .into_iter()
        .find(is_enough)
        .filter(|_| is_plain)
    {
        terminal::print(&format!(
            "the hooks are already in {}\n",
            shown_path(&present.file)
        ))?;
        args.finish(agent, &root, url.as_deref())?;
        return Ok(ExitCode::SUCCESS);
    }
    if choice == Choice::User && !(args.user || args.undo) {
        let shared = shown_path(&Choice::Shared.file(agent, &root)?);
        terminal::note(&format!(
            "{} has no untracked settings for this project, so the hooks go in your user settings \
             and hold in every project; --shared puts them in {shared}, for the whole team",
            agent.name
        ));
    }

    let untouched = |cause: Failure| format!("{} is left as it is: {cause}", path.display());
    let mut file = SettingsFile::read(&path).map_err(untouched)?;
    let installer = agent.hooks.installer;
    let mut edited = installer.edit(agent, &file.text, (!args.undo).then_some(&command));
    if choice == Choice::Managed {
        edited = edited.and_then(|text| {
            agent.edit_settings(&text, |managed| {
                agent.hooks.keep_on(managed, !args.undo);
                Ok(())
            })
        });
    }
    file.text = edited.map_err(|cause| untouched(cause.into()))?;
    let shown = shown_path(&path);
    let report = |what: &str| terminal::print(&format!("{GOOD}{what}{GOOD:#} {shown}\n"));
    match file.changed_text() {
        Some(text) if args.dry_run => {
            let lines = text
                .lines()
                .map(|line| visible(&line.replace('\t', "  ")) + "\n");
            let lines: String = lines.collect();
            terminal::print(&format!("{STRONG}{shown} would be:{STRONG:#}\n{lines}"))?;
        }
        None if args.undo => terminal::print(&format!("no hooks to remove in {shown}\n"))?,
        None => terminal::print(&format!("the hooks are already in {shown}\n"))?,
        Some(_) if args.undo && file.holds_nothing() => {
            file.remove().map_err(|error| untouched(error.into()))?;
            place::stop_excluding(&path)?;
            terminal::print(&format!(
                "{GOOD}removed{GOOD:#} {shown}, which held only the hooks\n"
            ))?;
        }
        Some(text) => {
            file.write(&text).map_err(|error| untouched(error.into()))?;
            report(if args.undo {
                "removed the hooks from"
            } else {
                "added the hooks to"
            })?;
        }
    }
    match (args.dry_run, args.undo) {
        (true, _) => {}
        (false, true) => {
            for left in Hooks::around(&root)
                .iter()
                .filter(|it| it.agent.name == agent.name)
            {
                let (file, undo) = (shown_path(&left.file), left.undo_command());
                let place = match left.root == root {
                    true => String::new(),
                    false => format!(" in {}", shown_path(&left.root)),
                };
                terminal::note(&format!(
                    "{file} has hooks too; `{undo}`{place} removes them"
                ));
            }
        }
        (false, false) => {
            let listing = match choice {
                Choice::Personal => place::exclude(&path),
                Choice::Shared => place::stop_excluding(&path),
                Choice::User | Choice::Managed => Ok(()),
            };
            listing.map_err(|error| {
                format!("cannot edit the list of files that git ignores: {error}")
            })?;
            args.finish(agent, &root, url.as_deref())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn choice(&self, agent: &'static Agent, root: &Path) -> Result<Choice> {
        let flags = [
            (self.shared, Choice::Shared),
            (self.user, Choice::User),
            (self.managed, Choice::Managed),
        ];
        if let Some((_, choice)) = flags.into_iter().find(|(is_set, _)| *is_set) {
            return Ok(choice);
        }
        let personal = Choice::Personal.file(agent, root)?;
        let is_tracked = git::is_tracked(&personal) == Some(true);
        // A file that stands in for personal settings is not read in a subfolder or a worktree.
        // It is used only for a gateway, which should not come to govern every project.
        let is_stand_in = agent.settings.personal_file.is_none();
        let is_local = self.undo || self.remote.url_or_login().is_none();
        let usual = if is_tracked || (is_stand_in && is_local) {
            Choice::User
        } else {
            Choice::Personal
        };
        if self.undo {
            // Once a team has committed today's hooks, removing them takes --shared.
            let has_hooks = |choice: &Choice| {
                let file = choice.file(agent, root).unwrap_or_default();
                Hooks::read(agent, &file, Scope::Project, root).is_some_and(|hooks| {
                    *choice == Choice::User
                        || !hooks.missing_events.is_empty()
                        || git::is_tracked(&file) != Some(true)
                })
            };
            let mut candidates = [Choice::Personal, Choice::Shared, usual].into_iter();
            return Ok(candidates.find(has_hooks).unwrap_or(usual));
        }
        Ok(usual)
    }

    /// Does the rest of the set-up, and says what the person should know.
    fn finish(&self, agent: &'static Agent, root: &Path, url: Option<&str>) -> Result<()> {
        if !self.managed
            && let Err(error) = program::keep_spare()
        {
            terminal::warn(&format!(
                "keep this program on PATH, since no spare copy could be made: {error}"
            ));
        }
        if let Some((url, token)) = url.zip(self.remote.token.fixed()) {
            tokens::save(url, &token)?;
            terminal::print(&format!(
                "{GOOD}saved{GOOD:#} the token in {}. Start the agent without SKILLGATE_TOKEN, \
                 which its shell would inherit.\n",
                shown_path(&tokens::FIXED.file()?)
            ))?;
        }
        let hooks = Hooks::around(root);
        let report = crate::commands::runtime()?.block_on(status::Report::of(
            agent,
            root,
            &hooks,
            &self.remote,
        ));
        report
            .problems
            .iter()
            .for_each(|problem| terminal::warn(problem));
        let name = agent.name;
        Ok(terminal::print(&match url {
            None => format!(
                "Start {name} as usual. Its rules and those of skillgate.yaml are now applied on \
                 this machine, with no server.\nSee `skillgate status`, `skillgate decisions` and \
                 `skillgate suggest`.\n"
            ),
            Some(_) if !report.is_connected => String::new(),
            Some(url) => {
                let overview = skill::project_overview(root).map(|it| format!("\n{it}"));
                format!(
                    "{GOOD}connected{GOOD:#} to {url}\n{}",
                    overview.unwrap_or_default()
                )
            }
        })?)
    }
}
