//! The one way that the gateway starts a process: an allow-listed environment, a process group that ends with it,
//! and the sandbox.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use parking_lot::Mutex;
use skillgate_config::{Config, EnvValue, Live, read_text};
use skillgate_store::Backend;
use skillgate_wire::Fault;
use tokio::process::{Child, ChildStdin, Command};

use crate::{
    Host,
    error::StartError,
    quotas::{Quotas, Share},
    sandbox::{self, Environment, Scratch},
};

/// What every child gets of the gateway's environment. None of it is a secret.
const BASE_ENVIRONMENT: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "TERM", "LANG", "LC_*"];

/// The gateway's own credentials and settings, which no pattern passes on.
const NEVER_PASSED: [&str; 2] = ["SKILLGATE_*", "QWEN_SERVER_TOKEN"];

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

const MAX_KEY_FILE_MIB: u64 = 1;

/// The [`watcher`] that leads the group, and ends it.
const KEEPER: &str = "kill -s TERM 0; sleep 1; kill -s KILL 0";

/// Whose process it is.
pub struct Owner {
    pub tenant: String,
    /// In the sandbox, all that it may change beside `scratch`.
    pub workspace: PathBuf,
    pub scratch: Arc<Scratch>,
    _share: Share,
}

impl Owner {
    /// Takes one of the tenant's places for a process.
    pub fn new(quotas: &Quotas, tenant: &str, workspace: &Path, scratch: Arc<Scratch>) -> Result<Arc<Self>, Fault> {
        let _share = quotas.process(tenant)?;
        Ok(Arc::new(Self { tenant: tenant.to_owned(), workspace: workspace.to_owned(), scratch, _share }))
    }
}

/// A process to start.
pub struct Launch<'a> {
    pub owner: &'a Arc<Owner>,
    pub program: &'a str,
    pub args: &'a [String],
    pub cwd: &'a Path,
    /// Each is `NAME` or `PREFIX*`, to pass on the tenant's value or else the gateway's, or `NAME=value`. Later ones win.
    pub env: &'a [String],
    /// A folder of the gateway's making that it must be able to read.
    pub reads: Option<&'a Path>,
    pub stdin: Stdio,
    pub stdout: Stdio,
    pub stderr: Stdio,
}

pub struct Runner {
    environment: Environment,
    /// Every variable that has been a tenant's. A reload removes the tenant, but not its key from `environment`.
    withheld: Mutex<BTreeSet<String>>,
    config: Live,
    host: Host,
    store: Backend,
}

impl Runner {
    pub fn new(
        environment: impl IntoIterator<Item = (OsString, OsString)>,
        config: Live,
        host: Host,
        store: Backend,
    ) -> Self {
        let named = environment.into_iter().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        let environment = named.filter(|(name, _)| !NEVER_PASSED.iter().any(|never| matches(never, name))).collect();
        let withheld = Mutex::new(tenants_variables(&config.get()));
        Self { environment, withheld, config, host, store }
    }

    /// From now on these reach only a tenant that names them.
    pub fn withhold(&self, names: BTreeSet<String>) {
        self.withheld.lock().extend(names);
    }

    /// Refuses a configuration whose processes could not be confined.
    pub fn admit(&self, config: &Config) -> Result<(), StartError> {
        sandbox::admit(config, &self.host)
    }

    pub fn start(&self, launch: Launch<'_>) -> io::Result<Process> {
        let config = self.config.get();
        let variables = self.variables(&config, &launch)?;
        let mut command = if config.is_sandboxed() {
            sandbox::command(&config, &self.host, &self.store, &launch, variables)?
        } else {
            let mut command = Command::new(launch.program);
            command.args(launch.args).env_clear().envs(variables);
            command
        };

        let mut keeper = watcher(KEEPER).spawn()?;
        let id = keeper.id().and_then(|id| i32::try_from(id).ok()).ok_or_else(|| io::Error::other("no process id"))?;
        let group = Group { id: Pid::from_raw(id), _lifeline: keeper.stdin.take(), _keeper: keeper };
        command.current_dir(launch.cwd).process_group(id).kill_on_drop(true);
        let child = command.stdin(launch.stdin).stdout(launch.stdout).stderr(launch.stderr).spawn()?;
        let entry = child.id().and_then(|id| File::open(format!("/proc/{id}")).ok());
        Ok(Process { child, group, _entry: entry, _owner: Arc::clone(launch.owner) })
    }

    fn variables(&self, config: &Config, launch: &Launch<'_>) -> io::Result<Environment> {
        let passed = |pattern| {
            let found = self.environment.iter().filter(move |(name, _)| matches(pattern, name));
            found.map(|(name, value)| (name.clone(), value.clone()))
        };
        let mut variables: Environment = BASE_ENVIRONMENT.into_iter().flat_map(passed).collect();
        // `OPENAI_*` must not hand one tenant's `OPENAI_KEY_OF_ACME` to the others.
        let mut withheld = tenants_variables(config);
        withheld.extend(self.withheld.lock().iter().cloned());
        for entry in launch.env {
            if let Some((name, value)) = entry.split_once('=') {
                variables.insert(name.to_owned(), value.into());
                continue;
            }
            variables.extend(passed(entry).filter(|(name, _)| !withheld.contains(name)));
            for (name, value) in config.tenant(&launch.owner.tenant).env.iter().filter(|(name, _)| matches(entry, name))
            {
                let missing = |cause| io::Error::other(format!("the tenant's `{name}` has no value: {cause}"));
                variables.insert(name.clone(), self.look_up(value).map_err(missing)?);
            }
        }
        Ok(variables)
    }

