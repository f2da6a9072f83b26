//! Sessions that are known by a key: those of agents that run elsewhere and have ids of their own.

use sha2::{Digest, Sha256};
use skillgate_engine::{Mode, Source};
use skillgate_proto::{
    policy::v1::{
        AgentReport, AgentSettings, {self as proto},
    },
    stored::StoredSession,
};
use skillgate_wire::{Fault, Principal, Role, convert, off_thread_if};

use crate::{Policy, limits, rules};

const READABLE_CHARS: usize = 48;
const DIGEST_CHARS: usize = 32;

/// The start of the key, then `~` and a digest. No chosen id has a `~`, so nobody can open this
/// session in advance, and the role is in the digest, so that an agent cannot reach a person's.
pub fn id_of(who: &Principal, key: &str) -> String {
    let owner = format!(
        "{}:{}:{}:",
        who.role() == Role::Agent,
        who.subject().len(),
        who.subject()
    );
    let mut digest = hex::encode(
        Sha256::new()
            .chain_update(owner)
            .chain_update(key)
            .finalize(),
    );
    digest.truncate(DIGEST_CHARS);
    let plain = key.chars().map(|letter| {
        if letter.is_ascii_alphanumeric() {
            letter
        } else {
            '-'
        }
    });
    format!(
        "{}~{digest}",
        plain.take(READABLE_CHARS).collect::<String>()
    )
}

/// A report that holds only what its reporter may say, and whose rules parse.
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
    ) -> Result<Report, Fault> {
        let report = report.unwrap_or_default();
        let files = report.settings.iter().flat_map(|settings| &settings.files);
        self.admit_rules(who, files.flat_map(|file| &file.rules))?;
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
        request: proto::FindSessionRequest,
    ) -> Result<proto::FindSessionResponse, Fault> {
        let who = Principal::new(request.caller)?;
        let (snapshot, _) = self
            .state
            .admitted(&who, &id_of(&who, &request.key))
            .await?;
        let stored = &snapshot.session.stored;
        Ok(proto::FindSessionResponse {
            session: Some(self.describe(&snapshot)),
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
        request: proto::ReportAgentRequest,
    ) -> Result<proto::ReportAgentResponse, Fault> {
        let who = Principal::new(request.caller)?;
        let id = id_of(&who, &request.key);
        let report = self.read_report(&who, request.report).await?;
        let change = self.state.update_session(&who, &id, |session, _, _| {
            report.apply(session);
            Ok(proto::ReportAgentResponse {})
        });
        change.await
    }

    pub(crate) async fn swap_notes(
        &self,
        request: proto::SwapNotesRequest,
    ) -> Result<proto::SwapNotesResponse, Fault> {
        let who = Principal::new(request.caller)?;
        Fault::check_limit("bytes of notes", request.notes.len(), limits::NOTES_BYTES)?;
        let id = id_of(&who, &request.key);
        let change = self.state.update_session(&who, &id, |session, _, _| {
            let swapped = session.notes == request.expected;
            if swapped {
                session.notes.clone_from(&request.notes);
            }
            Ok(proto::SwapNotesResponse {
                swapped,
                notes: session.notes.clone(),
            })
        });
        change.await
    }
}

fn valid_settings(mut settings: AgentSettings, is_agent: bool) -> Result<AgentSettings, Fault> {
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
    let lists = settings
        .files
        .iter()
        .flat_map(|file| &file.rules)
        .flat_map(|own| [&own.allow, &own.ask, &own.deny]);
    Fault::check_limit("rules", lists.map(Vec::len).sum(), limits::RULES)?;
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
