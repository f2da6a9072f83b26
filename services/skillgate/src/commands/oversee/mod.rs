//! The commands that oversee a running gateway: `decisions`, `grants`, `revoke` and `approve`.

pub mod approve;
pub mod decisions;
pub mod grants;
pub mod revoke;

use std::process::ExitCode;

use serde_json::Value;
use skillgate_api::Client;

use super::{Outcome, remote::RemoteArgs};
use crate::{commands::Result, terminal};

/// The exit status when the named item does not exist.
const NOT_FOUND: u8 = 1;
/// The shortest abbreviation of an id that is accepted.
const MIN_ID_LENGTH: usize = 6;

#[derive(clap::Args)]
struct Common {
    /// Print JSON, in the shape of the REST API
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl Common {
    fn run(&self, work: impl AsyncFnOnce(&Client) -> Outcome) -> Outcome {
        let remote = self.remote.client()?;
        crate::commands::runtime()?.block_on(work(&remote))
    }

    fn report(&self, json: &Value, text: &str) -> Outcome {
        if self.json {
            terminal::print_json(json)?
        } else {
            terminal::print(text)?
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn not_found(message: &str) -> Outcome {
    terminal::error(message);
    Ok(ExitCode::from(NOT_FOUND))
}

/// The one item whose id is `part`, or begins or ends with it.
fn find_by_id<'a, T>(items: &'a [T], id: fn(&T) -> &str, part: &str) -> Result<Option<&'a T>> {
    let part = part.trim().to_ascii_lowercase();
    if part.len() < MIN_ID_LENGTH {
        return Err(format!(
            "`{part}` is too short for an id: give its first or last {MIN_ID_LENGTH} characters, \
             or more"
        )
        .into());
    }
    let mut found = items
        .iter()
        .filter(|item| id(item).starts_with(&part) || id(item).ends_with(&part));
    match (found.next(), found.count()) {
        (only, 0) => Ok(only),
        (_, others) => Err(format!("`{part}` fits {} ids; give more of it", others + 1).into()),
    }
}
