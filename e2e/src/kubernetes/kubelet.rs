//! Stands in for a node and the controllers of one namespace. A pod is its command, run as a process
//! on a loopback address of its own, and a volume is a folder.

use std::{
    collections::{HashMap, HashSet},
    fs,
    net::Ipv4Addr,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch},
};
use serde_json::{Value, json};

use crate::{Process, Service, binary};

const PAUSE: Duration = Duration::from_millis(40);

/// What a test may see and change.
#[derive(Default)]
pub struct Node {
    /// By the pod's uid.
    pub containers: HashMap<String, Container>,
    pub starts: usize,
    /// While it is set, new pods wait with this reason.
    pub obstacle: Option<&'static str>,
    /// A folder that every volume has as its workspace.
    pub seed: Option<PathBuf>,
}

pub struct Container {
    pub process: Process,
    /// Added to the status once it has ended.
    pub end: Value,
    is_reported: bool,
}

pub struct Kubelet {
    pub node: Arc<Mutex<Node>>,
    pub volumes: PathBuf,
    pub client: Client,
    pub namespace: String,
}

impl Kubelet {
    pub async fn run(self) {
        let objects = |kind| {
            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind));
            Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &kind)
        };
        let (pods, claims) = (objects("Pod"), objects("PersistentVolumeClaim"));
        loop {
            // An object may change between two requests. The next round sees it as it is.
            self.round(&pods, &claims).await.ok();
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn round(
        &self,
        pods: &Api<DynamicObject>,
        claims: &Api<DynamicObject>,
    ) -> kube::Result<()> {
        let all_claims = claims.list(&Default::default()).await?.items;
        let all = pods.list(&Default::default()).await?.items;
        let uids: HashSet<_> = all.iter().filter_map(ResourceExt::uid).collect();
        self.node
            .lock()
            .expect("the node")
            .containers
            .retain(|uid, _| uids.contains(uid));
        for pod in &all {
            let name = pod.name_any();
            if pod.data["spec"]["nodeName"].is_null() {
                let binding = json!({ "metadata": { "name": name }, "target": { "name": "node" } });
                pods.create_subresource::<_, Value>(
                    "binding",
                    &name,
                    &Default::default(),
                    &binding,
                )
                .await?;
            }
            if pod.metadata.deletion_timestamp.is_some() {
                self.stop(pod);
                pods.delete(&name, &DeleteParams::default().grace_period(0))
                    .await?;
            } else if let Some(status) = self.news_of(pod) {
                pods.patch_status(
                    &name,
                    &Default::default(),
                    &Patch::Merge(json!({ "status": status })),
                )
                .await?;
            }
        }
        for claim in all_claims
            .iter()
            .filter(|it| it.metadata.deletion_timestamp.is_some())
        {
            let name = claim.name_any();
            if !all
                .iter()
                .any(|pod| pod.data["spec"]["volumes"].to_string().contains(&name))
            {
                fs::remove_dir_all(self.volumes.join(&name)).ok();
                let release = Patch::Merge(json!({ "metadata": { "finalizers": null } }));
                claims.patch(&name, &Default::default(), &release).await?;
            }
        }
        Ok(())
    }

    fn stop(&self, pod: &DynamicObject) {
        let container = self
            .node
            .lock()
            .expect("the node")
            .containers
            .remove(&pod.uid().expect("a uid"));
        if let Some(mut container) = container
            && container.process.exit_status().is_none()
        {
            container.process.signal("TERM");
            container.process.wait_for_exit();
        }
    }

    /// Starts the pod if need be, and gives its status if that has changed.
    fn news_of(&self, pod: &DynamicObject) -> Option<Value> {
        let mut node = self.node.lock().expect("the node");
        let spec = &pod.data["spec"]["containers"][0];
        let status = |phase, state| {
            let container = json!({ "name": spec["name"], "image": spec["image"], "imageID": "", "ready": false, "restartCount": 0, "state": state });
            json!({ "phase": phase, "containerStatuses": [container] })
        };
        let uid = pod.uid()?;
        if let Some(container) = node.containers.get_mut(&uid) {
            let exit = container
                .process
                .exit_status()
                .filter(|_| !container.is_reported)?;
            container.is_reported = true;
            let (phase, reason) = if exit.success() {
                ("Succeeded", "Completed")
            } else {
                ("Failed", "Error")
            };
            let reason = container.end["containerReason"].as_str().unwrap_or(reason);
            let mut status = status(
                phase,
                json!({ "terminated": { "exitCode": exit.code().unwrap_or(137), "reason": reason } }),
            );
            status["reason"] = container.end["podReason"].clone();
            status["message"] = container.end["message"].clone();
            return Some(status);
        }
        if let Some(reason) = node.obstacle {
            return Some(status(
                "Pending",
                json!({ "waiting": { "reason": reason, "message": "of registry.internal" } }),
            ));
        }
        let ip = Ipv4Addr::new(
            127,
            fastrand::u8(1..255),
            fastrand::u8(..),
            fastrand::u8(100..255),
        );
        let process = Process::spawn(&mut self.command(&pod.data["spec"], ip, node.seed.as_ref()));
        node.starts += 1;
        node.containers.insert(
            uid,
            Container {
                process,
                end: Value::Null,
                is_reported: false,
            },
        );
        let mut status = status("Running", json!({ "running": {} }));
        status["podIP"] = json!(ip);
        status["podIPs"] = json!([{ "ip": ip }]);
        Some(status)
    }

    /// The image is taken to have `skillgate` as its entry point, and this machine's `PATH`.
    fn command(&self, spec: &Value, ip: Ipv4Addr, seed: Option<&PathBuf>) -> Command {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let text = |value: &Value| value.as_str().expect("text").to_owned();
        let container = &spec["containers"][0];
        let mut mounts = HashMap::new();
        for volume in list(&spec["volumes"])
            .iter()
            .filter(|it| it["persistentVolumeClaim"].is_object())
        {
            let folder = self
                .volumes
                .join(text(&volume["persistentVolumeClaim"]["claimName"]));
            fs::create_dir_all(&folder).expect("a volume");
            seed.map(|seed| std::os::unix::fs::symlink(seed, folder.join("workspace")));
            let mount = list(&container["volumeMounts"])
                .into_iter()
                .find(|it| it["name"] == volume["name"]);
            mounts.insert(text(&mount.expect("a mount")["mountPath"]), folder);
        }
        let mut command = Service::command_of(&binary(), &self.volumes, "/nonexistent".as_ref());
        command.args(list(&container["args"]).iter().map(text));
        for variable in list(&container["env"]) {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some("status.podIP") => ip.to_string(),
                _ => text(&variable["value"]),
            };
            command.env(
                text(&variable["name"]),
                mounts.get(&value).cloned().unwrap_or(value.into()),
            );
        }
        command
    }
}
