//! A program file's examples, which are its tests.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::{Effect, Programs, compile::CompileError};
use crate::{
    Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source, decide,
    facts::Subject,
    input,
    mask::Line,
    path::below,
    text::{base_name, show, tail},
    tools::Tool,
};

const FOLDER: &str = "/example/app";

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Examples {
    reads: Vec<String>,
    reads_elsewhere: Vec<String>,
    edits: Vec<String>,
    changes: Vec<String>,
    builds: Vec<String>,
    destroys: Vec<String>,
    publishes: Vec<String>,
    runs: Vec<String>,
    prints_credential: Vec<String>,
    changes_rights: Vec<String>,
    files: BTreeMap<String, String>,
    starts: BTreeMap<String, String>,
    same: Vec<Vec<String>>,
    masks: BTreeMap<String, String>,
}

/// What the table says of the first command of a line.
#[derive(Debug, Default)]
pub struct Description {
    pub effect: Effect,
    /// Whether its options are all understood and its files are all in the workspace.
    pub confined: bool,
    /// The absolute paths that deny and ask rules see.
    pub reads: BTreeSet<String>,
    pub writes: BTreeSet<String>,
    pub starts: Vec<String>,
}

/// Describes a command line, to test a program file against its examples or against the real
/// program.
pub fn describe(context: &Context, line: &str) -> Description {
    let input = json!({ "command": line });
    let mut description = Description::default();
    let call = Call::new("Bash", &input);
    let Ok(facts) = input::facts(context, &Tool::new(context, call.tool, false), &call) else {
        return description;
    };
    let mut commands = (0..facts.len()).filter_map(|at| facts.command(at));
    if let Some(first) = commands.next() {
        description.effect = first.analysis.effect;
        description.confined = first.is_confined();
    }
    description.starts = commands.map(|command| command.text()).collect();
    for fact in &facts.list {
        if let Subject::File(file) = &fact.subject {
            let paths = if file.access.writes() {
                &mut description.writes
            } else {
                &mut description.reads
            };
            paths.insert(show(&file.path));
        }
    }
    description
}

fn relative(path: &str) -> String {
    match below(path.as_bytes(), FOLDER.as_bytes()) {
        Some(b"") => ".".to_owned(),
        Some(rest) => show(tail(rest, 1)),
        None => path.to_owned(),
    }
}

impl Examples {
    pub fn check(&self, name: &str, programs: &Programs) -> Result<(), CompileError> {
        let mut context = Context::new(FOLDER);
        context.programs = programs.clone();
        context.home = Some("/example/home".to_owned());
        let failure = self
            .wrong_effect(&context)
            .or_else(|| self.wrong_words(&context))
            .or_else(|| self.not_same(&context))
            .or_else(|| self.wrong_mask(programs));
        failure.map_or(Ok(()), |(line, mut message)| {
            let program = line.split_whitespace().next().unwrap_or_default();
            if !programs.knows(base_name(program.as_bytes())) {
                message =
                    format!("it runs `{program}`, but by its name this file describes `{name}`");
            }
            Err(CompileError::new(
                line,
                format!("the example `{line}` does not hold: {message}"),
            )
            .under("examples"))
        })
    }

    fn wrong_effect(&self, context: &Context) -> Option<(&str, String)> {
        let by_effect = [
            (Effect::Reads, &self.reads),
            (Effect::ReadsElsewhere, &self.reads_elsewhere),
            (Effect::Edits, &self.edits),
            (Effect::Changes, &self.changes),
            (Effect::Builds, &self.builds),
            (Effect::Destroys, &self.destroys),
            (Effect::Publishes, &self.publishes),
            (Effect::Runs, &self.runs),
            (Effect::PrintsCredential, &self.prints_credential),
            (Effect::ChangesRights, &self.changes_rights),
        ];
        let mut examples = by_effect
            .into_iter()
            .flat_map(|(effect, lines)| lines.iter().map(move |line| (effect, line)));
        examples.find_map(|(effect, line)| {
            let found = describe(context, line);
            let message = if found.effect != effect {
                format!("its effect is `{}`", found.effect)
            } else if effect <= Effect::Edits && !found.confined {
                "it has an unlisted option, an operand too many, unknown text or a path outside \
                 its folder"
                    .to_owned()
            } else {
                return None;
            };
            Some((line.as_str(), message))
        })
    }

    fn wrong_words(&self, context: &Context) -> Option<(&str, String)> {
        let wrong_files = self.files.iter().find_map(|(line, expected)| {
            let Description { reads, writes, .. } = describe(context, line);
            let reads = reads.iter().map(|path| format!("read {}", relative(path)));
            let found: BTreeSet<_> = reads
                .chain(
                    writes
                        .iter()
                        .map(|path| format!("write {}", relative(path))),
                )
                .collect();
            let expected = expected
                .split(',')
                .map(str::trim)
                .filter(|file| !file.is_empty())
                .map(str::to_owned);
            let shown = || Vec::from_iter(found.iter().map(String::as_str)).join(", ");
            (found != expected.collect())
                .then(|| (line.as_str(), format!("its files are `{}`", shown())))
        });
        wrong_files.or_else(|| {
            self.starts.iter().find_map(|(line, expected)| {
                let starts = describe(context, line).starts;
                (!starts.contains(expected))
                    .then(|| (line.as_str(), format!("it starts `{}`", starts.join("; "))))
            })
        })
    }

    fn wrong_mask(&self, programs: &Programs) -> Option<(&str, String)> {
        self.masks.iter().find_map(|(line, expected)| {
            let recorded = Line::new(line, programs);
            let recorded = recorded.masked();
            (recorded != expected).then(|| (line.as_str(), format!("it becomes `{recorded}`")))
        })
    }

    fn not_same(&self, context: &Context) -> Option<(&str, String)> {
        let denies = |rule: &str, line: &str| {
            Rule::parse(&format!("Bash({rule})")).is_ok_and(|rule| {
                let rules = RuleSet::new([Entry {
                    decision: Decision::Deny,
                    rule,
                    source: Source::Config,
                }]);
                let policy = Policy {
                    context,
                    rules: &[&rules],
                    ceilings: &[],
                };
                decide(&policy, &Call::new("Bash", &json!({ "command": line }))).decision
                    == Decision::Deny
            })
        };
        let groups = self.same.iter().filter_map(|lines| lines.split_first());
        let mut pairs = groups.flat_map(|(rule, lines)| lines.iter().map(move |line| (rule, line)));
        let (rule, line) = pairs.find(|(rule, line)| !denies(rule, line))?;
        Some((line, format!("the deny rule `Bash({rule})` misses it")))
    }
}
