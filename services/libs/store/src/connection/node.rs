use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use arc_swap::ArcSwap;
use futures::FutureExt;
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue,
    RedisResult, aio::MultiplexedConnection,
};
use tokio::{
    sync::{OnceCell, OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use super::{DEADLINE, no_answer};

/// The most concurrent writes waiting for one master's replicas. Further ones queue.
const EXCLUSIVE_CONNECTIONS: usize = 64;

/// How long a liveness check stays valid, so that a busy process rarely makes one.
const PRESUMED_OPEN_MILLIS: u128 = 20;

pub struct Node {
    info: ConnectionInfo,
    /// Opened by the first request that needs it.
    shared: ArcSwap<OnceCell<MultiplexedConnection>>,
    /// When `shared` was last seen open, in units of [`PRESUMED_OPEN_MILLIS`] since `made_at`.
    open_at: AtomicU64,
    made_at: Instant,
    idle: Mutex<Vec<MultiplexedConnection>>,
    exclusive: Arc<Semaphore>,
}

pub struct BorrowedConnection {
    pub node: Arc<Node>,
    pub connection: MultiplexedConnection,
    terms: BorrowMode,
}

enum BorrowMode {
    Shared(Arc<OnceCell<MultiplexedConnection>>),
    Exclusive {
        _permit: Option<OwnedSemaphorePermit>,
    },
}

impl Node {
    pub fn new(info: ConnectionInfo) -> Arc<Self> {
        Arc::new(Self {
            info,
            shared: ArcSwap::default(),
            open_at: AtomicU64::new(0),
            made_at: Instant::now(),
            idle: Mutex::default(),
            exclusive: Arc::new(Semaphore::new(EXCLUSIVE_CONNECTIONS)),
        })
    }

    pub fn address(&self) -> &ConnectionAddr {
        self.info.addr()
    }

    /// `None` for a Unix socket.
    pub fn host_and_port(&self) -> Option<(&str, u16)> {
        match self.address() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Some((host, *port))
            }
            _ => None,
        }
    }

    pub fn client(&self) -> RedisResult<Client> {
        Client::open(self.info.clone())
    }

    /// The multiplexed connection that most requests use.
    pub async fn share(self: Arc<Self>) -> RedisResult<BorrowedConnection> {
        let mut cell = self.shared.load_full();
        if cell
            .get()
            .is_some_and(|connection| self.was_closed(connection))
        {
            drop(self.shared.compare_and_swap(&cell, Arc::default()));
            cell = self.shared.load_full();
        }
        let connection = match cell.get() {
            Some(connection) => connection,
            // Boxed, or every request's future would be as large as a handshake's.
            None => Box::pin(cell.get_or_try_init(|| self.open())).await?,
        };
        Ok(BorrowedConnection {
            connection: connection.clone(),
            node: self,
            terms: BorrowMode::Shared(cell),
        })
    }

    /// Detects a restart or idle timeout, so that the next request does not fail.
    ///
    /// The `redis` crate shows this only by failing a command at once, so the `PING` is polled once
    /// and never awaited.
    fn was_closed(&self, connection: &MultiplexedConnection) -> bool {
        let now = u64::try_from(self.made_at.elapsed().as_millis() / PRESUMED_OPEN_MILLIS)
            .unwrap_or(u64::MAX);
        if self.open_at.load(Ordering::Relaxed) == now {
            return false;
        }
        let ping = redis::cmd("PING");
        let mut connection = connection.clone();
        let outcome = connection.send_packed_command(&ping).now_or_never();
        let is_closed = outcome.is_some_and(|reply| reply.is_err());
        if !is_closed {
            self.open_at.store(now, Ordering::Relaxed);
        }
        is_closed
    }

    /// A connection that nothing else uses, for a command that blocks it.
    pub async fn reserve(self: Arc<Self>) -> RedisResult<BorrowedConnection> {
        let terms = BorrowMode::Exclusive {
            _permit: self.exclusive.clone().acquire_owned().await.ok(),
        };
        let idle = self.idle.lock().pop();
        // An idle connection may be dead, and a write cannot be retried, so ping first.
        let connection = if let Some(mut connection) = idle
            && redis::cmd("PING").exec_async(&mut connection).await.is_ok()
        {
            connection
        } else {
            self.open().await?
        };
        Ok(BorrowedConnection {
            connection,
            node: self,
            terms,
        })
    }

    /// Asks this very server about itself or its peers.
    pub async fn ask<T: FromRedisValue>(self: &Arc<Self>, command: &Cmd) -> RedisResult<T> {
        let mut loan = timeout(DEADLINE, Arc::clone(self).share())
            .await
            .map_err(|_| no_answer())??;
        let outcome = timeout(DEADLINE, command.query_async(&mut loan.connection)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(no_answer()));
        if outcome.as_ref().is_err_and(|error| error.code().is_none()) {
            loan.discard();
        }
        outcome
    }

    async fn open(&self) -> RedisResult<MultiplexedConnection> {
        // Callers have deadlines of their own.
        let settings = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        self.client()?
            .get_multiplexed_async_connection_with_config(&settings)
            .await
    }
}

impl BorrowedConnection {
    pub fn give_back(self) {
        if matches!(self.terms, BorrowMode::Exclusive { .. }) {
            self.node.idle.lock().push(self.connection);
        }
    }

    /// Makes the next request reconnect, with a fresh DNS lookup. Requests in flight continue.
    pub fn discard(self) {
        match self.terms {
            BorrowMode::Shared(cell) => {
                drop(self.node.shared.compare_and_swap(&cell, Arc::default()))
            }
            BorrowMode::Exclusive { .. } => self.node.idle.lock().clear(),
        }
    }
}
