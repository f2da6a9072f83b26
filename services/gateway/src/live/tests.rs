//! Approvals and events on the real services in memory, with a paused clock.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use serde_json::json;
use skillgate_api::{
    ApprovalRequest, Outcome, PROCEED_ALWAYS, PROCEED_ONCE, REJECT,
    events::{Cancellation, EventData},
};
use skillgate_config::{Config, LiveConfig};
use skillgate_core::{Core, Services, Sharing};
use skillgate_policy::Policy;
use skillgate_proto::{
    common::v1::Caller,
    policy::v1::{Call, Decision, Session, Verdict, Workspace},
    stored::Project,
};
use skillgate_runner::{Host, LocalRunner};
use skillgate_skills::Skills;
use skillgate_store::Backend;
use skillgate_wire::{PolicyApi, Role, convert::new_call};
use tokio_util::sync::CancellationToken;

use super::{
    Address, Live,
    events::{Reading, Subscription},
    leases::Processes,
    sessions::CLIENT_CLOSE,
    store::SessionKey,
};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
};

struct NoProcesses;

#[async_trait::async_trait]
impl Processes for NoProcesses {
    fn has_agent(&self, _: &SessionKey) -> bool {
        false
    }

    async fn halt(&self, _: &SessionKey) {}
}

fn party(subject: &str, role: Role) -> Authenticated {
    let caller = Caller {
        tenant: "default".to_owned(),
        subject: subject.to_owned(),
        role: role.into(),
        ..Caller::default()
    };
    Authenticated::forwarded(Some(caller)).unwrap()
}

fn uncovered_call() -> Call {
    new_call("Bash", &json!({ "command": "touch a" }))
}

struct Fixture {
    live: Live,
    session: Session,
}

impl Fixture {
    async fn new() -> Self {
        let config = LiveConfig::from(Arc::new(
            Config::parse("approval_timeout: 10m", "/skillgate.yaml".as_ref()).unwrap(),
        ));
        let backend = Backend::in_memory().unwrap();
        let policy = PolicyApi::new(Arc::new(Policy::new(
            config.clone(),
            &backend,
            CancellationToken::new(),
        )));
        let skills = Arc::new(Skills::new(config.clone(), None, &backend, policy.clone()));
        let host = Host {
            address: ([127, 0, 0, 1], 0).into(),
            workspace: "/".into(),
            home: None,
        };
        let runner = LocalRunner::new(&config, host, Default::default).unwrap();
        let core = Core::new(
            config,
            Arc::new(Services { policy, skills }),
            runner,
            "http://127.0.0.1:4170".to_owned(),
            None,
        );
        let workspace = (
            Workspace {
                root: "/ws".to_owned(),
                ..Workspace::default()
            },
            Project::default(),
        );
        let opened = core
            .open_session(
                &party("ann", Role::User),
                workspace,
                Sharing::Own,
                Default::default(),
            )
            .await;
        Self {
            live: Live::new(&Arc::new(core), &backend, Arc::new(NoProcesses), None),
            session: opened.unwrap().session.unwrap(),
        }
    }

    async fn events(&self, reading: Reading) -> Subscription {
        self.live
            .readers
            .subscribe("default", &self.session, reading)
            .await
            .unwrap()
    }

    /// Checks a command that no rule covers, and runs `meanwhile` once it waits for a person.
    async fn ask(&self, meanwhile: impl AsyncFnOnce(ApprovalRequest)) -> Verdict {
        let mut events = self.events(Reading::default()).await;
        let agent = party("ann", Role::Agent);
        let cancel = CancellationToken::new();
        let waiting = self.live.approvals.check_and_wait(
            &agent,
            &self.session.id,
            uncovered_call(),
            Default::default(),
            &cancel,
        );
        let answering = async {
            match events.next().await.unwrap().event.data {
                EventData::PermissionRequest(request) => meanwhile(request).await,
                other => panic!("{other:?}"),
            }
        };
        tokio::join!(waiting, answering).0.unwrap()
    }

    async fn vote(
        &self,
        who: &Authenticated,
        request: &ApprovalRequest,
        option: &str,
    ) -> Result<()> {
        let outcome = Outcome::Selected {
            option_id: option.to_owned(),
        };
        self.live
            .approvals
            .vote(who, None, &request.request_id, outcome, None)
            .await
            .map(drop)
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_vote_wins_and_only_always_grants() {
    for (option, now, later) in [
        (PROCEED_ONCE, Decision::Allow, Decision::Ask),
        (PROCEED_ALWAYS, Decision::Allow, Decision::Allow),
        (REJECT, Decision::Deny, Decision::Ask),
    ] {
        let fixture = Fixture::new().await;
        let ann = party("ann", Role::User);
        let verdict = fixture
            .ask(async |request| {
                fixture.vote(&ann, &request, option).await.unwrap();
                let late = fixture.vote(&ann, &request, PROCEED_ALWAYS).await;
                assert!(matches!(late, Err(Error::NoOpenRequest(_))));
            })
            .await;
        assert_eq!(
            (verdict.decision(), &*verdict.approver),
            (now, "ann"),
            "{option}"
        );
        let again = fixture
            .live
            .core
            .check(&ann, &fixture.session.id, uncovered_call())
            .await;
        assert_eq!(again.unwrap().decision(), later, "{option}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_vote_of_its_owner_a_request_times_out() {
    let fixture = Fixture::new().await;
    let began = tokio::time::Instant::now();
    let verdict = fixture
        .ask(async |request| {
            for who in [party("ann", Role::Agent), party("bob", Role::User)] {
                fixture
                    .vote(&who, &request, PROCEED_ONCE)
                    .await
                    .unwrap_err();
            }
        })
        .await;
    assert_eq!(
        (verdict.decision(), &*verdict.reason),
        (Decision::Deny, "nobody answered within 10m")
    );
    assert_eq!(began.elapsed(), Duration::from_secs(600));
}

#[tokio::test(start_paused = true)]
async fn closing_the_session_denies_its_waiting_call() {
    let fixture = Fixture::new().await;
    let ann = party("ann", Role::User);
    let closing = async |_| {
        fixture
            .live
            .close(&ann, &fixture.session.id, CLIENT_CLOSE)
            .await
            .unwrap()
    };
    assert_eq!(fixture.ask(closing).await.decision(), Decision::Deny);
    let open = fixture.live.approvals.open_ids(&ann, None).await;
    assert!(open.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_reader_is_evicted_past_its_own_limit_only_if_it_is_slow() {
    for (pause, expected) in [(1, "prompt_cancelled"), (3, "client_evicted")] {
        let fixture = Fixture::new().await;
        let events = &fixture.live.events;
        let address = Address::of(&fixture.session);
        let mut reader = fixture
            .events(Reading {
                max_behind: Some(16),
                ..Reading::default()
            })
            .await;
        for _ in 0..17 {
            let event = EventData::PromptCancelled(Cancellation {
                session_id: String::new(),
            });
            let published = events.publish("default", &address, event.into());
            published.await.unwrap();
        }
        tokio::time::sleep(Duration::from_secs(pause)).await;
        assert_eq!(reader.next().await.unwrap().event.data.kind(), expected);
        let mut replay = fixture.events(Some(0).into()).await;
        assert_eq!(replay.next().await.unwrap().id, Some(1));
    }
}
