//! A session as the engine needs it: compiled, and joined to its ancestors.

use std::{collections::BTreeMap, sync::Arc};

use prost::Message;
use skillgate_config::{Applicant, Equipment};
use skillgate_engine::{
    Ceiling, Context, Decision, Entry, RuleSet, Source, ToolFacts,
    mask::{self, SealedEntry},
    split_mcp_name,
};
use skillgate_proto::{
    policy::v1::{Session, Tool},
    stored::{Grantor, StoredGrant, StoredSession, StoredSkill},
};
use skillgate_wire::{Result, convert};

use super::{Obstacle, Snapshot, Tenant};
use crate::{
    policies::{Applied, configured_role},
    rules,
    store::Stamp,
};

/// The memory that a session with no rules takes.
const BASE_BYTES: usize = 2_048;

type Ended = BTreeMap<String, Obstacle>;

pub struct View {
    pub stamp: Stamp,
    pub stored: Arc<StoredSession>,
    pub parent: Option<Arc<Self>>,
    /// Trust depends on the tenant's approvals and the configuration, so a view is good for one
    /// version of them.
    pub tenant_version: (Stamp, u64),
    /// When the first grant here or in an ancestor expires.
    pub valid_until: Option<u64>,
    pub rules: RuleSet,
    /// For the role and groups that the session opened with.
    pub policies: Arc<Applied>,
    /// The invoked skills that give nothing any more, and why.
    pub ended: Ended,
    pub ceilings: Vec<Ceiling>,
    pub equipment: Equipment,
    pub context: Context,
    /// An estimate, without the parent.
    pub heap_bytes: usize,
}

impl View {
    #[tracing::instrument(name = "policy.compile", level = "debug", skip_all)]
    pub fn compile(
        tenant: &Tenant,
        stamp: Stamp,
        stored: Arc<StoredSession>,
        parent: Option<Arc<Self>>,
        now: u64,
    ) -> Result<Self> {
        skillgate_telemetry::metrics::compiled("session");
        let config = tenant.config();
        let live = || stored.grants.iter().filter(|grant| grant.is_live(now));
        let policies = match &parent {
            Some(parent) => parent.policies.clone(),
            None => tenant.policies.applied_to(&applicant(&stored)),
        };
        let mut entries = local_rules(tenant, &stored)?;
        let ended = ended_skills(tenant, &stored, &policies, parent.as_ref(), &entries);
        let mut sealed = Vec::new();
        for grant in live() {
            match &grant.grantor {
                Some(user @ Grantor::User(_)) if mask::is_sealed(&grant.rule) => {
                    let source = source_of(user);
                    sealed.push(SealedEntry::new(&grant.rule, &stored.instance, source));
                }
                Some(Grantor::Skill(name)) if ended.contains_key(name) => {}
                _ => entries.extend(grant_in_force(tenant, &stored, grant)),
            }
        }
        let mut ceilings = Vec::new();
        for bound in stored.restrictions() {
            // Injected toolsets pass only the ceiling of the fork that injected them.
            let exempt = if bound.skill == stored.fork_skill {
                injected_in(tenant, &stored, &ended)
            } else {
                &[]
            };
            let source = bound
                .skill
                .map_or(Source::Session, |name| Source::Skill { name });
            for text in &bound.deny {
                let rule = rules::parse(text, Decision::Deny)?;
                entries.push(Entry {
                    decision: Decision::Deny,
                    rule,
                    source: source.clone(),
                });
            }
            if let Some(ceiling) = bound.ceiling {
                let listed = ceiling
                    .entries
                    .iter()
                    .filter_map(|entry| rules::compile(entry).ok());
                ceilings.push(config.ceiling(listed.collect(), exempt, source));
            }
        }

        let above = parent
            .iter()
            .flat_map(Self::lineage)
            .map(|view| (&view.stored, &view.ended));
        let injected: Vec<_> = above
            .chain([(&stored, &ended)])
            .flat_map(|(session, ended)| injected_in(tenant, session, ended))
            .cloned()
            .collect();
        let equipment = config.equipment(
            Some(stored.agent.as_str()).filter(|agent| !agent.is_empty()),
            &injected,
        );
        let mut context = context_of(tenant, &stored, parent.as_deref(), &ended);
        equipment.declare_in(&mut context);

        let rules = RuleSet::new(entries).with_sealed(sealed);
        let compiled_bytes = rules.heap_bytes()
            + ceilings
                .iter()
                .chain(&equipment.ceiling)
                .map(Ceiling::heap_bytes)
                .sum::<usize>();
        let inherited_expiry = parent.as_ref().and_then(|parent| parent.valid_until);
        Ok(Self {
            stamp,
            tenant_version: tenant.version(),
            valid_until: live()
                .filter_map(|grant| grant.expires_at)
                .chain(inherited_expiry)
                .min(),
            heap_bytes: BASE_BYTES + 2 * stored.encoded_len() + compiled_bytes,
            rules,
            policies,
            ended,
            ceilings,
            equipment,
            context,
            stored,
            parent,
        })
    }

