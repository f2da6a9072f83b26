//! Calls the one gateway that holds a session. There are no retries: no other could answer.

use skillgate_proto::gateway::v1::host_service_client::HostServiceClient;
use skillgate_wire::{ErrorCode, Fault};
use tokio::time::Instant;
use tonic::{Request, Response, Status, transport::Channel};

use super::{
    Dialer,
    replica::{PATIENCE, Replica, root_cause, was_refused},
};
use crate::{MAX_MESSAGE_BYTES, ServiceToken};

/// Another gateway's `HostService`.
pub struct Peer {
    replica: Replica,
    token: ServiceToken,
}

#[derive(Debug)]
pub enum PeerError {
    /// Nothing listens at its address, so the call was not made.
    Absent,
    Failed(Fault),
}

impl Peer {
    /// `None` if `url` cannot be used.
    pub fn new(url: &str, dialer: &Dialer) -> Option<Self> {
        let location = dialer.locate(url)?;
        Some(Self {
            replica: Replica::new(dialer, None, location.address())?,
            token: dialer.token.clone(),
        })
    }

    /// Waits for as long as the gateway shows signs of life.
    pub async fn call<M, R, F>(
        &self,
        message: M,
        method: impl FnOnce(HostServiceClient<Channel>, Request<M>) -> F,
    ) -> Result<R, PeerError>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let client = HostServiceClient::new(self.replica.channel.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let cause = match self
            .replica
            .unless_silent(
                Instant::now(),
                PATIENCE,
                method(client, self.token.sign(message)),
            )
            .await
        {
            Some(Ok(reply)) => return Ok(reply.into_inner()),
            Some(Err(status)) if Fault::code_of(&status).is_some() => {
                return Err(PeerError::Failed(status.into()));
            }
            Some(Err(status)) if was_refused(&status) => return Err(PeerError::Absent),
            Some(Err(status)) => root_cause(&status),
            None => "it gave no answer".to_owned(),
        };
        Err(PeerError::Failed(Fault::because(
            ErrorCode::Unavailable,
            "cannot use the gateway that runs this session",
            format!("at {}: {cause}", self.replica.address),
        )))
    }
}
