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

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::run().unwrap_or_else(|error| {
        terminal::failure(&*error);
        ExitCode::from(failure::EXIT_ERROR)
    })
}
