//! The overlays, as kustomize renders them.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use skillgate_e2e::{Authority, Client, Issuer, RedisSetup, Setup};

use super::{
    containers::{Container, Network, OWN_ADDRESS, items, words},
    output, program, smoke,
};

/// The Secret `skillgate`, as the manual has the operator make it.
const SECRET: [(&str, &str); 3] = [
    ("token", "admin"),
    ("service-token", "internal"),
    ("redis-password", "p@ss/word"),
];

pub struct Manifests(pub Vec<Value>);

impl Manifests {
    /// `edits` are the operator's: each replaces a placeholder.
    pub fn of(overlay: &str, edits: &[(&str, &str)]) -> Self {
        let mut text = output(
            program("kustomize").args(["build", &format!("deploy/kubernetes/overlays/{overlay}")]),
        );
        for (placeholder, value) in edits {
            assert!(text.contains(placeholder), "{placeholder}");
            text = text.replace(placeholder, value);
        }
        Self(
            text.split("\n---\n")
                .map(|object| serde_saphyr::from_str(&format!("{object}\n")).unwrap())
                .collect(),
        )
    }

    fn named(&self, kind: &str, name: &Value) -> &Value {
        let found = self
            .0
            .iter()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == *name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// The template of the pods that a Service selects.
    fn pod_behind(&self, service: &Value) -> &Value {
        let selector = &self.named("Service", service)["spec"]["selector"];
        let mut templates = self
            .0
            .iter()
            .filter_map(|object| object["spec"].get("template"));
        templates
            .find(|pod| selects(selector, pod))
            .unwrap_or_else(|| panic!("{service} selects no pod"))
    }

    fn container(&self, service: &str, scratch: &Setup) -> Container {
        let pod = &self.pod_behind(&json!(service))["spec"];
        assert_eq!(
            pod["enableServiceLinks"], false,
            "Kubernetes would add variables that this test does not"
        );
        let container = &pod["containers"][0];
        let variables = self.variables(container);
        let entry_point = container
            .get("command")
            .map_or_else(|| vec!["skillgate".to_owned()], words);
        let command = entry_point.into_iter().chain(words(&container["args"]));
        Container {
            host: service.to_owned(),
            command: command.map(|word| expand(&word, &variables)).collect(),
            mounts: items(&container["volumeMounts"])
                .map(|mount| self.mount(pod, mount, scratch))
                .collect(),
            health_check: words(&container["readinessProbe"]["exec"]["command"]),
            variables,
        }
    }

    fn variables(&self, container: &Value) -> BTreeMap<String, String> {
        let maps = items(&container["envFrom"]).filter_map(|source| source.get("configMapRef"));
        let mut variables: BTreeMap<_, _> = maps.flat_map(|map| self.data(map)).collect();
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"];
            let name = variable["name"].as_str().unwrap();
            if source["secretKeyRef"]["optional"] == true {
                continue;
            }
            let value = if let Some(value) = variable["value"].as_str() {
                expand(value, &variables)
            } else if source["fieldRef"]["fieldPath"] == "status.podIP" {
                OWN_ADDRESS.to_owned()
            } else {
                assert_eq!(source["secretKeyRef"]["name"], "skillgate");
                BTreeMap::from(SECRET)[source["secretKeyRef"]["key"].as_str().unwrap()].to_owned()
            };
            assert_eq!(
                source.get("secretKeyRef").is_some(),
                name.ends_with("_TOKEN") || name.contains("_PASS") || name.ends_with("_AUTH")
            );
            variables.insert(name.to_owned(), value);
        }
        variables
    }

    fn data(&self, reference: &Value) -> BTreeMap<String, String> {
        serde_json::from_value(self.named("ConfigMap", &reference["name"])["data"].clone()).unwrap()
    }

    fn mount(&self, pod: &Value, mount: &Value, scratch: &Setup) -> (String, std::path::PathBuf) {
        let folder = format!(
            "volumes/{}/{}",
            mount["name"].as_str().unwrap(),
            mount["subPath"].as_str().unwrap_or("")
        );
        fs::create_dir_all(scratch.path(&folder)).unwrap();
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
        if let Some(map) = volume.and_then(|volume| volume.get("configMap")) {
            assert_eq!(
                (&map["name"], mount.get("subPath")),
                (&json!("skillgate-config"), None),
                "it must reload"
            );
            self.data(map)
                .iter()
                .for_each(|(file, text)| scratch.write(&format!("{folder}/{file}"), text));
        }
        (
            mount["mountPath"].as_str().unwrap().to_owned(),
            scratch.path(&folder),
        )
    }

