//! One contract for the policy store, passed by SQLite, by real Redis and by a real
//! cluster.

use std::time::Duration;

use futures::{FutureExt, future::join_all};
use skillgate_e2e::{RedisSetup, Storage, eventually};
use skillgate_policy::store::{
    Change, Confirmation, Creation, Identity, NewSession, Newer, PolicyStore, Receipt, Records,
    RedisStore, Retention, Seen, SqliteStore, Stamp, Stamped,
};
use skillgate_store::{Backend, Lifetime, Log, Redis, StoreError};

const HOUR: Lifetime = Lifetime(Duration::from_secs(3600));
const BRIEF: Lifetime = Lifetime(Duration::from_secs(2));
const ROOMY: Retention = Retention {
    is_archived: false,
    session: HOUR,
    log_age: HOUR,
    log_entries: 1000,
    sessions: 100,
    descendants: 10,
};

macro_rules! contract {
    ($($name:ident: $retention:expr,)+) => {
        mod contract {
            use super::*;

            $(async fn $name(storage: Storage) {
                match &storage.start().await {
                    ([Backend::Sqlite(sqlite)], _) => super::$name(&SqliteStore::new(sqlite.clone(), $retention)).await,
                    ([Backend::Redis(redis)], _) => super::$name(&RedisStore::new(redis.clone(), $retention)).await,
                }
            })+

            skillgate_e2e::on_every_storage!($($name),+);
        }
    };
}

contract! {
    only_a_current_view_is_recorded: ROOMY,
    a_view_ends_when_a_grant_expires: ROOMY,
    views_that_come_at_once_are_judged_one_by_one: ROOMY,
    one_racing_swap_wins: ROOMY,
    a_write_is_recorded_only_if_it_is_made: ROOMY,
    racing_openers_share_one_session: ROOMY,
    closing_takes_descendants_and_nothing_else: ROOMY,
    tenants_share_nothing: ROOMY,
    a_request_is_recorded_and_counted_once: ROOMY,
    one_racing_change_of_the_registry_wins: ROOMY,
    a_purge_takes_one_tenant_whole: ROOMY,
    use_keeps_a_session_and_its_ancestors: Retention { session: BRIEF, ..ROOMY },
    limits_free_up_again: Retention { sessions: 4, descendants: 2, ..ROOMY },
    the_log_pages_and_is_capped: Retention { log_entries: 200, ..ROOMY },
    the_log_forgets_old_records: Retention { log_age: Lifetime(Duration::from_millis(300)), ..ROOMY },
}

type Store<'a> = &'a dyn PolicyStore;

fn version(body: &str) -> Stamped {
    Stamped {
        stamp: Stamp::random(),
        body: body.as_bytes().into(),
    }
}

/// The id serves as the instance, the position and the body too.
fn identity(id: &str) -> Identity<'_> {
    Identity { id, instance: id }
}

fn session<'a>(id: &'a str, ancestors: &[&'a str]) -> NewSession<'a> {
    let ancestors = ancestors.iter().copied().map(identity).collect();
    NewSession {
        identity: identity(id),
        ancestors,
        position: id,
        attachment: None,
        kept_keys: Vec::new(),
        stored: version(id),
    }
}

async fn try_create(store: Store<'_>, id: &str, ancestors: &[&str]) -> Creation {
    store
        .create_and_record("t", &session(id, ancestors), Records::NONE, usize::MAX)
        .await
        .unwrap()
}

async fn create(store: Store<'_>, id: &str, ancestors: &[&str]) -> Stamp {
    let new = session(id, ancestors);
    assert_eq!(
        store
            .create_and_record("t", &new, Records::NONE, usize::MAX)
            .await
            .unwrap(),
        Creation::Created
    );
    new.stored.stamp
}

fn seen<'a>(sessions: &[(&'a str, Stamp)]) -> Seen<'a> {
    Seen {
        tenant: Stamp::NONE,
        sessions: sessions.to_vec(),
        valid_until: None,
        renew: true,
    }
}

