//! `skillgate revoke`: takes back a grant, all that a skill added to a session, or a digest's
//! approval.

use serde_json::json;
use skillgate_api::ClientError;

use super::{
    Common, find_by_id,
    grants::{Entry, Listing, listings, no_session},
    not_found, sessions, short_id,
};
use crate::{
    commands::{Outcome, remote::Remote},
    terminal::{GOOD, visible},
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 revoked, 1 there is no such grant, session or approval, 2 error."
)]
#[command(group(clap::ArgGroup::new("target").required(true).args(["grant", "skill", "digest"])))]
pub struct Args {
    /// A grant's id as `skillgate grants` lists it, or its first or last 6 characters or more
    grant: Option<String>,
    /// Revoke this skill's grants and denials in one session
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Withdraw the approval of a skill's digest; needs an admin's token
    #[arg(long, value_name = "SHA256", conflicts_with = "session")]
    digest: Option<String>,
    /// The session [default: for a grant, any; for a skill, the one that you last used in this
    /// project]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        if let Some(digest) = &args.digest {
            return args
                .withdraw(remote, &digest.trim().to_ascii_lowercase())
                .await;
        }
        let session = match (args.session.as_deref(), &args.skill) {
            (None, None) => None,
            (given, _) => Some(sessions::chosen(remote, given).await?),
        };
        let sessions = listings(remote, session.as_deref()).await?;
        let held: Vec<_> = sessions.iter().flat_map(Listing::entries).collect();
        match (session.as_deref(), &args.skill) {
            (Some(id), _) if sessions.is_empty() => no_session(id),
            (Some(id), Some(skill)) => args.revoke_skill(remote, id, skill, held).await,
            _ => {
                args.revoke_grant(remote, args.grant.as_deref().unwrap_or_default(), &held)
                    .await
            }
        }
    })
}

impl Args {
    async fn revoke_grant(&self, remote: &Remote, id: &str, held: &[Entry]) -> Outcome {
        let missing = || {
            not_found(&format!(
                "no grant `{id}`: it has expired or been revoked; see `skillgate grants`"
            ))
        };
        if let Some(grant) = held
            .iter()
            .find(|it| it.rule == id.trim() && it.id.is_some())
        {
            let session = &grant.session_id;
            let grant = id_of(grant);
            return Err(format!(
                "`{id}` is a rule: give its grant's id, which in session {session} is {grant}"
            )
            .into());
        }
        let Some(grant) = find_by_id(held, id_of, id)? else {
            return missing();
        };
        match remote.revoke_grant(&grant.session_id, id_of(grant)).await {
            Err(ClientError::Refused { code, .. }) if code.status() == 404 => missing(),
            Err(error) => Err(error.into()),
            Ok(()) => self.report(std::slice::from_ref(grant)),
        }
    }

    /// The gateway also accepts a folder's name for a skill, so what was revoked is found by
    /// comparing the listings before and after.
    async fn revoke_skill(
        &self,
        remote: &Remote,
        session: &str,
        skill: &str,
        mut held: Vec<Entry>,
    ) -> Outcome {
        remote.revoke_skill(session, skill).await?;
        let left: Vec<_> = listings(remote, Some(session))
            .await?
            .iter()
            .flat_map(Listing::entries)
            .collect();
        held.retain(|entry| !left.contains(entry));
        if held.is_empty() {
            return not_found(&format!(
                "session `{session}` had no grant or denial of a skill `{skill}`"
            ));
        }
        self.report(&held)
    }

    async fn withdraw(&self, remote: &Remote, digest: &str) -> Outcome {
        let approved = remote.approved_skills().await?;
        remote.withdraw_skill(digest).await?;
        if !approved.digests.iter().any(|listed| listed == digest) {
            return not_found(&format!("the digest {digest} was not approved"));
        }
        let text = format!(
            "{GOOD}withdrew{GOOD:#} the approval of the digest {}\n",
            visible(digest)
        );
        self.common.report(&json!({ "withdrawn": digest }), &text)
    }

    fn report(&self, revoked: &[Entry]) -> Outcome {
        let row = |entry: &Entry| {
            let denial = if entry.id.is_none() {
                "the denial "
            } else {
                ""
            };
            format!(
                "{GOOD}revoked{GOOD:#} {denial}{} in session {}\n",
                entry.described(),
                short_id(&entry.session_id)
            )
        };
        self.common.report(
            &json!({ "revoked": revoked }),
            &revoked.iter().map(row).collect::<String>(),
        )
    }
}

fn id_of(entry: &Entry) -> &str {
    entry.id.as_deref().unwrap_or_default()
}
