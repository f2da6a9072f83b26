//! The operator's template, and the objects that are made from it.
//!
//! They stay JSON, so that a field which is newer than the client library reaches the cluster too.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};
use skillgate_proto::policy::v1::Volume;
use skillgate_runner::Label;
use skillgate_text::read_text;

use crate::digest;

const MAX_FILE_MIB: u64 = 1;

/// The name of the session's volume in the template's pod.
const VOLUME: &str = "session";
pub const PORT: u16 = 4174;

const NAME_KEY: &str = "app.kubernetes.io/name";
const NAME: &str = "skillgate-session";
const TENANT_KEY: &str = "skillgate/tenant";
pub const LABEL_KEY: &str = "skillgate/volume";

pub struct Template {
    pod: Value,
    claim: Value,
    /// Where the runner's container has the volume.
    pub mount: String,
}

impl Template {
    pub fn read(file: &Path) -> Result<Self, String> {
        let text = read_text(file, MAX_FILE_MIB).map_err(|error| error.to_string())?;
        Self::parse(&text).map_err(|problem| format!("{}: {problem}", file.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let objects: Vec<Value> = serde_saphyr::from_multiple(text).map_err(|it| it.to_string())?;
        let only = |kind: &str| {
            let mut found = objects
                .iter()
                .filter(|it| it.get("kind") == Some(&json!(kind)));
            let only = found.next().filter(|_| found.next().is_none()).cloned();
            only.ok_or_else(|| format!("it must have one {kind}"))
        };
        let (pod, claim) = (only("Pod")?, only("PersistentVolumeClaim")?);
        let mounts = pod.pointer("/spec/containers/0/volumeMounts");
        let mount = (mounts.and_then(Value::as_array).into_iter().flatten())
            .find(|mount| mount.get("name") == Some(&json!(VOLUME)))
            .and_then(|mount| mount.get("mountPath")?.as_str())
            .ok_or_else(|| {
                format!("the pod's first container must mount a volume called `{VOLUME}`")
            })?;
        Ok(Self {
            mount: mount.trim_end_matches('/').to_owned(),
            pod,
            claim,
        })
    }

    pub fn namespace(&self) -> Option<&str> {
        self.pod.pointer("/metadata/namespace")?.as_str()
    }

    pub fn claim(&self, label: &Label) -> Value {
        let mut claim = self.claim.clone();
        merge(
            &mut claim,
            identity(&label.id, &tenant_label(&label.tenant)),
        );
        merge(&mut claim, relabelling(label));
        claim
    }

    /// The pod belongs to the tenant that `claim` does.
    pub fn pod(&self, volume: &Volume, claim: &kube::core::ObjectMeta, idle: Duration) -> Value {
        let tenant = claim.labels.as_ref().and_then(|it| it.get(TENANT_KEY));
        let mut pod = self.pod.clone();
        merge(
            &mut pod,
            identity(&volume.id, tenant.map_or("", String::as_str)),
        );
        let source = json!({ "name": VOLUME, "persistentVolumeClaim": { "claimName": name_of(&volume.id) } });
        let spec = json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // The runner exits when it is idle, and a pod that has failed keeps the cause.
            "restartPolicy": "Never",
            "volumes": with_entries(pod.pointer("/spec/volumes"), [source]),
        });
        merge(&mut pod, json!({ "spec": spec }));
        let variables = [
            ("SKILLGATE_VOLUME", self.mount.clone()),
            ("SKILLGATE_PORT", PORT.to_string()),
            ("SKILLGATE_KEY_SHA256", digest(&volume.key)),
            (
                "SKILLGATE_IDLE_TIMEOUT",
                humantime::format_duration(idle).to_string(),
            ),
        ];
        if let Some(container) = pod.pointer_mut("/spec/containers/0") {
            let variables = variables.map(|(name, value)| json!({ "name": name, "value": value }));
            let env = with_entries(container.get("env"), variables);
            merge(container, json!({ "env": env }));
        }
        pod
    }
}

/// Of a session's pod, and of its claim.
pub fn name_of(volume_id: &str) -> String {
    format!("session-{volume_id}")
}

/// Selects the pods and claims of one tenant, or of all.
pub fn selector(tenant: Option<&str>) -> String {
    let of_tenant = tenant.map(|it| format!(",{TENANT_KEY}={}", tenant_label(it)));
    format!("{NAME_KEY}={NAME}{}", of_tenant.unwrap_or_default())
}

/// A merge patch for a claim.
pub fn relabelling(label: &Label) -> Value {
    json!({ "metadata": { "annotations": { LABEL_KEY: json!(label).to_string() } } })
}

/// A tenant's name may be longer than a label's value, and have other signs.
fn tenant_label(tenant: &str) -> String {
    format!("{:.32}", digest(tenant))
}

fn identity(volume_id: &str, tenant: &str) -> Value {
    let labels = json!({ NAME_KEY: NAME, TENANT_KEY: tenant });
    json!({ "metadata": { "name": name_of(volume_id), "namespace": null, "labels": labels } })
}

/// A list of named entries, in which `ours` replace those of the same names.
fn with_entries<const N: usize>(list: Option<&Value>, ours: [Value; N]) -> Vec<Value> {
    let theirs = list.and_then(Value::as_array).into_iter().flatten();
    let kept = theirs.filter(|it| ours.iter().all(|own| own.get("name") != it.get("name")));
    kept.chain(&ours).cloned().collect()
}

fn merge(into: &mut Value, patch: Value) {
    match (into, patch) {
        (Value::Object(into), Value::Object(patch)) => {
            for (name, value) in patch {
                merge(into.entry(name).or_insert(Value::Null), value);
            }
        }
        (into, patch) => *into = patch,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAIM: &str = "---\nkind: PersistentVolumeClaim\n";

    #[test]
    fn a_template_cannot_give_the_pod_a_token_or_another_volume() {
        let pod = "kind: Pod\nspec:\n  automountServiceAccountToken: true\n  runtimeClassName: gvisor\n  \
            volumes: [{ name: session, emptyDir: {} }]\n  \
            containers: [{ volumeMounts: [{ name: session, mountPath: /s/ }] }]\n";
        let template = Template::parse(&format!("{pod}{CLAIM}").replace('\n', "\r\n")).unwrap();
        let volume = Volume {
            id: "1".into(),
            key: "the-key".into(),
            ..Volume::default()
        };
        let made = template.pod(&volume, &Default::default(), Duration::from_secs(1));
        assert_eq!(made["spec"]["automountServiceAccountToken"], false);
        assert_eq!(made["spec"]["runtimeClassName"], "gvisor");
        assert_eq!(
            made["spec"]["volumes"],
            json!([{ "name": "session", "persistentVolumeClaim": { "claimName": "session-1" } }])
        );
        assert!(!made.to_string().contains("the-key"));
    }

    #[test]
    fn what_a_template_lacks_is_named() {
        for (text, lacks) in [
            (CLAIM.to_owned(), "one Pod"),
            ("kind: Pod\n".to_owned(), "one PersistentVolumeClaim"),
            (format!("kind: Pod\n{CLAIM}"), "`session`"),
        ] {
            assert!(Template::parse(&text).err().unwrap().contains(lacks));
        }
    }
}
