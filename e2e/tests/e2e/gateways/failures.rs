//! A holder that is killed, frozen, cut off or told to stop.

use serde_json::json;
use skillgate_e2e::{Setup, eventually};

use super::{Pair, admin, is_active, prompt, send};
use crate::{agent_processes::ends, relay::bash, shell::run};

const SHORT_LEASE: &str = "hosting: { lease: 4s }";

#[tokio::test]
async fn when_the_holder_dies_its_clients_are_told_and_the_grants_remain() {
    let mut pair = Pair::start(Setup::default().config(SHORT_LEASE));
    let (on_a, mut on_b, report) = pair.session_held_by_a().await;
    on_a.post("/grants", json!({ "rules": ["Bash(make)"] }))
        .await
        .ok();
    let prompts = [
        send(&on_a, &bash("mkdir x")).await,
        send(&on_a, "SAY queued").await,
    ];
    on_b.read_through("permission_request").await;
    let caller = on_b.clone();
    let command = tokio::spawn(async move { run(&caller, "echo started; sleep 600").await });
    while on_b
        .read_through("session_update")
        .await
        .updates("shell_output")
        .is_empty()
    {}

    pair.a.process.kill();
    command.await.unwrap().refused(503, "unavailable");
    let first = on_b.finish("cancel").await;
    let second = on_b.finish("cancel").await;
    for (turn, id) in [&first, &second].into_iter().zip(&prompts) {
        turn.failed("gateway_lost");
        assert_eq!(&turn.end()["promptId"], id);
    }
    assert_eq!(first.all("permission_resolved")[0]["reason"], "shutdown");
    assert_eq!(first.all("user_shell_result")[0]["aborted"], true);
    assert!(!is_active(&on_b).await);
    assert_eq!(
        admin(&pair.b).get("/approvals").await.ok()["approvals"],
        json!([])
    );
    ends(&report).await;

    let afresh = on_b.say(&bash("make")).await;
    assert_eq!((afresh.asked(), afresh.said().as_str()), (0, "allowed\n"));
}

#[tokio::test]
async fn a_prompt_does_not_wait_out_a_dead_holders_lease() {
    let mut pair = Pair::start(Setup::default().config("hosting: { lease: 10m }"));
    let (on_a, mut on_b, report) = pair.session_held_by_a().await;
    let lost = send(&on_a, "HANG").await;
    pair.a.process.kill();
    on_b.send("REPORT").await;
    let ended = on_b.finish("cancel").await;
    ended.failed("gateway_lost");
    assert_eq!(ended.end()["promptId"], lost);
    assert_ne!(on_b.finish("cancel").await.report()["pid"], report["pid"]);
}

#[tokio::test]
async fn a_frozen_holder_loses_the_session_and_stops_its_agent_when_it_wakes() {
    let pair = Pair::start(Setup::default().config(SHORT_LEASE));
    let (on_a, mut on_b, old) = pair.session_held_by_a().await;
    send(&on_a, "SAY busy\nWAIT").await;
    on_b.hear("busy").await;
    pair.a.process.signal("STOP");
    on_b.post("/cancel", json!({}))
        .await
        .refused(503, "unavailable");
    on_b.finish("cancel").await.failed("gateway_lost");
    let new = on_b.say("REPORT").await.report();

    pair.a.process.signal("CONT");
    ends(&old).await;
    let id = send(&on_a, "REPORT").await;
    let turn = on_b.finish("cancel").await;
    assert_eq!(
        (&turn.end()["promptId"], &turn.report()["pid"]),
        (&id, &new["pid"]),
        "the old turn has one end"
    );
}

#[tokio::test]
async fn a_holder_that_is_cut_off_from_redis_stops_its_processes() {
    let pair = Pair::start(Setup::default().config(SHORT_LEASE));
    let (on_a, mut on_b, report) = pair.session_held_by_a().await;
    send(&on_a, "SAY busy\nHANG").await;
    on_b.hear("busy").await;
    let command = tokio::spawn(async move { run(&on_a, "echo started; sleep 600").await });
    on_b.read_through("session_update").await;

    pair.redis.process.signal("STOP");
    ends(&report).await;
    assert_eq!(command.await.unwrap().ok()["aborted"], true);
    pair.redis.process.signal("CONT");
    on_b.finish("cancel").await.failed("gateway_lost");
}

#[tokio::test]
async fn sigterm_lets_a_turn_finish_and_releases_every_lease() {
    let mut pair =
        Pair::start(Setup::default().config("hosting: { lease: 10m, drain_timeout: 10m }"));
    let (_, mut idle, idle_agent) = pair.session_held_by_a().await;
    let (on_a, mut on_b) = pair.session().await;
    send(&on_a, &bash("mkdir x")).await;
    let request = on_b.read_through("permission_request").await.end()["requestId"]
        .as_str()
        .unwrap()
        .to_owned();

    pair.a.process.signal("TERM");
    eventually("A is not ready", || async {
        admin(&pair.a).get("/ready").await.status == 503
    })
    .await;
    ends(&idle_agent).await;
    assert_eq!(idle.say("SAY moved").await.said(), "moved\n");
    for session in [&on_a, &on_b] {
        assert!(
            session
                .post("/prompt", prompt("a"))
                .await
                .refused(503, "unavailable")
                .contains("shutting down")
        );
    }
    assert_eq!(on_a.decide("mkdir x").await, "ask");
    let vote = json!({ "outcome": { "outcome": "selected", "optionId": "proceed_once" } });
    on_a.post(&format!("/permission/{request}"), vote)
        .await
        .ok();
    let turn = on_b.finish("cancel").await;
    assert_eq!(
        (turn.said().as_str(), &turn.end()["stopReason"]),
        ("allowed\n", &json!("end_turn"))
    );

    assert!(pair.a.process.wait_for_exit().success());
    assert_eq!(pair.leases(), 1, "only B's is left");
}

#[tokio::test]
async fn a_turn_that_outlasts_the_drain_is_ended() {
    let mut pair =
        Pair::start(Setup::default().config("hosting: { lease: 10m, drain_timeout: 200ms }"));
    let (on_a, mut on_b, report) = pair.session_held_by_a().await;
    send(&on_a, "SAY busy\nHANG").await;
    on_b.hear("busy").await;
    pair.a.process.signal("TERM");
    on_b.finish("cancel").await.failed("gateway_lost");
    assert!(pair.a.process.wait_for_exit().success());
    ends(&report).await;
    assert_eq!(on_b.say("SAY moved").await.said(), "moved\n");
}
