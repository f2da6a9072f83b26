//! What one hook of a conversation must tell a later one. It is kept as the main session's notes,
//! so every gateway sees it and it ends with the session.

mod dialogs;
mod launches;
mod refusals;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use skillgate_wire::{Fault, Result};

pub use self::{
    dialogs::{Dialog, Dialogs, Stage, digest_of_call},
    launches::{Launch, Launches, Origin},
    refusals::{Refusal, Refusals},
};

/// The length of each list of recent items. The oldest is dropped first.
const RECENT: usize = 256;

/// Stored data: members may be added, but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub launches: Launches,
    /// What the agent may have granted itself for the skills that it ran, whatever we granted.
    pub self_granted: BTreeSet<String>,
    /// Calls of the skill tool that were left to the agent's dialog.
    undecided_skills: VecDeque<String>,
    #[serde(rename = "open_calls")]
    pub dialogs: Dialogs,
    pub turn: Turn,
    /// For an agent that runs a fork in the thread that calls it: that thread's session for now, by
    /// the id of its sub-agent. The main thread's is empty.
    pub forks: BTreeMap<String, String>,
    /// What skills denied in earlier turns.
    pub ended_denials: BTreeSet<String>,
    /// Whether the hooks report the end of every call.
    pub hears_every_result: bool,
    pub refusals: Refusals,
}

/// The main thread's latest turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub id: String,
    /// The skills that it ran, forks apart.
    pub skills: BTreeSet<String>,
    /// The agent has been started again since.
    pub is_resumed: bool,
}

impl Ledger {
    pub fn decode(notes: &[u8]) -> Result<Self> {
        if notes.is_empty() {
            Ok(Self::default())
        } else {
            serde_json::from_slice(notes).map_err(corrupt)
        }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(corrupt)
    }

    /// Also forgets unanswered dialogs: one may have been refused, and the skill's grants may now
    /// let the agent run that call without asking.
    pub fn run_skill(&mut self, self_granted: &[String]) {
        self.self_granted.extend(self_granted.iter().cloned());
        if !self_granted.is_empty() {
            self.dialogs.forget_unanswered();
        }
    }

    pub fn leave_skill_to_dialog(&mut self, call: &str) {
        remember(&mut self.undecided_skills, call.to_owned());
    }

    /// Whether this call of the skill tool has yet to take effect. True at most once.
    pub fn take_undecided_skill(&mut self, call: &str) -> bool {
        let before = self.undecided_skills.len();
        self.undecided_skills.retain(|undecided| undecided != call);
        self.undecided_skills.len() < before
    }
}

fn remember<T>(recent: &mut VecDeque<T>, item: T) {
    if recent.len() >= RECENT {
        recent.pop_front();
    }
    recent.push_back(item);
}

fn corrupt(error: serde_json::Error) -> Fault {
    Fault::internal(format!("cannot read the notes of the session: {error}"))
}
