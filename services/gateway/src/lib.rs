//! Skillgate's gateway: authentication, and the doors that clients use.
//!
//! A door translates its protocol and nothing more. What all doors share, such as opening a session or checking a
//! call, is a method of [`Gateway`].

mod api;
mod approvals;
mod auth;
mod capabilities;
mod checks;
mod clients;
mod disk;
mod doors;
mod edge;
mod error;
mod events;
mod guards;
mod hosting;
mod hub;
mod leases;
mod lifetimes;
mod listener;
mod observe;
mod quotas;
mod reload;
mod runner;
mod sandbox;
mod server;
mod sessions;
mod shell;
mod shortcut;
mod stalls;
pub mod store;
mod tls;
mod toolsets;
mod workspace;

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use skillgate_config::{Config, Live};
use skillgate_engine::Mode;
use skillgate_store::Backend;
use skillgate_wire::{PolicyApi, Probe, SkillsApi};

use crate::{
    auth::Credentials, checks::Places, guards::Guards, hosting::Hosting, hub::Hub, runner::Runner, shell::Shells,
    toolsets::Toolsets, workspace::Workspaces,
};
pub use crate::{
    doors::acp::{LocalGateways, MAX_FRAME_BYTES, serve_editor},
    error::StartError,
    leases::Peers,
    sandbox::{CONFINE_COMMAND, confine},
};

/// The other services, in this process or across the network.
#[derive(Clone)]
pub struct Upstream {
    pub policy: PolicyApi,
    pub skills: SkillsApi,
    /// Whether they, and the store, can serve.
    pub ready: Probe,
}

/// What the gateway needs to know of the machine that it runs on.
#[derive(Clone, Debug)]
pub struct Host {
    /// Where it listens.
    pub address: SocketAddr,
    /// The workspace of the tenant `default`.
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    /// The mode of the sessions that name none, where it is not left to the policy service.
    pub approval_mode: Option<Mode>,
}

pub struct Gateway {
    upstream: Upstream,
    credentials: Arc<Credentials>,
    guards: Guards,
    workspaces: Workspaces,
    places: Places,
    hub: Arc<Hub>,
    hosting: Hosting,
    leases: leases::Leases,
    shells: Shells,
    runner: Arc<Runner>,
    quotas: Arc<quotas::Quotas>,
    toolsets: Toolsets,
    acp: Arc<doors::acp::Registry>,
    tls: Option<tls::Tls>,
    /// Where it speaks plain HTTP.
    address: SocketAddr,
    approval_mode: Option<Mode>,
}

impl Gateway {
    /// The configuration has the command line's flags merged in already.
    pub fn new(live: Live, host: &Host, upstream: Upstream, backend: &Backend) -> Result<Self, StartError> {
        let config = live.get();
        let credentials = Credentials::new(&config)?;
        if !credentials.are_configured() && !host.address.ip().is_loopback() {
            return Err(StartError::OpenToTheNetwork(host.address.ip()));
        }
        let tls = config.tls.as_ref().map(tls::Tls::new).transpose()?;
        let plain_address = tls.as_ref().map_or(host.address, |tls| tls.plain_address);
        let guards = Guards::new(host.address, plain_address, &config.allow_origin)?;
        if !credentials.are_configured() && guards.allows_any_origin() {
            return Err(StartError::OpenToEveryPage);
        }
        let quotas = Arc::new(quotas::Quotas::new(live.clone()));
        let as_children_see_it = Host { address: plain_address, ..host.clone() };
        let runner = Arc::new(Runner::new(std::env::vars_os(), live.clone(), as_children_see_it, backend.clone()));
        runner.admit(&config)?;
        let gateway = Self {
            guards,
            workspaces: Workspaces::new(&config, host)?,
            places: Places::new(),
            hosting: Hosting::new(&config)?,
            hub: Hub::new(live, backend, upstream.policy.clone()),
            leases: leases::Leases::new(&config, backend),
            shells: Shells::default(),
            runner,
            quotas,
            toolsets: Toolsets::new(),
            acp: Arc::default(),
            tls,
            address: plain_address,
            approval_mode: host.approval_mode,
            credentials,
            upstream,
        };
        gateway.follow_reloads();
        Ok(gateway)
    }

    /// The configuration in force.
    pub(crate) fn config(&self) -> Arc<Config> {
        self.hub.config()
    }

    /// Where child processes reach this gateway, without a final slash.
    pub fn url(&self) -> String {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            bound => bound,
        };
        format!("http://{}", SocketAddr::new(ip, self.address.port()))
    }

    /// Whether callers must show a credential.
    pub fn has_credentials(&self) -> bool {
        self.credentials.are_configured()
    }
}
