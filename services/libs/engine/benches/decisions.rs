//! Times everyday calls against 100 rules, parsing and explanation included:
//! `e2e/benchmark engine`.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use serde_json::json;
use skillgate_engine::Decision::{self, Allow, Ask, Deny};
use skillgate_engine::{Call, Context, Entry, Policy, Rule, RuleSet, Source, decide};

/// The allocator that the binary uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RULES: usize = 100;
const ROUNDS: usize = 9;
const DECISIONS_A_ROUND: u32 = 20_000;

const EVERYDAY_RULES: &[(Decision, &str)] = &[
    (Allow, "Bash(cargo build *)"),
    (Allow, "Bash(cargo test *)"),
    (Allow, "Bash(npm run *)"),
    (Allow, "Bash(git add *)"),
    (Allow, "Bash(git commit *)"),
    (Allow, "Edit(src/**)"),
    (Ask, "Bash(git push *)"),
    (Deny, "Bash(rm -rf *)"),
    (Deny, "Bash(curl *)"),
    (Deny, "Read(.env)"),
    (Deny, "Read(secrets/**)"),
];

/// A kind of call, its tool, its command or path, and the right answer.
const CALLS: &[(&str, &str, &str, Decision)] = &[
    ("simple command", "Bash", "cargo test --workspace", Allow),
    ("simple command", "Bash", "npm run lint", Allow),
    ("simple command", "Bash", "git status", Allow),
    ("simple command", "Bash", "git push origin main", Ask),
    ("simple command", "Bash", "rm -rf build", Deny),
    (
        "simple command, with a suggestion",
        "Bash",
        "make deploy",
        Ask,
    ),
    ("path", "Read", "/srv/app/src/server/routes.rs", Allow),
    ("path", "Read", "/srv/app/.env", Deny),
    ("path", "Edit", "/srv/app/src/server/routes.rs", Allow),
    (
        "path, with a suggestion",
        "Edit",
        "/srv/app/docs/index.md",
        Ask,
    ),
    (
        "three parts",
        "Bash",
        "cargo build --release && cargo test 2>&1 | tail -20",
        Allow,
    ),
    (
        "three parts",
        "Bash",
        "git add -A && git commit -m 'Mend the parser' && git push",
        Ask,
    ),
    (
        "three parts",
        "Bash",
        "cd web && npm run build && npm run test",
        Allow,
    ),
    (
        "heredoc",
        "Bash",
        "git commit -m \"$(cat <<'EOF'\nMend the parser\n\nIt lost the last word.\nEOF\n)\"",
        Allow,
    ),
];

fn main() -> Result<(), Box<dyn Error>> {
    let everyday = EVERYDAY_RULES
        .iter()
        .map(|&(decision, rule)| (decision, rule.to_owned()));
    let others = (0..).map(|number| match number % 4 {
        0 => (Allow, format!("Edit(packages/p{number}/**)")),
        1 => (Deny, format!("Bash(git task{number} *)")),
        _ => (Allow, format!("Bash(cargo task{number} *)")),
    });
    let entry = |(decision, text): (Decision, String)| {
        Rule::parse(&text).map(|rule| Entry {
            decision,
            rule,
            source: Source::Session,
        })
    };
    let rules = RuleSet::new(
        everyday
            .chain(others)
            .take(RULES)
            .map(entry)
            .collect::<Result<Vec<_>, _>>()?,
    );
    let mut context = Context::new("/srv/app");
    context.home = Some("/home/dev".to_owned());
    context.workspace_is_repository = true;
    let policy = Policy {
        context: &context,
        rules: &[&rules],
        ceilings: &[],
    };

    println!("| Kind | Call | Answer | µs |\n|---|---|---|---|");
    for &(kind, tool, argument, expected) in CALLS {
        let input = if tool == "Bash" {
            json!({ "command": argument })
        } else {
            json!({ "file_path": argument })
        };
        let call = Call::new(tool, &input);
        let verdict = decide(&policy, &call);
        if verdict.decision != expected {
            return Err(format!("expected {expected}: {}", verdict.reason).into());
        }
        let mut rounds = [0.0; ROUNDS].map(|_| {
            let started = Instant::now();
            (0..DECISIONS_A_ROUND).for_each(|_| drop(black_box(decide(&policy, black_box(&call)))));
            started.elapsed().as_secs_f64() * 1e6 / f64::from(DECISIONS_A_ROUND)
        });
        rounds.sort_by(f64::total_cmp);
        let shown = argument
            .lines()
            .next()
            .unwrap_or_default()
            .replace('|', "\\|");
        println!(
            "| {kind} | {tool} `{shown}` | {expected} | {:.2} |",
            rounds[ROUNDS / 2]
        );
    }
    Ok(())
}
