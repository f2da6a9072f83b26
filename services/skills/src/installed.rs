//! Chooses between a session's skills and the file that its agent is about to run.

use std::{path::Path, sync::Arc};

use skillgate_manifest::{
    Catalog, Found, Installed, Level, Listed, Skill, Sources, is_project_skill,
};
use skillgate_proto::skills::v1::InstalledSkill;
use skillgate_wire::{ErrorCode, Fault, Result, off_thread_if};

use crate::{Skills, catalog::Authorized, manifests::MAX_PATH_BYTES};

impl Skills {
    pub(crate) async fn find(
        &self,
        authorized: &Authorized,
        name: String,
        installed: Option<InstalledSkill>,
    ) -> Result<Listed> {
        let root = &authorized.workspace.root;
        let installed = installed.filter(|_| !authorized.workspace.hosted);
        let in_project = installed
            .as_ref()
            .and_then(|it| Path::new(&it.path).strip_prefix(root).ok());
        let in_project = in_project
            .filter(|path| is_project_skill(path))
            .map(Path::to_owned);
        let is_local = self.config().hooks.are_local;
        let (known, is_late) = self
            .with_catalog(authorized, move |catalog| {
                let loaded = catalog.skills.iter().map(|it| &it.skill.path);
                let others = catalog.shadowed.iter().chain(&catalog.refused);
                let mut read = loaded.chain(others.map(|it| &it.path));
                let is_late = in_project.is_some_and(|path| !read.any(|it| path == Path::new(it)));
                Ok((find(catalog, &name), is_late))
            })
            .await?;
        // A gateway reads a project's skills once, so that an agent cannot write itself a new one.
        let Some(installed) = installed.filter(|_| is_local || !is_late) else {
            return known;
        };
        // The operator's skills outrank a project's, and a project's stay as the session first saw them.
        let outranks = |Listed { skill, .. }: &&Listed| match skill.level {
            Level::Config | Level::Tenant => true,
            Level::Project => skill
                .directory
                .as_ref()
                .is_some_and(|it| installed.path == format!("{it}/SKILL.md")),
            _ => false,
        };
        if let Some(known) = known.iter().find(outranks) {
            return Ok(known.clone());
        }
        let mut skill = self.parse(installed).await?;
        // The operator has the same file, and so vouches for it.
        let is_vouched_for = known.is_ok_and(|it| it.trusted && it.skill.digest == skill.digest);
        let is_trusted = is_vouched_for || self.approves(authorized, &skill.digest).await?;
        let name = skill.name.clone();
        if is_vouched_for {
            skill.is_external = false;
            skill.level = skill.level.max(Level::User);
        }
        let alone = Found {
            skills: vec![Arc::new(skill)],
            ..Found::default()
        };
        // The catalog applies the agent's own list of skills.
        let catalog = Catalog::new(&Sources {
            config: &self.config(),
            agent: &authorized.session.agent,
            tenant: &Found::default(),
            project: &alone,
            operator: &Found::default(),
            trusts: &|_| is_trusted,
        });
        find(&catalog, &name)
    }

    async fn parse(&self, installed: InstalledSkill) -> Result<Skill> {
        let InstalledSkill {
            name,
            path,
            content,
            level,
            plugin_root,
        } = installed;
        let longest = [&name, &path, &plugin_root]
            .map(String::len)
            .into_iter()
            .max();
        Fault::check_limit(
            "bytes in a skill's name or path",
            longest.unwrap_or(0),
            MAX_PATH_BYTES,
        )?;
        if !path.starts_with('/') {
            return Err(Fault::invalid(
                "an installed skill's `path` must be absolute",
            ));
        }
        let plugin_root = (!plugin_root.is_empty()).then(|| plugin_root.into());
        let installed = Installed::new(name, path.into(), &level, plugin_root);
        let config = self.config();
        off_thread_if(true, move || {
            installed.parse(&content, &config).map_err(|refusal| {
                let message = format!("{} did not load: {}", refusal.path, refusal.note());
                Fault::new(ErrorCode::InvalidSkill, message)
            })
        })
        .await
    }
}

fn find(catalog: &Catalog, name: &str) -> Result<Listed> {
    let found = catalog.find(name).cloned();
    found.map_err(|absence| Fault::new(ErrorCode::SkillNotFound, absence))
}
