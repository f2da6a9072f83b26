//! The sessions behind one of an agent's conversations: one for its main thread, and a child for
//! each sub-agent.

use skillgate_agents::{
    Agent,
    hooks::{Answer, Event, Local, Manifest, Missing, Payload},
};
use skillgate_proto::{policy::v1::*, skills::v1::*, stored::Project};
use skillgate_wire::{ErrorCode, Fault, Principal, Result, convert};
use tonic::Request;

use super::{
    Server,
    ledger::{Ledger, Origin},
    skills::from_base64,
};
use crate::{Core, sessions::Sharing};

/// How often a change of the ledger starts over because another hook changed it first.
pub const ATTEMPTS: usize = 256;

pub struct Conversation<'a> {
    pub core: &'a Core,
    pub server: &'a dyn Server,
    pub who: &'a Principal,
    pub agent: &'static Agent,
    pub payload: Payload,
    pub main: Session,
    key: String,
    /// The ledger, as it was last read.
    notes: Vec<u8>,
}

impl<'a> Conversation<'a> {
    /// Finds or opens the main session, and updates its mode and settings. Returns an answer
    /// instead if the request lacks data or the event needs no session.
    pub async fn join(
        core: &'a Core,
        server: &'a dyn Server,
        who: &'a Principal,
        agent: &'static Agent,
        event: Event,
        payload: Payload,
    ) -> Result<Result<Self, Answer>> {
        let key = format!("{}:{}", agent.name, payload.session_id);
        let mut this = Self {
            core,
            server,
            who,
            agent,
            payload,
            main: Session::default(),
            key,
            notes: Vec::new(),
        };
        let local = this.payload.skillgate.as_ref();
        let found = match this.find(&this.key).await? {
            Some(found) => found,
            None if event.is_report() => return Ok(Err(Answer::Silent)),
            None if local.is_some_and(|local| {
                local.settings.is_none() || local.project_skills.is_none()
            }) =>
            {
                return Ok(Err(Answer::Incomplete(Missing::SettingsAndSkills)));
            }
            None => this.opened(&this.key, this.open().await).await?,
        };
        if !event.is_report() {
            let changed = local.filter(|local| local.settings_digest != found.settings_digest);
            if changed.is_some_and(|local| local.settings.is_none()) {
                return Ok(Err(Answer::Incomplete(Missing::Settings)));
            }
            let mode = this.main_mode().filter(|mode| *mode != found.reported_mode);
            this.report(&this.key, mode, changed.and_then(settings_of))
                .await?;
        }
        this.main = found.session.unwrap_or_default();
        this.notes = found.notes;
        Ok(Ok(this))
    }

    pub async fn current_session(&mut self) -> Result<String> {
        if let Some(fork) = self.ledger()?.forks.remove(&self.payload.agent_id) {
            return Ok(fork);
        }
        if self.payload.agent_id.is_empty() {
            return Ok(self.main.id.clone());
        }
        let key = format!("sub-agent:{}:{}", self.payload.agent_id, self.main.instance);
        let found = match self.find(&key).await? {
            Some(found) => found,
            None => {
                let opening = self.open_sub_agent(&key).await;
                self.opened(&key, opening).await?
            }
        };
        self.report(
            &key,
            self.mode().filter(|mode| *mode != found.reported_mode),
            None,
        )
        .await?;
        Ok(found.session.unwrap_or_default().id)
    }

    /// The sub-agent's session stays open: it may be resumed, and its ceiling must then still hold.
    pub async fn after_sub_agent(&mut self) -> Result<()> {
        if !self.payload.agent_id.is_empty() {
            self.end_thread().await?;
        }
        self.update(|ledger, payload| ledger.launches.stop(&payload.agent_id))
            .await
    }

    /// Whether the hook command decides by itself, with no gateway.
    pub fn is_local(&self) -> bool {
        self.core.config().hooks.are_local
    }

    pub async fn grants(&self, session: &str) -> Result<ListGrantsResponse> {
        let request = ListGrantsRequest {
            caller: self.who.caller(),
            session_id: session.to_owned(),
        };
        Ok(rpc!(self.core.policy()?.grants, list_grants, request))
    }

    pub fn ledger(&self) -> Result<Ledger> {
        Ledger::decode(&self.notes)
    }

