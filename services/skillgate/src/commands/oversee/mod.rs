//! The commands that oversee sessions, on a gateway or on this machine.

pub mod approve;
pub mod block;
pub mod decisions;
pub mod grant;
pub mod grants;
pub mod replay;
pub mod revoke;
pub mod sessions;
pub mod suggest;

use std::process::ExitCode;

use jiff::{Timestamp, tz::TimeZone};
use serde_json::Value;
use skillgate_api::ClientError;

use super::{
    Outcome,
    remote::{Remote, RemoteArgs, remedy},
};
use crate::{commands::Result, terminal};

/// The exit status when the named item does not exist.
const NOT_FOUND: u8 = 1;
/// The shortest abbreviation of an id that is accepted.
const MIN_ID_LENGTH: usize = 6;
const SHORT_ID_LENGTH: usize = 8;

#[derive(clap::Args)]
pub struct Common {
    /// Print JSON, in the shape of the REST API
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl Common {
    pub fn run(&self, work: impl AsyncFnOnce(&Remote) -> Outcome) -> Outcome {
        crate::commands::runtime()?.block_on(async {
            let remote = self.remote.connect().await?;
            work(&remote)
                .await
                .map_err(|failure| match failure.downcast_ref() {
                    Some(ClientError::Refused { error, .. }) if remote.is_local => {
                        error.clone().into()
                    }
                    cause => match cause.and_then(remedy) {
                        Some(remedy) => format!("{failure}; {remedy}").into(),
                        None => failure,
                    },
                })
        })
    }

    pub fn report(&self, json: &Value, text: &str) -> Outcome {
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

/// The end of a random id. An id that a caller chose is shown whole, since its end may be common.
fn short_id(id: &str) -> String {
    let end = id.get(id.len().saturating_sub(SHORT_ID_LENGTH)..);
    let is_random = id.contains('~') || id.parse::<uuid::Uuid>().is_ok();
    terminal::visible(end.filter(|_| is_random).unwrap_or(id))
}

/// An RFC 3339 time, in this machine's zone.
fn local_time(time: &str) -> String {
    match time.parse::<Timestamp>() {
        Ok(time) => time
            .to_zoned(TimeZone::system())
            .strftime("%F %T")
            .to_string(),
        Err(_) => terminal::visible(time),
    }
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
