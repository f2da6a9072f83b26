//! Starts OPA or Skillgate with a workload's rules, and verifies its answers.

use std::{net::TcpStream, process::Command, time::Duration};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{ADMIN_TOKEN, PATIENCE, Process, RedisServer, Service, Setup};

use crate::{
    http,
    workload::{Call, Workload},
};

/// With many rules, the idiomatic policy would take minutes to verify more.
const OPA_CALLS: usize = 1_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    OnSqlite,
    OnRedis,
    Apart,
}

pub struct Request {
    pub token: String,
    pub path: String,
    pub body: String,
    /// The answer holds this.
    pub expected: String,
}

pub struct Contender {
    pub name: &'static str,
    pub url: String,
    pub requests: Vec<Request>,
    pub redis: Option<RedisServer>,
    servers: Vec<(&'static str, Process)>,
    pub setup: Setup,
}

impl Contender {
    /// Every session gets the first one's rules. The tuned one has its data indexed by prefix, and
    /// collects garbage less often.
    pub fn opa(workload: Workload, is_tuned: bool) -> Self {
        let mut rules = json!({});
        for rule in workload.rules_of(0) {
            let mut list = &mut rules[rule.effect][rule.tool];
            if is_tuned {
                list = &mut list[&rule.prefix];
            }
            let patterns = list.as_array().into_iter().flatten().cloned();
            *list = patterns.chain([json!(rule.pattern)]).collect();
        }
        let sessions: Value = workload
            .session_ids()
            .map(|id| (id, rules.clone()))
            .collect();
        let (name, policy, data, collection) = match is_tuned {
            false => (
                "OPA, idiomatic",
                include_str!("idiomatic.rego"),
                json!({ "sessions": sessions }),
                "100",
            ),
            true => (
                "OPA, hand-tuned",
                include_str!("tuned.rego"),
                json!({ "index": sessions }),
                "800",
            ),
        };
        let setup = Setup::default()
            .file("policy.rego", policy)
            .file("data.json", data.to_string());
        let address =
            std::net::TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
        let address = address.expect("a free port").to_string();
        let mut command = Command::new("opa");
        command.args([
            "run",
            "--server",
            "--addr",
            &address,
            "--skip-version-check",
            "--log-level",
            "error",
        ]);
        command.args([
            "--optimize-store-for-read-speed",
            "policy.rego",
            "data.json",
        ]);
        let process = Process::spawn(command.env("GOGC", collection).current_dir(setup.path("")));
        let started = std::time::Instant::now();
        while TcpStream::connect(&address).is_err() {
            assert!(started.elapsed() < PATIENCE, "OPA does not listen");
            std::thread::sleep(Duration::from_millis(20));
        }

        let request = |Call {
                           session,
                           aimed_at,
                           expected,
                       }| {
            Request {
            token: ADMIN_TOKEN.to_owned(),
            path: "/v1/data/skillgate/decision".to_owned(),
            body: json!({ "input": { "session": session, "tool": aimed_at.tool, "arg": aimed_at.argument } })
                .to_string(),
            expected: format!(r#""result":"{expected}""#),
        }
        };
        let url = format!("http://{address}");
        let requests = workload
            .calls()
            .into_iter()
            .take(OPA_CALLS)
            .map(request)
            .collect();
        Self {
            name,
            url,
            requests,
            redis: None,
            servers: vec![("opa", process)],
            setup,
        }
        .verified()
    }

    /// With no sessions yet. `config` is its configuration file.
    pub fn skillgate(shape: Shape, config: &str) -> Self {
        Self::skillgate_in(Setup::default().config(config), shape)
    }

    pub fn skillgate_in(setup: Setup, shape: Shape) -> Self {
        let redis = (shape != Shape::OnSqlite).then(RedisServer::start);
        let store = redis
            .as_ref()
            .map(|redis| format!("--redis={}", redis.url()))
            .unwrap_or_default();
        let mut servers = Vec::new();
        let (name, gateway) = match shape {
            Shape::OnSqlite => ("Skillgate, on SQLite", setup.gateway(&["serve"])),
            Shape::OnRedis => ("Skillgate, on Redis", setup.gateway(&["serve", &store])),
            Shape::Apart => {
                let policy = Service::start(setup.command(&["serve", "policy", &store]));
                let to_policy = format!("--policy-url={}", policy.url);
                let skills =
                    Service::start(setup.command(&["serve", "skills", &store, &to_policy]));
                let gateway = setup.gateway(&[
                    "serve",
                    "gateway",
                    &store,
                    &to_policy,
                    "--skills-url",
                    &skills.url,
                ]);
                servers.extend([("policy", policy.process), ("skills", skills.process)]);
                ("Skillgate, services apart", gateway)
            }
        };
        servers.insert(
            0,
            (
                if shape == Shape::Apart {
                    "gateway"
                } else {
                    "skillgate"
                },
                gateway.process,
            ),
        );
        Self {
            name,
            url: gateway.url,
            requests: Vec::new(),
            redis,
            servers,
            setup,
        }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Opens the workload's sessions, each with its rules.
    pub fn with_rules(self, workload: Workload) -> Self {
        self.with_sessions(workload, |_| ADMIN_TOKEN, open)
    }

    /// The same, with each session in a tenant of its own. The configuration must have [`tenants`].
    pub fn with_tenants(self, workload: Workload) -> Self {
        self.with_sessions(workload, |id| id, open)
    }

    /// The same, with the sessions' files on the gateway.
    pub fn with_hosted_sessions(self, workload: Workload) -> Self {
        let open_hosted = |connection: &mut http::Connection, id: &str, rules: &Value| {
            connection.post(
                "/session",
                &json!({ "sessionId": id, "allowReads": false, "rules": rules }),
            );
        };
        self.with_sessions(workload, |_| ADMIN_TOKEN, open_hosted)
    }

    /// The same, with the rules as grants. There must be only allow rules.
    pub fn with_grants(self, workload: Workload) -> Self {
        let open_and_grant = |connection: &mut http::Connection, id: &str, rules: &Value| {
            open(connection, id, &json!({}));
            connection.post(
                &format!("/session/{id}/grants"),
                &json!({ "rules": rules["allow"] }),
            );
        };
        self.with_sessions(workload, |_| ADMIN_TOKEN, open_and_grant)
    }

    /// Every process that serves, by name.
    pub fn processes(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let redis = self.redis.iter().map(|redis| ("redis", redis.process.id()));
        self.servers
            .iter()
            .map(|(name, process)| (*name, process.id()))
            .chain(redis)
    }

    pub fn verified(self) -> Self {
        http::in_parallel(&self.url, 16, &self.requests, |connection, request| {
            request.verify(connection)
        });
        self
    }

    fn with_sessions(
        self,
        workload: Workload,
        token_of: fn(&str) -> &str,
        open: fn(&mut http::Connection, &str, &Value),
    ) -> Self {
        let sessions: Vec<_> = workload.session_ids().enumerate().collect();
        http::in_parallel(&self.url, 16, &sessions, |connection, (number, id)| {
            token_of(id).clone_into(&mut connection.token);
            open(connection, id, &workload.lists_of(*number));
        });
        let request = |Call {
                           session,
                           aimed_at,
                           expected,
                       }| Request {
            token: token_of(&session).to_owned(),
            path: format!("/session/{session}/check"),
            body: aimed_at.call().to_string(),
            expected: format!(r#"{{"decision":"{expected}""#),
        };
        Self {
            requests: workload.calls().into_iter().map(request).collect(),
            ..self
        }
        .verified()
    }
}

impl Request {
    pub fn verify(&self, connection: &mut http::Connection) {
        connection.token.clone_from(&self.token);
        let answer = connection.send("POST", &self.path, &self.body);
        assert!(
            answer.contains(&self.expected),
            "{} got {answer}, not {}",
            self.body,
            self.expected
        );
    }
}

/// A configuration with a tenant for each session. The session's id is its name, and its token too.
pub fn tenants(workload: Workload) -> String {
    let tenant = |id: String| {
        let token = json!({ "subject": "harness", "role": "user", "sha256": hex::encode(Sha256::digest(&id)) });
        (id, json!({ "tokens": [token] }))
    };
    format!(
        "sandbox: off\ntenants: {}\n",
        workload.session_ids().map(tenant).collect::<Value>()
    )
}

/// Reads are not free here, so that a call which matches no rule asks, as it does in OPA.
pub fn open(connection: &mut http::Connection, id: &str, rules: &Value) {
    let session = json!({ "sessionId": id, "external": true, "cwd": "/srv/app", "allowReads": false, "rules": rules });
    connection.post("/session", &session);
}