async fn confirm(store: Store<'_>, seen: &Seen<'_>, record: &str) -> Confirmation {
    store
        .confirm("t", seen, Records::of_checks(&[record.into()]))
        .await
        .unwrap()
}

async fn log(store: Store<'_>) -> Vec<String> {
    store
        .read_log("t", Log::Main, None, 0, 1000)
        .await
        .unwrap()
        .into_iter()
        .map(|(_, record)| String::from_utf8(record).unwrap())
        .collect()
}

/// Newest first.
async fn live(store: Store<'_>) -> Vec<String> {
    let listed = store.list_sessions("t", None, 100).await.unwrap();
    listed
        .into_iter()
        .filter(|entry| entry.body.is_some())
        .map(|entry| entry.position)
        .collect()
}

async fn only_a_current_view_is_recorded(store: Store<'_>) {
    let (a, b) = (
        create(store, "a", &[]).await,
        create(store, "b", &["a"]).await,
    );
    let mut view = seen(&[("b", b), ("a", a)]);
    assert_eq!(confirm(store, &view, "first").await.newer, None);

    let parent = version("\0\u{ff}parent");
    let tenant = version("");
    assert!(
        store
            .swap_and_record("t", Some("a"), a, parent.clone(), Records::NONE)
            .await
            .unwrap()
    );
    let expected = Newer {
        tenant: Change::Same,
        sessions: vec![Change::Same, Change::To(parent.clone())],
    };
    assert_eq!(
        confirm(store, &view, "stale parent").await.newer,
        Some(expected)
    );

    view.sessions[1].1 = parent.stamp;
    assert!(
        store
            .swap_and_record("t", None, Stamp::NONE, tenant.clone(), Records::NONE)
            .await
            .unwrap()
    );
    assert_eq!(
        confirm(store, &view, "stale tenant")
            .await
            .newer
            .unwrap()
            .tenant,
        Change::To(tenant.clone())
    );

    view.tenant = tenant.stamp;
    assert_eq!(confirm(store, &view, "second").await.newer, None);
    view.sessions = vec![("ghost", Stamp::NONE)];
    assert_eq!(
        confirm(store, &view, "no session")
            .await
            .newer
            .unwrap()
            .sessions,
        [Change::Gone]
    );
    assert_eq!(log(store).await, ["second", "first"]);
}

async fn a_view_ends_when_a_grant_expires(store: Store<'_>) {
    let view = seen(&[("a", create(store, "a", &[]).await)]);
    let now = confirm(store, &view, "no expiry").await.now;
    assert_eq!(
        confirm(
            store,
            &Seen {
                valid_until: Some(now + 600_000),
                ..view.clone()
            },
            "in time"
        )
        .await
        .newer,
        None
    );
    let late = confirm(
        store,
        &Seen {
            valid_until: Some(now),
            ..view
        },
        "late",
    )
    .await;
    assert_eq!(
        late.newer,
        Some(Newer {
            tenant: Change::Same,
            sessions: vec![Change::Same]
        })
    );
    assert_eq!(log(store).await, ["in time", "no expiry"]);
}

