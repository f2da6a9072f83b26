//! A real kube-apiserver, with RBAC and pod security on.

use std::{net::Ipv4Addr, process::Command};

use reqwest::Method;
use serde_json::Value;

use crate::{Authority, PATIENCE, Process, Reply, Setup, eventually};

pub struct ApiServer {
    pub url: String,
    pub authority: String,
    http: reqwest::Client,
    _processes: [Process; 2],
    _scratch: Setup,
}

/// The first address of a block that no other test uses.
pub fn loopback_block() -> Ipv4Addr {
    Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), 1)
}

pub fn objects_in(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("YAML");
    all.into_iter().filter(Value::is_object).collect()
}

impl ApiServer {
    pub async fn start() -> Self {
        let ip = loopback_block().to_string();
        let authority = Authority::default();
        let issued = authority.issue(&ip);
        let scratch = Setup::default()
            .file("cert.pem", issued.cert)
            .file("key.pem", issued.key)
            .file("tokens.csv", "admin,admin,admin,system:masters");
        let spawn = |line: String| {
            let mut words = line.split_whitespace();
            let mut command = Command::new(words.next().expect("a program"));
            command
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            Process::spawn(command.args(words).current_dir(scratch.path("")))
        };
        let clients = format!("http://{ip}:2379");
        let peers = format!("http://{ip}:2380");
        let url = format!("https://{ip}:6443");
        let etcd = spawn(format!(
            "etcd --listen-client-urls {clients} --advertise-client-urls {clients} --listen-peer-urls {peers}
             --initial-advertise-peer-urls {peers} --initial-cluster default={peers} --unsafe-no-fsync"
        ));
        // No controller runs here to make the service account that every pod needs.
        let mut server = spawn(format!(
            "kube-apiserver --etcd-servers {clients} --bind-address {ip} --advertise-address {ip}
             --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 --token-auth-file tokens.csv
             --tls-cert-file cert.pem --tls-private-key-file key.pem --service-account-issuer {url}
             --service-account-key-file cert.pem --service-account-signing-key-file key.pem
             --authorization-mode RBAC --disable-admission-plugins ServiceAccount"
        ));
        server
            .wait_for_line("Serving securely")
            .expect("kube-apiserver ended");
        let root =
            reqwest::Certificate::from_pem(authority.pem().as_bytes()).expect("a certificate");
        // Callers have runtimes of their own, and a connection belongs to the one that opened it.
        let http = reqwest::Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0);
        let api = Self {
            url,
            authority: authority.pem(),
            http: http
                .tls_certs_only([root])
                .timeout(PATIENCE)
                .build()
                .expect("a client"),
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

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.request_as("admin", method, path)
    }

    pub fn request_as(&self, token: &str, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(token)
    }

    /// The answer, and its warnings. An unknown field is an error.
    pub async fn create(&self, object: &Value) -> (Reply, Vec<String>) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let version = text(&object["apiVersion"]).expect("a version");
        let kind = text(&object["kind"]).expect("a kind");
        let group = if version == "v1" { "api" } else { "apis" };
        let namespace =
            text(&object["metadata"]["namespace"]).map(|name| format!("namespaces/{name}/"));
        let plural = format!("{}s", kind.to_lowercase()).replace("cys", "cies");
        let path = format!(
            "/{group}/{version}/{}{plural}?fieldValidation=Strict",
            namespace.unwrap_or_default()
        );
        let reply = Reply::to(self.request(Method::POST, &path).json(object)).await;
        let warnings = reply.headers.get_all("warning").iter();
        let warnings = warnings
            .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
            .collect();
        (reply, warnings)
    }
}
