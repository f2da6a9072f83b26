//! `skillgate rules lint`: what is wrong with the rules of a file.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use skillgate_agents::own_rules::OwnRules;
use skillgate_config::{Config, RuleOrigin};
use skillgate_engine::{Entry, Finding, FindingKind, Source, lint};

use super::{load, translated};
use crate::{
    commands::Outcome,
    failure::EXIT_ERROR,
    terminal,
    terminal::{CAUTION, GOOD, count, visible},
};

pub fn run(files: &[PathBuf]) -> Outcome {
    let mut status = 0;
    for file in files {
        let loaded = match OwnRules::of(file) {
            Some(language) => translated::load_and_print(language, file),
            None => load(file).map_err(Into::into),
        };
        match loaded {
            Ok(config) => status = status.max(report(file, &config)?),
            Err(error) => {
                terminal::failure(&*error);
                status = EXIT_ERROR;
            }
        }
    }
    Ok(ExitCode::from(status))
}

/// Prints one file's findings and returns its exit status.
fn report(file: &Path, config: &Config) -> std::io::Result<u8> {
    config.note.iter().for_each(|note| terminal::note(note));
    let name = config.file.as_deref().unwrap_or(file).display().to_string();
    let listed = config
        .tenants
        .iter()
        .map(|(name, tenant)| (format!("tenant {name}: "), tenant));
    let defaults = Some(&config.tenant_defaults)
        .filter(|defaults| !defaults.rules.is_empty() || !defaults.policies.is_empty());
    let tenants: Vec<_> = listed
        .chain(defaults.map(|defaults| ("tenant_defaults: ".to_owned(), defaults)))
        .collect();
    // A policy is linted beside the rules that hold wherever it does.
    let of_tenants = tenants.iter().flat_map(|(label, tenant)| {
        tenant
            .policies
            .iter()
            .map(|policy| (label.as_str(), tenant.rules.as_slice(), policy))
    });
    let policies: Vec<_> = config
        .policies
        .iter()
        .map(|policy| ("", &[][..], policy))
        .chain(of_tenants)
        .collect();
    let origins = config
        .rule_origins
        .iter()
        .chain(tenants.iter().flat_map(|(_, tenant)| &tenant.rule_origins))
        .chain(
            policies
                .iter()
                .flat_map(|(.., policy)| &policy.rule_origins),
        );
    // A warning about one rule is reported with that rule's other findings.
    let about_a_rule: HashSet<_> = origins.flat_map(|origin| &origin.warnings).collect();
    let general = config
        .warnings
        .iter()
        .filter(|warning| !about_a_rule.contains(warning));
    let mut findings: Vec<_> = general
        .map(|warning| ("warning", warning.clone()))
        .collect();
    findings.extend(findings_of(&config.rules, &config.rule_origins, &name, ""));
    let mut rule_count = config.rules.len();
    for (label, tenant) in &tenants {
        let entries = [config.rules.as_slice(), &tenant.rules].concat();
        findings.extend(findings_of(&entries, &tenant.rule_origins, &name, label));
        rule_count += tenant.rules.len();
    }
    for (label, of_tenant, policy) in policies {
        let entries = [&config.rules, of_tenant, &policy.rules].concat();
        let label = format!("{label}policy {}: ", policy.name);
        findings.extend(findings_of(&entries, &policy.rule_origins, &name, &label));
        rule_count += policy.rules.len();
    }

    let mut text: String = findings
        .iter()
        .map(|(kind, message)| format!("{CAUTION}{kind}:{CAUTION:#} {}\n", visible(message)))
        .collect();
    let style = if findings.is_empty() { GOOD } else { CAUTION };
    let rules = count(rule_count, "rule");
    let found = count(findings.len(), "finding");
    text.push_str(&format!(
        "{}: {rules}, {style}{found}{style:#}\n",
        visible(&file.display().to_string())
    ));
    terminal::print(&text)?;
    Ok(u8::from(!findings.is_empty()))
}

/// At most one finding for each rule that has an origin. `origins` describes the last of the
/// `entries`; the earlier ones are there only because they can shadow those.
fn findings_of(
    entries: &[Entry],
    origins: &[RuleOrigin],
    config_file: &str,
    owner: &str,
) -> Vec<(&'static str, String)> {
    let findings = lint(entries);
    let first = entries.len().saturating_sub(origins.len());
    let describe = |of_one_rule: &[Finding]| {
        let worst = of_one_rule.first()?;
        let Entry {
            decision,
            rule,
            source,
        } = entries.get(worst.entry)?;
        let line = origins.get(worst.entry.checked_sub(first)?)?.line;
        let file = if let Source::Settings { file } = source {
            file
        } else {
            config_file
        };
        // Nothing else matters about a rule that has no effect.
        let (kind, shown) = match worst.kind {
            FindingKind::Dead => ("dead", 1),
            FindingKind::Shadowed => ("shadowed", 1),
            FindingKind::Broad => ("broad", of_one_rule.len()),
            FindingKind::Warning => ("warning", of_one_rule.len()),
        };
        let messages: Vec<_> = of_one_rule
            .iter()
            .take(shown)
            .map(|finding| finding.message.as_str())
            .collect();
        Some((
            kind,
            format!(
                "{file}:{line}: {owner}{decision} rule `{}`: {}",
                rule.text(),
                messages.join("; ")
            ),
        ))
    };
    findings
        .chunk_by(|a, b| a.entry == b.entry)
        .filter_map(describe)
        .collect()
}
