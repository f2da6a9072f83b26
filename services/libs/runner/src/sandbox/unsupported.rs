//! Systems other than Linux have no sandbox.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::Plan;

pub fn enter(plan: &Plan) -> io::Result<()> {
    restrict(plan)
}

pub fn protect_all_but(_: &[PathBuf]) -> io::Result<()> {
    restrict(&Plan::default())
}

pub fn restrict(_: &Plan) -> io::Result<()> {
    Err(io::Error::other("this system is not Linux"))
}

pub fn restrict_to_reading(_: &Path) -> io::Result<()> {
    Ok(())
}
