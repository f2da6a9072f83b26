//! OPA and Skillgate on the same rules and calls.

use crate::load::Rounds;
use skillgate_e2e::{Setup, binary};
use std::path::Path;
use std::time::Duration;

use crate::{
    contender::{self, Contender, Shape},
    load::{self, CONNECTIONS, ROUND, Run},
    usage,
    workload::Workload,
};

const LONE_ROUND: Duration = Duration::from_secs(1);

pub fn run() {
    let workload = Workload::USUAL;
    let mut contenders =
        Vec::from([false, true].map(|is_tuned| Contender::opa(workload, is_tuned)));
    contenders.extend(skillgates(&binary()));

    let full = load::in_rounds(&contenders, |contender| {
        load::saturate(contender, CONNECTIONS, ROUND)
    });
    let [idiomatic, tuned] = [0, 1].map(|opa| full[opa].median(Run::cpu));
    println!("{CONNECTIONS} connections, flat out:\n");
    println!(
        "| | CPU µs | Against idiomatic | Against tuned | Decisions/s | p50 µs | p99 µs | MiB | CPU µs by process |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for (contender, rounds) in contenders.iter().zip(&full) {
        let cpu = rounds.median(Run::cpu);
        let share = |(at, (name, _))| {
            format!(
                "{name} {:.0}",
                rounds.median(|run| run.cpu_each.get(at).copied().unwrap_or_default())
            )
        };
        println!(
            "| {} | {} | {:.1}x | {:.1}x | {:.0} | {:.0} | {:.0} | {:.0} | {} |",
            contender.name,
            rounds.with_range(Run::cpu),
            idiomatic / cpu,
            tuned / cpu,
            rounds.median(|run| run.per_second),
            rounds.median(|run| run.p50),
            rounds.median(|run| run.p99),
            contender
                .processes()
                .map(|(_, process)| usage::resident_mib(process))
                .sum::<f64>(),
            contender
                .processes()
                .enumerate()
                .map(share)
                .collect::<Vec<_>>()
                .join(", "),
        );
    }

    let rate = (full[0].median(|run| run.per_second) / 200.0).round() * 100.0;
    let paced = load::in_rounds(&contenders, |contender| load::pace(contender, rate, ROUND));
    let lone = load::in_rounds(&contenders, |contender| {
        load::saturate(contender, 1, LONE_ROUND)
    });
    println!(
        "\nOffered {rate} calls a second, half of what idiomatic OPA can take; and one caller alone:\n"
    );
    println!(
        "| | Offered: p50 µs | p99 µs | CPU µs | Alone: p50 µs | p99 µs | CPU µs |\n|---|---|---|---|---|---|---|"
    );
    for ((contender, paced), lone) in contenders.iter().zip(&paced).zip(&lone) {
        let figures = [paced, lone].map(|rounds| {
            let p50 = rounds.median(|run| run.p50);
            let p99 = rounds.with_range(|run| run.p99);
            format!("{p50:.0} | {p99} | {:.0}", rounds.median(Run::cpu))
        });
        println!("| {} | {} |", contender.name, figures.join(" | "));
    }
}

fn skillgates(binary: &Path) -> Vec<Contender> {
    let workload = Workload::USUAL;
    let unalike = Workload {
        stride: workload.rules,
        ..workload
    };
    let start = |shape, config: &str| {
        Contender::skillgate_in(Setup::default().binary(binary.into()).config(config), shape)
    };
    vec![
        start(Shape::OnSqlite, "").with_rules(workload),
        start(Shape::OnRedis, "").with_rules(workload),
        start(Shape::Apart, "").with_rules(workload),
        start(Shape::OnSqlite, "")
            .named("On SQLite, hosted sessions")
            .with_hosted_sessions(workload),
        start(Shape::Apart, "log_format: json\n")
            .named("Apart, with JSON logs")
            .with_rules(workload),
        start(Shape::Apart, &contender::tenants(unalike))
            .named("Apart, a tenant and other rules to each session")
            .with_tenants(unalike),
    ]
}

/// This build beside the one that `SKILLGATE_BASELINE_BINARY` names, flat out and in the same
/// rounds.
pub fn builds() {
    let Some(baseline) = std::env::var_os("SKILLGATE_BASELINE_BINARY") else {
        return println!("Not run: SKILLGATE_BASELINE_BINARY names no other build.");
    };
    let mut contenders =
        Vec::from([false, true].map(|is_tuned| Contender::opa(Workload::USUAL, is_tuned)));
    let pairs = skillgates(baseline.as_ref())
        .into_iter()
        .zip(skillgates(&binary()));
    contenders.extend(pairs.flat_map(<[_; 2]>::from));
    let rounds = load::in_rounds(&contenders, |contender| {
        load::saturate(contender, CONNECTIONS, ROUND)
    });
    let ratios = |own: &Rounds| {
        let [idiomatic, tuned] =
            [0, 1].map(|opa| rounds[opa].median(Run::cpu) / own.median(Run::cpu));
        format!(
            "{} | {idiomatic:.1}x, {tuned:.1}x",
            own.with_range(Run::cpu)
        )
    };
    println!(
        "| | Baseline: CPU µs | Against both OPAs | This build: CPU µs | Against both OPAs | Change |"
    );
    println!("|---|---|---|---|---|---|");
    for (pair, rounds) in contenders.chunks(2).zip(rounds.chunks(2)).skip(1) {
        let change = 100.0 * (rounds[0].median(Run::cpu) / rounds[1].median(Run::cpu) - 1.0);
        println!(
            "| {} | {} | {} | {change:+.0}% |",
            pair[0].name,
            ratios(&rounds[0]),
            ratios(&rounds[1])
        );
    }
}