async fn views_that_come_at_once_are_judged_one_by_one(store: Store<'_>) {
    let (a, b) = (
        create(store, "a", &[]).await,
        create(store, "b", &["a"]).await,
    );
    let same = || Change::Same;
    let gone = || Change::Gone;
    let stored_a = || {
        Change::To(Stamped {
            stamp: a,
            ..version("a")
        })
    };
    let cases = [
        ("t", seen(&[("a", a)]), None),
        (
            "t",
            seen(&[("b", b), ("a", Stamp::random())]),
            Some((same(), vec![same(), stored_a()])),
        ),
        ("u", seen(&[("a", a)]), Some((same(), vec![gone()]))),
        ("t", seen(&[("b", b), ("a", a)]), None),
        (
            "t",
            Seen {
                valid_until: Some(1),
                ..seen(&[("a", a)])
            },
            Some((same(), vec![same()])),
        ),
        (
            "t",
            Seen {
                tenant: Stamp::random(),
                ..seen(&[("a", a)])
            },
            Some((gone(), vec![same()])),
        ),
        ("t", seen(&[("ghost", a)]), Some((same(), vec![gone()]))),
        ("u", seen(&[]), None),
    ];
    let all: Vec<_> = cases.iter().cycle().take(300).enumerate().collect();
    // The first caller goes away, and the rest must not miss it.
    store
        .confirm("t", &cases[6].1, Records::of_checks(&[b"abandoned".into()]))
        .now_or_never();
    join_all(all.iter().map(async |(number, (tenant, view, expected))| {
        let newer = store
            .confirm(
                tenant,
                view,
                Records::of_checks(&[number.to_string().into()]),
            )
            .await
            .unwrap()
            .newer;
        assert_eq!(
            newer.map(|newer| (newer.tenant, newer.sessions)),
            *expected,
            "view {number}"
        );
    }))
    .await;

    for name in ["t", "u"] {
        let log = store
            .read_log(name, Log::Main, None, 0, 1000)
            .await
            .unwrap();
        let mut recorded: Vec<usize> = log
            .iter()
            .map(|(_, record)| str::from_utf8(record).unwrap().parse().unwrap())
            .collect();
        recorded.sort();
        let held = all
            .iter()
            .filter(|(_, (tenant, _, expected))| *tenant == name && expected.is_none());
        assert_eq!(
            recorded,
            held.map(|(number, _)| *number).collect::<Vec<_>>()
        );
    }
}

#[tokio::test]
async fn checks_that_are_ready_together_share_a_script_and_its_failure() {
    let ([Backend::Redis(redis)], skillgate_e2e::Host { mut servers, .. }) =
        Storage::Redis.start().await
    else {
        panic!("not on Redis")
    };
    let store = RedisStore::new(redis, ROOMY);
    let view = seen(&[("a", create(&store, "a", &[]).await)]);
    let record = [b"record".into()];
    let at_once = async |count| {
        join_all((0..count).map(|_| store.confirm("t", &view, Records::of_checks(&record)))).await
    };
    at_once(1).await;
    servers[0].query::<()>(&["CONFIG", "RESETSTAT"]);
    assert!(
        at_once(65)
            .await
            .into_iter()
            .all(|answer| answer.unwrap().newer.is_none())
    );
    let statistics: String = servers[0].query(&["INFO", "commandstats"]);
    assert!(
        statistics.contains("evalsha:calls=2,") && statistics.contains("xadd:calls=65,"),
        "{statistics}"
    );

    servers[0].process.kill();
    assert!(
        at_once(65)
            .await
            .iter()
            .all(|answer| matches!(answer, Err(StoreError::Unavailable { .. })))
    );
}

#[tokio::test]
async fn tenants_share_a_script_only_where_redis_allows_it_whatever_the_url_says() {
    let plain = RedisSetup::default().start();
    let sharded = RedisSetup::default().with("cluster-enabled yes").start();
    let slots: Vec<_> = (0..16384).map(|slot: u16| slot.to_string()).collect();
    let words: Vec<_> = ["CLUSTER", "ADDSLOTS"]
        .into_iter()
        .chain(slots.iter().map(String::as_str))
        .collect();
    sharded.query::<()>(&words);
    sharded.wait_for(&["CLUSTER", "INFO"], "cluster_state:ok");

    for (server, scripts) in [(plain, 1), (sharded, 2)] {
        let store = RedisStore::new(Redis::connect(&server.url()).await.unwrap(), ROOMY);
        let view = seen(&[]);
        let record = [b"record".into()];
        confirm(&store, &view, "loads the script").await;
        server.query::<()>(&["CONFIG", "RESETSTAT"]);
        for answer in join_all(
            ["t", "u", "t", "u"]
                .map(|tenant| store.confirm(tenant, &view, Records::of_checks(&record))),
        )
        .await
        {
            assert_eq!(answer.unwrap().newer, None);
        }
        let statistics: String = server.query(&["INFO", "commandstats"]);
        assert!(
            statistics.contains(&format!("evalsha:calls={scripts},")),
            "{statistics}"
        );
    }
}

