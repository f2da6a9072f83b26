//! `skillgate grants`: what is granted now.

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Common, all, list, not_found, shown, source_of, text};
use crate::{
    commands::{Failure, Outcome},
    remote::{Remote, RemoteError},
    terminal::{BAD, CAUTION, DIM, STRONG, visible},
};

const SESSIONS_AT_ONCE: usize = 4;
const LISTS: [&str; 3] = ["grants", "withheld", "denials"];

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 listed, 1 no such session, 2 error.")]
pub struct Args {
    /// Only this session's [default: those of every session that the token reaches]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        let mut sessions = listings(remote, args.session.as_deref()).await?;
        if let (Some(id), []) = (&args.session, sessions.as_slice()) {
            return no_session(id);
        }
        sessions.retain(|listing| LISTS.iter().any(|name| !list(listing, name).is_empty()));
        let text = match (sessions.as_slice(), &args.session) {
            ([], Some(id)) => format!("nothing is granted in session {}\n", visible(id)),
            ([], None) => format!("nothing is granted at {}\n", remote.gateway()),
            _ => sessions.iter().map(paragraph).collect::<Vec<_>>().join("\n"),
        };
        args.common.report(&json!({ "sessions": sessions }), &text)
    })
}

pub(super) fn no_session(id: &str) -> Outcome {
    not_found(&format!("no session `{id}`: it has ended, or is somebody else's"))
}

/// For one session or for all, its description joined with its grants. One that has ended is left out.
pub(super) async fn listings(remote: &Remote, session: Option<&str>) -> Result<Vec<Value>, Failure> {
    let sessions = match session {
        Some(id) => vec![json!({ "sessionId": id.trim() })],
        None => all(remote, "sessions").await?,
    };
    let joined = async |mut session: Value| {
        let listing = remote.send(Method::GET, &["session", text(&session, "sessionId"), "grants"], None).await;
        match (listing, &mut session) {
            (Err(RemoteError::Refused { code, .. }), _) if code == "session_not_found" => return Ok(None),
            (Err(error), _) => return Err(error),
            (Ok(Value::Object(listing)), Value::Object(members)) => members.extend(listing),
            _ => {}
        }
        Ok(Some(session))
    };
    let listings: Vec<_> = stream::iter(sessions).map(joined).buffered(SESSIONS_AT_ONCE).try_collect().await?;
    Ok(listings.into_iter().flatten().collect())
}

/// The grants and skills' denials of a listing, each with its session's id.
pub(super) fn entries(listing: &Value) -> impl Iterator<Item = Value> {
    LISTS.iter().flat_map(|name| list(listing, name)).cloned().map(|mut entry| {
        if let Value::Object(members) = &mut entry {
            members.insert("sessionId".to_owned(), text(listing, "sessionId").into());
        }
        entry
    })
}

/// A rule, and who put it there.
pub(super) fn described(entry: &Value) -> String {
    let source = source_of(entry).map(|source| format!(" from {}", visible(&source.to_string()))).unwrap_or_default();
    format!("{STRONG}{}{STRONG:#}{source}", shown(entry, "rule"))
}

fn paragraph(listing: &Value) -> String {
    let about = ["subject", "workspaceCwd"].map(|key| shown(listing, key)).join("  ");
    let mut rows = format!("session {}  {DIM}{}{DIM:#}\n", shown(listing, "sessionId"), about.trim());
    for entry in entries(listing) {
        let row = match (shown(&entry, "id"), shown(&entry, "expiresAt"), shown(&entry, "reason")) {
            (id, ..) if id.is_empty() => format!("{BAD}{:36}{BAD:#}  {}", "denied", described(&entry)),
            (id, _, why) if !why.is_empty() => {
                format!("{id}  {}, {CAUTION}withheld{CAUTION:#}: {why}", described(&entry))
            }
            (id, expiry, _) if expiry.is_empty() => format!("{id}  {}", described(&entry)),
            (id, expiry, _) => format!("{id}  {}, until {expiry}", described(&entry)),
        };
        rows.push_str(&format!("  {row}\n"));
    }
    rows
}
