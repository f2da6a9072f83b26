//! The list of commands. Each one's flags and work are in its own module under `commands`.

use clap::{Parser, Subcommand};

use crate::commands::{self, Outcome};

/// Decides whether a coding agent may make a tool call, and says why.
#[derive(Parser)]
#[command(name = "skillgate", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a completion script for a shell
    Completions(commands::completions::Args),
}

impl Cli {
    pub fn run(self) -> Outcome {
        match self.command {
            Command::Completions(args) => commands::completions::run(args),
        }
    }
}
