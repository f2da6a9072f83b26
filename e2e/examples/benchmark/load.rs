//! The two kinds of load: as much as a server takes, and a fixed rate.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use serde::Deserialize;

use crate::{contender::Contender, http::Connection, percentile, usage};

pub const CONNECTIONS: usize = 32;
pub const ROUND: Duration = Duration::from_secs(3);

/// Times are in microseconds.
pub struct Run {
    pub per_second: f64,
    pub p50: f64,
    pub p99: f64,
    /// A decision's CPU time in each process.
    pub cpu_each: Vec<f64>,
}

impl Run {
    pub fn cpu(&self) -> f64 {
        self.cpu_each.iter().sum()
    }
}

#[derive(Deserialize)]
struct Summary {
    requests: f64,
    micros: f64,
    errors: u64,
    p50: f64,
    p99: f64,
}

/// Each connection sends its next request as soon as it has an answer.
pub fn saturate(contender: &Contender, connections: usize, time: Duration) -> Run {
    let lines: Vec<_> = contender
        .requests
        .iter()
        .map(|one| format!("{}\t{}\t{}\n", one.token, one.path, one.body))
        .collect();
    contender.setup.write("requests.tsv", lines.concat());
    contender
        .setup
        .write("requests.lua", include_str!("requests.lua"));
    let mut wrk = Command::new("wrk");
    wrk.args([
        "-t1",
        &format!("-c{connections}"),
        &format!("-d{}s", time.as_secs()),
        "--timeout",
        "10s",
    ]);
    wrk.args(["-s", "requests.lua", &contender.url, "--", "requests.tsv"]);
    measure(contender, || {
        let output = wrk
            .current_dir(contender.setup.path(""))
            .output()
            .expect("wrk, on the PATH");
        let text = String::from_utf8_lossy(&output.stdout);
        serde_json::from_str(text.lines().last().unwrap_or_default())
            .unwrap_or_else(|_| panic!("{output:?}"))
    })
}

/// Requests are due at even intervals, and each is timed from when it was due, so that a stall
/// counts in full.
pub fn pace(contender: &Contender, per_second: f64, time: Duration) -> Run {
    let url = &contender.url;
    let requests = &contender.requests;
    let count = (per_second * time.as_secs_f64()) as usize;
    let start = Instant::now() + Duration::from_millis(100);
    let send_share = move |first: usize| {
        let mut connection = Connection::to(url);
        let send = |number: usize| {
            let due = start + Duration::from_secs_f64(number as f64 / per_second);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            requests[number % requests.len()].verify(&mut connection);
            due.elapsed().as_secs_f64() * 1e6
        };
        (first..count)
            .step_by(CONNECTIONS)
            .map(send)
            .collect::<Vec<_>>()
    };
    measure(contender, || {
        let mut times: Vec<_> = std::thread::scope(|scope| {
            let senders: Vec<_> = (0..CONNECTIONS)
                .map(|first| scope.spawn(move || send_share(first)))
                .collect();
            senders
                .into_iter()
                .flat_map(|sender| sender.join().expect("right answers"))
                .collect()
        });
        let p50 = percentile(&mut times, 50);
        let p99 = percentile(&mut times, 99);
        Summary {
            requests: count as f64,
            micros: start.elapsed().as_secs_f64() * 1e6,
            errors: 0,
            p50,
            p99,
        }
    })
}

fn measure(contender: &Contender, load: impl FnOnce() -> Summary) -> Run {
    let used = || {
        contender
            .processes()
            .map(|(_, process)| usage::cpu_micros(process))
            .collect::<Vec<_>>()
    };
    let before = used();
    let Summary {
        requests,
        micros,
        errors,
        p50,
        p99,
    } = load();
    assert_eq!(errors, 0, "{} failed requests", contender.name);
    let cpu_each = used()
        .iter()
        .zip(before)
        .map(|(after, before)| (after - before) / requests)
        .collect();
    Run {
        per_second: requests / micros * 1e6,
        p50,
        p99,
        cpu_each,
    }
}

/// The runs of each contender. They take turns, so that a change in the machine's speed falls on
/// all.
pub fn in_rounds(contenders: &[Contender], load: impl Fn(&Contender) -> Run) -> Vec<Rounds> {
    let mut all: Vec<_> = contenders.iter().map(|_| Rounds(Vec::new())).collect();
    for _ in 0..crate::ROUNDS {
        all.iter_mut()
            .zip(contenders)
            .for_each(|(rounds, contender)| rounds.0.push(load(contender)));
    }
    all
}

pub struct Rounds(Vec<Run>);

impl Rounds {
    pub fn median(&self, figure: impl Fn(&Run) -> f64) -> f64 {
        crate::median(self.0.iter().map(figure))
    }

    /// Such as "41 (39–44)".
    pub fn with_range(&self, figure: impl Fn(&Run) -> f64 + Copy) -> String {
        let [least, most] =
            [f64::min, f64::max].map(|pick| self.0.iter().map(figure).fold(f64::NAN, pick));
        format!("{:.0} ({least:.0}–{most:.0})", self.median(figure))
    }
}
