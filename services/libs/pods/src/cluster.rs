//! Sessions' pods and claims in the cluster.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, Preconditions},
};
use parking_lot::Mutex;
use serde_json::Value;
use skillgate_config::Hosting;
use skillgate_proto::policy::v1::Volume;
use skillgate_runner::Label;
use skillgate_wire::{ErrorCode, Fault, Result};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use crate::{
    status::{Cause, State, state_of},
    template::{self, LABEL_KEY, PORT, Template, name_of, selector},
};

const API_DEADLINE: Duration = Duration::from_secs(15);
const PAGE_SIZE: u32 = 500;
/// A pod is looked at after a tenth of the time that has passed, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// How long the kubelet may take to say why a container ended.
const CAUSE_DEADLINE: Duration = Duration::from_secs(5);

type Objects = Api<DynamicObject>;

pub struct Cluster {
    template_file: PathBuf,
    /// Where pods have their volume. Sessions store paths below it, so it cannot change.
    pub mount: String,
    pods: Objects,
    claims: Objects,
    /// Since when each pod has been over, by its uid.
    over_since: Mutex<HashMap<String, Instant>>,
}

impl Cluster {
    pub fn new(template_file: &Path, mut config: kube::Config) -> Result<Self, String> {
        let template = Template::read(template_file)?;
        // The library asks for a default, and another part of this program may have set it.
        rustls::crypto::aws_lc_rs::default_provider()
            .install_default()
            .ok();
        config.connect_timeout = Some(API_DEADLINE);
        config.read_timeout = Some(API_DEADLINE);
        let client = Client::try_from(config).map_err(|it| it.to_string())?;
        let namespace = template.namespace().unwrap_or(client.default_namespace());
        let objects = |kind| Api::namespaced_with(client.clone(), namespace, &kind);
        Ok(Self {
            pods: objects(ApiResource::erase::<Pod>(&())),
            claims: objects(ApiResource::erase::<PersistentVolumeClaim>(&())),
            template_file: template_file.to_owned(),
            mount: template.mount,
            over_since: Mutex::default(),
        })
    }

    /// It is read for each object, so that an edit needs no restart.
    fn template(&self) -> Result<Template> {
        let template =
            Template::read(&self.template_file).and_then(|it| match it.mount == self.mount {
                true => Ok(it),
                false => Err(format!("the volume must stay at {}", self.mount)),
            });
        template.map_err(|cause| {
            Fault::because(
                ErrorCode::Unavailable,
                "the template of sessions' pods cannot be used",
                cause,
            )
        })
    }

    pub async fn make_volume(&self, label: &Label) -> Result<()> {
        create(&self.claims, self.template()?.claim(label), "volume").await
    }

    /// Where the session's runner listens. A pod is started if need be.
    pub async fn wake(&self, volume: &Volume, hosting: &Hosting) -> Result<SocketAddr> {
        let (name, began) = (name_of(&volume.id), Instant::now());
        // A pod that was over from the first is replaced. One that ends meanwhile has failed.
        let mut is_new = false;
        let mut delay = Cause::named("Terminating");
        while began.elapsed() < hosting.start_timeout {
            let pod = self.pods.get_opt(&name).await.map_err(unreachable)?;
            match pod.as_ref().map(|pod| (pod, state_of(pod))) {
                None => {
                    let claim = self.claims.get_opt(&name).await.map_err(unreachable)?;
                    let claim = claim.filter(|it| it.metadata.deletion_timestamp.is_none());
                    let claim =
                        claim.ok_or_else(|| Fault::unavailable("the session's volume is gone"))?;
                    let pod = self
                        .template()?
                        .pod(volume, &claim.metadata, hosting.idle_timeout);
                    create(&self.pods, pod, "pod").await?;
                    is_new = true;
                }
                Some((_, State::Running(ip))) => {
                    let address = SocketAddr::new(ip, PORT);
                    if let Ok(Ok(_)) = timeout(PAUSES.1, TcpStream::connect(address)).await {
                        return Ok(address);
                    }
                    delay = Cause::named("its runner cannot be reached");
                }
                Some((_, State::Starting(cause))) => (delay, is_new) = (cause, true),
                Some((pod, State::Over(cause))) => {
                    self.delete_pod(pod).await?;
                    if is_new {
                        return Err(cause.fault("cannot start"));
                    }
                }
            }
            pause(began).await;
        }
        // A pod that started later would take its share of the cluster for nobody.
        delete(&self.pods, &name, None).await?;
        let limit = humantime::format_duration(hosting.start_timeout);
        Err(delay.fault(&format!("did not start within {limit}")))
    }

    /// Why the connection to a pod broke.
    pub async fn cause_of_loss(&self, volume_id: &str) -> Fault {
        let began = Instant::now();
        while began.elapsed() < CAUSE_DEADLINE {
            match self
                .pods
                .get_opt(&name_of(volume_id))
                .await
                .map(|pod| pod.as_ref().map(state_of))
            {
                Ok(None) => return Cause::named("Deleted").loss(),
                Ok(Some(State::Over(cause))) => return cause.loss(),
                _ => pause(began).await,
            }
        }
        Fault::unavailable("the connection to the session's pod broke")
    }

