//! Judges one fact against the rules, the ceilings and the mode.

use std::cmp::Reverse;

use crate::facts::{Command, Fact, Kinds, Need, Subject};
use crate::path::{Protected, is_in_any, protections};
use crate::rule::Scene;
use crate::wildcard::Fit;
use crate::{Call, Decision, Entry, Mode, Policy, Rule, Source, ToolKind};

/// Why a fact gets its decision.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Cause<'p> {
    /// A rule of any list matches.
    Rule(&'p Entry),
    /// A deny or ask rule might match.
    Might(&'p Entry),
    /// It is allowed without a rule; the text says why.
    Free(&'static str),
    /// Nothing covers it. `withheld` would, outside auto mode.
    Uncovered {
        withheld: Option<&'p Entry>,
        protected: bool,
    },
    /// Nothing covers it, and it would count as read-only if this rule did not restrict what it can search.
    Searches(&'p Entry),
    OutsideCeiling(&'p Source),
    PlanForbidsWrites,
    PlanNeedsReadOnly,
}

impl Cause<'_> {
    /// The decision before dont-ask mode turns asks into denies.
    pub fn decision(&self) -> Decision {
        match self {
            Self::Rule(entry) => entry.decision,
            Self::Free(_) => Decision::Allow,
            Self::Might(_) | Self::Uncovered { .. } | Self::Searches(_) | Self::PlanNeedsReadOnly => Decision::Ask,
            Self::OutsideCeiling(_) | Self::PlanForbidsWrites => Decision::Deny,
        }
    }
}

pub(crate) struct Ruling<'p> {
    pub cause: Cause<'p>,
    pub might_be_denied: bool,
}

/// Keeps the more specific of two matching rules, so that which is named does not depend on their order.
fn prefer<'p>(best: &mut Option<&'p Entry>, entry: &'p Entry) {
    let rank = |entry: &'p Entry| {
        (Reverse(entry.decision), Reverse(entry.rule.text().len()), entry.rule.text(), &entry.source)
    };
    if best.is_none_or(|best| rank(entry) < rank(best)) {
        *best = Some(entry);
    }
}

fn written(fact: &Fact) -> Option<&[u8]> {
    match &fact.subject {
        Subject::File { access, path, .. } if access.writes() => Some(path),
        _ => None,
    }
}

pub(crate) struct Judge<'p, 's> {
    pub policy: Policy<'p>,
    pub call: &'s Call<'s>,
    pub scene: &'s Scene<'s>,
}