    /// This session, then its ancestors.
    pub fn lineage(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |view| view.parent.as_ref())
    }

    /// The tools that this session or its nearest ancestor declared.
    pub fn declared_tools(self: &Arc<Self>) -> &[Tool] {
        self.lineage()
            .find_map(|view| view.stored.tools.as_ref())
            .map_or(&[], |declared| &declared.tools)
    }

    pub fn fork_skill(self: &Arc<Self>) -> Option<&str> {
        self.lineage()
            .find_map(|view| view.stored.fork_skill.as_deref())
    }
}

impl Snapshot {
    pub fn describe(&self) -> Session {
        let Self { tenant, session } = self;
        let config = tenant.config();
        let stored = &session.stored;
        let injected = session
            .lineage()
            .flat_map(|view| injected_in(tenant, &view.stored, &view.ended));
        let inherited = config
            .agents
            .get(&stored.agent)
            .into_iter()
            .flat_map(|agent| &agent.toolsets);
        let mut toolsets = Vec::new();
        for name in injected.chain(inherited) {
            if config.toolsets.contains_key(name) && !toolsets.contains(name) {
                toolsets.push(name.clone());
            }
        }
        Session {
            id: stored.id.clone(),
            instance: stored.instance.clone(),
            subject: stored.subject.clone(),
            workspace: stored.workspace.clone(),
            agent: stored.agent.clone(),
            mode: convert::mode_to_proto(session.context.mode).into(),
            allow_reads: session.context.allow_reads,
            parent_id: stored
                .ancestors
                .first()
                .map(|parent| parent.id.clone())
                .unwrap_or_default(),
            fork_skill: session.fork_skill().unwrap_or_default().to_owned(),
            toolsets,
            created_at: Some(convert::timestamp_from_millis(stored.created_at)),
            ancestors: stored.ancestors.clone(),
        }
    }
}

pub fn source_of(grantor: &Grantor) -> Source {
    match grantor.clone() {
        Grantor::User(name) => Source::User { name },
        Grantor::Skill(name) => Source::Skill { name },
    }
}

pub fn applicant(session: &StoredSession) -> Applicant<'_> {
    let workspace = session.workspace();
    Applicant {
        remote: &workspace.remote,
        groups: &session.groups,
        role: configured_role(session.role()),
        agent: match workspace.external_agent.as_str() {
            "" => &session.agent,
            external => external,
        },
    }
}

/// The rules that the client sent.
fn local_rules(tenant: &Tenant, session: &StoredSession) -> Result<Vec<Entry>> {
    let files = session.settings.iter().flat_map(|settings| &settings.files);
    let of_files = files.map(|it| {
        (
            &it.rules,
            Source::Settings {
                file: it.path.clone(),
            },
        )
    });
    let mut entries = Vec::new();
    for (own, source) in [(&session.rules, Source::Session)]
        .into_iter()
        .chain(of_files)
    {
        if let Some(own) = own {
            entries.extend(rules::read(own, &source)?.entries);
        }
    }
    entries.retain(|entry| !tenant.refuses_local_allows || entry.decision != Decision::Allow);
    Ok(entries)
}

