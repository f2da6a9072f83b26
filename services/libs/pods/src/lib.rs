//! Runs each session in a Kubernetes pod of its own. [`PodRunner`] is the gateway's side, and
//! [`serve`] is the pod's.
//!
//! The gateway keeps nothing about a pod that the cluster does not, so any gateway can reach any
//! session's. A pod never calls out: the gateway opens every connection to it.

mod cluster;
mod pipes;
mod process;
mod runner;
mod server;
mod status;
mod template;

use sha2::{Digest, Sha256};

pub use self::{
    runner::PodRunner,
    server::{Options, serve},
};

/// A project's manifests, or a diff.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// HTTP/2's windows. Those of all a connection's pipes together stay below the connection's, so a
/// full pipe holds up no other.
const PIPE_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 64 << 20;

/// The pod is told only this, so it holds no credential.
fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
