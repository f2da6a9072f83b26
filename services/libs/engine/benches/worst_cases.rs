//! Times hostile and very large command lines on a 2 MiB stack: `cargo bench -p skillgate-engine`.

use std::error::Error;
use std::time::Instant;

use serde_json::json;
use skillgate_engine::{
    ActionKind, Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source, decide,
};

const STACK_BYTES: usize = 2 << 20;
const RUNS: usize = 3;
/// A long line, ten times that, and about the longest that is parsed.
const SIZES: [usize; 3] = [6 << 10, 60 << 10, 2_000 << 10];

const RULES: &[(Decision, &str)] = &[
    (Decision::Allow, "Bash(echo *)"),
    (Decision::Allow, "Edit(logs/**)"),
    (Decision::Ask, "Bash(git * --force *)"),
    (Decision::Deny, "Bash(rm *)"),
    (Decision::Deny, "Bash(curl * | sh)"),
    (Decision::Deny, "Bash(*>.env*)"),
    (Decision::Deny, "Read(**/*.pem)"),
];

/// A name, then how the line starts, what it repeats and how it ends. A `№` counts the repeats.
const SHAPES: &[(&str, &str, &str, &str)] = &[
    ("one word", "echo ", "a", ""),
    ("words", "echo ", "word ", ""),
    ("commands", "", "echo №; ", ""),
    ("uncovered commands", "", "make a b; ", ""),
    ("pipeline", "", "curl a | ", "wc"),
    ("substitutions", "echo ", "\"$(echo a)\"", ""),
    ("backticks", "echo ", "`echo a` ", ""),
    ("parameters", "echo ", "${x:-$y}", ""),
    ("continuations", "echo ", "\\\n", "a"),
    ("heredoc lines", "echo <<E\n", "a $x \\\n", "\nE"),
    ("heredocs", "", "echo <<E\na\nE\n", ""),
    ("redirects", "echo", " >logs/№", ""),
    ("redirects of a group", "{ echo; echo; }", " 2>&1 <a", ""),
    ("file operands", "cat", " a/№", ""),
    ("long path", "echo >", "a/../", "b"),
    ("globs", "cat ", "*a?", ""),
    ("brackets", "echo ", "[a]", ""),
    ("open brackets", "echo ", "[a", "]"),
    ("braces", "echo", " {a,b}{1..3}", ""),
    ("open braces", "echo ", "{a", ",}"),
    ("tildes", "echo a=", "~:", ""),
    ("assignments", "", "x№=1 ", ""),
    ("exports", "export", " CI=1", ""),
    ("directories", "", "cd №; echo >a; ", ""),
    ("deepening directory", "", "cd a && ", "echo"),
    ("branches", "if a; then b; ", "elif cd a; then b; ", "fi"),
    ("case arms", "case a in ", "a) echo;& ", "esac"),
    ("loop words", "for x in", " №", "; do echo \"$x\"; done"),
    (
        "loop body",
        "for x in {1..1000}; do ",
        "echo \"$x\"; ",
        "done",
    ),
    (
        "loop variables",
        "for x in {1..1000}; do echo ",
        "\"$x\"",
        "; done",
    ),
    ("conditions", "[[ ", "a == b && ", "a ]]"),
    ("arithmetic", "echo $((", "(1)+", "1))"),
    ("negations", "", "! time ", "echo"),
    (
        "wrapped words",
        "nice env timeout 1 xargs sudo nohup echo",
        " a",
        "",
    ),
    ("options", "grep ", "-e a -rn ", "b"),
    ("option cluster", "grep -", "n", " a"),
    ("git options", "git ", "-C a ", "push"),
    ("find actions", "find . ", "-delete -name a ", ""),
    ("scripts", "", "sh -c 'echo a'; ", ""),
    ("doubts", "", "echo ${!x}; eval a; ", ""),
];

fn fill(start: &str, repeated: &str, end: &str, size: usize) -> String {
    let mut line = start.to_owned();
    let mut count = 0;
    while line.len() < size {
        count += 1;
        line.push_str(&repeated.replace('№', &format!("{count:06}")));
    }
    line + end
}

/// The best time in milliseconds, and the answer.
fn measure(policy: &Policy, command: &str) -> (f64, String) {
    let input = json!({ "command": command });
    let mut best = f64::MAX;
    let mut answer = String::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        let verdict = decide(policy, &Call::new("Bash", &input));
        best = best.min(start.elapsed().as_secs_f64() * 1e3);
        let undetermined = verdict
            .actions
            .iter()
            .any(|action| action.kind == ActionKind::Undetermined);
        answer = format!(
            "{}{}",
            verdict.decision,
            if undetermined { ", undetermined" } else { "" }
        );
    }
    (best, answer)
}

fn report(policy: &Policy) {
    let lines = [
        (
            "20,000 nested $(",
            "$(".repeat(20_000) + &")".repeat(20_000),
        ),
        (
            "5,000 nested ${a[",
            "${a[".repeat(5000) + &"]}".repeat(5000),
        ),
        (
            "20-digit descriptor",
            "echo 99999999999999999999>&1".to_owned(),
        ),
        (
            "200 kB heredoc",
            fill("echo <<E\n", "line № of some text\n", "E", 200_000),
        ),
    ];
    for (name, line) in lines {
        let (time, answer) = measure(policy, &line);
        println!("{name:22} {time:9.3} ms  {answer}");
    }
    println!(
        "\n{:22} {:>12} {:>12} {:>6} {:>12}",
        "", "6 KiB", "60 KiB", "ratio", "2,000 KiB"
    );
    for (name, start, repeated, end) in SHAPES {
        let [(small, _), (large, _), (largest, answer)] =
            SIZES.map(|size| measure(policy, &fill(start, repeated, end, size)));
        println!(
            "{name:22} {small:9.2} ms {large:9.2} ms {:6.1} {largest:9.1} ms  {answer}",
            large / small
        );
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let entry = |&(decision, text)| {
        Rule::parse(text).map(|rule| Entry {
            decision,
            rule,
            source: Source::Config,
        })
    };
    let rules = RuleSet::new(RULES.iter().map(entry).collect::<Result<Vec<_>, _>>()?);
    let mut context = Context::new("/work/app");
    context.home = Some("/home/user".to_owned());
    let run = move || {
        report(&Policy {
            context: &context,
            rules: &[&rules],
            ceilings: &[],
        })
    };
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(run)?
        .join()
        .map_err(|_| "the benchmark panicked".into())
}
