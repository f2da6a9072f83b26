//! A rule file in another agent's language, as rules that a person can bring along.

use std::path::Path;

use serde_json::json;
use skillgate_agents::{own_rules::OwnRules, settings::MAX_SETTINGS_MIB};
use skillgate_config::{Config, RuleOrigin};
use skillgate_engine::{Decision, Entry, Rule, Source};
use skillgate_text::read_text;

use crate::{commands::Result, terminal, terminal::visible};

/// Prints the rules that map as the `permissions` of a `skillgate.yaml`. Each of the others is a
/// warning.
pub fn load_and_print(language: &OwnRules, file: &Path) -> Result<Config> {
    let name = file.display().to_string();
    let rules = language.translate(&read_text(file, MAX_SETTINGS_MIB)?);
    let mut config = Config::default();
    for rule in rules.map_err(|cause| format!("{name}: {cause}"))? {
        let (line, written) = (rule.line, &rule.written);
        match &rule.ours {
            Ok(ours) => {
                config.rules.push(Entry {
                    decision: rule.decision,
                    rule: Rule::parse(ours)?,
                    source: Source::Settings { file: name.clone() },
                });
                config.rule_origins.push(RuleOrigin {
                    line,
                    warnings: Vec::new(),
                });
            }
            Err(why) => config
                .warnings
                .push(format!("{name}:{line}: `{written}` does not map: {why}")),
        }
    }
    let mut yaml = String::new();
    for decision in [Decision::Allow, Decision::Ask, Decision::Deny] {
        let texts = crate::commands::rule_texts(&config.rules, decision);
        if !texts.is_empty() {
            yaml += &format!("  {decision}:\n");
            yaml.extend(
                texts
                    .iter()
                    .map(|it| format!("    - {}\n", visible(&json!(it).to_string()))),
            );
        }
    }
    if !yaml.is_empty() {
        terminal::print(&format!("permissions:\n{yaml}"))?;
    }
    Ok(config)
}