async fn one_racing_swap_wins(store: Store<'_>) {
    let stamp = create(store, "a", &[]).await;
    let wins = |outcomes: Vec<Result<bool, _>>| {
        outcomes
            .into_iter()
            .filter(|won| matches!(won, Ok(true)))
            .count()
    };
    assert_eq!(
        wins(
            join_all((0..50).map(|_| store.swap_and_record(
                "t",
                Some("a"),
                stamp,
                version("new"),
                Records::NONE
            )))
            .await
        ),
        1
    );
    assert_eq!(
        wins(
            join_all((0..50).map(|_| store.swap_and_record(
                "t",
                None,
                Stamp::NONE,
                version("new"),
                Records::NONE
            )))
            .await
        ),
        1
    );
    assert!(
        !store
            .swap_and_record(
                "t",
                Some("ghost"),
                Stamp::NONE,
                version("new"),
                Records::NONE
            )
            .await
            .unwrap(),
        "a swap makes no session"
    );
}

async fn racing_openers_share_one_session(store: Store<'_>) {
    let ids: Vec<_> = (0..20).map(|n| format!("s{n}")).collect();
    let open = async |id: &str| {
        store
            .create_and_record(
                "t",
                &NewSession {
                    attachment: Some("key"),
                    ..session(id, &[])
                },
                Records::NONE,
                usize::MAX,
            )
            .await
            .unwrap()
    };
    let outcomes = join_all(ids.iter().map(|id| open(id))).await;
    let [winner] = &live(store).await[..] else {
        panic!("{outcomes:?}")
    };
    assert_eq!(
        outcomes
            .iter()
            .filter(|outcome| **outcome == Creation::Attached(winner.as_bytes().into()))
            .count(),
        19
    );
    assert_eq!(try_create(store, winner, &[]).await, Creation::IdTaken);

    store.close_session("t", identity(winner)).await.unwrap();
    create(store, winner, &[]).await;
    assert_eq!(
        open("later").await,
        Creation::Created,
        "the id's new life has no attachment"
    );
}

async fn closing_takes_descendants_and_nothing_else(store: Store<'_>) {
    create(store, "a", &[]).await;
    let stamp = create(store, "b", &["a"]).await;
    create(store, "bb", &["a"]).await;
    create(store, "c", &["b", "a"]).await;
    let page = store.list_sessions("t", Some("bb"), 1).await.unwrap();
    assert_eq!((page.len(), page[0].position.as_str()), (1, "b"));
    assert!(
        store
            .close_session(
                "t",
                Identity {
                    id: "b",
                    instance: "earlier"
                }
            )
            .await
            .unwrap()
            .is_empty()
    );

    let mut closed = store.close_session("t", identity("b")).await.unwrap();
    closed.sort();
    assert_eq!(
        (closed, live(store).await),
        (vec!["b".into(), "c".into()], vec!["bb".into(), "a".into()])
    );
    assert!(
        !store
            .swap_and_record("t", Some("b"), stamp, version("revived"), Records::NONE)
            .await
            .unwrap()
    );
    assert_eq!(
        try_create(store, "d", &["b", "a"]).await,
        Creation::ParentGone
    );

    create(store, "c", &[]).await;
    assert_eq!(
        store.close_session("t", identity("a")).await.unwrap().len(),
        2
    );
    assert_eq!(
        live(store).await,
        ["c"],
        "a session that took a closed child's id is no descendant"
    );
}

async fn tenants_share_nothing(store: Store<'_>) {
    let view = seen(&[("a", create(store, "a", &[]).await)]);
    confirm(store, &view, "record").await;
    for other in ["u", "t}", "{t}", "t:session:a", "T"] {
        assert_eq!(
            store
                .confirm(other, &view, Records::NONE)
                .await
                .unwrap()
                .newer
                .unwrap()
                .sessions,
            [Change::Gone]
        );
        assert!(
            store
                .read_log(other, Log::Main, None, 0, 10)
                .await
                .unwrap()
                .is_empty()
        );
        assert!(
            store
                .close_session(other, identity("a"))
                .await
                .unwrap()
                .is_empty()
        );
    }
}

