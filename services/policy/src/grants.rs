//! Publishes, lists and revokes grants.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    time::Duration,
};

use skillgate_engine::{self as engine, Decision, Mode, Rule, mask};
use skillgate_proto::{
    policy::v1::{publish_grants_request::Rules, revoke_grants_request::Target, *},
    stored::{Grantor, StoredGrant, StoredSession, StoredSkill},
};
use skillgate_wire::{ErrorCode, Fault, Principal, Result, Role, clock, convert};
use uuid::Uuid;

use crate::{
    Policy, limits, rules,
    state::{Obstacle, Snapshot, Tenant, source_of},
};

/// Each is tried on every command that holds a secret.
const SECRETS_PER_SESSION: usize = 256;

/// What decides whether a new grant is in force, and until when.
pub struct GrantContext<'a> {
    pub tenant: &'a Tenant,
    snapshot: &'a Snapshot,
    mode: Mode,
    expires_at: Option<u64>,
}

impl<'a> GrantContext<'a> {
    pub fn new(snapshot: &'a Snapshot, now: u64, ttl: Option<Duration>) -> Self {
        let expires_at = ttl.map(|ttl| now + clock::millis(ttl.min(limits::GRANT_TTL)));
        Self {
            tenant: &snapshot.tenant,
            snapshot,
            mode: snapshot.session.context.mode,
            expires_at,
        }
    }

    fn obstacle(&self, skill: Option<&SkillOrigin>, rule: &Rule) -> Option<Obstacle> {
        self.tenant.withholds(Some(self.mode), skill, rule)
    }
}

/// One invocation's rules, all known to parse.
pub struct SkillGrants {
    pub origin: SkillOrigin,
    allow: Vec<Rule>,
    deny: Vec<Rule>,
}

impl SkillGrants {
    pub fn read(rules: SkillRules) -> Result<Self> {
        let origin = rules
            .skill
            .filter(|skill| !skill.name.is_empty())
            .ok_or_else(|| Fault::invalid("`skill` has no name"))?;
        Ok(Self {
            origin,
            allow: parse_all(&rules.allow, Decision::Allow)?,
            deny: parse_all(&rules.deny, Decision::Deny)?,
        })
    }

    pub fn add_to(
        &self,
        session: &mut StoredSession,
        context: &GrantContext<'_>,
    ) -> Result<PublishGrantsResponse> {
        let name = &self.origin.name;
        if context.tenant.blocks_skill(name) {
            let message = format!("an admin has blocked the skill `{name}`");
            return Err(Fault::new(ErrorCode::DeniedByPolicy, message));
        }
        // Denials add up: were they replaced, an agent could shed them by invoking an edited
        // manifest.
        let earlier = session
            .skill(name)
            .map(|earlier| earlier.deny.clone())
            .unwrap_or_default();
        let mut deny: Vec<_> = self
            .deny
            .iter()
            .map(|rule| rule.text().to_owned())
            .collect();
        // An exception applies to the rules before it. A list with one goes first, so that it
        // cannot weaken earlier denials.
        if self.deny.iter().any(Rule::is_exception) {
            if earlier.windows(deny.len()).any(|listed| listed == deny) {
                deny.clear();
            }
            deny.extend(earlier);
        } else {
            let mut listed: HashSet<_> = earlier.iter().cloned().collect();
            deny.retain(|rule| listed.insert(rule.clone()));
            deny = [earlier, deny].concat();
        }
        session.skills.retain(|skill| skill.origin().name != *name);
        session.skills.push(StoredSkill {
            origin: Some(self.origin.clone()),
            deny,
            deleted_at: context.tenant.deleted_at(name),
        });
        Fault::check_limit(
            "invoked skills",
            session.skills.len(),
            limits::SKILLS_PER_SESSION,
        )?;

        let grantor = Grantor::Skill(name.clone());
        let listed: HashSet<_> = self.allow.iter().map(Rule::text).collect();
        session.grants.retain(|grant| {
            grant.grantor.as_ref() != Some(&grantor) || listed.contains(grant.rule.as_str())
        });
        add(session, &grantor, Some(&self.origin), &self.allow, context)
    }
}

