//! The gateway that hosts one session of a local agent, with its policy in this process or on a central gateway.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use skillgate_config::Config;
use skillgate_engine::{Decision, Source};
use skillgate_gateway::{Gateway, Host, LocalGateways, Upstream};
use skillgate_policy::Policy;
use skillgate_skills::Skills;
use skillgate_store::{Backend, Memory};
use skillgate_wire::PolicyApi;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::central::Central;
use crate::{commands::Failure, remote::Remote, terminal};

const USERS_SETTINGS: [&str; 2] = [".claude/settings.json", ".qwen/settings.json"];
const PROJECTS_SETTINGS: [&str; 3] = [".claude/settings.json", ".claude/settings.local.json", ".qwen/settings.json"];

pub struct Local {
    /// Without any folder's settings.
    pub config: Config,
    pub central: Option<Arc<Remote>>,
}

#[async_trait]
impl LocalGateways for Local {
    async fn build(&self, folder: &Path, shutdown: &CancellationToken) -> Result<(Gateway, TcpListener), Failure> {
        let (home, backend) = (std::env::home_dir(), Backend::Memory(Memory::default()));
        let config = Arc::new(self.config_for(folder, home.as_deref())?);
        let upstream = match &self.central {
            Some(remote) => Central::upstream(Arc::clone(remote), Arc::clone(&config)),
            None => {
                let policy =
                    PolicyApi::new(Arc::new(Policy::new(Arc::clone(&config).into(), &backend, shutdown.clone())));
                let skills = Arc::new(Skills::new(Arc::clone(&config).into(), home.clone(), &backend, policy.clone()));
                Upstream { policy, skills, ready: Arc::new(|| Box::pin(async { Ok(()) })) }
            }
        };
        // The agent reaches the MCP door here, with a credential for its own session.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let host = Host { address: listener.local_addr()?, workspace: folder.to_owned(), home, approval_mode: None };
        Ok((Gateway::new(config.into(), &host, upstream, &backend)?, listener))
    }
}

impl Local {
    fn config_for(&self, folder: &Path, home: Option<&Path>) -> Result<Config, Failure> {
        let mut config = self.config.clone();
        config.tls = None;
        // No other process learns this token, so the listener has no user or admin but the editor.
        config.token = Some(Uuid::new_v4().simple().to_string().into());
        // The agent is the person's own, and needs their home for its login.
        config.sandbox.enabled.get_or_insert(false);
        let own = home.map(|home| present(home, &USERS_SETTINGS)).unwrap_or_default();
        config.add_settings(&[own.clone(), present(folder, &PROJECTS_SETTINGS)].concat())?;
        if self.central.is_some() {
            // A central gateway does not trust a project's skills unseen, and so gets no allow rules from it either.
            let is_own = |source: &Source| matches!(source, Source::Settings { file } if own.contains(&file.into()));
            config.rules.retain(|entry| entry.decision != Decision::Allow || is_own(&entry.source));
        }
        terminal::remarks(&config);
        config.note = None;
        config.warnings.clear();
        Ok(config)
    }
}

/// A dangling link counts as present, so that its rules are not lost in silence.
fn present(folder: &Path, files: &[&str]) -> Vec<PathBuf> {
    files.iter().map(|file| folder.join(file)).filter(|path| path.symlink_metadata().is_ok()).collect()
}
