//! Invokes, revokes and checks from many threads, and records them all.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, sleep},
    time::{Duration, Instant},
};

use serde::Deserialize;
use skillgate_e2e::PATIENCE;

use super::{
    checker::QUIET,
    history::{Action, GATEWAYS, Grant, History, Outcome, Request, Span},
    http::Connection,
};

/// Each has one writer, and the writers share sessions.
pub const SKILLS: usize = 4;
/// How many sessions a writer goes round. Most of its grants are at rest, and so certain, when a
/// fault comes.
const PLACES: usize = 4;
const PAUSE: Duration = Duration::from_millis(25);
/// A sleep that takes this much longer than it should is a stall of the machine.
const STALL: Duration = Duration::from_millis(100);
const SESSIONS_AN_ERA: u32 = 1_000_000;

pub struct Load {
    gateways: [String; GATEWAYS],
    began: Instant,
    /// The session in each place of each skill's writer.
    sessions: [[AtomicU32; PLACES]; SKILLS],
    /// Rises before and after Redis is emptied. Sessions of an earlier era may be gone.
    era: AtomicU32,
    answered: AtomicUsize,
    /// Checks go at full speed up to this many, and slowly past it.
    quota: AtomicUsize,
    health: Mutex<Health>,
    is_over: AtomicBool,
}

#[derive(Default)]
struct Health {
    /// When the latest success began, by gateway and action.
    successes: [[Duration; 3]; GATEWAYS],
    last_failure: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Verdict<'a> {
    decision: &'a str,
    decision_id: &'a str,
}

impl Verdict<'_> {
    fn read(&self) -> (u128, bool) {
        assert!(
            ["allow", "ask"].contains(&self.decision),
            "nothing is denied here"
        );
        let id = u128::from_str_radix(&self.decision_id.replace('-', ""), 16).expect("a UUID");
        (id, self.decision == "allow")
    }
}

impl Load {
    /// Keeps up the load while `conduct` runs.
    pub fn run(
        gateways: [String; GATEWAYS],
        checkers: usize,
        conduct: impl FnOnce(&Self),
    ) -> History {
        let load = &Self {
            gateways,
            began: Instant::now(),
            sessions: [(); SKILLS]
                .map(|()| std::array::from_fn(|place| AtomicU32::new(place as u32))),
            era: AtomicU32::new(0),
            answered: AtomicUsize::new(0),
            quota: AtomicUsize::new(0),
            health: Mutex::default(),
            is_over: AtomicBool::new(false),
        };
        (0..PLACES as u32)
            .for_each(|session| load.open(&mut Connection::to(&load.gateways[0]), session));
        thread::scope(|scope| {
            let writers = (0..SKILLS).map(|skill| scope.spawn(move || load.write(skill)));
            let checkers =
                (0..checkers).map(|checker| scope.spawn(move || load.check(checker % GATEWAYS)));
            let workers = writers.chain(checkers).collect::<Vec<_>>();
            let stalls = scope.spawn(|| load.note_stalls());
            let ending = Ending(&load.is_over);
            conduct(load);
            drop(ending);
            let requests = workers
                .into_iter()
                .flat_map(|worker| worker.join().unwrap())
                .collect();
            History {
                requests,
                stalls: stalls.join().unwrap(),
                ..History::default()
            }
        })
    }

    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn time(&self, work: impl FnOnce()) -> Span {
        let start = self.now();
        work();
        Span {
            start,
            end: self.now(),
        }
    }

    /// The writers leave the sessions that `empty` destroys.
    pub fn lose_sessions(&self, empty: impl FnOnce()) {
        self.era.fetch_add(1, SeqCst);
        empty();
        self.era.fetch_add(1, SeqCst);
    }

    fn may_be_lost(&self, session: u32) -> bool {
        let era = self.era.load(SeqCst);
        era % 2 == 1 || session / SESSIONS_AN_ERA < era
    }

    /// Returns once so many checks have been answered in all.
    pub fn reach(&self, checks: usize) {
        self.quota.store(checks, SeqCst);
        while self.answered.load(SeqCst) < checks {
            let before = self.answered.load(SeqCst);
            assert!(
                wait_until(|| self.answered.load(SeqCst) > before),
                "checks are answered no longer"
            );
        }
    }

    /// Waits until every action has succeeded on every gateway since `since`, and nothing has
    /// failed lately. Whether and when that was is for the checker to say.
    pub fn await_health(&self, since: Duration) {
        wait_until(|| {
            let health = self.health.lock().unwrap();
            health
                .successes
                .as_flattened()
                .iter()
                .all(|success| *success >= since)
                && self.now() > health.last_failure + QUIET
        });
    }

    fn check(&self, gateway: usize) -> Vec<Request> {
        let mut connection = Connection::to(&self.gateways[gateway]);
        let mut requests = Vec::new();
        while !self.is_over.load(SeqCst) {
            let skill = fastrand::usize(..SKILLS);
            let session = self.sessions[skill][fastrand::usize(..PLACES)].load(SeqCst);
            let request = self.send(
                &mut connection,
                gateway,
                Action::Check,
                Grant {
                    session,
                    skill: skill as u8,
                },
            );
            requests.push(request);
            if !request.succeeded() || self.answered.fetch_add(1, SeqCst) >= self.quota.load(SeqCst)
            {
                sleep(PAUSE);
            }
        }
        requests
    }

