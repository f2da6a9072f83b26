//! Memory at rest, and over a long run.

use std::{
    io::{ErrorKind, Read},
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    contender::{self, Contender, Shape},
    http::Connection,
    load, median,
    scale::memory_of,
    usage,
    workload::Workload,
};

const STARTS: usize = 11;
const STREAMS: usize = 1_000;
const MINUTES: usize = 10;
const CHECKS_A_SECOND: f64 = 2_000.0;

pub fn idle() {
    let start = |_| {
        let started = Instant::now();
        let skillgate = Contender::skillgate(Shape::OnSqlite, "");
        Connection::to(&skillgate.url).send("GET", "/ready", "");
        let millis = started.elapsed().as_secs_f64() * 1e3;
        thread::sleep(Duration::from_secs(1));
        let (_, process) = skillgate.processes().next().expect("one process");
        [
            millis,
            usage::resident_mib(process),
            usage::anonymous_mib(process),
        ]
    };
    let starts: Vec<_> = (0..STARTS).map(start).collect();
    let [millis, resident, anonymous] =
        [0, 1, 2].map(|at| median(starts.iter().map(|figures| figures[at])));
    println!(
        "`skillgate serve` is ready in {millis:.0} ms. It idles in {resident:.1} MiB, {anonymous:.1} of them not from files"
    );
}

/// The rings of events are short, so that they are full after the first minute, as the decision log
/// is.
pub fn soak() {
    println!(
        "{STREAMS} open streams, an event a second on each, and {CHECKS_A_SECOND} checks a second:"
    );
    thread::scope(|scope| {
        for shape in [Shape::OnSqlite, Shape::Apart] {
            scope.spawn(move || {
                soak_one(
                    &Contender::skillgate(shape, "events: { max_entries: 25 }\n")
                        .with_rules(Workload::USUAL),
                );
            });
        }
    });
}

fn soak_one(contender: &Contender) {
    // Their own sessions, whose changes of mode are the events.
    let ids: Vec<_> = (0..STREAMS / 10)
        .map(|number| format!("watched-{number}"))
        .collect();
    let mut connection = Connection::to(&contender.url);
    ids.iter()
        .for_each(|id| contender::open(&mut connection, id, &json!({})));
    let open = |id| Connection::to(&contender.url).stream(&format!("/session/{id}/events"));
    let mut streams: Vec<_> = ids.iter().cycle().take(STREAMS).map(open).collect();
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for mode in ["plan", "default"]
                .iter()
                .cycle()
                .take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                for id in &ids {
                    connection.post(
                        &format!("/session/{id}/approval-mode"),
                        &json!({ "mode": mode }),
                    );
                }
                thread::sleep(Duration::from_secs(1));
                assert!(
                    streams.iter_mut().map(drain).sum::<usize>() > 0,
                    "no events arrive"
                );
            }
        });
        let measuring = scope.spawn(|| {
            for minute in 1..=MINUTES {
                load::pace(contender, CHECKS_A_SECOND, Duration::from_secs(60));
                println!(
                    "{}, minute {minute}: {}",
                    contender.name,
                    memory_of(contender)
                );
            }
        });
        let outcome = measuring.join();
        is_over.store(true, Ordering::Relaxed);
        outcome.expect("a run without errors");
    });
}

/// The bytes that were waiting.
fn drain(stream: &mut TcpStream) -> usize {
    let mut waiting = Vec::new();
    let end = stream.read_to_end(&mut waiting);
    assert!(
        end.is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
        "a stream has ended"
    );
    waiting.len()
}