fn ended_skills(
    tenant: &Tenant,
    session: &StoredSession,
    policies: &Applied,
    parent: Option<&Arc<View>>,
    local: &[Entry],
) -> Ended {
    if session.skills.is_empty() {
        return Ended::new();
    }
    // One skill's `disallowed-tools` does not end another.
    let inherited = parent
        .into_iter()
        .flat_map(View::lineage)
        .flat_map(|view| view.rules.entries());
    let denials = inherited.chain(local).filter(|entry| {
        entry.decision == Decision::Deny && !matches!(entry.source, Source::Skill { .. })
    });
    let local = RuleSet::new(denials.cloned());
    let mut rules = vec![&tenant.operator.rules, &tenant.rules, &local];
    rules.extend(policies.enforced.iter().map(Arc::as_ref));
    let ended =
        |skill: &StoredSkill| Some((skill.origin().name.clone(), tenant.end_of(skill, &rules)?));
    session.skills.iter().filter_map(ended).collect()
}

impl Snapshot {
    /// As [`View::ended`], for an edit of the session or a new child of it.
    pub fn ended_in(&self, session: &StoredSession) -> Ended {
        let view = &self.session;
        ended_skills(&self.tenant, session, &view.policies, Some(view), &[])
    }
}

fn grant_in_force(tenant: &Tenant, session: &StoredSession, grant: &StoredGrant) -> Option<Entry> {
    let rule = rules::compile(&grant.rule).ok()?;
    let grantor = grant.grantor.as_ref()?;
    if matches!(grantor, Grantor::Skill(_))
        && tenant.obstacle(session.origin_of(grant)?, &rule).is_some()
    {
        return None;
    }
    Some(Entry {
        decision: Decision::Allow,
        rule,
        source: source_of(grantor),
    })
}

/// Injected toolsets are rights too, so they go when their skill is revoked or loses its trust.
fn injected_in<'s>(tenant: &Tenant, session: &'s StoredSession, ended: &Ended) -> &'s [String] {
    let skill = session
        .fork_skill
        .as_deref()
        .filter(|name| !ended.contains_key(*name))
        .and_then(|name| session.skill(name));
    if skill.is_some_and(|skill| tenant.trusts(skill.origin())) {
        &session.toolsets
    } else {
        &[]
    }
}

fn context_of(
    tenant: &Tenant,
    session: &StoredSession,
    parent: Option<&View>,
    ended: &Ended,
) -> Context {
    let mut context = parent.map_or_else(
        || root_context(tenant, session),
        |parent| parent.context.clone(),
    );
    if let Some(own) = convert::mode_from_proto(session.mode()) {
        context.mode = own.min(parent.map_or(tenant.max_mode, |parent| parent.context.mode));
    }
    if let Some(declared) = &session.tools {
        let facts = |tool: &Tool| ToolFacts {
            kind: convert::tool_kind_from_proto(tool.kind()),
            read_only: tool.read_only,
        };
        // Whether a toolset's tool is read-only is for its server to say, not for whoever opens a
        // session.
        let is_served = |tool: &&Tool| {
            split_mcp_name(&tool.name)
                .is_some_and(|(toolset, _)| tenant.config().toolsets.contains_key(toolset))
        };
        context.tools.extend(
            declared
                .tools
                .iter()
                .filter(|tool| !is_served(tool))
                .map(|tool| (tool.name.clone(), facts(tool))),
        );
    }
    for file in session.settings.iter().flat_map(|settings| &settings.files) {
        if !tenant.refuses_local_allows {
            context
                .additional_directories
                .extend_from_slice(&file.additional_directories);
        }
        context.protected_paths.push(file.path.clone());
    }
    let readable = session
        .skills
        .iter()
        .map(|skill| skill.origin())
        .filter(|skill| tenant.trusts(skill) && !ended.contains_key(&skill.name));
    context.skill_directories.extend(
        readable
            .map(|skill| skill.directory.clone())
            .filter(|path| !path.is_empty()),
    );
    context
}

fn root_context(tenant: &Tenant, session: &StoredSession) -> Context {
    let config = tenant.config();
    let mut context = convert::context_of(session.workspace());
    config.apply_to(
        &mut context,
        Some(session.agent.as_str()).filter(|agent| !agent.is_empty()),
    );
    context.mode = context.mode.min(tenant.max_mode);
    context.allow_reads = session.allow_reads.unwrap_or(config.allow_reads);
    context.started_at = Some(session.created_at);
    context
}
