//! `skillgate check`: one decision, made here by the same services as on a server.

mod call;
mod session;

use std::process::ExitCode;

use skillgate_engine::Decision;
use skillgate_proto::policy::v1::Call;
use skillgate_wire::{convert, convert::new_call};

use super::Outcome;
use crate::{explanation::explain, terminal};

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
    let call = Call {
        read_only: args.call.read_only_hint,
        ..new_call(&tool, &input)
    };
    let answer = crate::commands::runtime()?.block_on(args.session.explain(call))?;
    let verdict = convert::verdict_from_proto(answer);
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
