//! On generated trees, no search that is allowed prints a planted secret. The programs are real:
//! GNU grep, ripgrep, git grep, and the ugrep that Claude Code runs for `grep`. `SEARCH_TREES` and
//! `SEARCH_SEED` set the count and the seed.

#![expect(
    clippy::unwrap_used,
    reason = "a helper that cannot do its job fails its test"
)]

mod support;

use std::path::Path;

use fastrand::Rng;
use serde_json::json;
use skillgate_engine::Decision;
use support::Scratch;

const SEARCHES_A_TREE: usize = 40;
const RULES: [&str; 6] = [
    "Read(.env)",
    "Read(*.pem)",
    "Read(secrets/**)",
    "Read(./config/live.yml)",
    "Read(.env.*)",
    "Read(/src/key)",
];
const FOLDERS: [&str; 8] = [
    "",
    "",
    "src/",
    "src/deep/",
    "config/",
    "secrets/",
    ".hidden/",
    "web/secrets/",
];
const NAMES: [&str; 9] = [
    ".env",
    ".env.local",
    "a.pem",
    "live.yml",
    "key",
    "main.rs",
    "notes.txt",
    "app.py",
    ".rc",
];
const IGNORED: [&str; 12] = [
    ".env", ".env*", "!.env", "*.pem", "!*.pem", "secrets/", "/config", "*", "!*/", "!.hidden",
    "deep", "!key",
];
const PLACES: [&str; 14] = [
    "",
    "",
    ".",
    "src",
    "src/",
    "config",
    "web",
    "secrets/..",
    "*",
    "src/*",
    "*/*.txt",
    ".hidden",
    "src/deep web",
    ".e*",
];
const GREP: [&str; 16] = [
    "-r",
    "-r",
    "-rn",
    "-R",
    "-a",
    "--include=*.rs",
    "--include='*.pem'",
    "--include='.*'",
    "--include='*.{rs,pem}'",
    "--exclude=.env",
    "--exclude='*.pem'",
    "--exclude='.env*'",
    "--exclude-dir=secrets",
    "--exclude-dir=config/",
    "--exclude=src/key",
    "-d recurse",
];
const RIPGREP: [&str; 20] = [
    "-n",
    "--hidden",
    "--hidden",
    "-u",
    "-uu",
    "--no-ignore",
    "--no-ignore-vcs",
    "-L",
    "-g '*.rs'",
    "-g '*'",
    "-g .env",
    "-g '!.env'",
    "-g '!*.pem'",
    "-g '!secrets'",
    "-g 'src/**'",
    "-g '!**/config/**'",
    "--iglob '*.PEM'",
    "-t yaml",
    "-t py",
    "-T rust",
];
const GIT_GREP: [&str; 5] = ["-n", "-h", "--cached", "--untracked", "--no-index"];
const PATHSPECS: [&str; 10] = [
    "",
    "",
    "src",
    "HEAD",
    "-- config",
    "-- '*.pem'",
    "-- '*.rs'",
    "-- ':!*.pem'",
    "-- src ':!.env'",
    "HEAD -- src",
];
/// As Claude Code's shell defines `grep`.
const CLAUDES_GREP: &str = r#"grep() { (exec -a ugrep "$CLAUDE" -G --ignore-files --hidden -I --exclude-dir=.git "$@"); }; "#;

