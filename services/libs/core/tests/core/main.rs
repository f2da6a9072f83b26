//! The core on the real policy and skill services, in this process and with no port.
#![cfg(test)]

mod hooks;
mod invoke;

use std::sync::Arc;

use serde_json::{Value, json};
use skillgate_config::{Config, LiveConfig};
use skillgate_core::{Core, Services, Sharing};
use skillgate_policy::Policy;
use skillgate_proto::{
    common::v1::Caller,
    policy::v1::*,
    skills::v1::{Invoker, ManifestFile},
    stored::Project,
};
use skillgate_runner::{Host, LocalRunner};
use skillgate_skills::Skills;
use skillgate_store::Backend;
use skillgate_wire::{ErrorCode, PolicyApi, Principal, Role, convert::new_call};
use tokio_util::sync::CancellationToken;

fn core(yaml: &str) -> Core {
    let config = LiveConfig::from(Arc::new(
        Config::parse(yaml, "/skillgate.yaml".as_ref()).unwrap(),
    ));
    let backend = Backend::in_memory().unwrap();
    let policy = PolicyApi::new(Arc::new(Policy::new(
        config.clone(),
        &backend,
        CancellationToken::new(),
    )));
    let skills = Arc::new(Skills::new(config.clone(), None, &backend, policy.clone()));
    let host = Host {
        address: ([127, 0, 0, 1], 0).into(),
        workspace: "/".into(),
        home: None,
    };
    let runner = LocalRunner::new(&config, host, Default::default).unwrap();
    Core::new(
        config,
        Arc::new(Services { policy, skills }),
        runner,
        "http://127.0.0.1:4170".to_owned(),
        None,
    )
}

fn party(role: Role) -> Principal {
    let caller = Caller {
        tenant: "default".to_owned(),
        subject: "ann".to_owned(),
        role: role.into(),
        ..Caller::default()
    };
    Principal::new(Some(caller)).unwrap()
}

/// Oldest first.
async fn logged(core: &Core) -> Vec<Verdict> {
    let request = ListDecisionsRequest {
        caller: party(Role::Admin).caller(),
        after: "0-0".to_owned(),
        ..Default::default()
    };
    let page = core
        .policy()
        .unwrap()
        .decisions
        .list_decisions(tonic::Request::new(request))
        .await
        .unwrap();
    page.into_inner()
        .decisions
        .into_iter()
        .filter_map(|record| record.verdict)
        .collect()
}
