//! `skillgate test`: policy cases, one JSON object a line. Without `--disk`, it never looks at the
//! paths in the cases.

mod case;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use skillgate_config::{Config, Policy};
use skillgate_disk::WorkspaceFacts;
use skillgate_engine::{Ceiling, Context, RuleSet};
use skillgate_text::read_text;

use self::case::Case;
use super::{Outcome, offline};
use crate::{
    commands::Result,
    failure::EXIT_ERROR,
    in_process, terminal,
    terminal::{BAD, GOOD},
};

const MAX_FILE_MIB: u64 = 64;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 all cases pass, 1 a case fails, 2 a file or line cannot be read."
)]
pub struct Args {
    /// Files with one case a line
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run every case under this configuration's rules, policies, mode and `allow_reads`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Add the rules of this tenant of the configuration [default: default]
    #[arg(long, value_name = "NAME", requires = "config")]
    tenant: Option<String>,
    /// Add the rules of a Claude Code or Qwen Code settings file to every case
    #[arg(long, value_name = "FILE")]
    settings: Vec<PathBuf>,
    /// The workspace and working folder of the cases
    #[arg(long, value_name = "DIR", default_value = "/ws/app")]
    workspace: PathBuf,
    /// What `~` means in the cases
    #[arg(long, value_name = "DIR", default_value = "/ws/home")]
    home: PathBuf,
    /// Count the policies that are in shadow as enforced
    #[arg(long, requires = "config")]
    enforce_shadow: bool,
    /// Look at the real files in the workspace, as `skillgate check` does
    #[arg(long)]
    disk: bool,
}

/// The state that all cases share, and the counts of their results.
struct Run {
    context: Context,
    ceiling: Option<Ceiling>,
    rules: RuleSet,
    policies: Vec<Policy>,
    has_disk: bool,
    passed: usize,
    failed: usize,
    unreadable: usize,
}

pub fn run(args: Args) -> Outcome {
    let mut config = match &args.config {
        Some(file) => Config::load(file)?,
        None => Config {
            allow_reads: false,
            ..Config::default()
        },
    };
    in_process::enter_tenant(&mut config, args.tenant.as_deref())?;
    config.add_settings(&args.settings)?;
    terminal::remarks(&config);
    let workspace = if args.disk {
        args.workspace.canonicalize()
    } else {
        std::path::absolute(&args.workspace)
    };
    let workspace = workspace.map_err(|error| {
        format!(
            "the folder `{}` cannot be used: {error}; give another with `--workspace`",
            args.workspace.display()
        )
    })?;
    let root: &str = &workspace.to_string_lossy();
    let mut context = Context::new(root);
    config.apply_to(&mut context, config.default_agent());
    context.gateways.push(offline::gateway_url(&config));
    if args.disk {
        WorkspaceFacts::detect(&workspace).apply_to(&mut context);
    }
    context.home = Some(
        std::path::absolute(&args.home)?
            .to_string_lossy()
            .into_owned(),
    );

    let equipment = config.equipment(config.default_agent(), &[]);
    equipment.declare_in(&mut context);

    let mut run = Run {
        context,
        ceiling: equipment.ceiling,
        rules: RuleSet::new(config.rules),
        policies: config
            .policies
            .into_iter()
            .filter(|it| args.enforce_shadow || !it.shadow)
            .collect(),
        has_disk: args.disk,
        passed: 0,
        failed: 0,
        unreadable: 0,
    };
    for file in &args.files {
        if let Err(error) = run.file(file) {
            run.skip(&error.to_string());
        }
    }
    run.finish()
}

impl Run {
    fn file(&mut self, file: &Path) -> Result<()> {
        let text = read_text(file, MAX_FILE_MIB)?.replace("\r\n", "\n");
        let is_case =
            |line: &str| !(line.is_empty() || line.starts_with('#') || line.starts_with("//"));
        // Files that were joined with `cat` have byte order marks inside.
        let lines = text
            .split(['\n', '\r'])
            .map(|line| line.trim_start_matches('\u{feff}'))
            .zip(1..);
        let mut cases = lines.filter(|(line, _)| is_case(line.trim())).peekable();
        match cases.peek() {
            None => return Err(format!("{}: holds no cases", file.display()).into()),
            Some((line, number)) if line.trim() == "{" || line.trim_start().starts_with('[') => {
                let advice = "write each case on one line of its own, with no list around them";
                return Err(format!("{}:{number}: {advice}", file.display()).into());
            }
            Some(_) => {}
        }
        for (line, number) in cases {
            let place = format!("{}:{number}: ", file.display());
            match Case::parse(line).and_then(|case| case.run(self, &place)) {
                Ok(None) => self.passed += 1,
                Ok(Some(failure)) => {
                    self.failed += 1;
                    terminal::print(&failure)?;
                }
                Err(error) => self.skip(&format!("{place}{error}")),
            }
        }
        Ok(())
    }

    fn skip(&mut self, message: &str) {
        self.unreadable += 1;
        terminal::error(message);
    }

    fn finish(self) -> Outcome {
        let (style, status, rest) = match (self.unreadable, self.failed) {
            (0, 0) => (GOOD, 0, String::new()),
            (0, _) => (BAD, 1, String::new()),
            (unreadable, _) => (BAD, EXIT_ERROR, format!(", {unreadable} unreadable")),
        };
        terminal::print(&format!(
            "{style}{} passed, {} failed{rest}{style:#}\n",
            self.passed, self.failed
        ))?;
        Ok(ExitCode::from(status))
    }
}