    /// Changes the ledger atomically. `edit` may run more than once.
    pub async fn update<T>(&mut self, edit: impl Fn(&mut Ledger, &Payload) -> T) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let before = self.ledger()?;
            let mut ledger = before.clone();
            let outcome = edit(&mut ledger, &self.payload);
            if ledger == before {
                return Ok(outcome);
            }
            let request = SwapNotesRequest {
                caller: self.who.caller(),
                key: self.key.clone(),
                expected: self.notes.clone(),
                notes: ledger.encode()?,
                session_id: String::new(),
            };
            let swap = rpc!(self.core.policy()?.sessions, swap_notes, request);
            self.notes = swap.notes;
            if swap.swapped {
                return Ok(outcome);
            }
        }
        Err(Fault::unavailable(
            "too many hooks of this session run at once; try again",
        ))
    }

    fn mode(&self) -> Option<i32> {
        self.payload
            .mode()
            .map(|mode| convert::mode_to_proto(mode).into())
    }

    /// A sub-agent reports a mode of its own.
    fn main_mode(&self) -> Option<i32> {
        self.mode().filter(|_| self.payload.agent_id.is_empty())
    }

    async fn find(&self, key: &str) -> Result<Option<FindSessionResponse>> {
        let request = FindSessionRequest {
            caller: self.who.caller(),
            key: key.to_owned(),
            session_id: String::new(),
        };
        match self
            .core
            .policy()?
            .sessions
            .find_session(Request::new(request))
            .await
            .map_err(Fault::from)
        {
            Err(fault) if fault.is_session_not_found() => Ok(None),
            found => found.map(|found| Some(found.into_inner())),
        }
    }

    /// The session of `key`, whether this hook opened it or one that ran at the same time did.
    async fn opened(&self, key: &str, opening: Result<()>) -> Result<FindSessionResponse> {
        if !matches!(&opening, Err(fault) if fault.code == ErrorCode::SessionExists) {
            opening?;
        }
        self.find(key)
            .await?
            .ok_or_else(|| Fault::session_not_found(key))
    }

    async fn open(&self) -> Result<()> {
        let bare = Local {
            root: self.payload.cwd.clone(),
            ..Local::default()
        };
        let local = self.payload.skillgate.as_ref().unwrap_or(&bare);
        let workspace = Workspace {
            root: local.root.clone(),
            home: local.home.clone(),
            remote: local.remote.clone(),
            external_agent: self.agent.name.to_owned(),
            repository: local.repository,
            case_insensitive: local.case_insensitive,
            gateway_urls: Vec::from_iter(
                Some(local.gateway_url.clone()).filter(|url| !url.is_empty()),
            ),
            ..Workspace::default()
        };
        let is_configured = self.core.config().agents.contains_key(self.agent.name);
        let settings = CreateSessionRequest {
            key: self.key.clone(),
            agent: if is_configured {
                self.agent.name.to_owned()
            } else {
                String::new()
            },
            report: Some(AgentReport {
                mode: self.main_mode().unwrap_or_default(),
                settings: settings_of(local),
            }),
            ..CreateSessionRequest::default()
        };
        let project = project_of(local.project_skills.clone().unwrap_or_default())?;
        self.core
            .open_session(self.who, (workspace, project), Sharing::Own, settings)
            .await
            .map(drop)
    }

    async fn open_sub_agent(&mut self, key: &str) -> Result<()> {
        let (parent_id, bound_by) = match self
            .update(|ledger, payload| ledger.launches.start(&payload.agent_id))
            .await?
        {
            Origin::Known(session) => (session, Vec::new()),
            Origin::AnyOf(sessions) => (self.main.id.clone(), sessions),
        };

        let request = CreateChildSessionRequest {
            caller: self.who.caller(),
            parent_id,
            key: key.to_owned(),
            bound_by,
            ..Default::default()
        };
        rpc!(self.core.policy()?.sessions, create_child_session, request);
        Ok(())
    }

    async fn report(
        &self,
        key: &str,
        mode: Option<i32>,
        settings: Option<AgentSettings>,
    ) -> Result<()> {
        if mode.is_some() || settings.is_some() {
            let report = Some(AgentReport {
                mode: mode.unwrap_or_default(),
                settings,
            });
            let request = ReportAgentRequest {
                caller: self.who.caller(),
                key: key.to_owned(),
                report,
            };
            rpc!(self.core.policy()?.sessions, report_agent, request);
        }
        Ok(())
    }
}

fn settings_of(local: &Local) -> Option<AgentSettings> {
    let files = local
        .settings
        .clone()?
        .into_iter()
        .map(|file| SettingsFile {
            path: file.path,
            rules: Some(Rules {
                allow: file.allow,
                ask: file.ask,
                deny: file.deny,
            }),
            additional_directories: file.additional_directories,
        });
    Some(AgentSettings {
        digest: local.settings_digest.clone(),
        files: files.collect(),
    })
}

fn project_of(manifests: Vec<Manifest>) -> Result<Project> {
    let mut project = Project::default();
    for manifest in manifests {
        match manifest {
            Manifest::Refused { path, refused } => project.refused.push(Refusal {
                path,
                reason: refused,
            }),
            Manifest::Read { path, base64 } => {
                let content = from_base64(&path, &base64)?;
                project.files.push(ManifestFile { path, content });
            }
        }
    }
    Ok(project)
}
