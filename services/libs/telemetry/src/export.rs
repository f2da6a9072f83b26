//! The OTLP exporters. They run on their own threads, and drop what a collector does not accept.

use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use tonic::transport::{Certificate, ClientTlsConfig};

/// A kind of telemetry, as the variables' names spell it.
struct Signal(&'static str);

impl Signal {
    const TRACES: Self = Self("TRACES");
    const METRICS: Self = Self("METRICS");

    /// Nothing is sent unless a variable asks for it.
    fn is_exported(&self) -> Result<bool, String> {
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
        match self.setting("PROTOCOL") {
            Some(found) if is_wanted && !lists(&found, "grpc") => {
                unsupported(found, "`grpc` is supported")
            }
            _ => Ok(is_wanted),
        }
    }

    fn setting(&self, name: &str) -> Option<(String, String)> {
        variable(format!("OTEL_EXPORTER_OTLP_{}_{name}", self.0))
            .or_else(|| variable(format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    /// The library reads the other variables itself, but loads no root certificates by default.
    fn secure<B: WithTonicConfig>(&self, builder: B) -> Result<B, String> {
        if self
            .setting("ENDPOINT")
            .is_none_or(|(_, url)| url.starts_with("http://"))
        {
            return Ok(builder);
        }
        Ok(builder.with_tls_config(match self.setting("CERTIFICATE") {
            None => ClientTlsConfig::new().with_enabled_roots(),
            Some((name, path)) => {
                let pem = std::fs::read(&path).map_err(|error| format!("{name}: {path}: {error}"));
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem?))
            }
        }))
    }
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
    let build = || {
        Signal::TRACES
            .secure(SpanExporter::builder().with_tonic())?
            .build()
            .map_err(|error| error.to_string())
    };
    Signal::TRACES.is_exported()?.then(build).transpose()
}

pub fn metrics() -> Result<Option<MetricExporter>, String> {
    let build = || {
        Signal::METRICS
            .secure(MetricExporter::builder().with_tonic())?
            .build()
            .map_err(|error| error.to_string())
    };
    Signal::METRICS.is_exported()?.then(build).transpose()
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
