//! The log in PostgreSQL.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use skillgate_e2e::{Postgres, repository};

use super::*;

fn archiving(postgres: &Postgres, more: &str, shape: Shape) -> Deployment {
    let config = format!("decision_log: {{ {more} }}");
    Setup::default()
        .config(&config)
        .env("SKILLGATE_ARCHIVE", &postgres.url())
        .start(shape)
}

pub async fn until_archived(postgres: &Postgres, count: usize) {
    let has_all = || async {
        postgres.query("SELECT to_regclass('skillgate_records') IS NOT NULL") == "t"
            && postgres.query("SELECT count(*) FROM skillgate_records") == count.to_string()
    };
    eventually("the archive has every record", has_all).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_answer_is_archived_once_though_postgres_and_the_archivers_are_killed() {
    let mut postgres = Postgres::start();
    let mut skillgate = archiving(&postgres, "max_entries: 100", Shape::Split);
    let session = session_in(&skillgate.admin, PAY).await;
    let is_over = Arc::new(AtomicBool::new(false));
    let check = async |session: Session, is_over: Arc<AtomicBool>| {
        let mut answered = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            let reply = session.try_command("ls").await;
            answered.extend(reply.body["decisionId"].as_str().map(str::to_owned));
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
        answered
    };
    let load = [(); 4].map(|()| tokio::spawn(check(session.clone(), is_over.clone())));
    let pause = || tokio::time::sleep(Duration::from_millis(700 + fastrand::u64(..600)));
    for round in 0..4 {
        pause().await;
        skillgate.policies[round % 2].restart();
        pause().await;
        postgres.kill();
        pause().await;
        assert_eq!(
            session.decide("ls").await,
            "allow",
            "checks do not wait for the archive"
        );
        skillgate.policies[1 - round % 2].restart();
        postgres.restart();
    }
    is_over.store(true, Ordering::Relaxed);
    let answered = futures::future::try_join_all(load).await.unwrap().concat();

    let redis = skillgate.redis.as_ref().unwrap();
    let logged: usize = redis.query(&["XLEN", "sg1:{default}:decisions"]);
    until_archived(&postgres, logged).await;
    redis.query::<()>(&["DEL", "sg1:{default}:decisions"]);
    let archived = records(&skillgate.admin, "").await;
    let ids: BTreeSet<_> = archived
        .iter()
        .map(|it| it["decisionId"].as_str().unwrap())
        .collect();
    println!("{} answers, {} records", answered.len(), archived.len());
    assert!(answered.len() > 200 && answered.iter().all(|id| ids.contains(id.as_str())));
    assert_eq!([ids.len(), archived.len()], [logged; 2]);
    assert_eq!(
        skillgate.admin.get("/decisions?limit=1").await.ok()["completeSince"],
        Value::Null
    );
}

#[tokio::test]
async fn while_it_is_away_listings_say_so_and_the_lag_grows() {
    let mut postgres = Postgres::start();
    postgres.kill();
    let skillgate = archiving(&postgres, "", Shape::OneProcess);
    assert_eq!(
        session_in(&skillgate.admin, PAY).await.decide("ls").await,
        "allow"
    );
    let refusal = skillgate
        .admin
        .get("/decisions")
        .await
        .refused(503, "unavailable");
    assert!(
        refusal.contains("archive") && !refusal.contains("127.0.0.1"),
        "{refusal}"
    );
    let lag = || async {
        let metrics = skillgate
            .admin
            .request(reqwest::Method::GET, "/metrics")
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        let line = metrics
            .lines()
            .find(|line| line.starts_with("skillgate_archive_lag_seconds"))?;
        line.rsplit(' ').next()?.parse::<f64>().ok()
    };
    eventually("the lag shows", || async { lag().await > Some(1.5) }).await;
    postgres.restart();
    until_archived(&postgres, 1).await;
    eventually("the lag is gone", || async { lag().await < Some(1.0) }).await;
}

#[tokio::test]
async fn old_records_are_deleted_and_a_listing_says_so() {
    let postgres = Postgres::start();
    let skillgate = archiving(&postgres, "max_age: 5s", Shape::OneProcess);
    session_in(&skillgate.admin, PAY).await.decide("ls").await;
    until_archived(&postgres, 1).await;
    until_archived(&postgres, 0).await;
    assert!(skillgate.admin.get("/decisions").await.ok()["completeSince"].is_string());
}

#[tokio::test]
async fn format_1_opens_and_a_later_one_is_refused() {
    let postgres = Postgres::start();
    postgres.query(&std::fs::read_to_string(repository("e2e/tests/stored/postgres1.sql")).unwrap());
    let skillgate = archiving(&postgres, "max_age: 3650d", Shape::OneProcess);
    let all = records(&skillgate.admin, "kind=all&after=0-0").await;
    let reasons: Vec<_> = all
        .iter()
        .map(|it| it["reason"].as_str().unwrap())
        .collect();
    assert_eq!(
        reasons,
        [
            "admin changed the rules of the tenant: added deny `Bash(rm *)`",
            "`rm a` is denied by `Bash(rm *)` from the tenant"
        ]
    );
    assert_eq!(
        records(
            &skillgate.admin,
            &format!("remote={PAY}&subject=admin&decision=deny")
        )
        .await
        .len(),
        1
    );
    skillgate.setup.write("none.yaml", "permissions: {}");
    let (_, replayed) = command(
        &skillgate,
        &["replay", "--config", "none.yaml", "--since", "3000d"],
    );
    assert!(replayed.contains("deny → ask"), "{replayed}");

    postgres.query("UPDATE skillgate_format SET format = 99");
    let later = archiving(&postgres, "", Shape::OneProcess);
    later
        .admin
        .get("/decisions")
        .await
        .refused(503, "unavailable");
    eventually("the cause is logged", || async {
        later.gateway.process.output().contains("its format is 99")
    })
    .await;
}

#[test]
fn a_url_that_cannot_be_read_is_refused_and_not_shown() {
    let setup = Setup::default();
    let output = setup
        .command(&[
            "serve",
            "--port",
            "0",
            "--archive",
            "mysql://ann:hunter2@db",
        ])
        .output()
        .unwrap();
    let text = printed(&output);
    assert!(
        text.contains("postgres://USER") && !text.contains("hunter2"),
        "{text}"
    );
}
