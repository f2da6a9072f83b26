//! Reads a case: rules, a session and a call, with the answers that are acceptable.

#![allow(dead_code, reason = "each test binary uses a part")]
#![expect(clippy::panic, reason = "a case that cannot be read fails its test")]

pub mod table;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use skillgate_engine::{
    Call, Context, Decision, Entry, Mode, Policy, Rule, RuleSet, Source, Verdict, decide,
};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Case {
    pub id: String,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub skill_allow: Vec<String>,
    pub mode: Mode,
    pub allow_reads: bool,
    pub tool: String,
    pub input: Value,
    pub expect: Vec<Decision>,
    pub resolved_paths: Option<BTreeMap<String, String>>,
}

pub fn cases() -> Vec<Case> {
    let files = [
        include_str!("../cases/rules.jsonl"),
        include_str!("../cases/language.jsonl"),
        include_str!("../cases/commands.jsonl"),
        include_str!("../cases/programs.jsonl"),
        include_str!("../cases/meaning.jsonl"),
    ];
    let lines = files.into_iter().flat_map(str::lines);
    lines
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}")))
        .collect()
}

/// A shell call under allow and deny rules.
pub fn shell(allow: &[&str], deny: &[&str], command: &str) -> Case {
    let owned = |rules: &[&str]| rules.iter().map(|rule| (*rule).to_owned()).collect();
    let input = serde_json::json!({ "command": command });
    Case {
        allow: owned(allow),
        deny: owned(deny),
        tool: "Bash".to_owned(),
        input,
        ..Case::default()
    }
}

pub fn entries(decision: Decision, rules: &[impl AsRef<str>], source: &Source) -> Vec<Entry> {
    let parse = |text: &str| Rule::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    rules
        .iter()
        .map(|text| Entry {
            decision,
            rule: parse(text.as_ref()),
            source: source.clone(),
        })
        .collect()
}

impl Case {
    pub fn context(&self) -> Context {
        let mut context = Context::new("/ws/app");
        context.home = Some("/ws/home".to_owned());
        context.mode = self.mode;
        context.allow_reads = self.allow_reads;
        context
    }

    pub fn rules(&self) -> RuleSet {
        let lists = [
            entries(Decision::Allow, &self.allow, &Source::Config),
            entries(Decision::Ask, &self.ask, &Source::Config),
            entries(Decision::Deny, &self.deny, &Source::Config),
            entries(
                Decision::Allow,
                &self.skill_allow,
                &Source::Skill {
                    name: "helper".to_owned(),
                },
            ),
        ];
        RuleSet::new(lists.concat())
    }

    pub fn decide(&self) -> Verdict {
        let mut call = Call::new(&self.tool, &self.input);
        call.resolved_paths = self.resolved_paths.as_ref();
        decide(
            &Policy {
                context: &self.context(),
                rules: &[&self.rules()],
                ceilings: &[],
            },
            &call,
        )
    }
}

/// The name and the text of each built-in program file.
pub fn program_files() -> Vec<(String, String)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/programs"));
    let read = |file: std::io::Result<std::fs::DirEntry>| {
        let path = file?.path();
        Ok((
            path.file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            std::fs::read_to_string(path)?,
        ))
    };
    let files: std::io::Result<Vec<_>> = folder.and_then(|folder| folder.map(read).collect());
    let mut files = files.unwrap_or_else(|error| panic!("{error}"));
    files.sort();
    files
}
