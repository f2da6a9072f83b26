//! The contract that both of the gateway's stores keep.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use skillgate_e2e::{Host, PATIENCE, Storage, eventually, on_every_storage};
use skillgate_gateway::store::{LeaseStore, PAGE_BYTES, PAGE_EVENTS, Retention, SessionKey, open};
use skillgate_store::Lifetime;
use tokio::time::timeout;

on_every_storage!(
    racing_events_get_one_order,
    a_ring_is_bounded_in_count_and_bytes,
    a_sealed_ring_takes_nothing_and_then_goes,
    the_client_seen_longest_ago_is_forgotten,
    a_roster_keeps_its_limit_under_races,
    one_of_racing_answers_wins,
    everything_expires,
    a_conversation_is_kept_with_its_ring,
    a_listener_hears_another_gateway,
);

pub const HOUR: Duration = Duration::from_secs(3600);
pub const AMPLE: Retention = Retention {
    session: Lifetime(HOUR),
    events: 1000,
    event_bytes: 1 << 20,
    clients: 3,
    lease: HOUR,
    linger: HOUR,
};
const BRIEF: Duration = Duration::from_secs(2);

/// Two gateways' views of one store.
pub async fn stores(storage: Storage, retention: Retention) -> ([Arc<dyn LeaseStore>; 2], Host) {
    let (backends, servers) = storage.start().await;
    let [one, other] = backends.map(|backend| open(&backend, retention));
    // On SQLite there is only one gateway.
    (
        [
            one.clone(),
            if storage == Storage::Sqlite {
                one
            } else {
                other
            },
        ],
        servers,
    )
}

pub fn key(tenant: &str, instance: &str) -> SessionKey {
    SessionKey {
        tenant: tenant.into(),
        instance: instance.into(),
    }
}

async fn racing_events_get_one_order(storage: Storage) {
    let (stores, _server) = stores(storage, AMPLE).await;
    let session = key("acme", "i");
    assert_eq!(stores[0].read(&session, 0).await.unwrap(), None);
    let texts: Vec<_> = (0..300).map(|n| format!("é{n}")).collect();
    let ids = join_all(
        texts
            .iter()
            .zip(stores.iter().cycle())
            .map(|(text, store)| store.append(&session, text)),
    )
    .await;

    let mut page = stores[0].read(&session, 0).await.unwrap().unwrap();
    assert_eq!(
        (page.head.first, page.head.last, page.events.len()),
        (1, 300, PAGE_EVENTS)
    );
    page.events.extend(
        stores[1]
            .read(&session, PAGE_EVENTS as u64)
            .await
            .unwrap()
            .unwrap()
            .events,
    );
    for (id, text) in ids.into_iter().zip(&texts) {
        assert_eq!(&page.events[id.unwrap().unwrap() as usize - 1], text);
    }
    assert_eq!(stores[1].head(&session).await.unwrap(), page.head);
    assert!(
        stores[0]
            .read(&session, u64::MAX)
            .await
            .unwrap()
            .unwrap()
            .events
            .is_empty()
    );
    for other in [key("acme", "j"), key("other", "i")] {
        let head = stores[0].head(&other).await.unwrap();
        assert_eq!((head.first, head.last), (1, 0));
        assert_ne!(head.epoch, page.head.epoch);
    }
}

async fn a_ring_is_bounded_in_count_and_bytes(storage: Storage) {
    let ([store, _], _server) = stores(storage, Retention { events: 5, ..AMPLE }).await;
    let session = key("acme", "i");
    let extent = async |count, bytes| {
        for _ in 0..count {
            store.append(&session, &"x".repeat(bytes)).await.unwrap();
        }
        let page = store.read(&session, 0).await.unwrap().unwrap();
        (page.head.first, page.head.last, page.events.len())
    };
    assert_eq!(extent(8, 1).await, (4, 8, 5));
    assert_eq!(extent(5, PAGE_BYTES / 2).await, (9, 13, 2));
    assert_eq!(extent(4, 400 << 10).await, (16, 17, 1));
    assert_eq!(extent(1, 2 << 20).await, (18, 18, 1));
    assert_eq!(extent(2, 1).await, (19, 20, 2));
}

async fn a_sealed_ring_takes_nothing_and_then_goes(storage: Storage) {
    let ([store, other], host) = stores(
        storage,
        Retention {
            linger: BRIEF,
            ..AMPLE
        },
    )
    .await;
    let session = key("a", "i");
    store.append(&session, "last").await.unwrap();
    store.bind(&session, "client").await.unwrap();
    store.seal(&session, "first").await.unwrap();
    other.seal(&session, "second").await.unwrap();
    assert_eq!(other.append(&session, "late").await.unwrap(), None);
    assert_eq!(
        other.head(&session).await.unwrap().sealed.as_deref(),
        Some("first")
    );
    assert_eq!(
        other.read(&session, 0).await.unwrap().unwrap().events,
        ["last"]
    );
    assert!(!other.touch(&session, "client").await.unwrap());

    store.seal(&key("a", "never used"), "first").await.unwrap();
    eventually("the ring goes", || async {
        store.read(&session, 0).await.unwrap().is_none()
    })
    .await;
    assert!(
        host.servers
            .iter()
            .all(|server| server.query::<Vec<String>>(&["KEYS", "*"]).is_empty())
    );
}

async fn the_client_seen_longest_ago_is_forgotten(storage: Storage) {
    let ([store, other], _server) = stores(storage, AMPLE).await;
    let session = key("acme", "i");
    for client in ["a", "b", "c"] {
        store.bind(&session, client).await.unwrap();
    }
    assert!(other.touch(&session, "a").await.unwrap());
    assert!(!other.touch(&key("other", "i"), "a").await.unwrap());
    store.bind(&session, "d").await.unwrap();
    assert!(!other.touch(&session, "b").await.unwrap());
    assert_eq!(other.count_clients(&session).await.unwrap(), 3);
    assert!(other.unbind(&session, "a").await.unwrap());
    assert!(!store.unbind(&session, "a").await.unwrap());
    assert_eq!(store.count_clients(&session).await.unwrap(), 2);
}

