//! Listings and summaries, which are the same from SQLite, from Redis and from the archive.

use skillgate_e2e::Postgres;

use super::*;

const RULES: &str = "permissions: { deny: ['Bash(rm *)'] }
policies: [{ name: trial, shadow: true, when: { groups: payments }, permissions: { deny: ['Bash(pytest b*)'] } }]";

async fn counts_the_whole_filtered_log(skillgate: &Deployment, settle: impl AsyncFn(usize)) {
    let [ann, bob] = ["ann", "bob"].map(|name| person(skillgate, name));
    let [pay, site] = [
        session_in(&ann, PAY).await,
        session_in(&bob, "github.com/acme/my_site").await,
    ];
    let many = Value::from_iter(
        (0..1_000)
            .map(|number| json!({ "tool": "Read", "input": { "file_path": format!("{number}") } })),
    );
    for _ in 0..11 {
        pay.post("/check-batch", json!({ "calls": many }))
            .await
            .ok();
    }
    for line in ["pytest a.py", "pytest b.py", "rm a"] {
        pay.decide(line).await;
    }
    let call = json!({ "tool": "Bash", "input": { "command": "pytest c.py" }, "wait": true });
    tokio::join!(site.post("/check", call), async {
        vote(&bob, &open_request(&bob).await, "proceed_once")
            .await
            .ok()
    });
    settle(11_006).await;
    // With an archive, this one is still in the store alone.
    site.decide("make").await;

    let summary = async |client: &Client, query: &str| {
        client
            .get(&format!("/decisions/summary?{query}"))
            .await
            .ok()
    };
    let whole = summary(&skillgate.admin, "").await;
    assert_eq!(
        whole["frequentAsks"][0],
        json!({ "kind": "Bash(pytest *)", "count": 3 })
    );
    let periods = whole["overTime"].as_array().unwrap().iter();
    assert_eq!(
        periods.map(|it| it["allow"].as_u64().unwrap()).sum::<u64>(),
        11_000
    );
    let short_id = format!("sessionId={}", &site.id[..8]);
    for (client, query, [allow, ask, deny], listed) in [
        (&skillgate.admin, "", [11_000, 4, 1], 11_006),
        (&skillgate.admin, &short_id, [0, 2, 0], 3),
        (
            &skillgate.admin,
            "remote=github.com/acme/my_*",
            [0, 2, 0],
            3,
        ),
        (
            &skillgate.admin,
            "remote=github.com/acme/m__*",
            [0, 0, 0],
            0,
        ),
        (
            &skillgate.admin,
            "subject=ann&tool=BASH&door=rest",
            [0, 2, 1],
            3,
        ),
        (&skillgate.admin, "text=PYTEST&decision=ask", [0, 3, 0], 3),
        (&skillgate.admin, "shadow=true", [0, 1, 0], 1),
        (&skillgate.admin, "until=2020-01-01T00:00:00Z", [0, 0, 0], 0),
        (&skillgate.admin, "subject=%27%20OR%201=1%00", [0, 0, 0], 0),
        (&bob, "", [0, 2, 0], 3),
        (&bob, "subject=ann", [0, 0, 0], 0),
    ] {
        assert_eq!(
            summary(client, query).await["totals"],
            json!({ "allow": allow, "ask": ask, "deny": deny }),
            "{query}"
        );
        let mut newest_first = records(client, query).await;
        assert_eq!(newest_first.len(), listed, "{query}");
        newest_first.reverse();
        assert!(
            newest_first == records(client, &format!("{query}&after=0-0")).await,
            "{query}"
        );
    }
    assert_eq!(records(&bob, "kind=vote").await.len(), 1);
    skillgate
        .admin
        .get("/decisions/summary?interval=week")
        .await
        .refused(400, "invalid_request");
}

#[tokio::test]
async fn from_sqlite() {
    counts_the_whole_filtered_log(&start(RULES, Shape::OneProcess), async |_| {}).await;
}

#[tokio::test]
async fn from_redis() {
    counts_the_whole_filtered_log(&start(RULES, Shape::Split), async |_| {}).await;
}

#[tokio::test]
async fn from_the_archive() {
    let postgres = Postgres::start();
    let skillgate = start(
        &format!("{RULES}\ndecision_log: {{ archive: '{}' }}", postgres.url()),
        Shape::Split,
    );
    counts_the_whole_filtered_log(&skillgate, async |count| {
        archive::until_archived(&postgres, count).await;
        skillgate.redis.as_ref().unwrap().query::<()>(&[
            "DEL",
            "sg1:{default}:decisions",
            "sg1:{default}:changes",
        ]);
    })
    .await;
}
