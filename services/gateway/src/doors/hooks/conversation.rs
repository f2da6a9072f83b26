//! The sessions behind one of an agent's conversations: one for its main thread, and a child for each sub-agent.

use base64::{Engine, prelude::BASE64_STANDARD};
use skillgate_proto::{
    policy::v1::{
        AgentReport, AgentSettings, CreateChildSessionRequest, CreateSessionRequest, FindSessionRequest,
        FindSessionResponse, ReportAgentRequest, Rules, Session, SettingsFile, SwapNotesRequest, Workspace,
    },
    skills::v1::{AttachProjectSkillsRequest, ManifestFile, Refusal},
};
use skillgate_wire::{
    ErrorCode, Fault, convert,
    hook::{self, Local, Manifest, Missing},
};
use tonic::Request;

use super::{
    agents::Agent,
    answer::Answer,
    ledger::{Ledger, Origin},
    payload::{Event, Payload},
};
use crate::{
    Gateway,
    auth::Authenticated,
    error::Error,
    sessions::{Location, Sharing},
};

/// How often a change of the ledger starts over because another hook changed it first.
const ATTEMPTS: usize = 256;

pub struct Conversation<'a> {
    pub gateway: &'a Gateway,
    pub who: &'a Authenticated,
    pub agent: &'static Agent,
    pub payload: Payload,
    /// The main thread's session.
    pub main: Session,
    key: String,
    /// The ledger, as it was last read.
    notes: Vec<u8>,
}

impl<'a> Conversation<'a> {
    /// Finds or opens the main session, and brings its mode and settings up to date. Where that cannot or need not be
    /// done, the answer is given instead.
    pub async fn join(
        gateway: &'a Gateway,
        who: &'a Authenticated,
        agent: &'static Agent,
        event: Event,
        payload: Payload,
    ) -> Result<Result<Self, Answer>, Error> {
        let key = format!("{}:{}", agent.name, payload.session_id);
        let mut this = Self { gateway, who, agent, payload, main: Session::default(), key, notes: Vec::new() };
        let local = this.payload.skillgate.as_ref();
        let found = match this.find(&this.key).await? {
            Some(found) => found,
            None if event.looks_back() => return Ok(Err(Answer::Silent)),
            None if local.is_some_and(|local| local.settings.is_none() || local.project_skills.is_none()) => {
                return Ok(Err(Answer::Incomplete(Missing::SettingsAndSkills)));
            }
            None => this.opened(&this.key, this.open().await).await?,
        };
        if !event.looks_back() {
            let changed = local.filter(|local| local.settings_digest != found.settings_digest);
            if changed.is_some_and(|local| local.settings.is_none()) {
                return Ok(Err(Answer::Incomplete(Missing::Settings)));
            }
            let mode = this.main_mode().filter(|mode| *mode != found.reported_mode);
            this.report(&this.key, mode, changed.and_then(settings_of)).await?;
        }
        (this.main, this.notes) = (found.session.unwrap_or_default(), found.notes);
        Ok(Ok(this))
    }

    /// The id of the session in which the event happens.
    pub async fn speaker(&mut self) -> Result<String, Error> {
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
        self.report(&key, self.mode().filter(|mode| *mode != found.reported_mode), None).await?;
        Ok(found.session.unwrap_or_default().id)
    }

    /// The sub-agent's session stays open: it may be resumed, and its ceiling must then still hold.
    pub async fn after_sub_agent(&mut self) -> Result<(), Error> {
        self.update(|ledger, payload| ledger.launches.stop(&payload.agent_id)).await
    }

    pub async fn end(&self) -> Result<(), Error> {
        if !self.payload.agent_id.is_empty() {
            return Ok(());
        }
        match self.gateway.close_session(self.who, &self.main.id).await {
            Err(fault) if fault.code != ErrorCode::SessionNotFound => Err(fault.into()),
            _ => Ok(()),
        }
    }

    pub fn ledger(&self) -> Result<Ledger, Fault> {
        Ledger::decode(&self.notes)
    }

    /// Changes the ledger atomically. `edit` may run more than once.
    pub async fn update<T>(&mut self, edit: impl Fn(&mut Ledger, &Payload) -> T) -> Result<T, Error> {
        for _ in 0..ATTEMPTS {
            let before = self.ledger()?;
            let mut ledger = before.clone();
            let outcome = edit(&mut ledger, &self.payload);
            if ledger == before {
                return Ok(outcome);
            }
            let request = Request::new(SwapNotesRequest {
                caller: self.who.caller(),
                key: self.key.clone(),
                expected: self.notes.clone(),
                notes: ledger.encode()?,
            });
            let swap = self.gateway.upstream.policy.sessions.swap_notes(request).await?.into_inner();
            self.notes = swap.notes;
            if swap.swapped {
                return Ok(outcome);
            }
        }
        Err(Fault::new(ErrorCode::Unavailable, "too many hooks of this session run at once; try again").into())
    }

