use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};
use skillgate_config::{Applicant, Role};
use skillgate_disk::Observer;
use skillgate_engine::{Call, Decision, Mode, Policy, RuleSet, Source, Verdict, decide, remote};

use crate::{
    commands::{Result, offline},
    explanation::explain,
    terminal::{BAD, visible},
};

/// A misspelt field is an error: a case that lost its `deny` list could pass for the wrong reason.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct Case {
    id: Option<Value>,
    why: Option<String>,
    allow: Option<Vec<String>>,
    ask: Option<Vec<String>>,
    deny: Option<Vec<String>>,
    skill_allow: Option<Vec<String>>,
    mode: Option<Mode>,
    allow_reads: Option<bool>,
    remote: Option<String>,
    groups: Option<Vec<String>>,
    role: Option<String>,
    agent: Option<String>,
    tool: String,
    input: Map<String, Value>,
    resolved_paths: Option<BTreeMap<String, String>>,
    expect: Expected,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "`expect` must be \"allow\", \"ask\" or \"deny\", or a list of them"
)]
enum Expected {
    One(Decision),
    AnyOf(Vec<Decision>),
}

impl Case {
    pub fn parse(line: &str) -> Result<Self> {
        // serde's "line 1" would contradict the line number in the file.
        let case: Self = serde_json::from_str(line)
            .map_err(|error| error.to_string().replace(" at line 1 ", " at "))?;
        if case.expected().is_empty() {
            return Err("`expect` is empty".into());
        }
        Ok(case)
    }

    /// Decides the case on top of what all cases share, and returns the report if it fails.
    pub fn run(&self, run: &super::Run, place: &str) -> Result<Option<String>> {
        let skill = Source::Skill {
            name: "under-test".to_owned(),
        };
        let mut entries = Vec::new();
        for (texts, decision, source) in [
            (&self.allow, Decision::Allow, &Source::Session),
            (&self.ask, Decision::Ask, &Source::Session),
            (&self.deny, Decision::Deny, &Source::Session),
            (&self.skill_allow, Decision::Allow, &skill),
        ] {
            let texts = texts.as_deref().unwrap_or_default();
            entries.extend(offline::compile(texts, decision, source, place)?);
        }
        let applicant = Applicant {
            remote: &remote::normalize(self.remote.as_deref().unwrap_or_default()),
            groups: self.groups.as_deref().unwrap_or_default(),
            role: self.role.as_deref().map_or(Ok(Role::User), str::parse)?,
            agent: self.agent.as_deref().unwrap_or_default(),
        };
        let fitting = run.policies.iter().filter(|it| it.when.fits(&applicant));
        let lists = [entries]
            .into_iter()
            .chain(fitting.map(|policy| policy.rules.clone()));
        let mut context = run.context.clone();
        context.mode = self.mode.unwrap_or(run.context.mode);
        context.allow_reads = self.allow_reads.unwrap_or(run.context.allow_reads);
        let input = Value::Object(self.input.clone());
        let mut call = Call::new(&self.tool, &input);
        call.resolved_paths = self.resolved_paths.as_ref();

        let own = RuleSet::of_lists(lists);
        let ceiling = run.ceiling.as_ref();
        let policy = Policy {
            context: &context,
            rules: &[&run.rules, &own],
            ceilings: ceiling.as_slice(),
        };
        let verdict = if run.has_disk {
            Observer::new(&context).decide(&policy, &call)
        } else {
            decide(&policy, &call)
        };
        Ok((!self.expected().contains(&verdict.decision))
            .then(|| self.report(&call, &verdict, place)))
    }

    fn expected(&self) -> &[Decision] {
        match &self.expect {
            Expected::One(decision) => std::slice::from_ref(decision),
            Expected::AnyOf(decisions) => decisions,
        }
    }

    fn report(&self, call: &Call<'_>, verdict: &Verdict, place: &str) -> String {
        let name = self.id.as_ref().map(|id| {
            id.as_str()
                .map_or_else(|| format!("{id}: "), |id| format!("{id}: "))
        });
        let expected: Vec<_> = self.expected().iter().map(ToString::to_string).collect();
        let heading = format!(
            "{place}{}expected {}, got {}",
            name.unwrap_or_default(),
            expected.join(" or "),
            verdict.decision
        );
        let mut report = format!("{BAD}FAIL{BAD:#} {}\n", visible(&heading));
        report.extend(
            self.why
                .iter()
                .map(|why| format!("  why:  {}\n", visible(why))),
        );
        report.push_str(&format!(
            "  call: {}\n",
            visible(&format!("{} {}", call.tool, call.input))
        ));
        report.extend(
            explain(verdict, false)
                .lines()
                .filter(|line| !line.is_empty())
                .map(|line| format!("  {line}\n")),
        );
        report + "\n"
    }
}
