//! Approval modes, as ACP's session modes and as its `mode` config option. The agent never sees
//! them.

use agent_client_protocol::Error as RpcError;
use serde_json::{Value, json};
use skillgate_engine::Mode;

use super::failure::invalid_params;

pub const CONFIG_ID: &str = "mode";

const MODES: [(Mode, &str, &str); 6] = [
    (Mode::Plan, "Plan", "Read only: nothing is written"),
    (
        Mode::DontAsk,
        "Don't ask",
        "Deny whatever would need approval",
    ),
    (
        Mode::Default,
        "Default",
        "Ask about whatever no rule covers",
    ),
    (
        Mode::AutoEdit,
        "Auto-edit",
        "Edits inside the workspace need no rule",
    ),
    (
        Mode::Auto,
        "Auto",
        "As auto-edit, without the broad allow rules",
    ),
    (
        Mode::Yolo,
        "YOLO",
        "Allow whatever no deny or ask rule matches",
    ),
];

/// A session's mode, and the widest that it may be given.
#[derive(Clone, Copy)]
pub struct Modes {
    pub current: Mode,
    pub widest: Mode,
}

impl Modes {
    pub fn state(self) -> Value {
        json!({ "currentModeId": self.current, "availableModes": self.choices("id") })
    }

    pub fn config_options(self) -> Value {
        json!([{
            "id": CONFIG_ID,
            "name": "Mode",
            "category": "mode",
            "type": "select",
            "currentValue": self.current,
            "options": self.choices("value"),
        }])
    }

    /// Some clients follow the mode and others the config option, so both are sent.
    pub fn updates(self) -> [Value; 2] {
        [
            json!({ "sessionUpdate": "current_mode_update", "currentModeId": self.current }),
            json!({
                "sessionUpdate": "config_option_update",
                "configOptions": self.config_options(),
            }),
        ]
    }

    fn choices(self, key: &str) -> Vec<Value> {
        MODES
            .into_iter()
            .filter(|(mode, ..)| *mode <= self.widest.max(self.current))
            .map(|(mode, name, about)| json!({ key: mode, "name": name, "description": about }))
            .collect()
    }
}

pub fn parse(id: &str) -> Result<Mode, RpcError> {
    id.parse::<Mode>()
        .map_err(|error| invalid_params(error.to_string()))
}