async fn use_keeps_a_session_and_its_ancestors(store: Store<'_>) {
    let a = create(store, "a", &[]).await;
    let used = seen(&[("b", create(store, "b", &["a"]).await), ("a", a)]);
    let watched = Seen {
        renew: false,
        ..seen(&[("c", create(store, "c", &[]).await)])
    };
    eventually("the session that is only watched expires", || async {
        assert_eq!(confirm(store, &used, "").await.newer, None);
        confirm(store, &watched, "").await.newer.is_some()
    })
    .await;
    assert_eq!(live(store).await, ["b", "a"]);
    eventually("the unused sessions expire", || async {
        live(store).await.is_empty()
    })
    .await;
    assert!(!log(store).await.is_empty(), "the log is the tenant's");
}

async fn limits_free_up_again(store: Store<'_>) {
    create(store, "a", &[]).await;
    create(store, "b", &["a"]).await;
    create(store, "c", &["b", "a"]).await;
    assert_eq!(try_create(store, "d", &["a"]).await, Creation::FamilyFull);
    create(store, "e", &[]).await;
    assert_eq!(try_create(store, "f", &[]).await, Creation::TenantFull);
    store.close_session("t", identity("c")).await.unwrap();
    create(store, "d", &["a"]).await;
}

async fn a_write_is_recorded_only_if_it_is_made(store: Store<'_>) {
    let new = session("a", &[]);
    let record = |text: &str| [text.as_bytes().to_vec()];
    for text in ["created", "taken"] {
        store
            .create_and_record("t", &new, Records::of_checks(&record(text)), usize::MAX)
            .await
            .unwrap();
    }
    for (session, stamp, text) in [
        (Some("a"), new.stored.stamp, "session"),
        (None, Stamp::NONE, "tenant"),
    ] {
        assert!(
            store
                .swap_and_record(
                    "t",
                    session,
                    stamp,
                    version("1"),
                    Records::of_checks(&record(text))
                )
                .await
                .unwrap()
        );
        assert!(
            !store
                .swap_and_record(
                    "t",
                    session,
                    stamp,
                    version("2"),
                    Records::of_checks(&record("stale"))
                )
                .await
                .unwrap()
        );
    }
    assert_eq!(log(store).await, ["tenant", "session", "created"]);

    let first = store
        .read_log_after("t", Log::Main, Default::default(), 2)
        .await
        .unwrap();
    let rest = store
        .read_log_after("t", Log::Main, first[1].0, 2)
        .await
        .unwrap();
    let read: Vec<_> = first
        .iter()
        .chain(&rest)
        .map(|(_, record)| String::from_utf8_lossy(record))
        .collect();
    assert_eq!(read, ["created", "session", "tenant"]);
    assert!(
        store
            .read_log_after("t", Log::Main, rest[0].0, 2)
            .await
            .unwrap()
            .is_empty()
    );
}

async fn the_log_pages_and_is_capped(store: Store<'_>) {
    let records: Vec<_> = (0..1000).map(|n: u32| n.to_string().into_bytes()).collect();
    let now = store
        .confirm("t", &seen(&[]), Records::of_checks(&records))
        .await
        .unwrap()
        .now;
    assert!((200..=300).contains(&log(store).await.len()));

    let first = store.read_log("t", Log::Main, None, 0, 2).await.unwrap();
    let second = store
        .read_log("t", Log::Main, Some(first[1].0), now, 1)
        .await
        .unwrap();
    assert_eq!(
        [&first[0].1, &first[1].1, &second[0].1],
        [b"999", b"998", b"997"]
    );
    assert!(
        store
            .read_log("t", Log::Main, None, now + 600_000, 10)
            .await
            .unwrap()
            .is_empty()
    );
    assert!(
        store
            .read_log("t", Log::Main, Some(Default::default()), 0, 10)
            .await
            .unwrap()
            .is_empty()
    );
}