    fn look_up(&self, value: &EnvValue) -> Result<OsString, String> {
        match value {
            EnvValue::Text(text) => Ok(text.expose().into()),
            EnvValue::Variable(name) => {
                self.environment.get(name).cloned().ok_or_else(|| format!("the gateway has no `{name}` to pass on"))
            }
            EnvValue::File(path) => {
                read_text(path, MAX_KEY_FILE_MIB).map(|text| text.trim().into()).map_err(|error| error.to_string())
            }
        }
    }
}

/// The gateway's variables that a `from_env` names.
pub fn tenants_variables(config: &Config) -> BTreeSet<String> {
    let values = config.tenants.values().chain([&config.tenant_defaults]).flat_map(|tenant| tenant.env.values());
    let source = |value: &EnvValue| match value {
        EnvValue::Variable(name) => Some(name.clone()),
        EnvValue::Text(_) | EnvValue::File(_) => None,
    };
    values.filter_map(source).collect()
}

/// A shell that runs `script` when its input closes, which the kernel sees to even if the gateway is killed.
///
/// It is outside the sandbox, so its `PATH` starts with folders in which no tenant can write.
pub fn watcher(script: &str) -> Command {
    let mut path = OsString::from("/usr/bin:/bin:");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(format!("trap '' HUP INT TERM; read -r _; {script}")).env_clear().env("PATH", path);
    command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    command
}

pub fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

/// Dropping it kills the process and all that it started, except what has left its process group.
pub struct Process {
    pub child: Child,
    group: Group,
    /// The sandbox's rule for `/proc/self` is lost if the kernel forgets that folder, which it does not while it is open.
    _entry: Option<File>,
    _owner: Arc<Owner>,
}

impl Process {
    /// Asks the whole group to end, and kills what is left when the process has ended or its grace is over.
    pub async fn stop(&mut self) -> io::Result<ExitStatus> {
        self.group.signal(Signal::SIGTERM);
        tokio::time::timeout(GRACE, self.child.wait()).await.ok();
        self.group.signal(Signal::SIGKILL);
        // It may have moved to a group of its own.
        self.child.start_kill().ok();
        self.child.wait().await
    }
}

/// The keeper is not waited for while this lives, so the id cannot pass to another group.
struct Group {
    id: Pid,
    _lifeline: Option<ChildStdin>,
    _keeper: Child,
}

impl Group {
    fn signal(&self, signal: Signal) {
        // It fails only if nothing is left to signal.
        killpg(self.id, signal).ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

    use super::*;

    fn start(script: &str, env: &[&str]) -> Process {
        let outer = [("PATH", "/usr/bin:/bin"), ("OPENAI_KEY", "k"), ("SECRET", "s"), ("SKILLGATE_TOKEN", "t")];
        let host = Host { address: ([127, 0, 0, 1], 0).into(), workspace: "/".into(), home: None, approval_mode: None };
        let config = Live::from(Arc::new(Config::default()));
        let (quotas, cwd) = (Quotas::new(config.clone()), Path::new("/"));
        let runner = Runner::new(
            outer.map(|(name, value)| (name.into(), value.into())),
            config,
            host,
            Backend::Memory(Default::default()),
        );
        let owner = &Owner::new(&quotas, "acme", cwd, Arc::default()).unwrap();
        let (args, env) =
            (["-c".to_owned(), script.to_owned()], env.iter().map(|&entry| entry.into()).collect::<Vec<_>>());
        let (stdin, stdout, stderr) = (Stdio::null(), Stdio::piped(), Stdio::null());
        runner
            .start(Launch { owner, program: "sh", args: &args, cwd, env: &env, reads: None, stdin, stdout, stderr })
            .unwrap()
    }

    #[tokio::test]
    async fn only_listed_variables_reach_a_child() {
        let script = r#"echo "$PATH|$OPENAI_KEY|$SECRET|$SKILLGATE_TOKEN|$SET""#;
        let mut process = start(script, &["OPENAI_*", "SKILLGATE_*", "SKILLGATE_TOKEN", "SET=a=b"]);
        let mut output = String::new();
        process.child.stdout.take().unwrap().read_to_string(&mut output).await.unwrap();
        assert_eq!(output, "/usr/bin:/bin|k|||a=b\n");
    }

    /// The output reaches its end only when the grandchild, which holds it open, is gone.
    #[tokio::test]
    async fn a_stubborn_grandchild_ends_however_the_group_does() {
        for way in ["stop", "drop", "lifeline"] {
            let mut process = start("trap '' TERM; sleep 600 & echo started; wait", &[]);
            let mut lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
            assert_eq!(lines.next_line().await.unwrap().as_deref(), Some("started"));
            match way {
                "stop" => assert!(!process.stop().await.unwrap().success()),
                "drop" => drop(process),
                _ => drop(process.group._lifeline.take()),
            }
            let end = tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await;
            assert_eq!(end.unwrap().unwrap(), None, "{way}");
        }
    }
}
