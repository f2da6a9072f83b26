//! Shared by the commands that decide without a server.

use std::path::Path;

use skillgate_config::{Config, rule_warnings};
use skillgate_engine::{Decision, Entry, Rule, Source};

use crate::{
    commands::{Result, serve::Service},
    terminal,
};

/// The `preferred` workspace, else the configuration's, else the current folder.
pub fn workspace<'a>(preferred: Option<&'a Path>, config: &'a Config) -> &'a Path {
    preferred
        .or(config.workspace.as_deref())
        .unwrap_or(Path::new("."))
}

/// Compiles rules that were given one by one. As in a file, only a malformed allow rule can be
/// dropped.
///
/// `place` starts each warning.
pub fn compile(
    texts: &[String],
    decision: Decision,
    source: &Source,
    place: &str,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for text in texts {
        match Rule::parse(text) {
            Ok(rule) => {
                let entry = Entry {
                    decision,
                    rule,
                    source: source.clone(),
                };
                for warning in rule_warnings(&entry, &entries) {
                    terminal::warn(&format!(
                        "{place}{decision} rule `{text}` may not work as meant: {warning}"
                    ));
                }
                entries.push(entry);
            }
            Err(cause) if decision == Decision::Allow => {
                terminal::warn(&format!("{place}allow rule `{text}` is dropped: {cause}"));
            }
            Err(cause) => {
                return Err(format!("{decision} rule `{text}` is malformed: {cause}").into());
            }
        }
    }
    Ok(entries)
}

/// Where `skillgate serve` would listen, which the rules keep agents away from.
pub fn gateway_url(config: &Config) -> String {
    let (_, port) = Service::Gateway.endpoint(config);
    format!("http://127.0.0.1:{port}")
}