async fn a_roster_keeps_its_limit_under_races(storage: Storage) {
    let (stores, _server) = stores(storage, AMPLE).await;
    let names: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    let joins = names
        .iter()
        .zip(stores.iter().cycle())
        .map(|(name, store)| store.join("acme", "r", name, 4));
    assert_eq!(
        join_all(joins)
            .await
            .into_iter()
            .filter(|joined| *joined.as_ref().unwrap())
            .count(),
        4
    );
    let members = stores[0].members("acme", "r").await.unwrap();
    assert_eq!(members.len(), 4);
    assert!(
        stores[1].join("acme", "r", &members[0], 4).await.unwrap(),
        "a member renews on a full roster"
    );
    stores[0].leave("acme", "r", &members[0]).await.unwrap();
    assert!(stores[1].join("acme", "r", "new", 4).await.unwrap());
    assert!(stores[0].members("other", "r").await.unwrap().is_empty());
}

async fn one_of_racing_answers_wins(storage: Storage) {
    let (stores, _server) = stores(storage, AMPLE).await;
    assert!(
        !stores[0]
            .answer_approval("acme", "r", "early")
            .await
            .unwrap()
    );
    stores[0].open_approval("acme", "r", "open").await.unwrap();
    assert!(
        !stores[1]
            .answer_approval("other", "r", "foreign")
            .await
            .unwrap()
    );
    assert!(stores[1].keep_approval("acme", "r").await.unwrap());

    let answers: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    let votes = answers
        .iter()
        .zip(stores.iter().cycle())
        .map(|(body, store)| store.answer_approval("acme", "r", body));
    let outcomes = join_all(votes).await;
    let winners: Vec<_> = answers
        .iter()
        .zip(outcomes)
        .filter(|(_, won)| *won.as_ref().unwrap())
        .collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(
        stores[0].approval("acme", "r").await.unwrap().as_ref(),
        Some(winners[0].0)
    );
    assert!(!stores[0].keep_approval("acme", "r").await.unwrap());
}

async fn everything_expires(storage: Storage) {
    let retention = Retention {
        session: Lifetime(BRIEF),
        lease: BRIEF,
        linger: BRIEF,
        ..AMPLE
    };
    let ([store, _], host) = stores(storage, retention).await;
    let session = key("acme", "i");
    let epoch = store.head(&session).await.unwrap().epoch;
    for name in ["kept", "left", "answered"] {
        store.open_approval("acme", name, "open").await.unwrap();
        store.join("acme", "r", name, 9).await.unwrap();
    }
    store
        .answer_approval("acme", "answered", "yes")
        .await
        .unwrap();
    store.bind(&session, "client").await.unwrap();
    store.append(&session, "event").await.unwrap();
    eventually("the ring expires", || async {
        assert!(store.keep_approval("acme", "kept").await.unwrap());
        store.join("acme", "r", "kept", 9).await.unwrap();
        store.read(&session, 0).await.unwrap().is_none()
    })
    .await;
    assert_eq!(store.members("acme", "r").await.unwrap(), ["kept"]);
    assert_eq!(store.count_clients(&session).await.unwrap(), 0);
    assert!(!store.answer_approval("acme", "left", "late").await.unwrap());
    assert_eq!(store.approval("acme", "answered").await.unwrap(), None);
    assert_ne!(store.head(&session).await.unwrap().epoch, epoch);
    eventually("no key is left", || async {
        host.servers
            .iter()
            .all(|server| server.query::<u64>(&["DBSIZE"]) == 0)
    })
    .await;
}

async fn a_listener_hears_another_gateway(storage: Storage) {
    let ([store, other], host) = stores(storage, AMPLE).await;
    let session = key("acme", "i");
    // Each subscription begins by waking everybody, for what it may have missed. The first listener
    // starts it, so a later one may come too late for that.
    let mut first = other.listen("i");
    if !host.servers.is_empty() {
        timeout(PATIENCE, first.notified()).await.unwrap();
    }
    let mut listeners: Vec<_> = (0..50).map(|_| other.listen("i")).collect();
    let mut all_hear = async || {
        drop(
            timeout(
                PATIENCE,
                join_all(listeners.iter_mut().map(|one| one.notified())),
            )
            .await
            .unwrap(),
        )
    };
    if !host.servers.is_empty() {
        let killed = host
            .servers
            .iter()
            .map(|server| server.query::<u64>(&["CLIENT", "KILL", "TYPE", "pubsub"]));
        assert_eq!(killed.sum::<u64>(), 1, "one connection for all listeners");
        all_hear().await;
    }
    store.append(&session, "event").await.unwrap();
    all_hear().await;
    store.notify("i").await.unwrap();
    all_hear().await;
    store.seal(&session, "closed").await.unwrap();
    all_hear().await;
}

async fn a_conversation_is_kept_with_its_ring(storage: Storage) {
    let ([one, other], _host) = stores(storage, AMPLE).await;
    let session = SessionKey::new("t", "talking");
    one.set_conversation(&session, "too early").await.unwrap();
    assert_eq!(other.conversation(&session).await.unwrap(), None);
    one.head(&session).await.unwrap();
    one.set_conversation(&session, "id").await.unwrap();
    one.append(&session, "event").await.unwrap();
    assert_eq!(
        other.conversation(&session).await.unwrap().as_deref(),
        Some("id")
    );
}
