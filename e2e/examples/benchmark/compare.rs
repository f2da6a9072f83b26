//! OPA and Skillgate on the same rules and calls.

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
    let mut contenders = Vec::from([false, true].map(|is_tuned| Contender::opa(workload, is_tuned)));
    let shapes = [Shape::InMemory, Shape::OnRedis, Shape::Apart];
    contenders.extend(shapes.map(|shape| Contender::skillgate(shape, "").with_rules(workload)));
    contenders.push(
        Contender::skillgate(Shape::InMemory, "").named("In memory, hosted sessions").with_hosted_sessions(workload),
    );
    let apart = |name, config: &str| Contender::skillgate(Shape::Apart, config).named(name);
    contenders.push(apart("Apart, with JSON logs", "log_format: json\n").with_rules(workload));
    let unalike = Workload { stride: workload.rules, ..workload };
    contenders.push(
        apart("Apart, a tenant and other rules to each session", &contender::tenants(unalike)).with_tenants(unalike),
    );

    let full = load::in_rounds(&contenders, |contender| load::saturate(contender, CONNECTIONS, ROUND));
    let [idiomatic, tuned] = [0, 1].map(|opa| full[opa].median(Run::cpu));
    println!("{CONNECTIONS} connections, flat out:\n");
    println!(
        "| | CPU µs | Against idiomatic | Against tuned | Decisions/s | p50 µs | p99 µs | MiB | CPU µs by process |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for (contender, rounds) in contenders.iter().zip(&full) {
        let cpu = rounds.median(Run::cpu);
        let share = |(at, (name, _))| {
            format!("{name} {:.0}", rounds.median(|run| run.cpu_each.get(at).copied().unwrap_or_default()))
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
            contender.processes().map(|(_, process)| usage::resident_mib(process)).sum::<f64>(),
            contender.processes().enumerate().map(share).collect::<Vec<_>>().join(", "),
        );
    }

    let rate = (full[0].median(|run| run.per_second) / 200.0).round() * 100.0;
    let paced = load::in_rounds(&contenders, |contender| load::pace(contender, rate, ROUND));
    let lone = load::in_rounds(&contenders, |contender| load::saturate(contender, 1, LONE_ROUND));
    println!("\nOffered {rate} calls a second, half of what idiomatic OPA can take; and one caller alone:\n");
    println!(
        "| | Offered: p50 µs | p99 µs | CPU µs | Alone: p50 µs | p99 µs | CPU µs |\n|---|---|---|---|---|---|---|"
    );
    for ((contender, paced), lone) in contenders.iter().zip(&paced).zip(&lone) {
        let figures = [paced, lone].map(|rounds| {
            let (p50, p99) = (rounds.median(|run| run.p50), rounds.with_range(|run| run.p99));
            format!("{p50:.0} | {p99} | {:.0}", rounds.median(Run::cpu))
        });
        println!("| {} | {} |", contender.name, figures.join(" | "));
    }
}
