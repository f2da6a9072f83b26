//! An operator's bad days, with the commands that Compose renders.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::future::join_all;
use serde_json::json;
use skillgate_e2e::{Client, Postgres, RedisServer, Setup, Shape, eventually, repository};

use super::{
    compose::{TOKEN, container, services},
    containers::{Container, Network},
    outcome,
};
use crate::shell::run;

const SERVICES: [&str; 4] = ["redis", "policy", "skills", "gateway"];

struct Compose {
    network: Network,
    containers: Vec<Container>,
    scratch: Setup,
}

impl Compose {
    fn new(variables: &[(&str, &str)]) -> Self {
        let (services, scratch) = (
            services(&[&[("SKILLGATE_TOKEN", TOKEN)], variables].concat()),
            Setup::default(),
        );
        let containers = SERVICES
            .map(|name| container(name, &services[name], &scratch))
            .to_vec();
        Self {
            network: Network::of(&containers),
            containers,
            scratch,
        }
    }

    fn container(&self, name: &str) -> Container {
        self.containers
            .iter()
            .find(|it| it.host == name)
            .unwrap()
            .clone()
    }

    fn run(&mut self, name: &str) {
        self.network.run(&self.container(name), &self.scratch);
    }

    async fn up(&mut self) -> Client {
        for container in &self.containers {
            if !self.network.processes.contains_key(&container.host) {
                self.network.run(container, &self.scratch);
            }
        }
        for container in &self.containers {
            self.network.await_health(container, &self.scratch).await;
        }
        self.admin()
    }

    fn admin(&self) -> Client {
        Client::new(&self.network.url("gateway", 4170), Some(TOKEN))
    }

    /// As `docker compose exec`.
    fn exec(&self, name: &str, line: &str) -> std::process::Command {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        self.network
            .command(&self.container(name), &words, &self.scratch)
    }

    fn restore(&self, file: &Path) -> (bool, String) {
        let (succeeded, _, said) = outcome(
            self.exec("policy", "skillgate restore")
                .stdin(File::open(file).unwrap()),
        );
        (succeeded, said)
    }

