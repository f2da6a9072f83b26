//! Reordering, clustering or respelling a command's options never loosens a deny rule, for any
//! program of the table.

mod support;

use fastrand::Rng;
use skillgate_engine::{Decision, Mode};
use support::table::{TableForm, TableOption, forms};
use support::{Case, program_files, shell};

const ROUNDS: usize = 12;

/// One of the ways to write the option, as words. Where options do not cluster, `-ov` is not
/// `-o v`.
fn spelled(option: &TableOption, may_cluster: bool, random: &mut Rng) -> Vec<String> {
    let spelling = random
        .choice(&option.spellings)
        .cloned()
        .unwrap_or_default();
    let is_attached = option.traits.contains("attached")
        || (!option.traits.contains("separate") && random.bool());
    match option.values {
        1 if is_attached => vec![format!(
            "{spelling}{}v",
            if spelling.len() > 2 || !may_cluster {
                "="
            } else {
                ""
            }
        )],
        count => [spelling]
            .into_iter()
            .chain(vec!["v".to_owned(); count])
            .collect(),
    }
}

/// Joins some letters into clusters, as in `-r -f` to `-rf`.
fn clustered(form: &TableForm, options: Vec<Vec<String>>, random: &mut Rng) -> Vec<Vec<String>> {
    let listed = |word: &str| {
        form.options
            .iter()
            .find(|option| option.spellings.iter().any(|it| it == word))
    };
    let is_flag = |word: &str| {
        word.len() == 2 && listed(word).is_some_and(|it| it.values == 0 && !it.is_optional)
    };
    let mut joined: Vec<Vec<String>> = Vec::new();
    for option in options {
        match (joined.last_mut().map(Vec::as_mut_slice), option.as_slice()) {
            (Some([last]), [flag]) if is_flag(last) && is_flag(flag) && random.bool() => {
                let cluster = format!("{last}{}", flag.trim_start_matches('-'));
                if listed(&cluster).is_none() && !cluster.ends_with(|c: char| c.is_ascii_digit()) {
                    *last = cluster
                } else {
                    joined.push(option)
                }
            }
            _ => joined.push(option),
        }
    }
    joined
}

#[test]
fn no_spelling_of_its_options_gets_a_command_past_a_deny_rule() {
    let mut random = Rng::with_seed(1);
    let mut tried = 0;
    for (name, text) in program_files() {
        let forms = forms(&name, &text);
        let syntax = forms[0].table["syntax"].as_str().unwrap_or("getopt");
        let may_cluster = matches!(syntax, "getopt" | "tar");
        let clusters_or_names = forms.iter().filter(|_| may_cluster || syntax == "go");
        for form in clusters_or_names.flat_map(|form| std::iter::repeat_n(form, ROUNDS)) {
            // After an option that starts a command, the words are that command's.
            let usable = form.options.iter().filter(|it| {
                !it.spellings.iter().any(|word| {
                    text.contains(&format!("{word} <command>"))
                        || text.contains(&format!("{word} <xargs"))
                })
            });
            let count = random.usize(1..=4);
            let mut given = random.choose_multiple(usable, count);
            random.shuffle(&mut given);
            let denied = given
                .iter()
                .take(random.usize(1..=2))
                .flat_map(|option| spelled(option, may_cluster, &mut random));
            let denied: Vec<_> = denied.collect();
            if denied.is_empty() {
                continue;
            }
            let rule = format!("Bash({} {} *)", form.words.join(" "), denied.join(" "));

            random.shuffle(&mut given);
            let mut parts: Vec<_> = given
                .iter()
                .map(|option| spelled(option, may_cluster, &mut random))
                .collect();
            if may_cluster {
                parts = clustered(form, parts, &mut random);
            }
            let kinds = form.table["operands"].as_str().unwrap_or_default();
            let ends_options = form.table["ordered"] == true
                || ["command", "code", "script"]
                    .iter()
                    .any(|it| kinds.contains(it));
            parts.insert(
                if ends_options {
                    parts.len()
                } else {
                    random.usize(..=parts.len())
                },
                vec!["operand".to_owned()],
            );
            let command = format!("{} {}", form.words.join(" "), parts.concat().join(" "));
            let verdict = Case {
                mode: Mode::Yolo,
                ..shell(&[], &[&rule], &command)
            }
            .decide();
            assert_eq!(
                verdict.decision,
                Decision::Deny,
                "`{command}` under {rule}: {}",
                verdict.reason
            );
            tried += 1;
        }
    }
    assert!(tried > 4000, "only {tried} commands were tried");
}
