//! Skills as seen from this machine, with no service running.

use std::{fs, io, path::Path};

use skillgate_config::Config;

use crate::{
    Catalog, Found, Level, OperatorFolders, Origin, Refusal, Sources, load_project, read_project,
    read_skill, walk::Walk,
};

/// The skills that a hosted session of the default agent would have in the absolute folder
/// `workspace`, except a tenant's stored ones.
pub fn local_catalog(config: &Config, home: Option<&Path>, workspace: &Path) -> Catalog {
    Catalog::new(&Sources {
        config,
        agent: config.default_agent().unwrap_or_default(),
        tenant: &Found::default(),
        project: &load_project(
            read_project(workspace, workspace),
            workspace,
            workspace,
            config,
        ),
        operator: &OperatorFolders::new(home.map(Path::to_owned)).scan(config),
        trusts: &|_| true,
    })
}

/// Reads every manifest at any depth below `root` as a project's. `root` may also be one
/// `SKILL.md`.
pub fn read_tree(root: &Path, config: &Config) -> io::Result<Found> {
    let mut found = Found::default();
    for outcome in Walk::whole_tree().search_file_or_folder(root)? {
        found.add(outcome.and_then(|file| {
            let path = file.path.to_string_lossy();
            let content = file.read()?;
            let directory = directory_of(&file.path)
                .map_err(|error| Refusal::new(&*path, error.to_string()))?;
            let origin = Origin::in_folder(Level::Project, &path, &directory);
            read_skill(&content, origin, config)
        }));
    }
    Ok(found)
}

/// Keeps links unresolved, unless the folder's path ends in `..`.
fn directory_of(manifest: &Path) -> io::Result<std::path::PathBuf> {
    let mut directory = std::path::absolute(manifest)?;
    directory.pop();
    if directory.file_name().is_some() {
        Ok(directory)
    } else {
        fs::canonicalize(directory)
    }
}
