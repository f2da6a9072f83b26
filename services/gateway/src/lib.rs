//! Skillgate's gateway. Imports go one way, down this list:
//!
//! - `doors` translate the protocols that clients speak.
//! - `http` accepts a request, admits it and finds its route.
//! - `hosted` runs a session's agent, shell and toolsets.
//! - `live` holds what gateways share about a session: events, clients, approvals and leases.
//! - `auth`, `quotas` and `error` serve all of those.

mod auth;
mod doors;
mod error;
mod hosted;
mod http;
mod live;
mod quotas;
mod server;

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use skillgate_config::LiveConfig;
use skillgate_core::{Core, Upstream};
use skillgate_engine::Mode;
use skillgate_pods::PodRunner;
use skillgate_runner::{Host, LocalRunner, Runner};
use skillgate_store::Backend;
use skillgate_transport::{Dialer, Probe};

use crate::{
    auth::{Authenticator, Credentials},
    doors::App,
    hosted::{
        relay::{HostedSessions, Relay},
        shell::Shell,
        tenants::Tenants,
        toolsets::Toolsets,
        usage::Meter,
        volumes::SessionVolumes,
    },
    http::{admission::Admission, guards::Guards, router::Router, tls::Tls},
    live::Live,
    quotas::Quotas,
};
pub use crate::{
    doors::{
        acp::{LocalGateway, LocalGateways, MAX_FRAME_BYTES, serve_editor},
        console::Ticket,
    },
    error::StartError,
    live::store,
    server::Peers,
};

pub struct Parts {
    /// With the command line's flags merged in.
    pub config: LiveConfig,
    pub host: Host,
    pub upstream: Arc<dyn Upstream>,
    /// Whether the upstream and the store can serve.
    pub ready: Probe,
    pub backend: Backend,
    /// The mode of a session that names none. `None` leaves that to the policy service.
    pub default_mode: Option<Mode>,
    /// Without this, a gateway cannot forward calls to the other gateways on its store, or receive
    /// theirs.
    pub peers: Option<Peers>,
    pub ticket: Option<Ticket>,
}

/// Wires the parts together, and serves them.
pub struct Gateway {
    app: Arc<App>,
    router: Arc<Router>,
    tls: Option<Tls>,
    peers: Option<Peers>,
}

impl Gateway {
    pub async fn new(parts: Parts) -> Result<Self, StartError> {
        let Parts {
            config,
            host,
            peers,
            ..
        } = parts;
        let initial = config.get();
        let credentials = Credentials::new(&initial, &parts.backend)?;
        if !credentials.are_configured() && !host.address.ip().is_loopback() {
            return Err(StartError::OpenToTheNetwork(host.address.ip()));
        }
        let tls = initial.tls.as_ref().map(Tls::new).transpose()?;
        let plain_address = tls.as_ref().map_or(host.address, |tls| tls.plain_address);
        let mut guards = Guards::new(host.address, plain_address, &initial.allow_origin)?;
        if !credentials.are_configured() && guards.allows_any_origin() {
            return Err(StartError::OpenToEveryPage);
        }

        let runner: Arc<dyn Runner> = match &initial.hosting.pod_template {
            Some(_) if !credentials.are_configured() => return Err(StartError::OpenToPods),
            Some(template) => {
                guards.takes_any_port = true;
                let runner = PodRunner::new(&config, template, local_address(plain_address));
                Arc::new(runner.await.map_err(StartError::Kubernetes)?)
            }
            None => {
                let (store, address) = (parts.backend.clone(), plain_address);
                LocalRunner::new(&config, Host { address, ..host }, move || store.ports())?
            }
        };
        let core = Arc::new(Core::new(
            config.clone(),
            parts.upstream,
            runner,
            format!("http://{}", local_address(plain_address)),
            parts.default_mode,
        ));
        let auth = Authenticator {
            credentials,
            core: core.clone(),
        };
        let quotas = Arc::new(Quotas::new(config.clone()));
        let agents = Arc::new(HostedSessions::default());
        let network = peers.as_ref().map(|peers| {
            (
                peers.url.clone(),
                Dialer::new(peers.token.clone(), peers.tls.clone()),
            )
        });
        let live = Arc::new(Live::new(&core, &parts.backend, agents.clone(), network));
        let context = hosted::Context {
            core: core.clone(),
            live: live.clone(),
            auth: auth.clone(),
            quotas: quotas.clone(),
            usage: Meter::new(core.clone()),
        };
        let toolsets = Arc::new(Toolsets::new(context.clone()));
        let relay = Relay::new(context.clone(), &config, agents, toolsets.clone())?;
        // Registered last, so that a reload accepts a new credential only once its workspace is
        // known.
        auth.credentials.follow(&config);

        let app = Arc::new(App {
            volumes: SessionVolumes::new(core.clone()),
            tenants: Arc::new(Tenants(context.clone())),
            core,
            live,
            auth: auth.clone(),
            quotas: quotas.clone(),
            relay,
            shell: Arc::new(Shell::new(context)),
            toolsets,
            acp: Arc::default(),
            mcp_calls: Default::default(),
            ready: parts.ready,
            ticket: parts.ticket.map(|ticket| Some(ticket).into()),
        });
        let admission = Admission {
            guards,
            auth,
            quotas,
        };
        let router = Router::new(doors::routes(), &app, admission)?;
        Ok(Self {
            app,
            router: Arc::new(router),
            tls,
            peers,
        })
    }

    /// Whether callers must show a credential.
    pub fn has_credentials(&self) -> bool {
        self.app.auth.credentials.are_configured()
    }

    /// Each agent that can be run, for the start-up message.
    pub fn describe_agents(&self) -> Vec<String> {
        self.app.relay.describe_agents()
    }
}

/// Where processes on this machine reach a listener.
fn local_address(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        bound => bound,
    };
    SocketAddr::new(ip, address.port())
}
