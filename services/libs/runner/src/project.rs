//! A workspace's own skills, as the skill service takes them.

use std::path::Path;

use skillgate_proto::{
    policy::v1::Workspace,
    skills::v1::{ManifestFile, Refusal},
    stored::Project,
};

/// It blocks.
pub fn read_project(workspace: &Workspace) -> Project {
    let project =
        skillgate_manifest::read_project(Path::new(&workspace.root), Path::new(&workspace.cwd));
    let files = project.files.into_iter().map(|file| ManifestFile {
        path: file.path,
        content: file.content,
    });
    let refused = project.refused.into_iter().map(|it| Refusal {
        path: it.path,
        reason: it.reason,
    });
    Project {
        files: files.collect(),
        refused: refused.collect(),
    }
}
