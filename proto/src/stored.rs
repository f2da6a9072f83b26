//! What the policy and skill services keep in their store.

use std::sync::LazyLock;

pub use self::v1::{stored_grant::Grantor, *};
use crate::policy::v1::{SkillOrigin, Workspace};

mod v1 {
    tonic::include_proto!("skillgate.stored.v1");
}

impl StoredSession {
    pub fn workspace(&self) -> &Workspace {
        static UNSET: LazyLock<Workspace> = LazyLock::new(Workspace::default);
        self.workspace.as_ref().unwrap_or(&UNSET)
    }

    pub fn skill(&self, name: &str) -> Option<&StoredSkill> {
        self.skills.iter().find(|skill| skill.origin().name == name)
    }

    /// All that restricts this session beside its rules and its ancestors.
    pub fn restrictions(&self) -> impl Iterator<Item = StoredBound> {
        let ceiling = StoredBound {
            skill: self.fork_skill.clone(),
            ceiling: self.ceiling.clone(),
            deny: Vec::new(),
        };
        let denials = self.skills.iter().map(|skill| StoredBound {
            skill: Some(skill.origin().name.clone()),
            ceiling: None,
            deny: skill.deny.clone(),
        });
        let all = std::iter::once(ceiling)
            .chain(denials)
            .chain(self.bounds.iter().cloned());
        all.filter(|bound| bound.ceiling.is_some() || !bound.deny.is_empty())
    }

    /// The manifest behind a skill's grant.
    pub fn origin_of(&self, grant: &StoredGrant) -> Option<&SkillOrigin> {
        match &grant.grantor {
            Some(Grantor::Skill(name)) => self.skill(name).map(StoredSkill::origin),
            _ => None,
        }
    }
}

impl StoredGrant {
    pub fn is_live(&self, now: u64) -> bool {
        self.expires_at.is_none_or(|expires_at| now < expires_at)
    }
}

impl StoredSkill {
    pub fn origin(&self) -> &SkillOrigin {
        static UNSET: LazyLock<SkillOrigin> = LazyLock::new(SkillOrigin::default);
        self.origin.as_ref().unwrap_or(&UNSET)
    }
}
