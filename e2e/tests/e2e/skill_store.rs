//! The contract that both skill stores keep.

use std::time::Duration;

use futures::future::join_all;
use skillgate_e2e::{Storage, eventually, on_every_storage};
use skillgate_proto::skills::v1::{ManifestFile, Refusal};
use skillgate_skills::store::{Project, Quota, TenantSkill, open};

on_every_storage!(
    projects_are_kept_by_tenant_and_digest,
    a_project_expires_unless_it_is_put_again,
    every_change_to_a_tenants_skills_has_a_new_revision,
    the_quota_holds_under_races,
);

const HOUR: Duration = Duration::from_secs(3600);

fn project() -> Project {
    Project {
        files: vec![ManifestFile {
            path: ".qwen/skills/é/SKILL.md".into(),
            content: vec![0xff, 0xfe, 0, b'\n'],
        }],
        refused: vec![Refusal {
            path: "a".into(),
            reason: "b".into(),
        }],
    }
}

fn skill(name: &str, bytes: usize) -> TenantSkill {
    TenantSkill {
        name: name.into(),
        content: vec![0xff; bytes],
    }
}

async fn projects_are_kept_by_tenant_and_digest(storage: Storage) {
    let ([backend], _servers) = storage.start().await;
    let store = open(&backend, HOUR, Quota::default());
    store
        .put_project("acme", "d", &project(), usize::MAX)
        .await
        .unwrap();
    assert_eq!(store.project("acme", "d").await.unwrap(), Some(project()));
    assert_eq!(store.project("acme", "e").await.unwrap(), None);
    assert_eq!(store.project("other", "d").await.unwrap(), None);
}

async fn a_project_expires_unless_it_is_put_again(storage: Storage) {
    let ([backend], _servers) = storage.start().await;
    let brief = open(&backend, Duration::from_millis(300), Quota::default());
    brief
        .put_project("acme", "renewed", &project(), usize::MAX)
        .await
        .unwrap();
    open(&backend, HOUR, Quota::default())
        .put_project("acme", "renewed", &project(), usize::MAX)
        .await
        .unwrap();
    brief
        .put_project("acme", "left", &project(), usize::MAX)
        .await
        .unwrap();
    eventually("the project expires", || async {
        brief.project("acme", "left").await.unwrap().is_none()
    })
    .await;
    assert_eq!(
        brief.project("acme", "renewed").await.unwrap(),
        Some(project())
    );
}

async fn every_change_to_a_tenants_skills_has_a_new_revision(storage: Storage) {
    let ([backend], _servers) = storage.start().await;
    let store = open(&backend, HOUR, Quota::default());
    let mut revisions = vec![store.tenant_revision("acme").await.unwrap()];
    assert_eq!(revisions, [None]);
    for stored in [
        skill("revision", 1),
        skill("a", 1),
        skill("a", 2),
        skill("z", 1),
    ] {
        assert!(store.put_tenant_skill("acme", &stored).await.unwrap());
        let revision = store.tenant_revision("acme").await.unwrap();
        assert!(!revisions.contains(&revision));
        revisions.push(revision);
    }
    assert_eq!(
        store.tenant_skills("acme").await.unwrap(),
        [skill("a", 2), skill("revision", 1), skill("z", 1)]
    );
    assert_eq!(store.tenant_skills("other").await.unwrap(), []);
    assert!(!store.delete_tenant_skill("other", "a").await.unwrap());
    assert!(!store.delete_tenant_skill("acme", "b").await.unwrap());
    assert_eq!(
        Some(&store.tenant_revision("acme").await.unwrap()),
        revisions.last()
    );

    assert!(store.delete_tenant_skill("acme", "revision").await.unwrap());
    assert!(!revisions.contains(&store.tenant_revision("acme").await.unwrap()));
    assert!(
        store.delete_tenant_skill("acme", "a").await.unwrap()
            && store.delete_tenant_skill("acme", "z").await.unwrap()
    );
    assert_eq!(store.tenant_revision("acme").await.unwrap(), None);
}

async fn the_quota_holds_under_races(storage: Storage) {
    let ([backend], _servers) = storage.start().await;
    let store = open(
        &backend,
        HOUR,
        Quota {
            skills: 5,
            bytes: 1000,
        },
    );
    let puts = (0..40).map(|number| {
        let store = store.clone();
        tokio::spawn(async move {
            store
                .put_tenant_skill("acme", &skill(&number.to_string(), 1))
                .await
                .unwrap()
        })
    });
    assert_eq!(
        join_all(puts)
            .await
            .into_iter()
            .filter(|stored| *stored.as_ref().unwrap())
            .count(),
        5
    );

    let name = store.tenant_skills("acme").await.unwrap().remove(0).name;
    for _ in 0..2 {
        assert!(
            store
                .put_tenant_skill("acme", &skill(&name, 900))
                .await
                .unwrap(),
            "a replacement counts once"
        );
    }
    assert!(
        !store
            .put_tenant_skill("acme", &skill(&name, 990))
            .await
            .unwrap()
    );
    assert_eq!(
        store.tenant_skills("acme").await.unwrap()[0],
        skill(&name, 900)
    );
    assert!(
        store
            .put_tenant_skill("other", &skill("a", 900))
            .await
            .unwrap()
    );
}