impl Policy {
    pub(crate) async fn publish_grants(
        &self,
        request: PublishGrantsRequest,
    ) -> Result<PublishGrantsResponse> {
        let who = Principal::new(request.caller)?;
        let id = &request.session_id;
        let ttl = request.ttl.map(valid_ttl).transpose()?;
        match request.rules.ok_or_else(no_rules)? {
            Rules::User(user) => {
                let allow = parse_all(&user.allow, Decision::Allow)?;
                if allow.is_empty() {
                    return Err(no_rules());
                }
                let grantor = Grantor::User(who.subject().to_owned());
                self.state
                    .update_session(&who, id, |session, current, now| {
                        who.require(Role::User, "adding a grant")?;
                        self.within_grant_quota(&who, session, |session| {
                            add(
                                session,
                                &grantor,
                                None,
                                &allow,
                                &GrantContext::new(current, now, ttl),
                            )
                        })
                    })
                    .await
            }
            Rules::Skill(skill) => {
                let rules = SkillGrants::read(skill)?;
                let ttl = ttl.or(self.config().skills.grant_ttl);
                self.state
                    .update_session(&who, id, |session, current, now| {
                        self.within_grant_quota(&who, session, |session| {
                            rules.add_to(session, &GrantContext::new(current, now, ttl))
                        })
                    })
                    .await
            }
        }
    }

    pub(crate) async fn list_grants(
        &self,
        request: ListGrantsRequest,
    ) -> Result<ListGrantsResponse> {
        let (snapshot, now) = self
            .state
            .admitted(&Principal::new(request.caller)?, &request.session_id)
            .await?;
        let session = &snapshot.session.stored;
        let context = GrantContext::new(&snapshot, now, None);
        let mut listing = ListGrantsResponse::default();
        for stored in session.grants.iter().filter(|grant| grant.is_live(now)) {
            let origin = session.origin_of(stored);
            let reason = match Rule::parse(&mask::without_digests(&stored.rule)) {
                Ok(rule) => origin
                    .and_then(|skill| snapshot.session.ended.get(&skill.name).copied())
                    .or_else(|| context.obstacle(origin, &rule))
                    .map(|obstacle| obstacle.to_string()),
                Err(error) => Some(error.to_string()),
            };
            match (describe(stored, origin), reason) {
                (grant, None) => listing.grants.push(grant),
                (grant, Some(reason)) => listing.suspended.push(SuspendedGrant {
                    grant: Some(grant),
                    reason,
                }),
            }
        }
        for skill in &session.skills {
            let denial = |rule: &String| Denial {
                rule: rule.clone(),
                skill: skill.origin().name.clone(),
            };
            listing.denials.extend(skill.deny.iter().map(denial));
        }
        let lineage = snapshot.session.lineage();
        for bound in lineage.flat_map(|view| view.stored.restrictions()) {
            let skill = bound.skill;
            let source = skill.map_or(engine::Source::Session, |name| engine::Source::Skill {
                name,
            });
            listing
                .ceilings
                .extend(bound.ceiling.map(|ceiling| SessionCeiling {
                    entries: ceiling.entries,
                    source: Some(convert::source_to_proto(source)),
                }));
        }
        Ok(listing)
    }

    pub(crate) async fn revoke_grants(
        &self,
        request: RevokeGrantsRequest,
    ) -> Result<RevokeGrantsResponse> {
        let who = Principal::new(request.caller)?;
        let target = request
            .target
            .ok_or_else(|| Fault::invalid("name a grant or a skill to revoke"))?;
        self.state
            .update_session(&who, &request.session_id, |session, _, _| {
                who.require(Role::User, "revoking")?;
                match &target {
                    Target::GrantId(id) => {
                        let Some(index) = session.grants.iter().position(|grant| grant.id == *id)
                        else {
                            let message = format!("no grant `{id}` in this session");
                            return Err(Fault::new(ErrorCode::GrantNotFound, message));
                        };
                        session.grants.remove(index);
                    }
                    Target::DenialsOfSkill(name) => {
                        let name = invoked_name(session, name);
                        let skills = session.skills.iter_mut();
                        skills
                            .filter(|skill| skill.origin().name == name)
                            .for_each(|skill| skill.deny.clear());
                    }
                    Target::Skill(name) => {
                        let name = invoked_name(session, name);
                        session.skills.retain(|skill| skill.origin().name != name);
                        let grantor = Some(Grantor::Skill(name));
                        session.grants.retain(|grant| grant.grantor != grantor);
                    }
                }
                Ok(RevokeGrantsResponse {})
            })
            .await
    }
}

