//! `agents`: what a session runs, and which toolsets and skills it has.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    path::PathBuf,
};

use super::{process, toolset_table::Toolsets};
use crate::{
    BuiltIn, InlineSkill, Node, Parsed, Reader, Value,
    docker::{self, keys},
};

const KEYS: &[&str] = &[
    "command",
    "env",
    "profile",
    "readonly",
    "toolsets",
    "use_toolsets",
    "skills",
    "use_skills",
];

pub(super) type SkillGroups = BTreeMap<String, AgentSkills>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Agent {
    /// The program and its arguments; empty for an agent whose sessions only check.
    pub command: Vec<String>,
    /// Each entry is `NAME`, `PREFIX_*` or `NAME=value`.
    pub env: Vec<String>,
    /// `None` picks the profile from the command.
    pub profile: Option<ProfileChoice>,
    pub readonly: bool,
    pub toolsets: Vec<String>,
    /// The built-in toolsets that are written in place, and so have no name.
    pub built_in: Vec<BuiltIn>,
    pub skills: AgentSkills,
}

/// The profile that says how an agent names its tools, and how to make it ask for permission.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProfileChoice {
    /// One that the gateway ships.
    Named(String),
    File(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AgentSkills {
    /// Whether discovered skills are offered.
    pub local: bool,
    /// If not empty, only the discovered skills with these names are.
    pub only: Vec<String>,
    pub inline: Vec<InlineSkill>,
}

impl Default for AgentSkills {
    fn default() -> Self {
        Self {
            local: true,
            only: Vec::new(),
            inline: Vec::new(),
        }
    }
}

impl AgentSkills {
    fn none() -> Self {
        Self {
            local: false,
            ..Self::default()
        }
    }

    /// Merges in a group. On a clash of names, the inline skill already here wins.
    fn add(&mut self, group: &Self) {
        self.local |= group.local;
        self.only.extend_from_slice(&group.only);
        let taken: HashSet<_> = self.inline.iter().map(|skill| skill.name.clone()).collect();
        self.inline.extend(
            group
                .inline
                .iter()
                .filter(|skill| !taken.contains(&skill.name))
                .cloned(),
        );
    }
}

/// Arguments and values of variables often carry keys, so they are left out.
impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("program", &self.command.first())
            .field("env", &process::variable_names(&self.env))
            .field("profile", &self.profile)
            .field("readonly", &self.readonly)
            .field("toolsets", &self.toolsets)
            .field("built_in", &self.built_in)
            .field("skills", &self.skills)
            .finish_non_exhaustive()
    }
}

impl Reader<'_> {
    pub(super) fn agents(
        &mut self,
        node: &Node,
        toolsets: &mut Toolsets,
        groups: &SkillGroups,
    ) -> Parsed<BTreeMap<String, Agent>> {
        node.each(|member| {
            let agent = node.recover(self.agent(&member.node, toolsets, groups))?;
            Ok((
                super::name(&member.name, member.line, "an agent", "-_.")?,
                agent.unwrap_or_default(),
            ))
        })
    }

    fn agent(
        &mut self,
        node: &Node,
        toolsets: &mut Toolsets,
        groups: &SkillGroups,
    ) -> Parsed<Agent> {
        let fields = self.fields(node, KEYS, &keys::AGENT)?;
        // Docker Agent's agents have no skills unless they ask, and a skill can bring grants.
        let default_skills = if docker::is_docker_agent(node) {
            AgentSkills::none()
        } else {
            AgentSkills::default()
        };
        let mut agent = Agent {
            command: fields.or_default("command", |node| self.command(node))?,
            env: fields.or_default("env", process::environment)?,
            profile: fields.optional("profile", |node| self.profile(node))?,
            readonly: fields.or_default("readonly", Node::flag)?,
            skills: fields
                .optional("skills", |node| self.agent_skills(node, toolsets))?
                .unwrap_or(default_skills),
            ..Agent::default()
        };
        for key in ["toolsets", "use_toolsets"] {
            fields.list(key, |item| self.add_toolset(item, &mut agent, toolsets))?;
        }
        fields.list("use_skills", |item| {
            let name = item.text()?;
            let unknown = || item.problem(format!("the top-level `skills` has no group `{name}`"));
            agent.skills.add(groups.get(name).ok_or_else(unknown)?);
            Ok(())
        })?;
        Ok(agent)
    }

    fn profile(&self, node: &Node) -> Parsed<ProfileChoice> {
        let text = node.text()?;
        Ok(if text.contains(['/', '.']) {
            ProfileChoice::File(self.path(node)?)
        } else {
            ProfileChoice::Named(text.to_owned())
        })
    }

    pub(super) fn agent_skills(&mut self, node: &Node, toolsets: &Toolsets) -> Parsed<AgentSkills> {
        if let Ok(local) = node.flag() {
            return Ok(AgentSkills {
                local,
                ..AgentSkills::default()
            });
        }
        let mut skills = AgentSkills::none();
        let mut inline_names = HashSet::new();
        node.list(|item| {
            if let Value::Map(_) = item.value {
                let skill = self.inline_skill(item, toolsets)?;
                if !skill.name.is_empty() && !inline_names.insert(skill.name.clone()) {
                    return Err(item.problem(format!(
                        "this agent already has a skill named `{}`",
                        skill.name
                    )));
                }
                skills.inline.push(skill);
                return Ok(());
            }
            let word = item.text()?;
            if word.contains("://") {
                self.warn(
                    item.problem("skills are not fetched from URLs, so this source is ignored"),
                );
                return Ok(());
            }
            // A name picks among the discovered skills, so it implies `local`.
            skills.local = true;
            if !word.eq_ignore_ascii_case("local") {
                skills.only.push(word.to_owned());
            }
            Ok(())
        })?;
        Ok(skills)
    }
}
