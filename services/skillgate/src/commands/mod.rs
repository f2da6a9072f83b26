//! One module a command, each with its `Args` and a `run` that returns an [`Outcome`].

pub mod acp;
pub mod check;
pub mod completions;
pub mod confine;
pub mod health;
pub mod hook;
pub mod init;
pub mod oversee;
pub mod rules;
pub mod serve;
pub mod skill;
pub mod test;

use std::process::ExitCode;

/// Why a command could not do its job. `main` prints it and exits with status 2.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub type Outcome = Result<ExitCode, Failure>;
