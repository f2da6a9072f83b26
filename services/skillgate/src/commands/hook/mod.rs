//! `skillgate hook`: answers one event of an agent. It runs before every tool call, so it does
//! little.

mod deadline;
mod disk;
pub mod judge;

use std::{
    cell::LazyCell,
    io,
    io::Read,
    panic::{self, AssertUnwindSafe},
    process::{self, ExitCode},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::{Map, Value, json};
use skillgate_agents::{
    Agent,
    hooks::{Answer, Surroundings, common},
};
use skillgate_config::ConfigError;
use skillgate_manifest::Installed;
use skillgate_text::FileError;

use self::judge::{Judge, Request};
use super::{
    Failure, Outcome,
    remote::{RemoteArgs, remedy},
};
use crate::{
    failure::{EXIT_ERROR, Result},
    local, terminal,
};

/// For hooks that were installed with no `--wait`, whose agent allows them 30 seconds.
const SHORT_WAIT_SECONDS: u32 = 20;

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
    /// How long a call may wait for a policy's approvers [default: 20]. The hook's timeout in the
    /// agent's settings must be 30 more
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..=86_400))]
    wait: Option<u32>,
    /// The event's name, for an agent whose events do not state it
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Outcome {
    let (agent, is_stop) = (args.agent, Arc::new(AtomicBool::new(false)));
    let allowance = if args.remote.local {
        deadline::LOCAL
    } else {
        deadline::GATEWAY
    };
    let longer = Duration::from_secs(args.wait.unwrap_or(0).into());
    let watched = is_stop.clone();
    deadline::start(allowance, longer, move |cause| {
        process::exit(give_up(agent, watched.load(Ordering::Relaxed), &cause).into())
    })?;
    // The exit status of a panic would let the call run.
    let answer = panic::catch_unwind(AssertUnwindSafe(|| {
        let Some(event) = args.translate(read_event()?) else {
            return Ok(json!({}));
        };
        is_stop.store(common::is_stop(&event), Ordering::Relaxed);
        let kind = common::kind(&event);
        args.answer(event)
            .map(|answer| agent.hooks.dialect.write(kind, answer))
    }));
    let cause = match answer {
        Ok(Ok(answer)) => return Ok(terminal::print_json(&answer).map(|()| ExitCode::SUCCESS)?),
        Ok(Err(failure)) => with_remedy(&failure),
        Err(_) => "an internal error".to_owned(),
    };
    Ok(give_up(agent, is_stop.load(Ordering::Relaxed), &cause).into())
}

/// Says why there is no answer, and returns the exit status.
fn give_up(agent: &Agent, is_stop: bool, cause: &str) -> u8 {
    // Exit status 2 would tell a stopping agent to keep working, for ever.
    if is_stop {
        terminal::warn(cause);
        return 1;
    }
    terminal::failure(&*Failure::from(format!(
        "Skillgate cannot decide, so it blocks this: {cause}. `skillgate status` shows what is \
         wrong, and `skillgate init {} --undo` removes the hooks.",
        agent.name
    )));
    EXIT_ERROR
}

impl Args {
    pub fn local(agent: &'static Agent) -> Self {
        let mut remote = RemoteArgs::from_environment();
        remote.local = true;
        Self {
            agent,
            wait: None,
            event: None,
            remote,
        }
    }

    /// The event in the common form. `None` if it needs no answer.
    fn translate(&self, mut event: Map<String, Value>) -> Option<Map<String, Value>> {
        if let Some(name) = &self.event {
            event.insert("hook_event_name".to_owned(), json!(name));
        }
        let agent = self.agent;
        let root = agent
            .project()
            .or_else(|| std::env::current_dir().ok())
            .unwrap_or_default();
        let skills = LazyCell::new(|| Installed::names(agent, &root));
        let has_skill = |name: &str| skills.contains(name);
        let at = Surroundings {
            root: &root,
            has_skill: &has_skill,
        };
        agent.hooks.dialect.read(event, &at)
    }

    fn answer(&self, event: Map<String, Value>) -> Result<Value> {
        let (agent, root) = (self.agent, self.agent.project());
        let kind = common::kind(&event);
        let request = Request {
            agent,
            root: root.as_deref(),
            event,
            explain: false,
            wait_seconds: self.wait.unwrap_or(SHORT_WAIT_SECONDS),
        };
        if !self.remote.local {
            let judge = Judge::Gateway(self.remote.client()?);
            return crate::commands::runtime()?.block_on(judge.answer(request));
        }
        skillgate_wire::serve_alone();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()?;
        let answer: Result<_> = thread::scope(|scope| {
            // Opening the store takes about as long as inspecting the disk.
            let opening = thread::Builder::new().spawn_scoped(scope, local::open_store)?;
            let request = request.inspect(true);
            let store = opening.join().map_err(|_| "an internal error")??;
            runtime.block_on(Judge::Local(store, Vec::new()).answer_inspected(request?))
        });
        let deny = |failure| Answer::Failed(with_remedy(&failure));
        Ok(answer.unwrap_or_else(|failure| common::encode(kind, deny(failure))))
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
