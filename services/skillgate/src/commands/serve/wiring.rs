//! Connects the services: by direct calls in one process, or over the network.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use skillgate_config::{Config, LiveConfig};
use skillgate_core::Services;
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

use super::{args::Service, banner::Banner, internal::Trust};
use crate::{commands::Failure, terminal};

pub const GATEWAY_PORT: u16 = 4170;
pub const POLICY_PORT: u16 = 4171;
pub const SKILLS_PORT: u16 = 4172;

/// A service that listens, and answers once `serving` is polled.
pub struct Started {
    pub banner: Banner,
    pub serving: BoxFuture<'static, Result<(), Failure>>,
}

struct Parts {
    live: LiveConfig,
    /// As it was at start-up.
    config: Arc<Config>,
    listener: TcpListener,
    address: SocketAddr,
    trust: Trust,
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
) -> Result<Started, Failure> {
    let config = live.get();
    let (name, default_port) = match service {
        None => ("skillgate", GATEWAY_PORT),
        Some(Service::Gateway) => ("skillgate gateway", GATEWAY_PORT),
        Some(Service::Policy) => ("skillgate policy", POLICY_PORT),
        Some(Service::Skills) => ("skillgate skills", SKILLS_PORT),
    };
    let listener = listen(&config, default_port).await?;
    let address = listener.local_addr()?;
    let trust = Trust::new(&config)?;
    let is_internal = matches!(service, Some(Service::Policy | Service::Skills));
    if is_internal {
        trust.permit_listening(address.ip())?;
    }
    if is_internal && config.redis.is_none() {
        terminal::warn(
            "without --redis this service shares nothing: run one replica, and expect to lose project skills after `session_ttl`",
        );
    }
    let peers = match config.redis {
        Some(_) if !is_internal => Some(trust.listen_for_peers(&config, address.ip()).await?),
        _ => None,
    };
    let backend = super::backend::open(&config).await?;
    let mut banner = Banner::new(name, address, &config);
    banner.row("store", &backend);
    super::telemetry::serve_metrics(&config, address.ip(), &mut banner).await?;

    let parts = Parts {
        live,
        config,
        listener,
        address,
        trust,
        peers,
        backend,
        banner,
        shutdown: shutdown.clone(),
    };
    match service {
        None => parts.everything(),
        Some(Service::Gateway) => parts.gateway_alone(approval_mode),
        Some(Service::Policy) => Ok(parts.policy_alone()),
        Some(Service::Skills) => parts.skills_alone(),
    }
}

impl Parts {
    fn everything(mut self) -> Result<Started, Failure> {
        let policy = PolicyApi::new(self.policy());
        let skills = self.skills(policy.clone());
        let ready = probe(&self.backend, Vec::new());
        self.gateway(Services { policy, skills }, ready, None)
    }

    fn gateway_alone(mut self, approval_mode: Option<Mode>) -> Result<Started, Failure> {
        let policy = self.remote(Service::Policy)?;
        let skills = self.remote(Service::Skills)?;
        let ready = probe(
            &self.backend,
            vec![Arc::clone(&policy), Arc::clone(&skills)],
        );
        self.gateway(
            Services {
                policy: PolicyApi::new(policy),
                skills,
            },
            ready,
            approval_mode,
        )
    }

    fn policy_alone(mut self) -> Started {
        self.banner.row("mode", self.config.approval_mode);
        let server = Server::policy(&self.policy(), &self.trust.token);
        self.internal(server)
    }

    fn skills_alone(mut self) -> Result<Started, Failure> {
        let policy = PolicyApi::new(self.remote(Service::Policy)?);
        let server = Server::skills(&self.skills(policy), &self.trust.token);
        Ok(self.internal(server))
    }

