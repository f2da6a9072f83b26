//! This process's limit on open files, which its connections count against.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Children inherit the limit, and some close every possible descriptor as they start. macOS takes
/// only the second number.
const WANTED: [u64; 2] = [1 << 17, 10_240];

/// The usual soft limit of 1,024 is for programs that use `select`. A failure leaves it as it is.
pub fn raise_descriptor_limit() {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return;
    };
    for wanted in WANTED.map(|wanted| wanted.min(hard)) {
        if wanted <= soft || setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() {
            return;
        }
    }
}

pub fn descriptor_limit() -> usize {
    let soft = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    usize::try_from(soft).unwrap_or(usize::MAX)
}
