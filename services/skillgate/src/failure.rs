//! Why a command could not do its job.

/// The exit status after a failure. Usage errors have it too.
pub const EXIT_ERROR: u8 = 2;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T, E = Failure> = std::result::Result<T, E>;
