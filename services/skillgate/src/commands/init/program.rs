//! How the hooks find this program, also after it has been moved or upgraded.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use skillgate_agents::hooks::PROGRAM;

use super::place::Choice;
use crate::commands::Result;

/// The folder, in the home, of the copy that the hooks use if they find no other.
const SPARE_FOLDER: &str = ".local/share/skillgate/bin";

/// The shell's words for where to look: where the program is now, then on the agent's own `PATH`,
/// then the spare copy. A team's file names no folder of this machine, and an administrator's none
/// of one person's.
pub fn search_path(choice: Choice) -> Result<String> {
    let mut parts = Vec::new();
    if let Some(folder) = own_folder()?.filter(|_| choice != Choice::Shared) {
        let folder = folder.to_str().filter(|it| !it.contains(':'));
        parts.extend(folder.map(shlex::try_quote).transpose()?.map(String::from));
    }
    parts.push(match choice {
        Choice::Managed => "\"$PATH\"".to_owned(),
        _ => format!("\"$PATH:$HOME/{SPARE_FOLDER}\""),
    });
    Ok(parts.join(":"))
}

/// A link on `PATH` outlasts the versioned folder that it leads to.
fn own_folder() -> Result<Option<PathBuf>> {
    let own = env::current_exe()?.canonicalize()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = env::split_paths(&path).chain(own.parent().map(Path::to_owned));
    let holds_it = |folder: &PathBuf| {
        folder
            .join(PROGRAM)
            .canonicalize()
            .is_ok_and(|it| it == own)
    };
    Ok(folders.find(|folder| folder.is_absolute() && holds_it(folder)))
}

/// It is a second name for the same file where that is possible, and so takes no room.
pub fn keep_spare() -> Result<()> {
    let home = env::home_dir().ok_or("cannot find your home folder; set HOME")?;
    let (own, folder) = (env::current_exe()?.canonicalize()?, home.join(SPARE_FOLDER));
    fs::create_dir_all(&folder)?;
    let scratch = tempfile::tempdir_in(&folder)?;
    let new = scratch.path().join(PROGRAM);
    fs::hard_link(&own, &new).or_else(|_| fs::copy(&own, &new).map(drop))?;
    Ok(fs::rename(new, folder.join(PROGRAM))?)
}
