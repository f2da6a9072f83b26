//! `skillgate sessions`, and how the other commands find the session that a person means.

use std::path::{Path, PathBuf};

use serde_json::json;
use skillgate_agents::{AGENTS, settings::repository_top};
use skillgate_api::{RecordFilter, Session};

use super::{Common, find_by_id, local_time, short_id};
use crate::{
    commands::{Outcome, Result, remote::Remote},
    folder::hooks::Hooks,
    terminal::{DIM, STRONG, shown_path, visible},
};

/// How many of the newest records are searched for a session that has ended, or for the one in use.
const RECENT_RECORDS: u32 = 1_000;

#[derive(clap::Args)]
pub struct Args {
    /// List sub-agents' and forks' sessions too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        let mut sessions = remote.sessions().await?;
        sessions.retain(|session| args.all || session.parent_session_id.is_none());
        let text = match sessions.as_slice() {
            [] => format!("there is no session {}\n", remote.place()),
            _ => sessions.iter().rev().map(|it| line(remote, it)).collect(),
        };
        args.common.report(&json!({ "sessions": sessions }), &text)
    })
}

fn line(remote: &Remote, session: &Session) -> String {
    let id = &session.session_id;
    let hooked = AGENTS
        .iter()
        .map(|agent| agent.name)
        .find(|name| id.starts_with(name));
    let what = match (&session.fork_skill, &session.parent_session_id) {
        (Some(skill), Some(parent)) => format!("fork {skill} of {}", short_id(parent)),
        (_, Some(parent)) => format!("sub-agent of {}", short_id(parent)),
        _ => hooked
            .or(session.agent.as_deref())
            .unwrap_or("-")
            .to_owned(),
    };
    let mode = session.approval_mode.map(|mode| mode.to_string());
    let owner = (!remote.is_local).then(|| format!("  {DIM}{}{DIM:#}", visible(&session.subject)));
    format!(
        "{STRONG}{}{STRONG:#}  {DIM}{}{DIM:#}  {:11}  {:9}  {}{}\n",
        short_id(id),
        local_time(session.created_at.as_deref().unwrap_or_default()),
        visible(&what),
        mode.unwrap_or_default(),
        shown_path(Path::new(&session.workspace_cwd)),
        owner.unwrap_or_default()
    )
}

/// The whole id for a short one. An id that fits nothing is returned as it is.
pub async fn resolve(remote: &Remote, given: &str) -> Result<String> {
    let given = given.trim();
    if given.len() < super::MIN_ID_LENGTH || remote.session_status(given).await.is_ok() {
        return Ok(given.to_owned());
    }
    // An agent's token may not list, and can still use a whole id.
    let sessions = remote.sessions().await.unwrap_or_default();
    let mut ids: Vec<_> = sessions.into_iter().map(|it| it.session_id).collect();
    let recent = remote.records(&recent()).await.map(|page| page.decisions);
    ids.extend(recent.into_iter().flatten().filter_map(|it| it.session_id));
    ids.sort_unstable();
    ids.dedup();
    // An agent shows its own id, which follows its name in ours.
    let is_agents = |id: &&String| {
        AGENTS
            .iter()
            .any(|it| id.starts_with(&format!("{}-{given}", it.name)))
    };
    let mut of_agent = ids.iter().filter(is_agents);
    let found = match (
        ids.iter().find(|id| *id == given),
        of_agent.next(),
        of_agent.next(),
    ) {
        (Some(id), ..) | (None, Some(id), None) => Some(id),
        _ => find_by_id(&ids, String::as_str, given)?,
    };
    Ok(found.map_or(given, String::as_str).to_owned())
}

/// The session that was given, or else the one that was last used in this project.
pub async fn chosen(remote: &Remote, given: Option<&str>) -> Result<String> {
    if let Some(given) = given {
        return resolve(remote, given).await;
    }
    let (project, me) = (project()?, remote.caller().await?.subject);
    let mut sessions = remote.sessions().await?;
    sessions.retain(|it| {
        it.parent_session_id.is_none()
            && it.subject == me
            && Path::new(&it.workspace_cwd).starts_with(&project)
    });
    let records = remote.records(&recent()).await?.decisions;
    let used = records
        .iter()
        .filter_map(|record| record.session_id.as_ref());
    let is_open = |id: &&String| sessions.iter().any(|it| it.session_id == **id);
    let last_used = used.zip(&records).find(|(id, _)| is_open(id));
    // A session that has just started has no record yet.
    let newest = sessions.first().filter(|it| {
        last_used.is_none_or(|(_, record)| it.created_at.as_ref() > Some(&record.decided_at))
    });
    let id = newest
        .map(|it| &it.session_id)
        .or(last_used.map(|(id, _)| id));
    let none = "you have no session in this project; start the agent, or pass --session with an id from `skillgate sessions`";
    Ok(id.ok_or(none)?.clone())
}

/// The top of the project that the current folder is in.
pub fn project() -> Result<PathBuf> {
    let folder = std::env::current_dir()?;
    let hooked = Hooks::around(&folder)
        .into_iter()
        .next()
        .map(|hooks| hooks.root);
    Ok(repository_top(&folder)
        .map(Path::to_owned)
        .or(hooked)
        .unwrap_or(folder))
}

fn recent() -> RecordFilter {
    RecordFilter {
        limit: RECENT_RECORDS,
        ..RecordFilter::default()
    }
}
