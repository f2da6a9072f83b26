//! Reads what a pod's status says.

use std::net::IpAddr;

use kube::api::DynamicObject;
use serde_json::Value;
use skillgate_wire::{ErrorCode, Fault};

/// A container that waits for one of these reasons will not start by waiting longer.
const HOPELESS: [&str; 6] = [
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

pub enum State {
    Starting(Cause),
    Running(IpAddr),
    /// It will not serve, or not again.
    Over(Cause),
}

/// Kubernetes's own words.
#[derive(Default)]
pub struct Cause {
    /// One word, such as `OOMKilled`.
    reason: String,
    /// It may name nodes and registries, so it is for the operator alone.
    message: String,
}

impl Cause {
    pub fn named(reason: &str) -> Self {
        Self {
            reason: reason.to_owned(),
            ..Self::default()
        }
    }

    fn at(holder: &Value) -> Option<Self> {
        Some(Self {
            reason: text(holder, "/reason")?.to_owned(),
            message: text(holder, "/message").unwrap_or_default().to_owned(),
        })
    }

    /// `what` continues "the session's pod …".
    pub fn fault(&self, what: &str) -> Fault {
        let summary = format!("the session's pod {what} ({})", self.reason);
        match self.message.as_str() {
            "" => Fault::new(ErrorCode::Unavailable, summary),
            message => Fault::because(ErrorCode::Unavailable, &summary, message),
        }
    }

    /// For a pod that was in use.
    pub fn loss(&self) -> Fault {
        self.fault(match self.reason.as_str() {
            "OOMKilled" => "was killed for using too much memory",
            "Deleted" => "was deleted",
            "Evicted"
            | "EvictionByEvictionAPI"
            | "TerminationByKubelet"
            | "PreemptionByScheduler"
            | "DeletionByTaintManager" => "was evicted",
            _ => "has ended",
        })
    }
}

pub fn state_of(pod: &DynamicObject) -> State {
    let status = pod.data.get("status").unwrap_or(&Value::Null);
    let runner = pod.data.pointer("/spec/containers/0/name");
    let own = items(status, "/containerStatuses").find(|it| it.get("name") == runner);
    let containers =
        items(status, "/initContainerStatuses").chain(items(status, "/containerStatuses"));
    let waiting: Vec<_> = containers
        .filter_map(|it| Cause::at(it.pointer("/state/waiting")?))
        .collect();
    let condition = |kind, value| {
        let is_it =
            |it: &&Value| (text(it, "/type"), text(it, "/status")) == (Some(kind), Some(value));
        items(status, "/conditions").find(is_it).and_then(Cause::at)
    };
    let phase = text(status, "/phase").unwrap_or("Pending");
    let is_finished = matches!(phase, "Succeeded" | "Failed");
    // The most telling cause comes first: an evicted container also reports that it was killed.
    let end = Cause::at(status)
        .filter(|_| is_finished)
        .or_else(|| condition("DisruptionTarget", "True"))
        .or_else(|| {
            pod.metadata
                .deletion_timestamp
                .as_ref()
                .map(|_| Cause::named("Deleted"))
        })
        .or_else(|| Cause::at(own?.pointer("/state/terminated")?))
        .or_else(|| is_finished.then(|| Cause::named(phase)));
    let address = text(status, "/podIP").and_then(|ip| ip.parse().ok());
    let waiting = waiting
        .into_iter()
        .max_by_key(|it| HOPELESS.contains(&it.reason.as_str()));
    match (end, waiting, address) {
        (Some(cause), ..) => State::Over(cause),
        (_, Some(cause), _) if HOPELESS.contains(&cause.reason.as_str()) => State::Over(cause),
        (_, _, Some(address)) if phase == "Running" => State::Running(address),
        (_, waiting, _) => {
            let cause = waiting.or_else(|| condition("PodScheduled", "False"));
            State::Starting(cause.unwrap_or_else(|| Cause::named(phase)))
        }
    }
}

fn text<'v>(value: &'v Value, pointer: &str) -> Option<&'v str> {
    value.pointer(pointer)?.as_str()
}

fn items<'v>(value: &'v Value, pointer: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    value
        .pointer(pointer)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
}
