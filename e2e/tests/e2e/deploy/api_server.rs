//! A real kube-apiserver judges the overlays.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use skillgate_e2e::{Authority, PATIENCE, Process, Reply, Setup, eventually, repository};

use super::{containers::loopback_block, kubernetes::Manifests, program};

struct ApiServer {
    url: String,
    http: reqwest::Client,
    _processes: [Process; 2],
    _scratch: Setup,
}

impl ApiServer {
    async fn start() -> Self {
        let ip = loopback_block().to_string();
        let authority = Authority::default();
        let issued = authority.issue(&ip);
        let scratch = Setup::default()
            .file("cert.pem", issued.cert)
            .file("key.pem", issued.key)
            .file("tokens.csv", "admin,admin,admin,system:masters");
        let spawn = |line: String| {
            let mut words = line.split_whitespace();
            Process::spawn(
                program(words.next().unwrap())
                    .args(words)
                    .current_dir(scratch.path("")),
            )
        };
        let clients = format!("http://{ip}:2379");
        let peers = format!("http://{ip}:2380");
        let url = format!("https://{ip}:6443");
        let etcd = spawn(format!(
            "etcd --listen-client-urls {clients} --advertise-client-urls {clients} --listen-peer-urls {peers}
             --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"
        ));
        // No controller runs here to make the service account that every pod needs.
        let mut server = spawn(format!(
            "kube-apiserver --etcd-servers {clients} --bind-address {ip} --advertise-address {ip}
             --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 --token-auth-file tokens.csv
             --tls-cert-file cert.pem --tls-private-key-file key.pem --service-account-issuer {url}
             --service-account-key-file cert.pem --service-account-signing-key-file key.pem
             --disable-admission-plugins ServiceAccount"
        ));
        server
            .wait_for_line("Serving securely")
            .expect("kube-apiserver ended");
        let root = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([root])
            .timeout(PATIENCE)
            .build()
            .unwrap();
        let api = Self {
            url,
            http,
            _processes: [etcd, server],
            _scratch: scratch,
        };
        let readiness = || api.request(Method::GET, "/readyz").send();
        eventually("the API server is ready", async || {
            readiness().await.is_ok_and(|reply| reply.status() == 200)
        })
        .await;
        api
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth("admin")
    }

    /// The answer, and its warnings. An unknown field is an error.
    async fn create(&self, object: &Value) -> (Reply, Vec<String>) {
        let version = object["apiVersion"].as_str().unwrap();
        let kind = object["kind"].as_str().unwrap();
        let group = if version == "v1" { "api" } else { "apis" };
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .map(|name| format!("namespaces/{name}/"));
        let plural = format!("{}s", kind.to_lowercase())
            .replace("cys", "cies")
            .replace("sss", "sses");
        let path = format!(
            "/{group}/{version}/{}{plural}?fieldValidation=Strict",
            namespace.unwrap_or_default()
        );
        let reply = Reply::to(self.request(Method::POST, &path).json(object)).await;
        let warnings = reply
            .headers
            .get_all("warning")
            .iter()
            .map(|text| text.to_str().unwrap().to_owned())
            .collect();
        (reply, warnings)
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
async fn it_accepts_every_overlay_as_restricted_with_no_warning() {
    let api = ApiServer::start().await;
    let overlays: Vec<_> = fs::read_dir(repository("deploy/kubernetes/overlays"))
        .unwrap()
        .collect();
    assert!(overlays.len() >= 2);
    for overlay in overlays {
        // Each gets a namespace of its own, with the labels that it gives its own.
        let name = overlay.unwrap().file_name().into_string().unwrap();
        let mut objects = Manifests::of(
            &name,
            &[("namespace: skillgate\n", &format!("namespace: {name}\n"))],
        )
        .0;
        assert_eq!(objects[0]["kind"], "Namespace");
        objects[0]["metadata"]["name"] = json!(name);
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
