//! Holds back program files that may be cut short or briefly missing. Deny rules see through a
//! launcher only as far as its file describes it.

use std::path::{Path, PathBuf};

use skillgate_config::ProgramFiles;

use super::sources::Version;

/// TOML has no mark for the end of a file, so the operator confirms by saving the configuration.
#[derive(Default)]
pub struct Doubted(Option<(ProgramFiles, Option<Version>)>);

impl Doubted {
    /// `saved` is the version of the configuration file.
    pub fn check(
        &mut self,
        running: &ProgramFiles,
        next: &ProgramFiles,
        saved: Option<Version>,
        is_whole: impl Fn(&Path) -> bool,
    ) -> Result<(), String> {
        let Some(file) = shortened(running, next).find(|file| !is_whole(file)) else {
            self.0 = None;
            return Ok(());
        };
        match &self.0 {
            Some((doubted, when)) if doubted == next && *when != saved => return Ok(()),
            _ => self.0 = Some((next.clone(), saved)),
        }
        Err(format!(
            "{}: is gone or has lost lines; if that is meant, save the configuration file again",
            file.display()
        ))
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
