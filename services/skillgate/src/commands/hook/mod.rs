//! `skillgate hook`: passes one event of an agent to the gateway. It runs before every tool call, so it does little.

mod local;

use std::io::{self, Read};
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Map, Value, json};
use skillgate_wire::hook::{self, Missing};

use self::local::Disk;
use super::{Failure, Outcome};
use crate::agent::Agent;
use crate::remote::{Remote, RemoteArgs, RemoteError};
use crate::terminal;

/// An agent that has to stop its hook runs the tool, so this ends well before the timeout that `init` writes.
const DEADLINE: Duration = Duration::from_secs(4);

const MAX_EVENT_MIB: u64 = 64;

/// All that leaves the machine. Prompts, tools' output and the model's text stay.
const SENT: [&str; 13] = [
    "hook_event_name",
    "session_id",
    "agent_id",
    "prompt_id",
    "cwd",
    "permission_mode",
    "source_type",
    "tool_name",
    "tool_input",
    "tool_use_id",
    "command_name",
    "command_source",
    "expansion_type",
];

/// To these, exit status 2 means "keep working", which would never end.
const STOPS: [&str; 4] = ["Stop", "SubagentStop", "TaskCompleted", "TeammateIdle"];

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 the answer is on standard output, 2 there is none and the agent must not go on."
)]
pub struct Args {
    agent: Agent,
    #[command(flatten)]
    remote: RemoteArgs,
}

enum Progress {
    IsStop,
    Done(Result<Value, Failure>),
}

pub fn run(Args { agent, remote }: Args) -> Outcome {
    let (progress, news) = mpsc::channel();
    // On a thread of its own, the deadline also covers standard input, the disk and name look-ups.
    thread::Builder::new().spawn(move || {
        let answer = read_event().and_then(|event| {
            if event.get("hook_event_name").and_then(Value::as_str).is_some_and(|name| STOPS.contains(&name)) {
                progress.send(Progress::IsStop).ok();
            }
            ask(agent, &remote, event)
        });
        progress.send(Progress::Done(answer)).ok();
    })?;

    let (started, mut is_stop) = (Instant::now(), false);
    let cause = loop {
        match news.recv_timeout(DEADLINE.saturating_sub(started.elapsed())) {
            Ok(Progress::IsStop) => is_stop = true,
            Ok(Progress::Done(Ok(answer))) => return Ok(terminal::print_json(&answer).map(|()| ExitCode::SUCCESS)?),
            Ok(Progress::Done(Err(failure))) => break failure.to_string(),
            Err(_) => break format!("no answer from the gateway within {} s", DEADLINE.as_secs()),
        }
    };
    if is_stop {
        terminal::warn(&cause);
        return Ok(ExitCode::FAILURE);
    }
    let advice = format!(
        "To start a gateway, run `skillgate serve`. To remove this hook, run `skillgate init {agent} --undo`, with \
         `--user` if it is in your own settings."
    );
    Err(format!("Skillgate cannot decide, so it blocks this: {cause}. {advice}").into())
}

fn read_event() -> Result<Map<String, Value>, Failure> {
    let (mut bytes, limit) = (Vec::new(), MAX_EVENT_MIB << 20);
    io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(format!("the event is over the limit of {MAX_EVENT_MIB} MiB").into());
    }
    let event = serde_json::from_str(&skillgate_config::decode(&bytes)?);
    Ok(event.map_err(|error| format!("standard input is not a hook's JSON object: {error}"))?)
}

fn ask(agent: Agent, remote: &RemoteArgs, mut event: Map<String, Value>) -> Result<Value, Failure> {
    let sub_agent = event.get("tool_response").and_then(|response| response.get("agentId")).cloned();
    event.retain(|name, _| SENT.contains(&name.as_str()));
    event.extend(sub_agent.map(|id| ("tool_response".to_owned(), json!({ "agentId": id }))));
    let mut disk = Disk::look(agent, &mut event)?;
    let mut request = Value::Object(event);

    let (remote, name) = (Remote::new(remote)?, agent.to_string());
    disk.local.gateway_url = remote.gateway();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // The session may end between two requests, and then lacks more than it did.
    for _ in 0..2 + skillgate_disk::ROUNDS {
        if let Some(members) = request.as_object_mut() {
            members.insert(hook::MEMBER.to_owned(), serde_json::to_value(&disk.local)?);
        }
        let answer = runtime.block_on(remote.send(Method::POST, &["hooks", &name], Some(&request)))?;
        match answer.get(hook::MEMBER).cloned().map(serde_json::from_value::<Missing>) {
            Some(missing) => disk.read(missing?)?,
            None if is_hook_answer(&answer) => return Ok(answer),
            None => break,
        }
    }
    Err(RemoteError::Foreign { gateway: remote.gateway(), status: reqwest::StatusCode::OK }.into())
}

/// An agent would take any other JSON for "no opinion".
fn is_hook_answer(answer: &Value) -> bool {
    let is_known = |name: &String| ["hookSpecificOutput", "decision", "reason", "systemMessage"].contains(&&**name);
    answer.as_object().is_some_and(|members| members.keys().all(is_known))
}
