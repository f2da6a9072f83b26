//! `skillgate replay`: the logged calls that other rules would decide otherwise.

mod report;

use std::{path::PathBuf, process::ExitCode, time::SystemTime};

use skillgate_api::{ClientError, ErrorCode, ReadRules, RecordFilter, StoredRules};
use skillgate_config::{Config, Policy};
use skillgate_engine::{Decision, Entry, Source};
use skillgate_policy::{policy_from_proto, replay::Candidate};
use skillgate_proto::policy::v1::ListDecisionsResponse;

use self::report::Report;
use super::{Common, decisions::time};
use crate::{
    commands::{Outcome, Result, offline, remote::Remote, rules},
    terminal,
};

#[derive(clap::Args)]
#[command(after_help = "An admin's token replays everybody's calls, and any other its own.")]
pub struct Args {
    /// The rules to try: a file for `rules apply`, or a gateway's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Which of the gateway's rules the file stands for [default: the only ones there are, or else by
    /// the file's keys]
    #[arg(long, value_name = "RULES")]
    replaces: Option<Layer>,
    /// Count what is in shadow as enforced
    #[arg(long)]
    enforce_shadow: bool,
    /// From a time such as 2026-01-31, or a while ago
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "7d")]
    since: String,
    /// Before such a time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<String>,
    /// Only this subject's calls
    #[arg(long)]
    subject: Option<String>,
    /// Only the calls in this repository; `*` stands for any text
    #[arg(long = "remote", value_name = "URL")]
    repository: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Layer {
    /// Those of `rules apply`
    Stored,
    /// Those of the gateway's configuration
    Configured,
    All,
}

pub fn run(args: Args) -> Outcome {
    let config = rules::load(&args.config)?;
    terminal::remarks(&config);
    args.common.run(async |remote| {
        let candidate = args.candidate(remote, &config).await?;
        let now = || {
            humantime::format_rfc3339_millis(SystemTime::now() + std::time::Duration::from_secs(60))
                .to_string()
        };
        let filter = RecordFilter {
            after: "0-0".to_owned(),
            since: args.since.clone(),
            until: args.until.clone().unwrap_or_else(now),
            subject: args.subject.clone().unwrap_or_default(),
            remote: args.repository.clone().unwrap_or_default(),
            ..RecordFilter::default()
        };
        // The next page is fetched while this one is decided.
        let (pages, mut fetched) = tokio::sync::mpsc::channel::<ListDecisionsResponse>(1);
        let mut report = Report::new(args.common.json);
        let deciding = tokio::task::spawn_blocking(move || {
            while let Some(page) = fetched.blocking_recv() {
                report.add(&candidate, page)?;
            }
            std::io::Result::Ok(report)
        });
        let mut next = Some(String::new());
        while let Some(cursor) = next.take() {
            let page = remote
                .records_to_replay(RecordFilter {
                    cursor,
                    ..filter.clone()
                })
                .await?;
            let cursor = skillgate_api::present(page.next_cursor.clone());
            next = pages.send(page).await.ok().and(cursor);
        }
        drop(pages);
        deciding.await??.finish(&args.since)?;
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    async fn candidate(&self, remote: &Remote, config: &Config) -> Result<Candidate> {
        let name = remote.caller().await?.tenant;
        let tenant = config.tenant(&name);
        let (mut rules, mut policies) = (vec![config.rules.clone()], config.policies.clone());
        let (kept, is_stored) = self.kept(remote, config).await?;
        let is_enforced = self.enforce_shadow || !tenant.shadow;
        if is_enforced {
            rules.push(tenant.rules.clone());
            policies.extend_from_slice(&tenant.policies);
        }
        if let Some(kept) = kept.filter(|_| is_enforced || !is_stored) {
            let (more_rules, more_policies) = compile(
                kept,
                if is_stored {
                    Source::Tenant
                } else {
                    Source::Config
                },
            )?;
            rules.push(more_rules);
            policies.extend(more_policies);
        }
        for policy in policies.iter_mut().filter(|policy| policy.shadow) {
            match self.enforce_shadow {
                true => policy.shadow = false,
                false => terminal::note(&format!(
                    "policy {} is in shadow, and so changes nothing; see --enforce-shadow",
                    policy.name
                )),
            }
        }
        Ok(Candidate::new(config, rules, policies))
    }

    /// The gateway's rules that stay beside the file's, and whether they are the stored ones.
    async fn kept(&self, remote: &Remote, config: &Config) -> Result<(Option<StoredRules>, bool)> {
        if remote.is_local || self.replaces == Some(Layer::All) {
            return Ok((None, false));
        }
        let read = async |configured| remote.rules(&ReadRules { configured }).await;
        let (stored, configured) = match futures::try_join!(read(false), read(true)) {
            Err(ClientError::Refused {
                code: ErrorCode::Forbidden,
                ..
            }) if self.replaces.is_none() => {
                terminal::note(
                    "only an admin can read the gateway's rules, so the file stands for all of them",
                );
                return Ok((None, false));
            }
            both => both?,
        };
        let has_any = |it: &StoredRules| {
            it.allow.len() + it.ask.len() + it.deny.len() + it.policies.len() > 0
        };
        let is_a_servers = rules::server_key(config).is_some();
        let (replaced, words) = match self.replaces {
            Some(chosen) => (chosen, None),
            None if is_a_servers => (Layer::Configured, has_any(&stored).then_some("configured")),
            None if has_any(&stored) => (Layer::Stored, has_any(&configured).then_some("stored")),
            None => (
                Layer::Configured,
                has_any(&configured).then_some("configured"),
            ),
        };
        if let Some(words) = words {
            terminal::note(&format!(
                "the file stands for the gateway's {words} rules; see --replaces"
            ));
        }
        Ok(match replaced {
            Layer::Stored => (Some(configured), false),
            _ => (Some(stored), true),
        })
    }
}

fn compile(kept: StoredRules, source: Source) -> Result<(Vec<Entry>, Vec<Policy>)> {
    let mut rules = Vec::new();
    for (decision, texts) in [
        (Decision::Allow, kept.allow),
        (Decision::Ask, kept.ask),
        (Decision::Deny, kept.deny),
    ] {
        rules.extend(offline::compile(
            &texts,
            decision,
            &source,
            "the gateway's ",
        )?);
    }
    let mut policies = Vec::new();
    for policy in kept.policies {
        policies.push(policy_from_proto(&policy.try_into()?)?.0);
    }
    Ok((rules, policies))
}
