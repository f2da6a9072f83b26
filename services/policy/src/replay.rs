//! Decides recorded calls again, under other rules.

use std::sync::Arc;

use serde_json::json;
use skillgate_config::{Applicant, Config, FILE_NAME, Policy};
use skillgate_engine::{
    self as engine, Call, Context, Decision, Disk, Entry, Essentials, RuleSet, Source, ToolFacts,
    Verdict, decide, read_input,
};
use skillgate_proto::policy::v1::{Action, Cause, DecisionRecord, ReplayFacts};
use skillgate_wire::convert;

use crate::{
    checks::judgement::is_a_sessions,
    policies::{Policies, configured_role},
    rules,
};

/// The rules and policies to try. Each session keeps its own rules and grants.
pub struct Candidate {
    rules: RuleSet,
    policies: Policies,
    /// Those that match a member of the input by name.
    by_member: Vec<engine::Rule>,
    /// Has the candidate's program files, and the like.
    blank: Context,
    /// Whether it stands for the rule files of a laptop's sessions too.
    replaces_files: bool,
}

pub enum Outcome {
    Same,
    Changed {
        was: Decision,
        now: Decision,
        /// The rule that decides now, or else the one that did.
        rule: Option<(String, Source)>,
    },
    /// It asks as before, but now of the approvers of this rule's policy.
    ToApprovers(String, Source),
    /// A person's answer, which no rule made.
    NoCheck,
    Inexact(Gap),
}

/// Why a record cannot be replayed exactly.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, thiserror::Error,
)]
#[serde(rename_all = "camelCase")]
pub enum Gap {
    #[error("an earlier release wrote them")]
    Older,
    #[error("they held a secret or a file's contents, or were too long")]
    Masked,
    #[error("a rule reads a part of the input that is not kept")]
    Input,
    #[error("a rule needs to know what a folder held")]
    Disk,
    #[error("the caller had too many groups to keep")]
    Groups,
    #[error("the answer rested on more of the session than is kept")]
    Session,
}

impl Candidate {
    pub fn new(config: &Config, lists: Vec<Vec<Entry>>, policies: Vec<Policy>) -> Self {
        let all = policies.iter().map(|it| &it.rules).chain(&lists).flatten();
        let by_member = all.map(|it| &it.rule).filter(|it| it.reads_other_members());
        let mut blank = Context::new("/");
        blank.programs = config.programs.table.clone();
        blank.inert_variables.clone_from(&config.inert_variables);
        Self {
            by_member: by_member.cloned().collect(),
            rules: RuleSet::of_lists(lists),
            policies: Policies::new(policies),
            blank,
            replaces_files: true,
        }
    }

    /// Leaves each session the rules that it had from a `skillgate.yaml`.
    pub fn beside_files(self) -> Self {
        Self {
            replaces_files: false,
            ..self
        }
    }

    pub fn replay(&self, record: &DecisionRecord) -> Outcome {
        let Some(verdict) = &record.verdict else {
            return Outcome::NoCheck;
        };
        match &record.facts {
            Some(facts) => self
                .compare(record, facts, &verdict.actions)
                .unwrap_or_else(Outcome::Inexact),
            None if verdict.approver.is_empty() && verdict.asked_decision_id.is_empty() => {
                Outcome::Inexact(Gap::Older)
            }
            None => Outcome::NoCheck,
        }
    }

