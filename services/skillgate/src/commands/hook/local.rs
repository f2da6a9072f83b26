//! Collects what only this machine knows for the gateway: the disk, settings and skills.

use std::{
    collections::HashSet,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};
use skillgate_agents::{
    Agent,
    hooks::{Local, Manifest, Missing, Payload, SettingsFile},
    settings::MAX_SETTINGS_MIB,
};
use skillgate_config::Settings;
use skillgate_disk::{Facts, Observer, WorkspaceFacts};
use skillgate_engine::{Call, Context, Decision};
use skillgate_manifest::{ProjectFiles, read_project};
use skillgate_text::read_text;

use crate::commands::{Result, rule_texts};

pub struct Disk {
    pub local: Local,
    agent: &'static Agent,
    context: Context,
    settings_files: Vec<PathBuf>,
}

impl Disk {
    /// Gathers what every event needs, and also returns the event's `cwd` with its links resolved.
    pub fn inspect(agent: &'static Agent, payload: &Payload) -> Result<(Self, String)> {
        let cwd = real(Path::new(if payload.cwd.is_empty() {
            "."
        } else {
            &payload.cwd
        }))?;
        let root = agent
            .project()
            .map_or_else(|| Ok(cwd.clone()), |project| real(&project))?;
        let home = std::env::home_dir().map(|home| real(&home)).transpose()?;

        let mut context = Context::new(&root);
        context.home.clone_from(&home);
        WorkspaceFacts::detect(Path::new(&root)).apply_to(&mut context);
        let facts = (!payload.tool_name.is_empty()).then(|| {
            let mut call = Call::new(&payload.tool_name, &payload.tool_input);
            call.cwd = Some(cwd.as_str()).filter(|cwd| *cwd != root);
            Observer::new(&context).facts(&call)
        });
        let Facts {
            resolved_paths,
            mut disk,
        } = facts.unwrap_or_default();
        disk.agent_session = Some(payload.session_id.clone());

        let mut settings_files = agent.settings_files(Path::new(&root));
        settings_files.retain(|file| !is_absent(file));
        let local = Local {
            home: home.unwrap_or_default(),
            repository: context.workspace_is_repository,
            case_insensitive: context.case_insensitive_paths,
            resolved_paths,
            disk: Some(disk),
            settings_digest: digest_of(&settings_files)?,
            root,
            ..Local::default()
        };
        Ok((
            Self {
                local,
                agent,
                context,
                settings_files,
            },
            cwd,
        ))
    }

    pub fn read(&mut self, missing: Missing) -> Result<()> {
        if let Missing::Disk(query) = missing {
            let resolved_paths = std::mem::take(&mut self.local.resolved_paths);
            let mut facts = Facts {
                resolved_paths,
                disk: self.local.disk.take().unwrap_or_default(),
            };
            Observer::new(&self.context).answer(query, &mut facts);
            self.local.resolved_paths = facts.resolved_paths;
            self.local.disk = Some(facts.disk);
            return Ok(());
        }
        let mut settings = Vec::new();
        for file in &self.settings_files {
            let mut rules = rules_of(file)?;
            let widens = !rules.allow.is_empty() || !rules.additional_directories.is_empty();
            if widens && !self.agent.may_widen(file, Path::new(&self.local.root)) {
                rules.allow.clear();
                rules.additional_directories.clear();
            }
            settings.push(rules);
        }
        self.local.settings = Some(settings);
        if missing == Missing::SettingsAndSkills {
            let mut project = read_project(Path::new(&self.local.root));
            drop_other_agents_duplicates(&mut project, Path::new(self.agent.own_skill_folder()));
            let files = project.files.into_iter();
            let files = files.map(|file| Manifest::Read {
                path: file.path,
                base64: BASE64_STANDARD.encode(file.content),
            });
            let refused = project.refused.into_iter().map(|it| Manifest::Refused {
                path: it.path,
                refused: it.reason,
            });
            self.local.project_skills = Some(files.chain(refused).collect());
        }
        Ok(())
    }
}

/// An agent runs the skill from its own folder, so a skill of the same name in another agent's
/// folder must not shadow it.
fn drop_other_agents_duplicates(project: &mut ProjectFiles, own_folder: &Path) {
    let own = project
        .files
        .iter()
        .filter_map(|file| Path::new(&file.path).strip_prefix(own_folder).ok());
    let own: HashSet<PathBuf> = own.map(Path::to_owned).collect();
    project.files.retain(|file| {
        let path = Path::new(&file.path);
        path.starts_with(own_folder)
            || !own.contains(&path.components().skip(2).collect::<PathBuf>())
    });
}

/// Resolves links. A folder that does not exist is only made absolute.
fn real(folder: &Path) -> Result<String> {
    let real = folder
        .canonicalize()
        .or_else(|_| std::path::absolute(folder))?;
    Ok(real
        .into_os_string()
        .into_string()
        .map_err(|path| format!("the path `{}` is not UTF-8", path.display()))?)
}

/// A file that is there and cannot be read is an error, since it may hold deny rules.
fn is_absent(file: &Path) -> bool {
    file.metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

fn digest_of(files: &[PathBuf]) -> Result<String> {
    let mut digest = Sha256::new();
    for file in files {
        for part in [
            file.as_os_str().as_encoded_bytes(),
            read_text(file, MAX_SETTINGS_MIB)?.as_bytes(),
        ] {
            digest.update(part.len().to_be_bytes());
            digest.update(part);
        }
    }
    Ok(format!("{:x}", digest.finalize()))
}

fn rules_of(file: &Path) -> Result<SettingsFile> {
    let settings = Settings::load(file)?;
    let list = |decision| rule_texts(&settings.rules, decision);
    Ok(SettingsFile {
        path: settings.file.to_string_lossy().into_owned(),
        allow: list(Decision::Allow),
        ask: list(Decision::Ask),
        deny: list(Decision::Deny),
        additional_directories: settings.additional_directories,
    })
}
