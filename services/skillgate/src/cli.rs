//! The list of commands. Each one's flags and work are in its own module under `commands`.

use clap::{CommandFactory, Parser, Subcommand};

use crate::{commands, commands::Outcome};

/// Decides whether a coding agent may make a tool call, and says why.
#[derive(Parser)]
#[command(name = "skillgate", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway, policy and skill services, together or one of them
    Serve(Box<commands::serve::Args>),
    /// Ask a service on this machine whether it is ready, as a container's health check
    Health(Box<commands::health::Args>),
    /// Decide one call without a server, and explain the answer
    Check(Box<commands::check::Args>),
    /// Speak ACP to an editor, in front of an agent here or on a gateway
    Acp(commands::acp::Args),
    /// Run files of policy cases
    Test(commands::test::Args),
    /// List, lint and approve skills
    Skill(commands::skill::Args),
    /// Work with the rules of settings and configuration files
    Rules(commands::rules::Args),
    /// Show a gateway's decisions, and its other records of who changed what
    Decisions(Box<commands::oversee::decisions::Args>),
    /// List what is granted now
    Grants(commands::oversee::grants::Args),
    /// Take back a grant, a skill's grants or a digest's approval
    Revoke(commands::oversee::revoke::Args),
    /// List the calls that wait for approval, or answer one
    Approve(commands::oversee::approve::Args),
    /// Put Claude Code or Qwen Code under Skillgate, by adding hooks to its settings
    Init(commands::init::Args),
    /// Answer one hook event of an agent, read from standard input
    Hook(commands::hook::Args),
    /// Print a completion script for a shell
    Completions(commands::completions::Args),
    #[command(name = skillgate_runner::CONFINE_COMMAND, hide = true)]
    Confine(commands::confine::Args),
}

impl Cli {
    pub fn run(self) -> Outcome {
        match self.command {
            Command::Serve(args) => commands::serve::run(*args),
            Command::Health(args) => commands::health::run(*args),
            Command::Check(args) => commands::check::run(*args),
            Command::Acp(args) => commands::acp::run(args),
            Command::Test(args) => commands::test::run(args),
            Command::Skill(args) => commands::skill::run(args),
            Command::Rules(args) => commands::rules::run(args),
            Command::Decisions(args) => commands::oversee::decisions::run(*args),
            Command::Grants(args) => commands::oversee::grants::run(args),
            Command::Revoke(args) => commands::oversee::revoke::run(args),
            Command::Approve(args) => commands::oversee::approve::run(args),
            Command::Init(args) => commands::init::run(args),
            Command::Hook(args) => commands::hook::run(args),
            Command::Confine(args) => commands::confine::run(args),
            Command::Completions(args) => commands::completions::run(args, Self::command()),
        }
    }
}