    /// Every call to a Service that a container's variables name must get past the network
    /// policies.
    fn assert_policies_admit(&self, caller: &Container) {
        let from = self.pod_behind(&json!(caller.host));
        for (host, port) in caller
            .variables
            .values()
            .filter_map(|url| url.split_once("://")?.1.split_once(':'))
        {
            let host = if host == OWN_ADDRESS {
                &caller.host
            } else {
                host
            };
            if !host.starts_with("skillgate-") {
                continue;
            }
            let to = self.pod_behind(&json!(host));
            let port = json!(port.parse::<u16>().unwrap());
            for (pod, direction, side, peer) in
                [(to, "ingress", "from", from), (from, "egress", "to", to)]
            {
                let policies = self
                    .0
                    .iter()
                    .filter(|object| object["kind"] == "NetworkPolicy");
                let own = policies
                    .filter(|policy| selects(&policy["spec"]["podSelector"]["matchLabels"], pod));
                let rules: Vec<_> = own
                    .flat_map(|policy| items(&policy["spec"][direction]))
                    .collect();
                let admits = |rule: &&Value| {
                    items(&rule["ports"]).any(|open| open["port"] == port)
                        && items(&rule[side])
                            .any(|allowed| selects(&allowed["podSelector"]["matchLabels"], peer))
                };
                let is_unrestricted = rules.is_empty() && direction == "egress";
                assert!(
                    is_unrestricted || rules.iter().any(admits),
                    "{direction}: {} to {host}:{port}",
                    caller.host
                );
            }
        }
    }

    /// Starts the containers behind these Services, and returns the gateway's URL.
    async fn run(&self, services: &[&str], scratch: &Setup) -> (Network, String) {
        let containers: Vec<_> = services
            .iter()
            .map(|service| self.container(service, scratch))
            .collect();
        containers
            .iter()
            .for_each(|container| self.assert_policies_admit(container));
        let network = Network::start(&containers, scratch).await;
        for service in services {
            let annotations = &self.pod_behind(&json!(service))["metadata"]["annotations"];
            if let Some(port) = annotations["prometheus.io/port"].as_str() {
                network.assert_serves_metrics(service, port).await;
            }
        }
        let port = &self.named("Service", &json!("skillgate-gateway"))["spec"]["ports"][0]["port"];
        let url = network.url("skillgate-gateway", port);
        (network, url)
    }
}

fn selects(labels: &Value, pod: &Value) -> bool {
    labels.as_object().is_some_and(|labels| {
        labels
            .iter()
            .all(|(key, value)| pod["metadata"]["labels"][key] == *value)
    })
}

fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    variables
        .iter()
        .fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("$({name})"), value)
        })
}

#[tokio::test]
async fn the_local_overlay_does_the_main_job() {
    let services = [
        "skillgate-redis",
        "skillgate-policy",
        "skillgate-skills",
        "skillgate-gateway",
    ];
    let scratch = Setup::default();
    let (_network, url) = Manifests::of("local", &[]).run(&services, &scratch).await;
    smoke(&url, "admin").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tenants_overlay_does_the_main_job_for_a_tenant_of_its_issuer() {
    let authority = Authority::default();
    let issuer = Issuer::start().await;
    let scratch = Setup::default();
    let redis = RedisSetup::default()
        .tls(&authority)
        .password(BTreeMap::from(SECRET)["redis-password"])
        .start();
    let config = "  skillgate.yaml: |\n";
    let edits = [
        ("rediss://redis.example.com:6379", &*redis.url()),
        ("https://login.example.com", &issuer.url),
        (
            config,
            &format!(
                "  ca.pem: {}\n{config}    redis_ca: ca.pem\n",
                json!(authority.pem())
            ),
        ),
    ];
    let services = ["skillgate-policy", "skillgate-skills", "skillgate-gateway"];
    let (_network, url) = Manifests::of("tenants", &edits)
        .run(&services, &scratch)
        .await;

    let token = issuer.token("acme", "ann", "admin");
    smoke(&url, &token).await.unwrap();
    let opened = Client::new(&url, Some(&token))
        .post("/session", json!({}))
        .await
        .ok();
    assert_eq!(
        opened["workspaceCwd"],
        json!(scratch.path("volumes/workspaces/tenants/acme"))
    );
}
