//! The records of a change, found by comparing what was stored with what will be, so that no writer
//! can forget one.

use std::collections::{BTreeMap, HashSet};

use skillgate_engine::{Mode, Source, mask, quote};
use skillgate_proto::{
    policy::v1::*,
    stored::{StoredGrant, StoredSession, StoredTenant},
};
use skillgate_wire::{Principal, convert};

use super::{Author, recorded_rule, recorded_word};
use crate::state::{Tenant, source_of};

/// The most rules that a record lists as added, or as removed. The rest are only counted.
const LISTED_RULES: usize = 100;
const NAMED_RULES: usize = 3;

/// The rights that a new session has beyond the configured ones.
pub fn of_new_session(who: &Principal, tenant: &Tenant, session: &StoredSession) -> Vec<Vec<u8>> {
    let configured = tenant.config().approval_mode.min(tenant.max_mode);
    let mode = convert::mode_to_proto(configured).into();
    let plain = StoredSession {
        mode,
        tools: session.tools.clone(),
        ..StoredSession::default()
    };
    of_session(
        Author::new(who, tenant),
        tenant,
        &plain,
        session,
        configured,
        0,
    )
}

/// Grants that have expired by `now` are not recorded as revoked.
pub fn of_session(
    author: Author<'_>,
    tenant: &Tenant,
    old: &StoredSession,
    new: &StoredSession,
    previous_mode: Mode,
    now: u64,
) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    let mut push = |action: &str, mut change: Change, mut record: DecisionRecord| {
        change.owner = new.subject.clone();
        record.session_id = new.id.clone();
        records.push(author.sign(action, change, record));
    };

    if new.mode != old.mode
        && let Some(mode) = convert::mode_from_proto(new.mode())
    {
        let change = Change {
            previous_mode: convert::mode_to_proto(previous_mode).into(),
            ..change_of(Event::ModeSet)
        };
        let record = DecisionRecord {
            mode: new.mode,
            ..DecisionRecord::default()
        };
        push(
            &format!("set the mode to {mode}; it was {previous_mode}"),
            change,
            record,
        );
    }

    let before = rules_of(old);
    let after = rules_of(new);
    for source in before
        .keys()
        .filter(|source| !after.contains_key(source))
        .chain(after.keys())
    {
        if let Some((action, change)) = rules_changed(
            source,
            before.get(source).copied(),
            after.get(source).copied(),
        ) {
            push(&action, change, DecisionRecord::default());
        }
    }
    if old.tools != new.tools
        && let Some(declared) = &new.tools
    {
        let names = declared.tools.iter().map(|tool| recorded_word(&tool.name));
        let action = format!("declared the session's tools: {}", named(names));
        push(
            &action,
            change_of(Event::ToolsDeclared),
            DecisionRecord::default(),
        );
    }

    // A new child's mode is its parent's, which is not known here.
    let mode = (!old.id.is_empty()).then_some(previous_mode);
    let withheld = |grant: &StoredGrant| {
        let rule = crate::rules::compile(&mask::without_digests(&grant.rule)).ok()?;
        let obstacle = tenant.withholds(mode, new.origin_of(grant), &rule)?;
        Some(obstacle.to_string())
    };
    for (event, session, other) in [(Event::Revoked, old, new), (Event::Granted, new, old)] {
        for (source, rules) in rights_beyond(session, other, event, now, withheld) {
            let skill = match &source {
                Source::Skill { name } => session.skill(name),
                _ => None,
            };
            let skill = skill.map(|it| SkillDigest {
                name: it.origin().name.clone(),
                digest: it.origin().digest.clone(),
            });
            let (listed, omitted) = listed(rules);
            let what = rules_named(&listed, omitted);
            let action = match (event, &skill) {
                (Event::Granted, None) => format!("granted {what}"),
                (Event::Granted, Some(_)) => format!("invoked {source}, which adds {what}"),
                (_, None) => format!("revoked {what}"),
                (_, Some(_)) => format!("revoked {what} of {source}"),
            };
            let (added, removed) = if event == Event::Granted {
                (listed, Vec::new())
            } else {
                (Vec::new(), listed)
            };
            let source = Some(convert::source_to_proto(source));
            let record = DecisionRecord {
                skills: skill.into_iter().collect(),
                ..DecisionRecord::default()
            };
            push(
                &action,
                Change {
                    source,
                    added,
                    removed,
                    omitted,
                    ..change_of(event)
                },
                record,
            );
        }
    }
    records
}

