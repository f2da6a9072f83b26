//! Times the decision on a search of a large tree, beside ripgrep listing the same tree:
//! `e2e/benchmark disk`.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;
use skillgate_disk::Observer;
use skillgate_engine::{Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source};

/// The allocator that the binary uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
const FILES_A_FOLDER: usize = 20;
const RULES: [&str; 4] = [
    "Read(.env)",
    "Read(.env.*)",
    "Read(*.pem)",
    "Read(secrets/**)",
];

fn grow(root: &Path, from: usize, to: usize) -> std::io::Result<()> {
    for number in from / FILES_A_FOLDER..to / FILES_A_FOLDER {
        let folder = root.join(format!(
            "p{}/m{}/d{}",
            number / 400,
            number / 20 % 20,
            number % 20
        ));
        fs::create_dir_all(&folder)?;
        (0..FILES_A_FOLDER)
            .try_for_each(|file| fs::write(folder.join(format!("file_{file}.rs")), ""))?;
    }
    Ok(())
}

fn median_millis(mut work: impl FnMut()) -> f64 {
    let mut rounds = [0.0; ROUNDS].map(|_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64() * 1e3
    });
    rounds.sort_by(f64::total_cmp);
    rounds[ROUNDS / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().canonicalize()?;
    fs::create_dir(root.join(".git"))?;
    fs::write(
        root.join(".gitignore"),
        "target\nnode_modules\n*.log\n/dist\n",
    )?;
    let entry = |text| {
        Rule::parse(text).map(|rule| Entry {
            decision: Decision::Deny,
            rule,
            source: Source::Config,
        })
    };
    let rules = RuleSet::new(
        RULES
            .into_iter()
            .map(entry)
            .collect::<Result<Vec<_>, _>>()?,
    );
    let context = Context::new(&root.to_string_lossy());
    let policy = Policy {
        context: &context,
        rules: &[&rules],
        ceilings: &[],
    };
    let list = || {
        Command::new("rg")
            .args(["--files", "--hidden"])
            .current_dir(&root)
            .stdout(Stdio::null())
            .status()
    };

    println!("| Files | Call | Answer | ms | `rg --files`, ms |\n|---|---|---|---|---|");
    for (before, files) in [(0, 100_000), (100_000, 1_000_000)] {
        grow(&root, before, files)?;
        list()?;
        let peer = median_millis(|| drop(list()));
        for (tool, input) in [
            ("Bash", json!({ "command": "grep -r x ." })),
            ("Grep", json!({ "pattern": "x" })),
        ] {
            let mut decision = Decision::Deny;
            let millis = median_millis(|| {
                decision = Observer::new(&context)
                    .decide(&policy, &Call::new(tool, &input))
                    .decision
            });
            println!("| {files} | {tool} `{input}` | {decision} | {millis:.0} | {peer:.0} |");
        }
    }
    Ok(())
}
