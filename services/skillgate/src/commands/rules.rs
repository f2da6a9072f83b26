//! `skillgate rules lint`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use skillgate_config::{Config, ConfigError, rule_warnings};
use skillgate_engine::{Entry, Finding, FindingKind, Source, lint};

use super::Outcome;
use crate::TROUBLE;
use crate::terminal::{self, CAUTION, GOOD, count, visible};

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

pub fn run(Args { command: Command::Lint { files } }: Args) -> Outcome {
    let mut status = 0;
    for file in &files {
        match load(file) {
            Ok(config) => status = status.max(report(file, &config)?),
            Err(error) => {
                terminal::error(&error.to_string());
                status = TROUBLE;
            }
        }
    }
    Ok(ExitCode::from(status))
}

fn load(file: &Path) -> Result<Config, ConfigError> {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // Any part counts, for copies such as `settings.json.bak`.
    if !name.split('.').skip(1).any(|part| matches!(part, "json" | "jsonc")) {
        return Config::load(file);
    }
    let mut config = Config::default();
    config.add_settings(&[file.to_owned()])?;
    Ok(config)
}

/// Prints one file's findings and returns its exit status.
fn report(file: &Path, config: &Config) -> std::io::Result<u8> {
    let name = config.file.as_deref().unwrap_or(file).display().to_string();
    let mut findings: Vec<_> = config.warnings.iter().map(|warning| ("warning", warning.clone())).collect();
    findings.extend(lint(&config.rules).iter().filter_map(|finding| describe(finding, &config.rules, &name)));
    let mut rule_count = config.rules.len();
    for (tenant_name, tenant) in &config.tenants {
        // A tenant's rules are judged beside the top-level ones, which have been reported already.
        let entries = [config.rules.as_slice(), &tenant.rules].concat();
        let place = format!("{name}: tenant {tenant_name}");
        let own = lint(&entries).into_iter().filter(|finding| finding.entry >= config.rules.len());
        findings.extend(own.filter_map(|finding| describe(&finding, &entries, &place)));
        rule_count += tenant.rules.len();
    }

    let mut text: String =
        findings.iter().map(|(kind, message)| format!("{CAUTION}{kind}:{CAUTION:#} {}\n", visible(message))).collect();
    let style = if findings.is_empty() { GOOD } else { CAUTION };
    let (rules, found) = (count(rule_count, "rule"), count(findings.len(), "finding"));
    text.push_str(&format!("{}: {rules}, {style}{found}{style:#}\n", visible(&file.display().to_string())));
    terminal::print(&text)?;
    Ok(u8::from(!findings.is_empty()))
}

fn describe(finding: &Finding, entries: &[Entry], place: &str) -> Option<(&'static str, String)> {
    let Entry { decision, rule, source } = entries.get(finding.entry)?;
    let kind = match finding.kind {
        FindingKind::Dead => "dead",
        FindingKind::Shadowed => "shadowed",
        FindingKind::Broad => "broad",
        // Loading reported it, with its line.
        FindingKind::Warning if !rule_warnings(rule, *decision).is_empty() => return None,
        FindingKind::Warning => "warning",
    };
    let place = if let Source::Settings { file } = source { file } else { place };
    Some((kind, format!("{place}: {decision} rule `{}`: {}", rule.text(), finding.message)))
}
