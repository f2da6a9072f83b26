//! What Redis asks of its clients: a script declares its keys, and a user needs only its ACL.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use reqwest::Method;
use serde_json::json;
use skillgate_e2e::{Reply, Shape, eventually};

use crate::{approvals::waiting, shell::run, tenant_limits::start};

#[tokio::test]
async fn scripts_touch_only_the_keys_that_they_declare_and_the_acl_refuses_nothing() {
    let limits = json!({ "stored_mib": 1, "sessions": 3 });
    let (skillgate, acme) = start(Shape::Split, limits, json!({ "session_ttl": "20s" }));
    let redis = skillgate.redis.as_ref().unwrap();
    let mut monitor = TcpStream::connect(("127.0.0.1", redis.port())).unwrap();
    monitor.write_all(b"MONITOR\r\n").unwrap();

    let manifest =
        "---\nname: kept\ndescription: A skill.\nallowed-tools: Bash(make)\n---\nWork.\n";
    Reply::to(acme.request(Method::PUT, "/skills/kept").body(manifest))
        .await
        .ok();
    acme.put("/rules", json!({ "deny": ["Bash(rm *)"] }))
        .await
        .ok();
    let project = json!([{ "path": ".qwen/skills/kept/SKILL.md", "content": manifest }]);
    let external = acme
        .open(json!({ "external": true, "projectSkills": project }))
        .await;
    let session = acme.join(json!({})).await;
    assert_eq!(acme.join(json!({})).await.id, session.id);
    let mut events = session.watch(None).await;
    session.post("/children", json!({})).await.ok();
    assert_eq!(session.post("/children", json!({})).await.status, 429);
    session.invoke("kept", "user").await.ok();
    let asked = waiting(&session, "deploy");
    let request = events.next("permission_request").await["requestId"].take();
    let vote = json!({ "outcome": { "outcome": "selected", "optionId": "proceed_once" } });
    acme.post(&format!("/permission/{}", request.as_str().unwrap()), vote)
        .await
        .ok();
    asked.await.unwrap().ok();
    run(&session, "yes | head -c 400000").await.ok();
    for path in [
        "/sessions",
        "/decisions?kind=all",
        "/decisions?after=0-0",
        "/ready",
    ] {
        acme.get(path).await.ok();
    }
    external.decide("make").await;
    session.delete("").await.ok();
    acme.delete("/skills/kept").await.ok();
    let subscribers = || {
        redis
            .query::<(String, u32)>(&["PUBSUB", "NUMSUB", "sg1:wake-ups"])
            .1
    };
    eventually("the gateway has subscribed", || async {
        subscribers() == 1
    })
    .await;
    redis.query::<()>(&["ECHO", "the end"]);

    let (mut declared, mut kinds) = (Vec::new(), BTreeSet::new());
    let lines = BufReader::new(monitor).lines().map(Result::unwrap);
    for line in lines.take_while(|line| !line.contains("the end")) {
        let Some((from, command)) = line.split_once("] \"") else {
            continue;
        };
        let words: Vec<_> = command[..command.len() - 1].split("\" \"").collect();
        match words[..] {
            ["EVAL" | "EVALSHA", _, count, ..] => {
                declared = words[3..][..count.parse().unwrap()]
                    .iter()
                    .map(|key| key.to_string())
                    .collect();
            }
            [name, key, ..] if from.ends_with("lua") && name != "PUBLISH" => {
                assert!(declared.iter().any(|it| it == key), "{line:.200}");
                kinds.extend(key.split(':').nth(2).map(str::to_owned));
            }
            _ => {}
        }
    }
    for kind in [
        "approval",
        "attach",
        "changes",
        "clients",
        "events",
        "family",
        "lease",
        "project-skills",
        "skills",
    ] {
        assert!(kinds.contains(kind), "no script touched `{kind}`");
    }
    // Redis 7.2 and later list the client's greeting, whose refusal is harmless.
    let refusals: Vec<redis::Value> = redis.query(&["ACL", "LOG"]);
    assert!(
        refusals
            .iter()
            .all(|entry| format!("{entry:?}").contains("setinfo")),
        "{refusals:?}"
    );
}
