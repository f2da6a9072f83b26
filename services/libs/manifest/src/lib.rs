//! Finds and reads `SKILL.md` manifests, ranks them, and works out what invoking one would add to a
//! session.
//!
//! A manifest either loads as a [`Skill`], perhaps with warnings, or becomes a [`Refusal`] that
//! says why. Functions that touch the disk block.

mod catalog;
mod inline;
mod installed;
mod local;
mod operator;
mod project;
mod read;
mod rights;
mod skill;
mod strict;
mod walk;

pub use catalog::{Catalog, Found, Listed, Sources};
pub use installed::{Installed, installed_skills};
pub use local::{local_catalog, read_tree};
pub use operator::OperatorFolders;
pub use project::{
    MAX_PROJECT_BYTES, MAX_PROJECT_FILES, ProjectFile, ProjectFiles, is_project_skill,
    load_project, read_project, repository_of,
};
pub use read::{Origin, read_skill};
pub use rights::{Rights, Withheld};
pub use skill::{Level, Note, Refusal, Skill, ToolEntry};
