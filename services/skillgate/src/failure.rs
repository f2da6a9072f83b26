//! Why a command could not do its job. `main` prints it and exits with status 2.

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T, E = Failure> = std::result::Result<T, E>;
