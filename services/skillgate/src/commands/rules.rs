use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use skillgate_config::{Config, ConfigError, RuleOrigin};
use skillgate_engine::{Entry, Finding, FindingKind, Source, lint};

use super::Outcome;
use crate::{
    failure::EXIT_ERROR,
    terminal,
    terminal::{CAUTION, GOOD, count, visible},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Report dropped, dead, shadowed and over-broad rules
    #[command(after_help = "Exit status: 0 nothing found, 1 findings, 2 a file does not load.")]
    Lint {
        /// Settings files (*.json, *.jsonc) or configuration files (any other name)
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

pub fn run(args: Args) -> Outcome {
    let Command::Lint { files } = args.command;
    let mut status = 0;
    for file in &files {
        match load(file) {
            Ok(config) => status = status.max(report(file, &config)?),
            Err(error) => {
                terminal::failure(&error);
                status = EXIT_ERROR;
            }
        }
    }
    Ok(ExitCode::from(status))
}

fn load(file: &Path) -> Result<Config, ConfigError> {
    let name = file
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    // Any part counts, for copies such as `settings.json.bak`.
    if !name
        .split('.')
        .skip(1)
        .any(|part| matches!(part, "json" | "jsonc"))
    {
        return Config::load(file);
    }
    let mut config = Config::default();
    config.add_settings(&[file.to_owned()])?;
    Ok(config)
}

/// Prints one file's findings and returns its exit status.
fn report(file: &Path, config: &Config) -> std::io::Result<u8> {
    config.note.iter().for_each(|note| terminal::note(note));
    let name = config.file.as_deref().unwrap_or(file).display().to_string();
    let listed = config
        .tenants
        .iter()
        .map(|(name, tenant)| (format!("tenant {name}: "), tenant));
    let defaults = Some(&config.tenant_defaults).filter(|defaults| !defaults.rules.is_empty());
    let tenants: Vec<_> = listed
        .chain(defaults.map(|defaults| ("tenant_defaults: ".to_owned(), defaults)))
        .collect();
    let origins = config
        .rule_origins
        .iter()
        .chain(tenants.iter().flat_map(|(_, tenant)| &tenant.rule_origins));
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
