//! The crate's behaviour, through its public interface.
#![cfg(test)]

mod agents;
mod docker;
mod file;
mod identity;
mod refusals;
mod rules;
mod settings;

use std::path::Path;

use skillgate_config::Config;
use skillgate_engine::Entry;

const FILE: &str = "/etc/gate/skillgate.yaml";

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new(FILE)).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_refused(text: &str, line: usize, cause: &str) {
    let error = Config::parse(text, Path::new(FILE))
        .expect_err(text)
        .to_string();
    assert!(
        error.starts_with(&format!("{FILE}:{line}: ")) && error.contains(cause),
        "{text}\ngave: {error}"
    );
}

fn listed(entries: &[Entry]) -> Vec<String> {
    entries
        .iter()
        .map(|entry| format!("{} {}", entry.decision, entry.rule.text()))
        .collect()
}
