//! How the cost of a decision grows with rules and sessions.

use std::time::Instant;

use serde_json::json;

use crate::{
    contender::{self, Contender, Shape},
    http::Connection,
    load::{self, CONNECTIONS, ROUND, Run},
    median, usage,
    workload::{Rule, Workload},
};

const MANY_RULES: Workload = Workload {
    sessions: 1,
    rules: 10_000,
    stride: 0,
};
/// No two sessions have a rule in common, which Skillgate would compile and keep only once.
const MANY_SESSIONS: Workload = Workload {
    sessions: 100_000,
    rules: 10,
    stride: 100,
};
const ROOM_FOR_ALL: &str = "policy_cache_mib: 2048\n";
const SMALL_CACHE_MIB: usize = 64;

pub fn rules() {
    let start = |workload| Contender::skillgate(Shape::OnSqlite, "").with_rules(workload);
    let pair = [
        Workload {
            rules: 100,
            ..MANY_RULES
        },
        MANY_RULES,
    ]
    .map(start);
    report_growth(&pair, "100 and 10,000 rules");
    let opa = [false, true].map(|is_tuned| Contender::opa(MANY_RULES, is_tuned));
    for (opa, rounds) in opa.iter().zip(load::in_rounds(&opa, |opa| {
        load::saturate(opa, CONNECTIONS, ROUND)
    })) {
        println!(
            "{}, 10,000 rules: {:.0} µs a decision",
            opa.name,
            rounds.median(Run::cpu)
        );
    }
}

pub fn sessions() {
    for shape in [Shape::OnSqlite, Shape::Apart] {
        let start = |workload| Contender::skillgate(shape, ROOM_FOR_ALL).with_grants(workload);
        let pair = [
            Workload {
                sessions: 10_000,
                ..MANY_SESSIONS
            },
            MANY_SESSIONS,
        ]
        .map(start);
        report_growth(&pair, "10,000 and 100,000 sessions of 10 grants");
        println!("  with 100,000: {}", memory_of(&pair[1]));
    }
}

pub fn small_cache() {
    let small = Contender::skillgate(
        Shape::Apart,
        &format!("policy_cache_mib: {SMALL_CACHE_MIB}\n"),
    );
    let redis_bytes = |contender: &Contender| {
        let redis = contender.redis.as_ref().expect("Redis");
        // The log has a cap of its own, whatever the number of sessions.
        redis.query::<()>(&["DEL", "sg1:{default}:decisions"]);
        let info: String = redis.query(&["INFO", "memory"]);
        info.lines()
            .find_map(|line| line.strip_prefix("used_memory:")?.parse::<f64>().ok())
            .expect("its memory")
    };
    let empty = redis_bytes(&small);
    let small = small.with_grants(MANY_SESSIONS);
    println!(
        "Redis holds {:.0} bytes a session",
        (redis_bytes(&small) - empty) / MANY_SESSIONS.sessions as f64
    );
    let rounds = load::in_rounds(std::slice::from_ref(&small), |small| {
        load::saturate(small, CONNECTIONS, ROUND)
    });
    let cpu = rounds[0].median(Run::cpu);
    println!(
        "With a cache of {SMALL_CACHE_MIB} MiB, too small for them all: {cpu:.0} µs; {}",
        memory_of(&small)
    );
}

pub fn first_check_after_a_grant() {
    const GRANTS: usize = 51;
    let skillgate = Contender::skillgate(Shape::OnRedis, "");
    let mut connection = Connection::to(&skillgate.url);
    contender::open(&mut connection, "s0", &json!({}));
    connection.send("PUT", "/rules", &MANY_RULES.lists_of(0).to_string());
    let check = |connection: &mut Connection, rule: &Rule| {
        let call = rule.call().to_string();
        let started = Instant::now();
        let answer = connection.send("POST", "/session/s0/check", &call);
        assert!(answer.starts_with(r#"{"decision":"allow""#), "{answer}");
        started.elapsed().as_secs_f64() * 1e6
    };
    let compilations = |connection: &mut Connection| {
        let metrics = connection.send("GET", "/metrics", "");
        let count = |line: &str| {
            line.strip_prefix(r#"skillgate_compilations_total{scope="tenant"} "#)?
                .parse()
                .ok()
        };
        metrics
            .lines()
            .find_map::<u64, _>(count)
            .expect("a count of compilations")
    };

    let after_the_rules = check(&mut connection, &Rule::numbered(0));
    let before = compilations(&mut connection);
    let granted = (1..=GRANTS).map(|number| Rule::numbered(MANY_RULES.rules + number * 100));
    let after_a_grant = median(granted.map(|rule| {
        connection.post("/session/s0/grants", &json!({ "rules": [rule.text()] }));
        check(&mut connection, &rule)
    }));
    let recompiled = compilations(&mut connection) - before;
    println!(
        "With 10,000 tenant rules, the first check after they change takes {after_the_rules:.0} µs."
    );
    println!(
        "After a grant it takes {after_a_grant:.0} µs; {GRANTS} grants compiled them {recompiled} times."
    );
}

fn report_growth(pair: &[Contender; 2], what: &str) {
    let rounds = load::in_rounds(pair, |contender| {
        load::saturate(contender, CONNECTIONS, ROUND)
    });
    let [few, many] = [0, 1].map(|at| rounds[at].median(Run::cpu));
    println!(
        "{}, {what}: {few:.1} and {many:.1} µs a decision, {:.2}x",
        pair[0].name,
        many / few
    );
}

pub fn memory_of(contender: &Contender) -> String {
    let sizes = contender
        .processes()
        .map(|(name, process)| format!("{name} {:.1} MiB", usage::resident_mib(process)));
    sizes.collect::<Vec<_>>().join(", ")
}

/// Every policy fits every session. Half are in shadow, and restrict calls that the sessions make.
pub fn policies() {
    let policy = |number: usize| {
        let is_shadow = number % 2 == 1;
        let first = if is_shadow {
            number
        } else {
            1_000 + 5 * number
        };
        let rule = |offset: usize| crate::workload::Rule::numbered(first + 10_000 * offset).text();
        let mut policy = serde_json::json!({
            "name": format!("policy-{number}"),
            "when": { "role": "admin" },
            "permissions": { "deny": [rule(0), rule(1)], "ask": [rule(2)], "allow": [rule(3), rule(4)] },
            "shadow": is_shadow,
        });
        if number.is_multiple_of(10) {
            policy["approvers"] = "on-call".into();
        }
        policy
    };
    let config = format!(
        "policies: {}",
        serde_json::Value::from_iter((0..100).map(policy))
    );
    let start = |shape| {
        ["", &config].map(|config| Contender::skillgate(shape, config).with_rules(Workload::USUAL))
    };
    let contenders: Vec<_> = [Shape::OnSqlite, Shape::Apart]
        .into_iter()
        .flat_map(start)
        .collect();
    let rounds = load::in_rounds(&contenders, |it| {
        load::saturate(it, load::CONNECTIONS, load::ROUND)
    });
    println!("| | CPU µs, no policy | 100 policies | Change |\n|---|---|---|---|");
    for (pair, rounds) in contenders.chunks(2).zip(rounds.chunks(2)) {
        let change = 100.0 * (rounds[1].median(Run::cpu) / rounds[0].median(Run::cpu) - 1.0);
        println!(
            "| {} | {} | {} | {change:+.0}% |",
            pair[0].name,
            rounds[0].with_range(Run::cpu),
            rounds[1].with_range(Run::cpu)
        );
    }
}
