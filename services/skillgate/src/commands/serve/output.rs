//! Standard output belongs to the decision log, if that is mirrored.

use std::{io, io::Write, time::Duration};

use skillgate_config::Config;

use crate::terminal;

const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

/// Dropping this writes the records that still wait.
pub struct Output {
    is_mirror: bool,
}

impl Output {
    pub fn of(config: &Config) -> Self {
        Self {
            is_mirror: config.decision_log.stdout,
        }
    }

    pub fn print_banner(&self, banner: &str) -> io::Result<()> {
        if self.is_mirror {
            anstream::stderr().write_all(banner.as_bytes())
        } else {
            terminal::print(banner)
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        skillgate_policy::flush_mirror(FLUSH_DEADLINE);
    }
}
