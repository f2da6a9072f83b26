//! The deployment that a fault run harms: two gateways, two policy replicas, a skill service and
//! Redis; or one process on SQLite.

use std::{thread::sleep, time::Duration};

use skillgate_e2e::{Process, RedisServer, RedisSetup, Service, Setup, Shape};

use super::{
    checker::LONGEST_REQUEST,
    history::{Fault, GATEWAYS, Harm, Part, Span},
    load::{Load, SKILLS},
};

/// Longer than a request may take, so that waiting for the thaw is no way to pass.
const FREEZE: Duration = LONGEST_REQUEST.saturating_add(Duration::from_millis(500));
const DEATH: Duration = Duration::from_millis(700);

pub struct System {
    gateways: Vec<Service>,
    skills: Vec<Service>,
    policies: Vec<Service>,
    redis: Option<RedisServer>,
    _setup: Setup,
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
                redis: None,
                _setup: setup,
            };
        }
        let redis = RedisSetup::default().with("appendfsync always").start();
        let url = redis.url();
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
        Self {
            gateways: gateways.into(),
            skills: vec![skills],
            policies: policies.into(),
            redis: Some(redis),
            _setup: setup,
        }
    }

    pub fn urls(&self) -> [String; GATEWAYS] {
        std::array::from_fn(|index| self.gateways[index % self.gateways.len()].url.clone())
    }

    /// Harms a part, and after a while thaws it or starts it again. Nothing else is done to help.
    pub fn suffer(&mut self, part: Part, harm: Harm, load: &Load) -> Fault {
        let start = load.now();
        for process in self.processes(part) {
            match harm {
                Harm::Kill => process.kill(),
                Harm::Freeze => process.signal("STOP"),
            }
        }
        sleep(if harm == Harm::Kill { DEATH } else { FREEZE });
        if harm == Harm::Freeze {
            self.processes(part)
                .into_iter()
                .for_each(|process| process.signal("CONT"));
        }
        let span = Span {
            start,
            end: load.now(),
        };
        match (harm, part) {
            (Harm::Freeze, _) => {}
            (Harm::Kill, Part::Redis) => self.redis.as_mut().unwrap().restart(),
            (Harm::Kill, _) => self.services(part).iter_mut().for_each(Service::restart),
        }
        Fault { part, harm, span }
    }

    fn processes(&mut self, part: Part) -> Vec<&mut Process> {
        match part {
            Part::Redis => vec![&mut self.redis.as_mut().unwrap().process],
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
