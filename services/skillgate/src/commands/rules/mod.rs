//! `skillgate rules`: works with files of rules.

mod apply;
mod lint;
mod translated;

use std::path::{Path, PathBuf};

use skillgate_agents::settings::read_json;
use skillgate_config::{Config, ConfigError};

use super::Outcome;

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
        /// Codex's *.rules, Gemini CLI's *.toml, opencode.json, other settings files (*.json,
        /// *.jsonc) or configuration files (any other name)
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Replace a tenant's stored rules and policies with those of a file
    Apply(apply::Args),
}

pub fn run(args: Args) -> Outcome {
    match args.command {
        Command::Lint { files } => lint::run(&files),
        Command::Apply(args) => apply::run(args),
    }
}

/// A configuration, or an agent's settings file as one.
pub fn load(file: &Path) -> Result<Config, ConfigError> {
    let name = file
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    // Any part counts, for copies such as `settings.json.bak`.
    let is_json = name
        .split('.')
        .skip(1)
        .any(|part| matches!(part, "json" | "jsonc"));
    if !is_json
        || read_json::<serde_json::Value>(file).is_some_and(|json| json.get("policies").is_some())
    {
        return Config::load(file);
    }
    let mut config = Config::default();
    config.add_settings(&[file.to_owned()])?;
    Ok(config)
}

/// The first key of the file that a tenant cannot store.
pub fn server_key(config: &Config) -> Option<&String> {
    let is_storable =
        |key: &&String| matches!(key.as_str(), "permissions" | "policies" | "settings");
    config.keys.iter().find(|key| !is_storable(key))
}