pub fn of_tenant(author: Author<'_>, old: &Tenant, new: &StoredTenant) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    // Only accepting a loss skips versions.
    if new.version() > old.stored_version() + 1 {
        let action = "accepted that the store lost changes to the tenant's rules";
        let change = Change {
            source: Some(convert::source_to_proto(Source::Tenant)),
            ..change_of(Event::RulesChanged)
        };
        records.push(author.sign(action, change, DecisionRecord::default()));
    }
    let old = &old.stored;
    if old.revision != new.revision {
        let mut changes = Vec::from_iter(rules_changed(
            &Source::Tenant,
            old.rules.as_ref(),
            new.rules.as_ref(),
        ));
        changes.extend(policies_changed(&old.policies, &new.policies));
        if changes.is_empty() {
            let change = Change {
                source: Some(convert::source_to_proto(Source::Tenant)),
                ..change_of(Event::RulesChanged)
            };
            changes.push(("stored the tenant's rules as they were".to_owned(), change));
        }
        let sign =
            |(action, change): (String, _)| author.sign(&action, change, DecisionRecord::default());
        records.extend(changes.into_iter().map(sign));
    }
    if old.is_suspended != new.is_suspended {
        let (event, action) = match new.is_suspended {
            true => (Event::Blocked, "suspended the tenant"),
            false => (Event::Unblocked, "ended the tenant's suspension"),
        };
        records.push(author.sign(action, change_of(event), DecisionRecord::default()));
    }
    for (event, verb, tenant, other) in [
        (Event::Unblocked, "unblocked", old, new),
        (Event::Blocked, "blocked", new, old),
    ] {
        for (noun, names, others) in [
            ("subject", &tenant.blocked_subjects, &other.blocked_subjects),
            ("skill", &tenant.blocked_skills, &other.blocked_skills),
        ] {
            for name in names
                .iter()
                .filter(|name| others.binary_search(name).is_err())
            {
                let action = format!("{verb} the {noun} {}", quote(&recorded_word(name)));
                records.push(author.sign(&action, change_of(event), DecisionRecord::default()));
            }
        }
    }
    for (event, verb, tenant, other) in [
        (Event::DigestWithdrawn, "withdrew", old, new),
        (Event::DigestApproved, "approved", new, old),
    ] {
        for digest in tenant
            .approved_digests
            .iter()
            .filter(|digest| other.approved_digests.binary_search(digest).is_err())
        {
            let name = tenant.approved_names.get(digest);
            let of = name.map(|name| format!(", of {}", quote(name)));
            let skills = vec![SkillDigest {
                name: name.cloned().unwrap_or_default(),
                digest: digest.clone(),
            }];
            let record = DecisionRecord {
                skills,
                ..DecisionRecord::default()
            };
            records.push(author.sign(
                &format!("{verb} the skill digest {digest}{}", of.unwrap_or_default()),
                change_of(event),
                record,
            ));
        }
    }
    records
}

/// One change for each policy that was added, removed or edited.
pub fn policies_changed(old: &[NamedPolicy], new: &[NamedPolicy]) -> Vec<(String, Change)> {
    let mut pairs = BTreeMap::<_, [Option<&NamedPolicy>; 2]>::new();
    for policy in old {
        let [before, _] = pairs.entry(&policy.name).or_default();
        *before = Some(policy);
    }
    for policy in new {
        let [_, after] = pairs.entry(&policy.name).or_default();
        *after = Some(policy);
    }
    let describe = |(name, [old, new]): (&String, [Option<&NamedPolicy>; 2])| {
        let source = Source::Policy { name: name.clone() };
        let [before, after] = [old, new].map(|it| it.and_then(|it| it.permissions.as_ref()));
        let change = rules_changed(&source, before, after).map(|(_, change)| change);
        let action = match (old, new) {
            (_, None) => format!("removed {source}"),
            (None, Some(new)) => format!("added {source}: {}", settings_of(new)),
            (Some(old), Some(new)) if settings_of(old) == settings_of(new) => {
                format!("changed the rules of {source}")
            }
            (Some(old), Some(new)) => {
                format!(
                    "changed {source}: it is {}, and was {}",
                    settings_of(new),
                    settings_of(old)
                )
            }
        };
        let change = Change {
            source: Some(convert::source_to_proto(source)),
            ..change.unwrap_or(change_of(Event::RulesChanged))
        };
        (action, change)
    };
    let changed = pairs.into_iter().filter(|(_, [old, new])| old != new);
    changed.map(describe).collect()
}

/// Such as "in shadow, for remote github.com/acme/*".
fn settings_of(policy: &NamedPolicy) -> String {
    let when = policy.when.clone().unwrap_or_default();
    let mut text = String::from(if policy.shadow {
        "in shadow"
    } else {
        "enforced"
    });
    for (words, values) in [
        ("for remote", &when.remotes),
        ("for group", &when.groups),
        ("for role", &when.roles),
        ("for agent", &when.agents),
        ("approved by", &policy.approvers),
    ] {
        if !values.is_empty() {
            text += &format!(", {words} {}", values.join(" or "));
        }
    }
    text
}

pub fn change_of(event: Event) -> Change {
    Change {
        event: event.into(),
        ..Change::default()
    }
}

