//! Judges one fact against the rules, the ceilings and the mode.

use std::cmp::Reverse;

use crate::{
    Call, Cause, Decision, Effect, Entry, Mode, Policy, Rule, Source,
    facts::{Command, Fact, Kinds, Need, Subject},
    folders::{Evidence, Finding, Folders},
    guard::{Guard, GuardKind, guards},
    mask::SealedEntry,
    rule::CallView,
    wildcard::Fit,
};

/// Why a fact gets its decision, with the rule or the evidence behind that.
#[derive(Clone, Copy)]
pub enum Grounds<'a> {
    /// A rule of any list matches.
    Rule(&'a Entry),
    /// A deny or ask rule might match.
    Might(&'a Entry),
    /// A deny or ask rule restricts something in the folder, or among the glob's matches.
    Reaches(&'a Entry, Evidence<'a>),
    /// It is allowed without a rule; the text says why.
    Free(&'static str),
    /// No rule covers it. `withheld` is a rule that would, outside auto mode.
    Uncovered {
        withheld: Option<&'a Entry>,
        guard: Option<GuardKind>,
    },
    OutsideCeiling(&'a Source),
    PlanForbidsWrites,
    PlanNeedsReadOnly,
}

impl Grounds<'_> {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Rule(_) => Cause::Rule,
            Self::Might(_) => Cause::MightMatch,
            Self::Reaches(..) => Cause::Reaches,
            Self::Free(_) => Cause::NeedsNoRule,
            Self::Uncovered {
                guard: Some(guard), ..
            } if guard.is_about_rights() => Cause::OwnRights,
            Self::Uncovered { guard: Some(_), .. } => Cause::Guarded,
            Self::Uncovered {
                withheld: Some(_), ..
            } => Cause::Withheld,
            Self::Uncovered { .. } => Cause::Uncovered,
            Self::OutsideCeiling(_) => Cause::Ceiling,
            Self::PlanForbidsWrites | Self::PlanNeedsReadOnly => Cause::PlanMode,
        }
    }

    /// The decision before dont-ask mode turns asks into denies.
    pub fn decision(&self) -> Decision {
        match self {
            Self::Rule(entry) => entry.decision,
            Self::Free(_) => Decision::Allow,
            Self::Might(_)
            | Self::Reaches(..)
            | Self::Uncovered { .. }
            | Self::PlanNeedsReadOnly => Decision::Ask,
            Self::OutsideCeiling(_) | Self::PlanForbidsWrites => Decision::Deny,
        }
    }
}

pub struct Ruling<'a> {
    pub grounds: Grounds<'a>,
    pub might_be_denied: bool,
}

/// Keeps the stricter rule, then the longer, so that the reported rule does not depend on order.
pub fn prefer<'a>(best: &mut Option<&'a Entry>, entry: &'a Entry) {
    let rank = |entry: &'a Entry| {
        (
            Reverse(entry.decision),
            Reverse(entry.rule.text().len()),
            entry.rule.text(),
            &entry.source,
        )
    };
    if best.is_none_or(|best| rank(entry) < rank(best)) {
        *best = Some(entry);
    }
}

pub struct Judge<'a> {
    pub policy: Policy<'a>,
    pub call: &'a Call<'a>,
    pub scene: &'a CallView<'a>,
    pub folders: Folders<'a>,
    /// The sealed rules whose secrets the call holds.
    opened: Vec<&'a Entry>,
}

impl<'a> Judge<'a> {
    pub fn new(policy: Policy<'a>, call: &'a Call<'a>, scene: &'a CallView<'a>) -> Self {
        let sealed = policy.rules.iter().flat_map(|set| set.sealed());
        Self {
            policy,
            call,
            scene,
            folders: Folders::new(scene.facts, policy.rules),
            opened: SealedEntry::opened_by(call, sealed, &policy.context.programs),
        }
    }

