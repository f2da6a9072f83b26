//! Finds out how one agent is governed in a folder, and what is wrong with that.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use skillgate_agents::{
    Agent,
    hooks::SettingsFile,
    settings::{Scope, up_to_repository},
};
use skillgate_api::{Client, ClientError, OpenSession, ProjectSkill};
use skillgate_config::{Config, FILE_NAME};
use skillgate_manifest::{Skill, installed_skills};

use crate::{
    commands::{
        Result,
        remote::{RemoteArgs, remedy},
    },
    folder::{
        hooks::Hooks,
        rules::{InForce, RuleFiles},
    },
    local,
    terminal::shown_path,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub agent: &'static str,
    /// The files that hold its hooks.
    pub hooks: Vec<String>,
    /// `None` if the hooks decide by themselves.
    pub gateway: Option<String>,
    pub store: Option<String>,
    pub files: Vec<SettingsFile>,
    pub skills: Vec<ListedSkill>,
    /// Each says how to mend it.
    pub problems: Vec<String>,
    /// What does not count, and breaks nothing.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub is_connected: bool,
}

#[derive(Serialize)]
pub struct ListedSkill {
    pub name: String,
    pub level: String,
    pub path: String,
    pub fork: bool,
    pub trusted: bool,
}

impl Report {
    /// `around` are the hooks of all agents in `folder`.
    pub async fn of(
        agent: &'static Agent,
        folder: &Path,
        around: &[Hooks],
        remote: &RemoteArgs,
    ) -> Self {
        let hooks: Vec<_> = around
            .iter()
            .filter(|it| it.agent.name == agent.name)
            .collect();
        let mut report = Self {
            agent: agent.name,
            hooks: hooks
                .iter()
                .map(|it| it.file.display().to_string())
                .collect(),
            ..Self::default()
        };
        let ignored = agent.project_settings(folder);
        if Hooks::read(agent, &ignored, Scope::Project, folder).is_some()
            && hooks.iter().all(|it| it.file != ignored)
        {
            report.problems.push(format!(
                "{} ignores the hooks in {} until you trust this folder in it",
                agent.name,
                shown_path(&ignored)
            ));
        }
        let is_elsewhere = |it: &&Hooks| it.scope == Scope::Project && it.root != folder;
        if let Some(above) = hooks.first().filter(|_| hooks.iter().all(is_elsewhere)) {
            report.problems.push(format!(
                "{name} runs these hooks only when it starts in {}; start it there, or run \
                 `skillgate init {name}` here",
                shown_path(&above.root),
                name = agent.name,
            ));
        }
        if let Err(failure) = report.examine(&hooks, remote).await {
            let remedy = failure.downcast_ref().and_then(remedy);
            let remedy = remedy.map(|it| format!("; {it}")).unwrap_or_default();
            report
                .problems
                .push(format!("every tool call is blocked: {failure}{remedy}"));
        }
        report
    }

    async fn examine(&mut self, all: &[&Hooks], remote: &RemoteArgs) -> Result<()> {
        let Some((hooks, others)) = all.split_first() else {
            return Ok(());
        };
        let Hooks { agent, root, .. } = hooks;
        self.check_hooks(hooks, others);
        self.problems.extend(agent.mark_problem(&hooks.file));
        self.problems
            .extend((agent.hooks.obstacles)(&hooks.file, hooks.scope, root));
        let client = remote.client_of(hooks)?;
        self.gateway = client.as_ref().map(Client::gateway);
        let files = RuleFiles::read(agent, root, client.is_none())?;
        let in_force = files.in_force()?;
        self.check_switches(hooks, &in_force);
        for file in in_force {
            self.notes.extend(file.warnings);
            self.files.push(file.rules);
        }
        let skills = self.load_skills(agent, root);
        match client {
            Some(client) => self.check_gateway(&client, root, &skills).await,
            None => {
                let misnamed = up_to_repository(root).map(|it| it.join("skillgate.yml"));
                for file in misnamed.filter(|file| file.exists()) {
                    self.problems.push(format!(
                        "{} is not read; rename it to {FILE_NAME}",
                        shown_path(&file)
                    ));
                }
                self.store = Some(local::store_file()?.display().to_string());
                files.config()?;
                Ok(local::open_store()?.ping().await?)
            }
        }
    }

    fn check_hooks(&mut self, hooks: &Hooks, others: &[&Hooks]) {
        let file = shown_path(&hooks.file);
        if !hooks.missing_events.is_empty() {
            let (missing, again) = (
                hooks.missing_events.join(", "),
                hooks.undo_command().replace(" --undo", ""),
            );
            self.problems.push(format!(
                "{file} has no hook for {missing}; run `{again}` again, with the same --url if any"
            ));
        }
        for other in others {
            // The team's hooks stay, unless they are out of date.
            let spare = if other.are_shared() && other.missing_events.is_empty() {
                hooks
            } else {
                other
            };
            let (other, undo) = (shown_path(&other.file), spare.undo_command());
            self.problems.push(format!("{other} has hooks as well as {file}, so each call is judged twice; `{undo}` removes one set"));
        }
    }

