//! `skillgate hook`: passes one event of an agent to the gateway. It runs before every tool call,
//! so it does little.

mod local;

use std::{
    io,
    io::Read,
    process::ExitCode,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Map, Value};
use skillgate_agents::{Agent, hooks::MEMBER};
use skillgate_api::ClientError;

use self::local::Disk;
use super::{Outcome, remote::RemoteArgs};
use crate::{commands::Result, terminal};

/// An agent runs the tool if its hook times out, so this is well below the timeout that `init`
/// writes.
const DEADLINE: Duration = Duration::from_secs(4);

const MAX_EVENT_MIB: u64 = 64;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 the answer is on standard output, 2 there is none and the agent \
        must not go on."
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

pub fn run(Args { agent, remote }: Args) -> Outcome {
    let (progress, updates) = mpsc::channel();
    // On a thread of its own, the deadline also covers standard input, the disk and name look-ups.
    thread::Builder::new().spawn(move || {
        let answer = read_event().and_then(|event| {
            if agent.hooks.protocol.is_stop(&event) {
                progress.send(Progress::IsStop).ok();
            }
            ask(agent, &remote, event)
        });
        progress.send(Progress::Done(answer)).ok();
    })?;

    let started = Instant::now();
    let mut is_stop = false;
    let cause = loop {
        match updates.recv_timeout(DEADLINE.saturating_sub(started.elapsed())) {
            Ok(Progress::IsStop) => is_stop = true,
            Ok(Progress::Done(Ok(answer))) => {
                return Ok(terminal::print_json(&answer).map(|()| ExitCode::SUCCESS)?);
            }
            Ok(Progress::Done(Err(failure))) => break failure.to_string(),
            Err(_) => break format!("no answer from the gateway within {} s", DEADLINE.as_secs()),
        }
    };
    // Exit status 2 would tell a stopping agent to keep working, for ever.
    if is_stop {
        terminal::warn(&cause);
        return Ok(ExitCode::FAILURE);
    }
    let agent = agent.name;
    let advice = format!(
        "To start a gateway, run `skillgate serve`. To remove this hook, run `skillgate init \
         {agent} --undo`, with `--user` if it is in your own settings."
    );
    Err(format!("Skillgate cannot decide, so it blocks this: {cause}. {advice}").into())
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

fn ask(agent: &'static Agent, remote: &RemoteArgs, mut event: Map<String, Value>) -> Result<Value> {
    let protocol = agent.hooks.protocol;
    event.remove(MEMBER);
    // The gateway says what is wrong with an event that cannot be decoded.
    let payload = protocol
        .decode(&serde_json::to_vec(&event)?)
        .unwrap_or_default();
    let (mut disk, cwd) = Disk::inspect(agent, &payload)?;
    protocol.redact(&mut event, &cwd);
    let client = remote.client()?;
    disk.local.gateway_url = client.gateway();
    let runtime = crate::commands::runtime()?;
    // The gateway may ask for missing facts several times, and again if the session ends in
    // between.
    for _ in 0..2 + skillgate_disk::ROUNDS {
        event.insert(MEMBER.to_owned(), serde_json::to_value(&disk.local)?);
        let answer = runtime.block_on(client.hook(agent.name, &event))?;
        match answer.get(MEMBER) {
            Some(missing) => disk.read(serde_json::from_value(missing.clone())?)?,
            None if protocol.is_answer(&answer) => return Ok(answer),
            None => break,
        }
    }
    Err(ClientError::Foreign {
        gateway: client.gateway(),
        status: reqwest::StatusCode::OK,
    }
    .into())
}
