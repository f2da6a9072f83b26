//! A service's traces, log and port for metrics.

use std::net::IpAddr;

use skillgate_config::{Config, LogFormat};
use skillgate_telemetry::{Format, Telemetry};
use tokio::net::TcpListener;

use super::{args::Service, banner::Banner};
use crate::commands::Failure;

pub fn start(service: Option<Service>, config: &Config) -> Result<Telemetry, Failure> {
    let name = match service {
        None => "skillgate",
        Some(Service::Gateway) => "skillgate-gateway",
        Some(Service::Policy) => "skillgate-policy",
        Some(Service::Skills) => "skillgate-skills",
    };
    let format = match config.log_format {
        LogFormat::Text => Format::Text,
        LogFormat::Json => Format::Json,
    };
    Ok(Telemetry::start(name, format)?)
}

/// It serves until the process exits, so that a draining replica is still watched.
pub async fn serve_metrics(
    config: &Config,
    ip: IpAddr,
    banner: &mut Banner,
) -> Result<(), Failure> {
    let Some(port) = config.metrics_port else {
        return Ok(());
    };
    let listener = TcpListener::bind((ip, port)).await;
    let listener = listener
        .map_err(|error| format!("cannot listen on port {port}: {error}; see --metrics-port"))?;
    banner.row(
        "metrics",
        format!("http://{}/metrics", listener.local_addr()?),
    );
    tokio::spawn(skillgate_transport::serve_metrics(listener));
    Ok(())
}
