//! Replicas that come and go: behind a host name, by restarts, and by freezing.

use std::{
    collections::BTreeMap,
    io,
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use futures::future::join_all;
use serde_json::json;
use skillgate_e2e::{Process, Service, Setup, Shape, eventually};
use skillgate_proto::policy::v1::{
    GetRulesRequest, PutRulesRequest, Rules, tenant_service_server::TenantService,
};
use skillgate_transport::{Dialer, Replicas, ServiceToken};
use skillgate_wire::Fault;
use tonic::Request;

use crate::{grpc::admin, main_job::example};

/// What the name `policy.test` stands for, as the last bytes of 127.0.0.x. With none, the look-up
/// fails.
#[derive(Clone, Default)]
struct Name(Arc<Mutex<Vec<u8>>>);

impl Name {
    fn set(&self, hosts: &[u8]) {
        *self.0.lock().unwrap() = hosts.to_vec();
    }

    fn replicas(&self, port: &str) -> Replicas {
        let name = self.clone();
        let dialer =
            Dialer::new(ServiceToken::default(), None).with_resolver(Arc::new(move |host| {
                assert_eq!(host, "policy.test");
                let found: Vec<_> = name
                    .0
                    .lock()
                    .unwrap()
                    .iter()
                    .map(|&last| IpAddr::from([127, 0, 0, last]))
                    .collect();
                Box::pin(async move {
                    if found.is_empty() {
                        Err(io::Error::other("no such name"))
                    } else {
                        Ok(found)
                    }
                })
            }));
        Replicas::dial("policy", &[format!("http://policy.test:{port}")], &dialer).unwrap()
    }
}

/// A replica with a store of its own, whose one rule says where it listens.
async fn marked_replica(setup: &Setup, host: u8, port: &str) -> Process {
    let hostname = format!("127.0.0.{host}");
    let mut process = Process::spawn(&mut setup.command(&[
        "serve",
        "policy",
        "--hostname",
        &hostname,
        "--data",
        &hostname,
        "--port",
        port,
    ]));
    let url = process.wait_for_line("listening on ").unwrap();
    let rules = Some(Rules {
        deny: vec![format!("Bash({host})")],
        ..Default::default()
    });
    let marking = Request::new(PutRulesRequest {
        caller: admin(),
        rules,
        ..Default::default()
    });
    Replicas::dial(
        "policy",
        &[url],
        &Dialer::new(ServiceToken::default(), None),
    )
    .unwrap()
    .put_rules(marking)
    .await
    .unwrap();
    process
}

async fn who_answers(replicas: &Replicas) -> Result<u8, Fault> {
    let rules = replicas
        .get_rules(Request::new(GetRulesRequest {
            caller: admin(),
            configured: false,
        }))
        .await?
        .into_inner()
        .rules;
    Ok(rules.unwrap().deny[0]
        .trim_matches(|letter: char| !letter.is_ascii_digit())
        .parse()
        .unwrap())
}

/// How many of twelve calls each replica gets. None may fail.
async fn shares(replicas: &Replicas) -> Vec<(u8, usize)> {
    let mut shares = BTreeMap::new();
    for _ in 0..12 {
        *shares
            .entry(who_answers(replicas).await.unwrap())
            .or_default() += 1;
    }
    shares.into_iter().collect()
}

#[tokio::test]
async fn load_follows_the_addresses_of_a_name() {
    // Holding the port on 127.0.0.1 keeps other tests from being given it.
    let reserved = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let setup = Setup::default();
    let port = reserved.local_addr().unwrap().port().to_string();
    let name = Name::default();
    let mut processes = join_all([2, 3, 4].map(|host| marked_replica(&setup, host, &port))).await;
    let replicas = name.replicas(&port);
    let unknown = who_answers(&replicas).await.unwrap_err().message;
    assert!(
        unknown.contains("policy.test") && unknown.contains("no such name"),
        "{unknown}"
    );

    name.set(&[2, 3, 3]);
    assert_eq!(shares(&replicas).await, [(2, 6), (3, 6)]);
    name.set(&[2, 3, 4]);
    eventually("the newcomer has its share", || async {
        shares(&replicas).await == [(2, 4), (3, 4), (4, 4)]
    })
    .await;
    processes[0].kill();
    eventually("the rest share evenly", || async {
        shares(&replicas).await == [(3, 6), (4, 6)]
    })
    .await;
    name.set(&[3]);
    eventually("the unlisted get nothing", || async {
        shares(&replicas).await == [(3, 12)]
    })
    .await;

    name.set(&[4]);
    processes[1].kill();
    assert_eq!(
        shares(&replicas).await,
        [(4, 12)],
        "a failure has the name looked up at once"
    );
    name.set(&[]);
    processes[2].kill();
    let outage = who_answers(&replicas).await.unwrap_err().message;
    assert!(
        outage.contains("127.0.0.4"),
        "a failed look-up keeps the addresses: {outage}"
    );
}

#[tokio::test]
async fn the_system_resolves_a_name() {
    let setup = Setup::default();
    let policy = Service::start(setup.command(&["serve", "policy"]));
    let url = policy.url.replace("127.0.0.1", "localhost");
    Replicas::dial(
        "policy",
        &[url],
        &Dialer::new(ServiceToken::default(), None),
    )
    .unwrap()
    .ready()
    .await
    .unwrap();
}

#[tokio::test]
async fn a_patient_call_does_not_wait_for_each_frozen_replica() {
    let setup = Setup::default();
    let policies = ["a", "b", "c"]
        .map(|data| Service::start(setup.command(&["serve", "policy", "--data", data])));
    let urls: Vec<_> = policies.iter().map(|policy| policy.url.clone()).collect();
    let replicas =
        Replicas::dial("policy", &urls, &Dialer::new(ServiceToken::default(), None)).unwrap();
    policies
        .iter()
        .for_each(|policy| policy.process.signal("STOP"));
    // Failed pings, one replica after another, would end in another error after eight seconds.
    let fault = who_answers(&replicas).await.unwrap_err();
    assert!(
        fault.message.contains("gave no answer") && !fault.message.contains("10000 ms"),
        "{fault}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn restarting_the_policy_replicas_in_turn_fails_no_check() {
    let mut skillgate = example().start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    session.invoke("grant-touch", "user").await.ok();
    let checks = Arc::new(AtomicUsize::new(0));
    let is_over = Arc::new(AtomicBool::new(false));
    let callers = [(); 8].map(|()| {
        let session = session.clone();
        let checks = checks.clone();
        let is_over = is_over.clone();
        tokio::spawn(async move {
            while !is_over.load(Ordering::Relaxed) {
                assert_eq!(session.decide("touch a").await, "allow");
                checks.fetch_add(1, Ordering::Relaxed);
            }
        })
    });
    for replica in [0, 1, 0, 1] {
        let goal = checks.load(Ordering::Relaxed) + 100;
        let has_failed = || callers.iter().any(|caller| caller.is_finished());
        eventually("the load goes on", || async {
            checks.load(Ordering::Relaxed) >= goal || has_failed()
        })
        .await;
        let policy = &mut skillgate.policies[replica];
        policy.process.signal("TERM");
        assert!(policy.process.wait_for_exit().success());
        policy.restart();
    }
    is_over.store(true, Ordering::Relaxed);
    join_all(callers).await.into_iter().for_each(Result::unwrap);
}
