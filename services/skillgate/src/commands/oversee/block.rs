//! `skillgate block` and `skillgate unblock`.

use serde_json::json;
use skillgate_api::{Client, ClientError, RecordFilter};

use super::Common;
use crate::{
    commands::Outcome,
    terminal,
    terminal::{GOOD, visible},
};

#[derive(clap::Args)]
#[command(after_help = "With neither flag, it lists what is blocked. It needs an admin's token.")]
pub struct Args {
    /// A person or a token's subject, as the log names it
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,
    /// A skill's name
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args, blocks: bool) -> Outcome {
    args.common.run(async |remote| {
        if args.subject.is_some() {
            remote.require_gateway("this machine has one user, so there is no subject to block")?;
        }
        let mut text = String::new();
        for (noun, name) in [("subject", &args.subject), ("skill", &args.skill)] {
            let (Some(name), kind) = (name, format!("{noun}s")) else {
                continue;
            };
            if name.trim().is_empty() {
                return Err(format!("--{noun} is empty").into());
            }
            if !blocks && !is_blocked(remote, noun, name).await? {
                terminal::warn(&format!(
                    "the {noun} {name} was not blocked; `skillgate block` lists the names"
                ));
            }
            let verb = match blocks {
                true => remote.block(&kind, name).await.map(|()| "blocked")?,
                false => remote.unblock(&kind, name).await.map(|()| "unblocked")?,
            };
            text += &format!(
                "{GOOD}{verb}{GOOD:#} the {noun} {} {}\n",
                visible(name),
                remote.place()
            );
        }
        if let Some(subject) = args.subject.clone().filter(|_| blocks) {
            let warning = format!(
                "the log has no recent call of {subject}; check the name, and its letter case"
            );
            let filter = RecordFilter {
                subject,
                ..RecordFilter::default()
            };
            // The block holds even if the log cannot be read.
            if remote
                .records(&filter)
                .await
                .is_ok_and(|page| page.decisions.is_empty())
            {
                terminal::warn(&warning);
            }
        }
        let all = remote.blocks().await?;
        if text.is_empty() {
            let lists = [("subject", &all.subjects), ("skill  ", &all.skills)];
            for (noun, names) in lists {
                text.extend(
                    names
                        .iter()
                        .map(|name| format!("{noun}  {}\n", visible(name))),
                );
            }
        }
        if text.is_empty() {
            text = format!("nothing is blocked {}\n", remote.place());
        }
        args.common.report(&json!(all), &text)
    })
}

async fn is_blocked(client: &Client, noun: &str, name: &String) -> Result<bool, ClientError> {
    let all = client.blocks().await?;
    let names = if noun == "subject" {
        all.subjects
    } else {
        all.skills
    };
    Ok(names.contains(name))
}
