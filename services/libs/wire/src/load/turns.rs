//! Lets only a few pieces of large work run at once. A tenant queues behind its own work first, so
//! its backlog never stands in front of another tenant.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Mutex, Weak},
    task::Poll,
    time::Duration,
};

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::{OwnedSemaphorePermit, Semaphore},
    task::block_in_place,
    time::{Instant, timeout_at},
};

use super::{lock, process_is_busy, tenant_is_busy};
use crate::{Fault, Result, scheduling::in_background};

pub struct Turns {
    of_tenant: usize,
    patience: Duration,
    all: Arc<Semaphore>,
    by_tenant: Mutex<BTreeMap<String, Weak<Semaphore>>>,
}

/// Lasts until it and its clones are dropped.
#[derive(Clone)]
pub struct Turn {
    _permits: Arc<[OwnedSemaphorePermit; 2]>,
}

impl Turns {
    pub fn new(of_tenant: usize, of_process: usize, patience: Duration) -> Self {
        Self {
            of_tenant,
            patience,
            all: Arc::new(Semaphore::new(of_process)),
            by_tenant: Mutex::default(),
        }
    }

    /// Refuses work whose turn does not come in time.
    pub async fn take(&self, tenant: &str) -> Result<Turn> {
        let deadline = Instant::now() + self.patience;
        let cause = "the tenant has too much large work under way";
        let own = timeout_at(deadline, acquire(self.queue_of(tenant)))
            .await
            .map_err(|_| tenant_is_busy("work_in_flight", self.of_tenant, cause))?;
        let shared = timeout_at(deadline, acquire(self.all.clone()))
            .await
            .map_err(|_| process_is_busy())?;
        Ok(Turn::of(own?, shared?))
    }

    /// For work that has begun, and that another limit bounds.
    pub async fn wait(&self, tenant: &str) -> Result<Turn> {
        let own = acquire(self.queue_of(tenant)).await?;
        Ok(Turn::of(own, acquire(self.all.clone()).await?))
    }

    /// Runs `work` so that it holds up no other request, however long it computes between two waits.
    /// Each such step takes a turn, and the worker hands its other tasks to another thread meanwhile.
    /// `work` must not itself wait for these turns.
    pub async fn aside<F: Future>(&self, tenant: &str, mut work: Pin<&mut F>) -> F::Output {
        if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
            return work.await;
        }
        loop {
            let turn = self.wait(tenant).await;
            let step = poll_fn(|task| Poll::Ready(block_in_place(|| work.as_mut().poll(task))));
            let step = step.await;
            drop(turn);
            match step {
                Poll::Ready(outcome) => return outcome,
                // `work` has the task's waker.
                Poll::Pending => futures::pending!(),
            }
        }
    }

    fn queue_of(&self, tenant: &str) -> Arc<Semaphore> {
        let mut by_tenant = lock(&self.by_tenant);
        if let Some(queue) = by_tenant.get(tenant).and_then(Weak::upgrade) {
            return queue;
        }
        by_tenant.retain(|_, queue| queue.strong_count() > 0);
        let queue = Arc::new(Semaphore::new(self.of_tenant));
        by_tenant.insert(tenant.to_owned(), Arc::downgrade(&queue));
        queue
    }
}

async fn acquire(queue: Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    queue.acquire_owned().await.map_err(Fault::internal)
}

impl Turn {
    fn of(own: OwnedSemaphorePermit, shared: OwnedSemaphorePermit) -> Self {
        Self {
            _permits: Arc::new([own, shared]),
        }
    }

    /// Runs `work` off the async workers. The turn lasts until it is done, even if the caller leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.clone();
        in_background(move || {
            let _turn = turn;
            work()
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorCode;

    #[tokio::test]
    async fn a_backlog_keeps_no_other_tenant_waiting() {
        let turns = Turns::new(1, 2, Duration::ZERO);
        let refusal = async |tenant| turns.take(tenant).await.err().map(|fault| fault.code);
        let first = turns.take("a").await.unwrap();
        let mut waiting = std::pin::pin!(turns.wait("a"));
        assert!(futures::poll!(&mut waiting).is_pending());
        assert_eq!(refusal("a").await, Some(ErrorCode::TenantLimitExceeded));

        let _other = turns.take("b").await.unwrap();
        assert_eq!(refusal("c").await, Some(ErrorCode::Unavailable));
        drop(first);
        assert!(waiting.await.is_ok());
    }
}
