//! Starts the real binary and real Redis for tests, each on a free loopback port and in a scratch
//! folder.

mod acp;
mod authority;
mod cases;
mod chat;
mod client;
mod collector;
mod deployment;
mod event_stream;
mod git_server;
mod identity_provider;
mod issuer;
mod kubernetes;
mod mcp;
mod model;
mod postgres;
mod process;
mod redis_server;
mod storage;

use std::{future::Future, path::PathBuf, time::Duration};

pub use acp::AcpClient;
pub use authority::{Authority, Issued};
pub use cases::{CASE_HOME, CASE_WORKSPACE, Case};
pub use chat::{Chat, Turn, scripted_agent};
pub use client::{Client, Reply, Session};
pub use collector::{Collector, Span};
pub use deployment::{ADMIN_TOKEN, Deployment, Setup, Shape};
pub use event_stream::EventStream;
pub use git_server::{GitServer, git};
pub use identity_provider::IdentityProvider;
pub use issuer::{Issuer, SigningKey};
pub use kubernetes::{ApiServer, Namespace, loopback_block, objects_in};
pub use mcp::{TestToolset, mcp_result};
pub use model::{MessagesModel, OpenAiModel, SteeredModel, Thread};
pub use postgres::Postgres;
pub use process::{Process, Service, binary};
pub use redis_server::{RedisServer, RedisSetup};
pub use storage::{Host, Storage};

/// Long enough for a busy machine. Nothing waits this long unless it is broken.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("..")
        .join(path)
}

/// Polls until `condition` holds, and fails the test if it never does.
pub async fn eventually<F: Future<Output = bool>>(what: &str, mut condition: impl FnMut() -> F) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

/// Makes a module of two tests from `async fn NAME(shape: Shape)`: one for each shape of
/// deployment.
#[macro_export]
macro_rules! in_both_shapes {
    ($($name:ident),+ $(,)?) => {
        $($crate::in_shapes!($name: one_process OneProcess, split Split);)+
    };
}

/// As [`in_both_shapes`], with a third test in which sessions run in pods.
#[macro_export]
macro_rules! on_both_runners {
    ($($name:ident),+ $(,)?) => {
        $($crate::in_shapes!($name: one_process OneProcess, split Split, pods Pods);)+
    };
}

#[macro_export]
macro_rules! in_shapes {
    ($name:ident: $($test:ident $shape:ident),+) => {
        mod $name {$(
            #[tokio::test]
            async fn $test() {
                super::$name($crate::Shape::$shape).await;
            }
        )+}
    };
}
