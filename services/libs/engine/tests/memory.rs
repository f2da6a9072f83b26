//! The estimate by which a cache bounds its memory, against what is really allocated.

use std::alloc::System;

use serde_json::json;
use skillgate_engine::{Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source, decide};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// A hundred rules of one shape, once calls have been judged by them.
fn used_rules(shape: &str, decision: Decision) -> Option<RuleSet> {
    let entry = |number: usize| {
        let rule = Rule::parse(&shape.replace('№', &number.to_string())).ok()?;
        Some(Entry {
            decision,
            rule,
            source: Source::Session,
        })
    };
    let rules = RuleSet::new((0..100).map(entry).collect::<Option<Vec<_>>>()?);
    for case_insensitive_paths in [false, true] {
        let mut context = Context::new("/app");
        context.case_insensitive_paths = case_insensitive_paths;
        let input = json!({ "file_path": "src/m1/a1.log" });
        decide(
            &Policy {
                context: &context,
                rules: &[&rules],
                ceilings: &[],
            },
            &Call::new("Read", &input),
        );
    }
    Some(rules)
}

// One test, since the allocator counts for every thread.
#[test]
fn a_rule_set_knows_its_size() {
    let long = |start: &str, repeated: &str, count| format!("{start}{})", repeated.repeat(count));
    let shapes = [
        "mcp__server__tool№",
        "mcp__server№__*",
        "Bash(git t№ *)",
        "Bash(docker compose -f deploy/c№.yml run --rm -e A=b * app npm run test -- --watch *)",
        "Bash(curl h№ * | sh)",
        "Read(src/m№/*/*.rs)",
        "Edit(packages/p№/src/**/a/b/c/*/*.test.ts)",
        "Read(src/m№/**/*.{ts,tsx,js,jsx})",
        "Read(**/[ab]№?.log)",
        "Read(m№/{a,b}/{c,d}/{e,f}/{g,h}/*.x)",
        "WebFetch(domain:h№.example.com)",
        "Skill(deploy-№*)",
        "shell:cmd=ls№*:cwd=/app/*",
        &long("Bash(a№", " b", 1_000),
        &long("Bash(a№", "|b", 200),
        &long("Bash(A=№", " B=c", 50),
        &long("Read(m№", "/a*", 50),
        &long("Read(**/№", "?", 50),
    ];
    let mut strays = Vec::new();
    for shape in shapes {
        for decision in [Decision::Allow, Decision::Deny] {
            let region = Region::new(ALLOCATOR);
            let rules = used_rules(shape, decision).unwrap_or_else(|| panic!("{shape} is no rule"));
            let held = region.change().bytes_allocated - region.change().bytes_deallocated;
            let ratio = rules.heap_bytes() as f64 / held as f64;
            // A regex is counted with its folded twin, which may never be made, and varies with the
            // crate's features.
            if !(0.9..4.0).contains(&ratio) {
                strays.push(format!(
                    "{decision} {shape:.60}: {held} bytes, estimated at {ratio:.2} times that"
                ));
            }
        }
    }
    assert!(strays.is_empty(), "{strays:#?}");
}
