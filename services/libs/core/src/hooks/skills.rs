//! Follows the agent as it runs a skill, by its tool or by a typed command.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use skillgate_agents::{
    hooks::{Answer, InstalledSkill, MAX_TYPED_SKILLS},
    skills::Level,
};
use skillgate_config::BroadGrants;
use skillgate_proto::skills::v1::{
    self as proto, InvokeSkillRequest, InvokeSkillResponse, Invoker,
};
use skillgate_wire::{ErrorCode, Fault, Result, Role};

use super::{answers::answer, conversation::Conversation, inline::Preview, ledger::Launch};
use crate::sessions::invocation;

/// What an unknown skill may have granted.
const ANYTHING: &str = "*";

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    Typed,
    /// The model's call goes ahead.
    Call,
    /// The model's call may yet be refused. A fork must be ready anyway: no event comes before its
    /// sub-agent starts.
    Dialog,
}

#[derive(Default)]
pub struct Ran {
    /// What the person should know of it.
    pub notice: Option<String>,
    pub is_trusted: bool,
}

impl Conversation<'_> {
    pub async fn typed_command(&mut self) -> Result<Answer> {
        let session = self.enter().await?;
        let names = self.agent.hooks.typed_skills(&self.payload);
        Fault::check_limit("skills in one command", names.len(), MAX_TYPED_SKILLS)?;
        let names: Vec<_> = names.into_iter().map(str::to_owned).collect();
        for name in &names {
            if let Preview::Stops(verdict) =
                self.preview_inline(&session, Some(name), false).await?
            {
                return Ok(answer(*verdict));
            }
        }
        let trigger = if self.payload.agent_id.is_empty() {
            Trigger::Typed
        } else {
            Trigger::Call
        };
        let mut notices = Vec::new();
        for name in &names {
            let ran = self.run_skill(&session, name, trigger).await?;
            if let Some(verdict) = self
                .check_inline(&session, name, ran.is_trusted, false)
                .await?
            {
                return Ok(answer(verdict));
            }
            notices.extend(ran.notice);
        }
        Ok(Answer::Silent.with_notice((!notices.is_empty()).then(|| notices.join("; "))))
    }

    /// The file that the agent runs for `name`, if the hook command found one.
    pub fn installed(&self, name: &str) -> Option<&InstalledSkill> {
        let skills = &self.payload.skillgate.as_ref()?.skills;
        skills.iter().find(|skill| skill.invoked_as == name)
    }

    pub async fn run_skill(&mut self, session: &str, name: &str, trigger: Trigger) -> Result<Ran> {
        let hooks = &self.agent.hooks;
        if trigger == Trigger::Dialog && !hooks.forks {
            return self.leave_to_dialog(false).await;
        }
        let level = self.installed(name).map(|installed| installed.level);
        match level {
            // It is one of the agent's own, whatever skill of ours has its name.
            None if self.is_local() => return Ok(Ran::default()),
            None => self.require_loaded(session, name).await?,
            Some(_) => {}
        }
        let invoked = match self.invoke(session, name, trigger).await {
            Ok(invoked) => invoked,
            Err(fault) => return self.run_unknown(name, level, fault).await,
        };
        let skill = invoked.skill.clone().unwrap_or_default();
        let child = invoked.child_session_id.as_str();
        if trigger == Trigger::Dialog && child.is_empty() {
            return self.leave_to_dialog(skill.trusted).await;
        }
        let is_main = session == self.main.id;
        let self_granted = self.self_granted(&invoked, is_main);
        self.update(|ledger, payload| {
            ledger.run_skill(&self_granted);
            if child.is_empty() {
                ledger
                    .turn
                    .skills
                    .extend(is_main.then(|| skill.name.clone()));
            } else if !hooks.forks {
                ledger
                    .forks
                    .insert(payload.agent_id.clone(), child.to_owned());
            }
        })
        .await?;
        if !child.is_empty() && hooks.forks {
            self.expect_sub_agent(child, trigger == Trigger::Typed)
                .await?;
        }
        Ok(Ran {
            notice: self.withheld_notice(name, &invoked),
            is_trusted: skill.trusted,
        })
    }

    async fn leave_to_dialog(&mut self, is_trusted: bool) -> Result<Ran> {
        self.update(|ledger, payload| ledger.leave_skill_to_dialog(&payload.tool_use_id))
            .await?;
        Ok(Ran {
            notice: None,
            is_trusted,
        })
    }

    /// The agent has skills that we do not, and loads files that we refuse. They run, and get
    /// nothing from us. A gateway makes no such exception for a project's file, whose restrictions
    /// would be lost.
    async fn run_unknown(&mut self, name: &str, level: Option<Level>, fault: Fault) -> Result<Ran> {
        let is_local = self.is_local();
        let notice = match fault.code {
            ErrorCode::SkillNotFound => None,
            ErrorCode::InvalidSkill if is_local || level.is_some_and(|it| it != Level::Project) => {
                Some(format!(
                    "the skill `{name}` is left to the agent: {}",
                    fault.message
                ))
            }
            // It stays within the fork that it runs in.
            ErrorCode::NestedFork | ErrorCode::SkillNotInvocable if is_local => None,
            _ => return Err(fault),
        };
        if !is_local {
            self.update(|ledger, _| ledger.run_skill(&[ANYTHING.to_owned()]))
                .await?;
        }
        Ok(Ran {
            notice,
            is_trusted: false,
        })
    }

    /// The entries that the agent may grant itself, and that must therefore ask if we do not.
    fn self_granted(&self, invoked: &InvokeSkillResponse, is_main: bool) -> Vec<String> {
        let is_fork = !invoked.child_session_id.is_empty();
        let granted = invoked.grants.iter().map(|grant| &grant.rule);
        let withheld = invoked.withheld.iter().map(|withheld| &withheld.rule);
        if self.is_local() {
            // Here that is only what the person takes back, or has set to be withheld.
            let withheld = withheld.filter(|_| self.withholds_by_choice());
            let entries = granted.chain(withheld).filter(|_| is_main && !is_fork);
            return entries.cloned().collect();
        }
        // The granted rules have their variables expanded. A fork's list is kept as written, since
        // it yields no grants here.
        let listed = invoked.skill.iter().flat_map(|skill| &skill.allowed_tools);
        let listed = listed.filter(|entry| is_fork || !entry.contains("${"));
        listed.chain(granted).chain(withheld).cloned().collect()
    }

    pub fn withholds_by_choice(&self) -> bool {
        self.core.config().skills.broad_grants != BroadGrants::Allow
    }

    fn withheld_notice(&self, name: &str, invoked: &InvokeSkillResponse) -> Option<String> {
        let matters = !self.is_local() || self.withholds_by_choice();
        let (first, others) = invoked.withheld.split_first().filter(|_| matters)?;
        let others = match others.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        Some(format!(
            "the skill `{name}` is not granted `{}`{others}: {}",
            first.rule, first.reason
        ))
    }

    pub async fn expect_sub_agent(&mut self, session: &str, outlasts_turn: bool) -> Result<()> {
        self.update(|ledger, payload| {
            ledger.launches.add(Launch {
                call: payload.tool_use_id.clone(),
                turn: payload.prompt_id.clone(),
                by: payload.agent_id.clone(),
                session: session.to_owned(),
                outlasts_turn,
                ..Launch::default()
            });
        })
        .await
    }

    /// Fails if the project's manifest was refused or shadowed here: the agent would still run it,
    /// without its ceiling and denials. Only an admin's skill of that name may replace it.
    async fn require_loaded(&self, session: &str, name: &str) -> Result<()> {
        let listing = self.core.upstream.skills(self.who, session).await?;
        let is_replaced = listing
            .skills
            .iter()
            .any(|it| it.name == name && matches!(&*it.level, "config" | "tenant"));
        let manifest = format!("/{name}/SKILL.md");
        let is_its_file = |path: &str| {
            Path::new(path).starts_with(self.agent.own_skill_folder()) && path.ends_with(&manifest)
        };
        match listing
            .refused
            .iter()
            .find(|refusal| is_its_file(&refusal.path))
        {
            Some(refusal) if !is_replaced => Err(Fault::invalid(format!(
                "{} cannot run, as it did not load: {}",
                refusal.path, refusal.reason
            ))),
            _ => Ok(()),
        }
    }

    async fn invoke(
        &self,
        session: &str,
        name: &str,
        trigger: Trigger,
    ) -> Result<InvokeSkillResponse> {
        let by = if trigger == Trigger::Typed {
            Invoker::User
        } else {
            Invoker::Model
        };
        let installed = self.installed(name).map(to_proto).transpose()?;
        let invoke = |grant_nothing| {
            self.core.upstream.invoke(InvokeSkillRequest {
                grant_nothing,
                installed: installed.clone(),
                only_if_fork: trigger == Trigger::Dialog,
                ..invocation(self.who, session, name, by)
            })
        };
        // An agent's credential cannot vouch that a person typed or approved the skill. It runs,
        // and only restricts.
        let lacks_proof = |fault: &Fault| match fault.code {
            ErrorCode::ApprovalRequired => true,
            ErrorCode::SkillNotInvocable => by == Invoker::User && self.who.role() == Role::Agent,
            _ => false,
        };
        match invoke(false).await {
            Err(fault) if lacks_proof(&fault) => invoke(true).await,
            outcome => outcome,
        }
    }
}

fn to_proto(skill: &InstalledSkill) -> Result<proto::InstalledSkill> {
    Ok(proto::InstalledSkill {
        name: skill.name.clone(),
        path: skill.path.clone(),
        content: from_base64(&skill.path, &skill.base64)?,
        level: skill.level.name().to_owned(),
        plugin_root: skill.plugin_root.clone(),
    })
}

pub fn from_base64(path: &str, text: &str) -> Result<Vec<u8>> {
    let content = BASE64_STANDARD.decode(text);
    content.map_err(|error| Fault::invalid(format!("`{path}` is not Base64: {error}")))
}
