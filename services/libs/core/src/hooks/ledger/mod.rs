//! What one hook of a conversation must tell a later one. It is kept as the main session's notes,
//! so every gateway sees it and it ends with the session.

mod launches;

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use skillgate_wire::{Fault, Result};

pub use self::launches::{Launch, Launches, Origin};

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
    dialogs: VecDeque<Dialog>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Dialog {
    /// A digest, since the event has no id for the call.
    about: String,
    /// The id of the call that then went ahead.
    approved: Option<String>,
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

    pub fn show_dialog(&mut self, about: &str) {
        remember(
            &mut self.dialogs,
            Dialog {
                about: about.to_owned(),
                approved: None,
            },
        );
    }

    /// Whether the person approved this call. A dialog counts for one call, however often that one
    /// is checked.
    pub fn pass_dialog(&mut self, about: &str, call: &str) -> bool {
        let mut shown: Vec<_> = self
            .dialogs
            .iter_mut()
            .filter(|dialog| dialog.about == about)
            .collect();
        let is_repeat = !call.is_empty()
            && shown
                .iter()
                .any(|dialog| dialog.approved.as_deref() == Some(call));
        is_repeat
            || shown
                .iter_mut()
                .find(|dialog| dialog.approved.is_none())
                .is_some_and(|dialog| {
                    dialog.approved = Some(call.to_owned());
                    true
                })
    }

    /// Also forgets unanswered dialogs: one may have been refused, and the skill's grants may now
    /// let the agent run that call without asking.
    pub fn run_skill(&mut self, self_granted: &[String]) {
        self.self_granted.extend(self_granted.iter().cloned());
        self.dialogs
            .retain(|dialog| dialog.approved.is_some() || self_granted.is_empty());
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
