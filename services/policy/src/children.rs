//! Child sessions: a fork skill's, or a sub-agent's.

use skillgate_engine::Rule;
use skillgate_proto::{
    policy::v1::*,
    stored::{StoredBound, StoredSession},
};
use skillgate_wire::{ErrorCode, Fault, Principal, Result};

use crate::{
    Policy,
    grants::{GrantContext, SkillGrants},
    keyed, limits,
    sessions::fresh_session,
    state::{Snapshot, Use},
    tokens,
};

impl Policy {
    pub(crate) async fn create_child_session(
        &self,
        request: CreateChildSessionRequest,
    ) -> Result<CreateChildSessionResponse> {
        let who = Principal::new(request.caller)?;
        let warnings = request
            .ceiling
            .as_ref()
            .map(ceiling_warnings)
            .transpose()?
            .unwrap_or_default();
        let (parent, now) = self.state.admitted(&who, &request.parent_id).await?;
        let inherited = &parent.session.stored;

        let mut child = StoredSession {
            subject: inherited.subject.clone(),
            role: inherited.role,
            groups: inherited.groups.clone(),
            workspace: inherited.workspace.clone(),
            agent: inherited.agent.clone(),
            ancestors: parent
                .session
                .lineage()
                .map(|view| Ancestor {
                    id: view.stored.id.clone(),
                    instance: view.stored.instance.clone(),
                })
                .collect(),
            ceiling: request.ceiling,
            bounds: self.bounds_of(&who, &request.bound_by, &parent).await?,
            ..fresh_session()
        };
        if !request.key.is_empty() {
            child.id = keyed::id_of(&who, &request.key);
        }
        Fault::check_limit(
            "levels of child sessions",
            child.ancestors.len(),
            limits::ANCESTORS,
        )?;

        let mut published = PublishGrantsResponse::default();
        if let Some(fork) = request.fork {
            if let Some(outer) = parent.session.fork_skill() {
                let message = format!("a fork skill cannot start inside the fork of `{outer}`");
                return Err(Fault::new(ErrorCode::NestedFork, message));
            }
            published = self.make_fork(
                &mut child,
                fork,
                &GrantContext::new(&parent, now, self.config().skills.grant_ttl),
            )?;
        }

        let token = tokens::issue(who.tenant(), &mut child);
        self.insert(&who, &child, None).await?;
        let (snapshot, _) = self
            .state
            .load(who.tenant(), &child.id, Use::Passive)
            .await?;

        Ok(CreateChildSessionResponse {
            session: Some(snapshot.describe()),
            token,
            grants: published.grants,
            withheld: published.withheld,
            warnings,
        })
    }

    /// The restrictions of the sessions `ids`, except those that a child of `parent` inherits.
    async fn bounds_of(
        &self,
        who: &Principal,
        ids: &[String],
        parent: &Snapshot,
    ) -> Result<Vec<StoredBound>> {
        Fault::check_limit("sessions that bind a child", ids.len(), limits::DESCENDANTS)?;
        let is_inherited = |instance: &str| {
            parent
                .session
                .lineage()
                .any(|view| view.stored.instance == instance)
        };
        let mut bounds = Vec::new();
        for id in ids {
            let (other, _) = self.state.admitted(who, id).await?;
            let views = other
                .session
                .lineage()
                .filter(|view| !is_inherited(&view.stored.instance));
            for bound in views.flat_map(|view| view.stored.restrictions()) {
                if !bounds.contains(&bound) {
                    bounds.push(bound);
                }
            }
        }
        Ok(bounds)
    }

    fn make_fork(
        &self,
        child: &mut StoredSession,
        fork: Fork,
        context: &GrantContext<'_>,
    ) -> Result<PublishGrantsResponse> {
        if let Some(unknown) = fork
            .toolsets
            .iter()
            .find(|name| !self.config().offers_toolset(name))
        {
            return Err(Fault::new(
                ErrorCode::InvalidSkill,
                format!("the toolset `{unknown}` is not configured"),
            ));
        }
        let rules = SkillGrants::read(fork.rules.unwrap_or_default())?;
        child.fork_skill = Some(rules.origin.name.clone());
        if context.tenant.trusts(&rules.origin) {
            child.toolsets = fork.toolsets;
        }
        rules.add_to(child, context)
    }
}

fn ceiling_warnings(ceiling: &Ceiling) -> Result<Vec<String>> {
    Fault::check_limit(
        "entries in a ceiling",
        ceiling.entries.len(),
        limits::CEILING_ENTRIES,
    )?;
    let warning = |entry: &String| {
        Rule::parse(entry)
            .err()
            .map(|error| format!("`{entry}` matches nothing: {error}"))
    };
    Ok(ceiling.entries.iter().filter_map(warning).collect())
}
