//! Keeps a tenant's processes from other tenants and from the gateway. `docs/security.md` says what
//! that promises.
//!
//! The gateway works out a [`Plan`], and runs its own executable with the hidden command
//! [`CONFINE_COMMAND`]. That process restricts itself to the plan and then becomes the program, so
//! nothing of the tenant's runs unrestricted.

mod files;
mod installation;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod kernel;
#[cfg(target_os = "linux")]
mod mounts;
mod ports;
#[cfg(target_os = "linux")]
mod reaper;
mod scratch;
#[cfg(target_os = "linux")]
mod system_calls;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    env,
    ffi::OsString,
    io,
    ops::RangeInclusive,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    thread,
};

use serde::{Deserialize, Serialize};
use skillgate_config::Config;
use skillgate_wire::DEFAULT_TENANT;
use skillgate_wire::{ErrorCode, Fault};
use tokio::process::Command;

use self::files::Layout;
pub use self::installation::find;
pub use self::scratch::Scratch;
use crate::{Host, Launch, StartError, environment::Variables, volumes::make_private};

/// The command with which a gateway runs its own executable, which must answer it by calling
/// [`confine`].
pub const CONFINE_COMMAND: &str = "__confine";

const PLAN_VARIABLE: &str = "SKILLGATE_PLAN";

/// Prefixed to the program's variables, so that the loader heeds none before the sandbox is on.
const VARIABLE_PREFIX: &str = "SKILLGATE_CHILD_";

/// All that a process may reach.
#[derive(Default, Serialize, Deserialize)]
struct Plan {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    connect: Vec<RangeInclusive<u16>>,
    listen: Vec<RangeInclusive<u16>>,
    lifeline: PathBuf,
    has_own_mounts: bool,
}

/// The only word after [`CONFINE_COMMAND`], when that is run to see what the system allows.
const TRIAL: &str = "try-mounts";

/// Container runtimes and some distributions forbid mount namespaces. Only trying tells.
static ALLOWS_OWN_MOUNTS: LazyLock<bool> = LazyLock::new(|| {
    let mut trial = std::process::Command::new(OWN_PROGRAM);
    trial
        .args([CONFINE_COMMAND, "--", TRIAL])
        .env_clear()
        .current_dir("/");
    let status = trial.stdout(Stdio::null()).stderr(Stdio::null()).status();
    let is_allowed = status.is_ok_and(|status| status.success());
    if !is_allowed {
        tracing::warn!(
            "this system allows no mount namespace, so a sandboxed process can change the modes \
             and times of files that it cannot read"
        );
    }
    is_allowed
});

/// Unlike the executable's path, this still leads to the running version after an upgrade.
const OWN_PROGRAM: &str = "/proc/self/exe";

/// Refuses a gateway that would start processes which the kernel cannot confine.
pub fn check_support(config: &Config, host: &Host) -> Result<(), StartError> {
    let has_commands = installation::commands(config).next().is_some();
    if !config.is_sandboxed()
        || !(config.enable_session_shell || has_commands || config.has_sources())
    {
        return Ok(());
    }
    on_own_thread(|| kernel::restrict(&Plan::default())).map_err(StartError::NoSandbox)?;
    LazyLock::force(&ALLOWS_OWN_MOUNTS);
    // A folder that is made later could not be kept from the processes that run by then.
    if let Some(volumes) = &config.hosting.volumes {
        make_private(volumes).ok();
    }
    let layout = Layout::new(config, host);
    let named = config
        .tenants
        .iter()
        .filter_map(|(name, tenant)| Some((name.as_str(), tenant.workspace.as_ref()?)));
    for (tenant, workspace) in named
        .chain([(DEFAULT_TENANT, &host.workspace)])
        .collect::<BTreeMap<_, _>>()
    {
        if let Err(reason) = workspace
            .canonicalize()
            .and_then(|root| layout.check_workspace(&root))
        {
            tracing::warn!(tenant, %reason, "this tenant can run no agent, shell or toolset");
        }
    }
    Ok(())
}

pub struct Folders<'a> {
    /// The only writable folder beside its home.
    pub root: &'a Path,
    pub cwd: &'a Path,
    pub settings: Option<PathBuf>,
    /// The default is the one in `scratch`.
    pub home: Option<PathBuf>,
    pub scratch: &'a Scratch,
}

