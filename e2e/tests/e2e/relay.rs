//! What the relay decides, with a scripted agent.

use std::collections::HashMap;

use serde_json::{Value, json};
use skillgate_e2e::{
    Case, Chat, Client, Deployment, Service, Setup, Shape, on_both_runners, scripted_agent,
};

on_both_runners!(
    only_an_ask_reaches_a_person,
    a_fork_has_its_own_agent_and_reports_back
);

pub async fn chat_with(setup: Setup, shape: Shape) -> (Deployment, Chat) {
    let skillgate = setup.args(&["--agent", &scripted_agent()]).start(shape);
    let chat = Chat::open(&skillgate.admin, json!({})).await;
    (skillgate, chat)
}

pub fn bash(command: &str) -> String {
    format!("CALL Bash {}\n", json!({ "command": command }))
}

async fn only_an_ask_reaches_a_person(shape: Shape) {
    let setup =
        Setup::default().config("permissions: { allow: ['Bash(make *)'], deny: ['Bash(rm *)'] }");
    let (_skillgate, mut chat) = chat_with(
        setup.skill("toucher", "allowed-tools: Bash(touch *)"),
        shape,
    )
    .await;

    let decided = chat.say(&(bash("make all") + &bash("rm x"))).await;
    assert_eq!(
        (decided.asked(), decided.said().as_str()),
        (0, "allowed\nrefused\n")
    );
    assert!(
        decided.failure().contains("Bash(rm *)"),
        "{}",
        decided.failure()
    );

    let rejected = chat.say(&bash("mkdir x")).await;
    assert_eq!(
        (rejected.asked(), rejected.said().as_str()),
        (1, "refused\n")
    );
    assert!(
        rejected.all("permission_request")[0]["reason"]
            .as_str()
            .unwrap()
            .contains("mkdir x")
    );

    // The agent is told "once" both times, and the grant is Skillgate's.
    let always = chat
        .say_and_vote(&bash("mkdir x").repeat(2), "proceed_always")
        .await;
    assert_eq!(
        (always.asked(), always.said().as_str()),
        (1, "allowed\nallowed\n")
    );
    assert_eq!(
        chat.get("/grants").await.ok()["grants"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    // The model's invoke has an agent's rights, though an admin sent the prompt.
    let script = format!(
        "CALL Skill {}\n{}",
        json!({ "skill": "toucher" }),
        bash("touch x")
    );
    assert_eq!(chat.say(&script).await.asked(), 2);
    let approved = chat.say_and_vote(&script, "proceed_once").await;
    assert_eq!(
        (approved.asked(), approved.said().as_str()),
        (1, "allowed\nallowed\n")
    );

    let no_once = json!({ "toolCall": { "toolCallId": "a", "name": "Bash", "rawInput": { "command": "make" } },
        "options": [{ "optionId": "always", "kind": "allow_always", "name": "Always" }] });
    let answer = chat
        .say(&format!("REQUEST session/request_permission {no_once}"))
        .await
        .report();
    assert_eq!(
        answer["result"]["outcome"],
        json!({ "outcome": "cancelled" })
    );
}

async fn a_fork_has_its_own_agent_and_reports_back(shape: Shape) {
    let setup = Setup::default().config("permissions: { allow: [Skill, 'Bash(touch *)'] }");
    let setup = setup.skill(
        "look",
        "context: fork\nallowed-tools: Read, Bash(git log *), Bash(make *)",
    );
    let (skillgate, mut chat) = chat_with(setup, shape).await;
    let parent = chat.say("REPORT").await.report();

    let fork = chat
        .say_and_vote(
            &format!("/look\n{}{}REPORT", bash("touch x"), bash("make")),
            "proceed_once",
        )
        .await;
    assert_eq!(fork.asked(), 1, "the parent's client answers for the fork");
    assert!(fork.failure().contains("look"), "{}", fork.failure());
    assert!(
        fork.said().starts_with("allowed\n{"),
        "only what follows the last call: {}",
        fork.said()
    );
    assert_ne!(fork.report()["pid"], parent["pid"]);
    crate::agent_processes::ends(&fork.report()).await;

    let next = chat.say(&(bash("touch x") + "REPORT")).await;
    assert!(next.said().starts_with("allowed\n"));
    assert!(
        next.report()["prompt"]["prompt"][0]["text"]
            .as_str()
            .unwrap()
            .contains("`look`")
    );

    let invoke = format!("CALL Skill {}\n", json!({ "skill": "look" }));
    let inline = chat
        .say(&[invoke.as_str(), &bash("touch x"), &invoke].concat())
        .await;
    assert_eq!(inline.said(), "allowed\nrefused\nrefused\n");
    assert_eq!(
        chat.say(&bash("touch x")).await.said(),
        "allowed\n",
        "the ceiling ends with the turn"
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
async fn a_request_with_no_tool_goes_to_a_person_in_any_mode() {
    let setup = Setup::default().config(
        "max_approval_mode: yolo\napproval_mode: yolo\npermissions: { deny: ['Bash(rm *)'] }",
    );
    let (_skillgate, mut chat) = chat_with(setup, Shape::OneProcess).await;
    let unnamed = |command: &str| {
        format!(
            "ASK {}\n",
            json!({ "toolCallId": command, "kind": "execute", "rawInput": { "command": command } })
        )
    };

    let turn = chat
        .say_and_vote(
            &(unnamed("ls") + "ASK {\"toolCallId\":\"bare\",\"name\":\"Bash\"}"),
            "proceed_once",
        )
        .await;
    assert_eq!(
        (turn.asked(), turn.said().as_str()),
        (2, "allowed\nallowed\n")
    );
    assert_eq!(turn.all("permission_request")[0]["suggestions"], json!([]));
    let denied = chat.say(&unnamed("rm x")).await;
    assert_eq!((denied.asked(), denied.said().as_str()), (0, "refused\n"));

    // A request may leave out what the call's announcement said.
    let announced = json!({ "sessionUpdate": "tool_call", "toolCallId": "b", "title": "", "name": "Bash", "rawInput": { "command": "rm y" } });
    let turn = chat
        .say(&format!("UPDATE {announced}\nASK {{\"toolCallId\":\"b\"}}"))
        .await;
    assert_eq!((turn.asked(), turn.said().as_str()), (0, "refused\n"));
}

#[tokio::test]
async fn a_tool_that_runs_unchecked_is_recorded_and_ends_the_turn() {
    let (skillgate, mut chat) = chat_with(Setup::default(), Shape::OneProcess).await;
    let call = |id: &str, command: &str| json!({ "toolCallId": id, "title": "", "name": "Bash", "rawInput": { "command": command } });
    let update = |kind: &str, status: &str, mut call: Value| {
        call["sessionUpdate"] = json!(kind);
        call["status"] = json!(status);
        format!("UPDATE {call}\n")
    };
    let never_asked = update("tool_call", "in_progress", call("a", "ls"));
    let refused = format!(
        "ASK {}\n{}",
        call("b", "mkdir x"),
        update("tool_call_update", "completed", call("b", "mkdir x"))
    );
    let reused = format!("ASK {}\n", call("c", "ls"))
        + &update("tool_call_update", "completed", call("c", "ls"))
        + &update("tool_call", "in_progress", call("c", "mkdir y"));
    for (id, script) in [("a", never_asked), ("b", refused), ("c", reused)] {
        let turn = chat.say(&format!("{script}WAIT\nSAY more")).await;
        assert!(turn.failed("tool_unchecked").contains("`Bash`") && !turn.said().contains("more"));
        let record = skillgate.admin.get("/decisions").await.ok()["decisions"][0].take();
        assert_eq!(
            (&record["toolCallId"], &record["decision"]),
            (&json!(id), &json!("deny"))
        );
        assert_eq!(record["reason"], "the agent ran `Bash` without permission");
        assert_eq!(
            turn.all("tool_unchecked")[0]["decisionId"],
            record["decisionId"]
        );
    }
    assert_eq!(
        chat.say(&update("tool_call", "failed", call("d", "ls")))
            .await
            .asked(),
        0
    );
}

#[tokio::test]
async fn a_prompt_is_no_way_round_policy() {
    let setup = Setup::default().config("permissions: { deny: ['Read(.env)', 'Read(a b/**)'] }");
    let setup = setup
        .file("workspace/.env", "")
        .file("workspace/a b/c", "")
        .file("workspace/a b/@c/.env", "")
        .file("workspace/open", "")
        .file("home/private", "");
    let setup = setup
        .skill("hidden", "user-invocable: false")
        .file("workspace/.qwen/skills/fill/SKILL.md", "SAY <$ARGUMENTS>");
    let (skillgate, mut chat) = chat_with(setup, Shape::OneProcess).await;
    std::os::unix::fs::symlink(".env", skillgate.setup.path("workspace/link")).unwrap();
    let text = |text: &str| json!({ "type": "text", "text": text });
    let link = |path: &str| json!({ "type": "resource_link", "name": "x", "uri": format!("file://{}", skillgate.setup.path(path).display()) });

    for (block, kind) in [
        (text("/config tools.approvalMode=yolo"), "command_refused"),
        (text("\n /approval-mode yolo"), "command_refused"),
        (link("workspace/.env"), "denied_by_policy"),
        (link("workspace/%2Eenv#L1"), "denied_by_policy"),
        (link("workspace/link"), "denied_by_policy"),
        (link("workspace/a%20b/c"), "denied_by_policy"),
        (link("home/private"), "denied_by_policy"),
        (text("See @a\\ b/@c/.env"), "denied_by_policy"),
        (text("See @.env."), "denied_by_policy"),
        (text("See @\"a b/c\""), "denied_by_policy"),
        (
            json!({ "type": "resource", "resource": { "uri": "file:///a", "text": "See @.env" } }),
            "denied_by_policy",
        ),
        (
            json!({ "type": "resource", "resource": { "uri": "file:///a @.env", "text": "" } }),
            "denied_by_policy",
        ),
        (
            json!({ "type": "resource_link", "name": "x", "uri": "/config" }),
            "invalid_request",
        ),
        (json!({ "type": "video" }), "invalid_request"),
    ] {
        for prompt in [
            json!([block, text("SAY reached")]),
            json!([text("SAY reached"), block]),
        ] {
            chat.post("/prompt", json!({ "prompt": prompt })).await.ok();
            let turn = chat.finish("cancel").await;
            turn.failed(kind);
            assert_eq!(turn.said(), "", "{prompt}");
        }
    }
    chat.say("/hidden").await.failed("skill_not_invocable");
    assert_eq!(chat.say("/fill a $b").await.said(), "<a $b>\n");
    assert_eq!(
        chat.say("/etc/hosts, @nobody\nSAY a path").await.said(),
        "a path\n"
    );

    let prompt = json!([link("workspace/open"), text("REPORT")]);
    let meta = json!({ "vendor": [1] });
    chat.post("/prompt", json!({ "prompt": prompt, "_meta": meta }))
        .await
        .ok();
    let received = chat.finish("cancel").await.report()["prompt"].take();
    assert_eq!((&received["prompt"], &received["_meta"]), (&prompt, &meta));
}

#[tokio::test]
async fn a_skill_is_no_way_to_read_a_denied_file() {
    let setup = Setup::default()
        .config("permissions: { allow: [Skill], deny: ['Read(.env)'] }")
        .file("workspace/.env", "")
        .file("workspace/open", "")
        .file("workspace/.qwen/skills/plain/SKILL.md", "Go.")
        .file("workspace/.qwen/skills/fixed/SKILL.md", "See @.env")
        .file("workspace/.qwen/skills/filled/SKILL.md", "See @$1");
    let (_skillgate, mut chat) = chat_with(setup, Shape::OneProcess).await;
    for (skill, args, expected) in [
        ("plain", "see @.env", "refused\n"),
        ("only-the-agents", "see @.env", "refused\n"),
        ("fixed", "", "refused\n"),
        ("filled", "open .env", "refused\n"),
        ("filled", ".env open", "allowed\n"),
    ] {
        // The model's input must not count as a mention in the user's prompt.
        let input = json!({ "skill": skill, "args": args })
            .to_string()
            .replace('@', "\\u0040");
        assert_eq!(
            chat.say(&format!("CALL Skill {input}")).await.said(),
            expected,
            "{skill} {args}"
        );
    }
}

#[tokio::test]
async fn malformed_and_batch_frames_decide_nothing() {
    let (_skillgate, mut chat) = chat_with(Setup::default(), Shape::OneProcess).await;
    let request = json!({ "jsonrpc": "2.0", "id": "raw", "method": "session/request_permission", "params": {
        "toolCall": { "toolCallId": "a" }, "options": [{ "optionId": "yes", "kind": "allow_once", "name": "" }] } });
    let turn = chat
        .say(&format!(
            "RAW [{request}]\nRAW {{oops\nRAW 7\nRAW {request}{request}\nSAY still here"
        ))
        .await;
    assert_eq!((turn.asked(), turn.said().as_str()), (0, "still here\n"));

    for (step, code) in [
        ("session/request_permission {}", -32602),
        ("fs/read_text_file {\"path\":\"/etc/passwd\"}", -32601),
        ("terminal/create {\"command\":\"ls\"}", -32601),
        ("_vendor/anything {}", -32601),
    ] {
        assert_eq!(
            chat.say(&format!("REQUEST {step}")).await.report()["error"]["code"],
            code,
            "{step}"
        );
    }
}

/// One agent serves all the cases of a mode, so the rules are the tenant's and the grants a tenant
/// skill's.
#[tokio::test]
async fn the_rule_cases_hold_through_the_relay() {
    let setup = Setup::default()
        .config("max_approval_mode: yolo")
        .file("ws/home/.aws/credentials", "");
    // What lies beside the workspace would otherwise be scratch files, as it is in the temporary
    // folder.
    setup.write(".git/HEAD", "");
    // This session has a disk, which must hold the files that the cases' searches would reach.
    for file in [
        ".env",
        "key.pem",
        "conf/key.pem",
        "config/live.yml",
        "db/schema.sql",
        "secrets/db.json",
    ] {
        setup.write(&format!("ws/app/{file}"), "");
    }
    let mut command = setup.command(&[
        "serve",
        "--workspace",
        "ws/app",
        "--agent",
        &scripted_agent(),
    ]);
    command.env("HOME", setup.path("ws/home"));
    let gateway = Service::start(command);
    let admin = Client::new(&gateway.url, None);
    let root = format!("{}/", setup.path("ws").display());
    let moved = |value: Value| {
        serde_json::from_str::<Value>(&value.to_string().replace("/ws/", &root)).unwrap()
    };

    let mut chats = HashMap::new();
    for allow_reads in [false, true] {
        chats.insert(
            allow_reads,
            Chat::open(&admin, json!({ "allowReads": allow_reads })).await,
        );
    }
    for case in Case::all() {
        let chat = chats.get_mut(&case.allow_reads).unwrap();
        chat.post(
            "/approval-mode",
            json!({ "mode": case.mode.as_deref().unwrap_or("default") }),
        )
        .await
        .ok();
        admin
            .put(
                "/rules",
                moved(json!({ "allow": case.allow, "ask": case.ask, "deny": case.deny })),
            )
            .await
            .ok();
        let manifest = format!(
            "---\nname: case\nallowed-tools: {}\n---\n",
            moved(json!(case.skill_allow))
        );
        admin
            .put("/skills/case", json!({ "content": manifest }))
            .await
            .ok();

        // The model's input must not count as a mention of a file in the user's prompt.
        let input = moved(case.input.clone())
            .to_string()
            .replace('@', "\\u0040");
        let turn = chat
            .say(&format!("/case\nCALL {} {input}", case.tool))
            .await;
        case.assert(match (turn.asked(), turn.said().as_str()) {
            (0, "allowed\n") => "allow",
            (0, "refused\n") => "deny",
            (1, "refused\n") => "ask",
            other => panic!("{other:?} for {case:?}"),
        });
    }
}
