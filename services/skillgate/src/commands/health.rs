//! `skillgate health`: asks the service that `serve` starts from the same flags, variables and
//! file.

use std::{
    error::Error,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    process::ExitCode,
    time::Duration,
};

use serde_json::Value;
use skillgate_config::Config;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    Outcome, serve,
    serve::{Service, ServiceAuth},
};
use crate::{commands::Result, terminal};

/// Longer than a gateway waits for another service, so that the gateway's own error is reported.
const DEADLINE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
#[command(
    after_help = "It takes the flags and variables of `serve`, so that it finds the service in the \
        service's own environment.\nExit status: 0 healthy, 1 not healthy, 2 error.",
    mut_arg("service", |arg| {
        arg.help("The service to ask [default: the gateway, or all three in one process]")
    })
)]
pub struct Args {
    /// Ask only whether it answers, not whether it reaches Redis and the other services
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    serve: serve::Args,
}

pub fn run(Args { live, mut serve }: Args) -> Outcome {
    let service = *serve.service.get_or_insert(Service::Gateway);
    let config = serve.without_bad_files().into_config()?;
    let address = address(&config, service);
    let probe = async {
        match service {
            Service::Gateway => ask_gateway(&address, &config, live).await,
            Service::Policy | Service::Skills => ask_internal(&address, &config, live).await,
        }
    };
    let runtime = crate::commands::runtime()?;
    let cause = match runtime.block_on(async { tokio::time::timeout(DEADLINE, probe).await }) {
        Ok(Ok(())) => return Ok(terminal::print("ok\n").map(|()| ExitCode::SUCCESS)?),
        Ok(Err(error)) => root_cause(&*error).to_string(),
        Err(_) => format!("no answer within {} s", DEADLINE.as_secs()),
    };
    terminal::error(&format!("{address} is not healthy: {cause}"));
    Ok(ExitCode::FAILURE)
}

fn address(config: &Config, service: Service) -> String {
    let (host, port) = service.endpoint(config);
    let ip = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Ipv4Addr::LOCALHOST.into(),
        Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.into(),
        Ok(ip) => ip,
        Err(_) => return format!("{host}:{port}"),
    };
    SocketAddr::new(ip, port).to_string()
}

async fn ask_gateway(address: &str, config: &Config, live: bool) -> Result<()> {
    // The certificate is for the public name, not for this address, and the request holds no
    // secret.
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    let scheme = serve::scheme(config);
    let path = if live { "health" } else { "ready" };
    let response = client
        .get(format!("{scheme}://{address}/{path}"))
        .send()
        .await?;
    let status = response.status();
    let body = response.json::<Value>().await.unwrap_or_default();
    match ["status", "error"].map(|key| body.get(key).and_then(Value::as_str)) {
        [Some("ok"), _] if status.is_success() => Ok(()),
        [_, Some(error)] => Err(error.into()),
        _ => Err(format!("it answered {status}, but not as a Skillgate gateway does").into()),
    }
}

async fn ask_internal(address: &str, config: &Config, live: bool) -> Result<()> {
    let channel = ServiceAuth::new(config)?
        .dialer()
        .channel(None, address)
        .ok_or("that is not an address")?;
    let health = HealthClient::new(channel)
        .check(HealthCheckRequest::default())
        .await?;
    if live || health.get_ref().status() == ServingStatus::Serving {
        return Ok(());
    }
    Err("it cannot reach its store".into())
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    error.source().map_or(error, root_cause)
}