pub fn command(
    config: &Config,
    host: &Host,
    store_ports: BTreeSet<u16>,
    launch: &Launch<'_>,
    folders: Folders<'_>,
    mut variables: Variables,
) -> io::Result<Command> {
    let layout = Layout::new(config, host);
    let root = folders.root.canonicalize()?;
    layout
        .check_workspace(&root)
        .map_err(|cause| match launch.tenant {
            skillgate_wire::DEFAULT_TENANT => cause,
            _ => crate::failure::for_tenants("the workspace cannot be sandboxed", cause),
        })?;
    if launch.repository.is_some_and(|it| !layout.is_operators(it)) {
        let message = "a repository in a folder that sessions can write cannot be cloned";
        return Err(io::Error::other(Fault::new(ErrorCode::Forbidden, message)));
    }
    let program = installation::find(launch.program, folders.cwd, &variables)?;
    let scratch = folders.scratch;
    let home = folders.home.unwrap_or_else(|| scratch.home.clone());
    variables.insert("HOME".to_owned(), home.clone().into());
    variables.insert("TMPDIR".to_owned(), scratch.temporary.clone().into());

    let skills = config
        .skills
        .folders
        .iter()
        .chain(&config.skills.extensions)
        .cloned();
    let mut readable = installation::of_system(&variables);
    readable.extend(installation::of_command(
        &layout,
        &program,
        launch.args,
        &variables,
    ));
    readable.extend(
        skills
            .chain(files::home_skills(host))
            .chain(config.sandbox.read.iter().cloned()),
    );
    readable.extend(folders.settings);
    let own = installation::DEVICES.iter().map(PathBuf::from).chain([
        root,
        home,
        scratch.temporary.clone(),
    ]);
    let closed = ports::internal(config, store_ports);
    let plan = Plan {
        read: (layout.readable(readable).into_iter())
            .chain(launch.readable.to_vec())
            .chain(launch.repository.map(Path::to_owned))
            .collect(),
        write: own.chain(layout.shared()).collect(),
        connect: ports::to_connect(config, &closed, host, &variables),
        listen: ports::to_listen(config, &closed),
        lifeline: scratch.lifeline.clone(),
        has_own_mounts: *ALLOWS_OWN_MOUNTS,
    };

    let mut command = Command::new(OWN_PROGRAM);
    command
        .arg0("skillgate")
        .args([CONFINE_COMMAND, "--"])
        .arg(program)
        .arg(launch.program)
        .args(launch.args);
    command
        .env_clear()
        .env(PLAN_VARIABLE, serde_json::to_string(&plan)?);
    command.envs(
        variables
            .into_iter()
            .map(|(name, value)| (format!("{VARIABLE_PREFIX}{name}"), value)),
    );
    Ok(command)
}

/// Restricts this process as the gateway that started it has planned, and replaces it with a
/// program.
///
/// `words` are the program's path, its name and its arguments. The process must have only one
/// thread.
pub fn confine(words: &[OsString]) -> io::Result<Infallible> {
    if words == [TRIAL] {
        kernel::protect_all_but(&[])?;
        std::process::exit(0);
    }
    let (Ok(plan), [program, name, args @ ..]) = (env::var(PLAN_VARIABLE), words) else {
        return Err(io::Error::other(
            "this command is for the gateway's own use",
        ));
    };
    let mut plan: Plan = serde_json::from_str(&plan)?;
    plan.read.push("/proc/self".into());
    kernel::enter(&plan)
        .map_err(|cause| io::Error::other(format!("cannot enter the sandbox: {cause}")))?;
    let variables = env::vars_os().filter_map(|(name, value)| {
        Some((
            name.to_str()?.strip_prefix(VARIABLE_PREFIX)?.to_owned(),
            value,
        ))
    });
    let cause = std::process::Command::new(program)
        .arg0(name)
        .args(args)
        .env_clear()
        .envs(variables)
        .exec();
    Err(io::Error::other(format!(
        "cannot run {} in the sandbox: {cause}; see `sandbox.read`",
        program.display()
    )))
}

/// Runs `read` where it can open nothing outside `root`, however a tenant's process swaps links
/// meanwhile. It blocks.
///
/// A kernel that cannot do that runs no sandboxed process either, so there `read` just runs.
pub fn reading_only<T: Send>(root: &Path, read: impl FnOnce() -> T + Send) -> io::Result<T> {
    on_own_thread(|| kernel::restrict_to_reading(root).map(|()| read()))
}

/// Restrictions apply to the calling thread for good, so this uses a throwaway one.
fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, work)?
            .join()
            .map_err(|_| io::Error::other("a thread panicked"))?
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_confined_read_follows_no_link_out() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        let outside = folder.path().join("outside");
        fs::create_dir(&root).unwrap();
        fs::write(root.join("own"), "").unwrap();
        fs::write(&outside, "").unwrap();
        symlink(&outside, root.join("link")).unwrap();
        let readable = || ["own", "link"].map(|name| fs::read(root.join(name)).is_ok());
        assert_eq!(reading_only(&root, readable).unwrap(), [true, false]);
        assert_eq!(readable(), [true, true]);
    }
}
