//! The REST door. Its types are in `skillgate_api`.

pub mod approvals;
pub mod checks;
pub mod clients;
pub mod decisions;
pub mod events;
pub mod grants;
pub mod prompts;
pub mod sessions;
pub mod shell;
pub mod skills;
pub mod status;
pub mod tenant;
pub mod tools;
