//! The commands that oversee a running gateway: `decisions`, `grants`, `revoke` and `approve`.

pub mod approve;
pub mod decisions;
pub mod grants;
pub mod revoke;

use std::process::ExitCode;

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use skillgate_engine::Source;

use super::{Failure, Outcome};
use crate::{
    remote::{Remote, RemoteArgs},
    terminal::{self, visible},
};

/// The exit status when what was named is not there.
const NOT_FOUND: u8 = 1;
/// Of a part of an id that stands for the whole.
const SHORTEST_ID: usize = 6;

#[derive(clap::Args)]
struct Common {
    /// Print JSON, in the shape of the REST API
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl Common {
    fn run(&self, work: impl AsyncFnOnce(&Remote) -> Outcome) -> Outcome {
        let remote = Remote::new(&self.remote)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work(&remote))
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

/// Every page of `/approvals` or `/sessions`.
async fn all(remote: &Remote, name: &str) -> Result<Vec<Value>, Failure> {
    let (mut found, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = remote.query(Method::GET, &[name], &[("limit", "1000"), ("cursor", &cursor)]).await?;
        found.extend_from_slice(list(&page, name));
        text(&page, "nextCursor").clone_into(&mut cursor);
        if cursor.is_empty() {
            return Ok(found);
        }
    }
}

/// The one item whose id is `part`, or begins or ends with it.
fn named<'a>(items: &'a [Value], key: &str, part: &str) -> Result<Option<&'a Value>, Failure> {
    let part = part.trim().to_ascii_lowercase();
    if part.len() < SHORTEST_ID {
        return Err(format!(
            "`{part}` is too short for an id: give its first or last {SHORTEST_ID} characters, or more"
        )
        .into());
    }
    let mut found = items.iter().filter(|item| text(item, key).starts_with(&part) || text(item, key).ends_with(&part));
    match (found.next(), found.count()) {
        (only, 0) => Ok(only),
        (_, others) => Err(format!("`{part}` fits {} ids; give more of it", others + 1).into()),
    }
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// A member, safe to print.
fn shown(object: &Value, key: &str) -> String {
    visible(text(object, key))
}

fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn source_of(object: &Value) -> Option<Source> {
    Source::deserialize(object.get("source")?).ok()
}
