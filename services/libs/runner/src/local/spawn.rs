//! Starts a session's process on this machine, in the sandbox if that is on.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use skillgate_config::Config;
use tempfile::TempDir;
use tokio::process::Command;

use super::LocalRunner;
use crate::{
    Launch, Pipes, Process,
    failure::no_folder,
    process::{Belongings, LocalProcess},
    sandbox,
    volumes::{self, VolumeFolders},
};

impl LocalRunner {
    pub(super) fn spawn(&self, launch: &Launch<'_>) -> io::Result<(Box<dyn Process>, Pipes)> {
        let config = self.config.get();
        let mut variables = self.environment.variables(&config, launch)?;
        let mut temporary = Vec::new();
        let mut keep = |folder: TempDir| {
            let path = folder.path().to_owned();
            temporary.push(folder);
            path
        };
        let root = match launch.workspace {
            Some(workspace) => PathBuf::from(&workspace.root),
            None => keep(TempDir::with_prefix("skillgate-toolset-").map_err(no_folder)?),
        };
        let cwd = launch
            .workspace
            .map_or(&*root, |workspace| Path::new(&workspace.cwd));
        let mut settings = None;
        if let Some(file) = launch.settings_file {
            let path = settings
                .insert(keep(folder_outside(&root)?))
                .join("settings.json");
            fs::write(&path, file.content.to_string())?;
            variables.insert(file.variable.clone(), path.into());
        }
        let home = self.lasting_home(&config, launch);
        let mut scratch = None;
        let mut command = if config.is_sandboxed() {
            let folders = sandbox::Folders {
                root: &root,
                cwd,
                settings,
                home,
                scratch: scratch.insert(sandbox::Scratch::new()?),
            };
            sandbox::command(
                &config,
                &self.host,
                (self.store_ports)(),
                launch,
                folders,
                variables,
            )?
        } else {
            variables.extend(home.map(|home| ("HOME".to_owned(), home.into())));
            // Given only a name, the standard library would fork to search the child's `PATH`. That
            // stops every thread of a large gateway for tens of milliseconds.
            let mut command = Command::new(sandbox::find(launch.program, cwd, &variables)?);
            command.arg0(launch.program);
            command.args(launch.args).env_clear().envs(variables);
            command
        };
        command.current_dir(cwd);
        let (process, pipes) = LocalProcess::spawn(
            command,
            launch.is_batch,
            Belongings {
                scratch,
                _temporary: temporary,
            },
        )?;
        Ok((Box::new(process), pipes))
    }

    /// `None` if the process gets a temporary home, or the gateway's own.
    fn lasting_home(&self, config: &Config, launch: &Launch<'_>) -> Option<PathBuf> {
        let is_wanted = matches!(self.volumes, VolumeFolders::One(_))
            || config.is_sandboxed() && launch.keeps_home;
        let volume = launch.workspace?.volume.as_ref().filter(|_| is_wanted)?;
        let made = self.make_volume(launch.tenant, volume).inspect_err(|cause| {
            tracing::warn!(%cause, "cannot use `hosting.volumes`, so a conversation will end with its agent")
        });
        Some(made.ok()?.join(volumes::HOME))
    }
}

fn folder_outside(root: &Path) -> io::Result<TempDir> {
    let candidates = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    let parent = candidates
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .find(|path| !path.starts_with(root))
        .ok_or_else(|| io::Error::other("its settings need a TMPDIR outside the workspace"))?;
    tempfile::Builder::new()
        .prefix("skillgate-agent-")
        .tempdir_in(parent)
        .map_err(no_folder)
}