    fn compare(
        &self,
        record: &DecisionRecord,
        facts: &ReplayFacts,
        actions: &[Action],
    ) -> Result<Outcome, Gap> {
        // No rule lifts these.
        let is_final = |action: &Action| {
            matches!(
                action.cause(),
                Cause::Ceiling | Cause::Refused | Cause::Blocked
            ) || source_of(action) == Some(Source::Block)
        };
        if actions.iter().any(is_final) {
            return Ok(Outcome::Same);
        }
        let context = self.context(record, facts);
        let lacks = |rule| Essentials::may_lack(&context, &record.tool, rule);
        match facts {
            ReplayFacts {
                is_partial: true, ..
            } => return Err(Gap::Masked),
            ReplayFacts {
                lacks_groups: true, ..
            } if self.policies.name_groups => return Err(Gap::Groups),
            ReplayFacts {
                has_other_members: true,
                ..
            } if self.by_member.iter().any(lacks) => return Err(Gap::Input),
            _ => {}
        }
        let input = match facts.input_json.as_str() {
            "" => json!({ "command": record.call }),
            text => read_input(text).map_err(|_| Gap::Masked)?,
        };
        let disk = Some(&facts.disk_json).filter(|json| !json.is_empty());
        let disk = disk.map(|json| serde_json::from_str::<Disk>(json));
        let disk = disk.transpose().map_err(|_| Gap::Disk)?;
        let mut call = Call::new(&record.tool, &input);
        call.cwd = Some(facts.call_cwd.as_str()).filter(|cwd| !cwd.is_empty());
        call.resolved_paths = Some(&facts.resolved_paths);
        call.disk = disk.as_ref();
        call.read_only = facts.read_only;
        let under = |rules: &[&RuleSet]| {
            let policy = engine::Policy {
                context: &context,
                rules,
                ceilings: &[],
            };
            Some(decide(&policy, &call))
                .filter(|it| it.disk_query.is_none())
                .ok_or(Gap::Disk)
        };

        let matched = || {
            actions
                .iter()
                .filter_map(|it| entry(it.decision(), it.rule.as_ref()?, source_of(it)?))
        };
        let own: Vec<_> = match &facts.own_rules {
            Some(own) => (own.rules.iter())
                .filter_map(|it| {
                    entry(
                        it.list(),
                        &it.rule,
                        convert::source_from_proto(it.source.clone()?)?,
                    )
                })
                .collect(),
            None => matched().filter(|it| is_a_sessions(&it.source)).collect(),
        };
        // With no gateway, the file that the candidate replaces is among the session's settings.
        let is_replaced = |it: &Entry| {
            self.replaces_files
                && facts.agent_applies_mode
                && matches!(&it.source, Source::Settings { file } if file.ends_with(FILE_NAME))
        };
        let own = RuleSet::new(own.into_iter().filter(|it| !is_replaced(it)));
        let policies = self.policies.applied_to(&Applicant {
            remote: &record.remote,
            groups: &facts.groups,
            role: configured_role(facts.role()),
            agent: &record.agent,
        });
        let mut rules = vec![&self.rules, &own];
        rules.extend(policies.enforced.iter().map(Arc::as_ref));
        let now = under(&rules)?;
        let was = convert::decision_or_deny(facts.judged());
        if now.decision == was {
            let asked_anyone =
                was == Decision::Ask && record.verdict.iter().all(|it| it.approvers.is_empty());
            let asking = now
                .actions
                .iter()
                .filter(|it| asked_anyone && it.decision == was);
            let mut rules = asking.filter_map(|it| it.rule.clone().zip(it.source.clone()));
            let guarded = rules.find(|(_, source)| policies.guards.iter().any(|it| it.has(source)));
            return Ok(guarded.map_or(Outcome::Same, |(rule, source)| {
                Outcome::ToApprovers(rule, source)
            }));
        }
        // The difference is the candidate's only if the rules that matched then give the old answer.
        let then = under(&[&RuleSet::new(matched())])?;
        let guards = |cause| matches!(cause, Cause::Guarded | Cause::OwnRights);
        let guards_again = |it: &engine::Action| {
            matches!(
                it.cause,
                Some(engine::Cause::Guarded | engine::Cause::OwnRights)
            )
        };
        let lost_guard = actions.iter().filter(|it| guards(it.cause())).count()
            > then.actions.iter().filter(|it| guards_again(it)).count();
        let is_loosened = now.decision < was;
        if then.decision != was || (is_loosened && (lost_guard || facts.may_hide_limit)) {
            return Err(Gap::Session);
        }
        let is_shared = |source: &Source| !is_a_sessions(source) || facts.agent_applies_mode;
        Ok(Outcome::Changed {
            was,
            now: now.decision,
            rule: deciding(&now, &then, is_shared).or_else(|| deciding(&then, &now, is_shared)),
        })
    }

    fn context(&self, record: &DecisionRecord, facts: &ReplayFacts) -> Context {
        let mut context = self.blank.clone();
        context.workspace.clone_from(&record.workspace);
        context.cwd.clone_from(match facts.session_cwd.is_empty() {
            true => &record.workspace,
            false => &facts.session_cwd,
        });
        context.home = Some(facts.home.clone()).filter(|home| !home.is_empty());
        context.mode = convert::mode_from_proto(record.mode()).unwrap_or_default();
        context.agent_applies_mode = facts.agent_applies_mode;
        context.allow_reads = facts.allow_reads;
        context.workspace_is_repository = facts.repository;
        context.case_insensitive_paths = facts.case_insensitive;
        context.filters_searches = facts.filters_searches;
        context.started_at = Some(facts.started_at).filter(|at| *at > 0);
        context
            .additional_directories
            .clone_from(&facts.additional_directories);
        if let Ok(kind) = facts.tool_kind.parse() {
            let declared = ToolFacts {
                kind: Some(kind),
                read_only: facts.read_only,
            };
            context.tools.insert(record.tool.clone(), declared);
        }
        context
    }
}

fn source_of(action: &Action) -> Option<Source> {
    convert::source_from_proto(action.source.clone()?)
}

fn entry(list: skillgate_proto::policy::v1::Decision, rule: &str, source: Source) -> Option<Entry> {
    Some(Entry {
        decision: convert::decision_from_proto(list)?,
        rule: rules::compile(rule).ok()?,
        source,
    })
}

/// The rule that gives `verdict` its decision, on an action that `other` judges differently.
fn deciding(
    verdict: &Verdict,
    other: &Verdict,
    is_shared: impl Fn(&Source) -> bool,
) -> Option<(String, Source)> {
    let is_alike = |action: &engine::Action| {
        (other.actions.iter()).any(|it| (&it.text, it.decision) == (&action.text, action.decision))
    };
    let differing = verdict
        .actions
        .iter()
        .filter(|it| it.decision == verdict.decision && !is_alike(it));
    let mut rules = differing.filter_map(|it| it.rule.clone().zip(it.source.clone()));
    rules.find(|(_, source)| is_shared(source))
}