impl<'p> Judge<'p, '_> {
    pub fn rulings(&self) -> Vec<Ruling<'p>> {
        self.scene.facts.list.iter().enumerate().map(|(index, fact)| self.ruling(index, fact)).collect()
    }

    /// Whether one of `rules`, as an allow rule, would be enough for a fact that nothing restricts.
    pub fn would_accept(&self, rules: &[Rule], index: usize) -> bool {
        let protected = self.scene.facts.list.get(index).map(|fact| self.protections(fact)).unwrap_or_default();
        rules.iter().any(|rule| self.accepts(rule, index, &protected))
    }

    fn accepts(&self, rule: &Rule, index: usize, protected: &[Protected]) -> bool {
        rule.covers(self.scene, index) && protected.iter().all(|path| rule.spells(self.scene, path))
    }

    /// The protected paths that a rule has to spell out to cover a fact.
    fn protections(&self, fact: &Fact) -> Vec<Protected> {
        let context = self.policy.context;
        written(fact).filter(|_| context.mode != Mode::Yolo).map(|path| protections(context, path)).unwrap_or_default()
    }

    fn ruling(&self, index: usize, fact: &Fact) -> Ruling<'p> {
        let (mut matched, mut possible) = (None, None);
        for set in self.policy.rules {
            set.visit_restricting(self.scene, fact, |entry| {
                match entry.rule.restricts(self.scene, index, entry.decision == Decision::Deny) {
                    Fit::Yes => prefer(&mut matched, entry),
                    Fit::Might => prefer(&mut possible, entry),
                    Fit::No => {}
                }
            });
        }
        let denies = |entry: &&Entry| entry.decision == Decision::Deny;
        let cause = (matched.filter(denies).map(Cause::Rule))
            .or_else(|| self.forbidden(index, fact))
            .or(matched.map(Cause::Rule))
            .or(possible.map(Cause::Might))
            .unwrap_or_else(|| self.coverage(index, fact));
        Ruling { cause, might_be_denied: matched.iter().chain(&possible).any(denies) }
    }

    /// What no allow rule and no approval can lift.
    fn forbidden(&self, index: usize, fact: &Fact) -> Option<Cause<'p>> {
        if fact.need != Need::Rule {
            return None;
        }
        if let Some(ceiling) = self.policy.ceilings.iter().find(|ceiling| !ceiling.admits(self.scene, self.call, index))
        {
            return Some(Cause::OutsideCeiling(ceiling.source()));
        }
        let writes = match &fact.subject {
            Subject::File { access, .. } => access.writes(),
            Subject::Undetermined { reach, .. } => *reach == Kinds::WRITE,
            _ => false,
        };
        (writes && self.policy.context.mode == Mode::Plan).then_some(Cause::PlanForbidsWrites)
    }

    fn coverage(&self, index: usize, fact: &Fact) -> Cause<'p> {
        let (context, scene) = (self.policy.context, self.scene);
        if fact.need != Need::Rule {
            return Cause::Free("needs no rule");
        }
        if context.mode == Mode::Plan && !self.suits_plan(&fact.subject) {
            return Cause::PlanNeedsReadOnly;
        }
        let protected = self.protections(fact);
        let (mut covering, mut withheld) = (None, None);
        for set in self.policy.rules {
            set.visit_allowing(scene, index, |entry| {
                let answers_for_user = matches!(entry.source, Source::Skill { .. }) && scene.tool.questions_user();
                let rule = &entry.rule;
                if !answers_for_user && self.accepts(rule, index, &protected) {
                    prefer(
                        if context.mode == Mode::Auto && rule.is_broad() { &mut withheld } else { &mut covering },
                        entry,
                    );
                }
            });
        }
        let edits_freely = matches!(context.mode, Mode::AutoEdit | Mode::Auto) && protected.is_empty();
        match covering {
            Some(entry) => Cause::Rule(entry),
            None if context.allow_reads && self.only_reads(&fact.subject) => Cause::Free("read-only"),
            None if edits_freely && written(fact).is_some_and(|path| scene.facts.anchors.is_inside(path)) => {
                Cause::Free("a write inside the workspace, which this mode allows")
            }
            None if context.mode == Mode::Yolo => Cause::Free("allowed in yolo mode"),
            None => {
                let reader = scene.facts.command(index).filter(|_| context.allow_reads && withheld.is_none());
                let searches = reader.and_then(|command| self.restriction_in_reach(command)).map(Cause::Searches);
                searches.unwrap_or(Cause::Uncovered { withheld, protected: !protected.is_empty() })
            }
        }
    }

    fn suits_plan(&self, subject: &Subject) -> bool {
        match subject {
            Subject::Command(command) => self.is_provably_read_only(command),
            Subject::Undetermined { .. } => false,
            Subject::Tool => self.scene.tool.is_read_only(),
            _ => true,
        }
    }

    fn only_reads(&self, subject: &Subject) -> bool {
        match subject {
            Subject::Command(command) => self.is_provably_read_only(command),
            Subject::File { access: ToolKind::Read | ToolKind::Search | ToolKind::List, path, .. } => {
                self.scene.facts.anchors.is_inside(path) || is_in_any(path, &self.policy.context.skill_directories)
            }
            Subject::Tool => self.scene.tool.stays_in_conversation(),
            _ => false,
        }
    }

    fn is_provably_read_only(&self, command: &Command) -> bool {
        !self.scene.facts.reads_outside && command.read_only.is_some() && self.restriction_in_reach(command).is_none()
    }

    /// A deny or ask rule on something in the folders that an otherwise read-only command searches.
    fn restriction_in_reach(&self, command: &Command) -> Option<&'p Entry> {
        command.read_only.iter().flatten().find_map(|searched| {
            let mut found = None;
            for set in self.policy.rules {
                set.visit_restricting_paths(|entry| {
                    if entry.rule.restricts_below(self.scene.facts, searched) {
                        prefer(&mut found, entry);
                    }
                });
            }
            found
        })
    }
}
