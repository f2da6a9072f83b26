//! Which skills a session has: levels, trust and shadowing.

use std::{collections::HashMap, sync::Arc};

use skillgate_config::Config;

use crate::{Level, Refusal, Skill, inline};

/// How far a name may be from the one that is suggested for it.
const MAX_TYPOS: usize = 2;

/// Manifests that loaded or were refused, in order of precedence.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub skills: Vec<Arc<Skill>>,
    pub refused: Vec<Refusal>,
    /// Names whose manifests do not load just now. No untrusted skill may take one.
    pub held: Vec<String>,
}

impl Found {
    pub fn add(&mut self, outcome: Result<Skill, Refusal>) {
        match outcome {
            Ok(skill) => self.skills.push(Arc::new(skill)),
            Err(refusal) => self.refused.push(refusal),
        }
    }
}

/// Everything that one session draws its skills from.
pub struct Sources<'a> {
    pub config: &'a Config,
    /// A key of the configuration's `agents`. Any other name gets the discovered skills and no
    /// inline ones.
    pub agent: &'a str,
    pub tenant: &'a Found,
    pub project: &'a Found,
    /// The user, extension and bundled levels.
    pub operator: &'a Found,
    /// Asked only about the project's skills and external ones: the others are always trusted.
    pub trusts: &'a dyn Fn(&Skill) -> bool,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub skill: Arc<Skill>,
    pub trusted: bool,
    /// The paths of the skills of the same name that it hides.
    pub shadows: Vec<String>,
}

/// A session's skills, and the manifests that it does not have.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub skills: Vec<Listed>,
    pub refused: Vec<Refusal>,
    /// Valid manifests hidden by another of the same name.
    pub shadowed: Vec<Refusal>,
    /// The skills of those manifests.
    pub shadowed_skills: Vec<Listed>,
}

impl Catalog {
    /// Keeps one skill per name: trusted first, then by level, then in the order found.
    pub fn new(sources: &Sources<'_>) -> Self {
        let Sources { config, agent, .. } = *sources;
        let settings = config.agents.get(agent).map(|agent| &agent.skills);
        let mut all = Found::default();
        for skill in settings.iter().flat_map(|settings| &settings.inline) {
            all.add(inline::load(skill, config));
        }
        if settings.is_none_or(|settings| settings.local) {
            let only = settings
                .map(|settings| settings.only.as_slice())
                .unwrap_or_default();
            for found in [sources.tenant, sources.project, sources.operator] {
                let is_listed = |skill: &&Arc<Skill>| only.is_empty() || only.contains(&skill.name);
                all.skills
                    .extend(found.skills.iter().filter(is_listed).cloned());
                all.refused.extend(found.refused.iter().cloned());
            }
            let file = config.file.clone().unwrap_or_default();
            for name in only {
                if all.skills.iter().all(|skill| skill.name != *name) {
                    let reason =
                        format!("the agent `{agent}` lists `{name}`, but no skill has that `name`");
                    all.refused
                        .push(Refusal::new(file.to_string_lossy(), reason));
                }
            }
        }
        let mut catalog = Self::unranked(all);
        let mut candidates = std::mem::take(&mut catalog.skills);
        for listed in &mut candidates {
            listed.trusted = (listed.skill.level != Level::Project && !listed.skill.is_external)
                || (sources.trusts)(&listed.skill);
        }
        candidates.retain(|it| it.trusted || !sources.operator.held.contains(&it.skill.name));
        candidates.sort_by_key(|listed| (!listed.trusted, listed.skill.level));

        let mut positions: HashMap<&str, usize> = HashMap::new();
        for candidate in &candidates {
            let position = *positions
                .entry(&candidate.skill.name)
                .or_insert(catalog.skills.len());
            match catalog.skills.get_mut(position) {
                None => catalog.skills.push(candidate.clone()),
                Some(winner) => {
                    if let Some(refusal) = winner.shadow(candidate) {
                        catalog.shadowed.push(refusal);
                        catalog.shadowed_skills.push(candidate.clone());
                    }
                }
            }
        }
        catalog
    }

    /// Lists every skill as trusted, without shadowing.
    pub fn unranked(found: Found) -> Self {
        let skills = found.skills.into_iter().map(|skill| Listed {
            skill,
            trusted: true,
            shadows: Vec::new(),
        });
        Self {
            skills: skills.collect(),
            refused: found.refused,
            ..Self::default()
        }
    }

    /// Finds a skill by its name, or else by its folder's name.
    pub fn find(&self, name: &str) -> Result<&Listed, String> {
        let named = |name_of: fn(&Skill) -> &str| {
            self.skills
                .iter()
                .find(|listed| name_of(&listed.skill) == name)
        };
        named(|skill| &skill.name)
            .or_else(|| named(|skill| &skill.folder_name))
            .ok_or_else(|| self.not_found_message(name))
    }

    fn not_found_message(&self, name: &str) -> String {
        let in_folder =
            |refusal: &&Refusal| refusal.path.rsplit('/').take(2).any(|part| part == name);
        if let Some(refusal) = self.refused.iter().chain(&self.shadowed).find(in_folder) {
            return format!("no skill `{name}`: {refusal}");
        }
        let names = self.skills.iter().map(|listed| listed.skill.name.as_str());
        let near = names
            .filter(|known| known.len().abs_diff(name.len()) <= MAX_TYPOS)
            .map(|known| {
                (
                    strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase()),
                    known,
                )
            });
        let hint = match near.min().filter(|(typos, _)| *typos <= MAX_TYPOS) {
            Some((_, known)) => format!("did you mean `{known}`?"),
            None => "a project's skills are read when the session opens".to_owned(),
        };
        format!(
            "no skill `{name}` among the {} that this session has; {hint}",
            self.skills.len()
        )
    }
}

impl Listed {
    fn shadow(&mut self, loser: &Self) -> Option<Refusal> {
        let skill = &self.skill;
        let lost = &loser.skill;
        // The same skill is found at two levels if the workspace is the home or holds a configured
        // folder.
        if skill.directory.is_some()
            && skill.directory == lost.directory
            && skill.digest == lost.digest
        {
            return None;
        }
        self.shadows.push(lost.path.clone());
        let untrusted = if self.trusted && !loser.trusted {
            "it is untrusted, and "
        } else {
            ""
        };
        let reason = format!(
            "{untrusted}`{}` is shadowed by the {} skill at {}",
            lost.name, skill.level, skill.path
        );
        Some(Refusal::new(&lost.path, reason))
    }
}
