//! What a process has used, as Linux counts it.

use std::fs;

/// The unit of times in `/proc`, on every architecture that Rust supports.
const MICROS_A_TICK: f64 = 10_000.0;

/// User and system time, with that of its finished children, such as Redis's rewrites of its file.
pub fn cpu_micros(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("a running process");
    let fields = stat.rsplit_once(')').expect("a name").1.split_whitespace();
    fields
        .skip(11)
        .take(4)
        .map(|ticks| ticks.parse::<f64>().expect("ticks"))
        .sum::<f64>()
        * MICROS_A_TICK
}

pub fn resident_mib(process: u32) -> f64 {
    mib(process, "VmRSS:")
}

/// The most that was ever resident.
pub fn peak_mib(process: u32) -> f64 {
    mib(process, "VmHWM:")
}

/// The resident part which is not mapped from a file, such as the program's code.
pub fn anonymous_mib(process: u32) -> f64 {
    mib(process, "RssAnon:")
}

fn mib(process: u32, label: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("a running process");
    let kib = status
        .split_once(label)
        .and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<f64>().ok());
    kib.expect("a resident size") / 1024.0
}
