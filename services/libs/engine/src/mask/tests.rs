use std::borrow::Cow;

use serde::Deserialize;

use crate::Programs;

#[derive(Deserialize)]
struct Case {
    #[serde(default, rename = "as")]
    form: String,
    text: String,
    /// Absent if the text stays as it is.
    recorded: Option<String>,
    /// Only what follows the secret shows that it is one.
    #[serde(default)]
    told_later: bool,
}

fn cases() -> impl Iterator<Item = Case> {
    include_str!("cases.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
}

fn mask<'a>(form: &str, text: &'a str) -> Cow<'a, str> {
    match form {
        "word" => super::word(text),
        "rule" => super::rule(text),
        _ => super::script(text),
    }
}

#[test]
fn each_case_is_masked_as_it_says() {
    let wrong = |case: Case| {
        let masked = mask(&case.form, &case.text);
        (masked != *case.recorded.as_ref().unwrap_or(&case.text))
            .then(|| format!("{:?} gave {masked:?}", case.text))
    };
    let failures: Vec<_> = cases().filter_map(wrong).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn no_mask_reaches_the_next_command_or_a_substitution() {
    for case in cases().filter(|case| case.form.is_empty() && !case.text.contains('…')) {
        for next in [
            "\nreboot now",
            "\nTOKEN=\"$(reboot now)\"",
            "\ncurl -u a:`reboot now`",
        ] {
            let line = case.text.clone() + next;
            assert!(
                super::script(&line).contains("reboot now"),
                "{line:?} gave {:?}",
                super::script(&line)
            );
        }
    }
}

#[test]
fn a_text_that_was_cut_anywhere_keeps_its_secret() {
    let is_told = |case: &Case| case.recorded.is_some() && !case.told_later;
    for case in cases().filter(|case| is_told(case) && case.form != "rule") {
        for (end, _) in case.text.char_indices() {
            let text = format!("{}…", case.text.get(..end).unwrap());
            let masked = mask(&case.form, &text);
            assert!(!masked.contains("hunter2"), "{text:?} gave {masked:?}");
        }
    }
}

#[test]
fn deep_or_long_texts_are_cut_and_not_left_unread() {
    for opening in [
        "$(",
        "\"$(",
        "# x ",
        "bash <<A\n",
        "x ",
        "sudo -S ",
        "{ echo a; ",
        "echo a | ",
    ] {
        let line = format!("TOKEN=hunter2 {} TOKEN=hunter2", opening.repeat(40_000));
        let masked = super::script(&line);
        assert!(
            masked.ends_with('…') && !masked.contains("hunter2"),
            "{opening}"
        );
    }
    let printed = format!("echo A=hunter2{} > .env", "a".repeat(40_000));
    assert_eq!(super::script(&printed), "echo A=***…");
    let nested = format!("{}TOKEN=hunter2", "$(".repeat(100));
    assert_eq!(super::script(&nested), format!("{}…", "$(".repeat(24)));
}

#[test]
fn ordinary_commands_take_the_early_exit() {
    for line in [
        "cargo test --workspace",
        "git commit -m 'Fix a typo'",
        "cat src/auth.rs",
        "mkdir -p a/b",
        "docker compose up -d",
        "kubectl get pods -n shop",
        "npm run build && echo done > build.log",
        "curl -fsS example.com",
        "gh pr view 3",
        "sudo python3 a.py > log",
    ] {
        assert!(
            !super::clues::are_in_script(line, &Programs::default()),
            "{line}"
        );
    }
}
