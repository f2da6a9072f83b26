//! A real kube-apiserver judges the overlays and the chart.

use serde_json::{Value, json};
use skillgate_e2e::{ApiServer, eventually};

use super::kubernetes::{Manifests, OVERLAYS};

/// The Gateway API is no part of the server. With these it takes such objects, and checks only their
/// metadata.
async fn define_routes(api: &ApiServer) {
    let group = "gateway.networking.k8s.io";
    for (kind, plural) in [("Gateway", "gateways"), ("HTTPRoute", "httproutes")] {
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": format!("{plural}.{group}"), "annotations": { "api-approved.kubernetes.io": "unapproved" } },
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": { "kind": kind, "plural": plural },
                "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
            },
        });
        api.create(&definition).await.0.ok();
        let listing = || {
            api.request(reqwest::Method::GET, &format!("/apis/{group}/v1/{plural}"))
                .send()
        };
        eventually("the kind is served", async || {
            listing().await.unwrap().status() == 200
        })
        .await;
    }
}

/// What a controller would make of a workload.
fn pod_of(workload: &Value) -> Option<Value> {
    let mut spec = workload["spec"].get("template")?["spec"].clone();
    if let Some(claim) = workload["spec"]["volumeClaimTemplates"][0]["metadata"].get("name") {
        spec["volumes"] =
            json!([{ "name": claim, "persistentVolumeClaim": { "claimName": claim } }]);
    }
    let mut metadata = workload["metadata"].clone();
    metadata["labels"] = workload["spec"]["template"]["metadata"]["labels"].clone();
    Some(json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec }))
}

#[tokio::test]
async fn it_accepts_every_overlay_and_the_chart_as_restricted_with_no_warning() {
    let api = ApiServer::start().await;
    define_routes(&api).await;
    for (number, overlay) in OVERLAYS.iter().cycle().take(2 * OVERLAYS.len()).enumerate() {
        // Each gets namespaces of its own.
        let name = format!("{overlay}-{number}");
        let mut objects = match number < OVERLAYS.len() {
            true => Manifests::of(overlay, &[]).0,
            false => Manifests::of_chart(overlay).0,
        };
        objects.sort_by_key(|object| object["kind"] != "Namespace");
        for object in &mut objects {
            let key = if object["kind"] == "Namespace" {
                "name"
            } else {
                "namespace"
            };
            let usual = object["metadata"][key].as_str().unwrap();
            object["metadata"][key] = json!(usual.replace("skillgate", &name));
        }
        let pods: Vec<_> = objects.iter().filter_map(pod_of).collect();
        for object in objects.iter().chain(&pods) {
            let (reply, warnings) = api.create(object).await;
            assert_eq!(
                (reply.status, warnings),
                (201, Vec::new()),
                "{name}: {}",
                reply.body
            );
        }

        // This would pass as `baseline`.
        let mut lax = objects
            .into_iter()
            .find(|object| object["kind"] == "Deployment")
            .unwrap();
        lax["metadata"]["name"] = json!("lax");
        lax["spec"]["template"]["spec"]["containers"][0]["securityContext"] = json!({});
        let (_, warnings) = api.create(&lax).await;
        assert!(warnings.concat().contains("restricted"), "{warnings:?}");
        assert_eq!(api.create(&pod_of(&lax).unwrap()).await.0.status, 403);
    }
}
