//! Records edits of the configuration in the log of each tenant that they concern.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use sha2::{Digest, Sha256};
use skillgate_config::{Config, Token};
use skillgate_engine::Source;
use skillgate_proto::policy::v1::*;
use skillgate_store::Log;
use skillgate_wire::{Principal, Result, convert};

use super::changes::{change_of, policies_changed, rules_changed};
use crate::{
    Policy,
    policies::{policy_to_proto, rules_to_proto},
    state::stored,
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// How many of the newest changes are searched for another replica's record of the same edit.
const LOOK_BACK: usize = 100;

impl Policy {
    pub(crate) async fn record_edits(self) {
        // Unset until the log has been compared with the configuration that the process began with.
        let mut recorded: Option<Arc<Config>> = None;
        let mut now = self.config();
        loop {
            if recorded.as_ref().is_none_or(|it| it.edition != now.edition) {
                // A failure is logged where it happens.
                if self.record_edit(recorded.as_deref(), &now).await.is_err() {
                    tokio::time::sleep(RETRY_PAUSE).await;
                    continue;
                }
                recorded = Some(now);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            now = self.config();
        }
    }

    async fn record_edit(&self, old: Option<&Config>, new: &Config) -> Result<()> {
        let mut tenants = BTreeSet::from_iter(self.store.tenants().await?);
        if old.is_some() {
            tenants.extend(new.tenants.keys().cloned());
            tenants.extend(
                new.tenants
                    .is_empty()
                    .then(|| skillgate_wire::DEFAULT_TENANT.to_owned()),
            );
        }
        for tenant in tenants {
            let edits = match old {
                Some(old) => edits(&tenant, old, new),
                None => Vec::from_iter(self.edit_while_down(&tenant, new).await?),
            };
            if !edits.is_empty() {
                let edit = name_of_edit(&tenant, new);
                self.record_once(&Principal::operator_of(&tenant), edits, &edit)
                    .await?;
            }
        }
        Ok(())
    }

    /// The old file is gone, so all that can be said is that it differed.
    async fn edit_while_down(
        &self,
        tenant: &str,
        new: &Config,
    ) -> Result<Option<(String, Change)>> {
        let newest = self.newest(tenant, Log::Main, LOOK_BACK).await?.into_iter();
        let mut revisions = newest.map(|record| record.config_revision);
        let old = revisions.find(|it| !it.is_empty() && *it != new.revision);
        let action = |old| {
            format!(
                "started a server on revision {} of the configuration, after {old}",
                new.revision
            )
        };
        Ok(old.map(|old| (action(old), Change::default())))
    }

    async fn record_once(
        &self,
        who: &Principal,
        edits: Vec<(String, Change)>,
        edit: &str,
    ) -> Result<()> {
        let newest = self.newest(who.tenant(), Log::Changes, LOOK_BACK).await?;
        let changes = newest.iter().flat_map(|record| &record.change);
        let known: Vec<_> = changes
            .filter(|it| it.event() == Event::ConfigurationChanged)
            .take_while(|it| it.edit == edit)
            .collect();
        for (action, change) in edits {
            let is_start = change.source.is_none() && action.starts_with("started");
            let is_same = |it: &&Change| is_start || it.reason.ends_with(&action);
            if known.iter().any(is_same) {
                continue;
            }
            let event = Event::ConfigurationChanged.into();
            let edit = edit.to_owned();
            let change = Change {
                event,
                edit,
                ..change
            };
            let record = |author: super::Author<'_>| {
                author.sign(&action, change.clone(), DecisionRecord::default())
            };
            self.append(who, record).await?;
        }
        Ok(())
    }

    async fn newest(&self, tenant: &str, log: Log, count: usize) -> Result<Vec<DecisionRecord>> {
        let entries = self.store.read_log(tenant, log, None, 0, count).await?;
        entries
            .iter()
            .map(|(_, body)| stored::decode(body))
            .collect()
    }
}

/// The revision leaves credentials out. Of a token's digest this takes too little to test a guess.
fn name_of_edit(tenant: &str, new: &Config) -> String {
    let entry = new.tenant(tenant);
    let tokens = entry.tokens.iter();
    let tokens = Vec::from_iter(tokens.map(|it| (holder(it), it.sha256.first_chunk::<2>())));
    let settings = (&new.revision, tokens, &new.oidc, &entry.agents);
    let more = (&new.hooks, new.enable_session_shell, entry.shadow);
    let digest = Sha256::digest(format!("{settings:?} {more:?}"));
    hex::encode(digest).chars().take(12).collect()
}

fn holder(token: &Token) -> String {
    let (subject, role) = (&token.subject, token.role.name());
    match token.groups.join(", ") {
        groups if groups.is_empty() => format!("{subject} as {role}"),
        groups => format!("{subject} as {role} in {groups}"),
    }
}

/// It tells a tenant nothing of another's entry.
fn edits(tenant: &str, old: &Config, new: &Config) -> Vec<(String, Change)> {
    let [before, after] = [old, new].map(|it| it.tenant(tenant));
    let mut edits = Vec::new();
    for (source, old, new) in [
        (Source::Config, &old.rules, &new.rules),
        (Source::Tenant, &before.rules, &after.rules),
    ] {
        let [old, new] = [old, new].map(rules_to_proto);
        edits.extend(rules_changed(&source, Some(&old), Some(&new)));
    }
    let [old_policies, new_policies] =
        [old, new].map(|it| Vec::from_iter(it.policies_of(tenant).map(policy_to_proto)));
    edits.extend(policies_changed(&old_policies, &new_policies));

    let settings = [
        ("shadow", before.shadow != after.shadow),
        (
            "local_allow_rules",
            before.refuses_local_allows != after.refuses_local_allows,
        ),
        ("agents", before.agents != after.agents),
        ("oidc", old.oidc != new.oidc),
        ("approval_mode", old.approval_mode != new.approval_mode),
        (
            "max_approval_mode",
            old.max_mode_of(tenant) != new.max_mode_of(tenant),
        ),
        ("allow_reads", old.allow_reads != new.allow_reads),
        (
            "additional_directories",
            old.additional_directories != new.additional_directories,
        ),
        (
            "inert_variables",
            old.inert_variables != new.inert_variables,
        ),
        ("programs", old.programs.digest != new.programs.digest),
        ("skills", old.skills != new.skills),
        ("hooks", old.hooks != new.hooks),
        (
            "enable_session_shell",
            old.enable_session_shell != new.enable_session_shell,
        ),
    ];
    let changed = settings.iter().filter(|(_, differs)| *differs);
    let keys: Vec<_> = changed.map(|(key, _)| format!("`{key}`")).collect();
    let mut actions =
        Vec::from_iter((!keys.is_empty()).then(|| format!("changed {}", keys.join(", "))));
    for (verb, these, others) in [("removed", before, after), ("added", after, before)] {
        let others: HashSet<_> = others.tokens.iter().collect();
        let only_here = these.tokens.iter().filter(|it| !others.contains(it));
        actions.extend(only_here.map(|it| format!("{verb} a token of {}", holder(it))));
    }
    let change = Change {
        source: Some(convert::source_to_proto(Source::Config)),
        ..change_of(Event::ConfigurationChanged)
    };
    edits.extend(actions.into_iter().map(|action| (action, change.clone())));
    let in_file = |(action, change)| (format!("edited the configuration, and {action}"), change);
    edits.into_iter().map(in_file).collect()
}
