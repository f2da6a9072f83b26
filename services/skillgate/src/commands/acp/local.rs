//! The gateway that hosts one session of a local agent, with its policy in this process or on a
//! central gateway.

use std::{net::Ipv4Addr, path::Path, sync::Arc};

use async_trait::async_trait;
use skillgate_config::{Config, LiveConfig};
use skillgate_engine::{Decision, Source};
use skillgate_gateway::{Gateway, LocalGateway, LocalGateways};
use skillgate_runner::Host;
use skillgate_store::Backend;
use skillgate_transport::always_ready;
use tokio::net::TcpListener;
use uuid::Uuid;

use super::central::Central;
use crate::{commands::Result, in_process, terminal};

pub struct Local {
    /// Without any folder's settings.
    pub config: Config,
    pub central: Option<Arc<skillgate_api::Client>>,
}

#[async_trait]
impl LocalGateways for Local {
    fn config(&self) -> &Config {
        &self.config
    }

    async fn start(&self, folder: &Path) -> Result<LocalGateway> {
        let home = std::env::home_dir();
        let backend = Backend::in_memory()?;
        let config = LiveConfig::from(Arc::new(self.config_for(folder, home.as_deref())?));
        let upstream = match self.central.clone() {
            Some(client) => Arc::new(Central {
                client,
                config: config.get(),
                sessions: Default::default(),
                tokens: Default::default(),
            }),
            None => in_process::services(&config, home.clone(), &backend),
        };
        // The agent reaches the MCP door here, with a credential for its own session.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let host = Host {
            address: listener.local_addr()?,
            workspace: folder.to_owned(),
            home,
        };
        let parts = skillgate_gateway::Parts {
            config,
            host,
            upstream,
            ready: always_ready(),
            backend,
            default_mode: None,
            peers: None,
            ticket: None,
        };
        Ok(Gateway::new(parts).await?.serve_locally(listener))
    }
}

impl Local {
    fn config_for(&self, folder: &Path, home: Option<&Path>) -> Result<Config> {
        let mut config = self.config.clone();
        config.tls = None;
        // No other process learns this token, so the listener has no user or admin but the editor.
        config.token = Some(Uuid::new_v4().simple().to_string().into());
        // The agent is the person's own, and needs their home for its login.
        config.sandbox.enabled.get_or_insert(false);
        config.hosting.pod_template = None;
        config.hosting.volumes = crate::home::volumes().ok();
        // Any agent may be behind the editor, so no file is skipped on one agent's word.
        let mut own = Vec::new();
        let mut files = Vec::new();
        for agent in skillgate_agents::with_common_rules() {
            own.extend(home.map(|home| agent.project_settings(home)));
            let names = agent.settings.file_names.iter();
            files.extend(names.map(|name| folder.join(agent.folder).join(name)));
        }
        files.splice(..0, own.clone());
        // A dangling link counts as present, so that its rules are not silently lost.
        files.retain(|file| file.symlink_metadata().is_ok());
        config.add_settings(&files)?;
        if self.central.is_some() {
            // A project's allow rules are not sent to a central gateway, which does not trust its
            // unapproved skills either.
            let is_own = |source: &Source| match source {
                Source::Settings { file } => own.contains(&file.into()),
                _ => false,
            };
            config
                .rules
                .retain(|entry| entry.decision != Decision::Allow || is_own(&entry.source));
        }
        terminal::remarks(&config);
        config.note = None;
        config.warnings.clear();
        Ok(config)
    }
}
