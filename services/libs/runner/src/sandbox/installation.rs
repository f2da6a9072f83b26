//! What a program needs in order to run: the system's files, the toolchains on `PATH`, and its own
//! installation.

use std::{
    env, fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use skillgate_config::{Config, Transport};

use super::files::Layout;
use crate::environment::Variables;

pub const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// Only the machine-wide parts of `/proc`, since the rest shows every process's command line.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /dev/random /dev/urandom \
    /sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage /sys/fs/cgroup/cpu.max \
    /sys/fs/cgroup/memory.max /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime \
    /proc/version /proc/filesystems /proc/sys/vm /proc/sys/kernel/osrelease /etc/ssl/certs \
    /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf \
    /etc/pki/ca-trust";

/// Names in `/etc`, where services also keep their keys. A final `*` stands for any ending.
const SYSTEM_SETTINGS: &str = "alternatives bash.bashrc ca-certificates* crypto-policies \
    debian_version fonts gai.conf gitattributes gitconfig group host.conf hostname hosts inputrc \
    java* ld.so.* ld-musl-* locale.* localtime magic* mime.types nsswitch.conf os-release passwd \
    perl profile* protocols python* resolv.conf services shells terminfo timezone claude-code \
    qwen-code";

/// Siblings of a `bin` folder. `share` is left out, since `~/.local/share` holds keys.
const BESIDE_BIN: [&str; 9] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "pyvenv.cfg",
    "ssl/openssl.cnf",
    "ssl/cert.pem",
    "ssl/cacert.pem",
    "etc/gitconfig",
];

/// Variables that name certificates to trust.
const CERTIFICATES: [&str; 4] = [
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

const SCRIPTS: [&str; 5] = ["js", "mjs", "cjs", "ts", "py"];
const PACKAGE_FILES: [&str; 2] = ["package.json", "pyproject.toml"];

/// The programs of the agents and toolsets that run here.
pub fn commands(config: &Config) -> impl Iterator<Item = &String> {
    let toolsets = config
        .toolsets
        .values()
        .filter_map(|toolset| match &toolset.transport {
            Transport::Stdio { command, .. } => Some(command),
            Transport::Http { .. } => None,
        });
    config
        .agents
        .values()
        .filter_map(|agent| agent.command.first())
        .chain(toolsets)
}

/// Looks a program up as `execvp` would.
pub fn find(program: &str, cwd: &Path, variables: &Variables) -> io::Result<PathBuf> {
    if program.contains('/') {
        let path = cwd.join(program);
        return path.metadata().map(|_| path);
    }
    let can_run = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let found = search_path(variables)
        .into_iter()
        .map(|folder| cwd.join(folder).join(program))
        .find(can_run);
    found.ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn search_path(variables: &Variables) -> Vec<PathBuf> {
    env::split_paths(
        variables
            .get("PATH")
            .map_or("/usr/bin:/bin".as_ref(), |path| path.as_os_str()),
    )
    .collect()
}

pub fn of_system(variables: &Variables) -> Vec<PathBuf> {
    let is_listed = |name: &str| {
        SYSTEM_SETTINGS
            .split_whitespace()
            .any(|pattern| crate::environment::matches(pattern, name))
    };
    let settings = fs::read_dir("/etc")
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(is_listed))
        .map(|entry| entry.path());
    let mut paths: Vec<_> = SYSTEM
        .split_whitespace()
        .map(PathBuf::from)
        .chain(settings)
        .collect();
    paths.extend(
        CERTIFICATES
            .iter()
            .filter_map(|name| variables.get(*name))
            .map(PathBuf::from),
    );
    for folder in search_path(variables) {
        paths.extend(beside_bin(&folder));
        paths.push(folder);
    }
    paths
}

/// The program, and the files among its arguments, each with the package that it is part of.
pub fn of_command(
    layout: &Layout,
    program: &Path,
    args: &[String],
    variables: &Variables,
) -> Vec<PathBuf> {
    // `env NAME=value PROGRAM` runs the first word that sets nothing.
    let wrapped = args
        .iter()
        .find(|word| !word.contains('='))
        .filter(|_| program.ends_with("env"));
    let wrapped = wrapped.and_then(|word| find(word, Path::new("/"), variables).ok());
    let files = args
        .iter()
        .map(PathBuf::from)
        .filter(|path| path.is_absolute() && path.is_file());
    let mut paths = Vec::new();
    for file in [program.to_owned()]
        .into_iter()
        .chain(wrapped)
        .chain(files)
        .filter(|file| layout.trusts(file))
    {
        for file in file.canonicalize().into_iter().chain([file]) {
            paths.extend(package_of(&file).map(Path::to_owned));
            paths.extend(file.parent().into_iter().flat_map(beside_bin));
            paths.push(file);
        }
    }
    paths
}

fn beside_bin(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
    prefix
        .map(|prefix| BESIDE_BIN.map(|name| prefix.join(name)))
        .into_iter()
        .flatten()
}

/// The outermost `node_modules` that holds a file; or, for a script, the package in its folder or
/// the one above.
fn package_of(file: &Path) -> Option<&Path> {
    let is_script = file
        .extension()
        .is_some_and(|extension| SCRIPTS.iter().any(|script| extension == *script));
    let is_package = |folder: &&Path| {
        let holds_home = env::home_dir().is_some_and(|home| home.starts_with(folder));
        is_script && !holds_home && PACKAGE_FILES.iter().any(|name| folder.join(name).is_file())
    };
    let modules = file
        .ancestors()
        .filter(|folder| folder.ends_with("node_modules"))
        .last();
    modules.or_else(|| file.ancestors().skip(1).take(2).find(is_package))
}
