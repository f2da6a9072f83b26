//! A cluster for sessions' pods: a real API server, the tenants overlay's Role and template, and a
//! stand-in for the kubelet.

mod api_server;
mod kubelet;

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, Weak},
    thread::{self, JoinHandle},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use self::api_server::{ApiServer, loopback_block, objects_in};
use self::kubelet::{Kubelet, Node};
use crate::{Reply, Setup, repository};

const OVERLAY: &str = "deploy/kubernetes/overlays/tenants";

/// One test's own. Tests that run at the same time share an API server, which is slow to start.
pub struct Namespace {
    pub name: String,
    /// Of the gateway's service account.
    pub token: String,
    node: Arc<Mutex<Node>>,
    kubelet: Option<(CancellationToken, JoinHandle<()>)>,
    pub api: Arc<ApiServer>,
    scratch: Setup,
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime")
}

impl Namespace {
    /// It blocks, and may be called inside a runtime.
    pub fn start() -> Self {
        thread::spawn(|| {
            let api = Self::shared_server();
            runtime().block_on(Self::create(api))
        })
        .join()
        .expect("a namespace")
    }

    fn shared_server() -> Arc<ApiServer> {
        static SHARED: Mutex<Weak<ApiServer>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(|it| it.into_inner());
        let api = shared
            .upgrade()
            .unwrap_or_else(|| Arc::new(runtime().block_on(ApiServer::start())));
        *shared = Arc::downgrade(&api);
        api
    }

    async fn create(api: Arc<ApiServer>) -> Self {
        let name = format!("sessions-{}", fastrand::u32(..));
        let own = |file| {
            let text = fs::read_to_string(repository(OVERLAY).join(file)).expect("the overlay");
            text.replace("skillgate-sessions", &name)
        };
        // The gateway's own namespace holds only its service account here.
        let home = format!("{name}-gateway");
        api.create(
            &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": home } }),
        )
        .await
        .0
        .ok();
        for mut object in objects_in(
            &own("sessions.yaml")
                .replace("namespace: skillgate }", &format!("namespace: {home} }}")),
        ) {
            if object["kind"] == "ServiceAccount" {
                object["metadata"]["namespace"] = json!(home);
            }
            api.create(&object).await.0.ok();
        }
        let path = format!("/api/v1/namespaces/{home}/serviceaccounts/skillgate-gateway/token");
        let issued = Reply::to(
            api.request(Method::POST, &path)
                .json(&json!({ "spec": {} })),
        )
        .await
        .ok();
        let mut this = Self {
            token: issued["status"]["token"]
                .as_str()
                .expect("a token")
                .to_owned(),
            scratch: Setup::default().file("session-pod.yaml", own("session-pod.yaml")),
            node: Arc::default(),
            kubelet: None,
            name,
            api,
        };
        this.scratch
            .write("kubeconfig", this.kubeconfig_for(&this.token));
        fs::create_dir(this.volumes()).expect("a folder");
        let pods = this.path("pods");
        crate::eventually("the Role is in force", async || {
            Reply::to(this.api.request_as(&this.token, Method::GET, &pods))
                .await
                .status
                == 200
        })
        .await;

        let (stop, admin) = (CancellationToken::new(), this.client_config("admin").await);
        let (node, volumes, namespace, stopped) = (
            this.node.clone(),
            this.volumes(),
            this.name.clone(),
            stop.clone(),
        );
        let running = thread::spawn(move || {
            runtime().block_on(stopped.run_until_cancelled(async {
                let client = admin.try_into().expect("a client");
                Kubelet {
                    node,
                    volumes,
                    client,
                    namespace,
                }
                .run()
                .await
            }));
        });
        this.kubelet = Some((stop, running));
        this
    }

    fn kubeconfig_for(&self, token: &str) -> String {
        let cluster = json!({ "server": self.api.url, "certificate-authority-data": BASE64_STANDARD.encode(&self.api.authority) });
        let config = json!({
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "current-context": "test",
        });
        config.to_string()
    }

    pub async fn client_config(&self, token: &str) -> kube::Config {
        rustls::crypto::aws_lc_rs::default_provider()
            .install_default()
            .ok();
        let file =
            kube::config::Kubeconfig::from_yaml(&self.kubeconfig_for(token)).expect("a kubeconfig");
        kube::Config::from_custom_kubeconfig(file, &Default::default())
            .await
            .expect("a configuration")
    }

    /// With the gateway's own rights.
    pub fn kubeconfig(&self) -> PathBuf {
        self.scratch.path("kubeconfig")
    }

    pub fn template(&self) -> PathBuf {
        self.scratch.path("session-pod.yaml")
    }

    /// Holds a folder for each claim.
    pub fn volumes(&self) -> PathBuf {
        self.scratch.path("volumes")
    }

    pub fn node(&self) -> MutexGuard<'_, Node> {
        self.node.lock().expect("the node")
    }

    pub fn path(&self, resource: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}", self.name)
    }

    pub async fn list(&self, resource: &str) -> Vec<Value> {
        let list = Reply::to(self.api.request(Method::GET, &self.path(resource)))
            .await
            .ok();
        list["items"].as_array().cloned().unwrap_or_default()
    }

    pub async fn delete_pods(&self) {
        Reply::to(self.api.request(Method::DELETE, &self.path("pods")))
            .await
            .ok();
        crate::eventually("the pods are gone", async || {
            self.list("pods").await.is_empty()
        })
        .await;
    }

    /// Kills every container. `end` may have a `podReason`, a `containerReason` and a `message`.
    pub fn kill_pods(&self, end: &Value) {
        for container in self.node().containers.values_mut() {
            container.end = end.clone();
            container.process.kill();
        }
    }

    /// Whether no pod, claim, process or file is left.
    pub async fn is_empty(&self) -> bool {
        self.list("pods").await.is_empty()
            && self.list("persistentvolumeclaims").await.is_empty()
            && self.node().containers.is_empty()
            && fs::read_dir(self.volumes())
                .expect("the volumes")
                .next()
                .is_none()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if let Some((stop, running)) = self.kubelet.take() {
            stop.cancel();
            running.join().ok();
        }
    }
}
