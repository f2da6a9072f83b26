//! What the fuzz targets share.

use std::fs;
use std::path::Path;

use serde_json::Value;
use skillgate_engine::{Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source, Verdict};

/// Adds a seed to a target's corpus for each of the engine's cases. libFuzzer reads the corpus
/// after this has run.
pub fn seed_corpus(target: &str, seed: impl Fn(&Value) -> Option<String>) {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = here.join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for file in fs::read_dir(here.join("../services/libs/engine/tests/cases"))
        .unwrap()
        .map(Result::unwrap)
    {
        for (number, line) in fs::read_to_string(file.path()).unwrap().lines().enumerate() {
            if let Some(text) = seed(&serde_json::from_str(line).unwrap()) {
                fs::write(
                    corpus.join(format!("{}-{number}", file.file_name().display())),
                    text,
                )
                .unwrap();
            }
        }
    }
}

pub fn entry(decision: Decision, rule: Rule) -> Entry {
    Entry {
        decision,
        rule,
        source: Source::Config,
    }
}

pub fn decide(rules: &RuleSet, tool: &str, input: &Value) -> Verdict {
    let mut context = Context::new("/ws/app");
    context.home = Some("/ws/home".to_owned());
    skillgate_engine::decide(
        &Policy {
            context: &context,
            rules: &[rules],
            ceilings: &[],
        },
        &Call::new(tool, input),
    )
}
