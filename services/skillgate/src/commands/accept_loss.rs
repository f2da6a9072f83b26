//! `skillgate accept-loss`: lets tenants go on with the rules that Redis holds now.

use std::{process::ExitCode, sync::Arc};

use skillgate_config::LiveConfig;
use skillgate_policy::Policy;
use tokio_util::sync::CancellationToken;

use super::{Outcome, serve};
use crate::terminal::{self, visible};

#[derive(clap::Args)]
#[command(
    after_help = "It takes the flags and variables of `serve`, so run it where a service runs. Store \
        the lost rules again first: until then, what they denied is allowed.",
    mut_arg("service", |arg| arg.hide(true))
)]
pub struct Args {
    /// Accept only this tenant's loss; may be repeated [default: all]
    #[arg(long, value_name = "NAME")]
    tenant: Vec<String>,
    /// List the tenants that have lost rules, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    serve: serve::Args,
}

pub fn run(mut args: Args) -> Outcome {
    args.serve.service = Some(serve::Service::Policy);
    let mut config = args.serve.into_config()?;
    // The services may keep more than this process was told, so it trims no log.
    config.decision_log.max_entries = 0;
    let live = LiveConfig::from(Arc::new(config));
    if live.get().redis.is_none() {
        return Err("name the services' Redis with --redis, SKILLGATE_REDIS or --config".into());
    }
    super::runtime()?.block_on(async {
        let (backend, _) = serve::store::open(&live, None).await?;
        let policy = Policy::new(live, &backend, CancellationToken::new());
        let mut lost = policy.tenants_with_lost_rules().await?;
        if let Some(other) = args.tenant.iter().find(|name| !lost.contains(name)) {
            return Err(format!("the tenant `{other}` has lost no rules in {backend}").into());
        }
        lost.retain(|name| args.tenant.is_empty() || args.tenant.contains(name));
        if lost.is_empty() {
            terminal::print(&format!("no tenant has lost rules in {backend}\n"))?;
        }
        for tenant in &lost {
            let outcome = if args.dry_run {
                "has lost rules, and its calls are refused"
            } else {
                policy.accept_loss(tenant).await?;
                "goes on with the rules and blocks that are stored now; see `skillgate block`"
            };
            terminal::print(&format!("{} {outcome}\n", visible(tenant)))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}