    /// A write that failed could land after its opposite, and would excuse any answer. So it is
    /// repeated until it is acknowledged, which makes the grant certain again, and the place is
    /// then given to a new session.
    fn write(&self, skill: usize) -> Vec<Request> {
        let gateway = skill % GATEWAYS;
        let mut connection = Connection::to(&self.gateways[gateway]);
        let mut requests = Vec::new();
        let mut is_granted = [false; PLACES];
        let mut is_spent = [false; PLACES];
        let mut next_session = PLACES as u32;
        for place in (0..PLACES)
            .cycle()
            .take_while(|_| !self.is_over.load(SeqCst))
        {
            let is_lost = self.may_be_lost(self.sessions[skill][place].load(SeqCst));
            if std::mem::take(&mut is_spent[place]) || is_lost {
                next_session = next_session.max(self.era.load(SeqCst) * SESSIONS_AN_ERA);
                self.open(&mut connection, next_session);
                if self.is_over.load(SeqCst) {
                    break;
                }
                self.sessions[skill][place].store(next_session, SeqCst);
                is_granted[place] = false;
                next_session += 1;
            }
            let grant = Grant {
                session: self.sessions[skill][place].load(SeqCst),
                skill: skill as u8,
            };
            let action = if is_granted[place] {
                Action::Revoke
            } else {
                Action::Invoke
            };
            is_granted[place] ^= true;
            loop {
                let request = self.send(&mut connection, gateway, action, grant);
                requests.push(request);
                sleep(PAUSE);
                if request.succeeded()
                    || self.is_over.load(SeqCst)
                    || self.may_be_lost(grant.session)
                {
                    break;
                }
                is_spent[place] = true;
            }
        }
        requests
    }

    /// Another writer may have opened it already.
    fn open(&self, connection: &mut Connection, session: u32) {
        let body = format!(r#"{{"sessionId":"s{session}","external":true,"cwd":"/work"}}"#);
        let mut reply = None;
        let is_open = wait_until(|| {
            self.is_over.load(SeqCst)
                || matches!(
                    reply.insert(connection.send("POST", "/session", &body)),
                    Ok((200 | 201 | 409, _))
                )
        });
        assert!(is_open, "cannot open a session: {reply:?}");
    }

    fn send(
        &self,
        connection: &mut Connection,
        gateway: usize,
        action: Action,
        grant: Grant,
    ) -> Request {
        let Grant { session, skill } = grant;
        let (method, path, body) = match action {
            Action::Invoke => (
                "POST",
                "skills/invoke".to_owned(),
                format!(r#"{{"name":"job{skill}","by":"user"}}"#),
            ),
            Action::Revoke => ("DELETE", format!("grants?skill=job{skill}"), String::new()),
            Action::Check => (
                "POST",
                "check".to_owned(),
                format!(r#"{{"tool":"Bash","input":{{"command":"job{skill}"}}}}"#),
            ),
        };
        let start = self.now();
        let reply = connection.send(method, &format!("/session/s{session}/{path}"), &body);
        let span = Span {
            start,
            end: self.now(),
        };
        let outcome = match reply {
            Ok((200, body)) if action == Action::Check => {
                let (decision_id, allowed) = serde_json::from_str::<Verdict<'_>>(&body)
                    .expect("a verdict")
                    .read();
                Outcome::Answered {
                    allowed,
                    decision_id,
                }
            }
            Ok((200 | 204, _)) => Outcome::Acknowledged,
            Ok((503 | 504, _)) | Err(_) => Outcome::Failed,
            Ok((404, _)) if self.may_be_lost(session) => Outcome::Failed,
            Ok((status, _)) => Outcome::Unexpected(status),
        };
        let request = Request {
            action,
            grant,
            gateway,
            span,
            outcome,
        };
        let mut health = self.health.lock().unwrap();
        if request.succeeded() {
            let latest = &mut health.successes[gateway][action as usize];
            *latest = start.max(*latest);
        } else {
            health.last_failure = span.end;
        }
        request
    }

    fn note_stalls(&self) -> Vec<Span> {
        let mut stalls = Vec::new();
        while !self.is_over.load(SeqCst) {
            let due = self.now() + PAUSE;
            sleep(PAUSE);
            stalls.extend(
                Some(Span {
                    start: due,
                    end: self.now().max(due),
                })
                .filter(|late| late.length() > STALL),
            );
        }
        stalls
    }
}

/// Stops the workers even if the conductor panics.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

pub fn wait_until(mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        sleep(PAUSE);
    }
    true
}

/// The whole decision log, as an admin reads it.
pub fn read_log(gateway: &str) -> HashMap<u128, bool> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page<'a> {
        #[serde(borrow)]
        decisions: Vec<Verdict<'a>>,
        next_cursor: Option<String>,
    }
    let mut connection = Connection::to(gateway);
    let mut log = HashMap::new();
    let mut cursor = Some(String::new());
    while let Some(after) = cursor {
        let path = format!("/decisions?limit=1000&cursor={after}");
        let mut reply = None;
        wait_until(|| {
            matches!(
                reply.insert(connection.send("GET", &path, "")),
                Ok((200, _))
            )
        });
        let (_, body) = reply.unwrap().expect("a page of the log");
        let page: Page<'_> =
            serde_json::from_str(&body).unwrap_or_else(|error| panic!("{error}: {body:.300}"));
        log.extend(page.decisions.iter().map(Verdict::read));
        cursor = page.next_cursor;
    }
    log
}
