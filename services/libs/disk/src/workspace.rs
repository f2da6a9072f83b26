//! What the disk says of a workspace as a whole.

use std::{fs, path::Path};

use skillgate_engine::Context;

/// How many of the workspace's entries are read in search of a name with a letter in it.
const ENTRIES: usize = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WorkspaceFacts {
    /// The root holds a `.git`.
    pub is_repository: bool,
    /// `.ENV` opens the file `.env`.
    pub ignores_case: bool,
}

impl WorkspaceFacts {
    pub fn detect(root: &Path) -> Self {
        // On a Mac the home and most other volumes ignore case, even if the workspace's own does
        // not.
        let ignores_case = cfg!(target_os = "macos") || opens_in_other_case(root);
        Self {
            is_repository: root.join(".git").exists(),
            ignores_case,
        }
    }

    pub fn apply_to(self, context: &mut Context) {
        context.workspace_is_repository = self.is_repository;
        context.case_insensitive_paths = self.ignores_case;
    }
}

/// Detects a case-insensitive folder, such as a Mac's in a container or a Windows drive under WSL.
/// Two names that differ only in case fool it, which only makes deny and ask rules match more.
fn opens_in_other_case(root: &Path) -> bool {
    let entries = fs::read_dir(root)
        .into_iter()
        .flatten()
        .flatten()
        .take(ENTRIES);
    let mut names = entries.map(|entry| entry.file_name());
    let other_case = names.find_map(|name| {
        [name.to_ascii_uppercase(), name.to_ascii_lowercase()]
            .into_iter()
            .find(|other| *other != name)
    });
    other_case.is_some_and(|name| root.join(name).symlink_metadata().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_ignores_case_if_its_files_open_under_another() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::write(root.join("1"), "").unwrap();
        fs::write(root.join("notes"), "").unwrap();
        assert_eq!(opens_in_other_case(root), root.join("NOTES").exists());
        fs::write(root.join("NOTES"), "").unwrap();
        assert_eq!(
            WorkspaceFacts::detect(root),
            WorkspaceFacts {
                is_repository: false,
                ignores_case: true
            }
        );
        fs::create_dir(root.join(".git")).unwrap();
        assert!(WorkspaceFacts::detect(root).is_repository);
    }
}
