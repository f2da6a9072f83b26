//! Skillgate on each way of running Redis.

mod cluster;
mod full;
mod losses;
mod replication;
mod scripts;
mod sentinel;
mod standalone;

use std::process::Command;

use serde_json::json;
use skillgate_e2e::{Client, RedisServer, Service, Session, Setup, eventually};

const PASSWORD: &str = "hunter2-of-redis";

/// All three services in one process, on a Redis.
struct Skillgate {
    admin: Client,
    service: Service,
    _setup: Setup,
}

impl Skillgate {
    fn start(url: &str, variables: &[(&str, String)]) -> Self {
        let setup = Setup::default();
        let service = Service::start(serve(&setup, url, variables));
        Self {
            admin: Client::new(&service.url, None),
            service,
            _setup: setup,
        }
    }

    /// A new session in which `make` is allowed, and the path that revokes that.
    async fn granted(&self) -> (Session, String) {
        let session = self.admin.open(json!({})).await;
        let granted = session
            .post("/grants", json!({ "rules": ["Bash(make)"] }))
            .await
            .ok();
        assert_eq!(session.decide("make").await, "allow");
        (
            session,
            format!("/grants/{}", granted["grants"][0]["id"].as_str().unwrap()),
        )
    }

    async fn becomes_ready(&self) {
        eventually("Skillgate is ready", || async {
            self.admin.get("/ready").await.status == 200
        })
        .await;
    }
}

fn serve(setup: &Setup, url: &str, variables: &[(&str, String)]) -> Command {
    let mut command = setup.command(&["serve", "--workspace", "workspace", "--redis", url]);
    command.envs(variables.iter().cloned());
    command
}

fn password() -> (&'static str, String) {
    ("SKILLGATE_REDIS_PASSWORD", PASSWORD.to_owned())
}

fn ca_of(server: &RedisServer) -> (&'static str, String) {
    ("SKILLGATE_REDIS_CA", server.ca().display().to_string())
}

fn one_replica() -> (&'static str, String) {
    ("SKILLGATE_REDIS_REPLICAS", "1".to_owned())
}

/// The first decision that comes, however many errors come before it.
async fn next_decision(session: &Session, command: &str) -> String {
    let decision = std::cell::OnceCell::new();
    eventually("a check is answered", || async {
        let reply = session.try_command(command).await;
        reply.status != 503
            && decision
                .set(reply.ok()["decision"].as_str().unwrap().to_owned())
                .is_ok()
    })
    .await;
    decision.into_inner().unwrap()
}
