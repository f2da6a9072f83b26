//! What the table calls read-only is so for the real program: it writes nothing, starts nothing,
//! uses no network and opens no file of the workspace that the table does not name. It needs Linux
//! and strace.

#![cfg(target_os = "linux")]
#![expect(
    clippy::unwrap_used,
    reason = "a helper that cannot do its job fails its test"
)]

#[path = "../support/mod.rs"]
mod support;
mod trace;

use std::collections::BTreeSet;

use skillgate_engine::{Context, Effect, describe};
use support::table::forms;
use trace::Scratch;

/// The file's `reads` examples, and the first of each form again with each listed option.
fn lines(name: &str, text: &str) -> BTreeSet<String> {
    let forms = forms(name, text);
    let examples = forms
        .first()
        .unwrap()
        .table
        .pointer("/examples/reads")
        .and_then(|reads| reads.as_array());
    let examples: Vec<&str> = examples
        .into_iter()
        .flatten()
        .filter_map(|line| line.as_str())
        .collect();
    let mut lines: BTreeSet<_> = examples.iter().map(|line| (*line).to_owned()).collect();
    let similar = forms
        .first()
        .unwrap()
        .table
        .get("similar")
        .and_then(|names| names.as_array());
    let of_similar = similar
        .into_iter()
        .flatten()
        .flat_map(|name| support::table::forms(name.as_str().unwrap(), text));
    let of_similar: Vec<_> = of_similar.collect();
    for form in forms.iter().chain(&of_similar) {
        let start = form.words.join(" ");
        let is_its = |rest: &&str| rest.is_empty() || rest.starts_with(' ');
        let plain = examples
            .iter()
            .map(|line| line.replace(" --no-pager", ""))
            .find(|line| line.strip_prefix(&start).filter(is_its).is_some());
        let Some(rest) = plain.as_ref().and_then(|line| line.strip_prefix(&start)) else {
            continue;
        };
        for option in &form.options {
            // A file's name shows whether a value that the table calls text is opened.
            let values = " data.yaml".repeat(option.values);
            for spelling in &option.spellings {
                let is_last = name == "find";
                lines.insert(if is_last {
                    format!("{start}{rest} {spelling}{values}")
                } else {
                    format!("{start} {spelling}{values}{rest}")
                });
            }
        }
    }
    lines
}

/// How many lines ran, and what they did wrong.
fn run(scratch: &Scratch, context: &Context, lines: &BTreeSet<String>) -> (usize, Vec<String>) {
    let mut ran = 0;
    let mut faults = Vec::new();
    for line in lines {
        let described = describe(context, line);
        if described.effect == Effect::Reads && described.confined {
            // `command` is only ever a builtin.
            let line = &if line.starts_with("command ") {
                format!("bash -c '{line}'")
            } else {
                line.clone()
            };
            let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
            let program = scratch.locate(name);
            assert!(
                program.is_some(),
                "`{name}` is not installed; run scripts/setup"
            );
            let found = scratch.faults(&program.unwrap(), arguments, &described);
            faults.extend(found.first().map(|fault| format!("{line}: {fault}")));
            ran += 1;
        }
    }
    (ran, faults)
}

#[test]
fn read_only_forms_only_read() {
    let scratch = Scratch::new();
    let context = Context::new(scratch.workspace.to_str().unwrap());
    let lines = support::program_files()
        .iter()
        .flat_map(|(name, text)| lines(name, text))
        .collect();
    let (ran, faults) = run(&scratch, &context, &lines);
    println!("{ran} commands ran");
    assert!(
        ran > 1000 && faults.is_empty(),
        "{ran} commands ran\n{}",
        faults.join("\n")
    );
}

#[test]
fn a_mistake_in_the_table_is_caught() {
    for (name, right, wrong, symptom) in [
        (
            "sort",
            "-o --output <write>",
            "-o --output <text>",
            "O_WRONLY",
        ),
        ("grep", "-f --file <read>", "-f --file <text>", "data.yaml"),
        ("tar", "without = \"-z -j -J --zstd\", ", "", "execve"),
    ] {
        let (_, text) = support::program_files()
            .into_iter()
            .find(|(file, _)| file == name)
            .unwrap();
        assert!(text.contains(right), "{name}");
        let scratch = Scratch::new();
        let mut context = Context::new(scratch.workspace.to_str().unwrap());
        let mistaken = text.replace(right, wrong);
        context
            .programs
            .add(name, mistaken.split("[examples").next().unwrap())
            .unwrap();
        let (_, faults) = run(&scratch, &context, &lines(name, &text));
        assert!(
            faults.iter().any(|fault| fault.contains(symptom)),
            "{name}: {faults:?}"
        );
    }
}
