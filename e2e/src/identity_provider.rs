//! A real OIDC provider, and a person who signs in with it.

use std::process::Command;

use crate::{Process, repository};

pub struct IdentityProvider {
    pub url: String,
    pub process: Process,
}

impl IdentityProvider {
    /// Its tokens last that many seconds. `access_tokens` is `jwt` or `opaque`.
    pub fn start(seconds: u32, access_tokens: &str) -> Self {
        let mut process = Process::spawn(
            node("identity_provider.mjs").args([&seconds.to_string(), access_tokens]),
        );
        let url = process
            .wait_for_line("listening on ")
            .expect("the provider's URL");
        Self { url, process }
    }

    /// Runs a `skillgate login`, confirms its code as `person`, and returns what it printed.
    pub fn sign_in(&self, login: &mut Command, person: &str) -> String {
        let mut login = Process::spawn(login);
        let line = login.wait_for_line("Open ");
        let line = line.unwrap_or_else(|| panic!("{}", login.output()));
        let link = line.split(' ').next().expect("a link");
        assert!(link.starts_with(&self.url), "{link}");
        let confirmed = node("confirm_device.mjs")
            .args([link, person])
            .output()
            .expect("node");
        assert!(confirmed.status.success(), "{confirmed:?}");
        assert!(login.wait_for_exit().success(), "{}", login.output());
        login.output()
    }

    pub fn renewals(&self) -> usize {
        self.process
            .output()
            .matches("granted refresh_token")
            .count()
    }
}

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(repository("e2e/node").join(script)).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}