    pub async fn labels(&self, tenant: Option<&str>) -> Result<Vec<Label>> {
        let claims = list(&self.claims, tenant).await?;
        let live = claims
            .iter()
            .filter(|it| it.metadata.deletion_timestamp.is_none());
        let read =
            |claim: &DynamicObject| serde_json::from_str(claim.annotations().get(LABEL_KEY)?).ok();
        Ok(live.filter_map(read).collect())
    }

    pub async fn relabel(&self, label: &Label) -> Result<()> {
        let patch = Patch::Merge(template::relabelling(label));
        unless_moot(
            self.claims
                .patch(&name_of(&label.id), &Default::default(), &patch)
                .await,
        )
    }

    /// The claim goes first, so that no pod is made for it meanwhile.
    pub async fn remove(&self, volume_id: &str) -> Result<()> {
        delete(&self.claims, &name_of(volume_id), None).await?;
        delete(&self.pods, &name_of(volume_id), None).await
    }

    pub async fn delete_pods_of(&self, tenant: &str) -> Result<()> {
        for pod in list(&self.pods, Some(tenant)).await? {
            self.delete_pod(&pod).await?;
        }
        Ok(())
    }

    /// Returns once the cluster has let go of all that was the tenant's.
    pub async fn remove_tenant(&self, tenant: &str, patience: Duration) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < patience {
            let mut is_done = true;
            for objects in [&self.claims, &self.pods] {
                for object in list(objects, Some(tenant)).await? {
                    is_done = false;
                    if object.metadata.deletion_timestamp.is_none() {
                        delete(objects, &object.name_any(), None).await?;
                    }
                }
            }
            if is_done {
                return Ok(());
            }
            pause(began).await;
        }
        Err(Fault::unavailable(
            "the cluster is still deleting the tenant's pods or volumes; repeat the request",
        ))
    }

    /// Deletes the pods that have no claim, and those whose end has had time to be read.
    pub async fn tidy(&self) -> Result<()> {
        let pods = list(&self.pods, None).await?;
        let claims = self.labels(None).await?;
        let claims: HashSet<_> = claims.iter().map(|label| name_of(&label.id)).collect();
        let before = std::mem::take(&mut *self.over_since.lock());
        for pod in &pods {
            let uid = pod.uid().unwrap_or_default();
            let since = before.get(&uid).copied().unwrap_or_else(Instant::now);
            let is_over = matches!(state_of(pod), State::Over(_));
            if !claims.contains(&pod.name_any()) || is_over && since.elapsed() > CAUSE_DEADLINE {
                self.delete_pod(pod).await?;
            } else if is_over {
                self.over_since.lock().insert(uid, since);
            }
        }
        Ok(())
    }

    /// This very pod, and not one that has taken its name since.
    async fn delete_pod(&self, pod: &DynamicObject) -> Result<()> {
        match pod.metadata.deletion_timestamp {
            Some(_) => Ok(()),
            None => delete(&self.pods, &pod.name_any(), pod.uid()).await,
        }
    }
}

async fn pause(began: Instant) {
    sleep((began.elapsed() / 10).clamp(PAUSES.0, PAUSES.1)).await;
}

async fn create(objects: &Objects, object: Value, what: &str) -> Result<()> {
    let object = serde_json::from_value(object).map_err(Fault::internal)?;
    match objects.create(&Default::default(), &object).await {
        // Another gateway was first.
        Err(kube::Error::Api(refusal)) if refusal.reason == "AlreadyExists" => Ok(()),
        Err(kube::Error::Api(refusal)) => {
            let summary = match refusal.message.contains("exceeded quota") {
                true => format!("the cluster's quota has no room for the session's {what}"),
                false => format!(
                    "the cluster refused the session's {what} ({})",
                    refusal.reason
                ),
            };
            Err(Fault::because(
                ErrorCode::Unavailable,
                &summary,
                refusal.message,
            ))
        }
        outcome => outcome.map(drop).map_err(unreachable),
    }
}

async fn delete(objects: &Objects, name: &str, uid: Option<String>) -> Result<()> {
    let params = DeleteParams::default().preconditions(Preconditions {
        uid,
        resource_version: None,
    });
    unless_moot(objects.delete(name, &params).await)
}

async fn list(objects: &Objects, tenant: Option<&str>) -> Result<Vec<DynamicObject>> {
    let mut params = ListParams::default()
        .labels(&selector(tenant))
        .limit(PAGE_SIZE);
    let mut all = Vec::new();
    loop {
        let page = objects.list(&params).await.map_err(unreachable)?;
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

/// An object that is gone, or has been replaced, needs no change.
fn unless_moot<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(refusal)) if matches!(refusal.code, 404 | 409) => Ok(()),
        outcome => outcome.map(drop).map_err(unreachable),
    }
}

fn unreachable(cause: kube::Error) -> Fault {
    Fault::because(ErrorCode::Unavailable, "cannot use the cluster", cause)
}
