//! The deployment that a fault run harms: two gateways, two policy replicas, a skill service and
//! Redis with a replica and a sentinel; or one process on SQLite.

use std::{collections::HashMap, thread::sleep, time::Duration};

use skillgate_e2e::{Process, RedisServer, RedisSetup, Service, Setup, Shape};

use super::{
    checker::LONGEST_REQUEST,
    history::{Fault, GATEWAYS, Harm, Part, Span},
    http::Connection,
    load::{Load, SKILLS, read_log, wait_until},
};

/// Longer than a request may take, so that waiting for the thaw is no way to pass.
const FREEZE: Duration = LONGEST_REQUEST.saturating_add(Duration::from_millis(500));
const DEATH: Duration = Duration::from_millis(700);
/// A master may answer this long before its replica has the record.
const REPLICATION_LAG: Duration = Duration::from_secs(1);

pub struct System {
    /// What the log held before Redis was emptied.
    pub log: HashMap<u128, bool>,
    pub unlogged: Vec<Span>,
    gateways: Vec<Service>,
    skills: Vec<Service>,
    policies: Vec<Service>,
    /// The master, and then its replica.
    redis: Vec<RedisServer>,
    sentinels: Vec<RedisServer>,
    setup: Setup,
}

impl System {
    pub fn start(shape: Shape) -> Self {
        let setup = Setup::default()
            .config("skills: { folders: [./skills] }\ndecision_log: { max_entries: 1000000000 }");
        for skill in 0..SKILLS {
            let front_matter =
                format!("name: job{skill}\ndescription: A job.\nallowed-tools: Bash(job{skill})");
            setup.write(
                &format!("skills/job{skill}/SKILL.md"),
                format!("---\n{front_matter}\n---\nDo it.\n"),
            );
        }
        if shape == Shape::OneProcess {
            return Self {
                gateways: vec![setup.gateway(&["serve"])],
                skills: Vec::new(),
                policies: Vec::new(),
                redis: Vec::new(),
                sentinels: Vec::new(),
                log: HashMap::new(),
                unlogged: Vec::new(),
                setup,
            };
        }
        let durable = RedisSetup::default().with("appendfsync always");
        let master = durable.start();
        let replica = durable.replica_of(&master);
        let sentinels = RedisSetup::default().sentinels(&master, 1);
        let url = RedisServer::url_of(&sentinels);
        let setup = setup.env("SKILLGATE_REDIS_REPLICAS", "1");
        let policies =
            [(); 2].map(|()| Service::start(setup.command(&["serve", "policy", "--redis", &url])));
        let shared = [
            "--redis",
            &url,
            "--policy-url",
            &policies[0].url,
            "--policy-url",
            &policies[1].url,
        ];
        let skills = Service::start(setup.command(&[&["serve", "skills"], &shared[..]].concat()));
        let gateway = [
            &["serve", "gateway", "--skills-url", &skills.url],
            &shared[..],
        ]
        .concat();
        let gateways = [(); GATEWAYS].map(|()| setup.gateway(&gateway));
        let rules =
            Connection::to(&gateways[0].url).send("PUT", "/rules", r#"{"deny":["Bash(rm *)"]}"#);
        assert!(matches!(rules, Ok((200, _))), "{rules:?}");
        Self {
            gateways: gateways.into(),
            skills: vec![skills],
            policies: policies.into(),
            redis: vec![master, replica],
            sentinels,
            log: HashMap::new(),
            unlogged: Vec::new(),
            setup,
        }
    }

    pub fn urls(&self) -> [String; GATEWAYS] {
        std::array::from_fn(|index| self.gateways[index % self.gateways.len()].url.clone())
    }

    /// Harms a part, and after a while undoes that. Nothing else is done to help.
    pub fn suffer(&mut self, part: Part, harm: Harm, load: &Load) -> Fault {
        let span = match harm {
            Harm::Kill => self.kill(part, load),
            Harm::Freeze => self.freeze(part, load),
            Harm::Fill => self.fill(load),
            Harm::Empty => self.empty(load),
            Harm::Failover => self.fail_over(load),
        };
        Fault { part, harm, span }
    }

    fn kill(&mut self, part: Part, load: &Load) -> Span {
        let span = load.time(|| {
            self.processes(part).into_iter().for_each(Process::kill);
            sleep(DEATH);
        });
        match part {
            Part::Redis => self.redis[0].restart(),
            _ => self.services(part).iter_mut().for_each(Service::restart),
        }
        span
    }

    fn freeze(&mut self, part: Part, load: &Load) -> Span {
        let processes = self.processes(part);
        load.time(|| {
            processes.iter().for_each(|process| process.signal("STOP"));
            sleep(FREEZE);
            processes.iter().for_each(|process| process.signal("CONT"));
        })
    }

    fn fill(&self, load: &Load) -> Span {
        let limit = |bytes| self.redis[0].query::<()>(&["CONFIG", "SET", "maxmemory", bytes]);
        load.time(|| {
            limit("1");
            sleep(FREEZE);
            limit("0");
        })
    }

    fn empty(&mut self, load: &Load) -> Span {
        let unlogged = load.time(|| {
            self.log.extend(read_log(&self.gateways[0].url));
            load.lose_sessions(|| self.redis[0].query(&["FLUSHALL", "ASYNC"]));
        });
        self.unlogged.push(unlogged);
        let span = load.time(|| sleep(FREEZE));
        let url = RedisServer::url_of(&self.sentinels);
        let output = self
            .setup
            .command(&["accept-loss", "--redis", &url])
            .output()
            .unwrap();
        assert!(output.stdout.starts_with(b"default goes on"), "{output:?}");
        span
    }

    fn fail_over(&mut self, load: &Load) -> Span {
        let sentinel = &self.sentinels[0];
        let port = self.redis[1].port().to_string();
        let span = load.time(|| {
            self.redis[0].process.kill();
            wait_until(|| {
                sentinel
                    .try_query::<()>(&["SENTINEL", "FAILOVER", "main"])
                    .is_ok()
            });
            let master = || {
                sentinel.query::<(String, String)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"])
            };
            assert!(wait_until(|| master().1 == port), "no failover came");
        });
        self.redis.swap(0, 1);
        // It starts as a master, and what it takes until it is told otherwise is lost too.
        let rejoining = load.time(|| {
            self.redis[1].restart();
            self.redis[1].query::<()>(&["REPLICAOF", "127.0.0.1", &port]);
        });
        let start = span.start.saturating_sub(REPLICATION_LAG);
        self.unlogged.push(Span { start, ..rejoining });
        span
    }

    fn processes(&mut self, part: Part) -> Vec<&mut Process> {
        match part {
            Part::Redis => vec![&mut self.redis[0].process],
            _ => self
                .services(part)
                .iter_mut()
                .map(|service| &mut service.process)
                .collect(),
        }
    }

    fn services(&mut self, part: Part) -> &mut [Service] {
        match part {
            Part::OnePolicy => &mut self.policies[..1],
            Part::EveryPolicy => &mut self.policies,
            Part::Skills => &mut self.skills,
            Part::OnlyProcess => &mut self.gateways,
            Part::Gateway(index) => &mut self.gateways[index..=index],
            Part::Redis => &mut [],
        }
    }
}
