//! One module a command, each with its `Args` and a `run` that returns an [`Outcome`].

pub mod accept_loss;
pub mod acp;
pub mod backup;
pub mod check;
pub mod completions;
pub mod confine;
pub mod console;
pub mod health;
pub mod hook;
pub mod init;
pub mod login;
pub mod offline;
pub mod oversee;
mod remote;
pub mod rules;
pub mod runner;
pub mod serve;
pub mod skill;
pub mod status;
pub mod test;

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use skillgate_agents::Agent;
use skillgate_engine::{Decision, Entry};

use crate::failure::{Failure, Result};

pub type Outcome = Result<ExitCode>;

/// Parses the name of an agent that has hooks.
fn agent_parser() -> impl TypedValueParser<Value = &'static Agent> {
    PossibleValuesParser::new(Agent::names())
        .try_map(|name| Agent::named(&name).ok_or("no such agent"))
}

fn rule_texts(entries: &[Entry], decision: Decision) -> Vec<String> {
    let entries = entries.iter().filter(|entry| entry.decision == decision);
    entries.map(|entry| entry.rule.text().to_owned()).collect()
}

/// For a command that makes a few requests.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
