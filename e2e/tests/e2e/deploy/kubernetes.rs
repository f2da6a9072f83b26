//! The overlays, as kustomize renders them.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use skillgate_e2e::{
    Authority, Client, Issuer, Namespace, RedisSetup, Setup, objects_in, repository,
};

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

pub const OVERLAYS: [&str; 2] = ["local", "tenants"];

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
        Self(objects_in(&text))
    }

    /// The chart with the values that stand for an overlay, in that overlay's namespace.
    pub fn of_chart(overlay: &str) -> Self {
        let mut helm = program("helm");
        helm.args([
            "template",
            "skillgate",
            "deploy/helm/skillgate",
            "--namespace",
            "skillgate",
        ]);
        if overlay != "local" {
            helm.arg(format!(
                "--values=deploy/helm/skillgate/values-{overlay}.yaml"
            ));
        }
        let mut objects = objects_in(&output(&mut helm));
        for object in objects.iter_mut().filter(|it| it["kind"] != "Namespace") {
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .entry("namespace")
                .or_insert(json!("skillgate"));
        }
        // A chart does not make the namespace of its own release.
        let namespace = fs::read_to_string(repository(&format!(
            "deploy/kubernetes/overlays/{overlay}/namespace.yaml"
        )));
        objects.extend(objects_in(&namespace.unwrap()));
        Self(objects)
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
            if source["secretKeyRef"]["optional"] == true && name != "SKILLGATE_TOKEN" {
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
    async fn run(
        &self,
        services: &[&str],
        scratch: &Setup,
        pods: Option<&Namespace>,
    ) -> (Network, String) {
        let mut containers: Vec<_> = services
            .iter()
            .map(|service| self.container(service, scratch))
            .collect();
        // It stands in for the service account's token, which a kubelet would mount.
        if let Some((gateway, pods)) = containers.last_mut().zip(pods) {
            gateway
                .variables
                .insert("KUBECONFIG".into(), "/kubeconfig".into());
            gateway
                .mounts
                .insert("/kubeconfig".into(), pods.kubeconfig());
        }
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
    let (_network, url) = Manifests::of("local", &[])
        .run(&services, &scratch, None)
        .await;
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
    let pods = Namespace::start();
    let edits = [
        ("skillgate-sessions", &*pods.name),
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
        .run(&services, &scratch, Some(&pods))
        .await;

    let token = issuer.token("acme", "ann", "admin");
    let ann = Client::new(&url, Some(&token));
    ann.get("/me").await.refused(401, "unauthorized");
    Client::new(&url, Some("admin"))
        .put("/tenants/acme", json!({}))
        .await
        .ok();
    smoke(&url, &token).await.unwrap();
    let opened = ann.post("/session", json!({})).await.ok();
    assert!(
        opened["workspaceCwd"]
            .as_str()
            .unwrap()
            .starts_with(pods.volumes().to_str().unwrap())
    );
    assert_eq!(pods.list("pods").await.len(), 1);
}

/// Leaves out what means nothing: the order of named entries, the hash in a name, and Helm's own mark.
fn normal(value: &Value) -> Value {
    match value {
        Value::String(text) if text.starts_with("skillgate-environment-") => {
            json!("skillgate-environment")
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(normal).collect();
            if items.iter().all(|item| item["name"].is_string()) {
                items.sort_by_key(Value::to_string);
            }
            json!(items)
        }
        Value::Object(members) => {
            let own = members
                .iter()
                .filter(|(_, value)| value["helm.sh/resource-policy"].is_null());
            let sorted: BTreeMap<_, _> = own.map(|(name, value)| (name, normal(value))).collect();
            json!(sorted)
        }
        other => other.clone(),
    }
}

#[test]
fn the_chart_renders_what_the_overlays_do() {
    let overlays = fs::read_dir(repository("deploy/kubernetes/overlays")).unwrap();
    assert_eq!(overlays.count(), OVERLAYS.len());
    for overlay in OVERLAYS {
        let [ours, charts] =
            [Manifests::of(overlay, &[]), Manifests::of_chart(overlay)].map(|manifests| {
                let objects = manifests.0.iter().map(normal);
                BTreeMap::from_iter(
                    objects.map(|it| (format!("{} {}", it["kind"], it["metadata"]["name"]), it)),
                )
            });
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(charts.keys()));
        for (name, object) in &ours {
            assert_eq!(object, &charts[name], "{overlay}: {name}");
        }
    }
}
