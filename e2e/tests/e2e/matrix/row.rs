//! One row of the matrix, and how its cells are judged.

use std::rc::Rc;

use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::{
    access::{Access, DENIED, Outcome, PARTIES, Party, but},
    scene::{Given, Scene, Stage},
};

/// The text of a success, or the status (which an RPC lacks) and code of a refusal.
pub type Answer = Result<String, (Option<u16>, String)>;

pub type Call = Rc<dyn for<'a> Fn(&'a Scene<'a>, Party) -> LocalBoxFuture<'a, Answer>>;

/// A part of what the admin of `acme` reads: a path, and a JSON pointer into its answer.
pub type Witness = (&'static str, &'static str);

pub const NEWEST_SESSION: Witness = ("/sessions?limit=1", "/sessions/0/sessionId");
pub const EXISTENCE: Witness = ("/session/{id}/status", "/code");
pub const MODE: Witness = ("/session/{id}/status", "/approvalMode");
pub const CLIENTS: Witness = ("/session/{id}/status", "/clientCount");
pub const EVENTS: Witness = ("/session/{id}/status", "/lastEventId");
pub const REQUESTS: Witness = ("/session/{id}/status", "/pendingInteractions");
pub const GRANTS: Witness = ("/session/{id}/grants", "/grants");
pub const TOOLS: Witness = ("/session/{id}/tools", "/tools");
pub const SKILLS: Witness = ("/session/{id}/skills", "/skills");
pub const LOG: Witness = ("/decisions?limit=1", "/decisions/0/decisionId");
pub const TRAIL: Witness = (
    "/decisions?kind=skill,vote&limit=1",
    "/decisions/0/position",
);
pub const RULES: Witness = ("/rules", "/deny");
pub const BLOCKED_SUBJECTS: Witness = ("/blocks", "/subjects");
pub const BLOCKED_SKILLS: Witness = ("/blocks", "/skills");
pub const DIGESTS: Witness = ("/skill-approvals", "/digests");

/// These change again when a call is repeated, so the next cell needs no new scene.
const GROWING: [Witness; 3] = [NEWEST_SESSION, CLIENTS, LOG];

#[derive(Clone)]
pub struct Row {
    /// The route or RPC.
    pub name: String,
    call: Call,
    access: Access,
    hosted: bool,
    given: Option<Given>,
    shows: Option<&'static str>,
    changes: Option<Witness>,
}

impl Row {
    /// On an external session.
    pub fn new(name: String, access: Access, call: Call) -> Self {
        Self {
            name,
            call,
            access,
            hosted: false,
            given: None,
            shows: None,
            changes: None,
        }
    }

    pub fn hosted(self) -> Self {
        Self {
            hosted: true,
            ..self
        }
    }

    /// This row, and the same on a hosted session, which is closed to the subject's `agent`
    /// credential.
    pub fn and_hosted(self) -> [Self; 2] {
        [
            Self {
                access: but(self.access, &[Party::Agent], DENIED),
                ..self.clone().hosted()
            },
            self,
        ]
    }

    pub fn given(self, given: Given) -> Self {
        Self {
            given: Some(given),
            ..self
        }
    }

    pub fn shows(self, text: &'static str) -> Self {
        Self {
            shows: Some(text),
            ..self
        }
    }

    pub fn changes(self, witness: Witness) -> Self {
        Self {
            changes: Some(witness),
            ..self
        }
    }

    /// One line for each cell that is not as the row says.
    pub async fn faults(&self, stage: &Stage) -> Vec<String> {
        let mut faults = Vec::new();
        let mut unspoilt = None;
        // The refusals come first, so that they meet all that the scene was given.
        let mut cells: Vec<_> = PARTIES.into_iter().zip(self.access).collect();
        cells.sort_by_key(|(_, expected)| *expected == Outcome::Done);
        for (party, expected) in cells {
            let (scene, before) = match unspoilt.take() {
                Some(kept) => kept,
                None => {
                    let scene = Scene::set(stage, self.hosted, self.given).await;
                    let seen = self.look(&scene).await;
                    (scene, seen)
                }
            };
            let answer = (self.call)(&scene, party).await;
            let after = self.look(&scene).await;
            let changed = after != before;
            let shown = |text: &str| self.shows.map(|mark| text.contains(&scene.fill(mark)));
            let holds = match (expected, &answer) {
                (Outcome::Done, Ok(text)) => {
                    shown(text) != Some(false) && changed == self.changes.is_some()
                }
                (Outcome::Apart, Ok(text)) => shown(text) != Some(true) && !changed,
                (Outcome::Refused(status, code), Err((given, told))) => {
                    given.is_none_or(|given| given == status) && told == code && !changed
                }
                _ => false,
            };
            if !holds {
                let name = &self.name;
                let place = if self.hosted { "hosted" } else { "external" };
                faults.push(format!("{name} ({place}) as {party:?}: not {expected:?}, changed: {changed}, {answer:?}"));
            }
            unspoilt = (!changed
                || self
                    .changes
                    .is_some_and(|witness| GROWING.contains(&witness)))
            .then_some((scene, after));
        }
        faults
    }

    async fn look(&self, scene: &Scene<'_>) -> Option<Value> {
        let (path, pointer) = self.changes?;
        scene
            .client(Party::Admin)
            .get(&scene.fill(path))
            .await
            .body
            .pointer(pointer)
            .cloned()
    }
}
