//! Where Skillgate keeps a person's own files, by the XDG base directory specification.

use std::{env, path::PathBuf};

use crate::failure::Result;

/// Holds the person's `skillgate.yaml` and their tokens.
pub fn config() -> Result<PathBuf> {
    folder("XDG_CONFIG_HOME", ".config")
}

/// Holds the store of the hooks that decide on this machine.
pub fn state() -> Result<PathBuf> {
    folder("XDG_STATE_HOME", ".local/state")
}

/// A server's callers may be admins, so it does not share the hooks' store.
pub fn server_data() -> Result<PathBuf> {
    Ok(state()?.join("serve"))
}

/// Not inside [`state`], where the rules would keep an agent from its own checkout.
pub fn volumes() -> Result<PathBuf> {
    Ok(state()?.with_file_name("skillgate-volumes"))
}

fn folder(variable: &str, in_home: &str) -> Result<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from);
    let usual = || Some(env::home_dir()?.join(in_home));
    let base = chosen.filter(|path| path.is_absolute()).or_else(usual);
    Ok(base
        .ok_or("cannot find your home folder; set HOME")?
        .join("skillgate"))
}
