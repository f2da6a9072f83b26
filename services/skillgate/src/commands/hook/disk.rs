//! Collects what only this machine knows about an event: the disk, settings and skills.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use skillgate_agents::{
    Agent,
    hooks::{Event, InstalledSkill, Local, Manifest, Missing, Payload},
    skills::Invocation,
};
use skillgate_disk::{Facts, Observer, WorkspaceFacts, remote_of};
use skillgate_engine::{Call, Context, paths_to_resolve};
use skillgate_manifest::{Installed, ProjectFiles, read_project};

use crate::{
    commands::Result,
    folder::{real, rules::RuleFiles},
};

pub struct Disk {
    pub local: Local,
    pub files: RuleFiles,
    /// The event's, with its links resolved.
    pub cwd: String,
    agent: &'static Agent,
    context: Context,
}

impl Disk {
    /// Gathers what the event is sure to need. `root` is the folder in which the agent started.
    pub fn inspect(
        agent: &'static Agent,
        root: Option<&Path>,
        event: Event,
        payload: &Payload,
        is_local: bool,
    ) -> Result<Self> {
        let cwd = real(Path::new(if payload.cwd.is_empty() {
            "."
        } else {
            &payload.cwd
        }))?;
        let root = root.map_or_else(|| Ok(cwd.clone()), real)?;
        let home = std::env::home_dir().map(|home| real(&home)).transpose()?;
        let mut context = Context::new(&root);
        context.home.clone_from(&home);
        WorkspaceFacts::detect(Path::new(&root)).apply_to(&mut context);

        let files = RuleFiles::read(agent, Path::new(&root), is_local)?;
        let local = Local {
            home: home.unwrap_or_default(),
            repository: context.workspace_is_repository,
            case_insensitive: context.case_insensitive_paths,
            settings_digest: files.digest()?,
            only_managed_rules_allow: is_local && files.only_managed_rules_allow()?,
            // With no gateway, each skill is read when it runs.
            project_skills: is_local.then(Vec::new),
            root,
            ..Local::default()
        };
        let mut this = Self {
            local,
            files,
            cwd,
            agent,
            context,
        };
        this.local.skills = this.skills(event, payload)?;
        if !event.is_report() {
            this.describe_paths(payload);
            this.local.own_safeguards = (agent.hooks.own_safeguards)(Path::new(&this.local.root));
        }
        Ok(this)
    }

    /// How often the event may have to be sent. It is sent again for each missing part, for a wait,
    /// and if the session ends in between.
    pub fn rounds(&self) -> usize {
        let inline = self.local.skills.iter().map(|skill| skill.commands.len());
        3 + skillgate_disk::ROUNDS * (1 + inline.sum::<usize>())
    }

    pub fn read(&mut self, missing: Missing) -> Result<()> {
        if missing == Missing::Approval {
            self.local.is_waiting = true;
            return Ok(());
        }
        if let Missing::Disk(query) = missing {
            let mut facts = Facts {
                resolved_paths: std::mem::take(&mut self.local.resolved_paths),
                disk: self.local.disk.take().unwrap_or_default(),
            };
            Observer::new(&self.context).answer(query, &mut facts);
            self.keep(facts);
            return Ok(());
        }
        self.local.remote = remote_of(Path::new(&self.local.root), Path::new("/"));
        let files = self.files.in_force()?.into_iter();
        self.local.settings = Some(files.map(|file| file.rules).collect());
        if missing == Missing::SettingsAndSkills && self.local.project_skills.is_none() {
            let root = Path::new(&self.local.root);
            let mut project = read_project(root, root);
            drop_other_agents_duplicates(&mut project, Path::new(self.agent.own_skill_folder()));
            let files = project.files.into_iter().map(|file| Manifest::Read {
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

    fn keep(&mut self, facts: Facts) {
        self.local.resolved_paths = facts.resolved_paths;
        self.local.disk = Some(facts.disk);
    }

    fn describe_paths(&mut self, payload: &Payload) {
        let observer = Observer::new(&self.context);
        let mut facts = Facts::default();
        let mut describe = |tool: &str, input: &Value| {
            let mut call = Call::new(tool, input);
            call.cwd = Some(self.cwd.as_str()).filter(|cwd| *cwd != self.local.root);
            observer.describe(paths_to_resolve(&self.context, &call), &mut facts);
        };
        if !payload.tool_name.is_empty() {
            describe(&payload.tool_name, &payload.tool_input);
        }
        for command in self.local.skills.iter().flat_map(|skill| &skill.commands) {
            describe(self.agent.hooks.shell_tool, &json!({ "command": command }));
        }
        facts.disk.agent_session = Some(payload.session_id.clone());
        self.keep(facts);
    }

    /// The files of the skills that the event runs.
    fn skills(&self, event: Event, payload: &Payload) -> Result<Vec<InstalledSkill>> {
        let hooks = &self.agent.hooks;
        let (names, arguments) = match event {
            Event::UserPromptExpansion => {
                (hooks.typed_skills(payload), Some(&*payload.command_args))
            }
            Event::PreToolUse | Event::PostToolUse => (
                Vec::from_iter(hooks.called_skill(payload)),
                payload.tool_input.get("args").and_then(Value::as_str),
            ),
            _ => return Ok(Vec::new()),
        };
        let (root, cwd) = (&self.local.root, Path::new(&self.cwd));
        let mut skills = Vec::new();
        for name in names
            .into_iter()
            .take(skillgate_agents::hooks::MAX_TYPED_SKILLS)
        {
            let Some(found) = Installed::find(self.agent, Path::new(root), cwd, name) else {
                continue;
            };
            let content = found.content()?;
            let text_of = |path: Option<&Path>| {
                path.map(|it| it.to_string_lossy().into_owned())
                    .unwrap_or_default()
            };
            let plugin_root = text_of(found.plugin_root.as_deref());
            let commands = (self.agent.skills.inline_commands)(&Invocation {
                text: &String::from_utf8_lossy(&content),
                arguments: arguments.unwrap_or_default(),
                cwd,
                variables: &[
                    ("CLAUDE_PROJECT_DIR", root),
                    ("CLAUDE_SKILL_DIR", &text_of(found.path.parent())),
                    ("CLAUDE_PLUGIN_ROOT", &plugin_root),
                    ("CLAUDE_SESSION_ID", &payload.session_id),
                ],
            });
            skills.push(InstalledSkill {
                invoked_as: name.to_owned(),
                path: text_of(Some(&found.path)),
                base64: BASE64_STANDARD.encode(content),
                name: found.name,
                level: found.level,
                plugin_root,
                commands,
            });
        }
        Ok(skills)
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
