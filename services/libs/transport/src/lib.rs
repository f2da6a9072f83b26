//! Carries the gRPC contracts over the network: clients that balance over replicas, servers, and
//! mutual TLS.

mod client;
mod server;
mod telemetry;
mod tls;

pub use client::{Dialer, InvalidEndpoint, Location, Peer, PeerError, Replicas, Resolver};
pub use server::{Probe, Server, ServiceToken, always_ready};
pub use telemetry::{metrics_page, serve_metrics};
pub use tls::{InvalidTls, ServiceTls};

/// The largest gRPC message in either direction: a project's manifests, or a 10 MiB call with its
/// explanation.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
