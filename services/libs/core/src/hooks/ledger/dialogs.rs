//! The calls about which the agent may be showing a dialog. No event tells what the person chose,
//! so it is inferred: they approved a call that goes on, and refused one that never does.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use skillgate_agents::hooks::Payload;

use super::remember;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dialogs(VecDeque<Dialog>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialog {
    /// A digest, since a dialog's event has no id for the call.
    about: String,
    /// Empty while only the dialog's event has come.
    pub call: String,
    /// The id of the call's record.
    pub decision: String,
    /// The session of that record.
    pub session: String,
    pub tool: String,
    /// The sub-agent that made the call. Empty for the main thread.
    by: String,
    pub stage: Stage,
    /// It was sure to be shown from the start.
    is_ours: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// The call was left to the agent, which may or may not prompt.
    #[default]
    Possible,
    Shown,
    /// Our allow took the dialog's place.
    Skipped,
    /// The call has gone past its dialog.
    Approved,
}

impl Dialog {
    pub fn new(payload: &Payload, session: &str, decision: &str, stage: Stage) -> Self {
        Self {
            about: digest_of_call(payload),
            call: payload.tool_use_id.clone(),
            decision: decision.to_owned(),
            session: session.to_owned(),
            tool: payload.tool_name.clone(),
            by: payload.agent_id.clone(),
            stage,
            is_ours: stage == Stage::Shown,
        }
    }
}

impl Dialogs {
    pub fn add(&mut self, dialog: Dialog) {
        self.finish(&dialog.call);
        remember(&mut self.0, dialog);
    }

    /// Whether the thread may be at a dialog that Skillgate asked for.
    pub fn has_asked(&self, by: &str) -> bool {
        self.0.iter().any(|it| it.by == by && it.is_ours)
    }

    pub fn show(&mut self, about: &str) {
        let mut newest_first = self.0.iter_mut().rev();
        if let Some(dialog) =
            newest_first.find(|it| it.about == about && it.stage == Stage::Possible)
        {
            dialog.stage = Stage::Shown;
        }
    }

    /// The dialog that came before this call, as it was. It counts for one call, however often that
    /// one is checked.
    pub fn pass(&mut self, about: &str, call: &str) -> Option<Dialog> {
        let is_repeat =
            |it: &Dialog| it.stage == Stage::Approved && !call.is_empty() && it.call == call;
        let is_open = |it: &Dialog| it.stage != Stage::Approved && it.call.is_empty();
        let last = |fits: &dyn Fn(&Dialog) -> bool| {
            self.0.iter().rposition(|it| it.about == about && fits(it))
        };
        let position = last(&is_repeat).or_else(|| last(&is_open))?;
        let dialog = self.0.remove(position)?;
        if dialog.stage != Stage::Skipped {
            self.0.push_back(Dialog {
                call: call.to_owned(),
                stage: Stage::Approved,
                ..dialog.clone()
            });
        }
        Some(dialog)
    }

    pub fn finish(&mut self, call: &str) -> Option<Dialog> {
        let position = self
            .0
            .iter()
            .position(|it| !call.is_empty() && it.call == call)?;
        self.0.remove(position)
    }

    /// Removes and returns the dialogs of one thread.
    pub fn close(&mut self, by: &str) -> Vec<Dialog> {
        let (closed, open) = self.0.drain(..).partition(|it| it.by == by);
        self.0 = open;
        closed.into()
    }

    /// One of them may have been refused, and must not pass for an approval later.
    pub fn forget_unanswered(&mut self) {
        self.0
            .retain(|it| it.stage != Stage::Shown || !it.call.is_empty());
    }
}

/// Equal for a dialog and the call that it was about.
pub fn digest_of_call(payload: &Payload) -> String {
    let Payload {
        agent_id,
        cwd,
        tool_name,
        tool_input,
        ..
    } = payload;
    // A dialog that was refused must not count for the same call once the agent no longer asks.
    let asks = payload.mode() < Some(skillgate_engine::Mode::Auto);
    let call = json!([agent_id, cwd, tool_name, tool_input, asks]);
    hex::encode(Sha256::digest(call.to_string()))
}