    /// The settings by which the agent runs none of our hooks.
    fn check_switches(&mut self, hooks: &Hooks, files: &[InForce]) {
        let setting = |key: &str, scopes: &[Scope]| {
            // Files are listed from the weakest to the strongest, managed ones apart.
            files.iter().rev().find_map(|file| {
                let (_, json) = file
                    .settings
                    .as_ref()
                    .filter(|(scope, _)| scopes.contains(scope))?;
                Some((json.get(key).and_then(Value::as_bool)?, &file.rules.path))
            })
        };
        let is_managed = hooks.scope == Scope::Managed;
        let own: &[_] = if is_managed {
            &[]
        } else {
            &[Scope::User, Scope::Project]
        };
        let disabling = setting("disableAllHooks", &[Scope::Managed])
            .or_else(|| setting("disableAllHooks", own));
        if let Some((true, file)) = disabling {
            let file = shown_path(Path::new(file));
            self.problems.push(format!(
                "{file} sets `disableAllHooks`, so no hook runs; remove that setting"
            ));
        }
        if let Some((true, file)) =
            setting("allowManagedHooksOnly", &[Scope::Managed]).filter(|_| !is_managed)
        {
            self.problems.push(format!(
                "{file} sets `allowManagedHooksOnly`, so these hooks do not run; an administrator \
                 can run `skillgate init {} --managed`",
                self.agent
            ));
        }
    }

    /// Returns the skills that need trust to grant, each with its text.
    fn load_skills(&mut self, agent: &Agent, root: &Path) -> Vec<(Skill, String)> {
        let mut granting = Vec::new();
        for installed in installed_skills(agent, root) {
            if self
                .skills
                .iter()
                .any(|listed| listed.name == installed.name)
            {
                continue;
            }
            let content = installed.content();
            let parsed = content.and_then(|it| Ok((installed.parse(&it, &Config::default())?, it)));
            let (skill, content) = match parsed {
                Ok(parsed) => parsed,
                Err(refusal) => {
                    self.notes
                        .push(format!("{refusal}, so Skillgate takes nothing from it"));
                    continue;
                }
            };
            self.skills.push(ListedSkill {
                name: skill.name.clone(),
                level: skill.level.to_string(),
                path: skill.path.clone(),
                fork: skill.fork,
                trusted: true,
            });
            if skill.allowed_tools.is_some() {
                granting.extend(String::from_utf8(content).ok().map(|text| (skill, text)));
            }
        }
        granting
    }

    /// Trust goes by a file's digest, so a session that is opened with all the files tells of it.
    async fn check_gateway(
        &mut self,
        client: &Client,
        root: &Path,
        skills: &[(Skill, String)],
    ) -> Result<()> {
        let (gateway, offered) = (client.gateway(), client.capabilities().await?);
        if !offered.features.iter().any(|name| name == "agent_hooks") {
            return Err(format!("{gateway} is not a Skillgate gateway; check the URL").into());
        }
        self.is_connected = true;
        if !client.caller().await?.credential_required {
            self.problems.push(format!(
                "{gateway} asks for no token, so any program that the agent runs is its admin; start it with --token"
            ));
        }
        let file = |(number, (_, text)): (usize, &(Skill, String))| ProjectSkill {
            path: format!(".claude/skills/{number}/SKILL.md"),
            content: text.clone(),
        };
        let opening = OpenSession {
            cwd: Some(root.display().to_string()),
            external: Some(true),
            project_skills: Some(skills.iter().enumerate().map(file).collect()),
            session_scope: Some("thread".into()),
            ..OpenSession::default()
        };
        let opened = match client.open_session(&opening).await {
            // A gateway with several agents refuses a session that names none, and its hooks still work.
            Err(ClientError::Refused { code, .. }) if code.status() == 400 => {
                return Ok(());
            }
            opened => opened?,
        };
        let id = &opened.session.session_id;
        let listing = client.skills(id).await;
        client.close_session(id).await?;
        let known = listing?.skills;
        for (skill, _) in skills {
            if !known
                .iter()
                .any(|it| it.digest == skill.digest && it.trusted)
            {
                let listed = self.skills.iter_mut().filter(|it| it.name == skill.name);
                listed.for_each(|it| it.trusted = false);
                self.problems.push(format!(
                    "the skill `{}` is not trusted, so it grants nothing; run `skillgate skill trust` with an admin's token",
                    skill.name
                ));
            }
        }
        Ok(())
    }
}
