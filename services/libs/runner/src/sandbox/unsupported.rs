//! Systems other than Linux have no sandbox.

use std::{io, path::Path};

use super::Plan;

pub fn restrict(_: &Plan) -> io::Result<()> {
    Err(io::Error::other("this system is not Linux"))
}

pub fn restrict_to_reading(_: &Path) -> io::Result<()> {
    Ok(())
}
