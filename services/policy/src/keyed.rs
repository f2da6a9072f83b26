//! Sessions looked up by key, for agents that run elsewhere and have their own session ids.

use sha2::{Digest, Sha256};
use skillgate_engine::{Mode, Source};
use skillgate_proto::{policy::v1::*, stored::StoredSession};
use skillgate_wire::{Fault, Principal, Result, Role, convert, off_thread_if};

use crate::{Policy, limits, rules};

const READABLE_CHARS: usize = 48;
const DIGEST_CHARS: usize = 32;

/// Hashes `key` with its owner's subject and role, so that an agent can neither reach nor prepare
/// a person's session.
pub fn owner_digest(who: &Principal, key: &str) -> String {
    let is_agent = who.role() == Role::Agent;
    let subject = who.subject();
    let owned_key = format!("{is_agent}:{}:{subject}:{key}", subject.len());
    hex::encode(Sha256::digest(owned_key))
}

/// The start of the key, `~` and a digest. Callers cannot choose an id with a `~`, so nobody can
/// open this session in advance.
pub fn id_of(who: &Principal, key: &str) -> String {
    let mut digest = owner_digest(who, key);
    digest.truncate(DIGEST_CHARS);
    let start: String = key.chars().take(READABLE_CHARS).collect();
    let plain = start.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    format!("{plain}~{digest}")
}

/// An agent's credential has only keys, which never lead to a person's session.
fn named_id(who: &Principal, key: &str, id: &str) -> Result<String> {
    if id.is_empty() {
        return Ok(id_of(who, key));
    }
    who.require(Role::User, "reaching a session's notes by its id")?;
    Ok(id.to_owned())
}

/// A validated report: its rules parse, and what the reporter's role may not set is removed.
pub struct Report {
    mode: Option<Mode>,
    widest: Mode,
    settings: Option<AgentSettings>,
}

impl Report {
    pub fn apply(&self, session: &mut StoredSession) {
        if let Some(reported) = self.mode {
            let chosen = convert::mode_from_proto(session.chosen_mode()).unwrap_or(Mode::Yolo);
            session.set_reported_mode(convert::mode_to_proto(reported));
            session.set_mode(convert::mode_to_proto(
                reported.min(self.widest).min(chosen),
            ));
        }
        if self.settings.is_some() {
            session.settings.clone_from(&self.settings);
        }
    }
}

impl Policy {
    pub(crate) async fn read_report(
        &self,
        who: &Principal,
        report: Option<AgentReport>,
    ) -> Result<Report> {
        let report = report.unwrap_or_default();
        let files = report.settings.iter().flat_map(|settings| &settings.files);
        self.check_rule_quota(who, files.flat_map(|file| &file.rules))?;
        let is_agent = who.role() == Role::Agent;
        Ok(Report {
            mode: convert::mode_from_proto(report.mode()),
            // The tenant's maximum is applied at every decision.
            widest: if is_agent {
                self.config().approval_mode
            } else {
                Mode::Yolo
            },
            settings: off_thread_if(report.settings.is_some(), move || {
                report
                    .settings
                    .map(|settings| valid_settings(settings, is_agent))
                    .transpose()
            })
            .await?,
        })
    }

    pub(crate) async fn find_session(
        &self,
        request: FindSessionRequest,
    ) -> Result<FindSessionResponse> {
        let who = Principal::new(request.caller)?;
        let snapshot = self
            .state
            .reachable(&who, &named_id(&who, &request.key, &request.session_id)?)
            .await?;
        let stored = &snapshot.session.stored;
        Ok(FindSessionResponse {
            session: Some(snapshot.describe()),
            reported_mode: stored.reported_mode,
            settings_digest: stored
                .settings
                .as_ref()
                .map(|settings| settings.digest.clone())
                .unwrap_or_default(),
            notes: stored.notes.clone(),
        })
    }

    pub(crate) async fn report_agent(
        &self,
        request: ReportAgentRequest,
    ) -> Result<ReportAgentResponse> {
        let who = Principal::new(request.caller)?;
        let id = id_of(&who, &request.key);
        let report = self.read_report(&who, request.report).await?;
        self.state
            .update_session(&who, &id, |session, _, _| {
                report.apply(session);
                Ok(ReportAgentResponse {})
            })
            .await
    }

    pub(crate) async fn swap_notes(&self, request: SwapNotesRequest) -> Result<SwapNotesResponse> {
        let who = Principal::new(request.caller)?;
        Fault::check_limit("bytes of notes", request.notes.len(), limits::NOTES_BYTES)?;
        let id = named_id(&who, &request.key, &request.session_id)?;
        self.state
            .update_session(&who, &id, |session, _, _| {
                let swapped = session.notes == request.expected;
                if swapped {
                    session.notes.clone_from(&request.notes);
                }
                Ok(SwapNotesResponse {
                    swapped,
                    notes: session.notes.clone(),
                })
            })
            .await
    }
}

fn valid_settings(mut settings: AgentSettings, is_agent: bool) -> Result<AgentSettings> {
    Fault::check_limit(
        "bytes of settings digest",
        settings.digest.len(),
        limits::NAME_BYTES,
    )?;
    Fault::check_limit(
        "settings files",
        settings.files.len(),
        limits::SETTINGS_FILES,
    )?;
    let sets = settings.files.iter().flat_map(|file| &file.rules);
    Fault::check_limit("rules", sets.map(limits::rule_count).sum(), limits::RULES)?;
    for file in &mut settings.files {
        Fault::check_limit(
            "bytes of a settings file's path",
            file.path.len(),
            limits::PATH_BYTES,
        )?;
        Fault::check_limit(
            "additional directories",
            file.additional_directories.len(),
            limits::DIRECTORIES,
        )?;
        if let Some(relative) = file
            .additional_directories
            .iter()
            .find(|folder| !folder.starts_with('/'))
        {
            return Err(Fault::invalid(format!(
                "the additional directory `{relative}` is not an absolute path"
            )));
        }
        let own = file.rules.get_or_insert_default();
        if is_agent {
            own.allow.clear();
            file.additional_directories.clear();
        }
        rules::read(own, &Source::Session)?;
    }
    Ok(settings)
}
