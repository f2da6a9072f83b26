//! `skillgate hook`: answers one event of an agent. It runs before every tool call, so it does
//! little.

mod disk;
pub mod judge;

use std::{
    io,
    io::Read,
    process::ExitCode,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Map, Value};
use skillgate_agents::{Agent, hooks::Answer};
use skillgate_config::ConfigError;
use skillgate_text::FileError;

use self::judge::{Judge, Request};
use super::{
    Failure, Outcome,
    remote::{RemoteArgs, remedy},
};
use crate::{commands::Result, local, terminal};

/// An agent runs the tool if its hook times out, so both are well below the timeout that `init`
/// writes. With no gateway, a hook may have to wait for many others.
const GATEWAY_DEADLINE: Duration = Duration::from_secs(4);
const LOCAL_DEADLINE: Duration = Duration::from_secs(20);

const MAX_EVENT_MIB: u64 = 64;

#[derive(clap::Args)]
#[command(
    after_help = "Without --local it asks a gateway, by default http://127.0.0.1:4170.\n\n\
        Exit status: 0 the answer is on standard output, 2 there is none and the agent must not \
        go on."
)]
pub struct Args {
    #[arg(value_parser = super::agent_parser())]
    agent: &'static Agent,
    #[command(flatten)]
    remote: RemoteArgs,
}

enum Progress {
    IsStop,
    Done(Result<Value>),
}

pub fn run(args: Args) -> Outcome {
    let (agent, is_local) = (args.agent.name, args.remote.local);
    let deadline = if is_local {
        LOCAL_DEADLINE
    } else {
        GATEWAY_DEADLINE
    };
    let (progress, updates) = mpsc::channel();
    // On a thread of its own, the deadline also covers standard input, the disk and name look-ups.
    thread::Builder::new().spawn(move || {
        let answer = read_event().and_then(|event| {
            if args.agent.hooks.protocol.is_stop(&event) {
                progress.send(Progress::IsStop).ok();
            }
            args.answer(event)
        });
        progress.send(Progress::Done(answer)).ok();
    })?;

    let started = Instant::now();
    let mut is_stop = false;
    let cause = loop {
        match updates.recv_timeout(deadline.saturating_sub(started.elapsed())) {
            Ok(Progress::IsStop) => is_stop = true,
            Ok(Progress::Done(Ok(answer))) => {
                return Ok(terminal::print_json(&answer).map(|()| ExitCode::SUCCESS)?);
            }
            Ok(Progress::Done(Err(failure))) => break with_remedy(&failure),
            Err(_) if is_local => break format!("no answer within {} s", deadline.as_secs()),
            Err(_) => {
                break format!(
                    "no answer from the gateway within {} s; check that it runs and is not overloaded",
                    deadline.as_secs()
                );
            }
        }
    };
    // Exit status 2 would tell a stopping agent to keep working, for ever.
    if is_stop {
        terminal::warn(&cause);
        return Ok(ExitCode::FAILURE);
    }
    Err(format!(
        "Skillgate cannot decide, so it blocks this: {cause}. `skillgate status` shows what is \
         wrong, and `skillgate init {agent} --undo` removes the hooks."
    )
    .into())
}

impl Args {
    fn answer(&self, event: Map<String, Value>) -> Result<Value> {
        let (agent, root) = (self.agent, self.agent.project());
        let kind = agent.hooks.protocol.kind(&event);
        let request = Request {
            agent,
            root: root.as_deref(),
            event,
            explain: false,
        };
        if !self.remote.local {
            let judge = Judge::Gateway(self.remote.client()?);
            return crate::commands::runtime()?.block_on(judge.answer(request));
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()?;
        let answer = runtime.block_on(async {
            let judge = Judge::Local(local::open_store()?, Vec::new());
            judge.answer(request).await
        });
        runtime.shutdown_background();
        let deny = |failure| Answer::Failed(with_remedy(&failure));
        Ok(answer.unwrap_or_else(|failure| agent.hooks.protocol.encode(kind, deny(failure))))
    }
}

fn with_remedy(failure: &Failure) -> String {
    let is_about_a_file = failure.is::<ConfigError>() || failure.is::<FileError>();
    let of_file = is_about_a_file.then_some("mend that file, which may hold deny rules");
    match of_file.or_else(|| remedy(failure.downcast_ref()?)) {
        Some(remedy) => format!("{failure}; {remedy}"),
        None => failure.to_string(),
    }
}

fn read_event() -> Result<Map<String, Value>> {
    let mut bytes = Vec::new();
    let limit = MAX_EVENT_MIB << 20;
    io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(format!("the event is over the limit of {MAX_EVENT_MIB} MiB").into());
    }
    let event = serde_json::from_str(&skillgate_text::decode(&bytes)?);
    Ok(event.map_err(|error| format!("standard input is not a hook's JSON object: {error}"))?)
}
