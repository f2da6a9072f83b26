//! `skillgate check`: one decision, by the hooks that govern this folder or else by the services in
//! this process.

mod call;
mod hooked;
mod session;

use std::process::ExitCode;

use skillgate_agents::{Agent, hooks::Explanation};
use skillgate_engine::Decision;
use skillgate_proto::policy::v1::Call;
use skillgate_wire::{convert, convert::new_call};

use self::hooked::Hooked;
use super::{Outcome, remote::RemoteArgs};
use crate::{explanation::explain, terminal};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 allow, 1 deny, 3 ask or left to the agent, 2 error.")]
pub struct Args {
    #[command(flatten)]
    call: call::CallArgs,
    /// Print the answer as JSON, in the shape of the REST API
    #[arg(long)]
    json: bool,
    /// Whose hooks to ask, if several agents have them here
    #[arg(long, value_parser = super::agent_parser())]
    agent: Option<&'static Agent>,
    #[arg(skip = RemoteArgs::from_environment())]
    remote: RemoteArgs,
    #[command(flatten)]
    session: session::SessionArgs,
}

pub fn run(args: Args) -> Outcome {
    let (tool, input) = args.call.read()?;
    let runtime = crate::commands::runtime()?;
    let explanation = match Hooked::here(&args)? {
        Some(hooked) => runtime.block_on(hooked.explain(&args.session, &tool, input))?,
        None => {
            let call = Call {
                read_only: args.call.read_only_hint,
                ..new_call(&tool, &input)
            };
            let answer = runtime.block_on(args.session.explain(call))?;
            Explanation {
                verdict: convert::verdict_from_proto(answer),
                left_to_agent: false,
            }
        }
    };
    let Explanation {
        verdict,
        left_to_agent,
    } = &explanation;
    if args.json {
        terminal::print_json(&explanation)?;
    } else {
        terminal::print(&explain(verdict, *left_to_agent))?;
    }
    Ok(ExitCode::from(match verdict.decision {
        Decision::Allow => 0,
        Decision::Deny => 1,
        Decision::Ask => 3,
    }))
}
