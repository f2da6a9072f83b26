//! Serves a contract on a socket, with health, reflection and the service token.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use sha2::{Digest, Sha256};
use skillgate_proto::{
    gateway::v1::host_service_server::{self, HostService, HostServiceServer},
    policy::v1::{
        decision_service_server::{self, DecisionService, DecisionServiceServer},
        grant_service_server::{self, GrantService, GrantServiceServer},
        operator_service_server::{self, OperatorService, OperatorServiceServer},
        session_service_server::{self, SessionService, SessionServiceServer},
        tenant_service_server::{self, TenantService, TenantServiceServer},
    },
    skills::v1::skill_service_server::{self, SkillService, SkillServiceServer},
};
use skillgate_wire::{Fault, Result};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, Routes, interceptor::InterceptedService},
    transport::server::TcpIncoming,
};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{MAX_MESSAGE_BYTES, ServiceTls, telemetry};

const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// A caller that has vanished loses its connection and its calls within two intervals.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// Says whether a dependency can do its work now, and if not, why.
pub type Probe = Arc<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub fn always_ready() -> Probe {
    Arc::new(|| Box::pin(async { Ok(()) }))
}

/// The bearer token that services send each other. The default is none.
#[derive(Clone, Debug, Default)]
pub struct ServiceToken(Option<AsciiMetadataValue>);

impl ServiceToken {
    /// `None` if the token cannot be sent in a header.
    pub fn new(token: &str) -> Option<Self> {
        let mut header = AsciiMetadataValue::try_from(format!("Bearer {token}")).ok()?;
        header.set_sensitive(true);
        Some(Self(Some(header)))
    }

    /// Every call to another service gets its metadata here.
    pub(crate) fn sign<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(header) = &self.0 {
            request
                .metadata_mut()
                .insert("authorization", header.clone());
        }
        telemetry::pass_on(&mut request);
        request
    }
}

impl Interceptor for ServiceToken {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let Some(expected) = &self.0 else {
            return Ok(request);
        };
        let shown = request
            .metadata()
            .get("authorization")
            .map(AsciiMetadataValue::as_bytes)
            .unwrap_or_default();
        if Sha256::digest(shown)
            .ct_eq(&Sha256::digest(expected.as_bytes()))
            .into()
        {
            return Ok(request);
        }
        // No Skillgate error code: to the end user this is an outage, not a bad credential.
        Err(Status::unauthenticated(
            "the service token is missing or wrong",
        ))
    }
}

pub struct Server {
    routes: Routes,
    names: &'static [&'static str],
    tls: Option<ServiceTls>,
}

macro_rules! guarded {
    ($server:ident, $service:expr, $token:expr) => {
        InterceptedService::new(
            $server::from_arc(Arc::clone($service)).max_decoding_message_size(MAX_MESSAGE_BYTES),
            $token.clone(),
        )
    };
}

impl Server {
    pub fn policy<S>(service: &Arc<S>, token: &ServiceToken) -> Self
    where
        S: DecisionService + SessionService + GrantService + TenantService + OperatorService,
    {
        Self {
            routes: telemetry::routes(token)
                .add_service(guarded!(DecisionServiceServer, service, token))
                .add_service(guarded!(SessionServiceServer, service, token))
                .add_service(guarded!(GrantServiceServer, service, token))
                .add_service(guarded!(TenantServiceServer, service, token))
                .add_service(guarded!(OperatorServiceServer, service, token)),
            names: &[
                decision_service_server::SERVICE_NAME,
                session_service_server::SERVICE_NAME,
                grant_service_server::SERVICE_NAME,
                tenant_service_server::SERVICE_NAME,
                operator_service_server::SERVICE_NAME,
            ],
            tls: None,
        }
    }

    pub fn skills(service: &Arc<impl SkillService>, token: &ServiceToken) -> Self {
        let service = guarded!(SkillServiceServer, service, token);
        Self {
            routes: telemetry::routes(token).add_service(service),
            names: &[skill_service_server::SERVICE_NAME],
            tls: None,
        }
    }

    pub fn host(service: &Arc<impl HostService>, token: &ServiceToken) -> Self {
        Self {
            routes: Routes::new(guarded!(HostServiceServer, service, token)),
            names: &[host_service_server::SERVICE_NAME],
            tls: None,
        }
    }

    /// With TLS, only a caller with a certificate of its authority can connect, even for health and
    /// reflection.
    pub fn with_tls(self, tls: Option<ServiceTls>) -> Self {
        Self { tls, ..self }
    }

    /// Serves until `shutdown`, then finishes the requests in flight. gRPC health follows `ready`.
    pub async fn serve(
        self,
        listener: TcpListener,
        ready: Probe,
        shutdown: CancellationToken,
    ) -> Result<()> {
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(skillgate_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
            self.names
                .iter()
                .fold(builder, |builder, name| builder.with_service_name(*name))
        };
        let (reporter, health) = tonic_health::server::health_reporter();
        report_health(&reporter, self.names, &ready).await;
        let routes = self
            .routes
            .add_service(health)
            .add_service(reflection().build_v1().map_err(Fault::internal)?)
            .add_service(reflection().build_v1alpha().map_err(Fault::internal)?);

        let mut builder = tonic::transport::Server::builder();
        if let Some(tls) = &self.tls {
            builder = builder.tls_config(tls.server()).map_err(Fault::internal)?;
        }
        let serving = builder
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_INTERVAL))
            .accept_http1(true)
            .trace_fn(telemetry::server_span)
            .add_routes(routes)
            .serve_with_incoming_shutdown(
                TcpIncoming::from(listener).with_nodelay(Some(true)),
                shutdown.cancelled(),
            );
        let probing = async {
            loop {
                tokio::time::sleep(PROBE_INTERVAL).await;
                report_health(&reporter, self.names, &ready).await;
            }
        };
        tokio::select! {
            outcome = serving => outcome.map_err(Fault::internal),
            never = probing => never,
        }
    }
}

async fn report_health(reporter: &HealthReporter, names: &[&str], ready: &Probe) {
    let status = if ready().await.is_ok() {
        ServingStatus::Serving
    } else {
        ServingStatus::NotServing
    };
    // The empty name stands for the whole server.
    for name in names.iter().chain(&[""]) {
        reporter.set_service_status(name, status).await;
    }
}
