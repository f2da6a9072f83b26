//! Cleans up after the gateway, even if it is killed.

use std::{ffi::OsString, process::Stdio};

use tokio::process::Command;

/// A shell that runs `script` when its stdin closes, which happens even if the gateway is killed.
///
/// It is outside the sandbox, so its `PATH` starts with folders in which no tenant can write.
pub fn watcher(script: &str) -> Command {
    let mut path = OsString::from("/usr/bin:/bin:");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    let mut command = Command::new("/bin/sh");
    command
        .arg("-c")
        .arg(format!("trap '' HUP INT TERM; read -r _; {script}"))
        .env_clear()
        .env("PATH", path);
    command
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    command
}
