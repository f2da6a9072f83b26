//! The `skillgate` command.

mod cli;
mod commands;
mod explanation;
mod failure;
mod folder;
mod home;
mod in_process;
mod local;
mod terminal;
mod tokens;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit status of a command that could not do its job. Usage errors have it too.
const EXIT_ERROR: u8 = 2;

fn main() -> ExitCode {
    cli::Cli::parse().run().unwrap_or_else(|error| {
        terminal::failure(&*error);
        ExitCode::from(EXIT_ERROR)
    })
}
