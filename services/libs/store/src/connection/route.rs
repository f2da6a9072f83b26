//! Takes one request to the master of its key. It is sent again only if a server says that it did
//! not run it.

use crate::Result;
use std::{sync::Arc, time::Duration};

use redis::{
    Arg, Cmd, ErrorKind, Pipeline, RedisError, RedisFuture, RedisResult, ServerErrorKind, Value,
    aio::ConnectionLike,
};

use super::{
    REPLICA_DEADLINE,
    node::{BorrowedConnection, Node},
    or_failed, problem,
    target::Kind,
    topology::Topology,
};

/// The most redirects and `TRYAGAIN` retries for one request.
const MAX_REDIRECTS: usize = 20;
const MOVING_SLOT_PAUSE: Duration = Duration::from_millis(50);

/// It deletes first, since a full Redis refuses only a script's first write.
const WRITE_MARKER: &str = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 1, 'PX', 1)";

pub struct Route<'a> {
    topology: &'a Topology,
    loan: Option<BorrowedConnection>,
    /// The request's key, if it uses an exclusive connection.
    exclusive: Option<Vec<u8>>,
}

impl<'a> Route<'a> {
    pub fn shared(topology: &'a Topology) -> Self {
        Self {
            topology,
            loan: None,
            exclusive: None,
        }
    }

    pub fn exclusive(topology: &'a Topology) -> Self {
        Self {
            exclusive: Some(Vec::new()),
            ..Self::shared(topology)
        }
    }

    /// How many replicas have all that the master had when it ran the request.
    pub async fn wait_for_replicas(&mut self, wanted: u16) -> RedisResult<u16> {
        // `WAIT` covers only this connection's last write, and the request may have made none. So
        // write a marker in the same slot.
        let marker = [
            self.exclusive.as_deref().unwrap_or_default(),
            b":replicated",
        ]
        .concat();
        let mut pipeline = redis::pipe();
        pipeline.cmd("EVAL").arg((WRITE_MARKER, 1, marker)).ignore();
        pipeline
            .cmd("WAIT")
            .arg(wanted)
            .arg(REPLICA_DEADLINE.as_millis().to_string());
        pipeline
            .query_async(self)
            .await
            .map(|(acknowledged,)| acknowledged)
    }

    /// Ends the request. `outcome` is `None` if the deadline passed.
    pub fn conclude<T>(self, outcome: Option<RedisResult<T>>) -> Result<T> {
        if outcome
            .as_ref()
            .is_none_or(|outcome| outcome.as_ref().is_err_and(is_wrong_server))
        {
            self.loan.into_iter().for_each(BorrowedConnection::discard);
            self.topology.doubt();
        } else {
            self.loan
                .into_iter()
                .for_each(BorrowedConnection::give_back);
        }
        or_failed(self.topology.address(), outcome)
    }

    async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        // Load a script on the server that just reported it missing.
        if let Some(loan) = self.loan.as_mut().filter(|_| word(command, 0) == b"SCRIPT") {
            return loan.connection.send_packed_command(command).await;
        }
        let key = || word(command, if word(command, 0) == b"EVALSHA" { 3 } else { 1 });
        if let Some(about) = &mut self.exclusive {
            key().clone_into(about);
        }
        let reply = self
            .connect(self.topology.master_of(key)?)
            .await?
            .send_packed_command(command)
            .await?;
        if matches!(reply, Value::ServerError(_)) && *self.topology.kind() == Kind::Cluster {
            return Box::pin(self.follow(command, reply, key())).await;
        }
        Ok(reply)
    }

    async fn follow(&mut self, command: &Cmd, mut reply: Value, key: &[u8]) -> RedisResult<Value> {
        for _ in 0..MAX_REDIRECTS {
            let Value::ServerError(refusal) = &reply else {
                break;
            };
            let refusal = RedisError::from(refusal.clone());
            let mut pipeline = redis::pipe();
            let node = match refusal
                .redirect_node()
                .and_then(|(address, _)| address.rsplit_once(':'))
            {
                Some((host, port)) => {
                    let port = port.parse().map_err(|_| refusal.clone())?;
                    let asked = Arc::clone(&self.current()?.node);
                    self.topology.named_by(&asked, host, port)
                }
                None if refusal.kind() == ErrorKind::Server(ServerErrorKind::TryAgain) => {
                    tokio::time::sleep(MOVING_SLOT_PAUSE).await;
                    self.topology.master_of(|| key)?
                }
                None => break,
            };
            match refusal.kind() {
                ErrorKind::Server(ServerErrorKind::Ask) => _ = pipeline.cmd("ASKING"),
                _ => self.topology.doubt(),
            }
            pipeline.add_command(command.clone());
            let mut replies = self
                .connect(node)
                .await?
                .send_packed_commands(&pipeline, 0, pipeline.len())
                .await?;
            reply = replies.pop().ok_or(refusal)?;
        }
        Ok(reply)
    }

    async fn connect(
        &mut self,
        node: Arc<Node>,
    ) -> RedisResult<&mut redis::aio::MultiplexedConnection> {
        self.loan
            .take()
            .into_iter()
            .for_each(BorrowedConnection::give_back);
        let loan = if self.exclusive.is_some() {
            Box::pin(node.reserve()).await?
        } else {
            node.share().await?
        };
        Ok(&mut self.loan.insert(loan).connection)
    }

    fn current(&mut self) -> RedisResult<&mut BorrowedConnection> {
        self.loan
            .as_mut()
            .ok_or_else(|| problem("a pipeline must follow a command"))
    }
}

impl ConnectionLike for Route<'_> {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.send(command))
    }

    /// Stays on the connection of the command before.
    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            self.current()?
                .connection
                .send_packed_commands(pipeline, offset, count)
                .await
        })
    }

    fn get_db(&self) -> i64 {
        self.loan
            .as_ref()
            .map_or(0, |loan| loan.connection.get_db())
    }
}

fn word(command: &Cmd, place: usize) -> &[u8] {
    match command.args_iter().nth(place) {
        Some(Arg::Simple(word)) => word,
        _ => &[],
    }
}

/// Whether the connection is broken, or leads to a server that is master no longer.
fn is_wrong_server(error: &RedisError) -> bool {
    // By the text, since Redis 6 wraps a script's errors in `ERR`.
    let says = |code: &&str| error.code() == Some(code) || error.to_string().contains(code);
    error.is_io_error()
        || error.is_unrecoverable_error()
        || ["READONLY", "MASTERDOWN", "UNBLOCKED"].iter().any(says)
}
