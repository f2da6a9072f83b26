//! The operator's API on tenants, and their usage.

use std::fs;

use serde_json::{Value, json};
use skillgate_e2e::{
    Chat, Client, GitServer, Issuer, MessagesModel, Postgres, Setup, Shape, eventually,
    in_both_shapes, repository, scripted_agent,
};

use super::{SKILL, hosting, restart, sh, source, token, traces};
use crate::agent_processes::ends;

in_both_shapes!(
    a_tenant_is_created_limited_and_suspended,
    usage_is_counted_by_tenant_and_outlasts_a_restart
);

fn with_agent(server: &GitServer) -> Setup {
    hosting(server, json!({})).args(&["--agent", &scripted_agent()])
}

async fn is_served(client: &Client) -> bool {
    client.get("/me").await.status == 200
}

async fn a_tenant_is_created_limited_and_suspended(shape: Shape) {
    let server = GitServer::start().await;
    let skillgate = with_agent(&server).start(shape);
    let (operator, (_replica, other)) = (&skillgate.admin, skillgate.another_gateway());
    for (name, settings, words) in [
        ("default", json!({}), "operator's own"),
        ("beta", json!({ "limits": { "sesions": 1 } }), "`sessions`"),
        ("beta", json!({ "limits": { "sessions": 0 } }), "from 1"),
        ("beta", json!({ "sources": ["git@example.com:a"] }), "SSH"),
        ("beta", json!({ "tokens": [token("acme")] }), "one identity"),
        (
            "beta",
            json!({ "tokens": [{ "subject": "a", "role": "user", "sha256": token("")["sha256"] }] }),
            "empty token",
        ),
    ] {
        assert!(
            operator
                .put(&format!("/tenants/{name}"), settings)
                .await
                .refused(400, "invalid_request")
                .contains(words)
        );
    }
    operator
        .get("/tenants/beta")
        .await
        .refused(404, "tenant_not_found");
    let settings = json!({ "tokens": [token("beta")], "limits": { "sessions": 1 } });
    operator.put("/tenants/beta", settings).await.ok();
    let beta = other.with_token(Some("beta"));
    eventually("the other gateway has it", || is_served(&beta)).await;
    let mut chat = Chat::open(&beta, json!({})).await;
    let agent = chat.say("REPORT").await.report();
    assert_eq!(
        beta.post("/session", json!({ "external": true }))
            .await
            .body["scope"],
        "sessions"
    );

    // Each keeps what the other has set.
    for change in [json!({ "suspended": true }), json!({ "sources": null })] {
        let tenant = operator.put("/tenants/beta", change).await.ok();
        assert_eq!(
            (&tenant["state"], &tenant["settings"]["limits"]["sessions"]),
            (&json!("suspended"), &json!(1))
        );
    }
    let verdict = chat.try_command("ls").await.ok();
    assert!(
        verdict["decision"] == "deny" && verdict["reason"].as_str().unwrap().contains("suspended")
    );
    assert!(
        beta.get("/rules")
            .await
            .refused(403, "forbidden")
            .contains("suspended")
    );
    ends(&agent).await;

    operator
        .put("/tenants/beta", json!({ "suspended": false }))
        .await
        .ok();
    let mut chat = Chat::resume(beta.session(&chat.id)).await;
    assert_eq!(chat.say("SAY back").await.said(), "back\n");
    let listed = operator.get("/tenants").await.ok()["tenants"].take();
    let row = |it: &Value| json!([it["name"], it["state"], it["configured"]]);
    assert_eq!(
        json!(Vec::from_iter(listed.as_array().unwrap().iter().map(row))),
        json!([
            ["acme", "active", true],
            ["beta", "active", false],
            ["default", "active", true]
        ])
    );
    assert!(
        operator
            .delete("/tenants/acme")
            .await
            .refused(400, "invalid_request")
            .contains("configuration")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn unknown_tenants_can_be_refused_and_a_deleted_one_always_is() {
    let issuer = Issuer::start().await;
    for refuses in [false, true] {
        let config = issuer.config("")
            + if refuses {
                "\nunknown_tenants: Refuse\n"
            } else {
                ""
            };
        let skillgate = Setup::default().config(&config).start(Shape::OneProcess);
        let typo = skillgate
            .admin
            .with_token(Some(&issuer.token("amce", "ann", "admin")));
        assert_eq!(is_served(&typo).await, !refuses);
        if refuses {
            skillgate.admin.put("/tenants/amce", json!({})).await.ok();
        }
        typo.put("/rules", json!({ "allow": ["Bash"] })).await.ok();
        skillgate.admin.delete("/tenants/amce").await.ok();
        assert!(
            typo.get("/me")
                .await
                .refused(401, "unauthorized")
                .contains("deleted")
        );
        skillgate.admin.put("/tenants/amce", json!({})).await.ok();
        assert_eq!(
            typo.open(json!({ "external": true, "cwd": "/a" }))
                .await
                .decide("make")
                .await,
            "ask"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_deletion_nothing_of_the_tenant_is_left_and_all_of_the_others_is() {
    const NAME: &str = "doomed-corp";
    let server = GitServer::start().await;
    let url = server.commit("acme/app", &[(".qwen/skills/build/SKILL.md", SKILL)]);
    for in_pods in [false, true] {
        let archive = Postgres::start();
        let setup = with_agent(&server).env("SKILLGATE_ARCHIVE", &archive.url());
        let skillgate = if in_pods { setup.in_pods() } else { setup }.start(Shape::Split);
        let (operator, (_replica, other)) = (&skillgate.admin, skillgate.another_gateway());
        let settings = json!({ "tokens": [token(NAME)], "sources": [url] });
        operator
            .put(&format!("/tenants/{NAME}"), settings.clone())
            .await
            .ok();
        let mut work = Vec::new();
        for name in [NAME, "acme"] {
            let tenant = other.with_token(Some(name));
            eventually("it is served", || is_served(&tenant)).await;
            tenant
                .put("/rules", json!({ "deny": ["Bash(rm *)"] }))
                .await
                .ok();
            tenant
                .put(
                    "/skills/build",
                    json!({ "content": str::from_utf8(SKILL).unwrap() }),
                )
                .await
                .ok();
            sh(&tenant.join(json!({})).await, &format!("touch of-{name}")).await;
            let mut chat = Chat::open(&tenant, source(&url)).await;
            let agent = chat
                .say(&format!("SHELL touch of-{name} ~/of-{name}\nREPORT"))
                .await
                .report();
            chat.send(&crate::relay::bash("make")).await;
            chat.read_through("permission_request").await;
            work.push((chat, agent));
        }
        let archived = |name| {
            archive.query(&format!(
            "SELECT count(*) FROM (SELECT tenant FROM skillgate_records UNION ALL SELECT tenant FROM skillgate_tenants) t WHERE tenant = '{name}'"
        ))
        };
        operator.get("/decisions").await.ok();
        eventually("its log is archived", async || archived(NAME) != "0").await;

        operator.delete(&format!("/tenants/{NAME}")).await.ok();
        ends(&work[0].1).await;
        // Longer than any service waits before it writes again in the background.
        tokio::time::sleep(std::time::Duration::from_secs(7)).await;
        let redis = skillgate.redis.as_ref().unwrap();
        assert_eq!(
            redis.query::<Vec<String>>(&["KEYS", &format!("*{NAME}*")]),
            [""; 0]
        );
        for shared in redis.query::<Vec<String>>(&["KEYS", "sg1:[^{]*"]) {
            assert!(
                !format!("{:?}", redis.query::<redis::Value>(&["HGETALL", &shared])).contains(NAME),
                "{shared}"
            );
        }
        assert_eq!(
            (archived(NAME), traces(&skillgate.setup.path(""), NAME)),
            ("0".into(), String::new())
        );
        if let Some(pods) = &skillgate.setup.pods {
            let left = [
                pods.list("pods").await,
                pods.list("persistentvolumeclaims").await,
            ]
            .concat();
            assert!(left.len() == 4 && !json!(left).to_string().contains(NAME));
            assert_eq!(traces(&pods.volumes(), NAME), "");
        }
        operator
            .delete(&format!("/tenants/{NAME}"))
            .await
            .refused(404, "tenant_not_found");

        let (chat, agent) = &work[1];
        assert!(archived("acme") != "0" && fs::exists(format!("/proc/{}", agent["pid"])).unwrap());
        assert_eq!(chat.decide("rm a").await, "deny");
        operator
            .put(&format!("/tenants/{NAME}"), settings)
            .await
            .ok();
        let anew = operator
            .with_token(Some(NAME))
            .open(json!({ "external": true, "cwd": "/a" }))
            .await;
        for _ in &skillgate.policies {
            assert_eq!(anew.decide("rm a").await, "ask");
        }
    }
}

async fn usage_is_counted_by_tenant_and_outlasts_a_restart(shape: Shape) {
    let server = GitServer::start().await;
    let mut skillgate = with_agent(&server).start(shape);
    let acme = super::acme(&skillgate);
    let session = acme.join(json!({})).await;
    session.decide("make").await;
    let call = json!({ "tool": "WebSearch" });
    session
        .post("/check-batch", json!({ "calls": [call, call] }))
        .await
        .ok();
    session.post("/explain", call).await.ok();
    sh(&session, "sleep 0.5").await;
    let turn = Chat::follow(session)
        .await
        .say(&crate::relay::bash("ls"))
        .await;
    assert_eq!(turn.asked(), 0);
    skillgate.admin.open(json!({})).await.decide("make").await;
    restart(&mut skillgate).await;

    let all = skillgate.admin.get("/usage").await.ok()["usage"].take();
    let row = |it: &Value| {
        json!([
            it["tenant"],
            it["turns"],
            it["checks"],
            it["processSeconds"].as_f64().unwrap() >= 0.5
        ])
    };
    assert_eq!(
        json!(Vec::from_iter(all.as_array().unwrap().iter().map(row))),
        json!([["acme", 1, 4, true], ["default", 0, 1, false]])
    );
    let day = all[0]["day"].as_str().unwrap();
    assert_eq!(
        acme.get(&format!("/usage?since={day}&until={day}"))
            .await
            .ok()["usage"],
        json!([all[0]])
    );
    assert_eq!(
        acme.get("/usage?until=2020-01-01").await.ok()["usage"],
        json!([])
    );
    acme.get("/usage?tenant=default")
        .await
        .refused(403, "forbidden");
    for days in ["since=yesterday", "since=2026-02-01&until=2026-01-01"] {
        acme.get(&format!("/usage?{days}"))
            .await
            .refused(400, "invalid_request");
    }
    skillgate
        .admin
        .get("/usage?tenant=acmee")
        .await
        .refused(404, "tenant_not_found");
}

#[tokio::test(flavor = "multi_thread")]
async fn claudes_adapter_reports_its_tokens_too() {
    let model = MessagesModel::start().await;
    let agent = repository("e2e/node/node_modules/.bin/claude-agent-acp");
    let setup = Setup::default().args(&["--agent", &format!("'{}'", agent.display())]);
    let skillgate = model
        .claude_code_env()
        .into_iter()
        .fold(setup, |setup, (name, value)| setup.env(name, value))
        .start(Shape::OneProcess);
    let mut chat = Chat::open(&skillgate.admin, json!({})).await;
    for script in [crate::relay::bash("ls"), "hello".to_owned()] {
        assert_eq!(chat.say(&script).await.asked(), 0);
    }
    // The model reports one token each way for each of its three answers.
    let day = skillgate.admin.get("/usage").await.ok()["usage"][0].take();
    assert_eq!(
        json!([day["turns"], day["inputTokens"], day["outputTokens"]]),
        json!([2, 3, 3])
    );
}
