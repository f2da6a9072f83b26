//! The list of commands. Each one's flags and work are in its own module under `commands`.

use clap::{CommandFactory, Parser, Subcommand};
use skillgate_agents::Agent;

use crate::commands::{
    Outcome, accept_loss, acp, backup, check, completions, confine, console, health, hook, init,
    login,
    oversee::{approve, block, decisions, grant, grants, replay, revoke, sessions, suggest},
    rules, runner, serve, skill, status, test,
};

/// Decides whether a coding agent may make a tool call, and says why.
#[derive(Parser)]
#[command(name = "skillgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Put an agent under Skillgate, by adding hooks to its settings
    Init(init::Args),
    /// Sign in to a team's gateway
    Login(login::Args),
    /// Sign out of a gateway
    Logout(login::LogoutArgs),
    /// Show what governs this folder, what is in force, and what is wrong
    Status(status::Args),
    /// Decide one call as the hooks here would, and explain the answer
    Check(Box<check::Args>),
    /// Show the decisions, and the other records of who changed what
    Decisions(Box<decisions::Args>),
    /// Show the rules that would have spared the most prompts, or add them
    Suggest(suggest::Args),
    /// Show the logged calls that other rules would decide otherwise
    Replay(replay::Args),
    /// Open the web console
    Console(console::Args),
    /// List the sessions
    Sessions(sessions::Args),
    /// Allow calls in one session
    Grant(grant::Args),
    /// List what is granted now
    Grants(grants::Args),
    /// Take back a grant, a skill's grants or a digest's approval
    Revoke(revoke::Args),
    /// List the calls that wait for approval at a gateway, or answer one
    Approve(approve::Args),
    /// Stop a person or a skill at the next call
    Block(block::Args),
    /// Lift a block
    Unblock(block::Args),
    /// List, lint and approve skills
    Skill(skill::Args),
    /// Lint files of rules, or store one at a gateway
    Rules(rules::Args),
    /// Run files of policy cases
    Test(test::Args),
    /// Run the gateway, policy and skill services, together or one of them
    Serve(Box<serve::Args>),
    /// Ask a service on this machine whether it is ready, as a container's health check
    Health(Box<health::Args>),
    /// After Redis has lost tenants' rules, let them go on with what it holds now
    AcceptLoss(Box<accept_loss::Args>),
    /// Write a backup of Redis and the archive to standard output
    Backup(Box<backup::Args>),
    /// Load a backup from standard input into an empty Redis and archive
    Restore(Box<backup::RestoreArgs>),
    /// Serve one session's processes and files, in the pod that a gateway made for it
    Runner(runner::Args),
    /// Speak ACP to an editor, in front of an agent here or on a gateway
    Acp(acp::Args),
    /// Answer one hook event of an agent, read from standard input
    Hook(hook::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    #[command(name = skillgate_runner::CONFINE_COMMAND, hide = true)]
    Confine(confine::Args),
}

pub fn run() -> Outcome {
    // A local hook runs before every tool call, so it is spared the making of all the flags.
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    if let [command, agent, flag] = words.as_slice()
        && command == "hook"
        && flag == "--local"
        && let Some(agent) = agent.to_str().and_then(Agent::named)
    {
        return hook::run(hook::Args::local(agent));
    }
    Cli::parse().run()
}

impl Cli {
    fn run(self) -> Outcome {
        match self.command {
            Command::Serve(args) => serve::run(*args),
            Command::Health(args) => health::run(*args),
            Command::AcceptLoss(args) => accept_loss::run(*args),
            Command::Backup(args) => backup::run(*args),
            Command::Restore(args) => backup::restore(*args),
            Command::Runner(args) => runner::run(args),
            Command::Check(args) => check::run(*args),
            Command::Acp(args) => acp::run(args),
            Command::Test(args) => test::run(args),
            Command::Skill(args) => skill::run(args),
            Command::Rules(args) => rules::run(args),
            Command::Decisions(args) => decisions::run(*args),
            Command::Grants(args) => grants::run(args),
            Command::Revoke(args) => revoke::run(args),
            Command::Approve(args) => approve::run(args),
            Command::Login(args) => login::run(args),
            Command::Logout(args) => login::logout(args),
            Command::Replay(args) => replay::run(args),
            Command::Block(args) => block::run(args, true),
            Command::Unblock(args) => block::run(args, false),
            Command::Init(args) => init::run(args),
            Command::Status(args) => status::run(args),
            Command::Suggest(args) => suggest::run(args),
            Command::Console(args) => console::run(args),
            Command::Sessions(args) => sessions::run(args),
            Command::Grant(args) => grant::run(args),
            Command::Hook(args) => hook::run(args),
            Command::Confine(args) => confine::run(args),
            Command::Completions(args) => completions::run(args, Self::command()),
        }
    }
}
