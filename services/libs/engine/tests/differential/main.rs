//! Runs scripts in real bash, and checks that the engine foresaw every program that ran and every
//! file written.
//!
//! `DIFFERENTIAL_SCRIPTS` and `DIFFERENTIAL_SEED` set the count and the seed.

#![cfg(target_os = "linux")]
#![expect(
    clippy::unwrap_used,
    reason = "a harness that cannot work fails its test"
)]

mod compare;
mod grammar;
mod scratch;
mod screen;
mod scripts;

use serde_json::json;
use skillgate_engine::{Action, ActionKind, Call, Context, Policy, decide};

use compare::misses;
use scratch::{Observed, Scratch};
use scripts::Scripts;

const REPORTED_MISSES: usize = 10;

#[derive(Debug, Default)]
struct Tally {
    undetermined: usize,
    screened_out: usize,
    ran: usize,
    timed_out: usize,
    programs: usize,
    files: usize,
}

enum Trial {
    Undetermined,
    ScreenedOut,
    Ran {
        observed: Observed,
        missed: Vec<String>,
    },
}

fn actions(scratch: &Scratch, script: &str) -> Vec<Action> {
    let mut context = Context::new(&scratch.workspace);
    context.home = Some(scratch.home.clone());
    let input = json!({ "command": script });
    decide(
        &Policy {
            context: &context,
            rules: &[],
            ceilings: &[],
        },
        &Call::new("Bash", &input),
    )
    .actions
}

fn trial(scratch: &Scratch, script: &str, stubs_fail: bool) -> Trial {
    let actions = actions(scratch, script);
    // A `Tool` action stands for those that a long verdict leaves out.
    if actions
        .iter()
        .any(|action| matches!(action.kind, ActionKind::Undetermined | ActionKind::Tool))
    {
        return Trial::Undetermined;
    }
    let Some(script) = screen::confined(script) else {
        return Trial::ScreenedOut;
    };
    let observed = scratch.run(&script, stubs_fail);
    Trial::Ran {
        missed: misses(&actions, &observed),
        observed,
    }
}

/// Cuts a script down for as long as it still shows a miss.
fn shrink(scratch: &Scratch, script: &str, stubs_fail: bool) -> String {
    let mut kept: Vec<char> = script.chars().collect();
    for length in [32, 16, 8, 4, 3, 2, 1, 1] {
        for at in (0..kept.len()).rev() {
            let shorter: String = kept
                .iter()
                .take(at)
                .chain(kept.iter().skip(at + length))
                .collect();
            if matches!(trial(scratch, &shorter, stubs_fail), Trial::Ran { missed, .. } if !missed.is_empty())
            {
                kept = shorter.chars().collect();
            }
        }
    }
    kept.into_iter().collect()
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn the_engine_foresees_what_bash_does() {
    let count = setting("DIFFERENTIAL_SCRIPTS", 1000);
    let seed = setting("DIFFERENTIAL_SEED", 1);
    let scratch = Scratch::new();
    let mut tally = Tally::default();
    let mut failures = 0;
    for (number, script) in (1..=count).zip(Scripts::new(seed as u64)) {
        let stubs_fail = number % 4 == 0;
        match trial(&scratch, &script, stubs_fail) {
            Trial::Undetermined => tally.undetermined += 1,
            Trial::ScreenedOut => tally.screened_out += 1,
            Trial::Ran { observed, missed } => {
                tally.ran += 1;
                tally.timed_out += usize::from(observed.timed_out);
                tally.programs += observed.commands.len();
                tally.files += observed.files.len();
                if !missed.is_empty() {
                    let shrunk = shrink(&scratch, &script, stubs_fail);
                    println!(
                        "script {number}: {script:?}\n  missed: {missed:?}\n  shrunk: {shrunk:?}"
                    );
                    failures += 1;
                    assert!(failures < REPORTED_MISSES, "too many misses to go on");
                }
            }
        }
        if number % 10_000 == 0 || number == count {
            println!("seed {seed}, {number} scripts, {failures} with a miss: {tally:?}");
        }
    }
    assert_eq!(failures, 0);
    assert!(
        tally.ran * 2 >= count,
        "fewer than half of the scripts were determined and ran"
    );
    assert!(
        tally.programs >= tally.ran && tally.files * 10 >= tally.ran,
        "too little was seen to happen"
    );
}

#[test]
fn the_comparison_notices_each_missing_action() {
    let scratch = Scratch::new();
    let script = "one \"$(two 'a b')\" > first; cd d && timeout 5 sh -c 'make all >> second' | echo x; two &";
    let actions = actions(&scratch, script);
    let observed = scratch.run(&screen::confined(script).unwrap(), false);
    assert_eq!(misses(&actions, &observed), [""; 0]);
    assert_eq!(
        (observed.commands.len(), observed.files.len()),
        (7, 2),
        "{observed:?}"
    );
    for left_out in actions.iter().filter(|action| action.text != "cd d") {
        let others: Vec<Action> = actions
            .iter()
            .filter(|action| *action != left_out)
            .cloned()
            .collect();
        assert_eq!(misses(&others, &observed).len(), 1, "{left_out:?}");
    }
}

#[test]
fn the_comparison_notices_other_arguments_and_code_hidden_in_a_value() {
    let scratch = Scratch::new();
    for script in ["make a", "make a b c", "make 'a b'", "make a b; (( x ))"] {
        let observed = scratch.run(&screen::confined(script).unwrap(), false);
        assert_eq!(
            misses(&actions(&scratch, "make a b"), &observed).len(),
            1,
            "{script}"
        );
    }
}

#[test]
fn a_script_that_never_ends_is_stopped() {
    let script = screen::confined("timeout 100 sh -c 'read x' < <(read y < >(read z)) &").unwrap();
    let observed = Scratch::new().run(&script, false);
    assert!(observed.timed_out, "{observed:?}");
}
