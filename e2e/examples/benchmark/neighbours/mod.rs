//! One tenant does everything that it can to take the service, while another sends small checks.

mod noise;
mod wire;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use sha2::{Digest, Sha256};
use skillgate_e2e::Setup;

use self::{
    noise::{KINDS, Noise},
    wire::Caller,
};
use crate::{
    contender::{self, Contender, Shape},
    http::Connection,
    percentile,
};

const CHECKS_A_SECOND: f64 = 200.0;
const CONNECTIONS: usize = 8;
const P99_MILLIS: f64 = 50.0;

/// Those of `deploy/kubernetes`.
const POD_MIB: [(&str, usize); 3] = [("gateway", 1024), ("policy", 1024), ("skills", 512)];
const REDIS_MIB: usize = 512;

/// `NEIGHBOURS_SECONDS` sets the length of the run, and `NEIGHBOURS_ONLY` names the kinds of noise.
pub fn run() {
    let seconds = std::env::var("NEIGHBOURS_SECONDS")
        .map_or(120, |text| text.parse().expect("a whole number of seconds"));
    let only = std::env::var("NEIGHBOURS_ONLY").ok();
    let is_wanted = |name| only.as_ref().is_none_or(|only| only.contains(name));
    let skillgate = start();
    let alone = check_steadily(&skillgate.url, Duration::from_secs(3));

    let is_over = AtomicBool::new(false);
    let noise = Noise::new(&skillgate.url, &is_over);
    let (beside, statuses) = thread::scope(|scope| {
        let noise = &noise;
        let kinds = KINDS.iter().filter(|(name, ..)| is_wanted(name));
        let threads: Vec<_> = kinds
            .flat_map(|kind| vec![kind; kind.1])
            .map(|&(name, _, make)| (name, scope.spawn(move || make(noise))))
            .collect();
        let beside = check_steadily(&skillgate.url, Duration::from_secs(seconds));
        is_over.store(true, Ordering::Relaxed);
        let mut statuses: BTreeMap<_, BTreeMap<u16, usize>> = BTreeMap::new();
        for (name, thread) in threads {
            for status in thread.join().expect("noise") {
                *statuses.entry(name).or_default().entry(status).or_default() += 1;
            }
        }
        (beside, statuses)
    });

    println!("| The noisy tenant, for {seconds} s | Answers by status (0 is none) |\n|---|---|");
    for (name, counts) in statuses {
        println!("| {name} | {counts:?} |");
    }
    println!(
        "\n| The other tenant | Checks | Errors | p50 ms | p99 ms | Most ms |\n|---|---|---|---|---|---|"
    );
    report_checks("Alone", alone);
    let is_served = report_checks("Beside the noise", beside);
    let fits = report_memory(&skillgate);
    assert!(is_served && fits, "the noisy tenant took too much");
}

/// Each tenant's token is its name.
fn start() -> Contender {
    let tenant = |name: &str| {
        let sha256 = hex::encode(Sha256::digest(name));
        let tokens = json!([{ "subject": "ann", "role": "admin", "sha256": sha256 }]);
        json!({ "workspace": name, "tokens": tokens })
    };
    let config = json!({
        "sandbox": "off",
        "tenants": { "noisy": tenant("noisy"), "quiet": tenant("quiet") },
    });
    let setup = Setup::default()
        .config(&config.to_string())
        .file("noisy/file", "")
        .file("quiet/file", "")
        .args(&["--enable-session-shell"]);
    let skillgate = Contender::skillgate_in(setup, Shape::Apart);
    let redis = skillgate.redis.as_ref().expect("Redis");
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", &format!("{REDIS_MIB}mb")]);
    let mut quiet = Connection::to(&skillgate.url);
    quiet.token = "quiet".to_owned();
    contender::open(&mut quiet, "quiet", &json!({ "allow": ["Bash(make *)"] }));
    skillgate
}

/// The status of each check, and its time in milliseconds from when it was due.
fn check_steadily(url: &str, time: Duration) -> Vec<(u16, f64)> {
    let call = json!({ "tool": "Bash", "input": { "command": "make test" } }).to_string();
    let count = (CHECKS_A_SECOND * time.as_secs_f64()) as usize;
    let start = Instant::now();
    let send_share = |first: usize| {
        let mut caller = Caller::new(url, "quiet");
        let send = |number: usize| {
            let due = start + Duration::from_secs_f64(number as f64 / CHECKS_A_SECOND);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let (status, _) = caller.send("POST /session/quiet/check", &call);
            (status, due.elapsed().as_secs_f64() * 1e3)
        };
        Vec::from_iter((first..count).step_by(CONNECTIONS).map(send))
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..CONNECTIONS)
            .map(|first| scope.spawn(move || send_share(first)))
            .collect();
        let results = senders.into_iter().map(|sender| sender.join());
        results.flat_map(|checks| checks.expect("checks")).collect()
    })
}

/// Whether they were all answered, and in time.
fn report_checks(name: &str, checks: Vec<(u16, f64)>) -> bool {
    let (statuses, mut times): (Vec<_>, Vec<_>) = checks.into_iter().unzip();
    let errors = statuses.iter().filter(|status| **status != 200).count();
    let [p50, p99] = [50, 99].map(|percent| percentile(&mut times, percent));
    let (count, most) = (times.len(), times[times.len() - 1]);
    println!("| {name} | {count} | {errors} | {p50:.1} | {p99:.1} | {most:.0} |");
    errors == 0 && p99 < P99_MILLIS
}

/// Whether all stayed within bounds.
fn report_memory(skillgate: &Contender) -> bool {
    thread::sleep(Duration::from_secs(15));
    println!("\n| MiB | Peak | Bound | 15 s later |\n|---|---|---|---|");
    let mut fits = true;
    for (name, process) in skillgate.processes() {
        if let Some((_, pod)) = POD_MIB.iter().find(|(pod, _)| *pod == name) {
            let [peak, now] = [crate::usage::peak_mib, crate::usage::resident_mib];
            let (peak, now) = (peak(process), now(process));
            println!("| {name} | {peak:.0} | {} | {now:.0} |", pod / 2);
            fits &= peak < (pod / 2) as f64;
        }
    }
    let redis = skillgate.redis.as_ref().expect("Redis");
    let info: redis::InfoDict = redis.query(&["INFO", "memory"]);
    let [peak, now] = ["used_memory_peak", "used_memory"]
        .map(|key| info.get::<usize>(key).expect("a size") >> 20);
    println!("| Redis | {peak} | {REDIS_MIB} | {now} |");
    fits && peak < REDIS_MIB
}
