//! Seeded properties, over the cases' calls with rules drawn from all the cases.

mod support;

use fastrand::Rng;
use skillgate_engine::{Action, Decision, Mode, Rule};
use support::Case;

const MODES: [Mode; 6] = [
    Mode::Plan,
    Mode::DontAsk,
    Mode::Default,
    Mode::AutoEdit,
    Mode::Auto,
    Mode::Yolo,
];
const SYNTAX: [&str; 16] = [
    "'", "\"", "\\", "$", "$(", ")", "`", "${", "}", "{a,", "*", " ", ";", "\n", "<<", "é",
];

/// Runs `check` on varied cases, giving it one more rule to add.
fn for_varied_cases(seed: u64, check: impl Fn(Case, String, &mut Rng)) {
    let cases = support::cases();
    // An exception is the one rule that loosens, and whose place matters.
    let is_ordinary = |rule: &&String| !rule.contains("(!");
    let rules: Vec<_> = cases
        .iter()
        .flat_map(|case| case.allow.iter().chain(&case.deny))
        .filter(is_ordinary)
        .collect();
    let mut random = Rng::with_seed(seed);
    for mut case in cases.iter().cycle().take(cases.len() * 3).cloned() {
        let mut draw = |count| random.choose_multiple(rules.iter().copied().cloned(), count);
        case.allow.extend(draw(2));
        let extra = draw(1).concat();
        case.mode = random.choice(MODES).unwrap_or_default();
        case.allow_reads = random.bool();
        if let Some(serde_json::Value::String(command)) = case
            .input
            .get_mut("command")
            .filter(|_| random.u8(..3) == 0)
        {
            let at = command.floor_char_boundary(random.usize(..=command.len()));
            command.insert_str(at, random.choice(SYNTAX).unwrap_or_default());
        }
        check(case, extra, &mut random);
    }
}

#[test]
fn adding_a_deny_or_ask_rule_never_loosens() {
    for_varied_cases(1, |mut case, rule, random| {
        let before = case.decide().decision;
        if random.bool() {
            &mut case.deny
        } else {
            &mut case.ask
        }
        .push(rule);
        assert!(case.decide().decision >= before, "{case:?}");
    });
}

#[test]
fn adding_an_allow_rule_never_tightens() {
    for_varied_cases(2, |mut case, rule, _| {
        // A rule that auto mode withholds makes `touch` and its kin ask.
        if case.mode == Mode::Auto && Rule::parse(&rule).unwrap().is_broad() {
            case.mode = Mode::AutoEdit;
        }
        let before = case.decide().decision;
        case.allow.push(rule);
        assert!(case.decide().decision <= before, "{case:?}");
    });
}

#[test]
fn order_changes_nothing_in_the_verdict() {
    for_varied_cases(3, |mut case, rule, random| {
        case.deny.push(rule);
        case.deny.retain(|rule| !rule.contains("(!"));
        let before = case.decide();
        random.shuffle(&mut case.allow);
        random.shuffle(&mut case.deny);
        assert_eq!(case.decide(), before, "{case:?}");
    });
}

#[test]
fn either_list_of_suggestions_allows_the_call_in_every_mode() {
    for_varied_cases(4, |case, _, _| {
        let verdict = case.decide();
        assert!(
            verdict
                .suggestions
                .iter()
                .all(|text| !Rule::parse(text).unwrap().is_broad()),
            "{verdict:?}"
        );
        assert!(
            verdict.suggestions.is_empty() || !verdict.wider_suggestions.is_empty(),
            "{verdict:?}"
        );
        for suggestions in [verdict.suggestions, verdict.wider_suggestions] {
            let expected = if suggestions.is_empty() {
                verdict.decision
            } else {
                Decision::Allow
            };
            let granted = Case {
                allow: [case.allow.clone(), suggestions].concat(),
                ..case.clone()
            };
            assert_eq!(granted.decide().decision, expected, "{granted:?}");
        }
    });
}

fn naive_match(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern.split_first(), text.split_first()) {
        (Some((b'*', rest)), next) => {
            naive_match(rest, text) || next.is_some_and(|(_, text)| naive_match(pattern, text))
        }
        (Some((ours, rest)), Some((theirs, text))) => ours == theirs && naive_match(rest, text),
        (ours, theirs) => ours.is_none() && theirs.is_none(),
    }
}

#[test]
fn shell_patterns_agree_with_a_naive_matcher() {
    let mut random = Rng::with_seed(5);
    let mut line = |words: &[&'static str]| {
        let arguments: Vec<&str> = (0..random.usize(..4))
            .filter_map(|_| random.choice(words).copied())
            .collect();
        [&["x"], arguments.as_slice()].concat().join(" ")
    };
    for _ in 0..5000 {
        let pattern = line(&["a", "ab", "*", "a*", "*b"]);
        let command = line(&["a", "b", "ab", "aab"]);
        let fits = |pattern: &str| naive_match(pattern.as_bytes(), command.as_bytes());
        let bare = pattern.strip_suffix(" *").unwrap_or(&pattern);
        let rule = format!("Bash({pattern})");
        let allowed = support::shell(&[&rule], &[], &command).decide().decision == Decision::Allow;
        assert_eq!(
            allowed,
            fits(&pattern) || fits(bare),
            "allow {rule} on {command}"
        );
        let denied = support::shell(&[], &[&rule], &command).decide().decision == Decision::Deny;
        // To a deny rule, a lone `*` may also stand for no word at all.
        let words: Vec<&str> = bare.split(' ').collect();
        let may_be_denied = (0..1 << words.len()).any(|dropped: usize| {
            let kept = words
                .iter()
                .enumerate()
                .filter(|(at, word)| **word != "*" || dropped >> at & 1 == 0);
            let kept = Vec::from_iter(kept.map(|(_, word)| *word)).join(" ");
            fits(&kept) || fits(&format!("{kept} *"))
        });
        let must_be_denied = fits(bare) || fits(&format!("{bare} *"));
        assert!(
            must_be_denied <= denied && denied <= may_be_denied,
            "deny {rule} on {command}"
        );
    }
}

#[test]
fn a_line_continuation_hides_no_keyword_operator_or_word() {
    let lines = [
        "if ! [[ -f a ]]; then time { rm a; }; elif true; then :; else :; fi",
        "for x in a; do true && rm a 2>&1 || true; done",
        "case a in a) until false; do true <(rm a); done;; esac",
    ];
    for line in lines {
        let actions = |line: &str| support::shell(&[], &["Bash(rm a)"], line).decide().actions;
        let expected = actions(line);
        assert!(
            expected
                .iter()
                .any(|action| action.decision == Decision::Deny),
            "{line}"
        );
        let decisions = |actions: &[Action]| {
            Vec::from_iter(actions.iter().map(|action| (action.kind, action.decision)))
        };
        for (before, after) in (0..=line.len()).map(|at| line.split_at(at)) {
            let broken = [before, "\\\n", after].concat();
            assert_eq!(
                decisions(&actions(&broken)),
                decisions(&expected),
                "{broken}"
            );
        }
    }
}
