//! All that the engine is asked about one call: the answer, who must approve it, what would have
//! been without shadow, and which of the session's own rules matched.

use std::sync::Arc;

use skillgate_engine::{
    self as engine, Cause, Decision, DiskQuery, Mode, Policy, RuleSet, Source, Verdict,
};
use skillgate_proto::policy::v1::{self as proto, Approvers, OwnRule, OwnRules, ShadowVerdict};
use skillgate_wire::{Principal, convert};

use crate::{policies::Applied, state::Snapshot};

pub struct Judgement {
    /// Its query about the disk covers the other parts too.
    pub verdict: Verdict,
    pub approvers: Vec<Approvers>,
    /// Set if anything is in shadow, whether or not it changes the answer.
    pub shadow: Option<Shadow>,
    /// Unset if the verdict names them all.
    pub own_rules: Option<OwnRules>,
    /// In a tenant in shadow: the deny of a ceiling or of plan mode hides something that is enforced.
    pub hides_restriction: bool,
}

pub struct Shadow {
    verdict: ShadowVerdict,
    is_by_rule: bool,
    is_for_approvers: bool,
}

impl Shadow {
    /// Two asks differ if others would answer: approvers, or a person in place of the agent.
    pub fn if_unlike(
        self,
        judged: proto::Decision,
        given: &proto::Verdict,
    ) -> Option<ShadowVerdict> {
        let asks_others = self.is_for_approvers || (self.is_by_rule && given.left_to_agent);
        let is_other_ask = judged == proto::Decision::Ask && asks_others;
        (self.verdict.decision() != judged || is_other_ask).then_some(self.verdict)
    }
}

impl Judgement {
    /// `None` if `decide` gives up.
    pub fn of(
        snapshot: &Snapshot,
        who: &Principal,
        tool: &str,
        decide: impl Fn(&Policy<'_>) -> Option<Verdict>,
    ) -> Option<Self> {
        if let Some(why) = snapshot.refusal(who) {
            return Some(Self::plain(engine::blocked(tool, &why)));
        }
        let policies = snapshot.policies(who);
        snapshot.with_policy(&policies, |policy| {
            let mut this = Self::plain(decide(policy)?);
            let under = |rules: &[&RuleSet]| decide(&Policy { rules, ..*policy });
            // More rules cannot lift a deny.
            if this.verdict.decision != Decision::Deny {
                this.find_approvers(&policies, under)?;
                let shadow = policies.shadow.iter().map(Arc::as_ref);
                let mut shadow = shadow.chain(&snapshot.tenant.shadow).peekable();
                if shadow.peek().is_some() {
                    let all: Vec<_> = shadow.chain(policy.rules.iter().copied()).collect();
                    this.note_shadow(&policies, under(&all)?);
                }
            } else if snapshot.tenant.shadow.is_some() {
                this.look_behind(policy, &decide)?;
            }
            this.find_own_rules(snapshot, under)?;
            Some(this)
        })
    }

    fn plain(verdict: Verdict) -> Self {
        Self {
            verdict,
            approvers: Vec::new(),
            shadow: None,
            own_rules: None,
            hides_restriction: false,
        }
    }

    fn look_behind(
        &mut self,
        policy: &Policy<'_>,
        decide: impl Fn(&Policy<'_>) -> Option<Verdict>,
    ) -> Option<()> {
        let mut context = policy.context.clone();
        context.mode = Mode::Default;
        let behind = decide(&Policy {
            context: &context,
            rules: policy.rules,
            ceilings: &[],
        })?;
        self.hides_restriction = behind.actions.iter().any(|it| {
            let was_not_judged = matches!(it.cause, Some(Cause::Refused | Cause::Ceiling));
            was_not_judged || (it.rule.is_some() && it.decision != Decision::Allow)
        });
        self.also_needs(behind.disk_query);
        Some(())
    }

    /// Each policy is asked alone. A verdict names one rule an action, so a longer ask rule of the
    /// person's own would hide a policy's.
    fn find_approvers(
        &mut self,
        policies: &Applied,
        under: impl Fn(&[&RuleSet]) -> Option<Verdict>,
    ) -> Option<()> {
        let may_ask = self.verdict.decision == Decision::Ask || self.verdict.disk_query.is_some();
        if !may_ask || policies.guards.is_empty() {
            return Some(());
        }
        let restricts = |it: &Verdict| it.actions.iter().any(|action| action.rule.is_some());
        let all = under(&Vec::from_iter(policies.guarded.iter().map(Arc::as_ref)))?;
        let looked = all.disk_query.is_some();
        if !restricts(&all) && !looked {
            return Some(());
        }
        self.also_needs(all.disk_query);
        for guard in &policies.guards {
            let one = under(&[&guard.rules])?;
            self.approvers
                .extend(restricts(&one).then(|| guard.approvers.clone()));
            self.also_needs(one.disk_query);
        }
        Some(())
    }

    fn note_shadow(&mut self, policies: &Applied, full: Verdict) {
        let deciding = full
            .actions
            .iter()
            .filter(|it| it.decision == full.decision);
        let mut sources = deciding
            .filter(|it| it.rule.is_some())
            .flat_map(|it| &it.source);
        let policy = sources.clone().find_map(|source| match source {
            Source::Policy { name } => Some(name.clone()),
            _ => None,
        });
        self.shadow = Some(Shadow {
            verdict: ShadowVerdict {
                decision: convert::decision_to_proto(full.decision).into(),
                policy: policy.unwrap_or_default(),
            },
            is_by_rule: sources.clone().next().is_some(),
            is_for_approvers: sources
                .any(|source| policies.guards_in_shadow.iter().any(|it| it.has(source))),
        });
        self.also_needs(full.disk_query);
    }

    /// A replay without the tenant's rule must know what that rule hid.
    fn find_own_rules(
        &mut self,
        snapshot: &Snapshot,
        under: impl Fn(&[&RuleSet]) -> Option<Verdict>,
    ) -> Option<()> {
        let has_files = !snapshot.tenant.config().settings.is_empty();
        let may_be_shared = |source: &Source| {
            !is_a_sessions(source) || (has_files && matches!(source, Source::Settings { .. }))
        };
        let mut sources = self.verdict.actions.iter().flat_map(|it| &it.source);
        if !sources.any(may_be_shared) {
            return Some(());
        }
        let own = snapshot.session.lineage().map(|view| &view.rules);
        let own: Vec<_> = own.filter(|rules| !rules.entries().is_empty()).collect();
        let actions = if own.is_empty() {
            Vec::new()
        } else {
            under(&own)?.actions
        };
        let rule = |action: engine::Action| {
            Some(OwnRule {
                list: convert::decision_to_proto(action.decision).into(),
                rule: action.rule?,
                source: action.source.map(convert::source_to_proto),
            })
        };
        let rules = actions.into_iter().filter_map(rule).collect();
        self.own_rules = Some(OwnRules { rules });
        Some(())
    }

    fn also_needs(&mut self, query: Option<DiskQuery>) {
        let Some(query) = query else { return };
        let all = self.verdict.disk_query.get_or_insert_default();
        // The paths are those of the call, whatever the rules.
        all.paths = query.paths;
        for look in query.looks {
            if !all.looks.contains(&look) {
                all.looks.push(look);
            }
        }
    }
}

/// Whether a rule from there belongs to one session, and not to its tenant or the operator.
pub fn is_a_sessions(source: &Source) -> bool {
    !matches!(
        source,
        Source::Config | Source::Tenant | Source::Policy { .. } | Source::Block
    )
}
