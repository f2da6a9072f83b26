//! An OTLP collector that keeps what it is sent, by gRPC or by HTTP.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, extract::State, routing::post};
use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    common::v1::any_value::Value,
    resource::v1::Resource,
};
use prost::Message;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, service::Routes, transport::server::TcpIncoming};

use crate::Authority;

#[derive(Clone, Debug)]
pub struct Span {
    pub service: String,
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    /// Everything in it, as text.
    pub whole: String,
}

#[derive(Default)]
struct Received {
    spans: Mutex<Vec<Span>>,
    /// Each a service and a metric's name.
    metrics: Mutex<Vec<(String, String)>>,
}

pub struct Collector {
    pub url: String,
    received: Arc<Received>,
    serving: Vec<AbortOnDropHandle<()>>,
}

impl Collector {
    /// It takes only `protocol`, which is `grpc` or `http/protobuf`.
    pub async fn start(protocol: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("its address"));
        let received = Arc::<Received>::default();
        let routes = match protocol {
            "grpc" => Routes::new(TraceServiceServer::from_arc(Arc::clone(&received)))
                .add_service(MetricsServiceServer::from_arc(Arc::clone(&received))),
            _ => Routes::from(over_http(Arc::clone(&received))),
        };
        let server = tonic::transport::Server::builder()
            .accept_http1(true)
            .add_routes(routes);
        let serving = async {
            server
                .serve_with_incoming(TcpIncoming::from(listener))
                .await
                .expect("the collector")
        };
        Self {
            url,
            received,
            serving: vec![AbortOnDropHandle::new(tokio::spawn(serving))],
        }
    }

    /// Puts TLS in front of it, for clients with a certificate of `authority` only.
    pub async fn behind_mutual_tls(mut self, authority: &Authority) -> Self {
        let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).expect("PEM");
        let mut roots = RootCertStore::empty();
        roots.add(certificate(&authority.pem())).expect("a root");
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let own = authority.issue("127.0.0.1");
        let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes()).expect("PEM");
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("TLS")
            .with_client_cert_verifier(clients.expect("a verifier"))
            .with_single_cert(vec![certificate(&own.cert)], key)
            .expect("a certificate");
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let plain = self.url.replace("http://", "");
        self.url = format!("https://{}", listener.local_addr().expect("its address"));
        let serving = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (client, plain) = (acceptor.accept(client), TcpStream::connect(plain.clone()));
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut client.await?, &mut plain.await?).await
                });
            }
        });
        self.serving.push(AbortOnDropHandle::new(serving));
        self
    }

    pub fn spans(&self) -> Vec<Span> {
        self.received.spans.lock().expect("the spans").clone()
    }

    pub fn has_metric(&self, service: &str, name: &str) -> bool {
        self.received
            .metrics
            .lock()
            .expect("the metrics")
            .contains(&(service.to_owned(), name.to_owned()))
    }
}

fn over_http(received: Arc<Received>) -> Router {
    let traces = async |State(received): State<Arc<Received>>, body: Bytes| {
        let request = Request::new(Message::decode(body).expect("protobuf"));
        TraceService::export(&*received, request).await.ok();
    };
    let metrics = async |State(received): State<Arc<Received>>, body: Bytes| {
        let request = Request::new(Message::decode(body).expect("protobuf"));
        MetricsService::export(&*received, request).await.ok();
    };
    Router::new()
        .route("/v1/traces", post(traces))
        .route("/v1/metrics", post(metrics))
        .with_state(received)
}

fn service_of(resource: Option<Resource>) -> String {
    let name = resource
        .into_iter()
        .flat_map(|resource| resource.attributes)
        .find(|pair| pair.key == "service.name");
    match name.and_then(|pair| pair.value?.value) {
        Some(Value::StringValue(name)) => name,
        other => panic!("the service's name is {other:?}"),
    }
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for group in request.into_inner().resource_spans {
            let service = service_of(group.resource);
            let spans = group
                .scope_spans
                .into_iter()
                .flat_map(|scope| scope.spans)
                .map(|span| Span {
                    service: service.clone(),
                    whole: format!("{span:?}"),
                    name: span.name,
                    trace: hex::encode(span.trace_id),
                    id: hex::encode(span.span_id),
                    parent: hex::encode(span.parent_span_id),
                });
            self.spans.lock().expect("the spans").extend(spans);
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Received {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        for group in request.into_inner().resource_metrics {
            let service = service_of(group.resource);
            let metrics = group
                .scope_metrics
                .into_iter()
                .flat_map(|scope| scope.metrics);
            self.metrics
                .lock()
                .expect("the metrics")
                .extend(metrics.map(|metric| (service.clone(), metric.name)));
        }
        Ok(Response::new(ExportMetricsServiceResponse::default()))
    }
}
