//! Which gateway runs a session's processes, and what it has under way there.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

use super::{GatewayStore, SessionKey, Stored};

/// One gateway's uninterrupted hold on a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Random, and never used again.
    pub id: String,
    /// Where other gateways reach it.
    pub url: String,
}

impl Holder {
    pub fn at(url: &str) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            url: url.to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// `None` if it has lapsed, or there never was one.
    pub holder: Option<Holder>,
    pub left: Duration,
    /// Unfinished work by id, with the text given to `begin_work`. It outlasts the holder.
    pub work: BTreeMap<String, String>,
}

/// Each method is atomic. A lease that has lapsed never comes back.
#[async_trait]
pub trait LeaseStore: GatewayStore {
    async fn lease(&self, session: &SessionKey) -> Stored<Lease>;
    /// Grants the lease if it is free and no work is left. Returns its new state.
    async fn claim(&self, session: &SessionKey, holder: &Holder, term: Duration) -> Stored<Lease>;
    /// Extends the lease to `term` from now. False if that holder has lost it.
    async fn renew(&self, session: &SessionKey, holder_id: &str, term: Duration) -> Stored<bool>;
    /// Cuts that holder's remaining time to `limit` at most. Zero releases the lease.
    async fn shorten(&self, session: &SessionKey, holder_id: &str, limit: Duration) -> Stored<()>;
    /// Records the work. False if that holder has lost the lease.
    async fn begin_work(
        &self,
        session: &SessionKey,
        holder_id: &str,
        id: &str,
        text: &str,
    ) -> Stored<bool>;
    /// True for the first call only, which also appends `event`, so clients see one end.
    async fn end_work(&self, session: &SessionKey, id: &str, event: Option<&str>) -> Stored<bool>;
}