    /// Every key but the replicas' own, with all that it holds.
    fn contents(&self) -> BTreeMap<String, Vec<Vec<u8>>> {
        let password = self.container("redis").variables["REDISCLI_AUTH"].clone();
        let url = self.network.url("redis", 6379).replace("http", "redis");
        let mut connection = redis::Client::open(url).unwrap().get_connection().unwrap();
        redis::cmd("AUTH")
            .arg(password)
            .exec(&mut connection)
            .unwrap();
        let mut ask = |words: &[&str]| {
            redis::cmd(words[0])
                .arg(&words[1..])
                .query::<redis::Value>(&mut connection)
                .unwrap()
        };
        let mut all = BTreeMap::new();
        for key in redis::from_redis_value::<Vec<String>>(ask(&["KEYS", "sg1:[{t]*"])).unwrap() {
            let value = match &*redis::from_redis_value::<String>(ask(&["TYPE", &key])).unwrap() {
                "string" => ask(&["GET", &key]),
                "hash" => ask(&["HGETALL", &key]),
                "list" => ask(&["LRANGE", &key, "0", "-1"]),
                "set" => ask(&["SMEMBERS", &key]),
                "zset" => ask(&["ZRANGE", &key, "0", "-1", "WITHSCORES"]),
                _ => ask(&["XRANGE", &key, "-", "+"]),
            };
            let items = value
                .as_sequence()
                .map_or(vec![value.clone()], <[_]>::to_vec);
            let mut items: Vec<_> = items
                .iter()
                .map(|it| format!("{it:?}").into_bytes())
                .collect();
            items.sort();
            items.push(vec![u8::from(
                ask(&["PTTL", &key]) == redis::Value::Int(-1),
            )]);
            all.insert(key, items);
        }
        all
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_restores_whole_into_an_empty_redis_and_postgresql() {
    let [old_archive, new_archive] = [(); 2].map(|()| Postgres::start());
    let mut old = Compose::new(&[("SKILLGATE_ARCHIVE", &old_archive.url())]);
    let admin = old.up().await;
    admin
        .put("/rules", json!({ "deny": ["Bash(rm *)"] }))
        .await
        .ok();
    admin
        .put("/tenants/acme", json!({ "limits": { "sessions": 3 } }))
        .await
        .ok();
    let session = admin.open(json!({})).await;
    session
        .post("/grants", json!({ "rules": ["Bash(make *)"] }))
        .await
        .ok();
    session.post("/children", json!({})).await.ok();
    session
        .post("/approval-mode", json!({ "mode": "auto-edit" }))
        .await
        .ok();
    let calls = Vec::from_iter(
        (0..700).map(|it| json!({ "tool": "Bash", "input": { "command": format!("make {it}") } })),
    );
    session
        .post("/check-batch", json!({ "calls": calls }))
        .await
        .ok();
    let rows = "SELECT count(*), md5(string_agg(r::text, '' ORDER BY millis, sequence)) FROM skillgate_records r";
    admin.get("/decisions").await.ok();
    eventually("the log is archived", async || {
        old_archive.query(rows).starts_with("70")
    })
    .await;
    let file = old.scratch.path("backup");
    let (succeeded, _, said) = outcome(
        old.exec("policy", "skillgate backup")
            .stdout(File::create(&file).unwrap()),
    );
    assert!(succeeded, "{said}");

    let mut new = Compose::new(&[("SKILLGATE_ARCHIVE", &new_archive.url())]);
    let admin = new.up().await;
    let whole = fs::read(&file).unwrap();
    let mut altered = whole.clone();
    altered[whole.len() / 4] ^= 1;
    for (name, bytes, is_untouched) in [
        ("empty", &[][..], true),
        ("cut", &whole[..whole.len() - 50], false),
        ("altered", &altered, false),
    ] {
        new.scratch.write(name, bytes);
        assert!(!new.restore(&new.scratch.path(name)).0, "{name}");
        assert_eq!(
            admin.get("/ready").await.status == 200,
            is_untouched,
            "{name}"
        );
        if !is_untouched {
            // The next try would erase it.
            admin
                .put("/rules", json!({ "deny": ["WebFetch"] }))
                .await
                .refused(503, "unavailable");
        }
    }
    let (succeeded, said) = new.restore(&file);
    assert!(succeeded, "{said}");
    assert_eq!(new.contents(), old.contents());
    assert_eq!(new_archive.query(rows), old_archive.query(rows));

    let session = new.up().await.session(&session.id);
    assert_eq!(
        [session.decide("rm a").await, session.decide("make a").await],
        ["deny", "allow"]
    );
    assert_eq!(
        admin.get("/tenants/acme").await.ok()["settings"]["limits"]["sessions"],
        3
    );
    let (succeeded, said) = new.restore(&file);
    assert!(!succeeded && said.contains("is not empty"), "{said}");
    assert_eq!(session.decide("make b").await, "allow");
}

#[tokio::test]
async fn a_restore_that_loads_nothing_fails() {
    let (redis, setup) = (RedisServer::start(), Setup::default());
    let command = |verb| setup.command(&[verb, "--redis", &RedisServer::limited(&redis.url())]);
    let file = setup.path("backup");
    assert!(outcome(command("backup").stdout(File::create(&file).unwrap())).0);
    let (succeeded, _, said) = outcome(command("restore").stdin(File::open(&file).unwrap()));
    assert!(!succeeded && said.contains("nothing was loaded"), "{said}");
}

#[tokio::test]
async fn a_backup_of_format_1_opens() {
    let (archive, redis) = (Postgres::start(), RedisServer::start());
    let setup = Setup::default()
        .config("decision_log: { max_age: 3650d }")
        .env("SKILLGATE_ARCHIVE", &archive.url());
    let backup = File::open(repository("e2e/tests/stored/backup1")).unwrap();
    let (succeeded, _, said) = outcome(
        setup
            .command(&["restore", "--redis", &RedisServer::limited(&redis.url())])
            .stdin(backup),
    );
    assert!(succeeded, "{said}");
    let skillgate = setup.start_on(Some(redis));
    assert_eq!(
        skillgate.admin.get("/rules").await.ok()["deny"],
        json!(["Bash(rm *)"])
    );
    assert_eq!(
        skillgate.admin.get("/decisions").await.ok()["decisions"][0]["call"],
        "rm a"
    );
    assert_eq!(
        skillgate.admin.get("/tenants/acme").await.ok()["state"],
        "suspended"
    );
    assert_eq!(
        skillgate.admin.get("/usage?since=2020-01-01").await.ok()["usage"][0]["checks"],
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_services_wait_for_their_stores_unless_the_password_is_wrong() {
    let mut archive = Postgres::start();
    archive.kill();
    let mut compose = Compose::new(&[("SKILLGATE_ARCHIVE", &archive.url())]);
    let mut mistaken = compose.container("skills");
    mistaken
        .variables
        .insert("SKILLGATE_REDIS_PASSWORD".into(), "wrong".into());
    mistaken.variables.extend(
        [
            ("SKILLGATE_PORT", "4182"),
            ("SKILLGATE_METRICS_PORT", "9465"),
        ]
        .map(|(name, value)| (name.into(), value.into())),
    );
    compose.network.run(&mistaken, &compose.scratch);
    let mut mistaken = compose.network.processes.remove("skills").unwrap();
    for name in ["gateway", "skills", "policy"] {
        compose.run(name);
        let said = compose
            .network
            .processes
            .get_mut(name)
            .unwrap()
            .wait_for_line("waiting for Redis");
        assert!(said.unwrap().contains("refused"), "{name}");
        let health =
            |flags| outcome(&mut compose.exec(name, &format!("skillgate health {name}{flags}"))).0;
        assert_eq!([health(" --live"), health("")], [true, false], "{name}");
    }
    assert!(
        compose
            .admin()
            .get("/ready")
            .await
            .refused(503, "unavailable")
            .contains("waiting for Redis")
    );

    let admin = compose.up().await;
    assert!(!mistaken.wait_for_exit().success());
    assert_eq!(
        admin.open(json!({})).await.decide("touch a.key").await,
        "deny"
    );
    archive.restart();
    eventually("the archive has the check", async || {
        admin.get("/decisions").await.status == 200
            && archive.query("SELECT count(*) FROM skillgate_records") == "1"
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_one_of_three_replicas_frozen_every_check_is_answered_and_recorded_once() {
    let mut compose = Compose::new(&[]);
    for host in ["policy-2", "policy-3"] {
        compose.containers.insert(
            1,
            Container {
                host: host.into(),
                ..compose.container("policy")
            },
        );
    }
    // Compose's DNS would give all three for the one name.
    let urls = "http://policy:4171,http://policy-2:4171,http://policy-3:4171";
    compose
        .containers
        .last_mut()
        .unwrap()
        .variables
        .insert("SKILLGATE_POLICY_URL".into(), urls.into());
    compose.network = Network::of(&compose.containers);
    let admin = compose.up().await;
    let session = admin.open(json!({})).await;

    let is_over = AtomicBool::new(false);
    let checking = |caller: usize| {
        let (session, is_over) = (&session, &is_over);
        async move {
            let mut answers = Vec::new();
            while !is_over.load(Ordering::Relaxed) {
                let command = format!("make {caller}-{}", answers.len());
                let verdict = session.try_command(&command).await.ok();
                answers
                    .push(json!([command, verdict["decisionId"], verdict["decision"]]).to_string());
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            answers
        }
    };
    let freezing = async {
        for (host, rules) in [
            ("policy-2", json!({ "deny": ["Bash(make *)"] })),
            ("policy", json!({})),
        ] {
            let replica = &compose.network.processes[host];
            tokio::time::sleep(Duration::from_millis(500)).await;
            replica.signal("STOP");
            tokio::time::sleep(Duration::from_secs(3)).await;
            // What it has not read yet, it would now answer otherwise.
            admin.put("/rules", rules).await.ok();
            replica.signal("CONT");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        is_over.store(true, Ordering::Relaxed);
    };
    let (answers, ()) = tokio::join!(join_all((0..8).map(checking)), freezing);

    let export = admin.get("/decisions/export").await.ok();
    let records = export.as_array().unwrap().iter();
    let records: BTreeSet<_> = records
        .map(|it| json!([it["call"], it["decisionId"], it["decision"]]).to_string())
        .collect();
    let answers = BTreeSet::from_iter(answers.concat());
    println!("{} checks", answers.len());
    assert!(answers.len() > 100);
    assert_eq!(
        Vec::from_iter(records.symmetric_difference(&answers)),
        Vec::<&String>::new()
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hosted_process_writes_its_workspace_and_finds_no_secret() {
    let mut compose = Compose::new(&[("SKILLGATE_ENABLE_SESSION_SHELL", "true")]);
    // Its address here is a loopback one, and what turns the sandbox on is an address that is not.
    let variables = &mut compose.containers.last_mut().unwrap().variables;
    assert_eq!(
        (
            &*variables["SKILLGATE_HOSTNAME"],
            variables.get("SKILLGATE_SANDBOX")
        ),
        ("0.0.0.0", None)
    );
    variables.insert("SKILLGATE_SANDBOX".into(), "on".into());
    let session = compose.up().await.join(json!({})).await;
    let ids = compose.network.processes.values().map(|it| it.id());
    let files = String::from_iter(ids.map(|id| format!(" /proc/{id}/environ /proc/{id}/cmdline")));
    let command = format!("touch written && echo wrote; env; cat{files}");
    let output = run(&session, &command).await.ok()["output"].take();
    let output = output.as_str().unwrap();
    assert!(
        output.starts_with("wrote") && output.matches("Permission denied").count() == 8,
        "{output}"
    );
    assert!(!output.contains(TOKEN), "{output}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_address_beyond_loopback_turns_the_sandbox_on() {
    for (host, is_on) in [
        ("0.0.0.0", true),
        ("::", true),
        ("gateway.example", true),
        ("localhost", false),
        ("[::1]", false),
    ] {
        let config = skillgate_config::Config::parse(
            &format!("hostname: '{host}'"),
            "skillgate.yaml".as_ref(),
        );
        assert_eq!(config.unwrap().is_sandboxed(), is_on, "{host}");
    }
    let skillgate = Setup::default()
        .args(&["--hostname", "0.0.0.0", "--enable-session-shell"])
        .start(Shape::OneProcess);
    let local = Client::new(
        &skillgate.gateway.url.replace("0.0.0.0", "127.0.0.1"),
        Some(skillgate_e2e::ADMIN_TOKEN),
    );
    let output = run(&local.join(json!({})).await, "cat /proc/$PPID/environ")
        .await
        .ok();
    assert!(
        output["output"]
            .as_str()
            .unwrap()
            .contains("Permission denied"),
        "{output}"
    );
}
