//! The `skillgate` command.

fn main() {}
