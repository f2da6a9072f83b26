//! `skillgate revoke`: takes back a grant, all that a skill added to a session, or a digest's approval.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Common,
    grants::{described, entries, listings, no_session},
    list, named, not_found, shown, text,
};
use crate::{
    commands::Outcome,
    remote::{Remote, RemoteError},
    terminal::{GOOD, visible},
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 revoked, 1 there is no such grant, session or approval, 2 error.")]
#[command(group(clap::ArgGroup::new("target").required(true).args(["grant", "skill", "digest"])))]
pub struct Args {
    /// A grant's id as `skillgate grants` lists it, or its first or last 6 characters or more
    grant: Option<String>,
    /// Revoke this skill's grants and denials in one session
    #[arg(long, value_name = "NAME", requires = "session")]
    skill: Option<String>,
    /// Withdraw the approval of a skill's digest; needs an admin's token
    #[arg(long, value_name = "SHA256", conflicts_with = "session")]
    digest: Option<String>,
    /// The session [default: the grant is looked for in every session that the token reaches]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        if let Some(digest) = &args.digest {
            return args.withdraw(remote, &digest.trim().to_ascii_lowercase()).await;
        }
        let sessions = listings(remote, args.session.as_deref()).await?;
        let held: Vec<_> = sessions.iter().flat_map(entries).collect();
        match (args.session.as_deref().map(str::trim), &args.skill) {
            (Some(id), _) if sessions.is_empty() => no_session(id),
            (Some(id), Some(skill)) => args.revoke_skill(remote, id, skill, held).await,
            _ => args.revoke_grant(remote, args.grant.as_deref().unwrap_or_default(), &held).await,
        }
    })
}

impl Args {
    async fn revoke_grant(&self, remote: &Remote, id: &str, held: &[Value]) -> Outcome {
        let missing = || not_found(&format!("no grant `{id}`: it has expired or been revoked; see `skillgate grants`"));
        if let Some(grant) = held.iter().find(|it| text(it, "rule") == id.trim() && it.get("id").is_some()) {
            let (grant, session) = (text(grant, "id"), text(grant, "sessionId"));
            return Err(format!("`{id}` is a rule: give its grant's id, which in session {session} is {grant}").into());
        }
        let Some(grant) = named(held, "id", id)? else { return missing() };
        match remote
            .send(Method::DELETE, &["session", text(grant, "sessionId"), "grants", text(grant, "id")], None)
            .await
        {
            Err(RemoteError::Refused { code, .. }) if code.ends_with("_not_found") => missing(),
            Err(error) => Err(error.into()),
            Ok(_) => self.report(std::slice::from_ref(grant)),
        }
    }

    /// The gateway also knows a skill by its folder's name, so what went is told by what is left.
    async fn revoke_skill(&self, remote: &Remote, session: &str, skill: &str, mut held: Vec<Value>) -> Outcome {
        remote.query(Method::DELETE, &["session", session, "grants"], &[("skill", skill)]).await?;
        let left: Vec<_> = listings(remote, Some(session)).await?.iter().flat_map(entries).collect();
        held.retain(|entry| !left.contains(entry));
        if held.is_empty() {
            return not_found(&format!("session `{session}` had no grant or denial of a skill `{skill}`"));
        }
        self.report(&held)
    }

    async fn withdraw(&self, remote: &Remote, digest: &str) -> Outcome {
        let approved = remote.send(Method::GET, &["skill-approvals"], None).await?;
        remote.send(Method::DELETE, &["skill-approvals", digest], None).await?;
        if !list(&approved, "digests").iter().any(|listed| listed == digest) {
            return not_found(&format!("the digest {digest} was not approved"));
        }
        let text = format!("{GOOD}withdrew{GOOD:#} the approval of the digest {}\n", visible(digest));
        self.common.report(&json!({ "withdrawn": digest }), &text)
    }

    fn report(&self, revoked: &[Value]) -> Outcome {
        let row = |entry: &Value| {
            let denial = if entry.get("id").is_none() { "the denial " } else { "" };
            format!("{GOOD}revoked{GOOD:#} {denial}{} in session {}\n", described(entry), shown(entry, "sessionId"))
        };
        self.common.report(&json!({ "revoked": revoked }), &revoked.iter().map(row).collect::<String>())
    }
}
