//! The OTLP exporters. They run on their own threads, and drop what a collector does not accept.

mod connection;

use std::time::Duration;

use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{
    MetricExporter, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithHttpConfig,
    WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use reqwest::Url;
use tonic::transport::ClientTlsConfig;

use self::connection::{Client, Tls};

const GRPC_PORT: u16 = 4317;

/// A kind of telemetry, as the variables' names spell it.
struct Signal(&'static str);

impl Signal {
    const TRACES: Self = Self("TRACES");
    const METRICS: Self = Self("METRICS");

    /// How it is sent. Nothing is, unless a variable asks for it.
    fn route(&self) -> Result<Option<Route>, String> {
        let unsupported =
            |(name, value), supported| Err(format!("{name} is `{value}`, and only {supported}"));
        let is_wanted = match variable(format!("OTEL_{}_EXPORTER", self.0)) {
            _ if variable("OTEL_SDK_DISABLED".to_owned())
                .is_some_and(|found| lists(&found, "true")) =>
            {
                false
            }
            None => self.setting("ENDPOINT").is_some(),
            Some(found) if lists(&found, "otlp") => true,
            // `/metrics` is always there.
            Some(found) if lists(&found, "none") || lists(&found, "prometheus") => false,
            Some(found) => return unsupported(found, "`otlp` is supported"),
        };
        if !is_wanted {
            return Ok(None);
        }
        let endpoint = self.setting("ENDPOINT").map(|(_, url)| url);
        let is_grpc = match self.setting("PROTOCOL") {
            Some(found) if lists(&found, "grpc") => true,
            Some(found) if lists(&found, "http/protobuf") => false,
            Some(found) => return unsupported(found, "`http/protobuf` and `grpc` are supported"),
            None => endpoint.as_deref().is_some_and(is_for_grpc),
        };
        // The library reads the other variables itself, but none of those about certificates.
        let tls = endpoint.filter(|url| !url.starts_with("http://"));
        let tls = tls.map(|_| self.tls()).transpose()?;
        Ok(Some(if is_grpc {
            Route::Grpc(tls.map(|tls| Box::new(tls.for_grpc())))
        } else {
            let millis = self.setting("TIMEOUT").and_then(|(_, it)| it.parse().ok());
            let limit = millis.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
            Route::Http(Client::new(tls, limit)?)
        }))
    }

    fn setting(&self, name: &str) -> Option<(String, String)> {
        variable(format!("OTEL_EXPORTER_OTLP_{}_{name}", self.0))
            .or_else(|| variable(format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    fn tls(&self) -> Result<Tls, String> {
        let read = |setting| {
            let read = |(name, path): (String, String)| {
                std::fs::read(&path).map_err(|error| format!("{name}: {path}: {error}"))
            };
            self.setting(setting).map(read).transpose()
        };
        let identity = match (read("CLIENT_CERTIFICATE")?, read("CLIENT_KEY")?) {
            (Some(chain), Some(key)) => Some((chain, key)),
            (None, None) => None,
            _ => {
                return Err("a client certificate needs both \
                    OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY"
                    .to_owned());
            }
        };
        Ok(Tls {
            roots: read("CERTIFICATE")?,
            identity,
        })
    }
}

enum Route {
    Grpc(Option<Box<ClientTlsConfig>>),
    Http(Client),
}

/// The standard's default is HTTP, but 4317 is gRPC's port, and only gRPC takes a bare address.
fn is_for_grpc(endpoint: &str) -> bool {
    !endpoint.contains("://") || Url::parse(endpoint).is_ok_and(|url| url.port() == Some(GRPC_PORT))
}

/// Its name and value, unless it is unset or empty.
fn variable(name: String) -> Option<(String, String)> {
    let value = std::env::var(&name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some((name, value))
}

fn lists((_, value): &(String, String), word: &str) -> bool {
    value
        .split(',')
        .any(|item| item.trim().eq_ignore_ascii_case(word))
}

pub fn spans() -> Result<Option<SpanExporter>, String> {
    let builder = SpanExporter::builder();
    let built = Signal::TRACES.route()?.map(|route| match route {
        Route::Grpc(None) => builder.with_tonic().build(),
        Route::Grpc(Some(tls)) => builder.with_tonic().with_tls_config(*tls).build(),
        Route::Http(client) => builder.with_http().with_http_client(client).build(),
    });
    built.transpose().map_err(|error| error.to_string())
}

pub fn metrics() -> Result<Option<MetricExporter>, String> {
    let builder = MetricExporter::builder();
    let built = Signal::METRICS.route()?.map(|route| match route {
        Route::Grpc(None) => builder.with_tonic().build(),
        Route::Grpc(Some(tls)) => builder.with_tonic().with_tls_config(*tls).build(),
        Route::Http(client) => builder.with_http().with_http_client(client).build(),
    });
    built.transpose().map_err(|error| error.to_string())
}

/// What the environment says of this process, with defaults for what it leaves out.
pub fn resource(service: &'static str) -> Resource {
    let detected = Resource::builder().build();
    let given = |key| {
        detected
            .get(&Key::new(key))
            .filter(|value| !value.as_str().starts_with("unknown_service"))
    };
    let defaults = [
        ("service.name", service.to_owned()),
        ("service.version", env!("CARGO_PKG_VERSION").to_owned()),
        // Without it, a collector would take the counters of several replicas for one.
        ("service.instance.id", uuid::Uuid::new_v4().to_string()),
    ];
    let missing = defaults
        .into_iter()
        .filter(|(key, _)| given(*key).is_none());
    Resource::builder()
        .with_attributes(missing.map(|(key, value)| KeyValue::new(key, value)))
        .build()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_port_of_grpc_or_a_bare_address_chooses_it() {
        for (endpoint, is_grpc) in [
            ("http://jaeger:4317", true),
            ("https://[::1]:4317/", true),
            ("collector:55680", true),
            ("http://collector:4318", false),
            ("https://otlp.example.com/4317", false),
        ] {
            assert_eq!(super::is_for_grpc(endpoint), is_grpc, "{endpoint}");
        }
    }
}