    pub fn rulings(&self) -> Vec<Ruling<'a>> {
        let mut is_denied = false;
        let ruling = |(index, fact)| {
            let ruling = self.ruling(index, fact, is_denied);
            is_denied |= ruling.grounds.decision() == Decision::Deny;
            ruling
        };
        self.scene
            .facts
            .list
            .iter()
            .enumerate()
            .map(ruling)
            .collect()
    }

    /// Whether `rules`, as further allow rules, would be enough for a fact that nothing restricts.
    pub fn would_accept(&self, rules: &[Rule], index: usize) -> bool {
        self.scene.facts.list.get(index).is_some_and(|fact| {
            let guards = guards(self.scene, fact);
            rules
                .iter()
                .any(|rule| self.accepts(rule, index, fact, &guards, rules))
        })
    }

    fn accepts(
        &self,
        rule: &Rule,
        index: usize,
        fact: &Fact,
        guards: &[Guard],
        further: &[Rule],
    ) -> bool {
        let scene = self.scene;
        let reads_allowed_files = |command: &Command| {
            rule.covers_but_for_files(scene, command)
                && command
                    .analysis
                    .outside
                    .iter()
                    .all(|path| self.allows_reading(path, further))
        };
        let covers = |index| {
            rule.covers(scene, index) || scene.facts.command(index).is_some_and(reads_allowed_files)
        };
        (covers(index) || fact.owner.is_some_and(covers))
            && guards.iter().all(|guard| rule.spells(scene, guard))
    }

    /// Whether an allow rule such as `Read(~/notes/**)` covers the path.
    pub fn allows_reading(&self, path: &[u8], further: &[Rule]) -> bool {
        let anchors = &self.scene.facts.anchors;
        let mut allows = further
            .iter()
            .any(|rule| rule.covers_reading(anchors, path));
        for set in self.policy.rules {
            set.visit_allowing_path(anchors, path, |entry| {
                allows |= entry.rule.covers_reading(anchors, path)
            });
        }
        allows
    }

    /// Skips folder scans and operand guards once the call is denied.
    fn ruling(&self, index: usize, fact: &Fact, is_denied: bool) -> Ruling<'a> {
        let finding = match &fact.subject {
            Subject::File(file) if !is_denied => self.folders.examine(file),
            _ => Finding::Unseen,
        };
        let is_settled = matches!(
            finding,
            Finding::Clear | Finding::Reaches(_, Evidence::Found(_))
        );
        let mut matched = None;
        let mut possible = None;
        for set in self.policy.rules {
            set.visit_restricting(self.scene, fact, |entry| {
                // The index may offer a rule twice.
                if matched.is_some_and(|matched: &Entry| std::ptr::eq(matched, entry)) {
                    return;
                }
                match entry
                    .rule
                    .restricts(self.scene, index, entry.decision == Decision::Deny)
                {
                    Fit::Yes => prefer(&mut matched, entry),
                    Fit::Might
                        if is_settled && entry.rule.path_pattern().is_some() && is_glob(fact) => {}
                    Fit::Might => prefer(&mut possible, entry),
                    Fit::No => {}
                }
            });
        }
        let reached = match finding {
            Finding::Reaches(entry, evidence) => Some((entry, evidence)),
            _ => None,
        };
        let denies = |entry: &&Entry| entry.decision == Decision::Deny;
        let grounds = (matched.filter(denies).map(Grounds::Rule))
            .or_else(|| self.forbidden(index, fact))
            .or(matched.map(Grounds::Rule))
            .or(possible.map(Grounds::Might))
            .or(reached.map(|(entry, evidence)| Grounds::Reaches(entry, evidence)))
            .or((is_denied && fact.need == Need::Unlisted)
                .then_some(Grounds::Free("needs no rule")))
            .unwrap_or_else(|| self.coverage(index, fact));
        let mut restricting = [matched, possible, reached.map(|(entry, _)| entry)]
            .into_iter()
            .flatten();
        Ruling {
            grounds,
            might_be_denied: restricting.any(|entry| denies(&entry)),
        }
    }

    /// What no allow rule and no approval can lift.
    fn forbidden(&self, index: usize, fact: &Fact) -> Option<Grounds<'a>> {
        if fact.need != Need::Rule {
            return None;
        }
        if let Some(ceiling) = self
            .policy
            .ceilings
            .iter()
            .find(|ceiling| !ceiling.admits(self.scene, self.call, index))
        {
            return Some(Grounds::OutsideCeiling(ceiling.source()));
        }
        (writes(&fact.subject) && self.policy.context.applies(Mode::Plan))
            .then_some(Grounds::PlanForbidsWrites)
    }

    fn coverage(&self, index: usize, fact: &Fact) -> Grounds<'a> {
        let context = self.policy.context;
        let scene = self.scene;
        let guards = guards(scene, fact);
        if fact.need != Need::Rule && guards.is_empty() {
            return Grounds::Free("needs no rule");
        }
        let is_beyond_plan = context.mode == Mode::Plan
            && (!self.suits_plan(&fact.subject)
                || (context.agent_applies_mode && writes(&fact.subject)));
        let kinds = || guards.iter().map(|guard| guard.kind);
        let about_rights = kinds().find(|kind| kind.is_about_rights());
        // Where no person approves skills, the agent could write itself one that names anything.
        let is_beyond_skills =
            scene.tool.questions_user() || (context.agent_applies_mode && about_rights.is_some());
        let mut covering = None;
        let mut withheld = None;
        let mut consider = |entry: &'a Entry| {
            let answers_for_user = matches!(entry.source, Source::Skill { .. }) && is_beyond_skills;
            let rule = &entry.rule;
            // A `ReadOnly(…)` match proves the command read-only, as plan mode requires.
            if !answers_for_user
                && (!is_beyond_plan || rule.is_read_only())
                && self.accepts(rule, index, fact, &guards, &[])
            {
                let is_withheld =
                    context.mode == Mode::Auto && rule.is_broad_with(&context.programs);
                prefer(
                    if is_withheld {
                        &mut withheld
                    } else {
                        &mut covering
                    },
                    entry,
                );
            }
        };
        for set in self.policy.rules {
            [index]
                .into_iter()
                .chain(fact.owner)
                .for_each(|index| set.visit_allowing(scene, index, &mut consider));
        }
        self.opened.iter().copied().for_each(consider);
        let guard = about_rights.or(kinds().next());
        match covering {
            Some(entry) => Grounds::Rule(entry),
            None if is_beyond_plan && about_rights.is_none() => Grounds::PlanNeedsReadOnly,
            None => {
                let free = match guard {
                    None => self.why_free(&fact.subject, withheld.is_some()),
                    Some(_) => None,
                };
                free.map_or(Grounds::Uncovered { withheld, guard }, Grounds::Free)
            }
        }
    }

    /// Why something that no rule covers is allowed all the same.
    fn why_free(&self, subject: &Subject, is_withheld: bool) -> Option<&'static str> {
        let context = self.policy.context;
        let facts = self.scene.facts;
        let edits_freely = context.applies(Mode::AutoEdit) || context.applies(Mode::Auto);
        let free = match subject {
            Subject::Command(command)
                if context.allow_reads && self.is_confined(command, Effect::Reads) =>
            {
                Some("read-only")
            }
            Subject::Command(command) => {
                // In auto mode, an edit that matches a withheld rule still asks.
                let edits =
                    edits_freely && command.analysis.effect == Effect::Edits && !is_withheld;
                (edits && self.is_confined(command, Effect::Edits))
                    .then_some("an edit inside the workspace, which this mode allows")
            }
            Subject::File(file) if facts.anchors.is_inside(&file.path) => {
                match file.access.writes() {
                    true => edits_freely
                        .then_some("a write inside the workspace, which this mode allows"),
                    false => context.allow_reads.then_some("read-only"),
                }
            }
            Subject::File(file) if context.allow_reads => {
                facts.why_free(&file.path, file.on_disk, file.access.writes())
            }
            Subject::Tool => (context.allow_reads && self.scene.tool.only_looks(self.scene.input))
                .then_some("read-only"),
            _ => None,
        };
        free.or(context
            .applies(Mode::Yolo)
            .then_some("allowed in yolo mode"))
    }

    fn suits_plan(&self, subject: &Subject) -> bool {
        match subject {
            Subject::Command(command) => self.is_confined(command, Effect::Reads),
            Subject::Undetermined { .. } => false,
            Subject::Tool => {
                self.scene.tool.is_read_only() || self.scene.tool.only_looks(self.scene.input)
            }
            _ => true,
        }
    }

    fn is_confined(&self, command: &Command, effect: Effect) -> bool {
        command.is_confined() && self.scene.facts.does_at_most(command, effect)
    }
}

fn is_glob(fact: &Fact) -> bool {
    matches!(&fact.subject, Subject::File(file) if crate::text::has_unknown(&file.path))
}

fn writes(subject: &Subject) -> bool {
    match subject {
        Subject::File(file) => file.access.writes(),
        Subject::Undetermined { reach, .. } => *reach == Kinds::WRITE,
        _ => false,
    }
}
