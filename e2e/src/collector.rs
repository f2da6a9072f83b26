//! An OTLP collector that keeps what it is sent.

use std::sync::{Arc, Mutex};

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
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, transport::server::TcpIncoming};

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
    _serving: AbortOnDropHandle<()>,
}

impl Collector {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0")
            .await
            .expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("its address"));
        let received = Arc::<Received>::default();
        let server = tonic::transport::Server::builder()
            .add_service(TraceServiceServer::from_arc(Arc::clone(&received)))
            .add_service(MetricsServiceServer::from_arc(Arc::clone(&received)));
        let serving = async {
            server
                .serve_with_incoming(TcpIncoming::from(listener))
                .await
                .expect("the collector")
        };
        Self {
            url,
            received,
            _serving: AbortOnDropHandle::new(tokio::spawn(serving)),
        }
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
