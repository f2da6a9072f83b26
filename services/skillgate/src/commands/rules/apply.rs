//! `skillgate rules apply`: stores a file's rules and policies for the caller's tenant.

use std::{collections::BTreeSet, path::PathBuf};

use serde_json::json;
use skillgate_api::{ReadRules, Rules, StoreRules, StoredRules, TenantRules};
use skillgate_config::DROPPED;
use skillgate_policy::{policy_to_proto, rules_to_proto};

use super::{load, server_key};
use crate::{
    commands::{Outcome, oversee::Common},
    terminal,
    terminal::{BAD, GOOD, count, visible},
};

#[derive(clap::Args)]
#[command(
    after_help = "It needs an admin's token. Exit status: 0 stored, or would be; 2 nothing is stored."
)]
pub struct Args {
    /// A file with `permissions` and `policies`
    file: PathBuf,
    /// Check the file at the gateway and show what would change, but store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    let (config, name) = (load(&args.file)?, args.file.display());
    if let Some(key) = server_key(&config) {
        return Err(format!("{name}: `{key}` belongs in the gateway's configuration; a tenant stores only `permissions` and `policies`").into());
    }
    if config.keys.is_empty() && config.rules.is_empty() {
        return Err(
            format!("{name}: holds no rules; to remove all, write `permissions: {{}}`").into(),
        );
    }
    if let Some(dropped) = config.warnings.iter().find(|it| it.contains(DROPPED)) {
        return Err(format!("nothing is stored: {dropped}").into());
    }
    terminal::remarks(&config);
    let rules = TenantRules {
        permissions: Some(rules_to_proto(&config.rules).into()),
        policies: Some(
            config
                .policies
                .iter()
                .map(|it| policy_to_proto(it).into())
                .collect(),
        ),
        ..TenantRules::default()
    };
    args.common.run(async |remote| {
        remote
            .require_gateway("stored rules are a gateway's; the hooks here read skillgate.yaml")?;
        let before = lines(remote.rules(&ReadRules::default()).await?);
        let how = StoreRules {
            strict: true,
            dry_run: args.dry_run,
        };
        let after = lines(remote.put_rules(&rules, &how).await?);
        let [added, removed] = [(&after, &before), (&before, &after)]
            .map(|(one, other)| Vec::from_iter(one.difference(other)));
        let mut text = String::new();
        for (lines, style, sign) in [(&removed, BAD, '-'), (&added, GOOD, '+')] {
            text.extend(
                lines
                    .iter()
                    .map(|line| format!("{style}{sign}{style:#} {}\n", visible(line))),
            );
        }
        let verb = if args.dry_run {
            "would store"
        } else {
            "stored"
        };
        let changes = count(added.len() + removed.len(), "change");
        text += &format!(
            "{GOOD}{verb}{GOOD:#} {} {}: {changes}\n",
            visible(&name.to_string()),
            remote.place()
        );
        args.common.report(
            &json!({ "added": added, "removed": removed, "stored": !args.dry_run }),
            &text,
        )
    })
}

/// One for each rule, and one for each policy's other settings.
fn lines(stored: StoredRules) -> BTreeSet<String> {
    let listed = |owner: &str, Rules { allow, ask, deny }| {
        let lists = [("allow", allow), ("ask", ask), ("deny", deny)];
        let line = |(list, rules): (_, Vec<_>)| {
            Vec::from_iter(rules.iter().map(|it| format!("{owner}{list} {it}")))
        };
        lists.map(line).concat()
    };
    let StoredRules {
        allow,
        ask,
        deny,
        policies,
        ..
    } = stored;
    let mut lines = BTreeSet::from_iter(listed("", Rules { allow, ask, deny }));
    for mut policy in policies {
        let owner = format!("policy {}: ", policy.name);
        lines.extend(listed(
            &owner,
            policy.permissions.take().unwrap_or_default(),
        ));
        let mut settings = json!(policy);
        settings
            .as_object_mut()
            .map(|members| members.remove("name"));
        lines.insert(format!("{owner}{settings}"));
    }
    lines
}