    fn mode(&self) -> Option<i32> {
        self.payload.mode().map(|mode| convert::mode_to_proto(mode).into())
    }

    /// A sub-agent reports a mode of its own.
    fn main_mode(&self) -> Option<i32> {
        self.mode().filter(|_| self.payload.agent_id.is_empty())
    }

    async fn find(&self, key: &str) -> Result<Option<FindSessionResponse>, Fault> {
        let request = Request::new(FindSessionRequest { caller: self.who.caller(), key: key.to_owned() });
        match self.gateway.upstream.policy.sessions.find_session(request).await.map_err(Fault::from) {
            Err(fault) if fault.code == ErrorCode::SessionNotFound => Ok(None),
            found => found.map(|found| Some(found.into_inner())),
        }
    }

    /// The session of `key`, whether this hook opened it or one that ran at the same time did.
    async fn opened(&self, key: &str, opening: Result<(), Error>) -> Result<FindSessionResponse, Error> {
        if !matches!(&opening, Err(Error::Fault(fault)) if fault.code == ErrorCode::SessionExists) {
            opening?;
        }
        Ok(self.find(key).await?.ok_or_else(|| Fault::session_not_found(key))?)
    }

    async fn open(&self) -> Result<(), Error> {
        let bare = Local { root: self.payload.cwd.clone(), ..Local::default() };
        let local = self.payload.skillgate.as_ref().unwrap_or(&bare);
        let workspace = Workspace {
            root: local.root.clone(),
            home: local.home.clone(),
            repository: local.repository,
            case_insensitive: local.case_insensitive,
            gateway_urls: Vec::from_iter(Some(local.gateway_url.clone()).filter(|url| !url.is_empty())),
            project_skills: self.attach(local.project_skills.as_deref().unwrap_or_default()).await?,
            ..Workspace::default()
        };
        let is_configured = self.gateway.config().agents.contains_key(self.agent.name);
        let settings = CreateSessionRequest {
            key: self.key.clone(),
            agent: if is_configured { self.agent.name.to_owned() } else { String::new() },
            report: Some(AgentReport { mode: self.main_mode().unwrap_or_default(), settings: settings_of(local) }),
            ..CreateSessionRequest::default()
        };
        let location = Location::External { workspace, project_skills: Vec::new() };
        self.gateway.open_session(self.who, location, Sharing::Own, settings).await.map(drop)
    }

    async fn attach(&self, manifests: &[Manifest]) -> Result<String, Error> {
        if manifests.is_empty() {
            return Ok(String::new());
        }
        let mut request = AttachProjectSkillsRequest { caller: self.who.caller(), ..Default::default() };
        for manifest in manifests.iter().cloned() {
            match manifest {
                Manifest::Refused { path, refused } => request.refused.push(Refusal { path, reason: refused }),
                Manifest::Read { path, base64 } => {
                    let content = BASE64_STANDARD.decode(base64);
                    let content =
                        content.map_err(|error| Error::invalid(format!("`{path}` is not Base64: {error}")))?;
                    request.files.push(ManifestFile { path, content });
                }
            }
        }
        let attached = self.gateway.upstream.skills.attach_project_skills(Request::new(request)).await?;
        Ok(attached.into_inner().project_skills)
    }

    async fn open_sub_agent(&mut self, key: &str) -> Result<(), Error> {
        let (parent_id, bound_by) =
            match self.update(|ledger, payload| ledger.launches.start(&payload.agent_id)).await? {
                Origin::Known(session) => (session, Vec::new()),
                Origin::AnyOf(sessions) => (self.main.id.clone(), sessions),
            };
        let (caller, key) = (self.who.caller(), key.to_owned());
        let request = CreateChildSessionRequest { caller, parent_id, key, bound_by, ..Default::default() };
        self.gateway.upstream.policy.sessions.create_child_session(Request::new(request)).await?;
        Ok(())
    }

    async fn report(&self, key: &str, mode: Option<i32>, settings: Option<AgentSettings>) -> Result<(), Fault> {
        if mode.is_some() || settings.is_some() {
            let report = Some(AgentReport { mode: mode.unwrap_or_default(), settings });
            let request = Request::new(ReportAgentRequest { caller: self.who.caller(), key: key.to_owned(), report });
            self.gateway.upstream.policy.sessions.report_agent(request).await?;
        }
        Ok(())
    }
}

fn settings_of(local: &Local) -> Option<AgentSettings> {
    let file = |hook::SettingsFile { path, allow, ask, deny, additional_directories }| SettingsFile {
        path,
        rules: Some(Rules { allow, ask, deny }),
        additional_directories,
    };
    let files = local.settings.clone()?.into_iter().map(file).collect();
    Some(AgentSettings { digest: local.settings_digest.clone(), files })
}
