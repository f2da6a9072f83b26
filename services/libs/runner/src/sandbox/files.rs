//! Which files no process may be given. Landlock can only allow, so a folder that holds one is
//! allowed entry by entry.

use std::{
    collections::BTreeSet,
    env, fs, io,
    path::{Path, PathBuf},
};

use skillgate_config::{Config, EnvValue, ProfileChoice};

use crate::Host;

/// Where Kubernetes and Docker mount secrets.
const MOUNTED_SECRETS: [&str; 2] = ["/run/secrets", "/var/run/secrets"];

/// The paths that matter to the sandbox, with links resolved.
pub struct Layout {
    /// No process reads these.
    secrets: Vec<PathBuf>,
    /// No process changes these, since they bear on every tenant.
    trusted: Vec<PathBuf>,
    workspaces: Vec<PathBuf>,
    /// The folders that hold the workspaces made on demand, sessions' volumes, and private homes.
    containers: Vec<PathBuf>,
    /// Where some tenant's processes can write, and so plant links.
    untrusted: Vec<PathBuf>,
    shared: Vec<PathBuf>,
}

impl Layout {
    pub fn new(config: &Config, host: &Host) -> Self {
        // A removed tenant's keys and files are still not the others' to read.
        let tenants = || {
            let listed = config
                .tenants
                .values()
                .chain(config.removed_tenants.values());
            listed.chain([&config.tenant_defaults])
        };
        let keys = config.tenant_secrets().filter_map(|value| match value {
            EnvValue::File(path) => Some(path),
            EnvValue::Text(_) | EnvValue::Variable(_) => None,
        });
        let tls = config
            .tls
            .iter()
            .map(|tls| &tls.key)
            .chain(&config.service_tls.key);
        let for_collectors = ["", "TRACES_", "METRICS_"]
            .into_iter()
            .filter_map(|signal| env::var(format!("OTEL_EXPORTER_OTLP_{signal}CLIENT_KEY")).ok())
            .filter_map(|path| std::path::absolute(path.trim()).ok());
        let secrets = config
            .file
            .iter()
            .chain(&config.settings)
            .chain(keys)
            .chain(tls)
            .cloned();
        let profiles = config
            .agents
            .values()
            .filter_map(|agent| match &agent.profile {
                Some(ProfileChoice::File(path)) => Some(path),
                _ => None,
            });
        let trusted = config
            .skills
            .folders
            .iter()
            .chain(&config.skills.extensions)
            .chain(profiles)
            .cloned();
        let workspaces = real(
            tenants()
                .filter_map(|tenant| tenant.workspace.as_ref())
                .chain([&host.workspace]),
        );
        let made = real(
            config
                .tenant_workspaces
                .iter()
                .chain(&config.hosting.volumes),
        );
        let shared = real(&config.sandbox.write);
        let mut layout = Self {
            secrets: secrets
                .chain(for_collectors)
                .chain(config.store_files())
                .chain(MOUNTED_SECRETS.map(PathBuf::from))
                .flat_map(locations)
                .collect(),
            trusted: trusted
                .chain(home_skills(host))
                .flat_map(locations)
                .collect(),
            workspaces: workspaces.clone(),
            containers: [made.clone(), real([env::temp_dir()])].concat(),
            untrusted: Vec::new(),
            shared: shared.clone(),
        };
        let in_use = workspaces
            .into_iter()
            .filter(|root| layout.check_workspace(root).is_ok());
        layout.untrusted = in_use.chain(made).chain(shared).collect();
        layout
    }