async fn the_log_forgets_old_records(store: Store<'_>) {
    confirm(store, &seen(&[]), "old").await;
    eventually("the old record is trimmed", || async {
        confirm(store, &seen(&[]), "new").await;
        !log(store).await.contains(&"old".to_owned())
    })
    .await;
}

async fn counts(store: Store<'_>, tenant: &str) -> Vec<(String, u64)> {
    let mut all = store.usage(tenant).await.unwrap();
    all.sort_by(|one, other| one.name.cmp(&other.name));
    all.into_iter().map(|it| (it.name, it.count)).collect()
}

async fn a_request_is_recorded_and_counted_once(store: Store<'_>) {
    let stamp = create(store, "a", &[]).await;
    let send = async |stamp, text: &str| {
        let receipt = Receipt {
            request_id: "one".into(),
            text: text.into(),
            lifetime: HOUR.0,
        };
        let bodies = [text.into()];
        let records = Records {
            receipt: Some(&receipt),
            ..Records::of_checks(&bodies)
        };
        store
            .confirm("t", &seen(&[("a", stamp)]), records)
            .await
            .unwrap()
    };
    assert!(send(Stamp::random(), "stale").await.newer.is_some());
    let sendings = join_all(["x", "y", "z"].map(|text| send(stamp, text))).await;
    let recorded = log(store).await;
    let earlier: Vec<_> = sendings.into_iter().filter_map(|it| it.earlier).collect();
    assert_eq!(
        (recorded.len(), &earlier),
        (1, &vec![recorded[0].clone(); 2])
    );

    for id in ["first", "first", "second"] {
        store.add_usage("t", id, &[("turns", 2)]).await.unwrap();
    }
    assert_eq!(
        counts(store, "t").await,
        [("checks".into(), 1), ("turns".into(), 4)]
    );
}

async fn one_racing_change_of_the_registry_wins(store: Store<'_>) {
    let swaps =
        join_all(["a", "b", "c"].map(|name| store.swap_registry("", (name, b"\xff"), "none")))
            .await;
    assert_eq!(
        swaps.into_iter().filter(|it| *it.as_ref().unwrap()).count(),
        1
    );
    let first = store.registry().await.unwrap();
    assert_eq!(store.registry_revision().await.unwrap(), first.revision);
    let winner = first.entries.keys().next().unwrap();
    assert!(
        store
            .swap_registry(&first.revision, ("d", b""), winner)
            .await
            .unwrap()
    );
    assert_eq!(
        Vec::from_iter(store.registry().await.unwrap().entries),
        [("d".to_owned(), Vec::new())]
    );
}

async fn a_purge_takes_one_tenant_whole(store: Store<'_>) {
    let tenants = ["t*", "t", "t*s"];
    for tenant in tenants {
        let records = [b"r".to_vec()];
        let records = Records {
            copy_to: Some(Log::Changes),
            ..Records::of_checks(&records)
        };
        store
            .create_and_record(tenant, &session("a", &[]), records, 9)
            .await
            .unwrap();
        store
            .swap_and_record(tenant, None, Stamp::NONE, version("rules"), Records::NONE)
            .await
            .unwrap();
        store
            .add_usage(tenant, "id", &[("turns", 1)])
            .await
            .unwrap();
    }
    store.purge("t*").await.unwrap();
    for tenant in tenants {
        let has = [
            !store
                .list_sessions(tenant, None, 9)
                .await
                .unwrap()
                .is_empty(),
            !store
                .read_log(tenant, Log::Main, None, 0, 9)
                .await
                .unwrap()
                .is_empty(),
            !store
                .read_log(tenant, Log::Changes, None, 0, 9)
                .await
                .unwrap()
                .is_empty(),
            store
                .confirm(tenant, &Seen::of_tenant(Stamp::NONE), Records::NONE)
                .await
                .unwrap()
                .newer
                .is_some(),
            store
                .tenants_with_usage()
                .await
                .unwrap()
                .contains(&tenant.to_owned()),
        ];
        assert_eq!(has, [tenant != "t*"; 5], "{tenant}");
    }
}
