//! Every route and RPC against every kind of caller. One that has no row here fails the test.

mod access;
mod host;
mod routes;
mod row;
mod rpcs;
mod scene;

use std::collections::BTreeSet;

use prost::Message;
use prost_types::FileDescriptorSet;
use serde_json::json;
use skillgate_e2e::AcpClient;

use self::{
    access::Party,
    row::Row,
    scene::{Scene, Stage},
};

async fn assert_cells(stage: &Stage, rows: &[Row]) {
    let mut faults = Vec::new();
    for row in rows {
        faults.extend(row.faults(stage).await);
    }
    assert!(
        faults.is_empty(),
        "{} cells differ:\n{}",
        faults.len(),
        faults.join("\n")
    );
    println!("{} rows of {} cells", rows.len(), access::PARTIES.len());
}

#[track_caller]
fn assert_covered(served: BTreeSet<String>, with_a_row: BTreeSet<String>) {
    let unmatched: Vec<_> = served.symmetric_difference(&with_a_row).collect();
    assert!(
        unmatched.is_empty(),
        "served without a row, or a row that is not served: {unmatched:?}"
    );
}

#[tokio::test]
async fn every_route_holds_each_party_to_its_role() {
    let stage = Stage::start().await;
    let rows = routes::rows();
    let document = stage.skillgate.admin.get("/openapi.json").await.ok();
    let served = document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, operations)| {
            operations
                .as_object()
                .unwrap()
                .keys()
                .map(move |method| format!("{} {path}", method.to_uppercase()))
        });
    assert_cells(&stage, &rows).await;
    assert_covered(
        served.collect(),
        rows.iter().map(|row| row.name.clone()).collect(),
    );
}

#[tokio::test]
async fn every_rpc_holds_each_party_to_its_role() {
    let rows = [rpcs::rows(), rpcs::of_the_operator(), host::rows()].concat();
    let files = FileDescriptorSet::decode(skillgate_proto::DESCRIPTORS)
        .unwrap()
        .file;
    let served = files
        .iter()
        .flat_map(|file| &file.service)
        // It knows no parties, only its session's key: see `hosting::pods`.
        .filter(|service| service.name() != "RunnerService")
        .flat_map(|service| {
            service
                .method
                .iter()
                .map(|method| format!("{}.{}", service.name(), method.name()).to_lowercase())
        });
    assert_cells(&Stage::start().await, &rows).await;
    assert_covered(
        served.collect(),
        rows.iter()
            .map(|row| row.name.replace('_', "").to_lowercase())
            .collect(),
    );
}

/// A session's own token cannot connect at all: see the row of `POST /acp`.
#[tokio::test]
async fn acp_gives_a_hosted_session_only_to_its_people() {
    let stage = Stage::start().await;
    let scene = Scene::set(&stage, true, None).await;
    let id = scene.fill("{id}");
    let cwd = stage.skillgate.setup.path("acme");
    for (party, refusal) in [
        (Party::Agent, Some("forbidden")),
        (Party::Peer, Some("session_not_found")),
        (Party::Foreigner, Some("session_not_found")),
        (Party::User, None),
        (Party::Admin, None),
    ] {
        let mut client = AcpClient::websocket(&scene.client(party)).await;
        let loaded = client
            .call(
                "session/load",
                json!({ "sessionId": id, "cwd": cwd, "mcpServers": [] }),
            )
            .await;
        assert_eq!(
            loaded
                .as_ref()
                .err()
                .map(|error| error["data"]["errorKind"].as_str().unwrap()),
            refusal,
            "{party:?}"
        );
        let widened = client
            .call(
                "session/set_mode",
                json!({ "sessionId": id, "modeId": "auto-edit" }),
            )
            .await;
        assert_eq!(widened.is_ok(), refusal.is_none(), "{party:?}");
        let status = scene
            .client(Party::Admin)
            .session(&id)
            .get("/status")
            .await
            .ok();
        assert_eq!(
            status["approvalMode"],
            if refusal.is_none() {
                "auto-edit"
            } else {
                "default"
            },
            "{party:?}"
        );
    }
}
