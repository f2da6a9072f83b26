//! Kills all that a sandboxed process has started, however that has detached itself.
//!
//! Landlock lets a process signal only those in its own domain, and in domains inside that one. So a
//! shell in a domain around the sandbox can send SIGKILL to "every process", and reach just these.
//! Nothing in the sandbox can signal the shell.

use std::{
    fs::{self, File},
    io,
    os::unix::process::{CommandExt, parent_id},
    path::Path,
    process::{Command, Stdio},
};

use landlock::{
    AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};

/// It refuses to go on if it can signal the gateway, since it would then kill far too much. It waits
/// in the background, so that it is no child of the sandboxed process.
const SCRIPT: &str = r#"
    kill -s 0 "$0" && exit 1
    exec 3<&0
    (trap '' HUP INT TERM; read -r _ <&3; kill -s KILL -- -1) &
"#;

pub struct Lifeline(File);

impl Lifeline {
    /// Removes the pipe's name, so that nobody else can hold it open.
    pub fn take(path: &Path) -> io::Result<Self> {
        let end = File::open(path)?;
        fs::remove_file(path).map(|()| Self(end))
    }
}

/// Puts this process into the outer domain, and leaves the shell there until `lifeline` closes.
pub fn start(Lifeline(end): Lifeline) -> io::Result<()> {
    scope_signals().map_err(io::Error::other)?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).arg(parent_id().to_string());
    shell.env_clear().current_dir("/").process_group(0);
    let status = shell
        .stdin(end)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    match status.success() {
        true => Ok(()),
        false => Err(io::Error::other("Landlock does not confine signals")),
    }
}

fn scope_signals() -> Result<(), RulesetError> {
    // A domain that says nothing of moving files between folders forbids that.
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::Refer)?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::Refer))?
        .restrict_self()
        .map(drop)
}
