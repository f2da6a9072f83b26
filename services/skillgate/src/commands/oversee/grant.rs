//! `skillgate grant`: allows calls in one session.

use std::time::Duration;

use serde_json::json;
use skillgate_api::{AddGrants, ClientError, ErrorCode};

use super::{Common, grants::no_session, local_time, sessions, short_id};
use crate::{
    commands::Outcome,
    terminal::{CAUTION, GOOD, STRONG, visible},
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 granted, 1 no such session, 2 error.")]
pub struct Args {
    /// Allow rules, such as 'Bash(npm run build *)'. Deny and ask rules still win
    #[arg(required = true, value_name = "RULE")]
    rules: Vec<String>,
    /// The session, or its short id [default: the one that you last used in this project]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// How long the grants last, such as 30m [default: as long as the session]
    #[arg(long, visible_alias = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        let session = sessions::chosen(remote, args.session.as_deref()).await?;
        let wanted = AddGrants {
            rules: args.rules.clone(),
            ttl_seconds: args.ttl.map(|ttl| ttl.as_secs_f64()),
        };
        let published = match remote.add_grants(&session, &wanted).await {
            Err(ClientError::Refused { code: ErrorCode::SessionNotFound, .. }) => return no_session(&session),
            published => published?,
        };
        let mut text = String::new();
        for grant in &published.grants {
            let until = grant.expires_at.as_deref().map(|at| format!(" until {}", local_time(at)));
            text += &format!(
                "{GOOD}granted{GOOD:#} {STRONG}{}{STRONG:#} in session {}{}; to take it back: skillgate revoke {}\n",
                visible(&grant.rule),
                short_id(&session),
                until.unwrap_or_default(),
                short_id(&grant.id)
            );
        }
        for held in &published.withheld {
            text += &format!("{CAUTION}withheld{CAUTION:#} {}: {}\n", visible(&held.rule), visible(&held.reason));
        }
        let json = json!({ "sessionId": session, "grants": published.grants, "withheld": published.withheld });
        args.common.report(&json, &text)
    })
}
