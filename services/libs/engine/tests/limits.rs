//! Input at and past the limits, on a stack of 2 MiB.

mod support;

use skillgate_engine::{ActionKind, Decision, Verdict};

#[expect(clippy::unwrap_used, reason = "a panic in the engine fails the test")]
fn decide(command: &str) -> Verdict {
    let case = support::shell(
        &["Bash(echo *)"],
        &["Bash(rm *)", "Bash(curl * | sh)"],
        command,
    );
    let verdict = std::thread::Builder::new()
        .stack_size(2 << 20)
        .spawn(move || case.decide())
        .unwrap()
        .join()
        .unwrap();
    assert!(
        verdict.reason.len() < 1024 && serde_json::to_string(&verdict).unwrap().len() < 512 << 10
    );
    verdict
}

#[test]
fn past_a_limit_the_call_is_undetermined() {
    let nested = [
        "$(",
        "${a[",
        "${x:-",
        "\"$(",
        "( ",
        "{ ",
        "$((",
        "<(",
        "if ",
        "f() ",
        "f() { ",
        "case a in a) ",
        "coproc ",
    ];
    let more = [
        "[[ ( ",
        "nice ",
        "$(echo <<E\n",
        "{a,",
        "x=($(",
        "cd a; ",
        "A=1 ",
    ]
    .map(|opening| opening.repeat(20_000) + "echo}");
    let others = [
        "echo 99999999999999999999>/dev/null".to_owned(),
        "echo {1..99999999}".to_owned(),
        format!("echo {}", "{a,b}".repeat(40)),
        format!("echo {}", "{1..1000} ".repeat(20_000)),
        format!("echo {}", "a".repeat(3 << 20)),
        "echo a\0b".to_owned(),
    ];
    for command in nested
        .map(|opening| opening.repeat(20_000))
        .into_iter()
        .chain(more)
        .chain(others)
    {
        let verdict = decide(&command);
        assert_eq!(verdict.decision, Decision::Ask, "{}", verdict.reason);
        assert!(
            verdict
                .actions
                .iter()
                .any(|action| action.kind == ActionKind::Undetermined),
            "{}",
            verdict.reason
        );
    }
}

#[test]
fn a_deny_seen_before_a_limit_still_denies() {
    assert_eq!(
        decide(&format!("rm x; {}", "$(".repeat(20_000))).decision,
        Decision::Deny
    );
}

#[test]
fn large_commands_are_ordinary() {
    let commands = [
        format!("echo <<'E'\n{}E", "it's ) \" text\n".repeat(20_000)),
        format!("echo <<E\n{}E", "$x text\n".repeat(30_000)),
        format!("echo {}", "word ".repeat(220_000)),
        format!("echo {}", "[a".repeat(200_000)),
        "echo some text | echo more;".repeat(40_000),
        format!("{}{}", "echo \"$(".repeat(60), ")\"".repeat(60)),
    ];
    for command in commands {
        let verdict = decide(&command);
        assert_eq!(verdict.decision, Decision::Allow, "{}", verdict.reason);
    }
}

#[test]
fn the_strictest_action_is_listed_however_many_there_are() {
    let verdict = decide(&format!(
        "{}rm x",
        (0..5000).map(|n| format!("echo {n};")).collect::<String>()
    ));
    assert_eq!(
        (verdict.actions[0].text.as_str(), verdict.actions.len()),
        ("rm x", 257)
    );
}