    /// Refuses a workspace that contains secrets, shared configuration or other tenants' files.
    pub fn check_workspace(&self, root: &Path) -> io::Result<()> {
        let within = |paths: &[PathBuf], itself: bool| {
            paths
                .iter()
                .find(|path| path.starts_with(root) && (itself || *path != root))
                .cloned()
        };
        let (what, path) = if let Some(path) = within(&self.secrets, true) {
            ("the gateway's configuration or keys, or its data", path)
        } else if let Some(path) = within(&self.trusted, true) {
            ("skills or a profile that all tenants use", path)
        } else if let Some(path) =
            within(&self.workspaces, false).or_else(|| within(&self.containers, true))
        {
            ("other tenants' files", path)
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!(
            "the workspace {} holds {what} ({}); move one of them, or set `sandbox: off`",
            root.display(),
            path.display()
        )))
    }

    /// True if no tenant can change where `path` leads.
    pub fn trusts(&self, path: &Path) -> bool {
        let steps = [real(path.ancestors()), locations(path.to_owned())].concat();
        !steps
            .iter()
            .any(|step| self.untrusted.iter().any(|folder| step.starts_with(folder)))
    }

    /// As [`Self::trusts`], but a whole workspace counts too, since its tenant cannot replace it.
    pub fn is_operators(&self, path: &Path) -> bool {
        self.trusts(path) || !path.is_symlink() && path.parent().is_some_and(|it| self.trusts(it))
    }

    /// What a process may be given of the `wanted` files and folders.
    pub fn readable(&self, wanted: Vec<PathBuf>) -> Vec<PathBuf> {
        let wanted: BTreeSet<_> = wanted
            .into_iter()
            .filter(|path| path.is_absolute())
            .collect();
        subtract(
            real(wanted.into_iter().filter(|path| self.trusts(path))),
            &[&self.secrets, &self.workspaces, &self.containers],
        )
    }

    /// What it may be given of `sandbox.write`.
    pub fn shared(&self) -> Vec<PathBuf> {
        subtract(
            self.shared.clone(),
            &[
                &self.secrets,
                &self.workspaces,
                &self.containers,
                &self.trusted,
            ],
        )
    }
}

pub fn home_skills(host: &Host) -> impl Iterator<Item = PathBuf> {
    host.home
        .iter()
        .flat_map(|home| skillgate_agents::home_skill_folders().map(|folder| home.join(folder)))
}

/// The largest parts of `wanted` that hold nothing `hidden`.
fn subtract(mut wanted: Vec<PathBuf>, hidden: &[&Vec<PathBuf>]) -> Vec<PathBuf> {
    let hidden = || hidden.iter().copied().flatten();
    let mut parts = BTreeSet::new();
    while let Some(path) = wanted.pop() {
        if !hidden().any(|location| location.starts_with(&path)) {
            parts.insert(path);
        } else if !hidden().any(|location| *location == path) {
            // Links are skipped: Landlock checks their targets.
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let unlinked =
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
            wanted.extend(unlinked.map(|entry| entry.path()));
        }
    }
    let is_outermost =
        |path: &&PathBuf| !path.ancestors().skip(1).any(|above| parts.contains(above));
    parts
        .iter()
        .filter(is_outermost)
        .filter(|path| path.to_str().is_some())
        .cloned()
        .collect()
}

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The location of a file and of each link on the way to it, since replacing any swaps the file.
fn locations(path: PathBuf) -> Vec<PathBuf> {
    let mut found: Vec<_> = path.canonicalize().into_iter().collect();
    let mut ways: Vec<_> = std::path::absolute(path).into_iter().collect();
    while let Some(way) = ways.pop().filter(|_| found.len() <= 2 * MAX_LINKS) {
        for step in way
            .ancestors()
            .filter(|step| *step == way || step.is_symlink())
        {
            let Some((Ok(folder), name)) =
                step.parent().map(Path::canonicalize).zip(step.file_name())
            else {
                continue;
            };
            let location = folder.join(name);
            if !found.contains(&location) {
                ways.extend(location.read_link().map(|target| folder.join(target)));
                found.push(location);
            }
        }
    }
    found
}

fn real(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    paths
        .into_iter()
        .filter_map(|path| path.as_ref().canonicalize().ok())
        .collect()
}
