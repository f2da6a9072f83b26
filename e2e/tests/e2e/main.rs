//! One test binary, since each costs a link.
