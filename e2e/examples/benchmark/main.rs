//! Measures a release build beside OPA. `e2e/benchmark` runs it, and `docs/performance.md` explains
//! it.

mod archive;
mod compare;
mod contender;
mod footprint;
mod http;
mod load;
mod neighbours;
mod scale;
mod usage;
mod workload;

/// A figure of speed is the median of this many rounds.
const ROUNDS: usize = 5;

const PARTS: [(&str, fn()); 11] = [
    ("compare", compare::run),
    ("builds", compare::builds),
    ("rules", scale::rules),
    ("policies", scale::policies),
    ("grant", scale::first_check_after_a_grant),
    ("sessions", scale::sessions),
    ("cache", scale::small_cache),
    ("idle", footprint::idle),
    ("soak", footprint::soak),
    ("neighbours", neighbours::run),
    ("archive", archive::run),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(
        wanted.iter().all(|name| names.contains(&name.as_str())),
        "the parts are {}",
        names.join(", ")
    );
    let machine =
        "opa version | head -1; redis-server --version; grep -m1 'model name' /proc/cpuinfo; nproc";
    assert!(
        std::process::Command::new("sh")
            .args(["-ec", machine])
            .status()
            .is_ok_and(|status| status.success())
    );
    for (name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            run();
        }
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(&mut values.into_iter().collect::<Vec<_>>(), 50)
}

fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}
