//! Input at and past the limits, on a stack of 2 MiB.

mod support;

use serde_json::json;
use skillgate_engine::{ActionKind, Call, Decision, Policy, Verdict, decide_quickly, read_input};
use support::Case;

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
        format!("echo {}", "a ".repeat(1_000_000)),
        "echo;".repeat(400_000),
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
    for rest in ["$(".repeat(20_000), "a;".repeat(1_000_000)] {
        assert_eq!(decide(&format!("rm x; {rest}")).decision, Decision::Deny);
    }
    let long = format!("rm {}", "a ".repeat(1_000_000));
    assert_eq!(decide(&long).decision, Decision::Deny);
}

#[test]
fn a_quick_decision_is_the_full_one_or_none() {
    let quickly = |case: &Case| {
        let mut call = Call::new(&case.tool, &case.input);
        call.resolved_paths = case.resolved_paths.as_ref();
        let policy = Policy {
            context: &case.context(),
            rules: &[&case.rules()],
            ceilings: &[],
        };
        decide_quickly(&policy, &call)
    };
    let cases = support::cases();
    let mut slow = 0;
    for case in &cases {
        match quickly(case) {
            Some(verdict) => assert_eq!(verdict, case.decide(), "{}", case.id),
            None => slow += 1,
        }
    }
    assert!(slow * 100 < cases.len(), "{slow} cases are not quick");
    for command in [
        "for x in {1..1000}; do echo $x; done".to_owned(),
        "echo {1..1000} {1..1000}".to_owned(),
        "a;".repeat(1_000),
    ] {
        assert_eq!(quickly(&support::shell(&[], &[], &command)), None);
    }
}

#[test]
fn a_member_too_large_to_read_earns_no_allow() {
    let decide = |allow: &str, deny: &str, member: &str| {
        let text = json!({ member: vec!["x"; 200_000], "title": "a" }).to_string();
        let case = Case {
            tool: "mcp__db__insert".to_owned(),
            input: read_input(&text).unwrap(),
            ..support::shell(&[allow], &[deny], "")
        };
        case.decide().decision
    };
    let (tool, by_rows) = ("mcp__db__insert", "mcp__db__insert(rows:*)");
    assert_eq!(decide(tool, "Read(.env)", "rows"), Decision::Allow);
    assert_eq!(decide(tool, "Read(.env)", "paths"), Decision::Ask);
    assert_eq!(decide(tool, by_rows, "rows"), Decision::Ask);
    assert_eq!(decide(by_rows, "Read(.env)", "rows"), Decision::Ask);
    assert_eq!(
        decide(tool, "mcp__db__insert(title:a)", "rows"),
        Decision::Deny
    );
}

#[test]
fn an_optional_member_too_large_to_read_does_not_pass_for_absent() {
    for (tool, member) in [("Skill", "args"), ("Grep", "glob"), ("Glob", "pattern")] {
        let mut input = json!({ "skill": "deploy" });
        input[member] = " ".repeat(10 << 20).into();
        let case = Case {
            tool: tool.to_owned(),
            input: read_input(&input.to_string()).unwrap(),
            ..support::shell(&[tool], &[], "")
        };
        let verdict = case.decide();
        assert_eq!(verdict.decision, Decision::Deny, "{tool}");
        assert!(verdict.reason.contains(member), "{}", verdict.reason);
    }
}

#[test]
fn large_commands_are_ordinary() {
    let commands = [
        format!("echo <<'E'\n{}E", "it's ) \" text\n".repeat(20_000)),
        format!("echo <<E\n{}E", "$x text\n".repeat(30_000)),
        format!("echo {}", "word ".repeat(60_000)),
        format!("echo {}", "[a".repeat(200_000)),
        "echo some text | echo more;".repeat(5_000),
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
