//! `--skill`: what invoking skills would add to the session.

use std::path::Path;

use skillgate_config::{BroadGrants, Config};
use skillgate_engine::{Decision, Entry, Source};
use skillgate_manifest::{LocalSkill, Withheld, find_skill};

use super::session::Session;
use crate::commands::Failure;
use crate::terminal;

impl Session {
    pub fn invoke(&mut self, names: &[String], config: &Config) -> Result<(), Failure> {
        let (mut fork, mut injected) = (None, Vec::new());
        for name in names {
            let home = self.context.home.as_deref().map(Path::new);
            let found = find_skill(config, home, Path::new(&self.context.workspace), name)?;
            if found.skill.fork
                && let Some(outer) = fork.replace(found.skill.name.clone()).filter(|outer| *outer != found.skill.name)
            {
                return Err(
                    format!("skills `{outer}` and `{name}` are both forks, and a fork cannot start another").into()
                );
            }
            injected.extend_from_slice(&found.skill.toolsets);
            self.apply(found, config);
        }
        let equipment = config.equipment(config.default_agent(), &injected);
        equipment.declare_in(&mut self.context);
        self.ceilings.extend(equipment.ceiling);
        Ok(())
    }

    fn apply(&mut self, LocalSkill { skill, mut rights }: LocalSkill, config: &Config) {
        let hold = match config.skills.broad_grants {
            BroadGrants::Allow => None,
            BroadGrants::Approve => Some("it is broad, and only a server knows whether an admin approved this skill"),
            BroadGrants::Never => Some("it is broad, and `skills.broad_grants` is `never`"),
        };
        if let Some(reason) = hold {
            let broad = rights.allow.extract_if(.., |rule| rule.is_broad());
            rights
                .withheld
                .extend(broad.map(|rule| Withheld { entry: rule.text().to_owned(), reason: reason.to_owned() }));
        }
        for Withheld { entry, reason } in &rights.withheld {
            terminal::warn(&format!("skill `{}`: `{entry}` is withheld: {reason}", skill.name));
        }

        let source = Source::Skill { name: skill.name.clone() };
        for (decision, rules) in [(Decision::Allow, rights.allow), (Decision::Deny, rights.deny)] {
            self.rules.extend(rules.into_iter().map(|rule| Entry { decision, rule, source: source.clone() }));
        }
        self.ceilings.extend(rights.ceiling.map(|rules| config.ceiling(rules, &skill.toolsets, source)));
        self.context.skill_directories.extend(skill.directory.clone());
    }
}
