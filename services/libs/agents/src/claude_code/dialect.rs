//! Other agents run the hooks in Claude Code's settings too.

use serde_json::{Map, Value};

use crate::hooks::{Dialect, Surroundings};

/// It goes by the event. Variables would not tell, since Claude Code inherits them when one of those
/// agents starts it.
pub struct OwnEventsOnly;

impl Dialect for OwnEventsOnly {
    fn read(&self, event: Map<String, Value>, at: &Surroundings<'_>) -> Option<Map<String, Value>> {
        // Copilot CLI states no mode, so Claude Code's calls stay judged if they gain a timestamp.
        let is_copilots = event.contains_key("timestamp") && !event.contains_key("permission_mode");
        let is_own = !is_copilots && !event.contains_key("cursor_version");
        ().read(event, at).filter(|_| is_own)
    }
}
