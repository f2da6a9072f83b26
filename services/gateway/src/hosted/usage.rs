//! Reports what hosted sessions use to the policy service, which keeps the counts.

use std::{io, process::ExitStatus, sync::Arc, time::Duration};

use async_trait::async_trait;
use skillgate_core::Core;
use skillgate_proto::policy::v1::{AddUsageRequest, Usage};
use skillgate_runner::{Launch, Pipes, Process};
use skillgate_wire::{Principal, clock::millis};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tonic::Request;
use uuid::Uuid;

/// A gateway that is killed loses at most this much of each process's time.
const PROCESS_INTERVAL: Duration = Duration::from_secs(60);
/// Well within the hour for which the policy service recognises a repeated report.
const RETRY_FOR: Duration = Duration::from_secs(30 * 60);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const MAX_UNSENT: usize = 10_000;
/// How long a turn, or a gateway that stops, waits for its reports to be stored.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Meter {
    core: Arc<Core>,
    tasks: TaskTracker,
}

impl Meter {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        let tasks = TaskTracker::new();
        tasks.close();
        Arc::new(Self { core, tasks })
    }

    /// Returns once it is stored. If that takes long, it is left to the background.
    pub async fn add(&self, tenant: &str, usage: Usage) {
        // A gateway in front of another has nowhere to report to.
        let Ok(policy) = self.core.policy() else {
            return;
        };
        let operator = policy.operator.clone();
        let request = AddUsageRequest {
            caller: Principal::operator_of(tenant).caller(),
            request_id: Uuid::new_v4().simple().to_string(),
            usage: Some(usage),
        };
        let (tenant, may_wait) = (tenant.to_owned(), self.tasks.len() < MAX_UNSENT);
        let sending = self.tasks.spawn(async move {
            let began = Instant::now();
            while let Err(status) = operator.add_usage(Request::new(request.clone())).await {
                if !may_wait || began.elapsed() > RETRY_FOR {
                    return tracing::error!(
                        tenant,
                        ?usage,
                        cause = status.message(),
                        "cannot store usage"
                    );
                }
                sleep(RETRY_PAUSE).await;
            }
        });
        timeout(PATIENCE, sending).await.ok();
    }

    pub async fn add_tokens(&self, tenant: &str, [input_tokens, output_tokens]: [u64; 2]) {
        if input_tokens > 0 || output_tokens > 0 {
            self.add(
                tenant,
                Usage {
                    input_tokens,
                    output_tokens,
                    ..Usage::default()
                },
            )
            .await;
        }
    }

    /// Starts a process whose time counts for its tenant.
    pub async fn start(
        self: &Arc<Self>,
        launch: &Launch<'_>,
    ) -> io::Result<(Box<dyn Process>, Pipes)> {
        let (process, pipes) = self.core.runner.start(launch).await?;
        let ended = CancellationToken::new();
        self.tasks
            .spawn(Arc::clone(self).time(launch.tenant.to_owned(), ended.clone()));
        Ok((
            Box::new(Timed {
                process,
                _end: ended.drop_guard(),
            }),
            pipes,
        ))
    }

    /// For a gateway that stops.
    pub async fn flush(&self) {
        timeout(PATIENCE, self.tasks.wait()).await.ok();
    }

    async fn time(self: Arc<Self>, tenant: String, ended: CancellationToken) {
        let mut since = Instant::now();
        loop {
            let has_ended = timeout(PROCESS_INTERVAL, ended.cancelled()).await.is_ok();
            let process_millis = millis(std::mem::replace(&mut since, Instant::now()).elapsed());
            self.add(
                &tenant,
                Usage {
                    process_millis,
                    ..Usage::default()
                },
            )
            .await;
            if has_ended {
                return;
            }
        }
    }
}

struct Timed {
    process: Box<dyn Process>,
    _end: DropGuard,
}

#[async_trait]
impl Process for Timed {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    async fn stop(&mut self) -> io::Result<ExitStatus> {
        self.process.stop().await
    }
}
