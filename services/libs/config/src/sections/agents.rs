//! `agents`: what a session runs, and which toolsets and skills it has.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;

use super::process;
use super::toolsets::{self, Toolsets};
use crate::InlineSkill;
use crate::document::{Node, Value};
use crate::error::Parsed;
use crate::reader::Reader;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Agent {
    /// The program and its arguments; empty for an agent whose sessions only check.
    pub command: Vec<String>,
    /// Each entry is `NAME`, `PREFIX_*` or `NAME=value`.
    pub env: Vec<String>,
    /// `None` leaves the choice to the command.
    pub profile: Option<ProfileChoice>,
    pub readonly: bool,
    pub toolsets: Vec<String>,
    pub skills: AgentSkills,
}

/// Where to learn how an agent names its tools, and how to make it ask.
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
        Self { local: true, only: Vec::new(), inline: Vec::new() }
    }
}

/// Arguments and values of variables often carry keys, so they are left out.
impl fmt::Debug for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Agent")
            .field("program", &self.command.first())
            .field("env", &process::variable_names(&self.env))
            .field("profile", &self.profile)
            .field("readonly", &self.readonly)
            .field("toolsets", &self.toolsets)
            .field("skills", &self.skills)
            .finish_non_exhaustive()
    }
}

impl Reader<'_> {
    pub(super) fn agents(&mut self, node: &Node, toolsets: &Toolsets) -> Parsed<BTreeMap<String, Agent>> {
        let members = node.members()?.iter();
        members
            .map(|member| Ok((super::name(member, "an agent", "-_.")?, self.agent(&member.node, toolsets)?)))
            .collect()
    }

    fn agent(&mut self, node: &Node, toolsets: &Toolsets) -> Parsed<Agent> {
        let fields = node.fields(&["command", "env", "profile", "readonly", "toolsets", "skills"])?;
        Ok(Agent {
            command: fields.or_default("command", |node| self.command(node))?,
            env: fields.or_default("env", process::environment)?,
            profile: fields.optional("profile", |node| self.profile(node))?,
            readonly: fields.or_default("readonly", Node::flag)?,
            toolsets: fields.or_default("toolsets", |node| toolsets::references(node, toolsets))?,
            skills: fields.or_default("skills", |node| self.agent_skills(node, toolsets))?,
        })
    }

    fn profile(&self, node: &Node) -> Parsed<ProfileChoice> {
        let text = node.text()?;
        Ok(if text.contains(['/', '.']) {
            ProfileChoice::File(self.path(node)?)
        } else {
            ProfileChoice::Named(text.to_owned())
        })
    }

    fn agent_skills(&mut self, node: &Node, toolsets: &Toolsets) -> Parsed<AgentSkills> {
        if let Ok(local) = node.flag() {
            return Ok(AgentSkills { local, ..AgentSkills::default() });
        }
        let mut skills = AgentSkills { local: false, ..AgentSkills::default() };
        let mut inline_names = HashSet::new();
        for item in node.items() {
            if let Value::Map(_) = item.value {
                let skill = self.inline_skill(item, toolsets)?;
                if !inline_names.insert(skill.name.clone()) {
                    return Err(item.problem(format!("this agent already has a skill named `{}`", skill.name)));
                }
                skills.inline.push(skill);
                continue;
            }
            let word = item.text()?;
            if word.contains("://") {
                self.warn(item.problem("skills are not fetched from URLs, so this source is ignored"));
                continue;
            }
            // A name picks among the discovered skills, so it implies `local`.
            skills.local = true;
            if !word.eq_ignore_ascii_case("local") {
                skills.only.push(word.to_owned());
            }
        }
        Ok(skills)
    }
}
