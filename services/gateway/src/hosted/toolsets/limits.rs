//! The limits on toolsets. `docs/reference/toolsets.md` states them for users.

use std::time::Duration;

pub const START_TIMEOUT: Duration = Duration::from_secs(30);
pub const CALL_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Sessions outlive their use by a day, and would otherwise hold their processes that long.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// Not every server says when its tools change.
pub const LIST_AGE: Duration = Duration::from_secs(5 * 60);

pub const RUNNING_PER_TENANT: usize = 256;
pub const RUNNING: usize = 1_024;
pub const CALLS_IN_FLIGHT: usize = 256;

pub const TOOLS: usize = 2_000;
pub const TOOL_NAME_BYTES: usize = 256;
/// One message from a toolset, and all pages of its tool list together.
pub const MESSAGE_BYTES: usize = 16 << 20;
