//! Holds back program files that may be cut short or briefly missing. Deny rules see through a
//! launcher only as far as its file describes it.

use std::path::{Path, PathBuf};

use skillgate_config::ProgramFiles;

/// TOML has no mark for the end of a file, so the operator confirms by saving the configuration.
pub fn check(
    running: &ProgramFiles,
    next: &ProgramFiles,
    is_whole: impl Fn(&Path) -> bool,
) -> Result<(), String> {
    match shortened(running, next).find(|file| !is_whole(file)) {
        None => Ok(()),
        Some(file) => Err(format!(
            "{}: is gone or has lost lines; if that is meant, save the configuration file again",
            file.display()
        )),
    }
}

fn shortened<'a>(
    running: &'a ProgramFiles,
    next: &'a ProgramFiles,
) -> impl Iterator<Item = &'a PathBuf> {
    let is_shortened = |(file, before): &(&PathBuf, &String)| {
        let is_wanted = |folder: &PathBuf| file.parent() == Some(folder.as_path());
        let mut files = next.files.iter().zip(&next.texts);
        let now = files.find(|(name, _)| name == file);
        let (before, now) = (
            lines(before),
            lines(now.map_or("", |(_, text)| text.as_str())),
        );
        next.folders.iter().any(is_wanted)
            && (now.len() < before.len() || before.last().is_some_and(|end| !now.contains(end)))
    };
    let files = running.files.iter().zip(&running.texts);
    files.filter(is_shortened).map(|(file, _)| file)
}

/// Those that say something.
fn lines(text: &str) -> Vec<&str> {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect()
}
