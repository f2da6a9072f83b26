//! A policy's asks go to its groups, and never to the one who asked.

use skillgate_e2e::in_both_shapes;

use super::{webhook::Receiver, *};
use crate::hooks::driver::{Choice, Kind, RealAgent};

const POLICIES: &str = "
policies:
  - name: production
    permissions: { ask: ['Bash(kubectl --context prod *)', 'Bash(touch prod*)', 'Skill(release)'] }
    approvers: [on-call]
  - { name: secrets, permissions: { ask: ['Bash(kubectl * secret *)'] }, approvers: [security] }
";

async fn waiting(session: &Session, line: &str) -> Value {
    let call = json!({ "tool": "Bash", "input": { "command": line }, "wait": true });
    session.post("/check", call).await.ok()
}

in_both_shapes!(only_another_member_of_the_group_can_answer);

async fn only_another_member_of_the_group_can_answer(shape: Shape) {
    let receiver = Receiver::start(2).await;
    let skillgate = start(&(receiver.config() + POLICIES), shape);
    let (_gateway, elsewhere) = skillgate.another_gateway();
    let [ann, bob, cyd] = ["ann", "bob", "cyd"].map(|name| elsewhere.with_token(Some(name)));
    // Neither an allow rule nor a longer ask rule of her own takes the ask from the policy.
    let own = json!({ "allow": ["Bash"], "ask": ["Bash(kubectl --context prod delete pod *)"] });
    let settings = json!({ "external": true, "cwd": "/ws/app", "remote": PAY, "rules": own });
    let session = person(&skillgate, "ann").open(settings).await;
    let line = format!("{PRODUCTION} --token hunter2hunter2 '<!channel>'");
    let (verdict, ()) = tokio::join!(waiting(&session, &line), async {
        let request = open_request(&bob).await;
        let message = receiver.message(3).await;
        let text = message["text"].as_str().unwrap();
        assert!(
            text.contains("ann asks") && text.contains(PAY) && text.contains("&lt;!channel&gt;"),
            "{text}"
        );
        assert_eq!(message["request"]["requestId"], request["requestId"]);
        assert!(!message.to_string().contains("hunter2"));

        assert!(
            vote(&ann, &request, "proceed_once")
                .await
                .refused(403, "forbidden")
                .contains("ann asked")
        );
        let path = format!("/permission/{}", request["requestId"].as_str().unwrap());
        let yes = json!({ "outcome": { "outcome": "selected", "optionId": "proceed_once" } });
        session.post(&path, yes).await.refused(403, "forbidden");
        vote(&skillgate.admin, &request, "proceed_once")
            .await
            .refused(403, "forbidden");
        vote(&cyd, &request, "proceed_once")
            .await
            .refused(404, "request_not_found");
        assert_eq!(cyd.get("/approvals").await.ok()["approvals"], json!([]));
        assert_eq!(vote(&bob, &request, "proceed_always").await.status, 400);
        vote(&bob, &request, "proceed_once").await.ok();
    });
    assert_eq!(
        [&verdict["decision"], &verdict["approver"]],
        ["allow", "bob"]
    );
    let outcome = &records(&skillgate.admin, "decision=allow").await[0];
    assert_eq!(
        [
            &outcome["subject"],
            &outcome["approver"],
            &outcome["remote"]
        ],
        ["ann", "bob", PAY]
    );
}

#[tokio::test]
async fn an_ask_of_two_policies_needs_a_member_of_both() {
    let skillgate = start(POLICIES, Shape::OneProcess);
    let session = session_in(&person(&skillgate, "ann"), PAY).await;
    let (verdict, ()) = tokio::join!(
        waiting(&session, "kubectl --context prod get secret a"),
        async {
            let request = open_request(&person(&skillgate, "dee")).await;
            for name in ["bob", "cyd"] {
                assert_eq!(
                    vote(&person(&skillgate, name), &request, "proceed_once")
                        .await
                        .status,
                    404
                );
            }
            vote(&person(&skillgate, "dee"), &request, "cancel")
                .await
                .ok();
        }
    );
    assert_eq!(
        [&verdict["decision"], &verdict["reason"]],
        ["deny", "dee rejected the call"]
    );
}

