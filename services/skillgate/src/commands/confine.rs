//! The hidden command with which the gateway starts a process in the sandbox.

use std::ffi::OsString;

use super::Outcome;

#[derive(clap::Args)]
pub struct Args {
    #[arg(last = true)]
    words: Vec<OsString>,
}

pub fn run(args: Args) -> Outcome {
    match skillgate_runner::confine(&args.words)? {}
}
