use std::process::ExitCode;

use clap_complete::Shell;

use super::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will load the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args, mut command: clap::Command) -> Outcome {
    // The generator panics when a write fails, so it never gets the real output.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "skillgate", &mut script);
    terminal::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
