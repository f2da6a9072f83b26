//! `skillgate skill trust`.

use std::process::ExitCode;

use reqwest::Method;

use super::{Loaded, list};
use crate::commands::Outcome;
use crate::remote::{Remote, RemoteArgs};
use crate::terminal::{self, GOOD, count};

pub(super) fn run(loaded: &Loaded, remote: &RemoteArgs) -> Outcome {
    let (remote, skills) = (Remote::new(remote)?, &loaded.catalog.skills);
    terminal::print(&list::overview(loaded))?;
    if skills.is_empty() {
        return Err("there is no skill to approve".into());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for (done, listed) in skills.iter().enumerate() {
        runtime
            .block_on(remote.send(Method::PUT, &["skill-approvals", &listed.skill.digest], None))
            .map_err(|error| format!("{error}; {done} of {} approved", count(skills.len(), "skill")))?;
    }
    terminal::print(&format!("{GOOD}approved{GOOD:#} {} at {}\n", count(skills.len(), "skill"), remote.gateway()))?;
    Ok(ExitCode::SUCCESS)
}
