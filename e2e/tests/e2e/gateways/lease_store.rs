//! The contract that every store keeps for leases.

use std::time::Duration;

use futures::future::join_all;
use skillgate_e2e::{Storage, eventually, on_every_storage};
use skillgate_gateway::store::{Holder, Lease};

use crate::gateway_store::{AMPLE, HOUR, key, stores};

on_every_storage!(
    one_of_racing_claims_wins,
    a_lapsed_lease_never_comes_back,
    work_outlasts_its_holder_and_ends_once
);

async fn one_of_racing_claims_wins(storage: Storage) {
    let (stores, _server) = stores(storage, AMPLE).await;
    let session = key("acme", "i");
    assert_eq!(stores[0].lease(&session).await.unwrap(), Lease::default());
    let holders: Vec<_> = (0..20)
        .map(|n| Holder::at(&format!("http://gateway-{n}")))
        .collect();
    let claims = holders
        .iter()
        .zip(stores.iter().cycle())
        .map(|(holder, store)| store.claim(&session, holder, HOUR));
    let told: Vec<_> = join_all(claims)
        .await
        .into_iter()
        .map(|lease| lease.unwrap().holder.unwrap())
        .collect();
    let winner = &told[0];
    assert!(holders.contains(winner) && told.iter().all(|holder| holder == winner));

    assert!(!stores[1].renew(&session, "another", HOUR).await.unwrap());
    assert!(
        !stores[1]
            .begin_work(&session, "another", "w", "text")
            .await
            .unwrap()
    );
    stores[1]
        .shorten(&session, "another", Duration::ZERO)
        .await
        .unwrap();
    stores[1]
        .shorten(&session, &winner.id, HOUR * 2)
        .await
        .unwrap();
    let lease = stores[0].lease(&session).await.unwrap();
    assert!(
        lease.holder.as_ref() == Some(winner) && lease.work.is_empty() && lease.left <= HOUR,
        "{lease:?}"
    );
    for other in [key("acme", "j"), key("other", "i")] {
        assert_eq!(stores[0].lease(&other).await.unwrap(), Lease::default());
    }

    stores[1]
        .shorten(&session, &winner.id, Duration::ZERO)
        .await
        .unwrap();
    assert_eq!(stores[0].lease(&session).await.unwrap(), Lease::default());
}

async fn a_lapsed_lease_never_comes_back(storage: Storage) {
    let ([store, other], _server) = stores(storage, AMPLE).await;
    let session = key("acme", "i");
    let holder = Holder::at("a");
    store.claim(&session, &holder, HOUR).await.unwrap();
    other.shorten(&session, &holder.id, HOUR / 4).await.unwrap();
    assert!(store.lease(&session).await.unwrap().left <= HOUR / 4);
    assert!(store.renew(&session, &holder.id, HOUR).await.unwrap());
    assert!(store.lease(&session).await.unwrap().left > HOUR / 2);

    store
        .renew(&session, &holder.id, Duration::from_millis(50))
        .await
        .unwrap();
    eventually("it lapses", || async {
        other.lease(&session).await.unwrap().holder.is_none()
    })
    .await;
    assert!(!store.renew(&session, &holder.id, HOUR).await.unwrap());
    assert!(
        !store
            .begin_work(&session, &holder.id, "w", "text")
            .await
            .unwrap()
    );
    let next = Holder::at("b");
    assert_eq!(
        other.claim(&session, &next, HOUR).await.unwrap().holder,
        Some(next)
    );
}

async fn work_outlasts_its_holder_and_ends_once(storage: Storage) {
    let (stores, _server) = stores(storage, AMPLE).await;
    let session = key("acme", "i");
    let holder = Holder::at("a");
    let next = Holder::at("b");
    stores[0].claim(&session, &holder, HOUR).await.unwrap();
    for id in ["one", "two"] {
        assert!(
            stores[0]
                .begin_work(&session, &holder.id, id, &format!("é {id}"))
                .await
                .unwrap()
        );
    }
    assert!(stores[0].end_work(&session, "one", None).await.unwrap());
    stores[0]
        .shorten(&session, &holder.id, Duration::ZERO)
        .await
        .unwrap();
    let left = Lease {
        work: [("two".to_owned(), "é two".to_owned())].into(),
        ..Lease::default()
    };
    assert_eq!(
        stores[1].claim(&session, &next, HOUR).await.unwrap(),
        left,
        "its clients must be told first"
    );

    let ends = join_all(
        stores
            .iter()
            .cycle()
            .take(10)
            .map(|store| store.end_work(&session, "two", Some("end"))),
    )
    .await;
    assert_eq!(
        ends.into_iter()
            .filter(|has_ended| *has_ended.as_ref().unwrap())
            .count(),
        1
    );
    assert_eq!(
        stores[0].read(&session, 0).await.unwrap().unwrap().events,
        ["end"]
    );
    assert_eq!(
        stores[1].claim(&session, &next, HOUR).await.unwrap().holder,
        Some(next)
    );
}
