//! Encodes and decodes stored messages.

use prost::Message;
use skillgate_proto::stored::StoredSession;
use skillgate_store::StoreError;
use skillgate_wire::{Fault, Result};

use crate::{
    limits,
    store::{Identity, Stamp, Stamped},
};

pub fn identity(session: &StoredSession) -> Identity<'_> {
    Identity {
        id: &session.id,
        instance: &session.instance,
    }
}

/// Encodes `message` under a new stamp.
pub fn stamp(message: &impl Message) -> Result<Stamped> {
    Fault::check_limit(
        "bytes of rules, grants and tools",
        message.encoded_len(),
        limits::STORED_BYTES,
    )?;
    Ok(Stamped {
        stamp: Stamp::random(),
        body: message.encode_to_vec().into(),
    })
}

pub fn decode<M: Message + Default>(body: &[u8]) -> Result<M> {
    Ok(M::decode(body).map_err(|error| StoreError::Corrupt(error.to_string()))?)
}
