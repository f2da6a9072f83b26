//! The variables that a child process gets. Only those on a list are passed on.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    env,
    ffi::OsString,
    io,
    sync::Arc,
};

use parking_lot::Mutex;
use skillgate_config::{Commit, Config, EnvValue, LiveConfig};
use skillgate_text::read_text;
use skillgate_wire::DEFAULT_TENANT;

use crate::{Launch, failure::for_tenants};

/// What every child gets of the gateway's environment. None of it is a secret.
const BASE_ENVIRONMENT: [&str; 10] = [
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "TERM", "LANG", "LC_*",
];

/// These say how to reach the network, and so need no `shared_env`. A proxy with a login does.
pub const NETWORK_SETTINGS: [&str; 7] = [
    "GIT_SSL_CAINFO",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// The gateway's own credentials and settings, which no pattern passes on.
const NEVER_PASSED: [&str; 2] = ["SKILLGATE_*", "QWEN_SERVER_TOKEN"];

const MAX_KEY_FILE_MIB: u64 = 1;

pub type Variables = BTreeMap<String, OsString>;

pub struct Environment {
    environment: Variables,
    /// Every variable that a `from_env` has named. A reload can remove a tenant, but its key stays
    /// in `environment`.
    withheld: Mutex<BTreeSet<String>>,
}

impl Environment {
    /// This process's own. It follows reloads.
    pub fn current(config: &LiveConfig) -> Arc<Self> {
        let environment = Arc::new(Self::new(env::vars_os()));
        environment.withhold(tenants_variables(&config.get()));
        config.follow(&environment, |environment, config| {
            let names = tenants_variables(config);
            Ok::<Commit, Infallible>(Box::new(move || environment.withhold(names)))
        });
        environment
    }

    fn new(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let named = environment
            .into_iter()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        let environment = named
            .filter(|(name, _)| !NEVER_PASSED.iter().any(|never| matches(never, name)))
            .collect();
        Self {
            environment,
            withheld: Mutex::default(),
        }
    }

    /// Keeps these variables from other tenants, even after later reloads.
    fn withhold(&self, names: BTreeSet<String>) {
        self.withheld.lock().extend(names);
    }

    /// For a process on this machine.
    pub(crate) fn variables(&self, config: &Config, launch: &Launch<'_>) -> io::Result<Variables> {
        let base = BASE_ENVIRONMENT.into_iter().flat_map(|it| self.passed(it));
        Ok(base.chain(self.chosen(config, launch)?).collect())
    }

    fn passed(&self, pattern: &str) -> impl Iterator<Item = (String, OsString)> {
        let found = self
            .environment
            .iter()
            .filter(move |(name, _)| matches(pattern, name));
        found.map(|(name, value)| (name.clone(), value.clone()))
    }

    /// Only those that [`Launch::env`] names.
    pub fn chosen(&self, config: &Config, launch: &Launch<'_>) -> io::Result<Variables> {
        let mut variables = Variables::new();
        // `OPENAI_*` must not hand one tenant's `OPENAI_KEY_OF_ACME` to the others.
        let mut withheld = tenants_variables(config);
        withheld.extend(self.withheld.lock().iter().cloned());
        let tenant = config.tenant(launch.tenant);
        // A tenant's process can print whatever it is given.
        let is_shared = |name: &str, value: &OsString| {
            launch.tenant == DEFAULT_TENANT
                || tenant.shared_env.iter().any(|it| matches(it, name))
                || (NETWORK_SETTINGS.contains(&name.to_ascii_uppercase().as_str())
                    && !value.as_encoded_bytes().contains(&b'@'))
        };
        let mut unshared = BTreeSet::new();
        for entry in launch.env {
            if let Some((name, value)) = entry.split_once('=') {
                variables.insert(name.to_owned(), value.into());
                continue;
            }
            for (name, value) in self
                .passed(entry)
                .filter(|(name, _)| !withheld.contains(name))
            {
                if is_shared(&name, &value) {
                    variables.insert(name, value);
                } else {
                    unshared.insert(name);
                }
            }
            for (name, value) in tenant.env.iter().filter(|(name, _)| matches(entry, name)) {
                let missing =
                    |cause| for_tenants(&format!("the tenant's `{name}` has no value"), cause);
                variables.insert(name.clone(), self.look_up(value).map_err(missing)?);
            }
        }
        unshared.retain(|name| !variables.contains_key(name));
        if !unshared.is_empty() {
            tracing::info!(
                tenant = launch.tenant,
                variables = ?unshared,
                "a process starts without these, since its tenant's `shared_env` lacks them"
            );
        }
        Ok(variables)
    }

    pub(crate) fn look_up(&self, value: &EnvValue) -> Result<OsString, String> {
        match value {
            EnvValue::Text(text) => Ok(text.expose().into()),
            EnvValue::Variable(name) => self
                .environment
                .get(name)
                .cloned()
                .ok_or_else(|| format!("the gateway has no `{name}` to pass on")),
            EnvValue::File(path) => read_text(path, MAX_KEY_FILE_MIB)
                .map(|text| text.trim().into())
                .map_err(|error| error.to_string()),
        }
    }
}

/// The gateway's variables that a `from_env` names.
fn tenants_variables(config: &Config) -> BTreeSet<String> {
    let source = |value: &EnvValue| match value {
        EnvValue::Variable(name) => Some(name.clone()),
        EnvValue::Text(_) | EnvValue::File(_) => None,
    };
    config.tenant_secrets().filter_map(source).collect()
}

pub fn matches(pattern: &str, name: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == name, |prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_variables_reach_a_child() {
        let outer = [
            ("PATH", "/bin"),
            ("OPENAI_KEY", "k"),
            ("SECRET", "s"),
            ("SKILLGATE_TOKEN", "t"),
        ];
        let environment = Environment::new(outer.map(|(name, value)| (name.into(), value.into())));
        let env = ["OPENAI_*", "SKILLGATE_*", "SKILLGATE_TOKEN", "SET=a=b"].map(String::from);
        let passed = environment.variables(
            &Config::default(),
            &Launch {
                tenant: DEFAULT_TENANT,
                env: &env,
                ..Launch::default()
            },
        );
        assert_eq!(
            format!("{:?}", passed.unwrap()),
            r#"{"OPENAI_KEY": "k", "PATH": "/bin", "SET": "a=b"}"#
        );
    }
}
