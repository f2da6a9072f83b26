//! Queries and replays on a large archive.

use std::{
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{ADMIN_TOKEN, Postgres, Process};

use crate::{
    contender::{Contender, Shape},
    http::Connection,
    median,
};

const PEOPLE: usize = 300;
const REPOSITORIES: usize = 40;
/// These are real checks. The rest are copies of them, at other times.
const CHECKED: usize = 100_000;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const RULES: &str = "permissions: { allow: ['Bash(git *)', 'Bash(cargo *)', 'Edit(src/**)'], deny: ['Read(.env)'] }";

/// `ARCHIVE_RECORDS` sets the size.
pub fn run() {
    let records =
        std::env::var("ARCHIVE_RECORDS").map_or(10_000_000, |it| it.parse().expect("a number"));
    let postgres = Postgres::start();
    let token = |number| {
        let name = format!("person-{number}");
        json!({ "subject": name, "role": "user", "sha256": hex::encode(Sha256::digest(&name)) })
    };
    let tokens = Value::from_iter((0..PEOPLE).map(token));
    let archive = format!("decision_log: {{ archive: '{}' }}", postgres.url());
    let config = format!("{RULES}\n{archive}\ntenants: {{ default: {{ tokens: {tokens} }} }}");
    let skillgate = Contender::skillgate(Shape::Apart, &config);

    let began = Instant::now();
    check(&skillgate.url);
    while postgres.query("SELECT count(*) FROM skillgate_records") != CHECKED.to_string() {
        sleep(Duration::from_millis(200));
    }
    println!(
        "{CHECKED} checks were decided and archived in {:.1?}.",
        began.elapsed()
    );
    multiply(&postgres, records);
    let size = postgres.query("SELECT count(*), pg_size_pretty(pg_total_relation_size('skillgate_records')) FROM skillgate_records");
    println!(
        "Records and size: {size}. {}\n",
        postgres.query("SELECT version()")
    );
    query(&skillgate.url);
    replay(&skillgate);
}

fn check(url: &str) {
    let call = |number: usize| {
        let file = format!("src/module{}/file{}.rs", number % 50, number % 7);
        let bash = |line: String| json!({ "tool": "Bash", "input": { "command": line, "description": "A step" } });
        match number % 10 {
            0 => bash(format!("git diff HEAD~1 -- {file} | head -50")),
            1 => bash(format!("cargo test -p crate{} 2>&1 | tail -20", number % 9)),
            2 => bash(format!("tool{} run {file}", number % 200)),
            3 => bash(format!("git push origin branch-{number}")),
            4..7 => json!({ "tool": "Read", "input": { "file_path": file } }),
            _ => {
                json!({ "tool": "Edit", "input": { "file_path": file, "old_string": "a", "new_string": "b" } })
            }
        }
    };
    let mut connection = Connection::to(url);
    for batch in 0..CHECKED / 50 {
        connection.token = format!("person-{}", batch % PEOPLE);
        let remote = format!(
            "github.com/acme/repository-{}",
            (batch + batch / PEOPLE) % REPOSITORIES
        );
        let id = format!("session-{batch}");
        connection.post("/session", &json!({ "sessionId": id, "external": true, "cwd": "/home/person/work", "remote": remote }));
        let calls = Value::from_iter((50 * batch..50 * batch + 50).map(call));
        connection.post(
            &format!("/session/{id}/check-batch"),
            &json!({ "calls": calls }),
        );
    }
}

/// Spreads the copies evenly over the last 90 days.
fn multiply(postgres: &Postgres, records: usize) {
    let (copies, span) = (records / CHECKED - 1, (90 * DAY).as_millis());
    let step = span / (copies * CHECKED) as u128;
    let columns = "kind, door, decision, is_outcome, is_shadowed, tenant, kind_of_ask, subject, remote, agent, tool";
    // Building the indexes afterwards takes a fraction of the time.
    let indexes =
        "FROM pg_indexes WHERE tablename = 'skillgate_records' AND indexname NOT LIKE '%pkey'";
    let rebuild = postgres.query(&format!("SELECT indexdef || ';' {indexes}"));
    postgres.query(&postgres.query(&format!(
        "SELECT 'DROP INDEX ' || indexname || ';' {indexes}"
    )));
    postgres.query(&format!(
        "CREATE TABLE seed AS SELECT row_number() OVER (ORDER BY millis, sequence) AS number,
           min(millis) OVER () - {span} AS start, * FROM skillgate_records"
    ));
    for copy in 0..copies {
        postgres.query(&format!(
            "INSERT INTO skillgate_records (millis, sequence, session_id, body, {columns})
             SELECT start + ({copy}::bigint * {CHECKED} + number - 1) * {step}, 0, session_id, body, {columns} FROM seed"
        ));
    }
    postgres.query(&format!("SET maintenance_work_mem = '1GB'; {rebuild}"));
    postgres.query("VACUUM ANALYZE skillgate_records");
    postgres.query("CHECKPOINT");
}

fn query(url: &str) {
    let since = |days: u32| prost_types::Timestamp::from(SystemTime::now() - days * DAY);
    let audit = |person, repository| {
        format!(
            "/decisions?subject=person-{person}&remote=github.com/acme/repository-{repository}&decision=allow&since={}",
            since(90)
        )
    };
    let summary = |_| format!("/decisions/summary?since={}", since(7));
    let queries: [(&str, &dyn Fn(usize) -> String); 3] = [
        (
            "All that X was allowed in repository Y in 90 days: the first page",
            &|it| audit(it, it),
        ),
        ("The same, where X never worked in Y", &|it| {
            audit(it + 10, it + 9)
        }),
        ("A week's summary", &summary),
    ];
    let mut connection = Connection::to(url);
    println!("| | Median ms | Slowest ms | Records |\n|---|---|---|---|");
    for (name, path) in queries {
        let (mut times, mut count) = (Vec::new(), 0);
        for round in 0..crate::ROUNDS {
            let began = Instant::now();
            let answer = connection.send("GET", &path(round), "");
            times.push(began.elapsed().as_secs_f64() * 1e3);
            let answer: Value = serde_json::from_str(&answer).expect("JSON");
            count = match answer["totals"].as_object() {
                Some(totals) => totals.values().filter_map(Value::as_u64).sum(),
                None => answer["decisions"].as_array().expect("a page").len() as u64,
            };
        }
        let slowest = times.iter().copied().fold(0.0, f64::max);
        println!("| {name} | {:.0} | {slowest:.0} | {count} |", median(times));
    }
}

fn replay(skillgate: &Contender) {
    skillgate.setup.write(
        "candidate.yaml",
        RULES.replace("'Read(.env)'", "'Read(.env)', 'Bash(git push *)'"),
    );
    println!(
        "\n| Replay of | Records | Changed | Records a second | Peak MiB |\n|---|---|---|---|---|"
    );
    for since in ["3d", "30d"] {
        let mut command =
            skillgate
                .setup
                .command(&["replay", "--config", "candidate.yaml", "--since", since]);
        command.args(["--url", &skillgate.url, "--token", ADMIN_TOKEN]);
        let (began, process, mut peak) = (Instant::now(), Process::spawn(&mut command), 0.0);
        // It is not reaped, so its status stays, but without its sizes.
        let peak_kib = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
            status
                .split_once("VmHWM:")?
                .1
                .split_whitespace()
                .next()?
                .parse::<f64>()
                .ok()
        };
        while let Some(kib) = peak_kib() {
            peak = kib / 1024.0;
            sleep(Duration::from_millis(50));
        }
        let (seconds, output) = (began.elapsed().as_secs_f64(), process.output());
        let line = output.lines().find(|it| it.ends_with("would change"));
        let words: Vec<_> = line
            .unwrap_or_else(|| panic!("{output}"))
            .split(' ')
            .collect();
        let count: f64 = words[2].parse().expect("a count");
        println!(
            "| {since} | {count} | {} | {:.0} | {peak:.0} |",
            words[0],
            count / seconds
        );
    }
}