    fn policy(&self) -> Arc<Policy> {
        Arc::new(Policy::new(
            self.live.clone(),
            &self.backend,
            self.shutdown.clone(),
        ))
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

    fn remote(&mut self, service: Service) -> Result<Arc<Replicas>, Failure> {
        let (name, configured, port) = match service {
            Service::Policy => ("policy", &self.config.policy_url, POLICY_PORT),
            _ => ("skills", &self.config.skills_url, SKILLS_PORT),
        };
        let urls = if configured.is_empty() {
            vec![format!("http://127.0.0.1:{port}")]
        } else {
            configured.clone()
        };
        let replicas = Replicas::dial(name, &urls, &self.trust.dialer())?;
        self.banner.row(name, urls.join(", "));
        Ok(Arc::new(replicas))
    }

    fn gateway(
        mut self,
        services: Services,
        ready: Probe,
        approval_mode: Option<Mode>,
    ) -> Result<Started, Failure> {
        let workspace = self.workspace();
        self.peers
            .iter()
            .for_each(|peers| self.banner.row("peers", &peers.url));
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
        })?;
        self.banner
            .row("workspace", workspace.canonicalize()?.display());
        self.banner
            .row("mode", approval_mode.unwrap_or(self.config.approval_mode));
        self.banner.row(
            "sandbox",
            if self.config.is_sandboxed() {
                "on"
            } else {
                "off"
            },
        );
        let agents = gateway.describe_agents();
        agents
            .iter()
            .for_each(|agent| self.banner.row("agent", agent));
        if agents.is_empty() {
            self.banner
                .row("off", "prompts: there is no agent to run (set --agent)");
        }
        if !gateway.has_credentials() {
            self.banner.row(
                "off",
                "authentication: every local caller is the admin (set --token)",
            );
        }
        match (gateway.has_credentials(), self.config.enable_session_shell) {
            (true, true) => self.banner.row("shell", "on, for the user and admin roles"),
            (true, false) => self
                .banner
                .row("off", "the session shell (set --enable-session-shell)"),
            (false, false) => self.banner.row(
                "off",
                "the session shell (set --enable-session-shell and --token)",
            ),
            (false, true) => {
                terminal::warn(
                    "--enable-session-shell does nothing without a credential; set --token",
                );
                self.banner.row(
                    "off",
                    "the session shell: it needs a credential (set --token)",
                );
            }
        }
        if self.config.allow_origin.is_empty() {
            self.banner.row(
                "off",
                "calls from other origins' pages (set --allow-origin)",
            );
        }
        Ok(Started {
            banner: self.banner,
            serving: gateway
                .serve(self.listener, self.shutdown)
                .err_into()
                .boxed(),
        })
    }

    fn internal(mut self, server: Server) -> Started {
        if !self.trust.is_configured {
            self.banner.row(
                "off",
                "authentication: every local caller is trusted (set --service-token)",
            );
        }
        if self.trust.tls.is_some() {
            self.banner
                .row("tls", "mutual: every caller needs a certificate");
        }
        let serving = server.with_tls(self.trust.tls).serve(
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
        let of_tenant = self
            .config
            .tenants
            .get(DEFAULT_TENANT)
            .and_then(|tenant| tenant.workspace.clone());
        of_tenant
            .or_else(|| self.config.workspace.clone())
            .unwrap_or_else(|| ".".into())
    }
}

async fn listen(config: &Config, default_port: u16) -> Result<TcpListener, Failure> {
    let hostname = config.hostname.as_deref().unwrap_or("127.0.0.1");
    let port = config.port.unwrap_or(default_port);
    let listener = TcpListener::bind((hostname.trim_matches(['[', ']']), port)).await;
    listener.map_err(|error| {
        format!("cannot listen on {hostname}:{port}: {error}; see --hostname and --port").into()
    })
}

/// Ready when the store and one replica of each other service are.
fn probe(backend: &Backend, services: Vec<Arc<Replicas>>) -> Probe {
    let parts = Arc::new((backend.clone(), services));
    Arc::new(move || {
        let parts = Arc::clone(&parts);
        Box::pin(async move {
            let (backend, services) = &*parts;
            let services =
                futures::future::try_join_all(services.iter().map(|service| service.ready()));
            futures::try_join!(backend.ping().err_into(), services).map(|_| ())
        })
    })
}
