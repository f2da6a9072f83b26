//! Connects the services: by direct calls in one process, or over the network.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use skillgate_config::{Config, LiveConfig};
use skillgate_core::{REGISTRY_INTERVAL, Services, refresh_registry};
use skillgate_engine::Mode;
use skillgate_gateway::{Gateway, Peers};
use skillgate_policy::Policy;
use skillgate_runner::Host;
use skillgate_skills::Skills;
use skillgate_store::Backend;
use skillgate_transport::{Probe, Replicas, Server};
use skillgate_wire::{DEFAULT_TENANT, PolicyApi};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{args::Service, banner::Banner, internal::ServiceAuth, store};
use crate::{
    commands::{Result, offline},
    terminal,
};

/// A service that listens, and answers once `serving` is polled.
pub struct Started {
    pub banner: Banner,
    pub serving: BoxFuture<'static, Result<()>>,
}

struct Parts {
    live: LiveConfig,
    /// As it was at start-up.
    config: Arc<Config>,
    listener: TcpListener,
    address: SocketAddr,
    auth: ServiceAuth,
    /// For a gateway on Redis.
    peers: Option<Peers>,
    backend: Backend,
    banner: Banner,
    shutdown: CancellationToken,
}

pub async fn start(
    service: Option<Service>,
    live: LiveConfig,
    approval_mode: Option<Mode>,
    shutdown: &CancellationToken,
) -> Result<Started> {
    let config = live.get();
    let (host, port) = service.unwrap_or(Service::Gateway).endpoint(&config);
    let listener = TcpListener::bind((host.trim_matches(['[', ']']), port))
        .await
        .map_err(|error| {
            format!("cannot listen on {host}:{port}: {error}; see --hostname and --port")
        })?;
    let address = listener.local_addr()?;
    let auth = ServiceAuth::new(&config)?;
    let is_internal = matches!(service, Some(Service::Policy | Service::Skills));
    if is_internal {
        auth.permit_listening(address.ip())?;
    }
    let peers = match config.redis {
        Some(_) if !is_internal => Some(auth.listen_for_peers(&config, address.ip()).await?),
        _ => None,
    };
    let (backend, claim, refusal) = store::open_or_wait(&live, service).await?;
    let mut banner = Banner::new(&super::process_name(service, ' '), address, &config);
    banner.row("store", &backend);
    if let Some(port) = config.metrics_port {
        let metrics = TcpListener::bind((address.ip(), port))
            .await
            .map_err(|error| {
                format!("cannot listen on port {port}: {error}; see --metrics-port")
            })?;
        banner.row(
            "metrics",
            format!("http://{}/metrics", metrics.local_addr()?),
        );
        // It serves until the process exits, so that a draining replica is still monitored.
        tokio::spawn(skillgate_transport::serve_metrics(metrics));
    }

    let parts = Parts {
        live,
        config,
        listener,
        address,
        auth,
        peers,
        backend,
        banner,
        shutdown: shutdown.clone(),
    };
    let Started { banner, serving } = match service {
        None => parts.everything().await,
        Some(Service::Gateway) => parts.gateway_alone(approval_mode).await,
        Some(Service::Policy) => parts.policy_alone(),
        Some(Service::Skills) => parts.skills_alone(),
    }?;
    let serving = Box::pin(async move {
        let _claim = claim;
        tokio::select! {
            outcome = serving => outcome,
            refusal = refusal => Err(refusal),
        }
    });
    Ok(Started { banner, serving })
}

impl Parts {
    async fn everything(mut self) -> Result<Started> {
        let policy = PolicyApi::new(self.policy()?);
        let skills = self.skills(policy.clone());
        let ready = probe(&self.backend, Vec::new());
        self.gateway(Services { policy, skills }, ready, None).await
    }

    async fn gateway_alone(mut self, approval_mode: Option<Mode>) -> Result<Started> {
        let policy = self.remote(Service::Policy)?;
        let skills = self.remote(Service::Skills)?;
        let ready = probe(&self.backend, vec![policy.clone(), skills.clone()]);
        self.gateway(
            Services {
                policy: PolicyApi::new(policy),
                skills,
            },
            ready,
            approval_mode,
        )
        .await
    }

    fn policy_alone(mut self) -> Result<Started> {
        self.banner.row("mode", self.config.approval_mode);
        let policy = self.policy()?;
        let server = Server::policy(&policy, &self.auth.token);
        Ok(self.internal(server, PolicyApi::new(policy)))
    }

    fn skills_alone(mut self) -> Result<Started> {
        let policy = PolicyApi::new(self.remote(Service::Policy)?);
        let server = Server::skills(&self.skills(policy.clone()), &self.auth.token);
        Ok(self.internal(server, policy))
    }

    fn policy(&mut self) -> Result<Arc<Policy>> {
        if self.config.decision_log.archive.is_some() {
            self.banner.row("archive", "PostgreSQL");
        }
        let policy = Policy::new(self.live.clone(), &self.backend, self.shutdown.clone());
        Ok(Arc::new(policy.serving()?))
    }

