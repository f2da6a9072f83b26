use std::process::ExitCode;

use super::{Loaded, list};
use crate::{
    commands::{Outcome, remote::RemoteArgs},
    terminal,
    terminal::{GOOD, count},
};

pub fn run(loaded: &Loaded, remote: &RemoteArgs) -> Outcome {
    let Some(remote) = remote.gateway()? else {
        terminal::print(
            "There is nothing to approve: with no gateway, skills grant as they do in the agent alone.\n",
        )?;
        return Ok(ExitCode::SUCCESS);
    };
    let skills = &loaded.catalog.skills;
    terminal::print(&list::overview(loaded))?;
    if skills.is_empty() {
        return Err("there is no skill to approve".into());
    }
    let total = count(skills.len(), "skill");
    let runtime = crate::commands::runtime()?;
    for (done, listed) in skills.iter().enumerate() {
        runtime
            .block_on(remote.approve_skill(&listed.skill.digest, Some(&listed.skill.name)))
            .map_err(|error| format!("{error}; {done} of {total} approved"))?;
    }
    let gateway = remote.gateway();
    terminal::print(&format!("{GOOD}approved{GOOD:#} {total} at {gateway}\n"))?;
    Ok(ExitCode::SUCCESS)
}