/// The grants and skill denials that `session` has and `other` lacks. A changed expiry counts as a
/// grant, but not as a revocation.
fn rights_beyond(
    session: &StoredSession,
    other: &StoredSession,
    event: Event,
    now: u64,
    withheld: impl Fn(&StoredGrant) -> Option<String>,
) -> BTreeMap<Source, Vec<ChangedRule>> {
    fn identity(grant: &StoredGrant, event: Event) -> (&str, Option<u64>) {
        (
            &grant.id,
            grant.expires_at.filter(|_| event == Event::Granted),
        )
    }
    let mut rights = BTreeMap::<_, Vec<_>>::new();
    let known: HashSet<_> = other
        .grants
        .iter()
        .map(|grant| identity(grant, event))
        .collect();
    for grant in session
        .grants
        .iter()
        .filter(|grant| grant.is_live(now) && !known.contains(&identity(grant, event)))
    {
        let expires_at = grant.expires_at.map(convert::timestamp_from_millis);
        let withheld = (event == Event::Granted).then(|| withheld(grant));
        let changed = ChangedRule {
            withheld: withheld.flatten().unwrap_or_default(),
            grant_id: grant.id.clone(),
            expires_at,
            ..changed(Decision::Allow, &mask::without_digests(&grant.rule))
        };
        if let Some(grantor) = &grant.grantor {
            rights.entry(source_of(grantor)).or_default().push(changed);
        }
    }
    for skill in &session.skills {
        let counterpart = other.skill(&skill.origin().name);
        if counterpart.is_none_or(|counterpart| event == Event::Granted && counterpart != skill) {
            let denials = skill
                .deny
                .iter()
                .filter(|rule| counterpart.is_none_or(|it| !it.deny.contains(rule)));
            let source = Source::Skill {
                name: skill.origin().name.clone(),
            };
            rights
                .entry(source)
                .or_default()
                .extend(denials.map(|rule| changed(Decision::Deny, rule)));
        }
    }
    rights
}

fn rules_of(session: &StoredSession) -> BTreeMap<Source, &Rules> {
    let files = session.settings.iter().flat_map(|settings| &settings.files);
    let reported = files.filter_map(|file| {
        Some((
            Source::Settings {
                file: file.path.clone(),
            },
            file.rules.as_ref()?,
        ))
    });
    reported
        .chain(session.rules.as_ref().map(|rules| (Source::Session, rules)))
        .collect()
}

pub fn rules_changed(
    source: &Source,
    old: Option<&Rules>,
    new: Option<&Rules>,
) -> Option<(String, Change)> {
    fn entries(rules: Option<&Rules>) -> impl Iterator<Item = (Decision, &String)> {
        let lists = rules.map(|it| {
            [
                (Decision::Deny, &it.deny),
                (Decision::Ask, &it.ask),
                (Decision::Allow, &it.allow),
            ]
        });
        lists
            .into_iter()
            .flatten()
            .flat_map(|(list, rules)| rules.iter().map(move |rule| (list, rule)))
    }
    let beyond = |rules, other| {
        let known: HashSet<_> = entries(other).collect();
        listed(
            entries(rules)
                .filter(|entry| !known.contains(entry))
                .map(|(list, rule)| changed(list, rule)),
        )
    };
    let (added, more_added) = beyond(new, old);
    let (removed, more_removed) = beyond(old, new);
    let mut parts = Vec::new();
    if !added.is_empty() {
        parts.push(format!("added {}", rules_named(&added, more_added)));
    }
    if !removed.is_empty() {
        parts.push(format!("removed {}", rules_named(&removed, more_removed)));
    }
    if parts.is_empty() {
        return None;
    }
    let action = format!("changed the rules of {source}: {}", parts.join("; "));
    let change = Change {
        source: Some(convert::source_to_proto(source.clone())),
        added,
        removed,
        omitted: more_added + more_removed,
        ..change_of(Event::RulesChanged)
    };
    Some((action, change))
}

fn changed(list: Decision, rule: &str) -> ChangedRule {
    ChangedRule {
        list: list.into(),
        rule: rule.to_owned(),
        ..ChangedRule::default()
    }
}

/// The first rules, masked, and how many more there are.
fn listed(rules: impl IntoIterator<Item = ChangedRule>) -> (Vec<ChangedRule>, u32) {
    let mut rules = rules.into_iter();
    let masked = |changed: ChangedRule| ChangedRule {
        rule: recorded_rule(&changed.rule),
        ..changed
    };
    let listed = rules.by_ref().take(LISTED_RULES).map(masked).collect();
    (listed, u32::try_from(rules.count()).unwrap_or(u32::MAX))
}

fn rules_named(rules: &[ChangedRule], omitted: u32) -> String {
    let names = rules.iter().map(|changed| match changed.list() {
        _ if !changed.withheld.is_empty() => format!("{} (withheld)", quote(&changed.rule)),
        Decision::Allow if !changed.grant_id.is_empty() => quote(&changed.rule),
        list => format!(
            "{} {}",
            convert::decision_or_deny(list),
            quote(&changed.rule)
        ),
    });
    named(names.chain((0..omitted).map(|_| String::new())))
}

fn named(mut names: impl Iterator<Item = String>) -> String {
    let first = names
        .by_ref()
        .take(NAMED_RULES)
        .collect::<Vec<_>>()
        .join(", ");
    match names.count() {
        _ if first.is_empty() => "nothing".to_owned(),
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
