//! `skillgate skill`: list, lint and approve skills.

mod lint;
mod list;
mod trust;

use std::path::{Path, PathBuf};

use skillgate_agents::AGENTS;
use skillgate_config::Config;
use skillgate_manifest::{
    Catalog, Found, installed_skills, load_project, local_catalog, read_project, read_tree,
};

use super::{Outcome, offline, remote::RemoteArgs};
use crate::{commands::Result, in_process};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show skills and what invoking each would do
    List {
        /// Print JSON, in the shape of the REST API
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Report the manifests that do not load, or may not do what they seem to
    #[command(after_help = "Exit status: 0 no errors, 1 errors, 2 nothing could be read.")]
    Lint {
        /// Make each departure from the Agent Skills standard an error
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Approve skills at a gateway by their digests; needs an admin's token
    Trust {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        remote: RemoteArgs,
    },
}

/// Which skills a command is about.
#[derive(clap::Args)]
struct Scope {
    /// Take every SKILL.md at any depth below this folder [default: the skills of a session in the
    /// workspace]
    dir: Option<PathBuf>,
    /// The configuration file [default: skillgate.yaml, if present]
    #[arg(long, value_name = "FILE", env = "SKILLGATE_CONFIG")]
    config: Option<PathBuf>,
    /// The workspace [default: the configuration's, or the current folder]
    #[arg(long, value_name = "DIR", env = "SKILLGATE_WORKSPACE")]
    workspace: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    match args.command {
        Command::List { json, scope } => list::run(&scope.load()?, json),
        Command::Lint { strict, scope } => lint::run(&scope.load()?.catalog, strict),
        Command::Trust { scope, remote } => trust::run(&scope.load_with_agents()?, &remote),
    }
}

/// What `list` shows of a project's own manifests, if it has any.
pub fn project_overview(root: &Path) -> Option<String> {
    // The gateway's configuration is the one that applies; the local one is only a guess at it.
    let config = Config::load_or_default(None).unwrap_or_default();
    let catalog = Catalog::unranked(load_project(read_project(root, root), root, root, &config));
    Some(list::overview(&Loaded {
        catalog,
        fork_grants: config.skills.fork_grants,
    }))
    .filter(|text| !text.is_empty())
}

struct Loaded {
    catalog: Catalog,
    fork_grants: bool,
}

impl Scope {
    /// Adds what agents here run by themselves: commands, nested skills and those of plugins.
    fn load_with_agents(&self) -> Result<Loaded> {
        let mut loaded = self.load()?;
        let root = self
            .workspace
            .as_deref()
            .unwrap_or(Path::new("."))
            .canonicalize()?;
        let agents = AGENTS.iter().filter(|_| self.dir.is_none());
        let mut found = Found::default();
        for installed in agents.flat_map(|agent| installed_skills(agent, &root)) {
            let parsed = installed
                .content()
                .and_then(|it| installed.parse(&it, &Config::default()));
            let listed = loaded.catalog.skills.iter().map(|it| &it.skill);
            if let Ok(skill) = parsed
                && listed
                    .chain(&found.skills)
                    .all(|it| it.digest != skill.digest)
            {
                found.add(Ok(skill));
            }
        }
        loaded
            .catalog
            .skills
            .extend(Catalog::unranked(found).skills);
        Ok(loaded)
    }

    fn load(&self) -> Result<Loaded> {
        let mut config = Config::load_or_default(self.config.as_deref())?;
        in_process::enter_tenant(&mut config, None)?;
        crate::terminal::remarks(&config);
        let unreadable = |path: &Path, error: std::io::Error| {
            format!("cannot read `{}`: {error}", path.display())
        };
        let catalog = match &self.dir {
            Some(dir) => {
                Catalog::unranked(read_tree(dir, &config).map_err(|error| unreadable(dir, error))?)
            }
            None => {
                let workspace = offline::workspace(self.workspace.as_deref(), &config);
                let workspace = workspace
                    .canonicalize()
                    .map_err(|error| unreadable(workspace, error))?;
                local_catalog(&config, std::env::home_dir().as_deref(), &workspace)
            }
        };
        Ok(Loaded {
            catalog,
            fork_grants: config.skills.fork_grants,
        })
    }
}
