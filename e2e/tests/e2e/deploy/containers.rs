//! Runs containers as local processes. Each has a loopback address of its own, and so keeps its
//! ports.

use std::{collections::BTreeMap, net::Ipv4Addr, path::PathBuf, process::Command};

use skillgate_e2e::{Client, Process, Setup, binary, eventually, loopback_block};

use super::{outcome, program};

/// Stands for a container's own address, as it does for a server.
pub const OWN_ADDRESS: &str = "0.0.0.0";

#[derive(Clone)]
pub struct Container {
    /// The name by which the others reach it.
    pub host: String,
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// From a folder in the container to one here.
    pub mounts: BTreeMap<String, PathBuf>,
    pub health_check: Vec<String>,
}

pub struct Network {
    addresses: BTreeMap<String, Ipv4Addr>,
    pub processes: BTreeMap<String, Process>,
}

impl Network {
    /// Starts each container once the one before has passed its own health check.
    pub async fn start(containers: &[Container], scratch: &Setup) -> Self {
        let mut network = Self::of(containers);
        for container in containers {
            network.run(container, scratch);
            network.await_health(container, scratch).await;
        }
        network
    }

    /// Gives each an address, and starts none.
    pub fn of(containers: &[Container]) -> Self {
        let addresses = (loopback_block().to_bits()..).map(Ipv4Addr::from_bits);
        let hosts = containers.iter().map(|container| container.host.clone());
        Self {
            addresses: hosts.zip(addresses).collect(),
            processes: BTreeMap::new(),
        }
    }

    pub fn run(&mut self, container: &Container, scratch: &Setup) {
        let mut process = Process::spawn(&mut self.command(container, &container.command, scratch));
        let marker = if container.command[0] == "skillgate" {
            "listening on"
        } else {
            "Ready to accept"
        };
        process
            .wait_for_line(marker)
            .unwrap_or_else(|| panic!("{} ended", container.host));
        self.processes.insert(container.host.clone(), process);
    }

    pub async fn await_health(&self, container: &Container, scratch: &Setup) {
        let is_healthy =
            async || outcome(&mut self.command(container, &container.health_check, scratch)).0;
        eventually(&format!("{} is healthy", container.host), is_healthy).await;
    }

    pub fn url(&self, host: &str, port: impl std::fmt::Display) -> String {
        format!("http://{}:{port}", self.addresses[host])
    }

    pub async fn assert_serves_metrics(&self, host: &str, port: impl std::fmt::Display) {
        let request =
            Client::new(&self.url(host, port), None).request(reqwest::Method::GET, "/metrics");
        assert_eq!(request.send().await.unwrap().status(), 200, "{host}");
    }

    /// `words`, as they would run in the container.
    pub fn command(&self, container: &Container, words: &[String], scratch: &Setup) -> Command {
        let own = self.addresses[&container.host].to_string();
        let local = |text: &String| {
            if text.starts_with('/') {
                let mount = container
                    .mounts
                    .iter()
                    .find(|(target, _)| text.starts_with(*target));
                let (target, source) =
                    mount.unwrap_or_else(|| panic!("{} does not mount {text}", container.host));
                return text.replacen(target, source.to_str().unwrap(), 1);
            }
            let hosts = self
                .addresses
                .iter()
                .map(|(host, ip)| (format!("//{host}:"), format!("//{ip}:")));
            hosts.fold(text.replace(OWN_ADDRESS, &own), |text, (named, found)| {
                text.replace(&named, &found)
            })
        };
        let mut command = program(&words[0].replace("skillgate", binary().to_str().unwrap()));
        if words[0] == "redis-cli" {
            command.args(["-h", &own]);
        }
        command
            .args(words[1..].iter().map(local))
            .current_dir(scratch.path("workspace"));
        command.envs(
            container
                .variables
                .iter()
                .map(|(name, value)| (name, local(value))),
        );
        command.env("HOME", scratch.path("home"));
        command
    }
}

pub fn words(list: &serde_json::Value) -> Vec<String> {
    items(list)
        .map(|word| word.as_str().unwrap().to_owned())
        .collect()
}

/// None, if the list is absent.
pub fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}