    fn skills(&mut self, policy: PolicyApi) -> Arc<Skills> {
        let skills = Skills::new(
            self.live.clone(),
            std::env::home_dir(),
            &self.backend,
            policy,
        );
        self.banner
            .skills(&skills.local_overview(&self.workspace()));
        Arc::new(skills)
    }

    fn remote(&mut self, service: Service) -> Result<Arc<Replicas>> {
        let name = service.name();
        let configured = match service {
            Service::Policy => &self.config.policy_url,
            _ => &self.config.skills_url,
        };
        let urls = if configured.is_empty() {
            vec![format!("http://127.0.0.1:{}", service.default_port())]
        } else {
            configured.clone()
        };
        let replicas = Replicas::dial(name, &urls, &self.auth.dialer())?;
        self.banner.row(name, urls.join(", "));
        Ok(Arc::new(replicas))
    }

    async fn gateway(
        mut self,
        services: Services,
        ready: Probe,
        approval_mode: Option<Mode>,
    ) -> Result<Started> {
        let workspace = self.workspace();
        let banner = &mut self.banner;
        if let Some(peers) = &self.peers {
            banner.row("peers", &peers.url);
        }
        let gateway = Gateway::new(skillgate_gateway::Parts {
            config: self.live,
            host: Host {
                address: self.address,
                workspace: workspace.clone(),
                home: std::env::home_dir(),
            },
            upstream: Arc::new(services),
            ready,
            backend: self.backend,
            default_mode: approval_mode,
            peers: self.peers,
            ticket: None,
        })
        .await?;
        let config = &self.config;
        banner.row("mode", approval_mode.unwrap_or(config.approval_mode));
        if let Some(template) = &config.hosting.pod_template {
            banner.row("runner", format!("Kubernetes, by {}", template.display()));
        } else {
            banner.row("workspace", workspace.canonicalize()?.display());
            // The tenants that the API has created are not known yet.
            let may_have_tenants = config.sandbox.enabled.is_none() && gateway.has_credentials();
            let sandbox = match config.is_sandboxed() {
                true => "on",
                false if may_have_tenants => "off, unless the API has created a tenant",
                false => "off",
            };
            banner.row("sandbox", sandbox);
            if let Some(volumes) = config
                .hosting
                .volumes
                .as_ref()
                .filter(|_| config.is_sandboxed() || config.has_sources())
            {
                banner.row("volumes", volumes.display());
            }
        }
        let agents = gateway.describe_agents();
        agents.iter().for_each(|agent| banner.row("agent", agent));
        if agents.is_empty() {
            banner.off("prompts: there is no agent to run (set --agent)");
        }
        if !gateway.has_credentials() {
            banner.off("authentication: every local caller is the admin (set --token)");
        }
        match (gateway.has_credentials(), config.enable_session_shell) {
            (true, true) => banner.row("shell", "on, for the user and admin roles"),
            (true, false) => banner.off("the session shell (set --enable-session-shell)"),
            (false, false) => {
                banner.off("the session shell (set --enable-session-shell and --token)")
            }
            (false, true) => {
                terminal::warn(
                    "--enable-session-shell does nothing without a credential; set --token",
                );
                banner.off("the session shell: it needs a credential (set --token)");
            }
        }
        if config.allow_origin.is_empty() {
            banner.off("calls from other origins' pages (set --allow-origin)");
        }
        Ok(Started {
            banner: self.banner,
            serving: gateway
                .serve(self.listener, self.shutdown)
                .err_into()
                .boxed(),
        })
    }

    fn internal(mut self, server: Server, policy: PolicyApi) -> Started {
        tokio::spawn(follow_registry(policy, self.live.clone()));
        if !self.auth.is_configured {
            self.banner
                .off("authentication: every local caller is trusted (set --service-token)");
        }
        if self.auth.tls.is_some() {
            self.banner
                .row("tls", "mutual: every caller needs a certificate");
        }
        let serving = server.with_tls(self.auth.tls).serve(
            self.listener,
            probe(&self.backend, Vec::new()),
            self.shutdown,
        );
        Started {
            banner: self.banner,
            serving: serving.err_into().boxed(),
        }
    }

    fn workspace(&self) -> PathBuf {
        let tenant = self.config.tenants.get(DEFAULT_TENANT);
        let of_tenant = tenant.and_then(|tenant| tenant.workspace.as_deref());
        offline::workspace(of_tenant, &self.config).to_owned()
    }
}

async fn follow_registry(policy: PolicyApi, live: LiveConfig) {
    loop {
        // A failure is logged where it happens, and the next round tries again.
        refresh_registry(&policy, &live).await.ok();
        tokio::time::sleep(REGISTRY_INTERVAL).await;
    }
}

/// Ready when the store and one replica of each other service are.
fn probe(backend: &Backend, services: Vec<Arc<Replicas>>) -> Probe {
    let parts = Arc::new((backend.clone(), services));
    Arc::new(move || {
        let parts = parts.clone();
        Box::pin(async move {
            let (backend, services) = &*parts;
            let services =
                futures::future::try_join_all(services.iter().map(|service| service.ready()));
            futures::try_join!(backend.ping().err_into(), services).map(|_| ())
        })
    })
}
