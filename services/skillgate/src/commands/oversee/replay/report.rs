//! What a replay found. JSON is printed as it comes, so that memory does not grow with the log.

use std::{cmp::Reverse, collections::BTreeMap, io};

use serde_json::json;
use skillgate_api::{present, rfc3339};
use skillgate_engine::{Decision, Source};
use skillgate_policy::replay::{Candidate, Gap, Outcome};
use skillgate_proto::policy::v1::{DecisionRecord, ListDecisionsResponse};
use skillgate_text::hidden::json_line;

use crate::{
    commands::oversee::{decisions::seconds, local_time},
    terminal,
    terminal::{DIM, STRONG, count, visible},
};

const EXAMPLES: usize = 3;
const EXAMPLE_CHARACTERS: usize = 100;
/// The people of one group that are told apart.
const COUNTED_SUBJECTS: usize = 1_000;

#[derive(Default)]
pub struct Report {
    is_json: bool,
    unchanged: usize,
    changed: usize,
    inexact: BTreeMap<Gap, usize>,
    groups: BTreeMap<Change, Group>,
    to_approvers: BTreeMap<Change, Group>,
    complete_since: Option<String>,
}

/// The rule and its source, and the decision before and after.
type Change = (Option<(String, Source)>, Decision, Decision);

#[derive(Default)]
struct Group {
    calls: usize,
    subjects: std::collections::BTreeSet<String>,
    examples: Vec<String>,
}

impl Report {
    pub fn new(is_json: bool) -> Self {
        Self {
            is_json,
            ..Self::default()
        }
    }

    pub fn add(&mut self, candidate: &Candidate, page: ListDecisionsResponse) -> io::Result<()> {
        self.complete_since = page.complete_since.and_then(rfc3339);
        let mut text = String::new();
        for record in page.decisions {
            match candidate.replay(&record) {
                Outcome::NoCheck => {}
                Outcome::Same => self.unchanged += 1,
                Outcome::ToApprovers(rule, source) => {
                    self.unchanged += 1;
                    let change = (Some((rule, source)), Decision::Ask, Decision::Ask);
                    self.to_approvers.entry(change).or_default().add(record);
                }
                Outcome::Inexact(gap) => *self.inexact.entry(gap).or_default() += 1,
                Outcome::Changed { was, now, rule } => {
                    let change = (rule, was, now);
                    if self.is_json {
                        text += if self.changed == 0 {
                            r#"{"changed":["#
                        } else {
                            ","
                        };
                        text += &json_line(&described(&record, &change))?;
                    }
                    self.changed += 1;
                    self.groups.entry(change).or_default().add(record);
                }
            }
        }
        terminal::print(&text)
    }

    pub fn finish(self, since: &str) -> io::Result<()> {
        let mut groups = Vec::from_iter(&self.groups);
        groups.sort_by_key(|(_, group)| Reverse(group.calls));
        let inexact: usize = self.inexact.values().sum();
        let replayed = self.unchanged + self.changed;
        if self.is_json {
            let counted = |((rule, was, now), group): (&Change, &Group)| {
                let (rule, source) = rule.clone().unzip();
                json!({ "rule": rule, "source": source, "was": was, "now": now, "calls": group.calls, "subjects": group.subjects.len() })
            };
            let rest = json_line(&json!({
                "byRule": Vec::from_iter(groups.into_iter().map(counted)),
                "toApprovers": Vec::from_iter(self.to_approvers.iter().map(counted)),
                "replayed": replayed,
                "inexact": inexact,
                "inexactBecause": self.inexact,
                "completeSince": self.complete_since,
            }))?;
            let start = if self.changed == 0 {
                r#"{"changed":["#
            } else {
                ""
            };
            return terminal::print(&format!("{start}],{}", rest.trim_start_matches('{')));
        }
        let mut text = String::new();
        for ((rule, was, now), group) in groups.into_iter().chain(&self.to_approvers) {
            let now = if was == now {
                "approvers".to_owned()
            } else {
                now.to_string()
            };
            let rule = match rule {
                Some((rule, source)) => visible(&format!("{rule}, of {source}")),
                None => "no rule".to_owned(),
            };
            let people = count(group.subjects.len(), "subject");
            text += &format!(
                "{:7}  {was} → {now}  {STRONG}{rule}{STRONG:#}  {DIM}{people}{DIM:#}\n",
                group.calls
            );
            text.extend(
                group
                    .examples
                    .iter()
                    .map(|it| format!("         {DIM}{}{DIM:#}\n", visible(it))),
            );
        }
        text += &format!(
            "{} of {} since {} would change\n",
            self.changed,
            count(replayed, "call"),
            local_time(since)
        );
        let moved: usize = self.to_approvers.values().map(|group| group.calls).sum();
        if moved > 0 {
            text += &format!("{moved} more would still ask, but of approvers\n");
        }
        if inexact > 0 {
            text += &format!("{inexact} more could not be replayed exactly:\n");
            text.extend(
                self.inexact
                    .iter()
                    .map(|(gap, calls)| format!("{calls:7}  {gap}\n")),
            );
        }
        if let Some(start) = self
            .complete_since
            .filter(|start| seconds(start) > seconds(since))
        {
            text += &format!("the log is complete only since {}\n", local_time(&start));
        }
        terminal::print(&text)
    }
}

impl Group {
    fn add(&mut self, record: DecisionRecord) {
        self.calls += 1;
        if self.subjects.len() < COUNTED_SUBJECTS {
            self.subjects.insert(record.subject);
        }
        if self.examples.len() < EXAMPLES {
            let example = record.call.chars().take(EXAMPLE_CHARACTERS).collect();
            self.examples
                .extend(Some(example).filter(|it| !self.examples.contains(it)));
        }
    }
}

fn described(record: &DecisionRecord, (rule, was, now): &Change) -> serde_json::Value {
    let (rule, source) = rule.clone().unzip();
    json!({
        "call": record.call,
        "was": was,
        "now": now,
        "rule": rule,
        "source": source,
        "tool": record.tool,
        "subject": record.subject,
        "remote": present(record.remote.clone()),
        "decidedAt": record.decided_at.and_then(rfc3339),
        "decisionId": record.verdict.as_ref().map(|it| &it.decision_id),
    })
}
