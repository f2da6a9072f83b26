//! One test binary, since each costs a link.

mod skill_rights;
mod skill_sources;
mod skill_store;
