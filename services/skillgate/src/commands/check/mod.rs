//! `skillgate check`: one decision, made here with the same engine as a server's.

mod call;
mod session;
mod skills;

use std::process::ExitCode;

use skillgate_disk::Observer;
use skillgate_engine::{Call, Decision, Policy, RuleSet};

use super::Outcome;
use crate::explanation::explain;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 allow, 1 deny, 3 ask, 2 error.")]
pub struct Args {
    #[command(flatten)]
    call: call::CallArgs,
    /// Print the answer as JSON, in the shape of the REST API
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    session: session::SessionArgs,
}

pub fn run(args: Args) -> Outcome {
    let (tool, input) = args.call.read()?;
    let session = args.session.open()?;
    let mut call = Call::new(&tool, &input);
    call.read_only = args.call.read_only_hint;

    let ceilings: Vec<_> = session.ceilings.iter().collect();
    let rules = RuleSet::new(session.rules);
    let policy = Policy { context: &session.context, rules: &[&rules], ceilings: &ceilings };
    let verdict = Observer::new(&session.context).decide(&policy, &call);
    if args.json {
        terminal::print_json(&verdict)?;
    } else {
        terminal::print(&explain(&verdict))?;
    }
    Ok(ExitCode::from(match verdict.decision {
        Decision::Allow => 0,
        Decision::Deny => 1,
        Decision::Ask => 3,
    }))
}