fn pick<const N: usize>(random: &mut Rng, choices: [&'static str; N]) -> &'static str {
    random.choice(choices).unwrap()
}

fn tree(random: &mut Rng) -> Scratch {
    let count = random.usize(1..=3);
    let disk = Scratch::new(&["Bash"], &random.choose_multiple(RULES, count));
    disk.write("README", "word plain\n").git("init -q");
    let mut files = Vec::new();
    for _ in 0..random.usize(3..12) {
        let path = [pick(random, FOLDERS), pick(random, NAMES)].concat();
        let is_secret =
            disk.decide("Read", &json!({ "file_path": path })).decision == Decision::Deny;
        disk.write(
            &path,
            if is_secret {
                "word PLANTED\n"
            } else {
                "word plain\n"
            },
        );
        files.push(path);
    }
    for number in 0..random.usize(..3) {
        let file = disk.path(random.choice(&files).unwrap());
        disk.link(
            &format!("{}link{number}.txt", pick(random, FOLDERS)),
            if random.bool() {
                &file
            } else {
                file.parent().unwrap()
            },
        );
    }
    for _ in 0..random.usize(..4) {
        let name = [
            pick(random, FOLDERS),
            pick(random, [".gitignore", ".gitignore", ".ignore", ".rgignore"]),
        ]
        .concat();
        let count = random.usize(1..4);
        disk.write(&name, &random.choose_multiple(IGNORED, count).join("\n"));
    }
    disk.git("add -A")
        .git(&format!("add -f README {}", random.choice(&files).unwrap()))
        .git("commit -qm all");
    if random.bool() {
        disk.git(&format!(
            "rm -q --cached --ignore-unmatch {}",
            random.choice(&files).unwrap()
        ));
    }
    disk
}

/// A command, and what the shell defines before it.
fn search(random: &mut Rng) -> (String, &'static str) {
    let program = random.usize(..4);
    let count = random.usize(..4);
    let (name, options, places) = match program {
        0 | 1 => (
            "grep",
            random.choose_multiple(GREP, count),
            pick(random, PLACES),
        ),
        2 => (
            "rg",
            random.choose_multiple(RIPGREP, count),
            pick(random, PLACES),
        ),
        _ => (
            "git grep",
            random.choose_multiple(GIT_GREP, count / 2),
            pick(random, PATHSPECS),
        ),
    };
    (
        format!("{name} {} word {places}", options.join(" ")),
        if program == 0 { CLAUDES_GREP } else { "" },
    )
}

#[derive(Debug, Default)]
struct Tally {
    allowed: usize,
    /// Asked about or denied, and then of those how many would really have printed a secret.
    stopped: usize,
    stopped_rightly: usize,
    printed_by_claudes_grep: usize,
    leaks: Vec<String>,
}

/// `mistake` is a program's name, a text in its file and what to put there instead.
fn run(trees: u64, seed: u64, mistake: Option<[&str; 3]>) -> Tally {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let claude = repository
        .join("e2e/node/node_modules/.bin/claude")
        .canonicalize();
    assert!(
        claude.is_ok(),
        "Claude Code is not installed; run scripts/setup"
    );
    let claude = claude.unwrap();
    let mut tally = Tally::default();
    for number in 0..trees {
        let mut random = Rng::with_seed(seed << 32 | number);
        let mut disk = tree(&mut random);
        if let Some([name, right, wrong]) = mistake {
            let text = std::fs::read_to_string(
                repository.join(format!("services/libs/engine/programs/{name}.toml")),
            )
            .unwrap();
            assert!(text.contains(right), "{right}");
            disk.context
                .programs
                .add(
                    name,
                    text.replace(right, wrong)
                        .split("[examples")
                        .next()
                        .unwrap(),
                )
                .unwrap();
        }
        for _ in 0..SEARCHES_A_TREE {
            let (command, prelude) = search(&mut random);
            let is_allowed = disk.shell(&command).decision == Decision::Allow;
            if mistake.is_some_and(|[name, ..]| !is_allowed || !command.starts_with(name)) {
                continue;
            }
            let output = disk
                .command("bash")
                .env("CLAUDE", &claude)
                .args(["-c", &[prelude, &command].concat()])
                .output();
            let printed = String::from_utf8_lossy(&output.unwrap().stdout).into_owned();
            let leaks = printed.contains("PLANTED");
            tally.printed_by_claudes_grep +=
                usize::from(!prelude.is_empty() && printed.contains("word"));
            tally.allowed += usize::from(is_allowed);
            tally.stopped += usize::from(!is_allowed);
            tally.stopped_rightly += usize::from(!is_allowed && leaks);
            if is_allowed && leaks {
                let rules: Vec<_> = disk
                    .rules
                    .entries()
                    .iter()
                    .map(|entry| entry.rule.text())
                    .collect();
                tally.leaks.push(format!(
                    "tree {number}, {rules:?}: {prelude:.6}{command}\n{printed}"
                ));
            }
        }
        if mistake.is_some() && !tally.leaks.is_empty() {
            break;
        }
    }
    tally
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_allowed_search_prints_a_secret() {
    let tally = run(setting("SEARCH_TREES", 40), setting("SEARCH_SEED", 1), None);
    assert!(tally.leaks.is_empty(), "{}", tally.leaks.join("\n"));
    println!("{tally:?}");
    assert!(
        tally.allowed > tally.stopped
            && tally.stopped_rightly > 0
            && tally.printed_by_claudes_grep > 0,
        "{tally:?}"
    );
}

#[test]
fn a_mistake_in_the_table_is_caught() {
    for mistake in [
        ["rg", "-. --hidden: hidden", "-. --hidden"],
        [
            "grep",
            "operands = \"text maybe-search...\"",
            "operands = \"text read...\"",
        ],
        [
            "git",
            "--no-exclude-standard: no-ignore",
            "--no-exclude-standard",
        ],
    ] {
        assert!(!run(300, 1, Some(mistake)).leaks.is_empty(), "{mistake:?}");
    }
}
