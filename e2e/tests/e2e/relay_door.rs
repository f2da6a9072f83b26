//! A hosted agent at its session's MCP door.

use serde_json::{Value, json};
use skillgate_e2e::{Setup, Shape, TestToolset, Turn, on_both_runners};

use crate::relay::{bash, chat_with};

on_both_runners!(run_skill_gives_a_fork_its_own_agent_and_returns_its_answer);

fn door(tool: &str, input: Value) -> String {
    format!("DOOR {tool} {input}\n")
}

/// The fork's agent gets `script` as its arguments.
fn run_skill(name: &str, script: &str) -> String {
    door("run_skill", json!({ "name": name, "arguments": script }))
}

/// For each call of the door, whether it had a result.
fn results(turn: &Turn) -> Vec<bool> {
    turn.said()
        .lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| line.starts_with("{\"result\""))
        .collect()
}

async fn run_skill_gives_a_fork_its_own_agent_and_returns_its_answer(shape: Shape) {
    let setup = Setup::default().config("permissions: { allow: ['Bash(touch *)'] }");
    let (skillgate, mut chat) = chat_with(
        setup.skill("look", "context: fork\nallowed-tools: Read"),
        shape,
    )
    .await;
    let parent = chat.say("REPORT").await.report();

    let announced = format!(
        "CALL mcp__skillgate__run_skill {}\n",
        json!({ "name": "look" })
    );
    let script = [
        announced,
        run_skill("look", &(bash("touch x") + "REPORT")),
        bash("touch x"),
    ]
    .concat();
    let turn = chat.say_and_vote(&script, "proceed_once").await;
    assert_eq!(turn.asked(), 1, "only for `Skill(look)`, and only once");
    let said = turn.said();
    let [_, result, "allowed"] = said.lines().collect::<Vec<_>>()[..] else {
        panic!("the parent is bound: {said}")
    };
    let result: Value = serde_json::from_str(result).unwrap();
    let [_, "refused", report] = result["result"]
        .as_str()
        .unwrap()
        .lines()
        .collect::<Vec<_>>()[..]
    else {
        panic!("the fork is not bound: {result}")
    };
    let fork: Value = serde_json::from_str(report).unwrap();
    assert_ne!(fork["pid"], parent["pid"]);
    crate::agent_processes::ends(&fork).await;

    let crashed = chat
        .say_and_vote(&run_skill("look", "EXIT 3"), "proceed_once")
        .await
        .report();
    assert!(
        crashed["error"]
            .as_str()
            .unwrap()
            .contains("the agent ended"),
        "{crashed}"
    );
    assert_eq!(
        skillgate.admin.get("/sessions").await.ok()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn cancelling_a_turn_ends_its_calls_at_the_door() {
    let setup = Setup::default().config("permissions: { allow: ['Skill(look)'] }");
    let setup = setup
        .skill("look", "context: fork")
        .skill("toucher", "allowed-tools: Bash(touch *)");
    let (skillgate, mut chat) = chat_with(setup, Shape::OneProcess).await;

    for script in [
        run_skill("toucher", ""),
        run_skill("look", &bash("mkdir x")),
    ] {
        chat.send(&script).await;
        chat.read_through("permission_request").await;
        chat.post("/cancel", json!({})).await.ok();
        let turn = chat.read_through("turn_complete").await;
        assert_eq!(
            (results(&turn), &turn.end()["stopReason"]),
            (vec![false], &json!("cancelled")),
            "{script}"
        );
        assert_eq!(
            skillgate.admin.get("/approvals").await.ok()["approvals"],
            json!([])
        );
        assert_eq!(
            skillgate.admin.get("/sessions").await.ok()["sessions"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
}

#[tokio::test]
async fn a_fork_that_runs_inline_binds_the_door() {
    let setup = Setup::default();
    let a = TestToolset::new(&setup, "a", &["x"]);
    let b = TestToolset::new(&setup, "b", &["y"]);
    let config = format!(
        "permissions: {{ allow: [Skill, mcp__a, mcp__b] }}\ntoolsets: {{ a: {{ {} }}, b: {{ {} }} }}\n\
         agents: {{ main: {{ toolsets: [a, b] }} }}",
        a.stdio(),
        b.stdio()
    );
    let setup = setup
        .config(&config)
        .skill("narrow", "context: fork\nallowed-tools: mcp__a__x");
    let (_skillgate, mut chat) = chat_with(
        setup.skill("toucher", "allowed-tools: Bash(touch *)"),
        Shape::OneProcess,
    )
    .await;

    let invoke = format!("CALL Skill {}\n", json!({ "skill": "narrow" }));
    let calls = ["x", "y", "mcp__b__y", "list_skills"]
        .map(|tool| door(tool, json!({})))
        .concat();
    let bound = chat
        .say(&[invoke, calls.clone(), run_skill("narrow", "")].concat())
        .await;
    assert_eq!(
        (bound.asked(), results(&bound)),
        (0, vec![true, false, false, true, false]),
        "{}",
        bound.said()
    );
    assert_eq!((a.calls().len(), b.calls().len()), (1, 0));
    assert_eq!(
        results(&chat.say(&calls).await),
        [true; 4],
        "the ceiling ends with the turn"
    );

    chat.say(&format!(
        "CALL Skill {}\n{}",
        json!({ "skill": "narrow" }),
        run_skill("toucher", "")
    ))
    .await;
    assert_eq!(
        chat.get("/grants").await.ok()["grants"],
        json!([]),
        "nothing flows back from the fork"
    );
}