/// A rule that the same grantor added before keeps its id, and takes the new expiry.
fn add(
    session: &mut StoredSession,
    grantor: &Grantor,
    origin: Option<&SkillOrigin>,
    rules: &[Rule],
    context: &GrantContext<'_>,
) -> Result<PublishGrantsResponse> {
    // A skill's rules are in its manifest anyway.
    let programs = &context.tenant.config().programs.table;
    let stored_text = |rule: &Rule| {
        matches!(grantor, Grantor::User(_))
            .then(|| mask::seal(rule, &session.instance, programs))
            .flatten()
            .unwrap_or_else(|| rule.text().to_owned())
    };
    let texts: Vec<_> = rules.iter().map(stored_text).collect();
    // It may be stored in clear, if the program table did not know its secret then.
    let in_clear = rules.iter().map(Rule::text);
    let published: HashSet<_> = texts.iter().map(String::as_str).chain(in_clear).collect();
    let is_replaced = |grant: &mut StoredGrant| {
        grant.grantor.as_ref() == Some(grantor) && published.contains(grant.rule.as_str())
    };
    let mut earlier_ids: HashMap<_, _> = session
        .grants
        .extract_if(.., is_replaced)
        .map(|grant| (grant.rule, grant.id))
        .collect();

    let ended = origin.and_then(|skill| context.snapshot.ended_in(session).remove(&skill.name));
    let mut outcome = PublishGrantsResponse::default();
    for (rule, text) in rules.iter().zip(&texts) {
        let grant = StoredGrant {
            id: earlier_ids
                .remove(text)
                .or_else(|| earlier_ids.remove(rule.text()))
                .unwrap_or_else(|| Uuid::new_v4().to_string()),
            rule: text.clone(),
            expires_at: context.expires_at,
            grantor: Some(grantor.clone()),
        };
        let obstacle = context.obstacle(origin, rule);
        match ended.or(obstacle) {
            None => outcome.grants.push(describe(&grant, origin)),
            Some(obstacle) => outcome.withheld.push(Withheld {
                rule: mask::without_digests(text),
                reason: obstacle.to_string(),
            }),
        }
        // A grant with any other obstacle is stored: approving the digest or changing the mode puts
        // it in force.
        if !matches!(
            obstacle,
            Some(Obstacle::Untrusted | Obstacle::BroadForbidden)
        ) {
            session.grants.push(grant);
        }
    }
    let denials: usize = session.skills.iter().map(|skill| skill.deny.len()).sum();
    Fault::check_limit(
        "grants in one session",
        session.grants.len() + denials,
        limits::GRANTS_PER_SESSION,
    )?;
    let sealed = session.grants.iter().map(|it| mask::secrets_in(&it.rule));
    Fault::check_limit(
        "secrets in one session's grants",
        sealed.sum(),
        SECRETS_PER_SESSION,
    )?;
    Ok(outcome)
}

fn describe(grant: &StoredGrant, origin: Option<&SkillOrigin>) -> Grant {
    Grant {
        id: grant.id.clone(),
        rule: mask::without_digests(&grant.rule),
        source: grant
            .grantor
            .as_ref()
            .map(|grantor| convert::source_to_proto(source_of(grantor))),
        expires_at: grant.expires_at.map(convert::timestamp_from_millis),
        skill: origin.cloned(),
    }
}

/// Drops duplicates.
fn parse_all(texts: &[String], list: Decision) -> Result<Vec<Rule>> {
    Fault::check_limit("rules", texts.len(), limits::GRANTS_PER_SESSION)?;
    let mut parsed = Vec::new();
    let mut seen = HashSet::new();
    for text in texts {
        let rule = rules::parse(text, list)?;
        if seen.insert(rule.text().to_owned()) {
            parsed.push(rule);
        }
    }
    Ok(parsed)
}

/// A skill can be invoked by its folder's name, so it can be revoked by it.
fn invoked_name(session: &StoredSession, name: &str) -> String {
    let in_folder = || {
        session
            .skills
            .iter()
            .find(|skill| Path::new(&skill.origin().directory).file_name() == Some(name.as_ref()))
    };
    session
        .skill(name)
        .or_else(in_folder)
        .map_or(name, |skill| &skill.origin().name)
        .to_owned()
}

fn no_rules() -> Fault {
    Fault::invalid("`rules` is empty")
}

fn valid_ttl(ttl: prost_types::Duration) -> Result<Duration> {
    let allowed = Duration::from_millis(1)..=limits::GRANT_TTL;
    let valid = Duration::try_from(ttl)
        .ok()
        .filter(|ttl| allowed.contains(ttl));
    valid.ok_or_else(|| {
        Fault::invalid("a grant's time to live must be above zero and at most ten years")
    })
}