#[tokio::test]
async fn reporting_typing_and_invoking_are_no_way_round() {
    let setup = Setup::default().config(&config(&format!("sandbox: off\n{POLICIES}"), ""));
    let skillgate = setup
        .skill("release", "allowed-tools: Bash(make *)")
        .args(&["--enable-session-shell"])
        .start(Shape::OneProcess);
    let [ann, bob] = ["ann", "bob"].map(|name| person(&skillgate, name));
    let external = session_in(&ann, PAY).await;
    let answer =
        json!({ "call": { "tool": "Bash", "input": { "command": PRODUCTION } }, "approved": true });
    assert_eq!(
        external.post("/answers", answer).await.ok()["decision"],
        "deny"
    );

    let hosted = ann.join(json!({})).await;
    for by in ["user", "model"] {
        hosted
            .invoke("release", by)
            .await
            .refused(403, "approval_required");
    }
    let approve = || async {
        vote(&bob, &open_request(&bob).await, "proceed_once")
            .await
            .ok()
    };
    let invoking = hosted.post(
        "/skills/invoke",
        json!({ "name": "release", "by": "user", "wait": true }),
    );
    tokio::join!(invoking, approve()).0.ok();
    assert_eq!(hosted.decide("make").await, "allow");

    let made = skillgate.setup.path("workspace/prod");
    let (ran, _) = tokio::join!(
        hosted.post("/shell", json!({ "command": "touch prod" })),
        async {
            open_request(&bob).await;
            assert!(!made.exists());
            approve().await
        }
    );
    ran.ok();
    assert!(made.exists());
}

#[tokio::test]
async fn a_time_out_is_a_deny_that_names_the_group_and_the_failed_webhook() {
    let receiver = Receiver::start(usize::MAX).await;
    let skillgate = start(
        &format!("approval_timeout: 3s\n{}{POLICIES}", receiver.config()),
        Shape::OneProcess,
    );
    let waiting = tokio::task::spawn_blocking(move || anns_hook(&skillgate, PRODUCTION));
    let (decision, text) = waiting.await.unwrap();
    assert_eq!(decision, "deny");
    assert!(
        text.contains("`on-call`") && text.contains("503") && !text.contains(&receiver.url),
        "{text}"
    );
}

#[tokio::test]
async fn an_agent_that_posts_its_own_hook_waits_too() {
    let skillgate = start(POLICIES, Shape::OneProcess);
    let event = json!({ "hook_event_name": "PreToolUse", "session_id": "one", "cwd": "/ws/app",
        "permission_mode": "bypassPermissions", "tool_name": "Bash", "tool_input": { "command": PRODUCTION } });
    let [ci, bob] = ["ci", "bob"].map(|name| person(&skillgate, name));
    let (answer, _) = tokio::join!(ci.post("/hooks/claude-code", event), async {
        vote(&bob, &open_request(&bob).await, "cancel").await.ok()
    });
    assert_eq!(crate::hooks::decision(&answer.ok()), "deny");
}

async fn waits_for_a_second_person(kind: Kind, name: &str) {
    let receiver = Receiver::start(0).await;
    let setup = Setup::default().config(&config(&(receiver.config() + POLICIES), ""));
    clone_payments(&setup);
    setup.trust_in_claude_code();
    let skillgate = setup.start(Shape::OneProcess);
    let mut init = skillgate.setup.command(&[
        "init",
        name,
        "--url",
        &skillgate.gateway.url,
        "--token",
        "ann",
    ]);
    assert!(
        init.current_dir(skillgate.setup.path("workspace"))
            .output()
            .unwrap()
            .status
            .success()
    );
    let [ann, bob] = ["ann", "bob"].map(|name| person(&skillgate, name));
    let mut agent = RealAgent::start(kind, &skillgate.setup).await;
    for (number, file, option) in [(1, "prod-a", "proceed_once"), (2, "prod-b", "cancel")] {
        let made = skillgate.setup.path("workspace").join(file);
        let line = format!("touch {file}");
        tokio::join!(agent.run(&line, Choice::Approve), async {
            let request = receiver.message(number).await["request"].clone();
            vote(&ann, &request, "proceed_once")
                .await
                .refused(403, "forbidden");
            // Longer than a hook otherwise waits for a gateway.
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
            assert!(!made.exists());
            vote(&bob, &request, option).await.ok();
        });
        assert_eq!(made.exists(), option == "proceed_once");
    }
    agent.end().await;
    let outcome = &records(&skillgate.admin, "decision=allow&text=prod-a").await[0];
    assert_eq!(
        [
            &outcome["subject"],
            &outcome["approver"],
            &outcome["remote"],
            &outcome["agent"]
        ],
        ["ann", "bob", PAY, name]
    );
    assert_eq!(
        records(&skillgate.admin, "decision=ask&text=prod-a")
            .await
            .len(),
        1
    );
}

#[tokio::test]
async fn claude_code_waits_for_a_second_person() {
    waits_for_a_second_person(Kind::Claude, "claude-code").await;
}

#[tokio::test]
async fn qwen_code_waits_for_a_second_person() {
    waits_for_a_second_person(Kind::Qwen, "qwen-code").await;
}

#[tokio::test]
async fn a_call_with_more_actions_than_are_listed_keeps_its_approvers() {
    let skillgate = start(POLICIES, Shape::OneProcess);
    let filler: String = (0..300)
        .map(|it| format!("skillgate grant t{it}; "))
        .collect();
    let session = session_in(&person(&skillgate, "ann"), PAY).await;
    let verdict = session
        .try_command(&format!("{filler}kubectl --context $C delete pod a"))
        .await
        .ok();
    assert_eq!(verdict["approvers"][0]["policy"], "production");
}
