//! `skillgate grants`: what is granted now.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Map, Value, json};
use serde_with::skip_serializing_none;
use skillgate_api::{ClientError, Denial, ErrorCode, Grant, GrantListing, Session, present};
use skillgate_engine::Source;

use super::{Common, local_time, not_found, sessions, short_id};
use crate::{
    commands::{Outcome, Result, remote::Remote},
    terminal::{BAD, CAUTION, DIM, STRONG, shown_path, visible},
};

const SESSIONS_AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 listed, 1 no such session, 2 error.")]
pub struct Args {
    /// Only this session's; its short id will do [default: those of every session that the token reaches]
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
        sessions.retain(|listing| !listing.entries().is_empty());
        let text = match (sessions.as_slice(), &args.session) {
            ([], Some(id)) => format!("nothing is granted in session {}\n", visible(id)),
            ([], None) => format!("nothing is granted {}\n", remote.place()),
            _ => sessions
                .iter()
                .rev()
                .map(|it| rows(it, remote.is_local))
                .collect(),
        };
        args.common.report(
            &json!({ "sessions": sessions.iter().map(Listing::json).collect::<Vec<_>>() }),
            &text,
        )
    })
}

pub fn no_session(id: &str) -> Outcome {
    not_found(&format!(
        "no session `{id}`: it has ended, or is somebody else's; see `skillgate sessions`"
    ))
}

pub struct Listing {
    pub id: String,
    session: Option<Session>,
    grants: GrantListing,
}

/// A grant, or a skill's denial.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub session_id: String,
    /// `None` for a denial.
    pub id: Option<String>,
    pub rule: String,
    source: Option<Source>,
    expires_at: Option<String>,
    level: Option<String>,
    digest: Option<String>,
    /// Why the grant is withheld.
    reason: Option<String>,
}

/// The grants of one session, or of all. A session that has ended is left out.
pub async fn listings(remote: &Remote, session: Option<&str>) -> Result<Vec<Listing>> {
    let sessions = match session {
        Some(id) => {
            let id = sessions::resolve(remote, id).await?;
            let session = remote.session_status(&id).await.ok();
            vec![(id, session.map(|status| status.summary.session))]
        }
        None => remote
            .sessions()
            .await?
            .into_iter()
            .map(|it| (it.session_id.clone(), Some(it)))
            .collect(),
    };
    let read = async |(id, session): (String, _)| match remote.grants(&id).await {
        Err(ClientError::Refused {
            code: ErrorCode::SessionNotFound,
            ..
        }) => Ok(None),
        listed => listed.map(|grants| {
            Some(Listing {
                id,
                session,
                grants,
            })
        }),
    };
    let listings: Vec<_> = stream::iter(sessions)
        .map(read)
        .buffered(SESSIONS_AT_ONCE)
        .try_collect()
        .await?;
    Ok(listings.into_iter().flatten().collect())
}

impl Listing {
    pub fn entries(&self) -> Vec<Entry> {
        let GrantListing {
            grants,
            withheld,
            denials,
            ..
        } = self.grants.clone();
        let entry = |grant: Grant, reason| Entry {
            session_id: self.id.clone(),
            id: present(grant.id),
            rule: grant.rule,
            source: grant.source,
            expires_at: grant.expires_at,
            level: grant.level,
            digest: grant.digest,
            reason,
        };
        let denial = |Denial { rule, source }| {
            entry(
                Grant {
                    rule,
                    source: Some(source),
                    ..Grant::default()
                },
                None,
            )
        };
        let withheld = withheld
            .into_iter()
            .map(|held| entry(held.grant, Some(held.reason)));
        grants
            .into_iter()
            .map(|grant| entry(grant, None))
            .chain(withheld)
            .chain(denials.into_iter().map(denial))
            .collect()
    }

    /// The members of the session and of its grants, in one object.
    fn json(&self) -> Map<String, Value> {
        let parts = [
            json!({ "sessionId": self.id }),
            json!(self.session),
            json!(self.grants),
        ];
        parts
            .iter()
            .filter_map(Value::as_object)
            .flat_map(Map::clone)
            .collect()
    }
}

impl Entry {
    /// The rule, and who put it there.
    pub fn described(&self) -> String {
        let source = self
            .source
            .as_ref()
            .map(|source| format!(" from {}", visible(&source.to_string())));
        format!(
            "{STRONG}{}{STRONG:#}{}",
            visible(&self.rule),
            source.unwrap_or_default()
        )
    }
}

/// A line for each entry: its id, its session and project, and the rule.
fn rows(listing: &Listing, is_local: bool) -> String {
    let mut place = format!("session {}", short_id(&listing.id));
    if let Some(session) = &listing.session {
        place += &format!(
            "  {}",
            shown_path(std::path::Path::new(&session.workspace_cwd))
        );
        if !is_local {
            place += &format!("  {}", visible(&session.subject));
        }
    }
    let row = |entry: Entry| {
        let id = entry
            .id
            .as_deref()
            .map_or(format!("{BAD}{:8}{BAD:#}", "denied"), short_id);
        let state = match (&entry.reason, &entry.expires_at) {
            (Some(why), _) => format!(", {CAUTION}withheld{CAUTION:#}: {}", visible(why)),
            (None, Some(expiry)) => format!(", until {}", local_time(expiry)),
            (None, None) => String::new(),
        };
        format!("{id}  {DIM}{place}{DIM:#}  {}{state}\n", entry.described())
    };
    listing.entries().into_iter().map(row).collect()
}
