//! The service's limits. `docs/api.md` states them for users.

use std::time::Duration;

use skillgate_wire::{ErrorCode, Fault};

/// Live children, grandchildren and so on under one session.
pub const DESCENDANTS: usize = 1_000;
pub const ANCESTORS: usize = 16;

/// In one session's rules, or one tenant's stored rules.
pub const RULES: usize = 50_000;
pub const CEILING_ENTRIES: usize = 1_000;
pub const SETTINGS_FILES: usize = 16;
/// In one settings file.
pub const DIRECTORIES: usize = 1_000;
pub const NOTES_BYTES: usize = 1 << 20;
pub const GRANTS_PER_SESSION: usize = 10_000;
pub const SKILLS_PER_SESSION: usize = 1_000;
pub const TOOLS_PER_SESSION: usize = 10_000;
pub const TOKENS_PER_SESSION: usize = 16;
pub const APPROVED_DIGESTS: usize = 50_000;
/// A session or a tenant as stored.
pub const STORED_BYTES: usize = 16 << 20;
pub const GRANT_TTL: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Checks of one stream that are being decided at once. The stream is not read while it has this many.
pub const CHECKS_IN_FLIGHT: usize = 512;
/// A tool's name or a call's id.
pub const NAME_BYTES: usize = 1_024;
pub const PATH_BYTES: usize = 4_096;

/// How often a check decides again, or a write starts over, because the state changed under it.
pub const ATTEMPTS: usize = 64;

/// A listing with filters reads at most this many entries before it returns a cursor.
pub const SCANNED_PER_PAGE: usize = 10_000;
pub const SCANNED_AT_ONCE: usize = 200;
const PAGE_SIZE: usize = 1_000;
const DEFAULT_PAGE_SIZE: usize = 100;

pub fn page_size(requested: u32) -> Result<usize, Fault> {
    let size = if requested == 0 { DEFAULT_PAGE_SIZE } else { requested as usize };
    Fault::check_limit("entries a page", size, PAGE_SIZE).map(|()| size)
}

pub fn too_contended() -> Fault {
    Fault::new(ErrorCode::Unavailable, "the rules keep changing under this request; try again")
}

pub fn invalid_cursor() -> Fault {
    Fault::invalid("`cursor` is not one that this listing returned")
}
